//! Self-balancing: plans where replicas should be, and starts the next few moves.
//!
//! Invariant: a plan follows from the image alone, in which a move that is under way counts as
//! made. So nothing of it is stored, and any controller can go on with it. A move is an ordinary
//! reassignment, which gives up a replica only once the new one is in sync.

mod leaders;
mod planner;
mod replicas;
mod report;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use super::partitions::{Chooser, Goal};
use super::{DiskUsage, MetadataDelta};
use crate::base::types::{BrokerId, PartitionId};
use crate::cluster::metadata::{BrokerState, Image};
use crate::config::BalancerConfig;
use planner::Sketch;
pub(crate) use report::{BrokerReport, Liveness, MoveReport, Report};

/// Each new leader has its clients look for it, so they change a few at a time.
const REORDERS_AT_ONCE: usize = 200;

/// What only a clock can tell.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Circumstances {
    /// Down for `balancer.rebuild.after.ms`.
    pub(crate) dead: BTreeSet<BrokerId>,
    /// Brokers that have been full lately. Moving replicas there might only fill them again.
    pub(crate) recently_full: BTreeSet<BrokerId>,
    /// No broker has come or gone for `balancer.delay.ms`.
    pub(crate) is_calm: bool,
}

/// By urgency, apart from the last. A plan up to one reason has the moves of all before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub(crate) enum Reason {
    Drain = 0,
    Rebuild = 1,
    Racks = 2,
    Replicas = 3,
    Leaders = 4,
    /// Off a full disk. These moves are planned together with those of a rebuild.
    Space = 5,
}

/// Why not all of the plan is carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Pause {
    #[error("balancer.enable is false")]
    Disabled,
    #[error("broker {0} is down")]
    BrokerDown(BrokerId),
    #[error("a manual reassignment is under way")]
    Manual,
    #[error("a broker has come or gone within balancer.delay.ms")]
    Restless,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Move {
    pub(crate) partition: PartitionId,
    pub(crate) from: Vec<BrokerId>,
    pub(crate) to: Vec<BrokerId>,
    pub(crate) reason: Reason,
    /// The state that the move was planned for.
    partition_epoch: i32,
}

impl Move {
    fn receivers(&self) -> impl Iterator<Item = BrokerId> {
        self.to.iter().copied().filter(|broker| !self.from.contains(broker))
    }
}

pub(crate) struct Balancer<'a> {
    pub(crate) image: &'a Image,
    pub(crate) config: BalancerConfig,
    pub(crate) circumstances: &'a Circumstances,
    pub(crate) disks: &'a DiskUsage,
}

impl Balancer<'_> {
    /// The moves to make now.
    pub(crate) fn due(&self) -> Vec<Move> {
        self.plan(match self.pause() {
            Some(Pause::Disabled) => Reason::Drain,
            Some(_) => Reason::Rebuild,
            None => Reason::Leaders,
        })
    }

    fn plan(&self, up_to: Reason) -> Vec<Move> {
        let mut sketch = Sketch::new(self);
        sketch.evacuate(Reason::Drain, |broker| self.image.is_draining(broker));
        if up_to >= Reason::Rebuild {
            sketch.evacuate(Reason::Rebuild, |broker| self.is_dead(broker));
            sketch.relieve_full_brokers();
        }
        if up_to == Reason::Leaders {
            sketch.spread_over_racks();
            sketch.level_replicas();
            sketch.level_leaders();
        }
        sketch.into_moves()
    }

    fn is_dead(&self, broker: BrokerId) -> bool {
        self.circumstances.dead.contains(&broker) || !self.image.brokers.contains_key(&broker)
    }

    fn pause(&self) -> Option<Pause> {
        if !self.config.is_enabled {
            return Some(Pause::Disabled);
        }
        let down =
            self.image.brokers.values().filter(|broker| broker.status != BrokerState::Active);
        let is_missed = |&id: &BrokerId| !self.is_dead(id) && !self.image.is_draining(id);
        let missed: BTreeSet<_> = down.map(|broker| broker.id).filter(is_missed).collect();
        for (_, state) in self.image.partitions() {
            if let Some(&broker) = state.replicas.iter().find(|it| missed.contains(it)) {
                return Some(Pause::BrokerDown(broker));
            } else if state.is_reassigning_manually() {
                return Some(Pause::Manual);
            }
        }
        (!self.circumstances.is_calm).then_some(Pause::Restless)
    }
}

impl MetadataDelta {
    /// Gives up the balancer's moves whose new replica has filled its disk, and so could never end.
    pub(super) fn cancel_moves_to_full_disks(&mut self) {
        let image = self.image.clone();
        self.change_all(|id, state| {
            let is_stuck = state.adding.iter().any(|&broker| image.is_full(broker, id));
            let old_replica_is_in_sync = state.original().iter().any(|it| state.isr.contains(it));
            let cancels = state.is_balancing && is_stuck && old_replica_is_in_sync;
            cancels.then_some(Goal::CancelReassignment(Chooser::Balancer))
        });
    }

    /// Starts those of `plan` for which there is room, and returns them.
    pub(crate) fn start_moves(
        &mut self,
        mut plan: Vec<Move>,
        moves_per_broker: usize,
    ) -> Vec<Move> {
        // A move that waits for a leader takes no bandwidth, and must not hold up others.
        let copying = self.image.partitions().map(|(_, state)| state);
        let mut incoming: BTreeMap<BrokerId, usize> = BTreeMap::new();
        for state in copying.filter(|state| state.is_balancing && state.leader.is_some()) {
            state.adding.iter().for_each(|&broker| *incoming.entry(broker).or_default() += 1);
        }
        // The best leaders depend on where the replicas end up.
        let copies = plan.iter().any(|it| it.receivers().next().is_some());
        let mut reorders_left = if copies { 0 } else { REORDERS_AT_ONCE };

        plan.retain(|it| {
            let state = self.image.partition(it.partition);
            let has_room = |broker| {
                incoming.get(&broker).is_none_or(|&count| count < moves_per_broker)
                    && self.image.status(broker) == BrokerState::Active
                    && !self.image.is_draining(broker)
            };
            let is_reorder = it.receivers().next().is_none();
            let starts = state.is_some_and(|state| state.partition_epoch == it.partition_epoch)
                && it.receivers().all(has_room)
                && (!is_reorder || reorders_left > 0);
            if starts {
                reorders_left -= usize::from(is_reorder);
                it.receivers().for_each(|broker| *incoming.entry(broker).or_default() += 1);
                self.change_partition(
                    it.partition,
                    Goal::Reassign(it.to.clone(), Chooser::Balancer),
                );
            }
            starts
        });
        plan
    }
}
