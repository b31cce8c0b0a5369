//! The two deadlines of a member. Neither is stored: both start anew when a group is loaded.

use tokio::time::Instant;

use super::ConsumerGroup;
use crate::coordinator::group::{Groups, Step};

pub(super) struct Timers {
    session_deadline: Instant,
    /// Set while the member owes us a revocation, or a classic one a join or a sync.
    rebalance_deadline: Option<Instant>,
}

impl Timers {
    fn deadline(&self) -> Instant {
        self.rebalance_deadline.map_or(self.session_deadline, |at| at.min(self.session_deadline))
    }
}

impl ConsumerGroup {
    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.timers.values().map(Timers::deadline).min()
    }
}

impl Groups {
    pub(super) fn renew_session(&mut self, step: &Step, id: &str, member_id: &str) {
        let timeout = match &self.consumer_group(id).members[member_id].guest {
            Some(guest) => guest.session_timeout,
            None => self.config.consumer.session_timeout.of(step.image.group_settings.get(id)),
        };
        let session_deadline = step.now + timeout;
        let timers = self.get_or_create(id).consumer.timers.entry(member_id.to_owned());
        timers.or_insert(Timers { session_deadline, rebalance_deadline: None }).session_deadline =
            session_deadline;
        self.wake_by(id, session_deadline);
    }

    /// Gives the member its rebalance timeout, unless that runs already.
    pub(super) fn start_rebalance_timer(&mut self, step: &Step, id: &str, member_id: &str) {
        let deadline = step.now + self.consumer_group(id).members[member_id].rebalance_timeout;
        if let Some(timers) = self.get_or_create(id).consumer.timers.get_mut(member_id) {
            timers.rebalance_deadline.get_or_insert(deadline);
        }
        self.wake_by(id, deadline);
    }

    pub(super) fn stop_rebalance_timer(&mut self, id: &str, member_id: &str) {
        if let Some(timers) = self.get_or_create(id).consumer.timers.get_mut(member_id) {
            timers.rebalance_deadline = None;
        }
    }

    /// Unlike `set_alarm`, this does not look at every member.
    fn wake_by(&mut self, id: &str, deadline: Instant) {
        if self.groups[id].wakeup.is_none_or(|wakeup| deadline < wakeup) {
            self.set_wakeup(id, Some(deadline));
        }
    }

    pub(crate) fn start_member_timers(&mut self, step: &Step, id: &str) {
        let Some(group) = self.find_consumer_group(id) else { return };
        for member_id in &Vec::from_iter(group.members.keys().cloned()) {
            self.renew_session(step, id, member_id);
            if !self.consumer_group(id).current_assignment(member_id).pending_revocation.is_empty()
            {
                self.start_rebalance_timer(step, id, member_id);
            }
        }
    }

    pub(crate) fn expire_members(&mut self, step: &mut Step, id: &str) {
        let Some(group) = self.find_consumer_group(id) else { return };
        let late = group.timers.iter().filter(|(_, timers)| timers.deadline() <= step.now);
        self.remove_members(step, id, &late.map(|(member_id, _)| member_id.clone()).collect());
    }
}
