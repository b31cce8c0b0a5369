//! SyncGroup, which hands the leader's assignment to the members, and Heartbeat, which keeps a
//! member's session alive and tells it when to join again.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::{ClassicGroup, ClassicState};
use crate::coordinator::group::{GroupError, Groups, MemberIdentity, Responder, Step};

pub(crate) struct SyncRequest {
    pub(crate) group: String,
    pub(crate) caller: MemberIdentity,
    pub(crate) generation: i32,
    pub(crate) protocol_type: Option<String>,
    pub(crate) protocol: Option<String>,
    /// By member id. It is ignored unless the request comes from the leader.
    pub(crate) assignments: BTreeMap<String, Bytes>,
}

/// The reply to SyncGroup.
#[derive(Clone, Debug)]
pub(crate) struct Synced {
    pub(crate) protocol_type: Option<String>,
    pub(crate) protocol: Option<String>,
    pub(crate) assignment: Bytes,
}

impl Groups {
    pub(crate) fn sync(
        &mut self,
        step: &mut Step,
        request: SyncRequest,
        responder: Responder<Synced>,
    ) {
        if self.find_consumer_group(&request.group).is_some() {
            let synced = self.sync_consumer_group(step, request);
            return step.reply(responder, synced);
        }
        let group = match self.classic_for_member(&request.group) {
            Ok(group) => group,
            Err(error) => return step.reply(responder, Err(error)),
        };
        match group.check_sync(&request) {
            Ok(()) => group.sync(step, &request, responder),
            Err(error) => step.reply(responder, Err(error)),
        }
    }

    pub(crate) fn heartbeat(
        &mut self,
        step: &mut Step,
        group: &str,
        caller: &MemberIdentity,
        generation: i32,
    ) -> Result<(), GroupError> {
        if self.find_consumer_group(group).is_some() {
            return self.classic_heartbeat_to_consumer_group(step, group, caller, generation);
        }
        let group = self.classic_for_member(group)?;
        group.current_member(caller, generation)?.renew_session(step.now);
        match group.state {
            ClassicState::PreparingRebalance { .. } => Err(GroupError::RebalanceInProgress),
            _ => Ok(()),
        }
    }
}

impl ClassicGroup {
    fn check_sync(&mut self, request: &SyncRequest) -> Result<(), GroupError> {
        self.current_member(&request.caller, request.generation)?;
        let differs = |sent: &Option<String>, ours| sent.is_some() && sent != ours;
        if differs(&request.protocol_type, &self.protocol_type)
            || differs(&request.protocol, &self.protocol)
        {
            return Err(GroupError::InconsistentProtocol);
        }
        match self.state {
            ClassicState::PreparingRebalance { .. } => Err(GroupError::RebalanceInProgress),
            _ => Ok(()),
        }
    }

    fn sync(&mut self, step: &mut Step, request: &SyncRequest, responder: Responder<Synced>) {
        let protocol_type = self.protocol_type.clone();
        let protocol = self.protocol.clone();
        let synced = |assignment| {
            Ok(Synced {
                protocol_type: protocol_type.clone(),
                protocol: protocol.clone(),
                assignment,
            })
        };
        let Some(member) = self.members.get_mut(&request.caller.member_id) else { return };
        member.sync_deadline = None;
        member.renew_session(step.now);
        if self.state == ClassicState::Stable {
            return step.reply(responder, synced(member.assignment.clone()));
        }
        // In CompletingRebalance, every SyncGroup waits here for the leader's.
        if let Some(earlier) = member.awaiting_sync.replace(responder) {
            step.reply(earlier, Err(GroupError::RebalanceInProgress));
        }
        if self.leader.as_ref() != Some(&request.caller.member_id) {
            return;
        }

        // This is the leader. Applying the record makes the group Stable (`ClassicGroup::apply`),
        // and the driver holds the replies until the record is committed.
        let assignment = |id: &str| request.assignments.get(id).cloned().unwrap_or_default();
        step.records.push(self.to_record(step, |id, _| assignment(id)));
        for (id, member) in self.members.iter_mut() {
            if let Some(responder) = member.awaiting_sync.take() {
                member.renew_session(step.now);
                step.reply(responder, synced(assignment(id)));
            }
        }
    }
}
