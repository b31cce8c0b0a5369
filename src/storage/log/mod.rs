//! One replica's log, and the data directory that many logs share.
//!
//! Invariants: a batch exists if and only if its entry in the store does. [`LogOffsets`] covers only
//! batches that are stored, and synced where their append asked for that. This module knows
//! nothing of brokers or topics, and its callers know nothing of extents.

mod alarm;
mod arrivals;
mod bodies;
mod catalog;
mod chores;
mod commit;
mod compact;
mod crowd;
mod dir;
mod durability;
mod extents;
mod format;
mod front;
mod identity;
mod lane;
mod mend;
mod meters;
mod producers;
mod read;
mod reclaim;
mod recover;
mod relocate;
mod replica;
pub(crate) mod salvage;
mod shares;
mod snapshot;
mod space;
mod summary;
mod tail;
#[cfg(test)]
mod tests;
mod transactions;
mod trim;
mod truncate;
mod writer;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::sync::watch;

use crate::base::clock::Time;
use crate::base::env::Rule;
use crate::base::types::{LeaderEpoch, Offset, PartitionId, Timestamp};
use crate::protocol::batch::{Batch, Header};
use crate::protocol::wire::Lease;
pub(crate) use arrivals::Arrivals;
pub(crate) use chores::MaintenanceConfig;
pub(crate) use commit::LogOffsets;
pub(crate) use dir::LogDir;
pub(crate) use format::FAMILIES;
pub(crate) use front::CleanupOffsets;
pub(crate) use identity::{DirectoryIdentity, LockedDirectory};
pub(crate) use mend::RepairBatches;
pub(crate) use producers::{
    AppendOrigin, DecisionPosition, ProducerDescription, SequenceError, VerificationGuard,
};
pub(crate) use read::{Chunk, ReadLimit, SendFile, TimestampAndOffset};
pub(crate) use relocate::LogDirMove;
use replica::{Head, Replica};
pub(crate) use salvage::{Corruption, Findings, Salvage};
pub(crate) use snapshot::snapshot;
pub(crate) use transactions::AbortedTxn;
use writer::Append;

#[derive(Clone)]
pub(crate) struct Log {
    dir: Arc<LogDir>,
    replica: Arc<Replica>,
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
        self.replica.partition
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

        let mut head = self.replica.head_in(epoch)?;
        let (producers, marker) = (&head.summary.producers, batch.marker());
        if let Some(first_copy) = producers.check(&batch.header, marker, origin, forget_before)? {
            return Ok(first_copy);
        }
        let (base, max_timestamp) = (head.summary.end, batch.header.max_timestamp());
        batch.header.place(base, epoch);
        self.queue(&mut head, batch, now.stamp, now, policy, lease);
        if let (Some(marker), AppendOrigin::Marker(Some(serial))) = (marker, origin) {
            head.summary.producers.note_serial(marker.producer.id, serial);
        }
        Ok(Appended { base, end: head.summary.end, max_timestamp, is_repeat: false })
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
        let mut head = self.replica.head_in(epoch)?;
        for batch in batches {
            // Compaction leaves gaps, and a log may start inside a batch.
            let (end, start) = (head.summary.end, self.log_start_offset());
            if (batch.header.base_offset() < end && end > start)
                || batch.header.last_offset() < end.max(batch.header.base_offset())
            {
                return Err(LogError::BadCopy);
            }
            let arrival = arrivals.at(batch.header.last_offset()).unwrap_or(now.stamp);
            self.queue(&mut head, batch, arrival.min(now.stamp), now, policy, None);
        }
        if !Rule::ReplicateProducerState.holds() {
            head.summary.producers = Default::default();
        }
        Ok(head.summary.end)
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
        let (follows, producers) = (head.summary.end, head.summary.producers.len());
        let aborted = head.summary.apply(&batch.header, batch.marker(), appended_at);
        if head.summary.producers.len() > producers {
            self.dir.note_new_producer();
        }
        if batch.header.is_control() {
            // Readers do this too, but a log may have none.
            head.summary.closing.first_at(self.replica.committed());
        }
        let follows_unsynced = head.has_unsynced_records();
        let sync = head.count_unsynced(batch.header.offset_count() as u64, policy.after_records);
        self.dir.submit(Append {
            replica: self.replica.clone(),
            batch,
            appended_at,
            sync: sync && Rule::CountSyncedOnly.holds(),
            sync_within: policy.within,
            reach: head.summary.reach(),
            index_time: head.summary.is_time_index_point(),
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
        self.replica.head.lock().summary.producers.knows_sender_of(header)
    }

    /// Whether the log took unsynced writes and has not been closed cleanly since.
    pub(crate) fn is_marked_unsynced(&self) -> bool {
        self.replica.is_marked_unsynced.load(Ordering::Acquire)
    }

    pub(crate) fn dir(&self) -> &Arc<LogDir> {
        &self.dir
    }

    pub(crate) fn is_in(&self, dir: &Arc<LogDir>) -> bool {
        Arc::ptr_eq(&self.dir, dir)
    }

    /// Greater in the later of a partition's logs. `None` for a copy that is still being made.
    pub(crate) fn generation(&self) -> Option<u64> {
        *self.replica.generation.lock()
    }

    pub(crate) fn log_start_offset(&self) -> Offset {
        self.replica.stored.borrow().cleanup.log_start_offset
    }

    /// The offset that the next append will get.
    pub(crate) fn log_end_offset(&self) -> Offset {
        self.replica.head.lock().summary.end
    }

    pub(crate) fn offsets(&self) -> LogOffsets {
        *self.replica.stored.borrow()
    }

    pub(crate) fn watch_offsets(&self) -> watch::Receiver<LogOffsets> {
        self.replica.stored.subscribe()
    }

    pub(crate) async fn await_stored(&self, end: Offset) -> Result<(), LogError> {
        self.replica.await_stored(end).await
    }

    /// The offset that the next append will get, and the epoch of the record before it.
    pub(crate) fn end_and_epoch(&self) -> (Offset, Option<LeaderEpoch>) {
        let summary = &self.replica.head.lock().summary;
        (summary.end, summary.last_epoch())
    }

    /// The leader epoch in which the record at `offset` was written.
    pub(crate) fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.replica.head.lock().summary.epoch_at(offset)
    }

    /// The greatest epoch with records that is not above `epoch`, and where the records of later
    /// epochs begin (KIP-101).
    pub(crate) fn end_of_epoch(&self, epoch: LeaderEpoch) -> (Option<LeaderEpoch>, Offset) {
        self.replica.head.lock().summary.end_of_epoch(epoch)
    }
}
