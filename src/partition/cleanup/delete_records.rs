//! Advances the log start offset because a client asks for it, with DeleteRecords (KIP-107).

use crate::base::types::Offset;
use crate::cluster::metadata::RemoteLogChange;
use crate::partition::replica::{Partition, PartitionError};
use crate::storage::CleanupOffsets;

impl Partition {
    /// Begins to delete the records before `offset`, or with `None` those before the high
    /// watermark. Returns the log start offset that the log will have.
    pub(crate) fn delete_before(&self, offset: Option<Offset>) -> Result<Offset, PartitionError> {
        let high_watermark = self.high_watermark()?;
        self.check_writable()?;
        let is_compact_only = self.config.compaction.is_some() && self.config.retention.is_none();
        if is_compact_only {
            return Err(PartitionError::CompactOnly);
        }
        let start = offset.unwrap_or(high_watermark);
        if start < Offset(0) || start > high_watermark {
            return Err(PartitionError::OffsetOutOfRange);
        }
        if !self.is_tiered() {
            self.delete_locally(start);
        }
        Ok(start)
    }

    fn delete_locally(&self, start: Offset) {
        if let Some(leadership) = self.leadership() {
            leadership.isr().require_log_start(start);
        }
        self.set_cleanup_target(CleanupOffsets::starting_at(start));
    }

    /// For after [`Self::delete_before`]. A tiered partition has its log start offset in the
    /// metadata, and deletes nothing on disk before that has changed.
    pub(crate) async fn delete_in_both_tiers(&self, start: Offset) -> Result<(), PartitionError> {
        if !self.is_tiered() {
            return Ok(());
        }
        let change = RemoteLogChange::starting_at(self.log.partition(), start);
        self.tier.controller_client.propose_tiers(vec![self.proposal(change)]).await;
        if self.remote_log().unwrap_or_default().start < start {
            return Err(PartitionError::NotLeader);
        }
        self.delete_locally(start);
        Ok(())
    }

    /// Sets the target of an unfinished deletion again. A log forgets its cleanup target when it
    /// moves to another directory, or when a read fails. Followers would then never learn the log
    /// start offset that they need in order to join the ISR.
    pub(super) fn resume_delete_records(&self) {
        let Some(leadership) = self.leadership() else { return };
        let start = leadership.isr().required_log_start();
        if start > self.local_log_start_offset() {
            self.set_cleanup_target(CleanupOffsets::starting_at(start));
        }
    }

    /// Waits until this replica's log start offset is durably at `offset` or later.
    pub(crate) async fn await_log_start(&self, offset: Offset) -> Result<(), PartitionError> {
        self.wait_until(|now| (now.cleanup.log_start_offset >= offset).then_some(Ok(()))).await
    }

    /// Waits until every follower that could become the leader starts at `offset` or later. Returns
    /// the lowest log start offset of those and the leader, which Kafka calls the low watermark.
    pub(crate) async fn await_low_watermark(
        &self,
        offset: Offset,
    ) -> Result<Offset, PartitionError> {
        let leadership = self.leadership().ok_or(PartitionError::NotLeader)?;
        let mut followers_start = leadership.watch_followers_log_start();
        let failure_or_end_of_epoch = self.wait_until(|_| None);
        tokio::select! {
            biased;
            Err(error) = failure_or_end_of_epoch => Err(error),
            Ok(start) = followers_start.wait_for(|&start| start >= offset) => {
                Ok(self.log_start_offset().min(*start))
            }
        }
    }
}
