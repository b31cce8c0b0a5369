//! Adds and removes the members of a Streams group, and keeps its epoch and its target up to date.

use std::sync::Arc;

use super::{EpochBasis, Layout, StreamsChange, StreamsMember, Topology};
use crate::coordinator::group::classic::ClassicState;
use crate::coordinator::group::modern::{FIRST_EPOCH, GroupEpoch, hash_topics};
use crate::coordinator::group::record::Record;
use crate::coordinator::group::{GroupError, GroupKind, Groups, Step};

fn tombstones(member_id: &str) -> [StreamsChange; 3] {
    use StreamsChange::{CurrentAssignment, Member, Target};
    let id = || member_id.to_owned();
    [CurrentAssignment(id(), None), Target(id(), None), Member(id(), None)]
}

impl Groups {
    /// An application can change from the classic protocol once all its instances have stopped.
    pub(super) fn check_streams_creation(&self, id: &str) -> Result<(), GroupError> {
        self.refuse_share_group(id)?;
        match self.groups.get(id).map(|group| &group.kind) {
            None => self.check_group_limit(id),
            Some(GroupKind::Classic(group))
                if group.members.is_empty() && group.state == ClassicState::Empty =>
            {
                Ok(())
            }
            Some(_) => Err(GroupError::NotStreamsGroup),
        }
    }

    /// Replaces any empty classic group, and keeps its offsets.
    pub(super) fn create_streams_group(&mut self, step: &mut Step, id: &str, topology: Topology) {
        if self.find_classic_group(id).is_some() {
            step.records.push(Record::GroupMetadata { group: id.to_owned(), metadata: None });
        }
        let epoch = GroupEpoch { number: FIRST_EPOCH, ..GroupEpoch::default() };
        let changes = [
            StreamsChange::Topology(Some(topology)),
            StreamsChange::TargetEpoch(Some(FIRST_EPOCH)),
            StreamsChange::Epoch(Some((epoch, EpochBasis::default()))),
        ];
        self.write_streams(step, id, changes);
    }

    /// Stores `member` in the place of `former_id`. Returns whether that calls for a new target.
    pub(super) fn put_streams_member(
        &mut self,
        step: &mut Step,
        id: &str,
        (former_id, member_id): (Option<&str>, &str),
        member: StreamsMember,
    ) -> bool {
        let group = self.streams_group(id);
        let former = former_id.map(|former_id| &group.members[former_id]);
        if former_id == Some(member_id) && former == Some(&member) {
            return false;
        }
        // A static member that restarts keeps its tasks, unless the assignor would see a change.
        let is_alike = |former: &StreamsMember| {
            (former.topology_epoch, &former.rack, &former.process_id, &former.tags)
                == (member.topology_epoch, &member.rack, &member.process_id, &member.tags)
        };
        let needs_target = member.instance_id.is_none() || !former.is_some_and(is_alike);
        let mut changes = Vec::new();
        if let Some(replaced) = former_id.filter(|&former_id| former_id != member_id) {
            let current = group.current_assignment(replaced).for_successor();
            changes.extend(tombstones(replaced));
            changes.push(StreamsChange::Target(
                member_id.to_owned(),
                Some(group.target(replaced).clone()),
            ));
            changes.push(StreamsChange::CurrentAssignment(member_id.to_owned(), Some(current)));
        }
        changes.push(StreamsChange::Member(member_id.to_owned(), Some(member)));
        self.write_streams(step, id, changes);
        needs_target
    }

    /// The next heartbeat of any other member computes the new target assignment.
    pub(super) fn remove_streams_member(&mut self, step: &mut Step, id: &str, member_id: &str) {
        self.write_streams(step, id, tombstones(member_id));
        let group = self.streams_group_mut(id);
        let is_empty = group.members.is_empty();
        let epoch = group.modern.next_epoch(group.modern.topics_hash(), is_empty, step.wall_clock);
        let mut changes = vec![StreamsChange::Epoch(Some((epoch, group.basis.clone())))];
        if is_empty {
            group.shutdown_requester = None;
            changes.push(StreamsChange::TargetEpoch(Some(epoch.number)));
        }
        self.write_streams(step, id, changes);
        self.note_rebalance(step, id);
    }

    /// Bumps the group epoch if the members have changed, or the topics, or the group's settings.
    pub(super) fn update_streams_epoch(
        &mut self,
        step: &mut Step,
        id: &str,
        (topology, layout): (&Topology, &Arc<Layout>),
        members_changed: bool,
    ) {
        let fingerprint = self.fingerprint.of(&step.image);
        let group = self.streams_group(id);
        let topics_hash = match group.modern.checked_fingerprint == Some(fingerprint) {
            true => group.modern.topics_hash(),
            false => hash_topics(topology.topics().filter_map(|name| step.image.topic(name))),
        };
        let basis = EpochBasis {
            validated_topology_epoch: matches!(**layout, Layout::Ready(_))
                .then(|| topology.epoch()),
            settings: self.config.streams.assignment(step.image.group_settings.get(id)),
        };
        if members_changed || topics_hash != group.modern.topics_hash() || basis != group.basis {
            let epoch = group.modern.next_epoch(topics_hash, false, step.wall_clock);
            self.write_streams(step, id, [StreamsChange::Epoch(Some((epoch, basis)))]);
            self.note_rebalance(step, id);
        }
        let group = self.streams_group_mut(id);
        group.modern.checked_fingerprint = Some(fingerprint);
        group.layout = Some(layout.clone());
    }

    pub(super) fn update_streams_target(&mut self, step: &mut Step, id: &str, layout: &Layout) {
        let group = self.streams_group(id);
        if group.modern.target_epoch() == group.modern.epoch() {
            return;
        }
        let changed =
            group.assign(layout).into_iter().filter(|(id, target)| target != group.target(id));
        let mut changes = Vec::from_iter(
            changed.map(|(id, target)| StreamsChange::Target(id.clone(), Some(target))),
        );
        changes.push(StreamsChange::TargetEpoch(Some(group.modern.epoch())));
        self.write_streams(step, id, changes);
    }

    /// Renews a member's session. While it has tasks to revoke, its rebalance timeout runs too.
    pub(super) fn renew_streams_timers(&mut self, step: &Step, id: &str, member_id: &str) {
        let mut deadline =
            step.now + self.config.streams.session_timeout.of(step.image.group_settings.get(id));
        let group = self.streams_group_mut(id);
        group.modern.timers.renew_session(member_id, deadline);
        if !group.current_assignment(member_id).pending_revocation.is_empty() {
            let rebalance_deadline = step.now + group.members[member_id].rebalance_timeout;
            group.modern.timers.start_rebalance(member_id, rebalance_deadline);
            deadline = deadline.min(rebalance_deadline);
        }
        self.wake_by(id, deadline);
    }

    pub(crate) fn resume_streams_group(&mut self, step: &Step, id: &str) {
        // The members may hold any epoch that an earlier coordinator has counted to.
        self.streams_group_mut(id).endpoints_epoch = step.wall_clock.0 as i32 & i32::MAX;
        for member_id in Vec::from_iter(self.streams_group(id).members.keys().cloned()) {
            self.renew_streams_timers(step, id, &member_id);
        }
    }

    /// Removes the members that have missed a deadline, if this is a Streams group.
    pub(crate) fn expire_streams_members(&mut self, step: &mut Step, id: &str) {
        let Some(group) = self.find_streams_group(id) else { return };
        for member_id in Vec::from_iter(group.modern.timers.expired(step.now).cloned()) {
            self.remove_streams_member(step, id, &member_id);
        }
    }
}
