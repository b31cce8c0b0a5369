//! Which partitions of a share group have state at the share coordinator.
//!
//! The two coordinators cannot write in one step. So the group first records what is about to
//! happen, a handler then calls the share coordinator, and the group records that it is done. If
//! the handler fails in between, the next heartbeat or deletion does the work again.
//!
//! Each initialization has a *state epoch* above all earlier ones. With it the share coordinator
//! ignores a delayed call, and fences a leader that still has the former state.

use std::collections::{BTreeMap, BTreeSet};

use super::{ShareChange, ShareGroup};
use crate::base::types::{Offset, PartitionId, Timestamp, TopicId};
use crate::coordinator::group::{GroupError, Groups, Partitions, Step};

/// State epochs are at least the seconds since this time, the start of 2026. They then also rise
/// when a group is deleted, its coordinator moves, and a group of the same id is created.
const EPOCHS_COUNT_FROM: Timestamp = Timestamp(1_767_225_600_000);

pub(crate) type TopicStates = BTreeMap<TopicId, StateTopic>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StateTopics {
    pub(crate) initializing: TopicStates,
    pub(crate) initialized: TopicStates,
    /// Each with its name.
    pub(crate) deleting: BTreeMap<TopicId, String>,
    /// The latest state epoch that the group has given out.
    pub(crate) state_epoch: i32,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StateTopic {
    pub(crate) name: String,
    pub(crate) indexes: BTreeSet<i32>,
}

/// State that the share coordinator must create or replace.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Initialization {
    pub(crate) state_epoch: i32,
    /// `None` leaves the start offset to `share.auto.offset.reset`.
    pub(crate) start_offsets: BTreeMap<PartitionId, Option<Offset>>,
}

/// State that the share coordinator must delete, unless it is of a later epoch.
#[derive(Debug)]
pub(crate) struct StateDeletion {
    pub(crate) state_epoch: i32,
    pub(crate) topics: BTreeSet<TopicId>,
}

impl StateTopic {
    pub(super) fn partitions(&self, topic: TopicId) -> impl Iterator<Item = PartitionId> {
        self.indexes.iter().map(move |&index| PartitionId { topic, index })
    }
}

fn has(states: &TopicStates, id: PartitionId) -> bool {
    states.get(&id.topic).is_some_and(|topic| topic.indexes.contains(&id.index))
}

fn insert(states: &mut TopicStates, id: PartitionId, name: &str) {
    let new = || StateTopic { name: name.to_owned(), indexes: BTreeSet::new() };
    states.entry(id.topic).or_insert_with(new).indexes.insert(id.index);
}

impl StateTopics {
    pub(super) fn is_empty(&self) -> bool {
        self.ids().next().is_none()
    }

    /// A topic may be repeated.
    fn ids(&self) -> impl Iterator<Item = &TopicId> {
        self.initializing.keys().chain(self.initialized.keys()).chain(self.deleting.keys())
    }
}

impl ShareGroup {
    pub(super) fn state_topics(&self) -> &StateTopics {
        static NONE: StateTopics = StateTopics {
            initializing: BTreeMap::new(),
            initialized: BTreeMap::new(),
            deleting: BTreeMap::new(),
            state_epoch: 0,
        };
        self.state_topics.as_ref().unwrap_or(&NONE)
    }
}

impl Groups {
    /// The partitions that have state. A group that does not exist has none.
    pub(crate) fn initialized_partitions(&self, id: &str) -> Partitions {
        let topics = self.share.groups.get(id).map(|group| &group.state_topics().initialized);
        topics.into_iter().flatten().flat_map(|(&topic, state)| state.partitions(topic)).collect()
    }

    /// Notes which subscribed partitions have no state yet, for heartbeats to hand out.
    pub(super) fn plan_initialization(&mut self, step: &mut Step, id: &str) {
        let group = self.share_group(id);
        let initialized = &group.state_topics().initialized;
        let mut start_offsets = BTreeMap::new();
        for topic in group.subscribed.keys().filter_map(|name| step.image.topic(name)) {
            // All records of a partition that was added to a topic are new to the group.
            let start_offset = initialized.contains_key(&topic.id).then_some(Offset(0));
            let missing = topic.partitions_by_id().filter(|&(id, _)| !has(initialized, id));
            start_offsets.extend(missing.map(|(id, _)| (id, start_offset)));
        }
        let planned = group.initialization.as_ref().map(|it| &it.start_offsets);
        if start_offsets.is_empty() {
            self.share_group_mut(id).initialization = None;
        } else if planned != Some(&start_offsets) {
            let initialization = self.begin_initialization(step, id, start_offsets);
            self.share_group_mut(id).initialization = Some(initialization);
        }
    }

    /// The first step of AlterShareGroupOffsets, which creates the group if need be.
    pub(crate) fn begin_share_reset(
        &mut self,
        step: &mut Step,
        id: &str,
        start_offsets: BTreeMap<PartitionId, Option<Offset>>,
    ) -> Result<Initialization, GroupError> {
        self.create_share_group_if_missing(step, id)?;
        self.share_group(id).check_empty()?;
        Ok(self.begin_initialization(step, id, start_offsets))
    }

    fn begin_initialization(
        &mut self,
        step: &mut Step,
        id: &str,
        start_offsets: BTreeMap<PartitionId, Option<Offset>>,
    ) -> Initialization {
        let seconds = step.trusted_clock.map_or(0, |now| (now.0 - EPOCHS_COUNT_FROM.0) / 1000);
        // A clock far in the future must leave room to count on.
        let by_clock = seconds.clamp(0, i64::from(i32::MAX / 2)) as i32;
        let state_epoch = self.share.last_state_epoch.saturating_add(1).max(by_clock);
        let mut topics = self.share_group(id).state_topics().clone();
        topics.state_epoch = state_epoch;
        for &partition in start_offsets.keys() {
            if let Some(topic) = step.image.topics.get(&partition.topic)
                && !has(&topics.initialized, partition)
            {
                insert(&mut topics.initializing, partition, &topic.name);
            }
        }
        self.write_state_topics(step, id, topics);
        Initialization { state_epoch, start_offsets }
    }

    /// Records that the share coordinator has done `done`. If the group has given out a later state
    /// epoch meanwhile, that may yet replace the state, so the partitions are not ready to assign.
    pub(crate) fn finish_initialization(
        &mut self,
        step: &mut Step,
        id: &str,
        done: &Initialization,
    ) -> Result<(), GroupError> {
        let mut topics = self.find_share_group(id)?.state_topics().clone();
        if topics.state_epoch != done.state_epoch {
            return Err(GroupError::RebalanceInProgress);
        }
        for &partition in done.start_offsets.keys() {
            if let Some(topic) = topics.initializing.get_mut(&partition.topic)
                && topic.indexes.remove(&partition.index)
            {
                insert(&mut topics.initialized, partition, &topic.name);
            }
        }
        topics.initializing.retain(|_, topic| !topic.indexes.is_empty());
        self.write_state_topics(step, id, topics);
        Ok(())
    }

    /// The first step of deleting the state of an empty group in the `wanted` topics, or in all.
    /// Topics in which it has none are left out of the result.
    pub(crate) fn begin_state_deletion(
        &mut self,
        step: &mut Step,
        id: &str,
        wanted: Option<BTreeSet<TopicId>>,
    ) -> Result<StateDeletion, GroupError> {
        let group = self.find_share_group(id)?;
        group.check_empty()?;
        let mut topics = group.state_topics().clone();
        let is_wanted = |topic: &&TopicId| wanted.as_ref().is_none_or(|all| all.contains(*topic));
        let doomed = BTreeSet::from_iter(topics.ids().filter(is_wanted).copied());
        for topic in &doomed {
            let states = [topics.initializing.remove(topic), topics.initialized.remove(topic)];
            topics.deleting.extend(states.into_iter().flatten().map(|it| (*topic, it.name)));
        }
        let state_epoch = topics.state_epoch;
        self.write_state_topics(step, id, topics);
        Ok(StateDeletion { state_epoch, topics: doomed })
    }

    pub(crate) fn finish_state_deletion(
        &mut self,
        step: &mut Step,
        id: &str,
        done: &StateDeletion,
    ) -> Result<(), GroupError> {
        let mut topics = self.find_share_group(id)?.state_topics().clone();
        // State of a later epoch has survived this deletion, and may await one of its own.
        if topics.state_epoch == done.state_epoch {
            topics.deleting.retain(|topic, _| !done.topics.contains(topic));
            self.write_state_topics(step, id, topics);
        }
        Ok(())
    }

    /// The share coordinator drops the state of a deleted topic by itself.
    pub(in crate::coordinator::group) fn forget_deleted_share_topics(&mut self, step: &mut Step) {
        let image = step.image.clone();
        let exists = |topic: &TopicId| image.topics.contains_key(topic);
        let stale = self.share.groups.iter().filter(|(_, it)| !it.state_topics().ids().all(exists));
        for id in Vec::from_iter(stale.map(|(id, _)| id.clone())) {
            let mut topics = self.share_group(&id).state_topics().clone();
            topics.initializing.retain(|topic, _| exists(topic));
            topics.initialized.retain(|topic, _| exists(topic));
            topics.deleting.retain(|topic, _| exists(topic));
            self.write_state_topics(step, &id, topics);
        }
    }

    fn write_state_topics(&mut self, step: &mut Step, id: &str, topics: StateTopics) {
        if *self.share_group(id).state_topics() != topics {
            self.write_share(step, id, [ShareChange::StateTopics(Some(topics))]);
        }
    }
}
