//! Creates and deletes topics, and adds partitions. The checks come in Kafka's order, so that a
//! request with several faults gets the same error.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::MetadataDelta;
use super::partitions::AssignedBy;
use super::placement::place;
use crate::base::types::{BrokerId, PartitionId, TopicId};
use crate::cluster::metadata::{BrokerState, PartitionState, Record, Topic};

const MAX_NAME_CHARS: usize = 249;
pub(crate) const MAX_PARTITIONS_PER_REQUEST: usize = 10_000;
const MAX_PARTITIONS: usize = 500_000;

pub(crate) struct NewTopic {
    pub(crate) id: TopicId,
    pub(crate) name: String,
    pub(crate) layout: Layout,
    pub(crate) settings: Vec<(String, Option<String>)>,
}

/// The two ways in which CreateTopics can describe a topic's partitions.
pub(crate) enum Layout {
    Counts {
        partitions: i32,
        replication_factor: i16,
    },
    /// The replicas of each partition, by its index.
    Assigned(Vec<(i32, Vec<BrokerId>)>),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum TopicError {
    #[error("{0}")]
    Request(&'static str),
    #[error("The topic name is invalid: {0}.")]
    Name(&'static str),
    #[error("Topic '{0}' already exists.")]
    Exists(String),
    #[error("This server does not host this topic.")]
    UnknownName,
    #[error("This server does not host this topic ID.")]
    UnknownId,
    #[error("{0}")]
    Setting(String),
    #[error("{0}")]
    BrokerSetting(String),
    #[error("The number of partitions must be larger than {0}.")]
    Partitions(usize),
    #[error(
        "The replication factor must be from 1 to {0}, the number of brokers that can take replicas."
    )]
    ReplicationFactor(usize),
    #[error("The replica assignment is invalid: {0}.")]
    Assignment(&'static str),
    #[error(
        "A request may add {MAX_PARTITIONS_PER_REQUEST} partitions, and a cluster may have {MAX_PARTITIONS}."
    )]
    TooManyPartitions,
    #[error("Topic deletion is disabled by delete.topic.enable.")]
    DeletionDisabled,
    #[error("The topic is a mirror's, and gets this from its source until it is promoted.")]
    Mirrored,
    #[error("The topic has no partition {0}.")]
    UnknownPartition(i32),
    #[error("The partition needs no election.")]
    ElectionNotNeeded,
    #[error("The preferred leader is not in sync.")]
    PreferredLeaderUnavailable,
    #[error("No replica of the partition is running.")]
    NoReplicaAvailable,
    #[error("The partition is not being reassigned.")]
    NotReassigning,
    #[error("The replication factor would change from {0} to {1}, which the request forbids.")]
    FactorWouldChange(usize, usize),
}

pub(crate) fn check_topic_name(name: &str) -> Result<(), TopicError> {
    if matches!(name, "" | "." | "..") {
        Err(TopicError::Name("it cannot be empty, '.' or '..'"))
    } else if !name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
        Err(TopicError::Name("it may hold only ASCII letters, digits, '.', '_' and '-'"))
    } else if name.len() > MAX_NAME_CHARS {
        Err(TopicError::Name("it is longer than 249 characters"))
    } else {
        Ok(())
    }
}

impl MetadataDelta {
    pub(crate) fn create_topic(&mut self, new: NewTopic) -> Result<Arc<Topic>, TopicError> {
        if new.name == "__cluster_metadata" {
            return Err(TopicError::Request("The name __cluster_metadata is reserved."));
        }
        check_topic_name(&new.name)?;
        if self.image.topic(&new.name).is_some() {
            return Err(TopicError::Exists(new.name));
        }
        if self.image.has_topic_named_like(&new.name) {
            return Err(TopicError::Name("it differs from an existing one only in '.' and '_'"));
        }
        let overrides = self.check_topic_settings(new.settings)?;
        self.check_tiering(&new.name, &Default::default(), &overrides)?;
        let (replicas, by) = match new.layout {
            Layout::Counts { partitions, replication_factor } => {
                (self.place_counted(partitions, replication_factor)?, AssignedBy::Placement)
            }
            Layout::Assigned(assigned) => (self.check_assigned(assigned)?, AssignedBy::Operator),
        };
        self.push(Record::Topic { id: new.id, name: new.name.into(), overrides });
        self.add_partitions(new.id, 0, replicas, by);
        Ok(self.image.topics[&new.id].clone())
    }

    /// Raises a topic's number of partitions to `count`.
    pub(crate) fn grow_topic(
        &mut self,
        name: &str,
        count: i32,
        assigned: Option<Vec<Vec<BrokerId>>>,
    ) -> Result<(), TopicError> {
        if self.image.topic(name).is_some_and(|topic| topic.is_read_only()) {
            return Err(TopicError::Mirrored);
        }
        self.grow_even_if_read_only(name, count, assigned)
    }

    /// Like `grow_topic`, but also for a read-only topic, which grows with its source.
    pub(super) fn grow_even_if_read_only(
        &mut self,
        name: &str,
        count: i32,
        assigned: Option<Vec<Vec<BrokerId>>>,
    ) -> Result<(), TopicError> {
        let topic = self.image.topic(name).ok_or(TopicError::UnknownName)?;
        let id = topic.id;
        let current = topic.partitions.len();
        let replication_factor = topic.partitions[0].target().len();
        let added = usize::try_from(count).unwrap_or(0).saturating_sub(current);
        if added == 0 {
            return Err(TopicError::Partitions(current));
        }
        if let Some(assigned) = &assigned {
            if assigned.len() != added {
                return Err(TopicError::Assignment("it must list each new partition"));
            }
            self.check_new_replicas(assigned, replication_factor)?;
        }
        self.check_partition_limits(added)?;
        let (replicas, by) = match assigned {
            Some(assigned) => (assigned, AssignedBy::Operator),
            None => {
                (place(&self.image, &self.disks, added, replication_factor)?, AssignedBy::Placement)
            }
        };
        self.add_partitions(id, current as i32, replicas, by);
        Ok(())
    }

    pub(crate) fn delete_topic(&mut self, id: TopicId) -> Result<(), TopicError> {
        if !self.image.topics.contains_key(&id) {
            return Err(TopicError::UnknownId);
        }
        self.push(Record::RemoveTopic(id));
        Ok(())
    }

    fn place_counted(
        &self,
        partitions: i32,
        replication_factor: i16,
    ) -> Result<Vec<Vec<BrokerId>>, TopicError> {
        let brokers = self.image.brokers.len();
        if replication_factor < 1 {
            return Err(TopicError::ReplicationFactor(brokers));
        }
        if partitions < 1 {
            return Err(TopicError::Partitions(0));
        }
        self.check_partition_limits(partitions as usize)?;
        place(&self.image, &self.disks, partitions as usize, replication_factor as usize)
    }

    fn check_assigned(
        &self,
        assigned: Vec<(i32, Vec<BrokerId>)>,
    ) -> Result<Vec<Vec<BrokerId>>, TopicError> {
        let count = assigned.len();
        self.check_partition_limits(count)?;
        let by_index = BTreeMap::from_iter(assigned);
        if count == 0 || !by_index.keys().copied().eq(0..count as i32) {
            return Err(TopicError::Assignment(
                "its partitions must run from 0 without a gap or a repeat",
            ));
        }
        let replicas: Vec<_> = by_index.into_values().collect();
        self.check_new_replicas(&replicas, replicas[0].len())?;
        Ok(replicas)
    }

    fn check_new_replicas(
        &self,
        partitions: &[Vec<BrokerId>],
        replication_factor: usize,
    ) -> Result<(), TopicError> {
        for replicas in partitions {
            if replicas.len() != replication_factor {
                return Err(TopicError::Assignment(
                    "every partition needs the same number of replicas",
                ));
            }
            self.check_replicas(replicas)?;
            self.check_not_cordoned(replicas)?;
            if replicas.iter().all(|&broker| self.image.status(broker) == BrokerState::Fenced) {
                return Err(TopicError::Assignment("all brokers of one partition are down"));
            }
        }
        Ok(())
    }

    pub(super) fn check_replicas(&self, replicas: &[BrokerId]) -> Result<(), TopicError> {
        if replicas.is_empty() {
            Err(TopicError::Assignment("a partition needs at least one replica"))
        } else if BTreeSet::from_iter(replicas).len() != replicas.len() {
            Err(TopicError::Assignment("it names a broker twice for one partition"))
        } else if !replicas.iter().all(|broker| self.image.brokers.contains_key(broker)) {
            Err(TopicError::Assignment("it names a broker that is not registered"))
        } else {
            Ok(())
        }
    }

    /// Checks the brokers that an operator has chosen for new replicas.
    /// Whether `broker` is neither draining nor cordoned.
    pub(crate) fn takes_replicas(&self, broker: BrokerId) -> bool {
        !self.image.is_draining(broker) && !self.disks.is_cordoned(&self.image, broker)
    }

    pub(super) fn check_not_cordoned<'a>(
        &self,
        brokers: impl IntoIterator<Item = &'a BrokerId>,
    ) -> Result<(), TopicError> {
        if brokers.into_iter().any(|&broker| self.disks.is_cordoned(&self.image, broker)) {
            return Err(TopicError::Assignment(
                "it names a broker whose directories are all cordoned",
            ));
        }
        Ok(())
    }

    /// The partition that an admin request names, and its state.
    pub(super) fn find_partition(
        &self,
        topic: &str,
        index: i32,
    ) -> Result<(PartitionId, &PartitionState), TopicError> {
        let topic = self.image.topic(topic).ok_or(TopicError::UnknownName)?;
        let state = topic.partition(index).ok_or(TopicError::UnknownPartition(index))?;
        Ok((PartitionId { topic: topic.id, index }, state))
    }

    fn check_partition_limits(&self, partitions: usize) -> Result<(), TopicError> {
        let fits = self.new_partitions + partitions <= MAX_PARTITIONS_PER_REQUEST
            && self.image.partition_count + partitions <= MAX_PARTITIONS;
        if fits { Ok(()) } else { Err(TopicError::TooManyPartitions) }
    }

    fn add_partitions(
        &mut self,
        topic: TopicId,
        first: i32,
        replicas: Vec<Vec<BrokerId>>,
        by: AssignedBy,
    ) {
        self.new_partitions += replicas.len();
        for (replicas, index) in replicas.into_iter().zip(first..) {
            self.add_partition(PartitionId { topic, index }, replicas, by);
        }
    }
}
