//! The session timeouts of the members of share groups.
//!
//! Invariant: a group's wake-up is never later than its earliest deadline. It may be earlier.

use tokio::time::Instant;

use super::ShareGroups;
use crate::coordinator::group::{Groups, Step};

impl ShareGroups {
    pub(in crate::coordinator::group) fn next_deadline(&self) -> Option<Instant> {
        self.wakeups.first().map(|&(at, _)| at)
    }

    pub(super) fn set_wakeup(&mut self, id: &str, wakeup: Option<Instant>) {
        let Some(group) = self.groups.get_mut(id) else { return };
        if let Some(old) = std::mem::replace(&mut group.wakeup, wakeup) {
            self.wakeups.remove(&(old, id.to_owned()));
        }
        self.wakeups.extend(wakeup.map(|at| (at, id.to_owned())));
    }
}

impl Groups {
    pub(super) fn renew_share_session(&mut self, step: &Step, id: &str, member_id: &str) {
        let settings = step.image.group_settings.get(id);
        let deadline = step.now + self.config.share.session_timeout.of(settings);
        let group = self.share_group_mut(id);
        group.modern.timers.renew_session(member_id, deadline);
        if group.wakeup.is_none_or(|wakeup| deadline < wakeup) {
            self.share.set_wakeup(id, Some(deadline));
        }
    }

    pub(in crate::coordinator::group) fn start_share_timers(&mut self, step: &Step) {
        for id in Vec::from_iter(self.share.groups.keys().cloned()) {
            for member_id in Vec::from_iter(self.share_group(&id).members.keys().cloned()) {
                self.renew_share_session(step, &id, &member_id);
            }
        }
    }

    pub(in crate::coordinator::group) fn expire_share_members(&mut self, step: &mut Step) {
        let due = self.share.wakeups.iter().take_while(|(at, _)| *at <= step.now);
        for id in Vec::from_iter(due.map(|(_, id)| id.clone())) {
            let expired = self.share_group(&id).modern.timers.expired(step.now);
            for member_id in Vec::from_iter(expired.cloned()) {
                self.remove_share_member(step, &id, &member_id);
            }
            self.share.set_wakeup(&id, self.share_group(&id).modern.timers.next_deadline());
        }
    }
}
