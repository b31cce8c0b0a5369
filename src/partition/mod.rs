//! The partitions that this broker hosts: leading them, following them, and what consumers may see.
//!
//! Invariant: the high watermark covers only records that every in-sync replica has stored, and
//! synced where the topic asks for that. Whatever began in a leader epoch fails when that ends.

#[path = "manager/disk_reports.rs"]
mod disks;
mod fetch;
#[path = "replication/fetcher.rs"]
mod follower;
#[path = "replication/session.rs"]
mod follower_session;
mod isr;
#[path = "consumer_lag.rs"]
mod lag;
#[path = "leadership.rs"]
mod leader;
#[path = "manager/logs.rs"]
mod logs;
mod manager;
#[path = "fetch/cleanup_fields.rs"]
mod marks;
#[path = "replication/repair.rs"]
mod mend;
#[path = "manager/moves.rs"]
mod moves;
#[path = "replica/offsets.rs"]
mod offsets;
#[path = "fetch/session/mod.rs"]
mod sessions;
#[path = "fetch/plan.rs"]
mod source;
mod throttle;
#[path = "replica/traffic.rs"]
mod traffic;
#[path = "replica/transactions.rs"]
mod transactions;
#[path = "cleanup/mod.rs"]
mod upkeep;
mod view;

use std::sync::Arc;
use std::time::Duration;

use leader::Leadership;

use crate::base::env::Rule;
use crate::base::types::{LeaderEpoch, Offset, Timestamp};
use crate::config::TopicConfig;
use crate::protocol::batch::{Batch, BatchError, Header, TimestampType};
use crate::protocol::wire::Lease;
use crate::storage::{
    AppendOrigin, Appended, Chunk, Log, LogError, LogOffsets, ReadLimit, SyncPolicy,
};
pub(crate) use fetch::{FetchLimits, FetchRedirect, Fetched, PartitionFetch};
pub(crate) use lag::{Lag, LagProbe, LagProbes, Lags, MAX_PROBES, MAX_PROBES_BYTES};
pub(crate) use manager::PartitionManager;
pub(crate) use marks::{cleanup_fields, read_cleanup_offsets};
pub(crate) use offsets::OffsetQuery;
pub(crate) use sessions::{FetchSessions, SessionError, SessionRequest};
pub(crate) use source::FetchOrigin;
pub(crate) use traffic::Traffic;
pub(crate) use transactions::Isolation;
pub(crate) use view::{TopicRef, View};

/// This broker's replica of a partition, within one leader epoch.
#[derive(Clone)]
pub(crate) struct Partition {
    log: Log,
    epoch: LeaderEpoch,
    config: Arc<TopicConfig>,
    traffic: Arc<Traffic>,
    is_internal: bool,
    is_balancing: bool,
    role: Role,
}

#[derive(Clone)]
enum Role {
    Leader(Arc<Leadership>),
    /// Also the role in a partition that has no leader.
    Follower {
        is_in_sync: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PartitionError {
    #[error("there is no such topic or partition")]
    Unknown,
    #[error("there is no topic with this id")]
    UnknownTopicId,
    #[error("the caller may not read the topic")]
    Forbidden,
    #[error("this broker does not lead the partition")]
    NotLeader,
    #[error("the request's leader epoch is older than the broker's")]
    FencedEpoch,
    #[error("the request's leader epoch is newer than the broker's")]
    UnknownEpoch,
    #[error("the offset is outside the log")]
    OffsetOutOfRange,
    #[error("the leader is new, and does not know the latest offset yet")]
    OffsetNotAvailable,
    #[error("the topic's cleanup.policy does not allow deleting records")]
    KeepsRecords,
    #[error("fewer replicas are in sync than min.insync.replicas asks for")]
    NotEnoughReplicas,
    #[error(
        "the records were written, but fewer replicas are in sync now than min.insync.replicas asks for"
    )]
    NotEnoughReplicasAfterAppend,
    #[error("the leader is new, and has yet to get an earlier batch of this producer")]
    AwaitsEarlierBatch,
    #[error(transparent)]
    Log(#[from] LogError),
}

impl PartitionError {
    pub(crate) fn means_another_leader(self) -> bool {
        matches!(self, Self::NotLeader | Self::FencedEpoch | Self::Log(LogError::Closed))
    }
}

impl Partition {
    pub(crate) fn log_start_offset(&self) -> Offset {
        self.log.log_start_offset()
    }

    pub(crate) fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    pub(crate) fn high_watermark(&self) -> Result<Offset, PartitionError> {
        Ok(self.progress()?.high_watermark)
    }

    pub(crate) fn last_stable(&self) -> Offset {
        self.log.last_stable()
    }

    /// The size of the batches that this replica holds.
    pub(crate) fn size(&self) -> u64 {
        self.log.offsets().size()
    }

    fn progress(&self) -> Result<LogOffsets, PartitionError> {
        match self.log.offsets() {
            LogOffsets { fault: Some(fault), .. } => Err(fault.into()),
            LogOffsets { epoch, .. } if epoch != Some(self.epoch) => Err(PartitionError::NotLeader),
            progress => Ok(progress),
        }
    }

    pub(crate) fn stamps_append_time(&self) -> bool {
        self.config.batch_rules.timestamp_type == TimestampType::LogAppendTime
    }

    pub(crate) fn knows_sender_of(&self, header: &Header) -> bool {
        self.log.knows_sender_of(header)
    }

    pub(crate) fn has_changed_leader_within(&self, time: Duration) -> bool {
        let Role::Leader(leadership) = &self.role else { return false };
        leadership.taken_over_at.is_some_and(|at| at.elapsed() < time)
    }

    /// Checks a producer's batch against the topic's settings.
    pub(crate) fn admit(&self, batch: Batch, now: Timestamp) -> Result<Batch, BatchError> {
        self.config.batch_rules.admit(batch, now)
    }

    /// For a write that all in-sync replicas must acknowledge, before it is appended.
    pub(crate) fn check_enough_replicas(&self) -> Result<(), PartitionError> {
        match &self.role {
            Role::Leader(leadership) if leadership.isr().is_below_minimum() => {
                Err(PartitionError::NotEnoughReplicas)
            }
            _ => Ok(()),
        }
    }

    /// Queues a batch. Await [`Self::await_stored`] or [`Self::await_high_watermark`] before
    /// acknowledging it.
    pub(crate) fn append(
        &self,
        batch: Batch,
        origin: AppendOrigin,
        lease: Option<Arc<Lease>>,
    ) -> Result<Appended, PartitionError> {
        self.check_room(matches!(origin, AppendOrigin::Marker(_)))?;
        let header = batch.header;
        let appended = self.log.append(batch, origin, self.epoch, self.sync_policy(), lease)?;
        if !appended.is_repeat {
            self.traffic.note_append(&header);
        }
        Ok(appended)
    }

    /// While a disk is nearly full, consumers must still commit, and transactions must still end.
    fn check_room(&self, are_markers: bool) -> Result<(), LogError> {
        let dir = self.log.dir();
        let has_room =
            if self.is_internal || are_markers { dir.has_reserve() } else { dir.has_room() };
        has_room.then_some(()).ok_or(LogError::Full)
    }

    fn sync_policy(&self) -> SyncPolicy {
        SyncPolicy {
            after_records: self.config.sync_after_records,
            within: self.config.sync_within,
        }
    }

    /// Waits until this replica has stored everything before `end`.
    pub(crate) async fn await_stored(&self, end: Offset) -> Result<(), PartitionError> {
        self.wait_until(|now| (now.log_end_offset >= end).then_some(Ok(()))).await
    }

    /// Waits until the high watermark reaches `end`.
    pub(crate) async fn await_high_watermark(&self, end: Offset) -> Result<(), PartitionError> {
        let outcome = |now: &LogOffsets| match now.high_watermark_limit {
            _ if now.high_watermark >= end => Some(Ok(())),
            None => Some(Err(PartitionError::NotEnoughReplicasAfterAppend)),
            Some(_) => None,
        };
        self.wait_until(outcome).await
    }

    async fn wait_until(
        &self,
        outcome: impl Fn(&LogOffsets) -> Option<Result<(), PartitionError>>,
    ) -> Result<(), PartitionError> {
        let mut stored = self.log.watch_offsets();
        loop {
            let now = *stored.borrow_and_update();
            // In a later epoch, the same offsets may hold other records.
            if now.epoch != Some(self.epoch) && Rule::AckWithinEpoch.holds() {
                return Err(PartitionError::NotLeader);
            }
            if let Some(outcome) = outcome(&now).or(now.fault.map(|fault| Err(fault.into()))) {
                return outcome;
            }
            stored.changed().await.map_err(|_| LogError::Closed)?;
        }
    }

    /// Waits until everything appended so far is committed, and returns where it ends.
    pub(crate) async fn settle(&self) -> Result<Offset, PartitionError> {
        let end = self.log.log_end_offset();
        self.await_high_watermark(end).await?;
        Ok(end)
    }

    /// Reads committed batches, at least one if there is any.
    pub(crate) async fn read(&self, from: Offset, bytes: usize) -> Result<Chunk, PartitionError> {
        self.read_within_epoch(from, ReadLimit::new(self.high_watermark()?, bytes)).await
    }

    /// Retention, or a truncation in a later epoch, may have changed the log under the read.
    async fn read_within_epoch(
        &self,
        from: Offset,
        limit: ReadLimit,
    ) -> Result<Chunk, PartitionError> {
        let chunk = self.log.read(from, limit).await;
        if from < self.progress()?.cleanup.log_start_offset {
            return Err(PartitionError::OffsetOutOfRange);
        }
        Ok(chunk?)
    }

    /// Refuses a client that knows of another leader epoch than this one (KIP-320).
    fn check_epoch(&self, known: Option<LeaderEpoch>) -> Result<&Self, PartitionError> {
        match known {
            Some(known) if known < self.epoch => Err(PartitionError::FencedEpoch),
            Some(known) if known > self.epoch => Err(PartitionError::UnknownEpoch),
            _ => Ok(self),
        }
    }
}
