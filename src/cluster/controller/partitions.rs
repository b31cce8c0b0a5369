//! The one door for changes of leader, ISR and replicas.
//!
//! Invariant: every member of the ISR and every eligible replica holds all committed records, and
//! only those are elected, unless the operator or a recovery says otherwise (KIP-966).

use super::MetadataDelta;
use crate::base::types::{BrokerId, PartitionId};
use crate::cluster::metadata::{BrokerState, Image, PartitionState, Record};
use crate::config::{ReplicaPolicy, default_min_isr};

pub(super) enum Goal {
    /// Only follow the brokers' status and the settings, as every other goal does too.
    Settle,
    /// This broker has started again.
    Restarted(BrokerId),
    /// This broker may lack records that it once had.
    Incomplete(BrokerId),
    /// The leader asks for this ISR. Its partition epoch is used up even if nothing changes.
    Isr(Vec<BrokerId>),
    /// This member of the ISR is to lead.
    Elect(BrokerId),
    /// This replica is to lead, whatever it lacks.
    Force(BrokerId),
    Reassign(Vec<BrokerId>, Chooser),
    CancelReassignment(Chooser),
    /// A broker has found committed records that no replica can give any more.
    ReportLoss,
    AcknowledgeLoss,
}

/// Who picks a partition's replicas.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Chooser {
    Operator,
    Balancer,
    /// For a new partition, or an internal one that gains a replica.
    Placement,
}

/// What a partition's state depends on besides itself.
struct Context<'a> {
    image: &'a Image,
    partition: PartitionId,
    /// `min.insync.replicas`, if it is set for the topic or for all brokers at run time.
    min_isr_override: Option<usize>,
    /// The same in the controller's own settings.
    controller_min_isr: Option<usize>,
    allows_unclean: bool,
}

impl MetadataDelta {
    pub(super) fn add_partition(&mut self, id: PartitionId, replicas: Vec<BrokerId>, by: Chooser) {
        let context = self.context(id);
        let mut state = PartitionState { isr: replicas.clone(), replicas, ..Default::default() };
        state.is_pinned = by == Chooser::Operator;
        state = context.next(&state, Goal::Settle);
        self.push(Record::Partition(id, state));
    }

    /// Nothing else bumps an epoch.
    pub(super) fn change_partition(&mut self, id: PartitionId, goal: Goal) {
        let topic = &self.image.topics[&id.topic];
        let current = &topic.partitions[id.index as usize];
        let restarted = match goal {
            Goal::Restarted(broker) | Goal::Incomplete(broker) => Some(broker),
            _ => None,
        };
        let is_proposal = matches!(goal, Goal::Isr(_));
        let mut next = self.context(id).next(current, goal);

        // A restarted leader may have lost an unsynced tail and will reuse its offsets (KIP-320).
        // A removed replica deletes its log, so its fetches that are still on their way must lapse.
        if next.leader != current.leader
            || restarted.is_some_and(|broker| current.leader == Some(broker))
            || current.replicas.iter().any(|broker| !next.replicas.contains(broker))
        {
            next.leader_epoch.0 += 1;
        }
        if next != *current || is_proposal {
            next.partition_epoch += 1;
            self.push(Record::Partition(id, next));
        }
    }

    pub(super) fn change_all(
        &mut self,
        goal: impl Fn(PartitionId, &PartitionState) -> Option<Goal>,
    ) {
        for (id, state) in self.image.clone().partitions() {
            if let Some(goal) = goal(id, state) {
                self.change_partition(id, goal);
            }
        }
    }

    /// Brings every partition in line with the brokers' status and the settings.
    pub(crate) fn settle(&mut self) {
        self.change_all(|_, _| Some(Goal::Settle));
    }

    fn context(&self, partition: PartitionId) -> Context<'_> {
        let policy = ReplicaPolicy { min_isr: None, ..self.policy };
        let policy =
            self.image.broker_settings.get(&None).map_or(policy, |shared| policy.with(shared));
        let policy = policy.with(&self.image.topics[&partition.topic].overrides);
        Context {
            image: &self.image,
            partition,
            min_isr_override: policy.min_isr,
            controller_min_isr: self.policy.min_isr,
            allows_unclean: policy.allows_unclean,
        }
    }
}

impl Context<'_> {
    fn next(&self, current: &PartitionState, goal: Goal) -> PartitionState {
        let mut next = current.clone();
        // Whoever leaves the ISR from here on is still complete. `finish` drops them again if the
        // high watermark can move on without them.
        next.eligible.extend(&current.isr);
        match goal {
            Goal::Settle | Goal::Restarted(_) => {}
            Goal::Incomplete(broker) => {
                if next.eligible.contains(&broker) {
                    next.last_known.push(broker);
                }
                next.eligible.retain(|&each| each != broker);
                next.isr.retain(|&each| each != broker);
            }
            Goal::Isr(isr) => next.isr = isr,
            Goal::Elect(broker) => next.leader = Some(broker),
            Goal::Force(broker) => self.force(&mut next, broker),
            Goal::Reassign(target, by) => {
                next.is_pinned |= by == Chooser::Operator;
                next.is_balancing = by == Chooser::Balancer;
                let original = next.original();
                next.replicas.retain(|broker| !target.contains(broker));
                next.removing = next.replicas.clone();
                next.replicas.splice(..0, target);
                next.adding = next.replicas.clone();
                next.adding.retain(|broker| !original.contains(broker));
            }
            Goal::CancelReassignment(by) => {
                next.is_pinned |= by == Chooser::Operator;
                keep_only(&mut next, current.original());
            }
            Goal::ReportLoss => next.loss = Some(self.image.version),
            Goal::AcknowledgeLoss => next.loss = None,
        }
        self.drop_absent_members(&mut next);
        self.complete_reassignment(&mut next);
        self.drop_full_members(&mut next);
        self.elect(&mut next);
        self.finish(next)
    }

    /// The minimum ISR of this partition if it has `replication_factor` replicas.
    fn min_isr(&self, replication_factor: usize) -> usize {
        // Where nodes disagree, the safest value holds.
        let of_nodes = || {
            let default = default_min_isr(replication_factor);
            let of_brokers = self.image.brokers.values().map(|it| it.min_isr.unwrap_or(default));
            of_brokers.chain(self.controller_min_isr).max().unwrap_or(default)
        };
        self.min_isr_override.unwrap_or_else(of_nodes).min(replication_factor)
    }

    fn has_room(&self, broker: BrokerId) -> bool {
        !self.image.is_full(broker, self.partition)
    }

    fn status(&self, broker: BrokerId) -> BrokerState {
        self.image.replica_status(broker, self.partition)
    }

    fn first_with(
        &self,
        status: BrokerState,
        state: &PartitionState,
        among: &[BrokerId],
    ) -> Option<BrokerId> {
        let is_fit = |broker: &BrokerId| among.contains(broker) && self.status(*broker) == status;
        state.replicas.iter().copied().find(is_fit)
    }

    /// A stopping broker stays in only while no active one could carry on.
    fn drop_absent_members(&self, state: &mut PartitionState) {
        let has_active = self.first_with(BrokerState::Active, state, &state.isr).is_some();
        let kept = if has_active { BrokerState::Active } else { BrokerState::Stopping };
        state.isr.retain(|&broker| self.status(broker) == kept);
    }

    /// A replica in a full directory holds up every write until it has left the ISR, so it leaves at
    /// once. If the rest would be too few, it stays: offset commits and transaction markers still
    /// fit into a full directory.
    fn drop_full_members(&self, state: &mut PartitionState) {
        let with_room = state.isr.iter().filter(|&&broker| self.has_room(broker)).count();
        if with_room < state.isr.len() && with_room >= self.min_isr(state.replication_factor()) {
            state.isr.retain(|&broker| self.has_room(broker));
        }
    }

    fn complete_reassignment(&self, state: &mut PartitionState) {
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
            keep_only(state, target);
        }
    }

    fn elect(&self, state: &mut PartitionState) {
        // The current leader comes first, and a replica with room beats one without.
        let candidates = state.leader.into_iter().chain(state.replicas.iter().copied());
        let in_sync = candidates.filter(|broker| state.isr.contains(broker));
        state.leader = in_sync.min_by_key(|&broker| !self.has_room(broker));
        if state.leader.is_some() {
            return;
        }
        let active_among = |among| self.first_with(BrokerState::Active, state, among);
        if let Some(eligible) = active_among(&state.eligible) {
            state.leader = Some(eligible);
            state.isr = vec![eligible];
        } else if (self.allows_unclean || state.replicas.len() == 1)
            && let Some(any) = active_among(&state.last_known).or(active_among(&state.replicas))
        {
            self.force(state, any);
        }
    }

    /// Makes a replica the leader although it may lack committed records. What other replicas hold
    /// beyond its log is no longer committed.
    fn force(&self, state: &mut PartitionState, leader: BrokerId) {
        state.leader = Some(leader);
        state.isr = vec![leader];
        state.eligible.clear();
        state.last_known.clear();
        state.loss = Some(self.image.version);
    }

    fn finish(&self, mut state: PartitionState) -> PartitionState {
        state.is_balancing &= state.is_reassigning();
        state.min_isr = self.min_isr(state.replication_factor());
        let is_frozen = state.isr.len() < state.min_isr;
        let outside_isr = |list: &[BrokerId]| {
            let is_kept = |broker: &BrokerId| {
                is_frozen && list.contains(broker) && !state.isr.contains(broker)
            };
            state.replicas.iter().copied().filter(is_kept).collect::<Vec<_>>()
        };
        (state.eligible, state.last_known) =
            (outside_isr(&state.eligible), outside_isr(&state.last_known));
        state
    }
}

fn keep_only(state: &mut PartitionState, replicas: Vec<BrokerId>) {
    state.isr.retain(|broker| replicas.contains(broker));
    state.replicas = replicas;
    state.adding.clear();
    state.removing.clear();
}
