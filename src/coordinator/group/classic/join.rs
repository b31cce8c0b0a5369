//! JoinGroup: adds or updates a member, and decides whether that needs a rebalance.
//!
//! If it does, the request waits with its [`Member`], and `rebalance.rs` answers it.

use std::time::Duration;

use bytes::Bytes;

use super::members::metadata_bytes;
use super::{ClassicGroup, ClassicState, Member, Profile, Protocols};
use crate::config::GroupConfig;
use crate::coordinator::group::{
    GroupError, GroupKind, Groups, MAX_METADATA_BYTES, MemberIdentity, Responder, Step,
};

const MAX_PROTOCOLS: usize = 64;
const MAX_PENDING_MEMBERS: usize = 10_000;

pub(crate) struct JoinRequest {
    pub(crate) group: String,
    /// The member id is empty in a first join.
    pub(crate) caller: MemberIdentity,
    /// The id to give a member that has none.
    pub(crate) fresh_id: String,
    pub(crate) client_id: String,
    pub(crate) client_host: String,
    /// `None` if the request had a negative timeout.
    pub(crate) session_timeout: Option<Duration>,
    pub(crate) rebalance_timeout: Duration,
    pub(crate) protocol_type: String,
    pub(crate) protocols: Protocols,
    /// The client understands MEMBER_ID_REQUIRED: it is told its id, and joins again (KIP-394).
    pub(crate) can_rejoin_with_id: bool,
    /// The client can be the leader without computing a new assignment (KIP-814).
    pub(crate) can_skip_assignment: bool,
}

/// The reply to JoinGroup.
#[derive(Debug)]
pub(crate) struct Joined {
    pub(crate) member_id: String,
    pub(crate) generation: i32,
    pub(crate) protocol_type: Option<String>,
    pub(crate) protocol: Option<String>,
    pub(crate) leader: String,
    pub(crate) skip_assignment: bool,
    /// Every member with its metadata. Empty unless the reply goes to the leader.
    pub(crate) members: Vec<(MemberIdentity, Bytes)>,
}

enum JoinKind {
    New,
    Known,
    /// A static member that has restarted, with its previous id.
    Replacing(String),
}

impl Groups {
    pub(crate) fn join(
        &mut self,
        step: &mut Step,
        request: JoinRequest,
        responder: Responder<Joined>,
    ) {
        if let Err(error) = self.check_join_request(&request) {
            return step.reply(responder, Err(error));
        }
        // A classic member may also join a live consumer group, during a migration.
        if self.find_consumer_group(&request.group).is_some_and(|group| !group.members.is_empty()) {
            let joined = self.join_consumer_group(step, request);
            return step.reply(responder, joined);
        }
        let kind = match self.check_join(&request) {
            Ok(kind) => kind,
            Err(error) => return step.reply(responder, Err(error)),
        };
        let id = request.group.clone();
        let config = self.config.clone();
        // An empty group of another kind gives way to a classic one, which keeps its offsets.
        self.end_consumer_group(step, &id);
        self.end_streams_group(step, &id);
        let session_deadline = request.session_timeout.map(|timeout| step.now + timeout);
        let group = self.get_or_create_classic(&id);
        let phase = group.phase();
        group.join(step, &config, kind, request, responder);
        self.schedule_classic_wakeup(&id, phase, session_deadline);
    }

    /// The checks that do not depend on the kind of the group.
    fn check_join_request(&self, request: &JoinRequest) -> Result<(), GroupError> {
        if request.group.is_empty() {
            return Err(GroupError::InvalidGroupId);
        }
        if request
            .session_timeout
            .is_none_or(|timeout| !self.config.session_timeouts.contains(&timeout))
        {
            return Err(GroupError::InvalidSessionTimeout);
        }
        let is_taken = self.share.contains(&request.group)
            || self.find_streams_group(&request.group).is_some_and(|it| !it.members.is_empty());
        if request.protocols.len() > MAX_PROTOCOLS || is_taken {
            return Err(GroupError::InconsistentProtocol);
        }
        self.check_group_limit(&request.group)
    }

    fn check_join(&mut self, request: &JoinRequest) -> Result<JoinKind, GroupError> {
        match self.groups.get_mut(&request.group).map(|group| &mut group.kind) {
            Some(GroupKind::Classic(group)) => group.check_join(&self.config, request),
            None if !request.caller.member_id.is_empty() => Err(GroupError::UnknownMember),
            // The join would create a classic group, so check it against an empty one.
            Some(GroupKind::Consumer(_) | GroupKind::Streams(_)) | None => {
                ClassicGroup::new(String::new()).check_join(&self.config, request)
            }
        }
    }
}

impl ClassicGroup {
    fn check_join(
        &mut self,
        config: &GroupConfig,
        request: &JoinRequest,
    ) -> Result<JoinKind, GroupError> {
        let is_shared = |(name, _): &(String, Bytes)| self.members.all_support(name);
        let type_fits = if self.members.is_empty() {
            !request.protocol_type.is_empty()
        } else {
            self.protocol_type.as_ref() == Some(&request.protocol_type)
        };
        if !type_fits || !request.protocols.iter().any(is_shared) {
            return Err(GroupError::InconsistentProtocol);
        }

        let MemberIdentity { member_id, instance_id } = &request.caller;
        // `own_id` is the entry in `members` that this join would replace.
        let (kind, own_id) = if member_id.is_empty() {
            let previous =
                instance_id.as_ref().and_then(|instance| self.static_members.get(instance));
            (previous.cloned().map_or(JoinKind::New, JoinKind::Replacing), previous)
        } else if instance_id.is_none() && self.pending_members.contains_key(member_id) {
            (JoinKind::New, None)
        } else {
            self.member(&request.caller)?;
            (JoinKind::Known, Some(member_id))
        };

        let own = own_id.and_then(|id| self.members.get(id));
        let own_bytes = own.map_or(0, |member| metadata_bytes(member.protocols()));
        let bytes_of_others = self.members.metadata_bytes() - own_bytes;
        let is_full = bytes_of_others + metadata_bytes(&request.protocols) > MAX_METADATA_BYTES
            || (own_id.is_none() && self.members.len() >= config.max_members)
            || (member_id.is_empty() && self.pending_members.len() >= MAX_PENDING_MEMBERS);
        if is_full { Err(GroupError::GroupFull) } else { Ok(kind) }
    }

    fn join(
        &mut self,
        step: &mut Step,
        config: &GroupConfig,
        kind: JoinKind,
        request: JoinRequest,
        responder: Responder<Joined>,
    ) {
        let JoinRequest { caller, protocols, .. } = request;
        let is_first_join = caller.member_id.is_empty();
        let id = if is_first_join { request.fresh_id } else { caller.member_id };
        let profile = Profile {
            instance_id: caller.instance_id,
            client_id: request.client_id,
            client_host: request.client_host,
            session_timeout: request.session_timeout.unwrap_or_default(),
            rebalance_timeout: request.rebalance_timeout,
        };

        match kind {
            JoinKind::New
                if is_first_join && profile.instance_id.is_none() && request.can_rejoin_with_id =>
            {
                self.pending_members.insert(id.clone(), step.now + profile.session_timeout);
                return step.reply(responder, Err(GroupError::MemberIdRequired(id)));
            }
            JoinKind::New => {
                self.pending_members.remove(&id);
                self.protocol_type = Some(request.protocol_type);
                self.leader.get_or_insert_with(|| id.clone());
                self.put_member(step, &id, Member::new(profile, protocols, Bytes::new()));
            }
            JoinKind::Known => {
                let is_leader = self.leader.as_ref() == Some(&id);
                let mut member = self.members.remove(&id).unwrap_or_default();
                // An unchanged join means that the reply was lost, so it needs no rebalance. The
                // exception is the leader of a stable group: it joins to ask for a new assignment,
                // for example because it has seen new partitions.
                let is_repeat = *member.protocols() == protocols
                    && (self.state == ClassicState::CompletingRebalance
                        || (self.state == ClassicState::Stable && !is_leader));
                let profile = Profile { instance_id: member.profile.instance_id.take(), ..profile };
                self.put_member(step, &id, member.updated(profile, protocols));
                if is_repeat {
                    return step.reply(responder, Ok(self.joined(&id)));
                }
            }
            JoinKind::Replacing(old_id) => {
                let old = self.members.evict(step, &old_id, &GroupError::FencedInstance);
                self.put_member(step, &id, old.unwrap_or_default().updated(profile, protocols));
                let is_leader = self.leader.as_ref() == Some(&old_id);
                if is_leader {
                    self.leader = Some(id.clone());
                }
                // A restarted static member takes over its old assignment, with no rebalance
                // (KIP-345). Only its new member id has to be stored.
                if self.state == ClassicState::Stable && self.select_protocol() == self.protocol {
                    step.records.push(self.to_record(step, |_, member| member.assignment.clone()));
                    let mut joined = Joined { skip_assignment: is_leader, ..self.joined(&id) };
                    if is_leader && !request.can_skip_assignment {
                        // An older client would compute an assignment that the group never uses. So
                        // it is told that another member is the leader.
                        joined = Joined {
                            leader: old_id,
                            skip_assignment: false,
                            members: Vec::new(),
                            ..joined
                        };
                    }
                    return step.reply(responder, Ok(joined));
                }
            }
        }

        // The join waits for the rebalance, in the place of any earlier one from this member.
        if let Some(earlier) = self.members.await_join(&id, responder) {
            step.reply(earlier, Err(GroupError::RebalanceInProgress));
        }
        self.rebalance_for_join(step, config.initial_rebalance_delay);
    }

    fn put_member(&mut self, step: &Step, id: &str, mut member: Member) {
        member.renew_session(step.now);
        if let Some(instance) = &member.profile.instance_id {
            self.static_members.insert(instance.clone(), id.to_owned());
        }
        self.members.insert(id.to_owned(), member);
    }

    /// The JoinGroup reply for member `id` in the current generation.
    pub(super) fn joined(&self, id: &str) -> Joined {
        let leader = self.leader.clone().unwrap_or_default();
        let mut members = Vec::new();
        if leader == id {
            for (member_id, member) in self.members.iter() {
                let caller = MemberIdentity {
                    member_id: member_id.clone(),
                    instance_id: member.profile.instance_id.clone(),
                };
                members.push((caller, self.subscription(member)));
            }
        }
        Joined {
            member_id: id.to_owned(),
            generation: self.generation,
            protocol_type: self.protocol_type.clone(),
            protocol: self.protocol.clone(),
            members,
            leader,
            skip_assignment: false,
        }
    }
}
