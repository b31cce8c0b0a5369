//! How far a log is stored, and how much of that is committed.
//!
//! Whoever replicates the log sets a ceiling. The commit mark is the lesser of that and the stored
//! end, and falls only with a truncation.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::LogInner;
use super::cleanup::{CleanupOffsets, CleanupState};
use super::log_state::LogState;
use crate::base::types::{LeaderEpoch, Offset, Timestamp};
use crate::storage::log::{Log, LogDir, LogError};
use crate::storage::store::WriteBatch;

/// A mark that a crash takes back hides records only until the replicas have met again.
const SAVE_MARKS_AFTER: Duration = Duration::from_secs(1);

/// What a log holds once some batch is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LogEnd {
    pub(crate) end: Offset,
    pub(crate) bytes: u64,
    pub(crate) max_timestamp: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LogOffsets {
    pub(crate) log_end_offset: Offset,
    /// The size of all batches that were appended up to `end`, and how much of that is gone.
    pub(crate) bytes: u64,
    pub(in crate::storage) removed_bytes: i64,
    pub(crate) cleanup: CleanupOffsets,
    pub(crate) max_timestamp: Timestamp,
    /// The high watermark.
    pub(crate) high_watermark: Offset,
    /// `None` while too few replicas are in sync for anything to be committed.
    pub(crate) high_watermark_limit: Option<Offset>,
    /// The leader epoch in which the log is being written.
    pub(crate) epoch: Option<LeaderEpoch>,
    /// Set once the log will make no more progress.
    pub(crate) fault: Option<LogError>,
}

impl LogOffsets {
    pub(in crate::storage) fn new(
        state: &LogState,
        cleanup: &CleanupState,
        high_watermark: Offset,
    ) -> Self {
        let LogEnd { end, bytes, max_timestamp } = state.log_end();
        Self {
            log_end_offset: end,
            bytes,
            removed_bytes: cleanup.removed_bytes,
            cleanup: cleanup.offsets,
            max_timestamp,
            high_watermark,
            high_watermark_limit: Some(high_watermark),
            epoch: None,
            fault: None,
        }
    }

    /// The size of the batches that the log holds.
    pub(crate) fn size(&self) -> u64 {
        self.bytes.saturating_add_signed(-self.removed_bytes)
    }

    pub(in crate::storage) fn move_to(&mut self, log_end: LogEnd) {
        (self.log_end_offset, self.bytes, self.max_timestamp) =
            (log_end.end, log_end.bytes, log_end.max_timestamp);
        self.commit();
    }

    fn commit(&mut self) {
        self.high_watermark = self
            .high_watermark
            .max(self.high_watermark_limit.unwrap_or_default())
            .min(self.log_end_offset);
    }
}

/// The logs whose commit mark in the store is behind.
#[derive(Default)]
pub(crate) struct UnsavedMarks {
    replicas: Mutex<Vec<Arc<LogInner>>>,
    news: Notify,
}

impl Log {
    /// Ends the last epoch: its appends, truncations and ceilings are refused from now on.
    pub(crate) async fn enter_epoch(&self, epoch: LeaderEpoch) {
        let _turn = self.inner.truncating.lock().await;
        self.inner.head.lock().epoch = Some(epoch);
        self.inner.stored.send_modify(|stored| {
            (stored.epoch, stored.high_watermark_limit) =
                (Some(epoch), Some(stored.high_watermark));
        });
    }

    /// Sets the ceiling, unless `epoch` is over.
    pub(crate) fn limit_high_watermark(&self, epoch: LeaderEpoch, ceiling: Option<Offset>) {
        let mut has_moved = false;
        self.inner.stored.send_if_modified(|stored| {
            let earlier = *stored;
            if stored.epoch == Some(epoch) {
                stored.high_watermark_limit = ceiling;
                stored.commit();
            }
            let has_switched =
                stored.high_watermark_limit.is_some() != earlier.high_watermark_limit.is_some();
            has_moved = has_switched || stored.high_watermark != earlier.high_watermark;
            has_moved
        });
        if has_moved && !self.inner.has_unsaved_mark.swap(true, Ordering::AcqRel) {
            self.dir.unsaved_marks.replicas.lock().push(self.inner.clone());
            self.dir.unsaved_marks.news.notify_one();
        }
    }
}

impl LogDir {
    pub(in crate::storage) async fn save_marks_in_background(
        self: Arc<Self>,
    ) -> Result<(), LogError> {
        loop {
            self.unsaved_marks.news.notified().await;
            tokio::time::sleep(SAVE_MARKS_AFTER).await;
            self.blocking(Self::save_marks).await?;
        }
    }

    pub(in crate::storage) fn save_marks(&self) -> io::Result<()> {
        // Neither a truncation nor a removal may come between reading a mark and writing it.
        let _no_truncation = self.durability.store_sync.lock();
        let existing = self.replicas.lock();
        let mut write = WriteBatch::default();
        let unsaved = std::mem::take(&mut *self.unsaved_marks.replicas.lock());
        for inner in unsaved.iter().filter(|inner| existing.contains_key(&inner.id)) {
            inner.has_unsaved_mark.store(false, Ordering::Release);
            inner.id.put_high_watermark(&mut write, inner.high_watermark());
        }
        self.store.write(&write)
    }
}
