//! A metadata image together with the local replicas that match it. The manager publishes a new
//! view for each image, and requests look up their partitions in it without a lock.

use std::sync::Arc;

use imbl::OrdMap;
use tokio::sync::watch;

use super::leadership::Leadership;
use super::replica::{Partition, PartitionError, Traffic};
use crate::base::types::{BrokerId, LeaderEpoch, Offset, PartitionId, TopicId};
use crate::cluster::metadata::{Image, PartitionState, Topic};

/// The partitions that this broker follows from one leader.
pub(super) type FollowedPartitions = OrdMap<PartitionId, Partition>;

/// The channel on which the manager publishes each new view.
pub(super) type Views = watch::Receiver<Arc<View>>;

/// An immutable snapshot, which a request keeps using throughout. Invariant: a view shows a topic
/// only once this broker's replicas of it have their logs and roles.
#[derive(Clone, Default)]
pub(crate) struct View {
    pub(crate) image: Arc<Image>,
    /// How many topics this broker has seen deleted since it started.
    pub(crate) deleted_topics: u64,
    pub(crate) isr_counters: IsrCounters,
    pub(crate) traffic: OrdMap<TopicId, Arc<Traffic>>,
    /// One slot for each partition of each topic, by index. A partition without a usable replica on
    /// this broker holds the error that requests for it get.
    pub(super) partitions: OrdMap<TopicId, Arc<[Result<Partition, PartitionError>]>>,
    /// The partitions that this broker leads, and that have other replicas.
    pub(super) led_with_followers: OrdMap<PartitionId, Arc<Leadership>>,
    /// The partitions that this broker follows, by their leader.
    pub(super) followed_by_leader: OrdMap<BrokerId, FollowedPartitions>,
}

/// Counts ISR and leader changes since this broker started. Each change is counted by the broker
/// that leads the partition after it.
#[derive(Clone, Copy, Default)]
pub(crate) struct IsrCounters {
    pub(crate) isr_shrinks: usize,
    pub(crate) isr_expansions: usize,
    pub(crate) leader_changes: usize,
}

impl IsrCounters {
    pub(super) fn record_change(&mut self, before: &PartitionState, after: &PartitionState) {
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

    /// The name that ACLs are checked against. A topic that is given by name need not exist.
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
        match self.slot(PartitionId { topic: topic.id, index }) {
            Some(Ok(partition)) => Ok(partition),
            Some(Err(error)) => Err(*error),
            None => Err(PartitionError::Unknown),
        }
    }

    pub(super) fn slot(&self, id: PartitionId) -> Option<&Result<Partition, PartitionError>> {
        self.partitions.get(&id.topic)?.get(usize::try_from(id.index).ok()?)
    }

    pub(super) fn led_partitions(&self) -> impl Iterator<Item = &Partition> {
        let replicas = self.partitions.values().flat_map(|slots| slots.iter().flatten());
        replicas.filter(|partition| partition.as_leader().is_ok())
    }

    /// The same, each with its topic and its index.
    pub(crate) fn led_with_topics(&self) -> impl Iterator<Item = (&Topic, i32, &Partition)> {
        self.led_partitions().filter_map(|partition| {
            let id = partition.log.partition();
            Some((&**self.image.topics.get(&id.topic)?, id.index, partition))
        })
    }

    /// The head offset of this broker's replica, whatever its role.
    pub(crate) fn log_end(&self, id: PartitionId) -> Option<Offset> {
        Some(self.slot(id)?.as_ref().ok()?.log.head_offset())
    }

    /// A partition that this broker leads, by topic name. If the client has sent the leader epoch
    /// that it takes to be current, that must match.
    pub(crate) fn leader_by_name(
        &self,
        topic: &str,
        index: i32,
        current_leader_epoch: Option<LeaderEpoch>,
    ) -> Result<&Partition, PartitionError> {
        let topic = self.image.topic(topic).ok_or(PartitionError::Unknown)?;
        let replica = self.replica(topic, index)?;
        replica.check_epoch(current_leader_epoch)?;
        replica.as_leader()
    }
}

/// Tells its owner of each new view. Reading the latest view takes a lock that the whole broker
/// shares, while asking here whether there is a new one takes none.
pub(crate) struct ViewWatch(Views);

impl ViewWatch {
    pub(super) fn new(mut views: Views) -> Self {
        views.mark_changed();
        Self(views)
    }

    /// Waits for a view that no earlier call has returned. `None` means that the broker is stopping.
    pub(crate) async fn next(&mut self) -> Option<Arc<View>> {
        self.0.changed().await.ok()?;
        Some(self.0.borrow_and_update().clone())
    }

    /// The latest view, unless an earlier call has returned it.
    pub(crate) fn new_view(&mut self) -> Option<Arc<View>> {
        // Once the manager has stopped, the channel no longer says whether its last view is new.
        self.0.has_changed().unwrap_or(true).then(|| self.0.borrow_and_update().clone())
    }
}

/// Waits for a view whose image has `version` or a later one. `None` means that the broker is
/// stopping.
pub(super) async fn wait_for_version(views: &Views, version: u64) -> Option<Arc<View>> {
    let mut views = views.clone();
    let view = views.wait_for(|view| view.image.version >= version).await.ok()?;
    Some(view.clone())
}
