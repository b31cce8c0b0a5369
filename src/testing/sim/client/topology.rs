//! Where partitions are, as Metadata tells it.

use kafka_protocol::messages::{self as wire, MetadataRequest};

use super::Client;
use super::connection::Connection;
use crate::base::types::{BrokerId, LeaderEpoch, PartitionId, TopicId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::testing::sim) struct Topology {
    pub(in crate::testing::sim) brokers: Vec<BrokerId>,
    pub(in crate::testing::sim) partitions: Vec<Placement>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::testing::sim) struct Placement {
    pub(in crate::testing::sim) id: PartitionId,
    pub(in crate::testing::sim) topic: String,
    pub(in crate::testing::sim) leader: Option<BrokerId>,
    pub(in crate::testing::sim) epoch: LeaderEpoch,
    pub(in crate::testing::sim) replicas: Vec<BrokerId>,
    pub(in crate::testing::sim) isr: Vec<BrokerId>,
}

impl Topology {
    pub(in crate::testing::sim) fn of(self, topic: &str) -> impl Iterator<Item = Placement> {
        self.partitions.into_iter().filter(move |placement| placement.topic == topic)
    }
}

impl Connection {
    pub(super) async fn topology(&mut self) -> Option<Topology> {
        let response = self.call(&MetadataRequest::default().with_topics(None)).await?;
        let ids = |ids: &[wire::BrokerId]| ids.iter().map(|id| BrokerId(id.0)).collect();
        let partitions = response.topics.iter().flat_map(|topic| {
            topic.partitions.iter().map(move |each| Placement {
                id: PartitionId { topic: TopicId(topic.topic_id), index: each.partition_index },
                topic: topic.name.as_ref().unwrap().to_string(),
                leader: (each.leader_id.0 >= 0).then_some(BrokerId(each.leader_id.0)),
                epoch: LeaderEpoch(each.leader_epoch),
                replicas: ids(&each.replica_nodes),
                isr: ids(&each.isr_nodes),
            })
        });
        let brokers = response.brokers.iter().map(|broker| BrokerId(broker.node_id.0)).collect();
        Some(Topology { brokers, partitions: partitions.collect() })
    }
}

impl Client {
    pub(in crate::testing::sim) async fn topology(&self, broker: BrokerId) -> Option<Topology> {
        self.connect(broker).await?.topology().await
    }

    /// Asks any broker. Like real clients, this ignores an answer from an earlier epoch (KIP-320).
    pub(super) async fn refresh(&self, known: &mut Placement) {
        let partitions = self.topology(self.any_broker()).await.map(|all| all.partitions);
        let is_news = |told: &Placement| told.id == known.id && told.epoch >= known.epoch;
        if let Some(told) = partitions.into_iter().flatten().find(is_news) {
            *known = told;
        }
    }

    pub(in crate::testing::sim) async fn connect_to_leader(
        &self,
        partition: &Placement,
    ) -> Option<Connection> {
        self.connect(partition.leader?).await
    }

    /// Mostly to the leader.
    pub(super) async fn connect_to_replica(&self, partition: &Placement) -> Option<Connection> {
        let any_replica = self.dice.pick(&partition.replicas);
        match partition.leader {
            Some(leader) if !self.dice.one_in(3) => self.connect(leader).await,
            _ => self.connect(any_replica).await,
        }
    }

    /// Follows every failure of a call.
    pub(super) async fn start_over(&self, partition: &mut Placement) {
        self.back_off().await;
        self.refresh(partition).await;
    }
}
