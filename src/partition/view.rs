//! An image of the metadata together with the local partitions that match it.

use std::sync::Arc;

use imbl::OrdMap;

use super::leader::Leadership;
use super::{Partition, PartitionError, Role, Traffic};
use crate::base::types::{BrokerId, LeaderEpoch, Offset, PartitionId, TopicId};
use crate::cluster::metadata::{Image, PartitionState, Topic};

pub(super) type Followed = OrdMap<PartitionId, Partition>;

/// Requests work on one view throughout, and it names no topic before that topic can be served.
#[derive(Clone, Default)]
pub(crate) struct View {
    pub(crate) image: Arc<Image>,
    /// How many topics this broker has seen deleted since it started.
    pub(crate) deleted_topics: u64,
    pub(crate) isr_counters: IsrCounters,
    pub(crate) traffic: OrdMap<TopicId, Arc<Traffic>>,
    pub(super) partitions: OrdMap<TopicId, Arc<[Result<Partition, PartitionError>]>>,
    /// The partitions that this broker leads, and that have other replicas.
    pub(super) with_followers: OrdMap<PartitionId, Arc<Leadership>>,
    /// The partitions that it follows, by their leader.
    pub(super) following: OrdMap<BrokerId, Followed>,
}

/// The changes since this broker started, in the partitions that it led after them.
#[derive(Clone, Copy, Default)]
pub(crate) struct IsrCounters {
    pub(crate) isr_shrinks: usize,
    pub(crate) isr_expansions: usize,
    pub(crate) leader_changes: usize,
}

impl IsrCounters {
    pub(super) fn note(&mut self, before: &PartitionState, after: &PartitionState) {
        self.isr_shrinks += before.isr.iter().filter(|id| !after.isr.contains(id)).count();
        self.isr_expansions += after.isr.iter().filter(|id| !before.isr.contains(id)).count();
        self.leader_changes += usize::from(before.leader != after.leader);
    }
}

/// Older requests name a topic, and newer ones give its id (KIP-516).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TopicRef {
    Name(Arc<str>),
    Id(TopicId),
}

impl TopicRef {
    pub(crate) fn find_in<'a>(&self, image: &'a Image) -> Result<&'a Arc<Topic>, PartitionError> {
        match self {
            Self::Name(name) => image.topic(name).ok_or(PartitionError::Unknown),
            Self::Id(id) => image.topics.get(id).ok_or(PartitionError::UnknownTopicId),
        }
    }

    /// The name that ACLs go by. A topic need not exist to have one.
    pub(crate) fn name_in<'a>(&'a self, image: &'a Image) -> Result<&'a str, PartitionError> {
        match self {
            Self::Name(name) => Ok(name),
            Self::Id(_) => Ok(&self.find_in(image)?.name),
        }
    }
}

impl View {
    pub(crate) fn topic(&self, topic: &TopicRef) -> Result<&Arc<Topic>, PartitionError> {
        topic.find_in(&self.image)
    }

    /// A partition that this broker leads.
    pub(crate) fn partition(
        &self,
        topic: &Topic,
        index: i32,
    ) -> Result<&Partition, PartitionError> {
        self.replica(topic, index)?.as_leader()
    }

    /// A partition that this broker leads or follows.
    pub(crate) fn replica(&self, topic: &Topic, index: i32) -> Result<&Partition, PartitionError> {
        let slot = self.slot(PartitionId { topic: topic.id, index });
        slot.ok_or(PartitionError::Unknown)?.as_ref().map_err(|&error| error)
    }

    pub(super) fn slot(&self, id: PartitionId) -> Option<&Result<Partition, PartitionError>> {
        self.partitions.get(&id.topic)?.get(usize::try_from(id.index).ok()?)
    }

    pub(super) fn led(&self) -> impl Iterator<Item = &Partition> {
        let replicas = self.partitions.values().flat_map(|slots| slots.iter().flatten());
        replicas.filter(|partition| partition.as_leader().is_ok())
    }

    /// Where this broker's replica ends.
    pub(crate) fn log_end(&self, id: PartitionId) -> Option<Offset> {
        Some(self.slot(id)?.as_ref().ok()?.log.log_end_offset())
    }

    /// A partition that this broker leads, for a client that knows of the leader epoch `known`.
    pub(crate) fn named_partition(
        &self,
        topic: &str,
        index: i32,
        known: Option<LeaderEpoch>,
    ) -> Result<&Partition, PartitionError> {
        let topic = self.image.topic(topic).ok_or(PartitionError::Unknown)?;
        self.replica(topic, index)?.check_epoch(known)?.as_leader()
    }
}

impl Partition {
    pub(crate) fn as_leader(&self) -> Result<&Self, PartitionError> {
        matches!(self.role, Role::Leader(_)).then_some(self).ok_or(PartitionError::NotLeader)
    }
}
