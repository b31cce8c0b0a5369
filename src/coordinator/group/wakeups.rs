//! Tells the driver when a group next has a deadline, so that no group needs a timer task.
//!
//! Invariant: a group's wake-up is never later than its earliest deadline. It may be earlier. A
//! heartbeat only postpones a deadline, so it changes nothing here: the group wakes up early, finds
//! nothing due, and is scheduled again.

use tokio::time::Instant;

use super::{Groups, Step};

impl Groups {
    /// Schedules a group for its earliest deadline. Call this after anything that may bring a
    /// deadline forward.
    pub(super) fn schedule_wakeup(&mut self, id: &str) {
        let Some(group) = self.groups.get(id) else { return };
        self.set_wakeup(id, group.kind.next_deadline());
    }

    /// Makes sure that a group wakes up by `deadline`. Unlike [`Self::schedule_wakeup`], this does
    /// not look at every member, so it is cheap enough for each heartbeat.
    pub(super) fn wake_by(&mut self, id: &str, deadline: Instant) {
        if self.groups[id].wakeup.is_none_or(|wakeup| deadline < wakeup) {
            self.set_wakeup(id, Some(deadline));
        }
    }

    pub(super) fn set_wakeup(&mut self, id: &str, wakeup: Option<Instant>) {
        let Some(group) = self.groups.get_mut(id) else { return };
        if let Some(old) = std::mem::replace(&mut group.wakeup, wakeup) {
            self.wakeups.remove(&(old, id.to_owned()));
        }
        if let Some(at) = wakeup {
            self.wakeups.insert((at, id.to_owned()));
        }
    }

    /// Has each group whose wake-up is due act on the deadlines that have passed.
    pub(super) fn wake_due_groups(&mut self, step: &mut Step) {
        let due = self.wakeups.iter().take_while(|(at, _)| *at <= step.now);
        let due: Vec<_> = due.map(|(_, id)| id.clone()).collect();
        for id in due {
            if let Some(group) = self.find_classic_group_mut(&id) {
                group.expire(step);
            }
            step.apply_to(self);
            self.expire_members(step, &id);
            self.expire_streams_members(step, &id);
            self.schedule_wakeup(&id);
            self.remove_if_unused(&id);
        }
    }
}
