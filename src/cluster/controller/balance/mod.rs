//! The balancer: it plans where replicas should be, and starts the next few moves.
//!
//! A plan is made in stages, one for each [`Reason`], on a scratch copy of the assignments
//! (`planner`). `replicas` has the stages that copy data, `leaders` the one that only reorders, and
//! `weights` the last, for bytes and traffic. A move is an ordinary reassignment, which gives up a replica only once the new one is in sync.
//!
//! Invariant: no plan is stored. Each is computed afresh from the image, in which a move that is
//! under way counts as made, so a new controller simply carries on.

mod leaders;
mod planner;
mod replicas;
mod report;
#[cfg(test)]
mod tests;
mod weights;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::partitions::{AssignedBy, PartitionChange};
use super::{DiskUsage, MetadataDelta};
use crate::base::types::{BrokerId, PartitionId};
use crate::cluster::metadata::{BrokerState, Image};
use crate::config::BalancerConfig;
use planner::Planner;
pub(crate) use report::{BrokerReport, Liveness, MoveReport, Report};

/// A *reorder* changes only the preferred leader. Each new leader makes its clients refresh their
/// metadata, so only this many change at a time.
const MAX_REORDERS_AT_ONCE: usize = 200;

/// What the balancer needs to know that depends on time. `quorum` keeps the timers.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct BrokerTimers {
    /// Brokers that have been fenced for `balancer.rebuild.after.ms`.
    pub(crate) dead: BTreeSet<BrokerId>,
    /// Brokers that have been full lately. Moving replicas there might only fill them again.
    pub(crate) recently_full: BTreeSet<BrokerId>,
    /// No broker has come or gone for `balancer.delay.ms`.
    pub(crate) is_stable: bool,
    /// Partitions that have lately moved for their bytes or their traffic.
    pub(crate) recently_swapped: BTreeSet<PartitionId>,
    /// The bytes for each second of the partitions that are in use, averaged over a long time.
    pub(crate) traffic: Arc<BTreeMap<PartitionId, u64>>,
}

/// Why a partition moves. The order is that of urgency, except for `Space`. A plan up to one reason
/// includes the moves for all reasons before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub(crate) enum Reason {
    /// An operator is draining the broker.
    Drain = 0,
    /// The broker is dead.
    Rebuild = 1,
    /// Two replicas share a rack needlessly.
    Racks = 2,
    /// The brokers have uneven numbers of replicas.
    Replicas = 3,
    /// They have uneven numbers of preferred leaders.
    Leaders = 4,
    /// The broker's disk is full. These moves are as urgent as those of a rebuild.
    Space = 5,
    /// The brokers' replicas have uneven sizes. This and the next are planned together with `Leaders`.
    Bytes = 6,
    /// The partitions that they lead have uneven traffic.
    Traffic = 7,
}

/// Why only the urgent part of the plan is carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Pause {
    #[error("balancer.enable is false")]
    Disabled,
    #[error("broker {0} is down")]
    BrokerDown(BrokerId),
    #[error("a manual reassignment is under way")]
    Manual,
    #[error("a broker has come or gone within balancer.delay.ms")]
    RecentBrokerChange,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Move {
    pub(crate) partition: PartitionId,
    pub(crate) from: Vec<BrokerId>,
    pub(crate) to: Vec<BrokerId>,
    pub(crate) reason: Reason,
    /// The epoch of the partition's state at the time of planning. The move lapses if it changes.
    partition_epoch: i32,
}

impl Move {
    /// The brokers that must copy the partition. There are none in a reorder.
    fn receivers(&self) -> impl Iterator<Item = BrokerId> {
        self.to.iter().copied().filter(|broker| !self.from.contains(broker))
    }

    fn is_reorder(&self) -> bool {
        self.receivers().next().is_none()
    }
}

pub(crate) struct Balancer<'a> {
    pub(crate) image: &'a Image,
    pub(crate) config: BalancerConfig,
    pub(crate) timers: &'a BrokerTimers,
    pub(crate) disks: &'a DiskUsage,
}

impl Balancer<'_> {
    /// The moves to make now.
    pub(crate) fn due_moves(&self) -> Vec<Move> {
        self.plan(match self.pause() {
            Some(Pause::Disabled) => Reason::Drain,
            Some(_) => Reason::Rebuild,
            None => Reason::Leaders,
        })
    }

    fn plan(&self, up_to: Reason) -> Vec<Move> {
        let mut planner = Planner::new(self);
        planner.move_replicas_off(Reason::Drain, |broker| self.image.is_draining(broker));
        if up_to >= Reason::Rebuild {
            planner.move_replicas_off(Reason::Rebuild, |broker| self.is_dead(broker));
            planner.relieve_full_brokers();
        }
        if up_to == Reason::Leaders {
            planner.spread_over_racks();
            planner.even_out_replicas();
            planner.even_out_leaders();
            planner.even_out_weights(&self.config);
        }
        planner.into_moves()
    }

    fn is_dead(&self, broker: BrokerId) -> bool {
        self.timers.dead.contains(&broker) || !self.image.brokers.contains_key(&broker)
    }

    fn pause(&self) -> Option<Pause> {
        if !self.config.is_enabled {
            return Some(Pause::Disabled);
        }
        let down =
            self.image.brokers.values().filter(|broker| broker.status != BrokerState::Active);
        let is_expected_back = |&id: &BrokerId| !self.is_dead(id) && !self.image.is_draining(id);
        let expected_back: BTreeSet<_> =
            down.map(|broker| broker.id).filter(is_expected_back).collect();
        for (_, state) in self.image.partitions() {
            if let Some(&broker) = state.replicas.iter().find(|it| expected_back.contains(it)) {
                return Some(Pause::BrokerDown(broker));
            } else if state.is_reassigning_manually() {
                return Some(Pause::Manual);
            }
        }
        (!self.timers.is_stable).then_some(Pause::RecentBrokerChange)
    }
}

impl MetadataDelta {
    /// Cancels the balancer's moves whose new replica is on a full disk, and so could never catch
    /// up.
    pub(super) fn cancel_moves_to_full_disks(&mut self) {
        let image = self.image.clone();
        self.change_each_partition(|id, state| {
            let is_stuck = state.adding.iter().any(|&broker| image.is_full(broker, id));
            let old_replica_is_in_sync = state.original().iter().any(|it| state.isr.contains(it));
            let cancels = state.is_balancing && is_stuck && old_replica_is_in_sync;
            cancels.then_some(PartitionChange::CancelReassignment(AssignedBy::Balancer))
        });
    }

    /// Starts as many moves of `plan` as the limits allow, and returns those.
    pub(crate) fn start_moves(&mut self, plan: Vec<Move>, moves_per_broker: usize) -> Vec<Move> {
        let mut incoming: BTreeMap<BrokerId, usize> = BTreeMap::new();
        for (_, state) in self.image.partitions() {
            // A move that waits for a leader takes no bandwidth, and must not hold up others.
            if state.is_balancing && state.leader.is_some() {
                for &broker in &state.adding {
                    *incoming.entry(broker).or_default() += 1;
                }
            }
        }
        // Reorders wait until no copies are planned, since the best leaders depend on where the
        // replicas end up.
        let has_copies = plan.iter().any(|planned| !planned.is_reorder());
        let mut reorders_left = if has_copies { 0 } else { MAX_REORDERS_AT_ONCE };

        let mut started = Vec::new();
        for planned in plan {
            let state = self.image.partition(planned.partition);
            let is_current = state.is_some_and(|it| it.partition_epoch == planned.partition_epoch);
            let can_receive = |broker| {
                incoming.get(&broker).is_none_or(|&count| count < moves_per_broker)
                    && self.image.status(broker) == BrokerState::Active
                    && !self.image.is_draining(broker)
            };
            if !is_current || !planned.receivers().all(can_receive) {
                continue;
            }
            if planned.is_reorder() {
                if reorders_left == 0 {
                    continue;
                }
                reorders_left -= 1;
            }
            for broker in planned.receivers() {
                *incoming.entry(broker).or_default() += 1;
            }
            let change = PartitionChange::Reassign(planned.to.clone(), AssignedBy::Balancer);
            self.change_partition(planned.partition, change);
            started.push(planned);
        }
        started
    }
}
