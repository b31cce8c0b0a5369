//! PreparingRebalance: how a group enters that state, and how it leaves it with a new generation.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use super::{ClassicGroup, ClassicState, Member};
use crate::coordinator::group::{GroupError, Step};

impl ClassicGroup {
    /// Starts a rebalance unless one is under way, and completes its join phase if every member has
    /// already joined.
    pub(super) fn rebalance(&mut self, step: &mut Step) {
        if matches!(self.state, ClassicState::CompletingRebalance | ClassicState::Stable) {
            self.prepare_rebalance(step);
        }
        self.try_complete_join(step);
    }

    /// Like [`Self::rebalance`], after a JoinGroup. A group that was empty waits for
    /// `initial_delay` after each join, so that members which start together cause only one
    /// rebalance (KIP-134).
    pub(super) fn rebalance_for_join(&mut self, step: &mut Step, initial_delay: Duration) {
        let is_initial = matches!(
            self.state,
            ClassicState::Empty | ClassicState::PreparingRebalance { not_before: Some(_), .. }
        );
        if self.state == ClassicState::Empty {
            self.prepare_rebalance(step);
        }
        if is_initial
            && let ClassicState::PreparingRebalance { deadline, not_before } = &mut self.state
        {
            *not_before = Some((step.now + initial_delay).min(*deadline));
        }
        self.rebalance(step);
    }

    /// Enters PreparingRebalance. Members that wait in SyncGroup are told to join again.
    fn prepare_rebalance(&mut self, step: &mut Step) {
        for member in self.members.values_mut() {
            member.sync_deadline = None;
            if let Some(responder) = member.awaiting_sync.take() {
                member.renew_session(step.now);
                step.reply(responder, Err(GroupError::RebalanceInProgress));
            }
        }
        self.state = ClassicState::PreparingRebalance {
            deadline: step.now + self.rebalance_timeout(),
            not_before: None,
        };
    }

    /// Ends PreparingRebalance if every member has joined, or if the rebalance timeout has passed.
    pub(super) fn try_complete_join(&mut self, step: &mut Step) {
        let ClassicState::PreparingRebalance { deadline, not_before } = &mut self.state else {
            return;
        };
        if not_before.is_some_and(|at| at <= step.now) {
            *not_before = None;
        }
        let all_joined = self.pending_members.is_empty() && self.members.have_all_joined();
        if (all_joined && not_before.is_none()) || *deadline <= step.now {
            self.complete_join(step);
        }
    }

    /// Starts the next generation: chooses its leader and protocol, and answers every JoinGroup.
    fn complete_join(&mut self, step: &mut Step) {
        // Members that did not join are removed. A static one stays until its session times out.
        let absent = self.members.iter().filter(|(_, member)| {
            !member.is_awaiting_join() && member.profile.instance_id.is_none()
        });
        for id in Vec::from_iter(absent.map(|(id, _)| id.clone())) {
            self.members.remove(&id);
        }
        let joined = |id: &&String| self.members.get(*id).is_some_and(Member::is_awaiting_join);
        // The leader stays the same if it has joined. Otherwise any member that has joined leads.
        let leader = self.leader.iter().chain(self.members.keys()).find(joined).cloned();
        let next_deadline = step.now + self.rebalance_timeout();
        if leader.is_none() && !self.members.is_empty() {
            // Only absent static members are left, so nobody could compute an assignment. Wait
            // again, for at least a second, so that a rebalance timeout of zero does not spin.
            let deadline = next_deadline.max(step.now + Duration::from_secs(1));
            self.state = ClassicState::PreparingRebalance { deadline, not_before: None };
            return;
        }

        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.rebalances.note(step.now);
        self.protocol = self.select_protocol();
        self.leader = leader;
        self.state = ClassicState::CompletingRebalance;
        if self.members.is_empty() {
            // Applying this record makes the group Empty.
            return step.records.push(self.to_record(step, |_, _| Bytes::new()));
        }
        for member in self.members.values_mut() {
            member.sync_deadline = Some(next_deadline);
        }
        for (id, responder) in self.members.take_joins(step.now) {
            step.reply(responder, Ok(self.joined(&id)));
        }
    }

    /// Chooses among the protocols that all members support. Each member votes for the first of
    /// those in its own list.
    pub(crate) fn select_protocol(&self) -> Option<String> {
        let names = self.members.values().next()?.protocols().iter().map(|(name, _)| name);
        let shared = names.filter(|name| self.members.all_support(name));
        let mut votes = BTreeMap::from_iter(shared.map(|name| (name, 0)));
        for member in self.members.values() {
            if let Some((choice, _)) =
                member.protocols().iter().find(|(name, _)| votes.contains_key(name))
            {
                *votes.entry(choice).or_default() += 1;
            }
        }
        votes.into_iter().max_by_key(|&(_, count)| count).map(|(name, _)| name.clone())
    }
}
