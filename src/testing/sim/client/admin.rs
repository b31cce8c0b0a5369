//! What an operator asks of the cluster.

use std::sync::atomic::Ordering;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::alter_partition_reassignments_request::{
    ReassignablePartition, ReassignableTopic,
};
use kafka_protocol::messages::alter_replica_log_dirs_request::{
    AlterReplicaLogDir, AlterReplicaLogDirTopic,
};
use kafka_protocol::messages::create_topics_request::{
    CreatableReplicaAssignment, CreatableTopic, CreatableTopicConfig,
};
use kafka_protocol::messages::delete_records_request::{
    DeleteRecordsPartition, DeleteRecordsTopic,
};
use kafka_protocol::messages::delete_topics_request::DeleteTopicState;
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::{
    self as wire, AlterPartitionReassignmentsRequest, AlterReplicaLogDirsRequest,
    CreateTopicsRequest, DeleteRecordsRequest, DeleteTopicsRequest, DescribeQuorumRequest,
    ElectLeadersRequest,
};

use super::{Client, DEAD_LETTERS, Placement, text, topic_name};
use crate::base::types::{BrokerId, Offset, TopicId};
use crate::testing::sim::history::Event;
use crate::testing::sim::layout::NEVER_SYNC;

const TIMEOUT_MS: i32 = 2000;
/// The topic with this name is compacted.
pub(in crate::testing::sim) const TABLE: &str = "table";

#[derive(Clone, Debug)]
pub(in crate::testing::sim) struct NewTopic {
    pub(in crate::testing::sim) name: &'static str,
    /// Those of its only partition.
    pub(in crate::testing::sim) replicas: Vec<BrokerId>,
    pub(in crate::testing::sim) synced: bool,
}

/// The Raft quorum, as its leader describes it.
pub(in crate::testing::sim) struct Quorum {
    pub(in crate::testing::sim) leader: BrokerId,
    /// The voters, each with its directory id.
    pub(in crate::testing::sim) voters: Vec<(BrokerId, uuid::Uuid)>,
    /// Whether every voter has all that is committed.
    pub(in crate::testing::sim) is_level: bool,
}

fn on_the_wire(brokers: &[BrokerId]) -> Vec<wire::BrokerId> {
    brokers.iter().map(|broker| broker.0.into()).collect()
}

impl Client {
    /// Tries until it is done. `former` are the ids that deleted topics of this name had.
    pub(in crate::testing::sim) async fn create(
        &self,
        topic: &NewTopic,
        former: &[TopicId],
    ) -> Placement {
        let replicas =
            CreatableReplicaAssignment::default().with_broker_ids(on_the_wire(&topic.replicas));
        let mut settings = vec![
            ("flush.messages", if topic.synced { "1" } else { NEVER_SYNC }),
            ("cleanup.policy", if topic.name == TABLE { "compact" } else { "delete" }),
        ];
        if self.load.is_tiered.load(Ordering::Relaxed) {
            settings.push(("remote.storage.enable", "true"));
        }
        if topic.name == DEAD_LETTERS {
            // A dead letter has its broker's time, which may be a year ago.
            settings
                .extend([("errors.deadletterqueue.group.enable", "true"), ("retention.ms", "-1")]);
        }
        let settings = settings.into_iter().map(|(name, value)| {
            CreatableTopicConfig::default().with_name(text(name)).with_value(Some(text(value)))
        });
        let wanted = CreatableTopic::default()
            .with_name(topic_name(topic.name))
            .with_num_partitions(-1)
            .with_replication_factor(-1)
            .with_assignments(vec![replicas])
            .with_configs(settings.collect());
        let request =
            CreateTopicsRequest::default().with_timeout_ms(TIMEOUT_MS).with_topics(vec![wanted]);
        self.retry(|| async {
            let mut connection = self.connect(self.any_broker()).await?;
            connection.call(&request).await?;
            let mut listed = connection.topology().await?.of(topic.name);
            listed.find(|partition| !former.contains(&partition.id.topic))
        })
        .await
    }

    /// Tries until it is done.
    pub(in crate::testing::sim) async fn delete(&self, topic: TopicId) {
        self.history.record(Event::Deleting(topic));
        let request = DeleteTopicsRequest::default()
            .with_timeout_ms(TIMEOUT_MS)
            .with_topics(vec![DeleteTopicState::default().with_topic_id(topic.0)]);
        self.retry(|| async {
            let code = self.ask(self.any_broker(), &request).await?.responses[0].error_code;
            [0, Code::UnknownTopicId.code()].contains(&code).then_some(())
        })
        .await;
    }

    /// Tries once. `None` cancels a reassignment.
    pub(in crate::testing::sim) async fn reassign(
        &self,
        topic: &str,
        replicas: Option<&[BrokerId]>,
    ) {
        let partition = ReassignablePartition::default().with_replicas(replicas.map(on_the_wire));
        let topic = ReassignableTopic::default()
            .with_name(topic_name(topic))
            .with_partitions(vec![partition]);
        let request = AlterPartitionReassignmentsRequest::default()
            .with_timeout_ms(TIMEOUT_MS)
            .with_topics(vec![topic]);
        self.ask(self.any_broker(), &request).await;
    }

    /// Tries once to delete some of what is committed.
    pub(in crate::testing::sim) async fn delete_records(&self, topic: &str) -> Option<()> {
        let partition = self.topology(self.any_broker()).await?.of(topic).next()?;
        let mut connection = self.connect_to_leader(&partition).await?;
        let end = self.latest(&mut connection, &partition).await?;
        let before = Offset((end.0 - self.dice.pick(&[0, 1, 30])).max(0));
        self.history.record(Event::Trimming { partition: partition.id, before });
        if before > self.trimmed_before(partition.id) {
            self.load.trimmed.lock().insert(partition.id, (before, partition.epoch));
        }
        let topic = DeleteRecordsTopic::default()
            .with_name(topic_name(topic))
            .with_partitions(vec![DeleteRecordsPartition::default().with_offset(before.0)]);
        let request =
            DeleteRecordsRequest::default().with_timeout_ms(TIMEOUT_MS).with_topics(vec![topic]);
        connection.call(&request).await.map(drop)
    }

    /// Tries once.
    pub(in crate::testing::sim) async fn move_to_dir(
        &self,
        broker: BrokerId,
        topic: &str,
        dir: &str,
    ) {
        let topic = AlterReplicaLogDirTopic::default()
            .with_name(topic_name(topic))
            .with_partitions(vec![0]);
        let dir = AlterReplicaLogDir::default().with_path(text(dir)).with_topics(vec![topic]);
        self.ask(broker, &AlterReplicaLogDirsRequest::default().with_dirs(vec![dir])).await;
    }

    /// Tries once, for all partitions.
    pub(in crate::testing::sim) async fn elect_preferred_leaders(&self) {
        let request =
            ElectLeadersRequest::default().with_timeout_ms(TIMEOUT_MS).with_topic_partitions(None);
        self.ask(self.any_broker(), &request).await;
    }

    pub(in crate::testing::sim) async fn quorum(&self) -> Option<Quorum> {
        let topic = TopicData::default()
            .with_topic_name(topic_name("__cluster_metadata"))
            .with_partitions(vec![PartitionData::default()]);
        let request = DescribeQuorumRequest::default().with_topics(vec![topic]);
        let response = self.ask(self.any_broker(), &request).await?;
        let answer = response.topics.first()?.partitions.first().filter(|it| it.error_code == 0)?;
        let voters = answer.current_voters.iter();
        Some(Quorum {
            leader: BrokerId(answer.leader_id.0),
            is_level: voters.clone().all(|voter| voter.log_end_offset >= answer.high_watermark),
            voters: voters.map(|it| (BrokerId(it.replica_id.0), it.replica_directory_id)).collect(),
        })
    }
}
