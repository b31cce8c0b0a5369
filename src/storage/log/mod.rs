//! [`LogDir`] and [`Log`], which the rest of the broker uses: opening and recovery, appends and
//! reads. Their callers know nothing of entries or extents.
//!
//! `maintenance/` and `repair/` add the methods that edit a log.

mod append;
mod arrivals;
mod bodies;
mod catalog;
mod dir;
mod read;
mod read_ahead;
mod read_together;
mod recover;
mod transactions;

use std::sync::Arc;

use tokio::sync::watch;

use crate::base::types::{LeaderEpoch, Offset, PartitionId};
use crate::protocol::batch::Header;
use crate::storage::state::{LogError, LogInner, LogOffsets};
pub(crate) use append::SyncPolicy;
pub(crate) use arrivals::{Age, Arrivals};
pub(crate) use dir::{LogDir, OldCopy};
pub(crate) use read::TimestampAndOffset;
pub(crate) use read_together::{LogRead, ReadBudget};
pub(crate) use transactions::AbortedTxns;

/// A handle to one replica's log. Clones refer to the same log.
#[derive(Clone)]
pub(crate) struct Log {
    pub(super) dir: Arc<LogDir>,
    pub(super) inner: Arc<LogInner>,
}

impl Log {
    pub(crate) fn partition(&self) -> PartitionId {
        self.inner.partition
    }

    pub(crate) fn set_topic_name(&self, name: &Arc<str>) {
        self.inner.topic_name.get_or_init(|| name.clone());
    }

    /// The partition as an operator knows it, such as `orders-0`.
    pub(super) fn name(&self) -> String {
        match self.inner.topic_name.get() {
            Some(topic) => format!("{topic}-{}", self.partition().index),
            None => self.partition().to_string(),
        }
    }

    /// Whether the log has state for the producer of this batch.
    pub(crate) fn knows_sender_of(&self, header: &Header) -> bool {
        self.inner.head().state.producers.knows_sender_of(header)
    }

    /// Whether the log took unsynced writes and has not been closed cleanly since.
    pub(crate) fn is_marked_unsynced(&self) -> bool {
        self.inner.is_marked_unsynced()
    }

    pub(crate) fn dir(&self) -> &Arc<LogDir> {
        &self.dir
    }

    pub(crate) fn is_in(&self, dir: &Arc<LogDir>) -> bool {
        Arc::ptr_eq(&self.dir, dir)
    }

    /// If a broker has two logs of one partition, the one with the greater generation counts.
    /// `None` for a log that a move is still filling.
    pub(crate) fn generation(&self) -> Option<u64> {
        self.inner.generation()
    }

    pub(crate) fn log_start_offset(&self) -> Offset {
        self.inner.log_start_offset()
    }

    /// The offset that the next append will get. This counts batches that are still queued, unlike
    /// [`LogOffsets::log_end_offset`].
    pub(crate) fn head_offset(&self) -> Offset {
        self.inner.head().state.end
    }

    pub(crate) fn offsets(&self) -> LogOffsets {
        self.inner.offsets()
    }

    pub(crate) fn watch_offsets(&self) -> watch::Receiver<LogOffsets> {
        self.inner.watch_offsets()
    }

    /// Ends the previous leader epoch: its appends, truncations and high watermark limits are
    /// refused from now on.
    pub(crate) async fn enter_epoch(&self, epoch: LeaderEpoch) {
        self.inner.enter_epoch(epoch).await;
    }

    /// Lets the high watermark rise up to `limit`, unless `epoch` is over. A leader passes the
    /// lowest log end offset in the ISR, and a follower its leader's high watermark. With `None` it
    /// stays where it is.
    pub(crate) fn limit_high_watermark(&self, epoch: LeaderEpoch, limit: Option<Offset>) {
        if self.inner.limit_high_watermark(epoch, limit) {
            self.dir.writer.save_high_watermark_soon(&self.inner);
        }
    }

    /// Waits until the batches before `end` are stored, and synced if their appends asked for that.
    pub(crate) async fn await_stored(&self, end: Offset) -> Result<(), LogError> {
        self.inner.await_stored(end).await
    }

    /// The offset that the next append will get, and the epoch of the record before it.
    pub(crate) fn end_and_epoch(&self) -> (Offset, Option<LeaderEpoch>) {
        let state = &self.inner.head().state;
        (state.end, state.last_epoch())
    }

    /// The leader epoch in which the record at `offset` was written.
    pub(crate) fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.inner.head().state.epoch_at(offset)
    }

    /// The greatest leader epoch with records that is not above `epoch`, and its end offset, as
    /// OffsetForLeaderEpoch returns them (KIP-101).
    pub(crate) fn end_of_epoch(&self, epoch: LeaderEpoch) -> (Option<LeaderEpoch>, Offset) {
        self.inner.head().state.end_of_epoch(epoch)
    }
}
