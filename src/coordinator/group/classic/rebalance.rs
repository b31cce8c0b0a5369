//! The join phase: starting it, and ending it with a new generation.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;

use super::{ClassicGroup, ClassicState};
use crate::coordinator::group::{GroupError, Step};

impl ClassicGroup {
    /// Starts a rebalance unless one is under way, and ends it if nobody else is awaited.
    pub(super) fn rebalance(&mut self, step: &mut Step) {
        if matches!(self.state, ClassicState::CompletingRebalance | ClassicState::Stable) {
            self.prepare_rebalance(step);
        }
        self.try_complete_join(step);
    }

    /// A group that was empty waits for `initial_delay` after each join, so that members which
    /// start together cause one rebalance (KIP-134).
    pub(super) fn rebalance_for_join(&mut self, step: &mut Step, initial_delay: Duration) {
        let is_initial = matches!(
            self.state,
            ClassicState::Empty | ClassicState::PreparingRebalance { not_before: Some(_), .. }
        );
        if self.state == ClassicState::Empty {
            self.prepare_rebalance(step);
        }
        if let (true, ClassicState::PreparingRebalance { deadline, not_before }) =
            (is_initial, &mut self.state)
        {
            *not_before = Some((step.now + initial_delay).min(*deadline));
        }
        self.rebalance(step);
    }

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

    pub(super) fn try_complete_join(&mut self, step: &mut Step) {
        let ClassicState::PreparingRebalance { deadline, not_before } = &mut self.state else {
            return;
        };
        not_before.take_if(|at| *at <= step.now);
        let all_joined = self.pending_members.is_empty()
            && self.members.values().all(|member| member.awaiting_join.is_some());
        if (all_joined && not_before.is_none()) || *deadline <= step.now {
            self.complete_join(step);
        }
    }

    fn complete_join(&mut self, step: &mut Step) {
        // A static member that missed the rebalance stays until its session ends.
        self.members.retain(|_, member| {
            member.awaiting_join.is_some() || member.profile.instance_id.is_some()
        });
        let joined = |id: &&String| {
            self.members.get(*id).is_some_and(|member| member.awaiting_join.is_some())
        };
        let leader = self.leader.iter().chain(self.members.keys()).find(joined).cloned();
        let next_deadline = step.now + self.rebalance_timeout();
        if leader.is_none() && !self.members.is_empty() {
            // Nobody could make an assignment. The floor keeps a timeout of zero from spinning.
            let deadline = next_deadline.max(step.now + Duration::from_secs(1));
            self.state = ClassicState::PreparingRebalance { deadline, not_before: None };
            return;
        }

        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = self.select_protocol();
        self.leader = leader;
        self.state = ClassicState::CompletingRebalance;
        if self.members.is_empty() {
            return step.records.push(self.to_record(step, |_, _| Bytes::new()));
        }
        let mut waiting = Vec::new();
        for (id, member) in &mut self.members {
            member.sync_deadline = Some(next_deadline);
            if let Some(responder) = member.awaiting_join.take() {
                member.renew_session(step.now);
                waiting.push((id.clone(), responder));
            }
        }
        for (id, responder) in waiting {
            step.reply(responder, Ok(self.joined(&id)));
        }
    }

    /// Of the protocols that all members have, each votes for the one that it lists first.
    pub(crate) fn select_protocol(&self) -> Option<String> {
        let names = self.members.values().next()?.protocols.iter().map(|(name, _)| name);
        let shared = names
            .filter(|name| self.members.values().all(|member| member.metadata(name).is_some()));
        let mut votes = BTreeMap::from_iter(shared.map(|name| (name, 0)));
        for member in self.members.values() {
            if let Some((choice, _)) =
                member.protocols.iter().find(|(name, _)| votes.contains_key(name))
            {
                *votes.entry(choice).or_default() += 1;
            }
        }
        votes.into_iter().max_by_key(|&(_, count)| count).map(|(name, _)| name.clone())
    }
}
