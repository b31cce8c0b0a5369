//! Appends to a partition that this broker leads, and the waits before a write is acknowledged.

use std::sync::Arc;

use super::{Partition, PartitionError};
use crate::base::types::{Offset, Timestamp};
use crate::config::TopicConfig;
use crate::protocol::batch::{Batch, BatchError, Header, TimestampType};
use crate::protocol::wire::Lease;
use crate::storage::{AppendOrigin, Appended, LogError, SyncPolicy};

impl Partition {
    /// Whether the topic has `message.timestamp.type=LogAppendTime`.
    pub(crate) fn stamps_append_time(&self) -> bool {
        self.config.batch_rules.timestamp_type == TimestampType::LogAppendTime
    }

    /// Whether the log has producer state for the producer that sent the batch with `header`.
    pub(crate) fn knows_sender_of(&self, header: &Header) -> bool {
        self.log.knows_sender_of(header)
    }

    /// Validates a producer's batch against the topic's settings. Returns the batch to append.
    pub(crate) fn admit(&self, batch: Batch, now: Timestamp) -> Result<Batch, BatchError> {
        self.config.batch_rules.admit(batch, now)
    }

    /// The topic's settings.
    pub(crate) fn config(&self) -> &TopicConfig {
        &self.config
    }

    pub(crate) fn check_writable(&self) -> Result<(), PartitionError> {
        if self.is_read_only { Err(PartitionError::ReadOnly) } else { Ok(()) }
    }

    /// Checks `min.insync.replicas`. Call it before appending a write with `acks=all`.
    pub(crate) fn check_enough_replicas(&self) -> Result<(), PartitionError> {
        if let Some(leadership) = self.leadership()
            && leadership.isr().is_under_min_isr()
        {
            return Err(PartitionError::NotEnoughReplicas);
        }
        Ok(())
    }

    /// Gives a batch its offsets, and queues it to be written. Before acknowledging it, await
    /// [`Self::await_stored`] for `acks=1`, or [`Self::await_high_watermark`] for `acks=all`.
    ///
    /// `lease` is the request's part of the memory budget, which is held until the batch is
    /// written.
    pub(crate) fn append(
        &self,
        batch: Batch,
        origin: AppendOrigin,
        lease: Option<Arc<Lease>>,
    ) -> Result<Appended, PartitionError> {
        self.check_writable()?;
        self.check_disk_space(matches!(origin, AppendOrigin::Marker(_)))?;
        let header = batch.header;
        let appended = self.log.append(batch, origin, self.epoch, self.sync_policy(), lease)?;
        if !appended.is_repeat {
            self.record_append(&header);
        }
        Ok(appended)
    }

    /// Refuses a write to a full disk. Internal topics and transaction markers may use the disk's
    /// reserve, so that consumers can still commit offsets, and transactions can still end.
    pub(in crate::partition) fn check_disk_space(
        &self,
        is_only_markers: bool,
    ) -> Result<(), LogError> {
        let dir = self.log.dir();
        let may_use_reserve = self.is_internal || is_only_markers;
        let has_space = if may_use_reserve { dir.has_reserve() } else { dir.has_room() };
        if has_space { Ok(()) } else { Err(LogError::Full) }
    }

    /// When appends are fsynced, by the topic's `flush.messages` and `flush.ms`.
    pub(in crate::partition) fn sync_policy(&self) -> SyncPolicy {
        SyncPolicy { after_records: self.config.flush_messages, within: self.config.flush_interval }
    }

    /// Waits until this replica has stored everything before `end`.
    pub(crate) async fn await_stored(&self, end: Offset) -> Result<(), PartitionError> {
        self.wait_until(|offsets| (offsets.log_end_offset >= end).then_some(Ok(()))).await
    }

    /// Waits until the high watermark reaches `end`. Fails if the ISR falls below its minimum
    /// first.
    pub(crate) async fn await_high_watermark(&self, end: Offset) -> Result<(), PartitionError> {
        self.wait_until(|offsets| {
            if offsets.high_watermark >= end {
                Some(Ok(()))
            } else if offsets.high_watermark_limit.is_none() {
                Some(Err(PartitionError::NotEnoughReplicasAfterAppend))
            } else {
                None
            }
        })
        .await
    }

    /// Waits until the high watermark covers everything appended so far. Returns where that ends.
    pub(crate) async fn await_all_committed(&self) -> Result<Offset, PartitionError> {
        let end = self.log.head_offset();
        self.await_high_watermark(end).await?;
        Ok(end)
    }
}
