//! Retention: finds where a log should start, raises its log start offset, and deletes the entries
//! before that.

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

/// Many logs share one edit, because each of its syncs can take seconds on a disk that is behind.
const LOGS_PER_EDIT: usize = 64;
const ENTRIES_PER_EDIT: usize = 100_000;

/// The entries that one edit deletes from the start of one log.
struct Deletion {
    cleanup: CleanupState,
    entries: usize,
    batch_bytes: u64,
    store_bytes: u64,
}

impl LogDir {
    pub(super) async fn apply_retention_in_background(self: &Arc<Self>) -> Result<(), LogError> {
        loop {
            let logs = self.edits.next_requests(EditKind::Retention, LOGS_PER_EDIT).await;
            let _reclaiming = self.writer.begin_reclaiming();
            for unfinished in self.clone().apply_retention(self.handles(logs)).await {
                self.edits.request(EditKind::Retention, &unfinished.inner);
            }
            self.check_online()?;
        }
    }

    /// Brings the logs closer to their targets, in one edit. Returns those that may have entries
    /// left to delete.
    ///
    /// A log that is closed or unreadable drops out, and the others go on.
    pub(in crate::storage) async fn apply_retention(
        self: Arc<Self>,
        mut logs: Vec<Log>,
    ) -> Vec<Log> {
        let edits = self.edits.clone();
        let edit = edits.run(move || {
            logs.retain(|log| log.offsets().fault.is_none());
            // A failed write has taken the directory offline, which was reported.
            self.raise_log_start_offsets(&logs)
                .and_then(|()| self.delete_entries(logs))
                .unwrap_or_default()
        });
        edit.await
    }

    /// This is synced and published before any entry is deleted, so a reader that finds entries
    /// gone also finds the log start offset raised.
    fn raise_log_start_offsets(&self, logs: &[Log]) -> io::Result<()> {
        let targets =
            logs.iter().map(|log| (log, log.inner.cleanup_target().offsets.log_start_offset));
        let targets: Vec<_> = targets
            .filter(|(log, start)| *start > log.inner.cleanup_state().offsets.log_start_offset)
            .collect();
        let checkpointed = self.checkpoint_all(&targets)?;
        let cleanups =
            targets.into_iter().zip(checkpointed).filter_map(|((log, start), outcome)| {
                log.if_readable(outcome)?;
                let mut cleanup = log.inner.cleanup_state();
                cleanup.offsets.log_start_offset = start;
                cleanup.delete_horizons.retain(|&(end, _)| end > start);
                Some((log, cleanup))
            });
        self.apply_edit(WriteBatch::default(), cleanups.collect())
    }

    /// Returns the logs that may have more entries to delete.
    fn delete_entries(&self, logs: Vec<Log>) -> io::Result<Vec<Log>> {
        let most = ENTRIES_PER_EDIT / logs.len().max(1);
        let mut write = WriteBatch::default();
        let mut deletions = Vec::new();
        for log in &logs {
            if let Some(Some(deletion)) = log.if_readable(log.prepare_deletion(most, &mut write)) {
                deletions.push((log, deletion));
            }
        }
        let cleanups = deletions.iter().map(|(log, deletion)| (*log, deletion.cleanup.clone()));
        self.apply_edit(write, cleanups.collect())?;

        let mut unfinished = Vec::new();
        for (log, deletion) in deletions {
            log.inner.head().state.forget_epochs_before(deletion.cleanup.offsets.log_start_offset);
            let within = log.inner.cleanup_target().config.file_delete_delay;
            self.note_garbage(deletion.batch_bytes, deletion.store_bytes, within);
            if deletion.entries == most {
                unfinished.push(log.clone());
            }
        }
        Ok(unfinished)
    }
}

impl Log {
    /// The first offset that retention must keep. A batch may be deleted once it and all before it
    /// are too old, or if the log still has `retention.bytes` without it. None from `end` on is.
    pub(crate) async fn first_retained(
        &self,
        retention: Retention,
        now: Time,
        end: Offset,
    ) -> Result<Offset, LogError> {
        let oldest = retention.age.map_or(Timestamp(i64::MIN), |age| now.cutoff(age));
        self.on_disk(move |log| {
            // The log's size must match the entries that the scan sees. A scan reads a snapshot, so
            // the sizes need to be held only until it has begun.
            let mut steady_sizes = Some(log.dir.edits.hold_sizes());
            let cleanup = log.inner.cleanup_state();
            let stored = log.offsets();
            let mut size = stored.size();
            let mut start = cleanup.deleted_before;
            log.scan(cleanup.deleted_before..stored.high_watermark.min(end), |entry| {
                steady_sizes = None;
                size = size.saturating_sub(entry.header.size() as u64);
                let age = entry.age(oldest, now);
                let is_expendable = entry.header.last_offset() < cleanup.offsets.log_start_offset
                    || age == Age::Old
                    || retention.bytes.is_some_and(|limit| size >= limit);
                if is_expendable {
                    start = entry.header.last_offset().next();
                }
                is_expendable || age == Age::Unknown
            })?;
            Ok(start.min(end).max(cleanup.offsets.log_start_offset))
        })
        .await
    }

    /// Reports a failed read, and gives `None` for it.
    fn if_readable<T>(&self, read: io::Result<T>) -> Option<T> {
        if let Err(error) = &read {
            self.dir.health.report_unreadable(Some(self.name()), error);
        }
        read.ok()
    }

    /// Adds to `write` the deletion of up to `most` entries before the log start offset, if there
    /// are any.
    fn prepare_deletion(
        &self,
        most: usize,
        write: &mut WriteBatch,
    ) -> io::Result<Option<Deletion>> {
        let mut cleanup = self.inner.cleanup_state();
        let id = self.inner.id;
        let earlier = cleanup.clone();
        let start = cleanup.offsets.log_start_offset;
        let mut entries = 0;
        let mut store_bytes = 0;
        self.scan(earlier.deleted_before..start, |entry| {
            let size = entry.header.size() as u64;
            let end = entry.header.last_offset().next();
            cleanup.deleted_before = end;
            cleanup.deleted_max_timestamp =
                cleanup.deleted_max_timestamp.max(Some(entry.header.max_timestamp()));
            cleanup.removed_bytes += size as i64;
            if end > cleanup.offsets.first_dirty_offset {
                cleanup.cleaned_bytes += size;
            }
            entries += 1;
            store_bytes += entry.store_bytes();
            entries < most
        })?;
        if entries == 0 {
            return Ok(None);
        }

        // Each range begins where the previous edit's ended, because overlapping range deletions
        // make RocksDB's memory use quadratic.
        let keys = id.keys_of(earlier.deleted_before..cleanup.deleted_before);
        write.delete_range(Family::Log, keys.range());
        if self.has_abort_from(earlier.deleted_before) {
            write.delete_range(Family::Txn, keys.range());
        }
        let [from, to] = [earlier.deleted_max_timestamp, cleanup.deleted_max_timestamp]
            .map(|time| time.map_or(id.keys().0, |time| id.time_key(time)));
        write.delete_range(Family::Time, Keys(from, to).range());
        let batch_bytes = cleanup.removed_bytes.abs_diff(earlier.removed_bytes);
        cleanup.edit_count += 1;
        Ok(Some(Deletion { cleanup, entries, batch_bytes, store_bytes }))
    }
}
