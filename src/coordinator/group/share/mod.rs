//! The membership of share groups (KIP-932).
//!
//! Members share partitions, so none has to give one up before another gets it. A member therefore
//! takes its target assignment in its next heartbeat (`heartbeat`, `assign`).
//!
//! Which records the group has finished is kept by the share coordinator. The group only lists the
//! partitions that have such state (`state_topics`).
//!
//! Invariant: a partition is assigned only once the share coordinator has initialized its state.

mod assign;
mod describe;
mod heartbeat;
mod state_topics;
mod timers;

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::counts::Counts;
use super::modern::{FIRST_EPOCH, GroupEpoch, ModernGroup, put_or_remove};
use super::record::Record;
use super::{GroupError, Groups, Partitions, Step};
pub(crate) use describe::ShareDescription;
pub(crate) use heartbeat::{ShareHeartbeat, ShareHeartbeatResult};
pub(crate) use state_topics::{
    Initialization, StateDeletion, StateTopic, StateTopics, TopicStates,
};

/// The id is repeated in the key of each partition's state.
const MAX_ID_BYTES: usize = 1024;

/// The share groups of one partition of `__consumer_offsets`.
#[derive(Default)]
pub(super) struct ShareGroups {
    groups: BTreeMap<String, ShareGroup>,
    /// When to look for expired members of each group, earliest first.
    wakeups: BTreeSet<(Instant, String)>,
    /// The highest state epoch of any group here, including those deleted since the log was loaded.
    last_state_epoch: i32,
}

#[derive(Default)]
struct ShareGroup {
    modern: ModernGroup<Partitions>,
    /// By member id.
    members: BTreeMap<String, ShareMember>,
    /// By member id.
    assignments: BTreeMap<String, ShareAssignment>,
    /// The names of the topics that the members subscribe to.
    subscribed: Counts<String>,
    state_topics: Option<StateTopics>,
    /// What heartbeats ask the share coordinator to initialize, until `state_topics` changes.
    initialization: Option<Initialization>,
    /// This group's entry in [`ShareGroups::wakeups`].
    wakeup: Option<Instant>,
}

/// One record of a share group: the new value of one key. `None` is a tombstone. The string is a
/// member id.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ShareChange {
    Epoch(Option<GroupEpoch>),
    TargetEpoch(Option<i32>),
    Member(String, Option<ShareMember>),
    Target(String, Option<Partitions>),
    Assignment(String, Option<ShareAssignment>),
    StateTopics(Option<StateTopics>),
}

/// What a member says about itself in its heartbeats.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ShareMember {
    pub(crate) rack: Option<String>,
    pub(crate) client_id: String,
    pub(crate) client_host: String,
    pub(crate) topics: BTreeSet<String>,
}

/// What a member was last told.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ShareAssignment {
    /// The member epoch.
    pub(crate) epoch: i32,
    /// The member still sends this epoch if the last reply to it was lost.
    pub(crate) previous_epoch: i32,
    pub(crate) partitions: Partitions,
}

impl ShareGroups {
    pub(super) fn len(&self) -> usize {
        self.groups.len()
    }

    pub(super) fn contains(&self, id: &str) -> bool {
        self.groups.contains_key(id)
    }

    pub(super) fn apply(&mut self, id: String, change: ShareChange) {
        let group = self.groups.entry(id.clone()).or_default();
        group.apply(change);
        self.last_state_epoch = self.last_state_epoch.max(group.state_topics().state_epoch);
        if group.is_blank() {
            self.set_wakeup(&id, None);
            self.groups.remove(&id);
        }
    }

    /// Everything that is stored or derived from it, to compare live groups with loaded ones.
    #[cfg(test)]
    pub(super) fn durable(&self) -> impl PartialEq + std::fmt::Debug {
        Vec::from_iter(self.groups.iter().map(|(id, group)| {
            let ShareGroup { modern, members, assignments, subscribed, state_topics, .. } = group;
            (id, modern.durable(), members, assignments, subscribed, state_topics)
        }))
    }
}

impl ShareGroup {
    fn apply(&mut self, change: ShareChange) {
        match change {
            ShareChange::Epoch(epoch) => self.modern.apply_epoch(epoch),
            ShareChange::TargetEpoch(epoch) => self.modern.apply_target_epoch(epoch),
            ShareChange::Target(id, target) => self.modern.apply_target(id, target),
            ShareChange::Member(id, member) => self.apply_member(id, member),
            ShareChange::Assignment(id, assignment) => {
                put_or_remove(&mut self.assignments, id, assignment);
            }
            ShareChange::StateTopics(topics) => {
                self.state_topics = topics;
                self.initialization = None;
                self.modern.checked_fingerprint = None;
            }
        }
    }

    fn apply_member(&mut self, id: String, member: Option<ShareMember>) {
        match &member {
            Some(member) => member.topics.iter().for_each(|topic| self.subscribed.add(topic)),
            None => self.modern.timers.remove(&id),
        }
        for topic in put_or_remove(&mut self.members, id, member).iter().flat_map(|it| &it.topics) {
            self.subscribed.subtract(topic);
        }
    }

    /// Whether none of the group's record keys has a value.
    fn is_blank(&self) -> bool {
        self.modern.is_blank()
            && self.members.is_empty()
            && self.assignments.is_empty()
            && self.state_topics.is_none()
    }

    fn assignment(&self, member_id: &str) -> &ShareAssignment {
        static NEW: ShareAssignment =
            ShareAssignment { epoch: 0, previous_epoch: 0, partitions: Partitions::new() };
        self.assignments.get(member_id).unwrap_or(&NEW)
    }

    fn check_empty(&self) -> Result<(), GroupError> {
        if self.members.is_empty() { Ok(()) } else { Err(GroupError::GroupNotEmpty) }
    }
}

impl Groups {
    pub(super) fn refuse_share_group(&self, id: &str) -> Result<(), GroupError> {
        if self.share.contains(id) { Err(GroupError::IsShareGroup) } else { Ok(()) }
    }

    fn find_share_group(&self, id: &str) -> Result<&ShareGroup, GroupError> {
        match self.share.groups.get(id) {
            Some(group) => Ok(group),
            None if id.is_empty() => Err(GroupError::InvalidGroupId),
            None if self.groups.contains_key(id) => Err(GroupError::NotShareGroup),
            None => Err(GroupError::GroupNotFound),
        }
    }

    /// A share group that this step has already found or created.
    fn share_group(&self, id: &str) -> &ShareGroup {
        self.share.groups.get(id).expect("the step has checked that the group exists")
    }

    fn share_group_mut(&mut self, id: &str) -> &mut ShareGroup {
        self.share.groups.get_mut(id).expect("the step has checked that the group exists")
    }

    fn create_share_group_if_missing(
        &mut self,
        step: &mut Step,
        id: &str,
    ) -> Result<(), GroupError> {
        match self.find_share_group(id) {
            Err(GroupError::GroupNotFound) if id.len() > MAX_ID_BYTES => {
                Err(GroupError::ShareIdTooLong)
            }
            Err(GroupError::GroupNotFound) => {
                self.check_group_limit(id)?;
                let epoch = GroupEpoch { number: FIRST_EPOCH, ..GroupEpoch::default() };
                let target_epoch = ShareChange::TargetEpoch(Some(FIRST_EPOCH));
                self.write_share(step, id, [ShareChange::Epoch(Some(epoch)), target_epoch]);
                Ok(())
            }
            found => found.map(drop),
        }
    }

    /// The last step of DeleteGroups, once the share coordinator has deleted the group's state.
    pub(super) fn delete_share_group(
        &mut self,
        step: &mut Step,
        id: &str,
    ) -> Result<(), GroupError> {
        let group = self.find_share_group(id)?;
        group.check_empty()?;
        // A member may have come and gone since, and left new state behind.
        if !group.state_topics().is_empty() {
            return Err(GroupError::GroupNotEmpty);
        }
        let tombstones = [
            ShareChange::StateTopics(None),
            ShareChange::TargetEpoch(None),
            ShareChange::Epoch(None),
        ];
        self.write_share(step, id, tombstones);
        Ok(())
    }

    /// Makes records of the changes and applies them, so that the rest of the step sees them.
    fn write_share(
        &mut self,
        step: &mut Step,
        id: &str,
        changes: impl IntoIterator<Item = ShareChange>,
    ) {
        let record = |change| Record::Share { group: id.to_owned(), change };
        step.records.extend(changes.into_iter().map(record));
        step.apply_to(self);
    }
}
