//! What the leader of a mirrored partition does to its log. Its batches come from another cluster,
//! with their offsets and leader epochs, and its followers copy them like any others.
//!
//! Invariant: a leader that has truncated its log appends nothing more in that leader epoch. The
//! ISR counts on logs that only grow within an epoch.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::replica::{Partition, PartitionError};
use super::replication::truncate;
use crate::base::clock::Time;
use crate::base::env::when_testing_without;
use crate::base::types::{LeaderEpoch, Offset, PartitionId, Timestamp};
use crate::cluster::metadata::Image;
use crate::protocol::batch::{Batch, Marker, TransactionResult};
use crate::storage::{Arrivals, CleanupOffsets, LogError};

impl Partition {
    pub(crate) fn id(&self) -> PartitionId {
        self.log.partition()
    }

    /// Whether `other` is this replica in the same leader epoch, directory and settings.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        (self.id(), self.epoch) == (other.id(), other.epoch)
            && self.log.is_in(other.log.dir())
            && Arc::ptr_eq(&self.config, &other.config)
    }

    pub(crate) fn is_compacted(&self) -> bool {
        self.config.compaction.is_some()
    }

    /// The offset that the next batch will get, and the leader epoch of the record before it.
    pub(crate) fn end_and_epoch(&self) -> (Offset, Option<LeaderEpoch>) {
        self.log.end_and_epoch()
    }

    /// Whether this leader has truncated its log, and so needs a new leader epoch.
    pub(crate) fn has_truncated_log(&self) -> bool {
        self.leadership().is_some_and(|it| it.has_truncated_log.load(Ordering::Relaxed))
    }

    /// Queues batches of the source unchanged. Their epochs must be below this leader's.
    pub(crate) fn append_mirrored(&self, batches: Vec<Batch>) -> Result<Offset, LogError> {
        if self.has_truncated_log() {
            return Err(LogError::Closed);
        }
        self.check_disk_space(false)?;
        let headers = Vec::from_iter(batches.iter().map(|batch| batch.header));
        let policy = self.sync_policy();
        let end = self.log.append_copies(batches, &Arrivals::default(), self.epoch, policy)?;
        headers.iter().for_each(|header| self.record_append(header));
        Ok(end)
    }

    /// Waits until the batches before `end` are on this broker's disk.
    pub(crate) async fn await_mirrored(&self, end: Offset) -> Result<(), LogError> {
        self.log.await_stored(end).await
    }

    /// Drops the records from `offset` on, which the source does not have.
    pub(crate) async fn truncate_mirrored(
        &self,
        image: &Image,
        offset: Offset,
    ) -> Result<(), LogError> {
        self.begin_truncation();
        truncate(self, image, offset).await
    }

    /// Empties the log, and has it start at `offset`.
    pub(crate) async fn restart_mirrored(&self, offset: Offset) -> Result<(), LogError> {
        self.begin_truncation();
        self.log.restart_at(self.epoch, CleanupOffsets::starting_at(offset), &[]).await
    }

    fn begin_truncation(&self) {
        if let Some(leadership) = self.leadership() {
            leadership.has_truncated_log.store(true, Ordering::Relaxed);
        }
    }

    /// Begins to delete the records before `source_start`, as far as they are committed.
    pub(crate) fn follow_log_start(&self, source_start: Offset) {
        self.set_cleanup_target(CleanupOffsets::starting_at(source_start));
    }

    /// Whether the log is compacted, and its last batch arrived more than `delete.retention.ms` ago.
    /// The source may then have removed tombstones that would delete records of this log.
    pub(crate) async fn may_have_missed_tombstones(&self, now: Time) -> Result<bool, LogError> {
        let Some(compaction) = self.config.compaction else { return Ok(false) };
        let end = self.log.head_offset();
        if end <= self.log_start_offset() {
            return Ok(false);
        }
        self.log.await_stored(end).await?;
        let last = Offset(end.0 - 1);
        let arrival = self.log.arrivals(last..end).await?.at(last);
        Ok(arrival.is_some_and(|arrival| arrival < now.cutoff(compaction.delete_retention)))
    }

    /// Aborts the transactions that the source has left open. Returns whether every in-sync replica
    /// has exactly this log, with no transaction open. Call it until it does.
    pub(crate) fn seal(&self, now: Timestamp) -> Result<bool, PartitionError> {
        let leadership = self.leadership().ok_or(PartitionError::NotLeader)?;
        // The end is read first, so that the log refuses these markers if another call adds its own.
        let mut end = self.log.head_offset();
        let mut markers = Vec::new();
        for open in self.producers()?.into_iter().filter(|it| it.open_since.is_some()) {
            let marker = Marker {
                producer: open.producer,
                result: TransactionResult::Abort,
                coordinator_epoch: open.coordinator_epoch.unwrap_or(0),
            };
            markers.push_mut(marker.to_batch(now)).header.place(end, self.epoch);
            end = end.next();
        }
        when_testing_without!(AbortOnPromotion, { return Ok(true) });
        if !markers.is_empty() {
            self.check_disk_space(true)?;
            self.log.append_copies(
                markers,
                &Arrivals::default(),
                self.epoch,
                self.sync_policy(),
            )?;
        }
        // A follower that has not fetched in this epoch may have more of the source's batches.
        Ok(self.high_watermark()? >= end && leadership.isr().has_every_follower_at(end))
    }
}
