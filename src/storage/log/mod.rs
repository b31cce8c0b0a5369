//! One replica's log, and the data directory that many logs share.
//!
//! Invariants: a batch exists if and only if its entry in the store does. [`LogOffsets`] covers only
//! batches that are stored, and synced where their append asked for that. This module knows
//! nothing of brokers or topics, and its callers know nothing of extents.

mod arrivals;
mod bodies;
mod catalog;
mod dir;
mod read;
mod recover;
mod transactions;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::watch;

use crate::base::clock::Time;
use crate::base::env::Rule;
use crate::base::types::{LeaderEpoch, Offset, PartitionId, Timestamp};
use crate::protocol::batch::{Batch, Header};
use crate::protocol::wire::Lease;
use crate::storage::state::{AppendOrigin, Head, LogInner, LogOffsets, SequenceError};
use crate::storage::write::Append;
pub(crate) use arrivals::{Age, Arrivals};
pub(crate) use dir::{DirSettings, LogDir};
pub(crate) use read::{Chunk, ReadLimit, SendFile, TimestampAndOffset};
pub(crate) use transactions::{AbortedTxn, UnreplicatedTxns};

#[derive(Clone)]
pub(crate) struct Log {
    pub(super) dir: Arc<LogDir>,
    pub(super) inner: Arc<LogInner>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum LogError {
    #[error("the partition is closed on this broker, or has another leader")]
    Closed,
    #[error("the data directory is offline after a failed write; see the broker's log")]
    Offline,
    #[error("the data directory is nearly full; see the broker's log")]
    Full,
    #[error("the stored records cannot be read; see the broker's log")]
    Unreadable,
    #[error("the copied batch is damaged, or does not continue the log")]
    BadCopy,
    #[error(transparent)]
    Sequence(#[from] SequenceError),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SyncPolicy {
    /// An append that brings the log's unsynced records to this number is synced.
    pub(crate) after_records: u64,
    pub(crate) within: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Appended {
    pub(crate) base: Offset,
    pub(crate) end: Offset,
    pub(crate) max_timestamp: Timestamp,
    /// The log had the batch already.
    pub(crate) is_repeat: bool,
}

impl Log {
    pub(crate) fn partition(&self) -> PartitionId {
        self.inner.partition
    }

    /// Gives `batch` the next offsets and queues it. Await [`Self::await_stored`] before telling
    /// anyone that it is safe. `lease` is that of the request which the batch came in. For a batch
    /// that its producer has sent before, the result describes the first copy.
    pub(crate) fn append(
        &self,
        mut batch: Batch,
        origin: AppendOrigin,
        epoch: LeaderEpoch,
        policy: SyncPolicy,
        lease: Option<Arc<Lease>>,
    ) -> Result<Appended, LogError> {
        self.dir.check_online()?;
        let now = self.dir.clock.read();
        let forget_before = self.dir.producer_cutoff(now);

        let mut head = self.inner.head_in(epoch)?;
        let (producers, marker) = (&head.state.producers, batch.marker());
        if let Some(first_copy) = producers.check(&batch.header, marker, origin, forget_before)? {
            return Ok(first_copy);
        }
        let (base, max_timestamp) = (head.state.end, batch.header.max_timestamp());
        batch.header.place(base, epoch);
        self.queue(&mut head, batch, now.stamp, now, policy, lease);
        if let (Some(marker), AppendOrigin::Marker(Some(decision))) = (marker, origin) {
            head.state.producers.note_decision(marker.producer.id, decision);
        }
        Ok(Appended { base, end: head.state.end, max_timestamp, is_repeat: false })
    }

    /// Queues batches from another replica's log as they are, and returns where they end. Those
    /// that `arrivals` does not cover count as arriving now.
    pub(crate) fn append_copies(
        &self,
        batches: Vec<Batch>,
        arrivals: &Arrivals,
        epoch: LeaderEpoch,
        policy: SyncPolicy,
    ) -> Result<Offset, LogError> {
        self.dir.check_online()?;
        if !batches.iter().all(Batch::is_intact) {
            return Err(LogError::BadCopy);
        }
        let now = self.dir.clock.read();
        let mut head = self.inner.head_in(epoch)?;
        for batch in batches {
            // Compaction leaves gaps, and a log may start inside a batch.
            let (end, start) = (head.state.end, self.log_start_offset());
            if (batch.header.base_offset() < end && end > start)
                || batch.header.last_offset() < end.max(batch.header.base_offset())
            {
                return Err(LogError::BadCopy);
            }
            let arrival = arrivals.at(batch.header.last_offset()).unwrap_or(now.stamp);
            self.queue(&mut head, batch, arrival.min(now.stamp), now, policy, None);
        }
        if !Rule::ReplicateProducerState.holds() {
            head.state.producers = Default::default();
        }
        Ok(head.state.end)
    }

    /// This runs under the head's lock, so that the writer sees a log's batches in offset order.
    fn queue(
        &self,
        head: &mut Head,
        batch: Batch,
        appended_at: Timestamp,
        now: Time,
        policy: SyncPolicy,
        lease: Option<Arc<Lease>>,
    ) {
        let (follows, producers) = (head.state.end, head.state.producers.len());
        let aborted = head.state.apply(&batch.header, batch.marker(), appended_at);
        if head.state.producers.len() > producers {
            self.dir.note_new_producer();
        }
        if batch.header.is_control() {
            // Readers do this too, but a log may have none.
            head.state.unreplicated_txns.first_at(self.inner.high_watermark());
        }
        let follows_unsynced = head.has_unsynced_records();
        let sync = head.count_unsynced(batch.header.offset_count() as u64, policy.after_records);
        self.dir.submit(Append {
            inner: self.inner.clone(),
            batch,
            appended_at,
            sync: sync && Rule::CountSyncedOnly.holds(),
            sync_within: policy.within,
            log_end: head.state.log_end(),
            index_time: head.state.is_time_index_point(),
            aborted,
            checkpoint: head.checkpoint_if_due(self.dir.producer_cutoff(now)),
            lease,
            follows_unsynced,
            follows,
            body_at: None,
            extents_end: Default::default(),
        });
    }

    pub(crate) fn knows_sender_of(&self, header: &Header) -> bool {
        self.inner.head.lock().state.producers.knows_sender_of(header)
    }

    /// Whether the log took unsynced writes and has not been closed cleanly since.
    pub(crate) fn is_marked_unsynced(&self) -> bool {
        self.inner.is_marked_unsynced.load(Ordering::Acquire)
    }

    pub(crate) fn dir(&self) -> &Arc<LogDir> {
        &self.dir
    }

    pub(crate) fn is_in(&self, dir: &Arc<LogDir>) -> bool {
        Arc::ptr_eq(&self.dir, dir)
    }

    /// Greater in the later of a partition's logs. `None` for a copy that is still being made.
    pub(crate) fn generation(&self) -> Option<u64> {
        *self.inner.generation.lock()
    }

    pub(crate) fn log_start_offset(&self) -> Offset {
        self.inner.stored.borrow().cleanup.log_start_offset
    }

    /// The offset that the next append will get.
    pub(crate) fn log_end_offset(&self) -> Offset {
        self.inner.head.lock().state.end
    }

    pub(crate) fn offsets(&self) -> LogOffsets {
        *self.inner.stored.borrow()
    }

    pub(crate) fn watch_offsets(&self) -> watch::Receiver<LogOffsets> {
        self.inner.stored.subscribe()
    }

    pub(crate) async fn await_stored(&self, end: Offset) -> Result<(), LogError> {
        self.inner.await_stored(end).await
    }

    /// The offset that the next append will get, and the epoch of the record before it.
    pub(crate) fn end_and_epoch(&self) -> (Offset, Option<LeaderEpoch>) {
        let state = &self.inner.head.lock().state;
        (state.end, state.last_epoch())
    }

    /// The leader epoch in which the record at `offset` was written.
    pub(crate) fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.inner.head.lock().state.epoch_at(offset)
    }

    /// The greatest epoch with records that is not above `epoch`, and where the records of later
    /// epochs begin (KIP-101).
    pub(crate) fn end_of_epoch(&self, epoch: LeaderEpoch) -> (Option<LeaderEpoch>, Offset) {
        self.inner.head.lock().state.end_of_epoch(epoch)
    }
}
