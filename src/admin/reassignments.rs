//! Moves replicas between brokers and directories, changes replication factors, and elects leaders.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::alter_replica_log_dirs_request::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic,
};
use kafka_protocol::messages::elect_leaders_request::TopicPartitions;
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterReplicaLogDirsRequest, DescribeLogDirsRequest,
    ElectLeadersRequest,
};
use serde::Serialize;

use super::topics::Partition;
use super::{Admin, BrokerLiveness, BrokerLoad, Error, Result, check_code, wire};

/// A partition's replicas, before and after a reassignment. The first is the preferred leader.
#[derive(Serialize)]
pub(crate) struct Assignment {
    pub(crate) partition: i32,
    pub(crate) from: Vec<i32>,
    pub(crate) to: Vec<i32>,
}

#[derive(Serialize)]
pub(crate) struct StoredReplica {
    pub(crate) dir: String,
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) size_bytes: i64,
    /// It is the copy that a move between directories is filling.
    pub(crate) is_future: bool,
}

#[derive(Serialize)]
pub(crate) struct Election {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    /// Why the partition has no new leader.
    pub(crate) error: Option<String>,
}

impl Admin {
    /// Starts the moves. A partition without new replicas has its present move cancelled.
    pub(crate) async fn reassign(
        &self,
        topic: &str,
        moves: impl Iterator<Item = (i32, Option<&[i32]>)>,
    ) -> Result<()> {
        let partitions = moves.map(|(index, replicas)| {
            let replicas = replicas.map(|ids| ids.iter().map(|&id| id.into()).collect());
            ReassignablePartition::default().with_partition_index(index).with_replicas(replicas)
        });
        let topic = ReassignableTopic::default()
            .with_name(wire(topic))
            .with_partitions(partitions.collect());
        let request = AlterPartitionReassignmentsRequest::default()
            .with_timeout_ms(self.timeout_ms())
            .with_topics(vec![topic]);
        self.retry_any(&request, |reply| {
            check_code(reply.error_code, reply.error_message.as_ref())?;
            let mut results = reply.responses.iter().flat_map(|topic| &topic.partitions);
            results.try_for_each(|it| check_code(it.error_code, it.error_message.as_ref()))
        })
        .await
    }

    /// The changes that give each partition `factor` replicas. Those that it has stay where they are.
    pub(crate) async fn plan_replication_factor(
        &self,
        name: &str,
        factor: usize,
    ) -> Result<Vec<Assignment>> {
        let (topic, balance) = tokio::try_join!(self.topic(name), self.balance())?;
        if balance.moving.iter().any(|it| it.topic == name) {
            return Err(Error::Invalid(format!(
                "partitions of {name} are moving; wait with `klamm balance --wait`"
            )));
        }
        let mut brokers = BTreeMap::from_iter(balance.brokers.into_iter().map(|it| (it.id, it)));
        let changed = topic.partitions.iter().filter(|it| it.replicas.len() != factor);
        let assignments = changed.map(|it| {
            let too_few =
                || Error::Invalid(format!("fewer than {factor} brokers are up and not draining"));
            let to = resize(it, factor, &mut brokers).ok_or_else(too_few)?;
            Ok(Assignment { partition: it.partition, from: it.replicas.clone(), to })
        });
        assignments.collect()
    }

    /// Returns the partitions whose leader has changed, or should have. With no topic, it covers all.
    pub(crate) async fn elect_leaders(
        &self,
        topic: Option<(&str, Vec<i32>)>,
        is_unclean: bool,
    ) -> Result<Vec<Election>> {
        let topics = topic.map(|(name, partitions)| {
            vec![TopicPartitions::default().with_topic(wire(name)).with_partitions(partitions)]
        });
        let request = ElectLeadersRequest::default()
            .with_election_type(is_unclean.into())
            .with_topic_partitions(topics)
            .with_timeout_ms(self.timeout_ms());
        let results = self
            .retry_any(&request, |reply| {
                check_code(reply.error_code, None).map(|()| reply.replica_election_results)
            })
            .await?;
        let elections = results.iter().flat_map(|topic| {
            let needed = topic
                .partition_result
                .iter()
                .filter(|it| it.error_code != Code::ElectionNotNeeded.code());
            needed.map(|it| Election {
                topic: topic.topic.to_string(),
                partition: it.partition_id,
                error: check_code(it.error_code, it.error_message.as_ref())
                    .err()
                    .map(|error| error.to_string()),
            })
        });
        Ok(elections.collect())
    }

    /// The replicas on a broker, by directory.
    pub(crate) async fn replicas_on(&self, broker: i32) -> Result<Vec<StoredReplica>> {
        self.require_up(Some(broker)).await?;
        let request = DescribeLogDirsRequest::default().with_topics(None);
        let reply = self.retry(|| self.call(broker, &request)).await?;
        check_code(reply.error_code, None)?;
        let mut replicas = Vec::new();
        for dir in &reply.results {
            for topic in &dir.topics {
                replicas.extend(topic.partitions.iter().map(|it| StoredReplica {
                    dir: dir.log_dir.to_string(),
                    topic: topic.name.to_string(),
                    partition: it.partition_index,
                    size_bytes: it.partition_size,
                    is_future: it.is_future_key,
                }));
            }
        }
        Ok(replicas)
    }

    pub(crate) async fn move_to_directory(
        &self,
        broker: i32,
        (topic, partitions): (&str, Vec<i32>),
        dir: &str,
    ) -> Result<()> {
        self.require_up(Some(broker)).await?;
        let topic =
            AlterReplicaLogDirTopic::default().with_name(wire(topic)).with_partitions(partitions);
        let dir = AlterReplicaLogDir::default().with_path(wire(dir)).with_topics(vec![topic]);
        let request = AlterReplicaLogDirsRequest::default().with_dirs(vec![dir]);
        let reply = self.retry(|| self.call(broker, &request)).await?;
        reply
            .results
            .iter()
            .flat_map(|it| &it.partitions)
            .try_for_each(|it| check_code(it.error_code, None))
    }
}

/// Adds or drops replicas so that racks stay spread, and then so that the brokers' counts even out.
/// `None` if there are too few brokers.
fn resize(
    partition: &Partition,
    factor: usize,
    brokers: &mut BTreeMap<i32, BrokerLoad>,
) -> Option<Vec<i32>> {
    let mut replicas = partition.replicas.clone();
    while replicas.len() != factor {
        let load = |id: i32| {
            let rack = |id| brokers.get(&id).and_then(|it| it.rack.as_ref());
            let in_rack = replicas.iter().filter(|&&other| rack(other) == rack(id)).count();
            (in_rack, brokers.get(&id).map_or(u32::MAX, |it| it.replicas))
        };
        let (id, change) = if replicas.len() < factor {
            let usable =
                brokers.values().filter(|it| it.state == BrokerLiveness::Up && !it.draining);
            let id = usable
                .map(|it| it.id)
                .filter(|id| !replicas.contains(id))
                .min_by_key(|&id| load(id))?;
            replicas.push(id);
            (id, 1)
        } else {
            let is_spare = |id: i32| (!partition.isr.contains(&id), partition.leader != Some(id));
            let id = replicas.iter().copied().max_by_key(|&id| (is_spare(id), load(id)))?;
            replicas.retain(|&other| other != id);
            (id, -1)
        };
        if let Some(broker) = brokers.get_mut(&id) {
            broker.replicas = broker.replicas.saturating_add_signed(change);
        }
    }
    Some(replicas)
}
