//! Retention: finds where a log should start, moves its start there, and deletes what lies before.

use std::io;
use std::sync::Arc;

use crate::base::clock::Time;
use crate::base::types::{Offset, Timestamp};
use crate::config::Retention;
use crate::storage::dir::EditKind;
use crate::storage::index::Keys;
use crate::storage::log::{Age, Log, LogDir};
use crate::storage::state::{CleanupState, LogError};
use crate::storage::store::{Family, WriteBatch};

/// Logs share a step, since each of its syncs can take seconds on a disk that is behind.
const LOGS_PER_STEP: usize = 64;
const ENTRIES_PER_STEP: usize = 100_000;

/// The entries that a step takes from the front of one log.
struct Cut {
    cleanup: CleanupState,
    entries: usize,
    batch_bytes: u64,
    store_bytes: u64,
}

impl LogDir {
    pub(super) async fn apply_retention_in_background(self: &Arc<Self>) -> Result<(), LogError> {
        loop {
            let logs = self.edits.next_requests(EditKind::Retention, LOGS_PER_STEP).await;
            for unfinished in self.clone().apply_retention(self.handles(logs)).await {
                self.edits.request(EditKind::Retention, &unfinished.inner);
            }
            self.check_online()?;
        }
    }

    /// Takes the logs a step towards their goals. Returns those that may have entries left to delete.
    ///
    /// Like [`Log::edit`], but for many logs: one that is closed or unreadable drops out alone.
    pub(in crate::storage) async fn apply_retention(
        self: Arc<Self>,
        mut logs: Vec<Log>,
    ) -> Vec<Log> {
        let env = self.env.clone();
        let step = env.blocking(move || {
            let _edit = self.edits.begin();
            logs.retain(|log| log.offsets().fault.is_none());
            // A failed write has taken the directory offline, which was reported.
            self.move_starts(&logs).and_then(|()| self.drop_entries(logs)).unwrap_or_default()
        });
        step.await
    }

    /// This is synced by itself, so whoever finds entries gone finds the start moved.
    fn move_starts(&self, logs: &[Log]) -> io::Result<()> {
        let goals =
            logs.iter().map(|log| (log, log.inner.cleanup_target().offsets.log_start_offset));
        let goals: Vec<_> = goals
            .filter(|(log, start)| *start > log.inner.cleanup_state().offsets.log_start_offset)
            .collect();
        let checkpointed = self.checkpoint_all(&goals)?;
        let cleanups = goals.into_iter().zip(checkpointed).filter_map(|((log, start), outcome)| {
            log.if_readable(outcome)?;
            let mut cleanup = log.inner.cleanup_state();
            cleanup.offsets.log_start_offset = start;
            cleanup.delete_horizons.retain(|&(end, _)| end > start);
            Some((log, cleanup))
        });
        self.apply_edit(WriteBatch::default(), cleanups.collect())
    }

    fn drop_entries(&self, logs: Vec<Log>) -> io::Result<Vec<Log>> {
        let (mut write, most) = (WriteBatch::default(), ENTRIES_PER_STEP / logs.len().max(1));
        let cuts = logs
            .iter()
            .filter_map(|log| Some((log, log.if_readable(log.cut_front(most, &mut write))??)));
        let cuts: Vec<_> = cuts.collect();
        self.apply_edit(
            write,
            cuts.iter().map(|(log, cut)| (*log, cut.cleanup.clone())).collect(),
        )?;
        for (Log { inner, .. }, cut) in &cuts {
            inner.head().state.forget_epochs_before(cut.cleanup.offsets.log_start_offset);
            let within = inner.cleanup_target().config.reclaim_within;
            self.note_garbage(cut.batch_bytes, cut.store_bytes, within);
        }
        Ok(cuts
            .into_iter()
            .filter(|(_, cut)| cut.entries == most)
            .map(|(log, _)| log.clone())
            .collect())
    }
}

impl Log {
    /// The first offset that must be kept. A batch goes once it and all before it are too old, or
    /// if the log is large enough without it.
    pub(crate) async fn first_retained(
        &self,
        retention: Retention,
        now: Time,
    ) -> Result<Offset, LogError> {
        let oldest = retention.age.map_or(Timestamp(i64::MIN), |age| now.cutoff(age));
        self.on_disk(move |log| {
            // The size must be that of the entries which the scan sees. Once it has begun, it sees
            // no later change.
            let mut no_step = Some(log.dir.edits.hold_sizes());
            let (cleanup, stored) = (log.inner.cleanup_state(), log.offsets());
            let (mut size, mut start) = (stored.size(), cleanup.deleted_before);
            log.scan(cleanup.deleted_before..stored.high_watermark, |entry| {
                no_step = None;
                size = size.saturating_sub(entry.header.size() as u64);
                let age = entry.age(oldest, now);
                let goes = entry.header.last_offset() < cleanup.offsets.log_start_offset
                    || age == Age::Old
                    || retention.bytes.is_some_and(|limit| size >= limit);
                if goes {
                    start = entry.header.last_offset().next();
                }
                goes || age == Age::Unknown
            })?;
            Ok(start.max(cleanup.offsets.log_start_offset))
        })
        .await
    }

    fn if_readable<T>(&self, read: io::Result<T>) -> Option<T> {
        read.inspect_err(|error| self.dir.health.report_unreadable(Some(self.partition()), error))
            .ok()
    }

    /// Adds to `write` the deletion of up to `most` entries before the start, if there are any.
    fn cut_front(&self, most: usize, write: &mut WriteBatch) -> io::Result<Option<Cut>> {
        let (mut cleanup, id) = (self.inner.cleanup_state(), self.inner.id);
        let (earlier, start) = (cleanup.clone(), cleanup.offsets.log_start_offset);
        let (mut entries, mut store_bytes) = (0, 0);
        self.scan(earlier.deleted_before..start, |entry| {
            let (size, end) = (entry.header.size() as u64, entry.header.last_offset().next());
            cleanup.deleted_before = end;
            cleanup.deleted_max_timestamp =
                cleanup.deleted_max_timestamp.max(Some(entry.header.max_timestamp()));
            cleanup.removed_bytes += size as i64;
            cleanup.cleaned_bytes +=
                if end > cleanup.offsets.first_dirty_offset { size } else { 0 };
            (entries, store_bytes) = (entries + 1, store_bytes + entry.store_bytes());
            entries < most
        })?;
        if entries == 0 {
            return Ok(None);
        }

        // Each range begins where the last one ended, since overlapping ones cost RocksDB dearly.
        let keys = Keys(id.entry_key(earlier.deleted_before), id.entry_key(cleanup.deleted_before));
        write.delete_range(Family::Log, keys.range());
        if self.has_abort_from(earlier.deleted_before) {
            write.delete_range(Family::Txn, keys.range());
        }
        let [from, to] = [earlier.deleted_max_timestamp, cleanup.deleted_max_timestamp]
            .map(|time| time.map_or(id.keys().0, |time| id.time_key(time)));
        write.delete_range(Family::Time, Keys(from, to).range());
        let batch_bytes = cleanup.removed_bytes.abs_diff(earlier.removed_bytes);
        cleanup.edit_count += 1;
        Ok(Some(Cut { cleanup, entries, batch_bytes, store_bytes }))
    }
}
