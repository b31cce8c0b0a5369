//! Decides, for one partition of a fetch, whether its sender may read here and how far.

use std::sync::Arc;

use super::FetchService;
use super::log_watch::LogWatch;
use super::types::{FetchOrigin, FetchRedirect, PartitionFetch};
use crate::base::env::when_testing_without;
use crate::base::types::{BrokerId, Offset};
use crate::partition::isr::FollowerFetch;
use crate::partition::leadership::Leadership;
use crate::partition::replica::{Partition, PartitionError, Role, Source};
use crate::partition::throttle::Throttle;
use crate::partition::view::View;
use crate::storage::LogOffsets;

/// How to read a partition that has passed its checks.
pub(super) struct ReadPlan<'a> {
    pub(super) partition: &'a Partition,
    /// The log's offsets when the plan was made.
    pub(super) offsets: LogOffsets,
    pub(super) last_stable_offset: Offset,
    /// The first offset that the sender could read. For a follower that is the local start.
    pub(super) log_start_offset: Offset,
    pub(super) source: Source,
    /// The first offset not to read.
    pub(super) end: Offset,
    pub(super) redirect: Option<FetchRedirect>,
    pub(super) throttle: Option<&'a Throttle>,
    /// The sender is a follower outside the ISR.
    pub(super) is_catching_up: bool,
}

impl ReadPlan<'_> {
    /// A wait for the log to differ from what this plan has seen.
    pub(super) fn watch(&self, origin: &FetchOrigin) -> LogWatch {
        let updates = self.partition.log.watch_offsets();
        LogWatch { updates, known: self.offsets, is_follower: origin.is_follower() }
    }

    pub(super) fn is_behind_open_transaction(&self) -> bool {
        self.end < self.offsets.high_watermark
    }

    /// Whether the sender has all that it may read, so that only a change of the log can give it
    /// more. A follower outside the ISR never counts, since it takes its fetches to bring it back.
    pub(super) fn is_caught_up(&self, fetch: &PartitionFetch) -> bool {
        fetch.offset >= self.end
            && self.redirect.is_none()
            && !self.is_behind_open_transaction()
            && !self.is_catching_up
    }
}

impl FetchService {
    /// For a follower's fetch, this also tells the leader how far that follower has come.
    pub(super) fn plan<'a>(
        &'a self,
        view: &'a View,
        origin: &FetchOrigin,
        fetch: &PartitionFetch,
    ) -> Result<ReadPlan<'a>, PartitionError> {
        if let Some(error) = fetch.error {
            return Err(error);
        }
        let partition = view.replica(view.topic(&fetch.topic)?, fetch.index)?;
        partition.check_epoch(fetch.current_epoch)?;
        let offsets = partition.checked_offsets()?;
        let last_stable_offset = partition.last_stable_offset().min(offsets.high_watermark);
        let mut plan = ReadPlan {
            partition,
            offsets,
            last_stable_offset,
            log_start_offset: offsets.cleanup.log_start_offset,
            source: Source::Local(fetch.offset),
            end: origin.isolation().visible_end(offsets.high_watermark, last_stable_offset),
            redirect: None,
            throttle: None,
            is_catching_up: false,
        };
        match origin {
            FetchOrigin::Consumer { rack, .. } => {
                self.plan_for_consumer(&mut plan, view, fetch, rack.as_deref())?;
            }
            FetchOrigin::Follower { broker, broker_epoch } => {
                self.plan_for_follower(&mut plan, view, fetch, *broker, *broker_epoch)?;
            }
            FetchOrigin::ReplicaRepairer => {
                if fetch.offset < offsets.cleanup.log_start_offset {
                    return Err(PartitionError::OffsetOutOfRange);
                }
                plan.end = offsets.log_end_offset;
            }
        }
        Ok(plan)
    }

    fn plan_for_consumer(
        &self,
        plan: &mut ReadPlan<'_>,
        view: &View,
        fetch: &PartitionFetch,
        rack: Option<&str>,
    ) -> Result<(), PartitionError> {
        plan.log_start_offset = plan.partition.log_start_offset();
        match &plan.partition.role {
            Role::Leader(leadership) => {
                plan.redirect = check_fetch_offset(plan, fetch)?;
                plan.source = plan.partition.source_of(fetch.offset)?;
                // The bucket is no nearer to a follower, and only one cache need hold its blocks.
                if plan.redirect.is_none()
                    && fetch.offset >= plan.partition.local_log_start_offset()
                    && let Some(rack) = rack
                {
                    let replica = self.preferred_read_replica(view, leadership, rack, fetch.offset);
                    plan.redirect = replica.map(FetchRedirect::PreferredReadReplica);
                }
                Ok(())
            }
            Role::Follower { is_in_sync } => {
                // A follower cannot tell a consumer whose offset is wrong from one that is merely
                // ahead of it. So it sends every doubtful fetch back to the leader.
                let can_serve =
                    *is_in_sync && rack.is_some() && check_fetch_offset(plan, fetch) == Ok(None);
                let source = plan.partition.source_of(fetch.offset).ok().filter(|_| can_serve);
                plan.source = source.ok_or(PartitionError::NotLeader)?;
                Ok(())
            }
        }
    }

    /// An in-sync follower in a consumer's `rack` that can serve `offset` (KIP-392). `None` if this
    /// broker is in that rack itself.
    fn preferred_read_replica(
        &self,
        view: &View,
        leadership: &Leadership,
        rack: &str,
        offset: Offset,
    ) -> Option<BrokerId> {
        let is_other_rack = !rack.is_empty() && self.config.rack.as_deref() != Some(rack);
        if !is_other_rack || !self.config.cluster.reads_from_followers {
            return None;
        }
        let rack_of = |id: &BrokerId| view.image.brokers.get(id)?.rack.as_deref();
        leadership.isr().in_sync_followers_at(offset).find(|id| rack_of(id) == Some(rack))
    }

    fn plan_for_follower<'a>(
        &'a self,
        plan: &mut ReadPlan<'a>,
        view: &View,
        fetch: &PartitionFetch,
        broker: BrokerId,
        broker_epoch: Option<u64>,
    ) -> Result<(), PartitionError> {
        let partition = plan.partition;
        let leadership = partition.leadership().ok_or(PartitionError::NotLeader)?;
        if !leadership.isr().is_follower(broker) {
            return Err(PartitionError::NotLeader);
        }
        // As in Kafka, a fetch under another broker epoch than the registered one is refused.
        let registered_epoch = view.image.brokers.get(&broker).map(|broker| broker.epoch);
        let mut is_other_process = broker_epoch.is_some() && broker_epoch != registered_epoch;
        when_testing_without!(RefuseStrangers, { is_other_process = false });
        if is_other_process {
            return Err(PartitionError::NotLeader);
        }

        let is_before_log_start = fetch.offset < plan.offsets.cleanup.log_start_offset;
        plan.redirect = if is_before_log_start && fetch.follower_cleanup.is_some() {
            Some(FetchRedirect::BeforeLogStart)
        } else {
            check_fetch_offset(plan, fetch)?
        };
        // The fetch offset counts only if the follower's log matches ours up to there, and if the
        // follower has said which leader epoch and which broker epoch it is in.
        if plan.redirect.is_none()
            && fetch.current_epoch.is_some()
            && let Some(broker_epoch) = broker_epoch
        {
            record_follower_fetch(leadership, plan, view, fetch, broker, broker_epoch);
            // That may have raised the high watermark, which this reply should carry.
            plan.offsets = partition.checked_offsets()?;
        }
        plan.end = plan.offsets.written_end_offset;
        plan.is_catching_up = !leadership.isr().is_in_sync(broker);
        if plan.is_catching_up {
            plan.throttle = self.throttles.for_partition(partition);
        }
        Ok(())
    }
}

fn record_follower_fetch(
    leadership: &Arc<Leadership>,
    plan: &ReadPlan<'_>,
    view: &View,
    fetch: &PartitionFetch,
    broker: BrokerId,
    broker_epoch: u64,
) {
    let id = plan.partition.log.partition();
    // A follower on a full disk could never store the records that it still lacks.
    let is_stuck = view.image.is_full(broker, id) && fetch.offset < plan.offsets.log_end_offset;
    leadership.record_fetch(&FollowerFetch {
        broker,
        broker_epoch,
        fetch_offset: fetch.offset,
        cleanup: fetch.follower_cleanup.unwrap_or_default(),
        is_isr_eligible: view.image.may_join_isr(broker, id) && !is_stuck,
    });
}

/// Checks that the fetch offset is within the log. Returns a redirect if the client's log has
/// diverged from this one (KIP-320, KIP-595).
fn check_fetch_offset(
    plan: &ReadPlan<'_>,
    fetch: &PartitionFetch,
) -> Result<Option<FetchRedirect>, PartitionError> {
    let partition = plan.partition;
    let mut divergence = None;
    if let Some(last_fetched_epoch) = fetch.last_fetched_epoch {
        let (epoch, epoch_end) =
            partition.end_of_epoch(last_fetched_epoch).ok_or(PartitionError::OffsetOutOfRange)?;
        if epoch < last_fetched_epoch || epoch_end < fetch.offset {
            divergence = Some(FetchRedirect::DivergingEpoch(epoch, epoch_end));
        }
    }
    // An offset above the high watermark is in range, though a consumer gets nothing from there
    // yet. So is one among the appends that are still queued, which only the second comparison
    // sees.
    let is_past_end =
        fetch.offset > plan.offsets.log_end_offset && fetch.offset > partition.log.head_offset();
    // The log's answers above are valid only if it is still in this leader epoch.
    partition.checked_offsets()?;
    if fetch.offset < plan.log_start_offset || (is_past_end && divergence.is_none()) {
        return Err(PartitionError::OffsetOutOfRange);
    }
    Ok(divergence)
}
