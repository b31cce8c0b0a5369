//! An image of the metadata together with the local partitions that match it.

use std::sync::Arc;

use imbl::OrdMap;

use super::{Partition, PartitionError};
use crate::metadata::{Image, Topic};
use crate::types::TopicId;

/// Requests work on one view throughout, and it names no topic before that topic can be served.
#[derive(Clone, Default)]
pub(crate) struct View {
    pub(crate) image: Arc<Image>,
    /// How many topics this broker has seen deleted since it started.
    pub(super) deleted_topics: u64,
    pub(super) partitions: OrdMap<TopicId, Arc<[Result<Partition, PartitionError>]>>,
}

/// Older requests name a topic, and newer ones give its id (KIP-516).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TopicRef {
    Name(Arc<str>),
    Id(TopicId),
}

impl View {
    pub(crate) fn topic(&self, topic: &TopicRef) -> Result<&Arc<Topic>, PartitionError> {
        match topic {
            TopicRef::Name(name) => self.image.topic(name).ok_or(PartitionError::Unknown),
            TopicRef::Id(id) => self.image.topics.get(id).ok_or(PartitionError::UnknownTopicId),
        }
    }

    pub(crate) fn partition(
        &self,
        topic: &Topic,
        index: i32,
    ) -> Result<&Partition, PartitionError> {
        let partition =
            self.partitions.get(&topic.id).and_then(|all| all.get(usize::try_from(index).ok()?));
        partition.ok_or(PartitionError::Unknown)?.as_ref().map_err(|&error| error)
    }

    pub(crate) fn named_partition(
        &self,
        topic: &str,
        index: i32,
    ) -> Result<&Partition, PartitionError> {
        self.partition(self.image.topic(topic).ok_or(PartitionError::Unknown)?, index)
    }
}
