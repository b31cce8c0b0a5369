//! The offsets that a log publishes: its start, its high watermark and its end.
//!
//! The log does not know the ISR. Whoever replicates it sets a limit, which on a leader is the
//! lowest log end offset in the ISR. The high watermark rises to the lesser of that limit and the
//! log's own stored end. A lower limit leaves it where it is.
//!
//! Invariant: the high watermark never passes the log end offset, and only a truncation lowers it.

use super::cleanup::{CleanupOffsets, CleanupState};
use super::error::LogError;
use super::log_state::LogState;
use crate::base::types::{LeaderEpoch, Offset, Timestamp};

/// Where a log ends once a certain batch is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LogEnd {
    pub(crate) end: Offset,
    /// The size of all batches that were ever appended up to there.
    pub(crate) bytes: u64,
    pub(crate) max_timestamp: Timestamp,
}

/// A consistent view of a log. Apart from `written_end_offset`, it covers only batches that are
/// stored, and synced if their append asked for that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LogOffsets {
    pub(crate) log_end_offset: Offset,
    /// How far the log can be read. On a leader this includes batches whose sync is still running,
    /// so that its followers can sync at the same time. A power loss may take those back, which is
    /// safe because a leader that restarts gets a new leader epoch.
    pub(crate) written_end_offset: Offset,
    /// The size of all batches that were ever appended up to `log_end_offset`.
    pub(crate) bytes: u64,
    /// How much of `bytes` retention and compaction have removed.
    removed_bytes: i64,
    pub(crate) cleanup: CleanupOffsets,
    pub(crate) max_timestamp: Timestamp,
    pub(crate) high_watermark: Offset,
    /// How far the high watermark may rise. `None` while too few replicas are in sync for it to
    /// rise at all.
    pub(crate) high_watermark_limit: Option<Offset>,
    /// The leader epoch in which the log is being written.
    pub(crate) epoch: Option<LeaderEpoch>,
    /// Set once the log is closed or offline. Nothing more will be stored.
    pub(crate) fault: Option<LogError>,
}

impl LogOffsets {
    pub(super) fn new(state: &LogState, cleanup: &CleanupState, high_watermark: Offset) -> Self {
        let LogEnd { end, bytes, max_timestamp } = state.log_end();
        assert!(high_watermark <= end, "the high watermark has passed the log end offset");
        Self {
            log_end_offset: end,
            written_end_offset: end,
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

    #[cfg(test)]
    pub(crate) fn of_empty_log() -> Self {
        Self::new(&LogState::empty_at(Offset(0)), &CleanupState::default(), Offset(0))
    }

    /// The size of the batches that the log holds.
    pub(crate) fn size(&self) -> u64 {
        self.bytes.saturating_add_signed(-self.removed_bytes)
    }

    /// False on a leader that is alone in its ISR, where nothing limits the high watermark.
    pub(super) fn may_wait_for_followers(&self) -> bool {
        self.high_watermark_limit != Some(Offset::MAX)
    }

    pub(super) fn set_cleanup(&mut self, cleanup: &CleanupState) {
        self.cleanup = cleanup.offsets;
        self.removed_bytes = cleanup.removed_bytes;
    }

    pub(super) fn set_log_end(&mut self, log_end: LogEnd) {
        self.log_end_offset = log_end.end;
        self.written_end_offset = self.written_end_offset.max(log_end.end);
        self.bytes = log_end.bytes;
        self.max_timestamp = log_end.max_timestamp;
        self.update_high_watermark();
    }

    pub(super) fn update_high_watermark(&mut self) {
        let limit = self.high_watermark_limit.unwrap_or_default();
        self.high_watermark = self.high_watermark.max(limit).min(self.log_end_offset);
    }
}
