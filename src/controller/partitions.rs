//! The one door for changes of leader, ISR and replicas.
//!
//! Invariant: every member of the ISR and every eligible replica holds all committed records, and
//! only those are elected, unless the operator or a recovery says otherwise (KIP-966).

use super::Draft;
use crate::metadata::{Image, PartitionState, Record, Status};
use crate::types::{BrokerId, PartitionId};

pub(super) enum Goal {
    /// Only follow the brokers' status and the settings, as every other goal does too.
    Settle,
    /// This broker has started again.
    Restarted(BrokerId),
    /// This broker may lack records that it once had.
    Lossy(BrokerId),
    /// The leader asks for this ISR. Its partition epoch is used up even if nothing changes.
    Isr(Vec<BrokerId>),
    /// This member of the ISR is to lead.
    Elect(BrokerId),
    /// This replica is to lead, whatever it lacks.
    Force(BrokerId),
    Reassign(Vec<BrokerId>, Chooser),
    CancelReassignment,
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
    min_isr: usize,
    allows_unclean: bool,
}

impl Draft {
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
            Goal::Restarted(broker) | Goal::Lossy(broker) => Some(broker),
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
        // Where nodes disagree on the default, the safest one holds.
        let brokers = self.image.brokers.values().map(|broker| broker.min_isr);
        let mut policy = self.policy;
        policy.min_isr = brokers.fold(policy.min_isr, usize::max);
        let policy =
            self.image.broker_settings.get(&None).map_or(policy, |shared| policy.with(shared));
        let policy = policy.with(&self.image.topics[&partition.topic].overrides);
        Context {
            image: &self.image,
            partition,
            min_isr: policy.min_isr,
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
            Goal::Lossy(broker) => {
                if next.eligible.contains(&broker) {
                    next.last_known.push(broker);
                }
                next.eligible.retain(|&each| each != broker);
                next.isr.retain(|&each| each != broker);
            }
            Goal::Isr(isr) => next.isr = isr,
            Goal::Elect(broker) => next.leader = Some(broker),
            Goal::Force(broker) => force(&mut next, broker),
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
            Goal::CancelReassignment => {
                next.is_pinned = true;
                keep_only(&mut next, current.original());
            }
        }
        self.drop_absent_members(&mut next);
        self.complete_reassignment(&mut next);
        self.elect(&mut next);
        self.finish(next)
    }

    fn status(&self, broker: BrokerId) -> Status {
        self.image.replica_status(broker, self.partition)
    }

    fn first_with(
        &self,
        status: Status,
        state: &PartitionState,
        among: &[BrokerId],
    ) -> Option<BrokerId> {
        let is_fit = |broker: &BrokerId| among.contains(broker) && self.status(*broker) == status;
        state.replicas.iter().copied().find(is_fit)
    }

    /// A stopping broker stays in only while no active one could carry on.
    fn drop_absent_members(&self, state: &mut PartitionState) {
        let has_active = self.first_with(Status::Active, state, &state.isr).is_some();
        let kept = if has_active { Status::Active } else { Status::Stopping };
        state.isr.retain(|&broker| self.status(broker) == kept);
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
        let needed = if shrinks { target.len() } else { self.min_isr.min(target.len()) };
        if in_sync >= needed && target.iter().all(is_ready) {
            keep_only(state, target);
        }
    }

    fn elect(&self, state: &mut PartitionState) {
        if state.leader.is_some_and(|leader| state.isr.contains(&leader)) {
            return;
        }
        state.leader = state.replicas.iter().copied().find(|broker| state.isr.contains(broker));
        if state.leader.is_some() {
            return;
        }
        let active_among = |among| self.first_with(Status::Active, state, among);
        if let Some(eligible) = active_among(&state.eligible) {
            state.leader = Some(eligible);
            state.isr = vec![eligible];
        } else if (self.allows_unclean || state.replicas.len() == 1)
            && let Some(any) = active_among(&state.last_known).or(active_among(&state.replicas))
        {
            force(state, any);
        }
    }

    fn finish(&self, mut state: PartitionState) -> PartitionState {
        state.is_balancing &= state.is_reassigning();
        state.min_isr = self.min_isr.min(state.replication_factor());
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

/// What other replicas hold beyond the new leader's log is no longer committed.
fn force(state: &mut PartitionState, leader: BrokerId) {
    state.leader = Some(leader);
    state.isr = vec![leader];
    state.eligible.clear();
    state.last_known.clear();
}

fn keep_only(state: &mut PartitionState, replicas: Vec<BrokerId>) {
    state.isr.retain(|broker| replicas.contains(broker));
    state.replicas = replicas;
    state.adding.clear();
    state.removing.clear();
}
