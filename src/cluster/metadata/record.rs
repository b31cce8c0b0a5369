//! The metadata records, and what each does to an image. A record holds a whole new value, and not
//! a difference.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use anyhow::{Context, ensure};

use super::{
    Broker, FolderState, Image, METADATA_LEVEL, Mirror, Origin, PartitionState, RemoteLogChange,
    SecurityRecord, Tiers, Topic, normalize_name,
};
use crate::base::types::{BrokerId, ClusterId, DirectoryId, PartitionId, ProducerId, TopicId};
use crate::config::Overrides;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Record {
    Cluster(ClusterId),
    Level(u32),
    Broker(Broker),
    RemoveBroker(BrokerId),
    /// A broker that was drained before it was removed, and its directories. From level 2 on.
    Decommissioned(BrokerId, Vec<DirectoryId>),
    /// A controller that leaves the quorum. From level 2 on.
    FormerVoter(BrokerId),
    RemoveFormerVoter(BrokerId),
    /// All the dynamic settings of a broker, or with `None` the defaults for all brokers.
    BrokerSettings(Option<BrokerId>, Overrides),
    /// All the settings of a group.
    GroupSettings(String, Overrides),
    /// All the settings of a client metrics subscription. Having none deletes it. From level 2 on.
    Subscription(String, Overrides),
    /// A new topic. Its partitions follow.
    Topic {
        id: TopicId,
        name: Arc<str>,
        overrides: Overrides,
    },
    /// A new partition at the end of a topic, or a new state for one that exists.
    Partition(PartitionId, PartitionState),
    /// All the settings of a topic that exists.
    TopicSettings(TopicId, Overrides),
    RemoveTopic(TopicId),
    /// A new mirror, or a new state for one that exists. From level 2 on, like the next two.
    Mirror(Mirror),
    RemoveMirror(String),
    TopicOrigin(TopicId, Origin),
    /// A change of a partition's remote tier. From level 2 on, like the next three.
    RemoteLog(RemoteLogChange),
    /// Tiered storage was turned off for a topic.
    RemoveRemoteLogs(TopicId),
    /// A topic, and the id that it had in the backup that it comes from.
    RestoredFrom(TopicId, TopicId),
    Folder(FolderState),
    /// Every producer id below this one has been handed to a broker.
    NextProducerId(ProducerId),
    Security(SecurityRecord),
}

impl Record {
    /// The topic that this record creates, changes or deletes.
    pub(crate) fn topic(&self) -> Option<TopicId> {
        match self {
            Self::Topic { id, .. }
            | Self::TopicSettings(id, _)
            | Self::TopicOrigin(id, _)
            | Self::RemoveTopic(id) => Some(*id),
            Self::Partition(id, _) => Some(id.topic),
            Self::Cluster(_)
            | Self::Level(_)
            | Self::Broker(_)
            | Self::RemoveBroker(_)
            | Self::Decommissioned(..)
            | Self::FormerVoter(_)
            | Self::RemoveFormerVoter(_)
            | Self::BrokerSettings(..)
            | Self::GroupSettings(..)
            | Self::Subscription(..)
            | Self::Mirror(_)
            | Self::RemoveMirror(_)
            | Self::RemoteLog(_)
            | Self::RemoveRemoteLogs(_)
            | Self::RestoredFrom(..)
            | Self::Folder(_)
            | Self::NextProducerId(_)
            | Self::Security(_) => None,
        }
    }
}

impl Image {
    /// Fails only for a record that this release's controller cannot have made for this image.
    pub(crate) fn apply(&mut self, record: Record) -> anyhow::Result<()> {
        match record {
            Record::Cluster(id) => self.cluster = Some(id),
            Record::Level(level) => {
                ensure!(
                    level <= METADATA_LEVEL,
                    "the cluster's metadata is at level {level}, and this release knows up to level {METADATA_LEVEL}; run a newer klamm"
                );
                self.level = level;
            }
            Record::Broker(broker) => {
                self.decommissioned.remove(&broker.id);
                self.brokers.insert(broker.id, broker);
            }
            Record::Decommissioned(id, directories) => {
                self.decommissioned.insert(id, directories);
            }
            Record::FormerVoter(id) => {
                self.former_voters.insert(id);
            }
            Record::RemoveFormerVoter(id) => {
                self.former_voters.remove(&id);
            }
            Record::RemoveBroker(id) => {
                self.brokers.remove(&id);
            }
            Record::BrokerSettings(owner, settings) if settings.is_empty() => {
                self.broker_settings.remove(&owner);
            }
            Record::BrokerSettings(owner, settings) => {
                self.broker_settings.insert(owner, settings);
            }
            Record::GroupSettings(group, settings) if settings.is_empty() => {
                self.group_settings.remove(&group);
            }
            Record::GroupSettings(group, settings) => {
                self.group_settings.insert(group, settings);
            }
            Record::Subscription(name, settings) if settings.is_empty() => {
                self.subscriptions.remove(&name);
            }
            Record::Subscription(name, settings) => {
                self.subscriptions.insert(name, settings);
            }
            Record::TopicSettings(id, overrides) => self.topic_mut(id)?.overrides = overrides,
            Record::TopicOrigin(id, origin) => self.topic_mut(id)?.origin = Some(Box::new(origin)),
            Record::Mirror(mirror) => {
                self.mirrors.insert(mirror.name.clone(), Arc::new(mirror));
            }
            Record::RemoveMirror(name) => {
                self.mirrors.remove(&name);
            }
            Record::RemoteLog(change) => self.change_remote_log(change)?,
            Record::RemoveRemoteLogs(topic) => self.tiers.remove_topic(topic),
            Record::RestoredFrom(topic, old) => {
                self.tiers.restored_from.insert(topic, old);
            }
            Record::Folder(state) => self.tiers.folder = Some(state),
            Record::NextProducerId(next) => self.next_producer_id = next,
            Record::Security(record) => self.security.apply(record),
            Record::Topic { id, name, overrides } => {
                ensure!(!self.has_topic_named_like(&name), "topic {name} is created twice");
                self.normalized_names.insert(normalize_name(&name).into());
                self.ids_by_name.insert(name.clone(), id);
                self.add_to_layout_hash(layout_hash(id, 0));
                let topic = Topic { id, name, overrides, partitions: Vec::new(), origin: None };
                self.topics.insert(id, Arc::new(topic));
            }
            Record::Partition(id, state) => self.set_partition(id, state)?,
            Record::RemoveTopic(id) => {
                let topic =
                    self.topics.remove(&id).with_context(|| format!("there is no topic {id}"))?;
                self.tiers.remove_topic(id);
                self.ids_by_name.remove(&topic.name);
                self.normalized_names.remove(normalize_name(&topic.name).as_str());
                self.partition_count -= topic.partitions.len();
                self.subtract_from_layout_hash(layout_hash(id, topic.partitions.len()));
            }
        }
        Ok(())
    }

    fn topic_mut(&mut self, id: TopicId) -> anyhow::Result<&mut Topic> {
        let topic = self.topics.get_mut(&id).with_context(|| format!("there is no topic {id}"))?;
        Ok(Arc::make_mut(topic))
    }

    fn set_partition(&mut self, id: PartitionId, state: PartitionState) -> anyhow::Result<()> {
        let topic = self.topics.get_mut(&id.topic).with_context(|| format!("{id} has no topic"))?;
        let partitions = &mut Arc::make_mut(topic).partitions;
        let index = id.index as usize;
        if index == partitions.len() {
            partitions.push(state);
            self.partition_count += 1;
            self.subtract_from_layout_hash(layout_hash(id.topic, index));
            self.add_to_layout_hash(layout_hash(id.topic, index + 1));
            return Ok(());
        }
        let current = partitions.get_mut(index).with_context(|| format!("{id} leaves a gap"))?;
        // A replica that is removed stops being offline. If it is assigned again, it gets a new
        // log.
        for replica in &current.replicas {
            if !state.replicas.contains(replica)
                && let Some(broker) = self.brokers.get_mut(replica)
            {
                broker.offline.remove(&id);
            }
        }
        *current = state;
        Ok(())
    }

    fn add_to_layout_hash(&mut self, part: u64) {
        self.topic_layout_hash = self.topic_layout_hash.wrapping_add(part);
    }

    fn subtract_from_layout_hash(&mut self, part: u64) {
        self.topic_layout_hash = self.topic_layout_hash.wrapping_sub(part);
    }

    /// The records that build this image from an empty one.
    pub(crate) fn to_records(&self) -> Vec<Record> {
        let mut records = Vec::new();
        // The level comes first, so that an older release stops at it and can say why.
        if self.level > 0 {
            records.push(Record::Level(self.level));
        }
        records.push(Record::NextProducerId(self.next_producer_id));
        records.extend(self.cluster.map(Record::Cluster));
        records.extend(self.brokers.values().cloned().map(Record::Broker));
        let decommissioned = self.decommissioned.clone().into_iter();
        records.extend(decommissioned.map(|(id, dirs)| Record::Decommissioned(id, dirs)));
        records.extend(self.former_voters.iter().copied().map(Record::FormerVoter));
        let settings = self.broker_settings.clone().into_iter();
        records.extend(settings.map(|(owner, settings)| Record::BrokerSettings(owner, settings)));
        let settings = self.group_settings.clone().into_iter();
        records.extend(settings.map(|(group, settings)| Record::GroupSettings(group, settings)));
        let subscriptions = self.subscriptions.clone().into_iter();
        records.extend(subscriptions.map(|(name, settings)| Record::Subscription(name, settings)));
        records.extend(self.security.to_records().into_iter().map(Record::Security));
        records.extend(self.mirrors.values().map(|mirror| Record::Mirror(Mirror::clone(mirror))));
        for topic in self.topics.values() {
            records.push(Record::Topic {
                id: topic.id,
                name: topic.name.clone(),
                overrides: topic.overrides.clone(),
            });
            records.extend(topic.origin.clone().map(|it| Record::TopicOrigin(topic.id, *it)));
            records.extend(
                topic.partitions_by_id().map(|(id, state)| Record::Partition(id, state.clone())),
            );
        }
        let Tiers { logs, restored_from, folder, .. } = &self.tiers;
        records.extend(
            logs.iter().map(|(&id, log)| Record::RemoteLog(RemoteLogChange::whole(id, log))),
        );
        records.extend(restored_from.iter().map(|(&topic, &old)| Record::RestoredFrom(topic, old)));
        records.extend(folder.clone().map(Record::Folder));
        records
    }
}

/// One topic's part of [`Image::topic_layout_hash`]. `DefaultHasher::new` has no random seed.
fn layout_hash(topic: TopicId, partition_count: usize) -> u64 {
    let mut hasher = DefaultHasher::new();
    (topic, partition_count).hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    #[test]
    fn the_layout_hash_follows_topics_and_partition_counts_only() {
        let [a, b] = [1, 2].map(|number| TopicId(Uuid::from_u128(number)));
        let create = |id: TopicId| Record::Topic {
            id,
            name: id.to_string().into(),
            overrides: Overrides::new(),
        };
        let partition = |topic, index, partition_epoch| {
            let state = PartitionState { partition_epoch, ..PartitionState::default() };
            Record::Partition(PartitionId { topic, index }, state)
        };
        let mut image = Image::default();
        for (record, changes_hash) in [
            (create(a), true),
            (partition(a, 0, 0), true),
            (create(b), true),
            (partition(b, 0, 0), true),
            (partition(a, 1, 0), true),
            (partition(a, 1, 1), false),
            (Record::TopicSettings(a, Overrides::new()), false),
            (Record::RemoveTopic(a), true),
            (Record::RemoveTopic(b), true),
        ] {
            let before = image.topic_layout_hash;
            image.apply(record).unwrap();
            assert_eq!(image.topic_layout_hash != before, changes_hash);
            let parts = image.topics.values().map(|it| layout_hash(it.id, it.partitions.len()));
            assert_eq!(image.topic_layout_hash, parts.fold(0, u64::wrapping_add));
        }
    }
}
