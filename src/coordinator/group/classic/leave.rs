//! Removes members from a classic group: by LeaveGroup, or when they miss a deadline.

use super::ClassicGroup;
use crate::coordinator::group::{GroupError, Groups, MemberIdentity, Step};

impl Groups {
    /// LeaveGroup. Returns a result for each of `leaving`.
    pub(crate) fn leave(
        &mut self,
        step: &mut Step,
        id: &str,
        leaving: &[MemberIdentity],
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        if self.find_consumer_group(id).is_some() {
            return Ok(self.leave_consumer_group(step, id, leaving));
        }
        let group = match self.classic_for_member(id) {
            Err(GroupError::UnknownMember) => {
                return Ok(vec![Err(GroupError::UnknownMember); leaving.len()]);
            }
            found => found?,
        };
        let members_before = group.members.len();
        let phase = group.phase();
        let results = leaving.iter().map(|caller| group.leave(step, caller)).collect();
        group.after_removals(step, members_before);
        self.schedule_classic_wakeup(id, phase, None);
        Ok(results)
    }
}

impl ClassicGroup {
    fn leave(&mut self, step: &mut Step, caller: &MemberIdentity) -> Result<(), GroupError> {
        if self.pending_members.remove(&caller.member_id).is_some() {
            return Ok(());
        }
        // An administrator removes a static member by its instance id alone.
        let id = match &caller.instance_id {
            Some(instance) if caller.member_id.is_empty() => {
                self.static_members.get(instance).ok_or(GroupError::UnknownMember)?.clone()
            }
            _ => {
                self.member(caller)?;
                caller.member_id.clone()
            }
        };
        self.remove(step, &id);
        Ok(())
    }

    /// Removes the members whose deadline has passed, and ends a join phase that has timed out.
    pub(crate) fn expire(&mut self, step: &mut Step) {
        self.pending_members.retain(|_, deadline| *deadline > step.now);
        let members_before = self.members.len();
        let late = self
            .members
            .iter()
            .filter(|(_, member)| member.deadline().is_some_and(|at| at <= step.now));
        for id in late.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.remove(step, &id);
        }
        self.after_removals(step, members_before);
    }

    fn remove(&mut self, step: &mut Step, id: &str) {
        let Some(member) = self.members.evict(step, id, &GroupError::Removed) else { return };
        if let Some(instance) = &member.profile.instance_id {
            self.static_members.remove(instance);
        }
        if self.leader.as_deref() == Some(id) {
            self.leader = None;
        }
    }

    /// Losing a member starts a rebalance. Losing only a pending member may complete the join
    /// phase.
    fn after_removals(&mut self, step: &mut Step, members_before: usize) {
        if self.members.len() < members_before {
            self.rebalance(step);
        } else {
            self.try_complete_join(step);
        }
    }
}
