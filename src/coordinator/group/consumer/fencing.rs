//! Checks that a request comes from a member of the group, in an epoch that is still valid.

use super::{ConsumerGroup, Member};
use crate::base::types::PartitionId;
use crate::coordinator::group::{
    CommitKind, CommitRequest, CommittedOffset, GroupError, MemberIdentity,
};

impl ConsumerGroup {
    /// The member id that has this instance id.
    pub(super) fn static_member(&self, instance: &str) -> Option<&str> {
        let (found, member_id) =
            self.static_members.range((instance.to_owned(), String::new())..).next()?;
        (found == instance).then_some(member_id)
    }

    /// The member that sent a request. A static member is fenced once another has its instance id.
    pub(super) fn member(&self, caller: &MemberIdentity) -> Result<&Member, GroupError> {
        match (self.members.get(&caller.member_id), &caller.instance_id) {
            (Some(member), None) => Ok(member),
            (Some(member), instance) if member.instance_id == *instance => Ok(member),
            (_, Some(instance)) if self.static_member(instance).is_some() => {
                Err(GroupError::FencedInstance)
            }
            _ => Err(GroupError::UnknownMember),
        }
    }

    /// Accepts only the member's epoch, and fails with an error that its protocol understands.
    pub(crate) fn check_epoch(&self, member_id: &str, epoch: i32) -> Result<(), GroupError> {
        let member = self.members.get(member_id).ok_or(GroupError::UnknownMember)?;
        if epoch == self.current_assignment(member_id).epoch {
            Ok(())
        } else if member.uses_classic_protocol() {
            Err(GroupError::IllegalGeneration)
        } else {
            Err(GroupError::StaleEpoch)
        }
    }

    pub(crate) fn check_commit(&self, request: &CommitRequest) -> Result<(), GroupError> {
        let member_id = &request.caller.member_id;
        let epoch = request.generation;
        if epoch < 0 && self.members.is_empty() {
            return Ok(());
        }
        let member = self.members.get(member_id).ok_or(GroupError::UnknownMember)?;
        if !member.uses_classic_protocol() && request.kind == CommitKind::Classic {
            return Err(GroupError::CommitTooOld);
        }
        let current = self.current_assignment(member_id);
        let was_owned = |(_, index, committed): &(_, i32, CommittedOffset)| {
            let partition = PartitionId { topic: committed.topic_id, index: *index };
            current.has_owned_since(&partition, epoch)
        };
        if epoch < current.epoch && request.offsets.iter().all(was_owned) {
            return Ok(());
        }
        self.check_epoch(member_id, epoch)
    }
}
