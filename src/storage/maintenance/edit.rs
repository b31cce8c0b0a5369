//! What all edits have in common: how one begins, how it prepares a log, and how it becomes
//! durable. `dir/edits.rs` says what an edit is.

use std::io;
use std::sync::Arc;

use bytes::Bytes;

use crate::base::types::Offset;
use crate::storage::index::Entry;
use crate::storage::log::{Log, LogDir};
use crate::storage::state::{CleanupState, LogError, LogState};
use crate::storage::store::WriteBatch;

/// The most batch bytes that one edit reads or writes.
pub(crate) const EDIT_BYTES: usize = 4 << 20;

impl LogDir {
    /// Runs one edit that belongs to no single log. Gives `None` if the directory has closed, or if
    /// a read fails, which is reported.
    pub(super) async fn edit_unless_closed<T: Send + 'static>(
        self: &Arc<Self>,
        action: impl FnOnce(&Arc<Self>) -> io::Result<T> + Send + 'static,
    ) -> Result<Option<T>, LogError> {
        let dir = self.clone();
        let done = self.edits.run(move || {
            if dir.edits.is_directory_closed() { Ok(None) } else { action(&dir).map(Some) }
        });
        let done = done.await;
        self.check_online()?;
        Ok(done.unwrap_or_else(|error| {
            self.health.report_unreadable(None, &error);
            None
        }))
    }

    /// Makes each log's stored checkpoint cover its batches before an offset, which must not be
    /// above the high watermark. Recovery then never replays those batches, so an edit may change
    /// them.
    ///
    /// The inner results are those of the logs: one that cannot be read fails alone.
    pub(super) fn checkpoint_all(
        &self,
        needed: &[(&Log, Offset)],
    ) -> io::Result<Vec<io::Result<()>>> {
        // For each log, where its new checkpoint ends, if it needs one.
        let new_end = |&(log, needed_end): &(&Log, Offset)| {
            let is_behind = LogState::load(&*self.store, log.inner.id)?.end < needed_end;
            io::Result::Ok(is_behind.then(|| log.inner.high_watermark()))
        };
        let ends: Vec<_> = needed.iter().map(new_end).collect();
        if ends.iter().flatten().all(Option::is_none) {
            return Ok(ends.into_iter().map(|end| end.map(drop)).collect());
        }
        // A checkpoint may only cover what is durable.
        self.writer.sync()?;
        let mut write = WriteBatch::default();
        let outcomes = needed.iter().zip(ends).map(|((log, _), end)| {
            let Some(end) = end? else { return Ok(()) };
            self.writer.forget_checkpoint(log.inner.id);
            let mut state = log.state_at(end)?;
            state.producers.forget_before(self.producer_cutoff(self.clock.read()));
            state.forget_epochs_before(log.log_start_offset());
            log.inner.id.put_checkpoint(&mut write, &state.encode());
            Ok(())
        });
        let outcomes = outcomes.collect();
        // The edit that needs these checkpoints comes later in the journal, so its sync covers
        // them.
        self.writer.write(write)?;
        Ok(outcomes)
    }

    /// Stores `write` and the logs' new cleanup states durably, and only then publishes those
    /// states.
    pub(in crate::storage) fn apply_edit(
        &self,
        mut write: WriteBatch,
        cleanups: Vec<(&Log, CleanupState)>,
    ) -> io::Result<()> {
        if cleanups.is_empty() {
            return Ok(());
        }
        for (log, cleanup) in &cleanups {
            cleanup.put(&mut write, log.inner.id);
        }
        self.edits.resize(|| {
            self.writer.write_synced(write)?;
            for (log, cleanup) in cleanups {
                log.inner.set_cleanup_state(cleanup);
            }
            Ok(())
        })
    }
}

impl Log {
    /// Runs one edit of this log, unless the log is closed. A failed write takes the
    /// directory offline, and a failed read does not.
    pub(in crate::storage) async fn edit<T: Send + 'static>(
        &self,
        action: impl FnOnce(&Log) -> io::Result<T> + Send + 'static,
    ) -> Result<T, LogError> {
        let log = self.clone();
        let edit = self.dir.edits.run(move || match log.offsets().fault {
            Some(fault) => Err(fault),
            None => Ok(action(&log)),
        });
        self.checked(edit.await?)
    }

    /// [`LogDir::checkpoint_all`] for this log alone.
    pub(in crate::storage) fn checkpoint_through(&self, end: Offset) -> io::Result<()> {
        self.dir.checkpoint_all(&[(self, end)])?.into_iter().collect()
    }

    /// The state as it was when the log ended at `end`, or at its checkpoint if that is later.
    pub(super) fn state_at(&self, end: Offset) -> io::Result<LogState> {
        let mut state = LogState::load(&*self.dir.store, self.inner.id)?;
        state.replay(&*self.dir.store, self.inner.id, end)?;
        Ok(state)
    }

    /// Adds new versions of entries to `write`. Each comes with its body inline, and a large body
    /// is first stored durably in a rewrite extent.
    pub(in crate::storage) fn rewrite(
        &self,
        entries: Vec<Entry<Bytes>>,
        write: &mut WriteBatch,
    ) -> io::Result<()> {
        let entries: Vec<_> = entries.into_iter().map(|entry| (self.inner.id, entry)).collect();
        self.dir.writer.rewrite(&entries, write)
    }

    /// [`LogDir::apply_edit`] for this log alone.
    pub(in crate::storage) fn apply_edit(
        &self,
        write: WriteBatch,
        cleanup: CleanupState,
    ) -> io::Result<()> {
        self.dir.apply_edit(write, vec![(self, cleanup)])
    }
}
