//! Which timeouts apply to the members of a consumer group, and what happens when one expires.

use crate::coordinator::group::{Groups, Step};

impl Groups {
    /// A classic member chooses its own session timeout. For any other, the group's settings do.
    pub(super) fn renew_session(&mut self, step: &Step, id: &str, member_id: &str) {
        let timeout = match &self.consumer_group(id).members[member_id].classic {
            Some(classic) => classic.session_timeout,
            None => self.config.consumer.session_timeout.of(step.image.group_settings.get(id)),
        };
        let deadline = step.now + timeout;
        self.consumer_group_mut(id).modern.timers.renew_session(member_id, deadline);
        self.wake_by(id, deadline);
    }

    /// Gives the member its rebalance timeout to revoke partitions or, if it is a classic member,
    /// to send its next JoinGroup or SyncGroup.
    pub(super) fn start_rebalance_timer(&mut self, step: &Step, id: &str, member_id: &str) {
        let group = self.consumer_group_mut(id);
        let deadline = step.now + group.members[member_id].rebalance_timeout;
        group.modern.timers.start_rebalance(member_id, deadline);
        self.wake_by(id, deadline);
    }

    pub(super) fn stop_rebalance_timer(&mut self, id: &str, member_id: &str) {
        self.consumer_group_mut(id).modern.timers.stop_rebalance(member_id);
    }

    /// Starts the timers of a consumer group that was just loaded or converted.
    pub(crate) fn start_member_timers(&mut self, step: &Step, id: &str) {
        let member_ids = Vec::from_iter(self.consumer_group(id).members.keys().cloned());
        for member_id in &member_ids {
            self.renew_session(step, id, member_id);
            let current = self.consumer_group(id).current_assignment(member_id);
            if !current.pending_revocation.is_empty() {
                self.start_rebalance_timer(step, id, member_id);
            }
        }
    }

    /// Removes the members that have missed a deadline, if this is a consumer group.
    pub(crate) fn expire_members(&mut self, step: &mut Step, id: &str) {
        let Some(group) = self.find_consumer_group(id) else { return };
        let expired = group.modern.timers.expired(step.now).cloned().collect();
        self.remove_members(step, id, &expired);
    }
}
