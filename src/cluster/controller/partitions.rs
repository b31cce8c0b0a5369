//! The one place where a partition's leader, ISR and replicas change, like Kafka's
//! PartitionChangeBuilder. Elections, fencing, AlterPartition and reassignments all end here.
//!
//! A partition's leader is, in this order:
//!
//! 1. A member of the ISR.
//! 2. An eligible leader replica (ELR, KIP-966): one that left the ISR while the ISR was below
//!    `min.insync.replicas`. The high watermark does not move then, so it lacks nothing committed.
//! 3. Any running replica, if `unclean.leader.election.enable` is set or there is only one replica.
//! 4. Nobody, for now. If the ELR is empty too, the brokers report their log ends, and an *unclean
//!    recovery* elects the longest log (see `elections`).
//!
//! Invariant: every member of the ISR and of the ELR holds all committed records. Electing any
//! other replica flags the partition as having possibly lost records (see `losses`).

use super::MetadataDelta;
use crate::base::env::when_testing_without;
use crate::base::types::{BrokerId, LeaderEpoch, PartitionId};
use crate::cluster::metadata::{BrokerState, Image, PartitionState, Record};
use crate::config::{ReplicaPolicy, default_min_isr};

pub(super) enum PartitionChange {
    /// Only bring the partition in line with the brokers' states and the settings. Every other
    /// change does that too.
    Reevaluate,
    /// This broker has restarted, and its replica has lost no committed record.
    Restarted(BrokerId),
    /// This broker's replica may lack records that it once had, as after Kafka's unclean shutdown.
    Incomplete(BrokerId),
    /// The leader asks for this ISR. The partition epoch rises even if nothing else changes.
    Isr(Vec<BrokerId>),
    /// Elect this member of the ISR.
    Elect(BrokerId),
    /// Elect this replica, whatever it lacks.
    ElectUnclean(BrokerId),
    Reassign(Vec<BrokerId>, AssignedBy),
    CancelReassignment(AssignedBy),
    /// A broker has found committed records that no replica can read any more.
    ReportLoss,
    AcknowledgeLoss,
    /// For a mirror: the leader epoch rises, whether or not the leader changes.
    NewEpoch {
        at_least: LeaderEpoch,
    },
}

/// Who chose a partition's replicas. The balancer leaves an operator's choice alone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AssignedBy {
    Operator,
    Balancer,
    /// The controller, for a new partition or for an internal one that gains a replica.
    Placement,
}

/// Computes a partition's next state. It holds everything that this depends on besides the current
/// state.
struct PartitionChangeBuilder<'a> {
    image: &'a Image,
    partition: PartitionId,
    /// `min.insync.replicas`, if it is set on the topic or as a dynamic default for all brokers.
    min_isr_override: Option<usize>,
    /// `min.insync.replicas` in the controller's own static settings.
    controller_min_isr: Option<usize>,
    /// `unclean.leader.election.enable`.
    allows_unclean: bool,
}

impl MetadataDelta {
    pub(super) fn add_partition(
        &mut self,
        id: PartitionId,
        replicas: Vec<BrokerId>,
        by: AssignedBy,
    ) {
        let initial = PartitionState {
            isr: replicas.clone(),
            replicas,
            is_pinned: by == AssignedBy::Operator,
            ..Default::default()
        };
        let state = self.builder(id).next_state(&initial, PartitionChange::Reevaluate);
        self.push(Record::Partition(id, state));
    }

    /// Applies one change, and adds a record if the state differs afterwards. No other decision
    /// raises a leader epoch or a partition epoch.
    pub(super) fn change_partition(&mut self, id: PartitionId, change: PartitionChange) {
        let current = &self.image.topics[&id.topic].partitions[id.index as usize];
        let mut has_leader_restarted = match change {
            PartitionChange::Restarted(broker) | PartitionChange::Incomplete(broker) => {
                current.leader == Some(broker)
            }
            _ => false,
        };
        when_testing_without!(NewEpochAfterRestart, { has_leader_restarted = false });
        let is_isr_request = matches!(change, PartitionChange::Isr(_));
        let asked_epoch = match change {
            PartitionChange::NewEpoch { at_least } => Some(at_least),
            _ => None,
        };
        let mut next = self.builder(id).next_state(current, change);

        // The leader epoch can rise under the same leader, for two reasons. A restarted leader may
        // have lost an unsynced tail, and will reuse its offsets (KIP-320). And a removed replica
        // deletes its log, so the leader must reject its fetches that are still in flight.
        let is_replica_removed = current.replicas.iter().any(|id| !next.replicas.contains(id));
        if next.leader != current.leader || has_leader_restarted || is_replica_removed {
            next.leader_epoch.0 += 1;
        }
        if let Some(at_least) = asked_epoch {
            next.leader_epoch = at_least.max(LeaderEpoch(current.leader_epoch.0 + 1));
        }
        if next != *current || is_isr_request {
            next.partition_epoch += 1;
            self.push(Record::Partition(id, next));
        }
    }

    /// Changes each partition for which `choose` returns a change.
    pub(super) fn change_each_partition(
        &mut self,
        choose: impl Fn(PartitionId, &PartitionState) -> Option<PartitionChange>,
    ) {
        for (id, state) in self.image.clone().partitions() {
            if let Some(change) = choose(id, state) {
                self.change_partition(id, change);
            }
        }
    }

    /// Brings every partition in line with the brokers' states and the settings.
    pub(crate) fn reevaluate_partitions(&mut self) {
        self.change_each_partition(|_, _| Some(PartitionChange::Reevaluate));
    }

    fn builder(&self, partition: PartitionId) -> PartitionChangeBuilder<'_> {
        let mut policy = ReplicaPolicy { min_isr: None, ..self.policy };
        if let Some(for_all_brokers) = self.image.broker_settings.get(&None) {
            policy = policy.with(for_all_brokers);
        }
        policy = policy.with(&self.image.topics[&partition.topic].overrides);
        PartitionChangeBuilder {
            image: &self.image,
            partition,
            min_isr_override: policy.min_isr,
            controller_min_isr: self.policy.min_isr,
            allows_unclean: policy.allows_unclean,
        }
    }
}

impl PartitionChangeBuilder<'_> {
    /// The state after `change`, with the epochs as they were.
    fn next_state(&self, current: &PartitionState, change: PartitionChange) -> PartitionState {
        let mut next = current.clone();
        // A replica that leaves the ISR in this change has every committed record, so it starts out
        // in the ELR. `update_elr` removes it again if the high watermark can move on without it.
        next.eligible.extend(&current.isr);
        match change {
            PartitionChange::Reevaluate
            | PartitionChange::Restarted(_)
            | PartitionChange::NewEpoch { .. } => {}
            PartitionChange::Incomplete(broker) => {
                if next.eligible.contains(&broker) {
                    next.last_known.push(broker);
                }
                next.eligible.retain(|&each| each != broker);
                next.isr.retain(|&each| each != broker);
            }
            PartitionChange::Isr(isr) => next.isr = isr,
            PartitionChange::Elect(broker) => next.leader = Some(broker),
            PartitionChange::ElectUnclean(broker) => self.elect_unclean(&mut next, broker),
            PartitionChange::Reassign(target, by) => {
                next.is_pinned |= by == AssignedBy::Operator;
                next.is_balancing = by == AssignedBy::Balancer;
                start_reassignment(&mut next, target);
            }
            PartitionChange::CancelReassignment(by) => {
                next.is_pinned |= by == AssignedBy::Operator;
                end_reassignment(&mut next, current.original());
            }
            PartitionChange::ReportLoss => next.loss = Some(self.image.version),
            PartitionChange::AcknowledgeLoss => next.loss = None,
        }
        self.remove_inactive_from_isr(&mut next);
        self.complete_reassignment_if_ready(&mut next);
        self.remove_full_from_isr(&mut next);
        self.elect_leader(&mut next);
        next.is_balancing &= next.is_reassigning();
        next.min_isr = self.min_isr(next.replication_factor());
        update_elr(&mut next);
        next
    }

    /// The minimum ISR of this partition if it has `replication_factor` replicas.
    fn min_isr(&self, replication_factor: usize) -> usize {
        // Where the nodes' static settings disagree, the highest value is the safest.
        let highest_static = || {
            let default = default_min_isr(replication_factor);
            let of_brokers = self.image.brokers.values().map(|it| it.min_isr.unwrap_or(default));
            of_brokers.chain(self.controller_min_isr).max().unwrap_or(default)
        };
        self.min_isr_override.unwrap_or_else(highest_static).min(replication_factor)
    }

    fn has_room(&self, broker: BrokerId) -> bool {
        !self.image.is_full(broker, self.partition)
    }

    fn replica_state(&self, broker: BrokerId) -> BrokerState {
        self.image.replica_status(broker, self.partition)
    }

    /// The first of `candidates`, in the order of the assignment, whose replica is active.
    fn first_active(&self, state: &PartitionState, candidates: &[BrokerId]) -> Option<BrokerId> {
        state.replicas.iter().copied().find(|&broker| {
            candidates.contains(&broker) && self.replica_state(broker) == BrokerState::Active
        })
    }

    /// A fenced replica always leaves the ISR. One whose broker is shutting down stays only if no
    /// active member could carry on.
    fn remove_inactive_from_isr(&self, state: &mut PartitionState) {
        let has_active = self.first_active(state, &state.isr).is_some();
        let kept = if has_active { BrokerState::Active } else { BrokerState::Stopping };
        state.isr.retain(|&broker| self.replica_state(broker) == kept);
    }

    /// A replica in a full directory holds up every write until it has left the ISR, so it leaves
    /// at once. If the rest would be too few, it stays: offset commits and transaction markers
    /// still fit into a full directory.
    fn remove_full_from_isr(&self, state: &mut PartitionState) {
        let with_room = state.isr.iter().filter(|&&broker| self.has_room(broker)).count();
        if with_room < state.isr.len() && with_room >= self.min_isr(state.replication_factor()) {
            state.isr.retain(|&broker| self.has_room(broker));
        }
    }

    /// A reassignment is ready once its new replicas are in the ISR, and enough of the ISR remains
    /// without those that it removes.
    fn complete_reassignment_if_ready(&self, state: &mut PartitionState) {
        if !state.is_reassigning() {
            return;
        }
        let target = state.target();
        let in_sync = target.iter().filter(|broker| state.isr.contains(broker)).count();
        let is_ready = |broker| state.isr.contains(broker) || !state.adding.contains(broker);
        // Like Kafka, lower the replication factor only onto replicas that are all in sync.
        let shrinks = target.len() < state.original().len();
        let needed = if shrinks { target.len() } else { self.min_isr(target.len()) };
        if in_sync >= needed && target.iter().all(is_ready) {
            end_reassignment(state, target);
        }
    }

    fn elect_leader(&self, state: &mut PartitionState) {
        // Within the ISR, a replica with room on its disk beats one without. Apart from that the
        // current leader stays, or else the first in the assignment takes over.
        let candidates = state.leader.into_iter().chain(state.replicas.iter().copied());
        let in_sync = candidates.filter(|broker| state.isr.contains(broker));
        state.leader = in_sync.min_by_key(|&broker| !self.has_room(broker));
        if state.leader.is_some() {
            return;
        }
        if let Some(eligible) = self.first_active(state, &state.eligible) {
            state.leader = Some(eligible);
            state.isr = vec![eligible];
        } else if self.allows_unclean || state.replicas.len() == 1 {
            let last_known = self.first_active(state, &state.last_known);
            if let Some(leader) = last_known.or(self.first_active(state, &state.replicas)) {
                self.elect_unclean(state, leader);
            }
        }
    }

    /// Makes a replica the leader although it may lack committed records. Whatever other replicas
    /// hold beyond its log no longer counts as committed.
    fn elect_unclean(&self, state: &mut PartitionState, leader: BrokerId) {
        state.leader = Some(leader);
        state.isr = vec![leader];
        state.eligible.clear();
        state.last_known.clear();
        state.loss = Some(self.image.version);
    }
}

/// Trims the ELR and the last known ELR to replicas outside the ISR, in the order of the
/// assignment.
fn update_elr(state: &mut PartitionState) {
    if state.isr.len() >= state.min_isr {
        // The high watermark can move, so any replica outside the ISR may fall behind it.
        state.eligible.clear();
        state.last_known.clear();
        return;
    }
    let outside_isr = |list: &[BrokerId]| {
        let is_kept = |broker: &BrokerId| list.contains(broker) && !state.isr.contains(broker);
        state.replicas.iter().copied().filter(is_kept).collect::<Vec<_>>()
    };
    state.eligible = outside_isr(&state.eligible);
    state.last_known = outside_isr(&state.last_known);
}

/// The assignment becomes `target`, followed by the replicas that are to be removed. This replaces
/// any reassignment that is under way.
fn start_reassignment(state: &mut PartitionState, target: Vec<BrokerId>) {
    let original = state.original();
    state.removing = state.replicas.iter().copied().filter(|id| !target.contains(id)).collect();
    state.replicas = target;
    state.replicas.extend(&state.removing);
    state.adding = state.replicas.iter().copied().filter(|id| !original.contains(id)).collect();
}

/// Completes or cancels a reassignment, and leaves the partition on `replicas`.
fn end_reassignment(state: &mut PartitionState, replicas: Vec<BrokerId>) {
    state.isr.retain(|broker| replicas.contains(broker));
    state.replicas = replicas;
    state.adding.clear();
    state.removing.clear();
}
