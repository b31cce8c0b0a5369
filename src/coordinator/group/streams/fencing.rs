//! Checks that a request comes from a member of the group, in an epoch that is still valid.

use super::topology::inputs;
use super::{StreamsGroup, StreamsHeartbeat, TaskId, TaskRole};
use crate::coordinator::group::modern::{JOIN_EPOCH, STATIC_LEAVE_EPOCH};
use crate::coordinator::group::{CommitKind, CommitRequest, GroupError, MemberIdentity};

impl StreamsGroup {
    /// The member id that has this instance id.
    fn static_member(&self, instance: &str) -> Option<&str> {
        let found = self.members.iter().find(|(_, it)| it.instance_id.as_deref() == Some(instance));
        found.map(|(member_id, _)| member_id.as_str())
    }

    /// A static member is fenced once another has its instance id.
    pub(super) fn check_member(&self, caller: &MemberIdentity) -> Result<(), GroupError> {
        match (self.members.get(&caller.member_id), &caller.instance_id) {
            (Some(member), instance) if instance.is_none() || member.instance_id == *instance => {
                Ok(())
            }
            (_, Some(instance)) if self.static_member(instance).is_some() => {
                Err(GroupError::FencedInstance)
            }
            _ => Err(GroupError::UnknownMember),
        }
    }

    /// The member id under which the group knows the sender. For a static member that restarts,
    /// that is the id of the member that it replaces. `None` for a new member.
    pub(super) fn identify(
        &self,
        request: &StreamsHeartbeat,
    ) -> Result<Option<String>, GroupError> {
        let MemberIdentity { member_id, instance_id } = &request.caller;
        if request.epoch != JOIN_EPOCH {
            self.check_member(&request.caller)?;
            self.current_assignment(member_id)
                .check_heartbeat_epoch(request.epoch, request.owned.as_ref())?;
            return Ok(Some(member_id.clone()));
        }
        if self.members.contains_key(member_id) {
            self.check_member(&request.caller).map_err(|_| GroupError::InstanceChanged)?;
            return Ok(Some(member_id.clone()));
        }
        match instance_id.as_deref().and_then(|instance| self.static_member(instance)) {
            Some(id) if self.current_assignment(id).epoch != STATIC_LEAVE_EPOCH => {
                Err(GroupError::InstanceInUse)
            }
            replaced => Ok(replaced.map(str::to_owned)),
        }
    }

    /// Accepts only the member's epoch.
    pub(crate) fn check_epoch(&self, member_id: &str, epoch: i32) -> Result<(), GroupError> {
        self.members.get(member_id).ok_or(GroupError::UnknownMember)?;
        if epoch == self.current_assignment(member_id).epoch {
            Ok(())
        } else {
            Err(GroupError::StaleEpoch)
        }
    }

    pub(crate) fn check_commit(&self, request: &CommitRequest) -> Result<(), GroupError> {
        let (member_id, epoch) = (&request.caller.member_id, request.generation);
        if epoch < 0 && self.members.is_empty() {
            return Ok(());
        }
        self.members.get(member_id).ok_or(GroupError::UnknownMember)?;
        if request.kind == CommitKind::Classic {
            return Err(GroupError::CommitTooOld);
        }
        let current = self.current_assignment(member_id);
        let was_owned = |topic: &str, partition| {
            let mut parts = self.topology.iter().flat_map(|topology| topology.subtopologies());
            parts.find(|part| inputs(part).any(|input| input == topic)).is_some_and(|part| {
                let task = TaskId { subtopology: part.subtopology_id.as_str().into(), partition };
                current.has_owned_since(&task.in_role(TaskRole::Active), epoch)
            })
        };
        if epoch < current.epoch
            && request.offsets.iter().all(|(topic, index, _)| was_owned(topic, *index))
        {
            return Ok(());
        }
        self.check_epoch(member_id, epoch)
    }
}
