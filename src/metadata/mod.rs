//! The cluster's metadata: an immutable image, and the records that turn one image into the next.
//!
//! Invariant: an image changes only by [`Image::apply`], so every node that applies the same
//! records has the same image. Cloning one is cheap, since its maps share structure.

pub(crate) mod stored;

use std::sync::Arc;

use anyhow::{Context, ensure};
use imbl::{OrdMap, OrdSet};

use crate::config::Overrides;
use crate::types::{
    Address, BrokerId, ClusterId, DirectoryId, LeaderEpoch, PartitionId, ProducerId, TopicId,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Image {
    /// The index of the last Raft entry that the image includes.
    pub(crate) version: u64,
    /// `None` until the first broker has formed the cluster.
    pub(crate) cluster: Option<ClusterId>,
    pub(crate) brokers: OrdMap<BrokerId, Broker>,
    pub(crate) topics: OrdMap<TopicId, Arc<Topic>>,
    pub(crate) next_producer_id: ProducerId,
    pub(crate) partition_count: usize,
    ids_by_name: OrdMap<Arc<str>, TopicId>,
    folded_names: OrdSet<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Broker {
    pub(crate) id: BrokerId,
    /// Rises with every start of the broker (KIP-903).
    pub(crate) epoch: u64,
    pub(crate) rack: Option<String>,
    /// By listener name. An empty host stands for whichever address a client reached.
    pub(crate) endpoints: Vec<(String, Address)>,
    pub(crate) directories: Vec<DirectoryId>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Topic {
    pub(crate) id: TopicId,
    pub(crate) name: Arc<str>,
    pub(crate) overrides: Overrides,
    pub(crate) partitions: Vec<PartitionState>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct PartitionState {
    pub(crate) replicas: Vec<BrokerId>,
    pub(crate) isr: Vec<BrokerId>,
    /// Replicas outside the ISR that still hold every committed record (KIP-966).
    pub(crate) eligible: Vec<BrokerId>,
    /// The two sides of a reassignment that is under way.
    pub(crate) adding: Vec<BrokerId>,
    pub(crate) removing: Vec<BrokerId>,
    pub(crate) leader: Option<BrokerId>,
    pub(crate) leader_epoch: LeaderEpoch,
    /// Rises with every change of this state.
    pub(crate) partition_epoch: i32,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Record {
    Cluster(ClusterId),
    Broker(Broker),
    /// A new topic. Its partitions follow.
    Topic {
        id: TopicId,
        name: Arc<str>,
        overrides: Overrides,
    },
    /// The next partition of a topic, or a new state for one that exists.
    Partition(PartitionId, PartitionState),
    RemoveTopic(TopicId),
    /// Every producer id below this one has been handed to a broker.
    NextProducerId(ProducerId),
}

impl Topic {
    pub(crate) fn partition(&self, index: i32) -> Option<&PartitionState> {
        self.partitions.get(usize::try_from(index).ok()?)
    }

    pub(crate) fn partitions_by_id(&self) -> impl Iterator<Item = (PartitionId, &PartitionState)> {
        self.partitions
            .iter()
            .zip(0..)
            .map(|(state, index)| (PartitionId { topic: self.id, index }, state))
    }
}

/// Metric names cannot tell `.` from `_`, so Kafka refuses topics that differ in nothing else.
fn fold(name: &str) -> String {
    name.replace('.', "_")
}

impl Image {
    pub(crate) fn topic(&self, name: &str) -> Option<&Arc<Topic>> {
        self.topics.get(self.ids_by_name.get(name)?)
    }

    pub(crate) fn has_topic_named_like(&self, name: &str) -> bool {
        self.folded_names.contains(&fold(name))
    }

    /// Fails only for a record that the controller cannot have made for this image.
    pub(crate) fn apply(&mut self, record: Record) -> anyhow::Result<()> {
        match record {
            Record::Cluster(id) => self.cluster = Some(id),
            Record::Broker(broker) => drop(self.brokers.insert(broker.id, broker)),
            Record::NextProducerId(next) => self.next_producer_id = next,
            Record::Topic { id, name, overrides } => {
                ensure!(!self.has_topic_named_like(&name), "topic {name} is created twice");
                self.folded_names.insert(fold(&name));
                self.ids_by_name.insert(name.clone(), id);
                self.topics
                    .insert(id, Arc::new(Topic { id, name, overrides, partitions: Vec::new() }));
            }
            Record::Partition(id, state) => {
                let topic =
                    self.topics.get_mut(&id.topic).with_context(|| format!("{id} has no topic"))?;
                let partitions = &mut Arc::make_mut(topic).partitions;
                if id.index as usize == partitions.len() {
                    partitions.push(state);
                    self.partition_count += 1;
                } else {
                    *partitions
                        .get_mut(id.index as usize)
                        .with_context(|| format!("{id} leaves a gap"))? = state;
                }
            }
            Record::RemoveTopic(id) => {
                let topic =
                    self.topics.remove(&id).with_context(|| format!("there is no topic {id}"))?;
                self.ids_by_name.remove(&topic.name);
                self.folded_names.remove(&fold(&topic.name));
                self.partition_count -= topic.partitions.len();
            }
        }
        Ok(())
    }

    /// The records that build this image from an empty one.
    pub(crate) fn to_records(&self) -> Vec<Record> {
        let mut records = vec![Record::NextProducerId(self.next_producer_id)];
        records.extend(self.cluster.map(Record::Cluster));
        records.extend(self.brokers.values().cloned().map(Record::Broker));
        for topic in self.topics.values() {
            records.push(Record::Topic {
                id: topic.id,
                name: topic.name.clone(),
                overrides: topic.overrides.clone(),
            });
            records.extend(
                topic.partitions_by_id().map(|(id, state)| Record::Partition(id, state.clone())),
            );
        }
        records
    }
}
