//! The partitions that this broker hosts: who leads them, and what consumers may see.
//!
//! Invariant: the high watermark covers only records that every in-sync replica has stored, and
//! synced where the topic asks for that. This broker is the only replica, so that is its own log.

mod fetch;
mod manager;
mod offsets;
mod sessions;
mod view;

use std::sync::Arc;

use crate::batch::{Batch, BatchError, TimestampType};
use crate::config::TopicConfig;
use crate::log::{Appended, Chunk, Log, LogError, ReadLimit, SyncPolicy};
use crate::types::{LeaderEpoch, Offset, Timestamp};
use crate::wire::Lease;
pub(crate) use fetch::{FetchLimits, Fetched, Wanted, fetch};
pub(crate) use manager::Partitions;
pub(crate) use offsets::OffsetQuery;
pub(crate) use sessions::{FetchSessions, SessionError, SessionRequest};
pub(crate) use view::{TopicRef, View};

/// A partition that this broker leads, within one leader epoch.
#[derive(Clone)]
pub(crate) struct Partition {
    log: Log,
    epoch: LeaderEpoch,
    config: Arc<TopicConfig>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PartitionError {
    #[error("there is no such topic or partition")]
    Unknown,
    #[error("there is no topic with this id")]
    UnknownTopicId,
    #[error("this broker does not lead the partition")]
    NotLeader,
    #[error("the request's leader epoch is older than the broker's")]
    FencedEpoch,
    #[error("the request's leader epoch is newer than the broker's")]
    UnknownEpoch,
    #[error("the offset is outside the log")]
    OffsetOutOfRange,
    #[error(transparent)]
    Log(#[from] LogError),
}

impl Partition {
    pub(crate) fn log_start(&self) -> Offset {
        self.log.start()
    }

    pub(crate) fn high_watermark(&self) -> Result<Offset, PartitionError> {
        let stored = self.log.stored();
        stored.fault.map_or(Ok(stored.end), |fault| Err(fault.into()))
    }

    pub(crate) fn stamps_append_time(&self) -> bool {
        self.config.batch_rules.timestamp_type == TimestampType::LogAppendTime
    }

    /// Checks a producer's batch against the topic's settings.
    pub(crate) fn admit(&self, batch: Batch, now: Timestamp) -> Result<Batch, BatchError> {
        self.config.batch_rules.admit(batch, now)
    }

    /// Queues a batch. Await [`Self::committed_up_to`] before acknowledging it.
    pub(crate) fn append(
        &self,
        batch: Batch,
        lease: Option<Arc<Lease>>,
    ) -> Result<Appended, PartitionError> {
        let policy = SyncPolicy {
            after_records: self.config.sync_after_records,
            within: self.config.sync_within,
        };
        Ok(self.log.append(batch, self.epoch, policy, lease)?)
    }

    /// Waits until the high watermark reaches `end`.
    pub(crate) async fn committed_up_to(&self, end: Offset) -> Result<(), PartitionError> {
        Ok(self.log.stored_up_to(end).await?)
    }

    /// Waits until everything appended so far is committed, and returns where it ends.
    pub(crate) async fn settle(&self) -> Result<Offset, PartitionError> {
        let end = self.log.end();
        self.committed_up_to(end).await?;
        Ok(end)
    }

    /// Reads committed batches, at least one if there is any.
    pub(crate) async fn read(&self, from: Offset, bytes: usize) -> Result<Chunk, PartitionError> {
        Ok(self
            .log
            .read(from, ReadLimit { end: self.high_watermark()?, bytes, at_least_one: true })
            .await?)
    }

    /// Refuses a client that knows of another leader epoch than this one (KIP-320).
    pub(crate) fn check_epoch(&self, known: Option<LeaderEpoch>) -> Result<&Self, PartitionError> {
        match known {
            Some(known) if known < self.epoch => Err(PartitionError::FencedEpoch),
            Some(known) if known > self.epoch => Err(PartitionError::UnknownEpoch),
            _ => Ok(self),
        }
    }
}
