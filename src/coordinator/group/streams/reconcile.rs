//! Moves one member's tasks towards its target.
//!
//! A task that changes its role on one member is never taken away in between, because the member
//! would then drop the state that it has in memory.

use super::TaskRole::{Active, Standby};
use super::{StreamsChange, StreamsGroup, Task, TaskId, TaskRole, Tasks};
use crate::coordinator::group::modern::CurrentAssignment;
use crate::coordinator::group::{Groups, Step};

impl Groups {
    /// Moves the member as far as it can go, given the tasks that it reports as `owned`, and renews
    /// its session. Returns whether its assigned tasks have changed.
    pub(super) fn reconcile_tasks(
        &mut self,
        step: &mut Step,
        id: &str,
        member_id: &str,
        owned: Option<&Tasks>,
    ) -> bool {
        let group = self.streams_group(id);
        let old = group.current_assignment(member_id);
        let new = group.next_assignment(member_id, owned).filter(|new| new != old);
        let has_changed =
            new.as_ref().is_some_and(|new| !new.assigned.keys().eq(old.assigned.keys()));
        if new.is_some() {
            self.write_streams(
                step,
                id,
                [StreamsChange::CurrentAssignment(member_id.to_owned(), new)],
            );
            self.streams_group_mut(id).modern.timers.stop_rebalance(member_id);
        }
        self.renew_streams_timers(step, id, member_id);
        has_changed
    }
}

impl StreamsGroup {
    /// The member's next current assignment, or `None` if it stays as it is.
    fn next_assignment(
        &self,
        member_id: &str,
        owned: Option<&Tasks>,
    ) -> Option<CurrentAssignment<Task>> {
        let old = self.current_assignment(member_id);
        let target_epoch = self.modern.target_epoch();
        if old.is_reconciled(target_epoch) || old.is_revoking(owned) {
            return None;
        }
        let target = self.target(member_id);
        let changing = |tasks: Vec<&Task>, from: TaskRole, to: TaskRole| {
            let in_role = tasks.into_iter().filter(|task| task.role == from);
            Vec::from_iter(
                in_role.map(|task| task.id.clone()).filter(|id| target.contains(&id.in_role(to))),
            )
        };
        let is_released = |task: &Task| self.is_released(member_id, task);

        // A standby task that is to become active stays until it can.
        let promoted = changing(old.assigned.keys().collect(), Standby, Active);
        let mut kept = target.clone();
        kept.extend(promoted.iter().map(|id| id.in_role(Standby)));
        let mut next = old.towards((&kept, target_epoch), owned, is_released);
        for id in promoted {
            if next.assigned.contains_key(&id.in_role(Active)) {
                next.assigned.remove(&id.in_role(Standby));
            }
        }
        // An active task that is to become a standby does so as it is revoked.
        let demoted = changing(next.pending_revocation.keys().collect(), Active, Standby);
        let standbys = demoted.iter().map(|id| id.in_role(Standby)).filter(is_released);
        next.assigned.extend(standbys.map(|task| (task, old.epoch)));
        Some(next)
    }

    /// Whether the other members let this one have the task.
    fn is_released(&self, member_id: &str, task: &Task) -> bool {
        let process = |id: &str| self.members.get(id).map(|member| &member.process_id);
        [Active, Standby].into_iter().all(|role| {
            let is_exclusive = role == Active && task.role == Active;
            let mut others = self.owners_of(&task.id, role).filter(|&owner| owner != member_id);
            others.all(|owner| !is_exclusive && process(owner) != process(member_id))
        })
    }

    fn owners_of(&self, id: &TaskId, role: TaskRole) -> impl Iterator<Item = &str> {
        let task = id.in_role(role);
        let from_task = self.owners.range((task.clone(), String::new())..);
        from_task.take_while(move |(owned, _)| *owned == task).map(|(_, owner)| owner.as_str())
    }
}
