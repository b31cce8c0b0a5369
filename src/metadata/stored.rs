//! Metadata records as they are stored: Protocol Buffers. Add fields; never reuse a tag.

use std::collections::BTreeMap;

use anyhow::Context;
use prost::{Message, Oneof};
use uuid::Uuid;

use super::{Broker, PartitionState, Record};
use crate::types::{
    Address, BrokerId, ClusterId, DirectoryId, LeaderEpoch, PartitionId, ProducerId, TopicId,
};

#[derive(Clone, PartialEq, Message)]
pub(crate) struct StoredRecord {
    #[prost(oneof = "Kind", tags = "1, 2, 3, 4, 5, 6")]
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
            }),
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
            }),
            Record::RemoveTopic(id) => Kind::RemoveTopic(id.0.into()),
            Record::NextProducerId(next) => Kind::NextProducerId(next.0),
        };
        Self { kind: Some(kind) }
    }
}

impl TryFrom<StoredRecord> for Record {
    type Error = anyhow::Error;

    fn try_from(stored: StoredRecord) -> anyhow::Result<Self> {
        let uuid = |bytes: Vec<u8>| Uuid::from_slice(&bytes).map_err(anyhow::Error::msg);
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
                directories: broker
                    .directories
                    .into_iter()
                    .map(|id| uuid(id).map(DirectoryId))
                    .collect::<Result<_, _>>()?,
            }),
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
                },
            ),
            Kind::RemoveTopic(id) => Self::RemoveTopic(TopicId(uuid(id)?)),
            Kind::NextProducerId(next) => Self::NextProducerId(ProducerId(next)),
        })
    }
}
