//! This broker's replica of one partition, as requests use it.
//!
//! A [`Partition`] belongs to one leader epoch, and its log outlives it. So whatever reads or waits
//! checks afterwards that the log is still in that epoch: in a later one, the same offsets may hold
//! other records.

mod append;
mod error;
mod offsets;
mod read;
mod shared_read;
mod tiered;
mod traffic;
mod transactions;

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Duration;

use super::leadership::Leadership;
use super::tier::Tier;
use crate::base::env::when_testing_without;
use crate::base::types::{LeaderEpoch, Offset};
use crate::config::TopicConfig;
use crate::storage::{CleanupOffsets, Log, LogError, LogOffsets, MaintenanceConfig};
pub(crate) use error::PartitionError;
pub(crate) use offsets::OffsetQuery;
pub(crate) use read::Isolation;
pub(crate) use shared_read::RangeRead;
pub(super) use tiered::Source;
pub(crate) use traffic::Traffic;

/// This broker's replica of a partition, within one leader epoch.
#[derive(Clone)]
pub(crate) struct Partition {
    pub(super) log: Log,
    pub(super) epoch: LeaderEpoch,
    pub(super) config: Arc<TopicConfig>,
    pub(super) tier: Arc<Tier>,
    /// The counters of the whole topic.
    pub(super) traffic: Arc<Traffic>,
    /// The topic is one of the broker's own, such as `__consumer_offsets`.
    pub(super) is_internal: bool,
    /// The topic is a mirror's, and takes no writes from clients. This changes only with the epoch.
    pub(super) is_read_only: bool,
    /// The balancer is reassigning this partition.
    pub(super) is_balancing: bool,
    pub(super) role: Role,
}

#[derive(Clone)]
pub(super) enum Role {
    Leader(Arc<Leadership>),
    /// This is also the role in a partition that has no leader.
    Follower {
        is_in_sync: bool,
    },
}

impl Partition {
    pub(crate) fn epoch(&self) -> LeaderEpoch {
        self.epoch
    }

    pub(crate) fn high_watermark(&self) -> Result<Offset, PartitionError> {
        Ok(self.checked_offsets()?.high_watermark)
    }

    /// The last stable offset: every transaction that began before it has ended.
    pub(crate) fn last_stable_offset(&self) -> Offset {
        self.log.last_stable_offset()
    }

    /// The size of the batches that this replica holds, in bytes.
    pub(crate) fn size(&self) -> u64 {
        self.log.offsets().size()
    }

    /// Fails unless this broker leads the partition.
    pub(crate) fn as_leader(&self) -> Result<&Self, PartitionError> {
        match self.role {
            Role::Leader(_) => Ok(self),
            Role::Follower { .. } => Err(PartitionError::NotLeader),
        }
    }

    /// `None` on a follower.
    pub(super) fn leadership(&self) -> Option<&Arc<Leadership>> {
        match &self.role {
            Role::Leader(leadership) => Some(leadership),
            Role::Follower { .. } => None,
        }
    }

    /// Whether this broker may have taken the lead from another one less than `time` ago.
    pub(crate) fn has_changed_leader_within(&self, time: Duration) -> bool {
        let Some(leadership) = self.leadership() else { return false };
        leadership.taken_over_at.is_some_and(|at| at.elapsed() < time)
    }

    /// Refuses a client that takes another leader epoch to be current (KIP-320).
    pub(super) fn check_epoch(
        &self,
        current_leader_epoch: Option<LeaderEpoch>,
    ) -> Result<(), PartitionError> {
        let Some(epoch) = current_leader_epoch else { return Ok(()) };
        match epoch.cmp(&self.epoch) {
            Ordering::Less => Err(PartitionError::FencedEpoch),
            Ordering::Greater => Err(PartitionError::UnknownEpoch),
            Ordering::Equal => Ok(()),
        }
    }

    /// The log's offsets, unless the log has failed, has left this leader epoch, or has lost its
    /// remote tier with its topic.
    pub(super) fn checked_offsets(&self) -> Result<LogOffsets, PartitionError> {
        let offsets = self.log.offsets();
        if let Some(fault) = offsets.fault {
            return Err(fault.into());
        }
        if offsets.epoch != Some(self.epoch) {
            return Err(PartitionError::NotLeader);
        }
        self.check_not_deleted()?;
        Ok(offsets)
    }

    /// Waits until `outcome` gives a result for the log's offsets. The wait fails if the log does,
    /// or if this leader epoch ends.
    pub(super) async fn wait_until(
        &self,
        outcome: impl Fn(&LogOffsets) -> Option<Result<(), PartitionError>>,
    ) -> Result<(), PartitionError> {
        let mut updates = self.log.watch_offsets();
        loop {
            let offsets = *updates.borrow_and_update();
            // The epoch comes first: in a later one, the awaited offsets may hold other records.
            let mut has_epoch_ended = offsets.epoch != Some(self.epoch);
            when_testing_without!(AckWithinEpoch, { has_epoch_ended = false });
            if has_epoch_ended {
                return Err(PartitionError::NotLeader);
            }
            if let Some(result) = outcome(&offsets) {
                return result;
            }
            if let Some(fault) = offsets.fault {
                return Err(fault.into());
            }
            updates.changed().await.map_err(|_| LogError::Closed)?;
        }
    }

    /// Has the log delete and compact up to `target` in the background. An offset in `target` that
    /// the log has already passed changes nothing.
    pub(super) fn set_cleanup_target(&self, target: CleanupOffsets) {
        let config = MaintenanceConfig {
            levels: self.config.batch_rules.levels,
            file_delete_delay: self.config.file_delete_delay,
        };
        self.log.set_cleanup_target(self.epoch, target, config);
    }
}
