//! Serves members that use the classic protocol inside a consumer group, during a migration.
//!
//! Such a member's generation is its member epoch, and it is never the leader. Each JoinGroup moves
//! it one step towards its target, and SyncGroup fetches the resulting assignment. Heartbeat
//! answers REBALANCE_IN_PROGRESS when it should join again for the next step.

use bytes::Bytes;

use super::{ClassicMemberMetadata, ConsumerGroup, Member, MemberState, Partitions};
use crate::cluster::metadata::Image;
use crate::coordinator::group::embedded::{self, CONSUMER};
use crate::coordinator::group::{
    GroupError, Groups, JoinRequest, Joined, MemberIdentity, Step, SyncRequest, Synced,
};

impl ClassicMemberMetadata {
    fn supports(&self, protocol: &str) -> bool {
        self.protocols.iter().any(|(name, _)| name == protocol)
    }

    /// Encodes `partitions` as a SyncGroup assignment, in a version that this member can read.
    pub(crate) fn assignment(&self, image: &Image, partitions: &Partitions) -> Bytes {
        let metadata = self.protocols.first().map(|(_, metadata)| metadata.clone());
        embedded::assignment(image, &metadata.unwrap_or_default(), partitions)
    }
}

impl Groups {
    pub(crate) fn join_consumer_group(
        &mut self,
        step: &mut Step,
        request: JoinRequest,
    ) -> Result<Joined, GroupError> {
        let JoinRequest { group: id, caller, .. } = &request;
        let config = &self.config.consumer;
        let group = self.consumer_group(id);
        let is_first_join = caller.member_id.is_empty();
        let member_id = if is_first_join { &request.fresh_id } else { &caller.member_id };
        let former_id = match &caller.instance_id {
            Some(instance) if is_first_join => group.static_member(instance),
            Some(_) => {
                group.member(caller)?;
                Some(member_id.as_str())
            }
            None => group.members.contains_key(member_id).then_some(member_id.as_str()),
        };
        let former = former_id.map(|former_id| &group.members[former_id]);
        let was_classic = former.is_some_and(Member::uses_classic_protocol);
        let may_mix = config.may_upgrade || config.may_downgrade;
        if !(may_mix || was_classic) || !group.shares_a_protocol(&request) {
            return Err(GroupError::InconsistentProtocol);
        }
        if is_first_join && caller.instance_id.is_none() && request.can_rejoin_with_id {
            return Err(GroupError::MemberIdRequired(member_id.clone()));
        }
        let (first_protocol, metadata) = &request.protocols[0];
        let subscription = embedded::subscription(&step.image, metadata)
            .ok_or(GroupError::InconsistentProtocol)?;
        let member = Member {
            instance_id: caller
                .instance_id
                .clone()
                .or(former.and_then(|it| it.instance_id.clone())),
            rack: subscription.rack,
            client_id: request.client_id.clone(),
            client_host: request.client_host.clone(),
            topics: subscription.topics.into(),
            rebalance_timeout: request.rebalance_timeout,
            classic: Some(ClassicMemberMetadata {
                session_timeout: request.session_timeout.unwrap_or_default(),
                protocols: request.protocols.clone(),
            }),
            ..Member::default()
        };
        group.check_group_size(config, id, former_id, member_id, &member)?;

        let replaces_a_consumer = former.is_some() && !was_classic;
        self.put_member(step, id, former_id.map(str::to_owned).as_deref(), member_id, member);
        self.reconcile(step, id, member_id, Some(&subscription.owned));
        self.stop_rebalance_timer(id, member_id);
        self.start_rebalance_timer(step, id, member_id);
        let mut generation = self.consumer_group(id).current_assignment(member_id).epoch;
        let mut protocol = Some(first_protocol.clone());
        // The member that was replaced may have been the last one on the consumer protocol.
        if replaces_a_consumer && self.try_downgrade(step, id) {
            let classic = self.get_or_create_classic(id);
            generation = classic.generation;
            protocol = classic.protocol.clone();
        }
        Ok(Joined {
            member_id: member_id.clone(),
            generation,
            protocol_type: Some(CONSUMER.to_owned()),
            protocol,
            leader: String::new(),
            skip_assignment: false,
            members: Vec::new(),
        })
    }

    pub(crate) fn sync_consumer_group(
        &mut self,
        step: &Step,
        request: SyncRequest,
    ) -> Result<Synced, GroupError> {
        let SyncRequest { group: id, caller, generation, protocol_type, protocol, .. } = request;
        let group = self.consumer_group(&id);
        let classic = group.current_classic_member(&caller, generation)?;
        if protocol_type.as_deref().is_some_and(|sent| sent != CONSUMER)
            || protocol.as_deref().is_some_and(|sent| !classic.supports(sent))
        {
            return Err(GroupError::InconsistentProtocol);
        }
        // A member that is behind the target must join again, unless it has partitions to revoke:
        // it learns which from this reply.
        let current = group.current_assignment(&caller.member_id);
        if current.epoch < group.modern.target_epoch() && current.state != MemberState::Unrevoked {
            return Err(GroupError::RebalanceInProgress);
        }
        let assignment =
            classic.assignment(&step.image, &current.assigned.keys().copied().collect());
        self.renew_session(step, &id, &caller.member_id);
        self.stop_rebalance_timer(&id, &caller.member_id);
        Ok(Synced { protocol_type, protocol, assignment })
    }

    pub(crate) fn classic_heartbeat_to_consumer_group(
        &mut self,
        step: &mut Step,
        id: &str,
        caller: &MemberIdentity,
        generation: i32,
    ) -> Result<(), GroupError> {
        let member_id = &caller.member_id;
        self.consumer_group(id).current_classic_member(caller, generation)?;
        self.renew_session(step, id, member_id);
        // If all members are classic ones, no other request would notice a new partition.
        self.update_epoch(step, id, false);
        let group = self.consumer_group(id);
        let must_join = match group.current_assignment(member_id).state {
            _ if generation < group.modern.epoch() => true,
            MemberState::Stable => false,
            MemberState::Unrevoked => true,
            MemberState::Unreleased => !group.has_unreleased_partitions(member_id),
        };
        if must_join {
            self.start_rebalance_timer(step, id, member_id);
            return Err(GroupError::RebalanceInProgress);
        }
        Ok(())
    }
}

impl ConsumerGroup {
    /// Whether the joining member has a protocol in common with all classic members. Without one,
    /// the group could not be downgraded to a classic group again.
    fn shares_a_protocol(&self, request: &JoinRequest) -> bool {
        let is_shared =
            |name: &String| self.totals.classic_protocols.of(name) == self.totals.classic_members;
        request.protocol_type == CONSUMER
            && request.protocols.iter().any(|(name, _)| is_shared(name))
    }

    fn current_classic_member(
        &self,
        caller: &MemberIdentity,
        generation: i32,
    ) -> Result<&ClassicMemberMetadata, GroupError> {
        let classic = self.member(caller)?.classic.as_ref().ok_or(GroupError::UnknownMember)?;
        self.check_epoch(&caller.member_id, generation)?;
        Ok(classic)
    }
}
