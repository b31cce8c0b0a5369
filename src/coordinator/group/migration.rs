//! Upgrades a classic group to the consumer protocol, and downgrades it again, while its members
//! keep running (`group.consumer.migration.policy`).
//!
//! Invariant: every partition that a member may still own before the conversion is recorded as its
//! own after it. So the conversion never gives a partition a second owner.

use super::classic::{self, ClassicGroup, ClassicState, Profile};
use super::consumer::{
    Change, ClassicMemberMetadata, ConsumerGroup, CurrentAssignment, Member, MemberState,
};
use super::embedded::{self, CONSUMER};
use super::modern::{FIRST_EPOCH, GroupEpoch};
use super::record::Record;
use super::{GroupError, Groups, Step};
use crate::cluster::metadata::Image;

impl Groups {
    /// The records that would create a consumer group with this id, taking over the members of a
    /// classic group if there is one. Nothing changes until [`Self::upgrade`].
    pub(super) fn plan_upgrade(&self, image: &Image, id: &str) -> Result<Vec<Change>, GroupError> {
        self.refuse_share_group(id)?;
        if self.find_streams_group(id).is_some() {
            return Err(GroupError::CannotUpgrade("it is a Streams group"));
        }
        self.check_group_limit(id)?;
        let classic = self.find_classic_group(id);
        let Some(group) = classic.filter(|group| !group.members.is_empty()) else {
            return Ok(epochs(FIRST_EPOCH, 0).into());
        };
        let refuse = |reason| Err(GroupError::CannotUpgrade(reason));
        if !self.config.consumer.may_upgrade {
            return refuse("group.consumer.migration.policy forbids it");
        }
        if !group.has_consumers() {
            return refuse("its members are not consumers");
        }
        if group.members.len() > self.config.consumer.max_members {
            return refuse("it has more members than group.consumer.max.size");
        }
        let mut changes = Vec::new();
        for (member_id, member) in group.members.iter() {
            let Some(own) = to_consumer_member(image, group, member_id, member) else {
                return refuse("a member's metadata is malformed, or is for a custom assignor");
            };
            changes.extend(own);
        }
        // The classic assignment stays as the target only if it covers every partition. Otherwise a
        // hash of 0 makes the topics look changed, which bumps the epoch and computes a new target.
        let planned = ConsumerGroup::from_changes(changes.clone());
        let is_complete = group.state == ClassicState::Stable && planned.targets_cover_all(image);
        let hash = if is_complete { planned.topics_hash(image) } else { 0 };
        changes.extend(epochs(group.generation.max(FIRST_EPOCH), hash));
        Ok(changes)
    }

    /// Replaces the classic group, if any, by the planned consumer group.
    pub(super) fn upgrade(&mut self, step: &mut Step, id: &str, plan: Vec<Change>) {
        if let Some(group) = self.find_classic_group_mut(id) {
            group.members.fail_waiting_requests(step, &GroupError::RebalanceInProgress);
            step.records.push(Record::GroupMetadata { group: id.to_owned(), metadata: None });
        }
        self.write(step, id, plan);
        self.start_member_timers(step, id);
    }

    /// Converts the group to a classic one if all its members use that protocol. Returns whether it
    /// did.
    pub(super) fn try_downgrade(&mut self, step: &mut Step, id: &str) -> bool {
        let Some(group) = self.find_consumer_group(id) else { return false };
        if !self.config.consumer.may_downgrade
            || !(1..=self.config.max_members).contains(&group.members.len())
            || !group.has_only_classic_members()
        {
            return false;
        }
        let members = group.members.iter().map(|(member_id, member)| {
            Some((
                member_id.clone(),
                to_classic_member(&step.image, member, group.current_assignment(member_id))?,
            ))
        });
        let Some(members) = members.collect() else { return false };
        // The new group has no leader, so it rebalances at once, and also after a reload.
        let mut classic = ClassicGroup {
            generation: group.modern.epoch(),
            protocol_type: Some(CONSUMER.to_owned()),
            members,
            ..ClassicGroup::new(id.to_owned())
        };
        classic.protocol = classic.select_protocol();
        self.end_consumer_group(step, id);
        step.records.push(classic.to_record(step, |_, member| member.assignment.clone()));
        step.apply_to(self);
        self.get_or_create_classic(id).start_timers(step);
        self.schedule_wakeup(id);
        true
    }

    /// Deletes the consumer group with this id, if there is one. Its offsets stay.
    pub(super) fn end_consumer_group(&mut self, step: &mut Step, id: &str) {
        if let Some(group) = self.find_consumer_group(id) {
            self.write(step, id, group.tombstones().collect());
        }
    }
}

fn epochs(number: i32, topics_hash: i64) -> [Change; 2] {
    let epoch = GroupEpoch { number, topics_hash, emptied_at: None };
    [Change::Epoch(Some(epoch)), Change::TargetEpoch(Some(number))]
}

/// The three records of a classic member in a consumer group. `None` if its subscription or its
/// assignment cannot be converted.
fn to_consumer_member(
    image: &Image,
    group: &ClassicGroup,
    id: &str,
    member: &classic::Member,
) -> Option<[Change; 3]> {
    let chosen = group.protocol.as_deref().and_then(|protocol| member.metadata(protocol));
    let metadata = chosen.or(member.protocols().first().map(|(_, metadata)| metadata))?;
    let subscription = embedded::subscription(image, metadata)?;
    let assigned = embedded::assigned(image, &member.assignment)?;
    // A cooperative member may still own partitions that are no longer assigned to it. It revokes
    // those before it joins again (KIP-429).
    let pending_revocation = &subscription.owned - &assigned;
    let epoch = group.generation;
    let current = CurrentAssignment {
        epoch,
        previous_epoch: epoch,
        state: if pending_revocation.is_empty() {
            MemberState::Stable
        } else {
            MemberState::Unrevoked
        },
        assigned: assigned.iter().map(|&partition| (partition, epoch)).collect(),
        pending_revocation: pending_revocation
            .iter()
            .map(|&partition| (partition, epoch))
            .collect(),
    };
    let Profile { instance_id, client_id, client_host, session_timeout, rebalance_timeout } =
        member.profile.clone();
    let classic = Member {
        instance_id,
        rack: subscription.rack,
        client_id,
        client_host,
        topics: subscription.topics.into(),
        rebalance_timeout,
        classic: Some(ClassicMemberMetadata {
            session_timeout,
            protocols: member.protocols().clone(),
        }),
        ..Member::default()
    };
    Some([
        Change::Member(id.to_owned(), Some(classic)),
        Change::Target(id.to_owned(), Some(assigned)),
        Change::CurrentAssignment(id.to_owned(), Some(current)),
    ])
}

/// `None` if the member uses the consumer protocol.
fn to_classic_member(
    image: &Image,
    member: &Member,
    current: &CurrentAssignment,
) -> Option<classic::Member> {
    let classic = member.classic.as_ref()?;
    let assignment = classic.assignment(image, &current.owned().collect());
    let profile = Profile {
        instance_id: member.instance_id.clone(),
        client_id: member.client_id.clone(),
        client_host: member.client_host.clone(),
        session_timeout: classic.session_timeout,
        rebalance_timeout: member.rebalance_timeout,
    };
    Some(classic::Member::new(profile, classic.protocols.clone(), assignment))
}
