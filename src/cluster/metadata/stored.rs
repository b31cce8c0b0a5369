//! Metadata records as they are stored in the Raft log and sent to brokers: Protocol Buffers.
//!
//! Add fields; never reuse a tag. `security` has the stored form of its own records.

use std::collections::BTreeMap;

use anyhow::Context;
use prost::{Message, Oneof};
use uuid::Uuid;

use super::security::StoredSecurity;
use super::{
    Broker, BrokerState, FolderState, FullReplicas, Mirror, Origin, PartitionState, Record,
    RemoteLogChange,
};
use crate::base::types::{
    Address, BrokerId, ClusterId, DirectoryId, LeaderEpoch, PartitionId, ProducerId, TopicId,
};

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredRecord {
    #[prost(
        oneof = "Kind",
        tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23"
    )]
    kind: Option<Kind>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Kind {
    #[prost(bytes, tag = "1")]
    Cluster(Vec<u8>),
    #[prost(message, tag = "2")]
    Broker(StoredBroker),
    #[prost(message, tag = "3")]
    Topic(StoredTopic),
    #[prost(message, tag = "4")]
    Partition(StoredPartition),
    #[prost(bytes, tag = "5")]
    RemoveTopic(Vec<u8>),
    #[prost(int64, tag = "6")]
    NextProducerId(i64),
    #[prost(int32, tag = "7")]
    RemoveBroker(i32),
    #[prost(message, tag = "8")]
    BrokerSettings(StoredBrokerSettings),
    /// The topic's name is left empty.
    #[prost(message, tag = "9")]
    TopicSettings(StoredTopic),
    /// The name is the group id, and the id is left empty.
    #[prost(message, tag = "10")]
    GroupSettings(StoredTopic),
    #[prost(message, tag = "11")]
    Security(StoredSecurity),
    #[prost(uint32, tag = "12")]
    Level(u32),
    /// Only the id and the directories are filled in.
    #[prost(message, tag = "13")]
    Decommissioned(StoredBroker),
    #[prost(int32, tag = "14")]
    FormerVoter(i32),
    #[prost(int32, tag = "15")]
    RemoveFormerVoter(i32),
    /// The id is left empty.
    #[prost(message, tag = "16")]
    Subscription(StoredTopic),
    #[prost(message, tag = "17")]
    Mirror(Mirror),
    #[prost(string, tag = "18")]
    RemoveMirror(String),
    #[prost(message, tag = "19")]
    TopicOrigin(StoredOrigin),
    #[prost(message, tag = "20")]
    RemoteLog(RemoteLogChange),
    #[prost(bytes, tag = "21")]
    RemoveRemoteLogs(Vec<u8>),
    #[prost(message, tag = "22")]
    RestoredFrom(StoredRestoration),
    #[prost(message, tag = "23")]
    Folder(FolderState),
}

#[derive(Clone, PartialEq, Message)]
struct StoredRestoration {
    #[prost(bytes, tag = "1")]
    topic: Vec<u8>,
    #[prost(bytes, tag = "2")]
    old_id: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
struct StoredOrigin {
    #[prost(bytes, tag = "1")]
    topic: Vec<u8>,
    #[prost(message, required, tag = "2")]
    origin: Origin,
}

#[derive(Clone, PartialEq, Message)]
struct StoredBroker {
    #[prost(int32, tag = "1")]
    id: i32,
    #[prost(uint64, tag = "2")]
    epoch: u64,
    #[prost(string, optional, tag = "3")]
    rack: Option<String>,
    #[prost(message, repeated, tag = "4")]
    endpoints: Vec<StoredEndpoint>,
    #[prost(bytes, repeated, tag = "5")]
    directories: Vec<Vec<u8>>,
    #[prost(fixed64, tag = "6")]
    incarnation: u64,
    #[prost(enumeration = "BrokerState", tag = "7")]
    status: i32,
    #[prost(string, tag = "8")]
    host: String,
    /// 0 if the broker's settings leave it unset.
    #[prost(uint32, tag = "9")]
    min_isr: u32,
    #[prost(uint32, tag = "10")]
    offsets_replicas: u32,
    #[prost(message, repeated, tag = "11")]
    offline: Vec<PartitionKey>,
    #[prost(uint32, tag = "12")]
    transactions_replicas: u32,
    #[prost(uint32, tag = "13")]
    level: u32,
    #[prost(bool, tag = "14")]
    is_full_everywhere: bool,
    #[prost(message, repeated, tag = "15")]
    full_replicas: Vec<PartitionKey>,
    #[prost(uint32, optional, tag = "16")]
    share_replicas: Option<u32>,
    #[prost(bool, tag = "17")]
    has_remote_storage: bool,
}

#[derive(Clone, PartialEq, Message)]
struct StoredBrokerSettings {
    #[prost(int32, optional, tag = "1")]
    broker: Option<i32>,
    #[prost(btree_map = "string, string", tag = "2")]
    settings: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
struct StoredEndpoint {
    #[prost(string, tag = "1")]
    listener: String,
    #[prost(string, tag = "2")]
    host: String,
    #[prost(uint32, tag = "3")]
    port: u32,
}

#[derive(Clone, PartialEq, Message)]
struct StoredTopic {
    #[prost(bytes, tag = "1")]
    id: Vec<u8>,
    #[prost(string, tag = "2")]
    name: String,
    #[prost(btree_map = "string, string", tag = "3")]
    overrides: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
struct StoredPartition {
    #[prost(bytes, tag = "1")]
    topic: Vec<u8>,
    #[prost(int32, tag = "2")]
    index: i32,
    #[prost(int32, repeated, tag = "3")]
    replicas: Vec<i32>,
    #[prost(int32, repeated, tag = "4")]
    isr: Vec<i32>,
    #[prost(int32, repeated, tag = "5")]
    eligible: Vec<i32>,
    #[prost(int32, repeated, tag = "6")]
    adding: Vec<i32>,
    #[prost(int32, repeated, tag = "7")]
    removing: Vec<i32>,
    #[prost(int32, optional, tag = "8")]
    leader: Option<i32>,
    #[prost(int32, tag = "9")]
    leader_epoch: i32,
    #[prost(int32, tag = "10")]
    partition_epoch: i32,
    #[prost(int32, repeated, tag = "11")]
    last_known: Vec<i32>,
    #[prost(uint32, tag = "12")]
    min_isr: u32,
    #[prost(bool, tag = "13")]
    is_balancing: bool,
    #[prost(bool, tag = "14")]
    is_pinned: bool,
    #[prost(uint64, optional, tag = "15")]
    loss: Option<u64>,
}

/// A partition's id in messages between nodes.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct PartitionKey {
    #[prost(fixed64, tag = "1")]
    topic_high: u64,
    #[prost(fixed64, tag = "2")]
    topic_low: u64,
    #[prost(int32, tag = "3")]
    index: i32,
}

impl From<PartitionId> for PartitionKey {
    fn from(PartitionId { topic, index }: PartitionId) -> Self {
        let (topic_high, topic_low) = topic.0.as_u64_pair();
        Self { topic_high, topic_low, index }
    }
}

impl From<PartitionKey> for PartitionId {
    fn from(key: PartitionKey) -> Self {
        Self {
            topic: TopicId(Uuid::from_u64_pair(key.topic_high, key.topic_low)),
            index: key.index,
        }
    }
}

impl From<Record> for StoredRecord {
    fn from(record: Record) -> Self {
        let numbers = |brokers: Vec<BrokerId>| brokers.into_iter().map(|broker| broker.0).collect();
        let endpoint = |(listener, Address { host, port })| StoredEndpoint {
            listener,
            host,
            port: u32::from(port),
        };
        let kind = match record {
            Record::Cluster(id) => Kind::Cluster(id.0.into()),
            Record::Broker(broker) => Kind::Broker(StoredBroker {
                id: broker.id.0,
                epoch: broker.epoch,
                rack: broker.rack,
                endpoints: broker.endpoints.into_iter().map(endpoint).collect(),
                directories: broker.directories.into_iter().map(|id| id.0.into()).collect(),
                incarnation: broker.incarnation,
                level: broker.level,
                status: broker.status.into(),
                host: broker.host,
                min_isr: broker.min_isr.unwrap_or(0) as u32,
                offsets_replicas: broker.offsets_replicas as u32,
                transactions_replicas: broker.transactions_replicas as u32,
                share_replicas: broker.share_replicas.map(|count| count as u32),
                has_remote_storage: broker.has_remote_storage,
                offline: broker.offline.into_iter().map(Into::into).collect(),
                is_full_everywhere: broker.full.everywhere,
                full_replicas: broker.full.replicas.into_iter().map(Into::into).collect(),
            }),
            Record::Decommissioned(id, directories) => Kind::Decommissioned(StoredBroker {
                id: id.0,
                directories: directories.into_iter().map(|id| id.0.into()).collect(),
                ..StoredBroker::default()
            }),
            Record::FormerVoter(id) => Kind::FormerVoter(id.0),
            Record::RemoveFormerVoter(id) => Kind::RemoveFormerVoter(id.0),
            Record::Level(level) => Kind::Level(level),
            Record::RemoveBroker(id) => Kind::RemoveBroker(id.0),
            Record::BrokerSettings(owner, settings) => Kind::BrokerSettings(StoredBrokerSettings {
                broker: owner.map(|id| id.0),
                settings,
            }),
            Record::TopicSettings(id, overrides) => {
                Kind::TopicSettings(StoredTopic { id: id.0.into(), name: String::new(), overrides })
            }
            Record::GroupSettings(name, overrides) => {
                Kind::GroupSettings(StoredTopic { id: Vec::new(), name, overrides })
            }
            Record::Subscription(name, overrides) => {
                Kind::Subscription(StoredTopic { id: Vec::new(), name, overrides })
            }
            Record::Topic { id, name, overrides } => {
                Kind::Topic(StoredTopic { id: id.0.into(), name: name.to_string(), overrides })
            }
            Record::Partition(id, state) => Kind::Partition(StoredPartition {
                topic: id.topic.0.into(),
                index: id.index,
                replicas: numbers(state.replicas),
                isr: numbers(state.isr),
                eligible: numbers(state.eligible),
                adding: numbers(state.adding),
                removing: numbers(state.removing),
                leader: state.leader.map(|leader| leader.0),
                leader_epoch: state.leader_epoch.0,
                partition_epoch: state.partition_epoch,
                last_known: numbers(state.last_known),
                min_isr: state.min_isr as u32,
                is_balancing: state.is_balancing,
                is_pinned: state.is_pinned,
                loss: state.loss,
            }),
            Record::RemoveTopic(id) => Kind::RemoveTopic(id.0.into()),
            Record::Mirror(mirror) => Kind::Mirror(mirror),
            Record::RemoveMirror(name) => Kind::RemoveMirror(name),
            Record::TopicOrigin(id, origin) => {
                Kind::TopicOrigin(StoredOrigin { topic: id.0.into(), origin })
            }
            Record::RemoteLog(change) => Kind::RemoteLog(change),
            Record::RemoveRemoteLogs(id) => Kind::RemoveRemoteLogs(id.0.into()),
            Record::RestoredFrom(id, old) => {
                Kind::RestoredFrom(StoredRestoration { topic: id.0.into(), old_id: old.0.into() })
            }
            Record::Folder(state) => Kind::Folder(state),
            Record::NextProducerId(next) => Kind::NextProducerId(next.0),
            Record::Security(record) => Kind::Security(record.into()),
        };
        Self { kind: Some(kind) }
    }
}

impl TryFrom<StoredRecord> for Record {
    type Error = anyhow::Error;

    fn try_from(stored: StoredRecord) -> anyhow::Result<Self> {
        let uuid = |bytes: Vec<u8>| Uuid::from_slice(&bytes).map_err(anyhow::Error::msg);
        let directories = |ids: Vec<Vec<u8>>| {
            ids.into_iter().map(|id| uuid(id).map(DirectoryId)).collect::<Result<_, _>>()
        };
        let brokers = |numbers: Vec<i32>| numbers.into_iter().map(BrokerId).collect();
        let endpoint = |StoredEndpoint { listener, host, port }| {
            (listener, Address { host, port: port as u16 })
        };
        Ok(match stored.kind.context("a metadata record is of an unknown kind")? {
            Kind::Cluster(id) => Self::Cluster(ClusterId(uuid(id)?)),
            Kind::Broker(broker) => Self::Broker(Broker {
                id: BrokerId(broker.id),
                epoch: broker.epoch,
                rack: broker.rack,
                endpoints: broker.endpoints.into_iter().map(endpoint).collect(),
                directories: directories(broker.directories)?,
                incarnation: broker.incarnation,
                level: broker.level,
                status: broker.status.try_into()?,
                host: broker.host,
                min_isr: (broker.min_isr > 0).then_some(broker.min_isr as usize),
                offsets_replicas: broker.offsets_replicas as usize,
                transactions_replicas: broker.transactions_replicas as usize,
                share_replicas: broker.share_replicas.map(|count| count as usize),
                has_remote_storage: broker.has_remote_storage,
                offline: broker.offline.into_iter().map(PartitionId::from).collect(),
                full: FullReplicas {
                    everywhere: broker.is_full_everywhere,
                    replicas: broker.full_replicas.into_iter().map(PartitionId::from).collect(),
                },
            }),
            Kind::Decommissioned(broker) => {
                Self::Decommissioned(BrokerId(broker.id), directories(broker.directories)?)
            }
            Kind::FormerVoter(id) => Self::FormerVoter(BrokerId(id)),
            Kind::RemoveFormerVoter(id) => Self::RemoveFormerVoter(BrokerId(id)),
            Kind::Level(level) => Self::Level(level),
            Kind::RemoveBroker(id) => Self::RemoveBroker(BrokerId(id)),
            Kind::BrokerSettings(StoredBrokerSettings { broker, settings }) => {
                Self::BrokerSettings(broker.map(BrokerId), settings)
            }
            Kind::TopicSettings(StoredTopic { id, overrides, .. }) => {
                Self::TopicSettings(TopicId(uuid(id)?), overrides)
            }
            Kind::GroupSettings(StoredTopic { name, overrides, .. }) => {
                Self::GroupSettings(name, overrides)
            }
            Kind::Subscription(StoredTopic { name, overrides, .. }) => {
                Self::Subscription(name, overrides)
            }
            Kind::Topic(StoredTopic { id, name, overrides }) => {
                Self::Topic { id: TopicId(uuid(id)?), name: name.into(), overrides }
            }
            Kind::Partition(stored) => Self::Partition(
                PartitionId { topic: TopicId(uuid(stored.topic)?), index: stored.index },
                PartitionState {
                    replicas: brokers(stored.replicas),
                    isr: brokers(stored.isr),
                    eligible: brokers(stored.eligible),
                    adding: brokers(stored.adding),
                    removing: brokers(stored.removing),
                    leader: stored.leader.map(BrokerId),
                    leader_epoch: LeaderEpoch(stored.leader_epoch),
                    partition_epoch: stored.partition_epoch,
                    last_known: brokers(stored.last_known),
                    min_isr: stored.min_isr.max(1) as usize,
                    is_balancing: stored.is_balancing,
                    is_pinned: stored.is_pinned,
                    loss: stored.loss,
                },
            ),
            Kind::RemoveTopic(id) => Self::RemoveTopic(TopicId(uuid(id)?)),
            Kind::Mirror(mirror) => Self::Mirror(mirror),
            Kind::RemoveMirror(name) => Self::RemoveMirror(name),
            Kind::TopicOrigin(it) => Self::TopicOrigin(TopicId(uuid(it.topic)?), it.origin),
            Kind::RemoteLog(change) => Self::RemoteLog(change),
            Kind::RemoveRemoteLogs(id) => Self::RemoveRemoteLogs(TopicId(uuid(id)?)),
            Kind::RestoredFrom(StoredRestoration { topic, old_id }) => {
                Self::RestoredFrom(TopicId(uuid(topic)?), TopicId(uuid(old_id)?))
            }
            Kind::Folder(state) => Self::Folder(state),
            Kind::NextProducerId(next) => Self::NextProducerId(ProducerId(next)),
            Kind::Security(stored) => Self::Security(stored.try_into()?),
        })
    }
}
