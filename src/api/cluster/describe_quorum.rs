//! DescribeQuorum. v1 adds times, and v2 directory ids and endpoints. Offsets are Raft indexes.
//! With `HEALTH_TAG`, the reply also lists the problems that only the controller knows of.

use std::time::Duration;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::describe_quorum_response::{
    Listener, Node, PartitionData, ReplicaState, TopicData,
};
use kafka_protocol::messages::{DescribeQuorumRequest, DescribeQuorumResponse};
use prost::Message;

use crate::api::admin_context::AdminContext;
use crate::api::convert::wire;
use crate::api::errors::KafkaError;
use crate::base::types::BrokerId;
use crate::cluster::quorum::VoterState;
use crate::cluster::quorum::calls::Refusal;
use crate::protocol::extensions::HEALTH_TAG;

const METADATA_TOPIC: &str = "__cluster_metadata";

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    request: DescribeQuorumRequest,
) -> DescribeQuorumResponse {
    let mut response = DescribeQuorumResponse::default();
    let is_for_metadata = matches!(&request.topics[..], [topic] if topic.topic_name.as_str() == METADATA_TOPIC
        && matches!(&topic.partitions[..], [partition] if partition.partition_index == 0));
    if !is_for_metadata {
        let unknown =
            PartitionData::default().with_error_code(Code::UnknownTopicOrPartition.code());
        let topics = request.topics.into_iter().map(|topic| {
            let partitions = topic
                .partitions
                .iter()
                .map(|requested| unknown.clone().with_partition_index(requested.partition_index));
            TopicData::default()
                .with_topic_name(topic.topic_name)
                .with_partitions(partitions.collect())
        });
        return response.with_topics(topics.collect());
    }
    let state = match cx.quorum().and_then(|it| Ok(it.describe().ok_or(Refusal::Unavailable)?)) {
        Ok(state) => state,
        Err(error) => {
            return response.with_error_code(error.code()).with_error_message(error.message());
        }
    };

    if let Some(quorum) = cx.quorum
        && request.unknown_tagged_fields.contains_key(&HEALTH_TAG)
    {
        let health = quorum.health().await.encode_to_vec();
        response.unknown_tagged_fields.insert(HEALTH_TAG, health.into());
    }

    let now = cx.env.wall_clock().0;
    let replica = |node: BrokerId, directory, log_end: Option<u64>, silence: Option<Duration>| {
        let last_fetch_time = silence.map_or(-1, |silence| now - silence.as_millis() as i64);
        ReplicaState::default()
            .with_replica_id(node.0.into())
            .with_replica_directory_id(if cx.version >= 2 { directory } else { Default::default() })
            .with_log_end_offset(log_end.map_or(-1, |end| end as i64))
            .with_last_fetch_timestamp(last_fetch_time)
            .with_last_caught_up_timestamp(if log_end >= Some(state.committed_end) {
                last_fetch_time
            } else {
                -1
            })
    };
    let describe = |it: &VoterState| replica(it.node, it.directory(), it.log_end, it.silence);
    let brokers = state
        .observers
        .iter()
        .map(|it| replica(it.node, it.directory, Some(it.log_end), Some(it.silence)));
    let (voters, learners): (Vec<_>, Vec<_>) =
        state.members.iter().partition(|member| member.is_voter);
    if cx.version >= 2
        && let Some(own) = &cx.config.controller_listener
    {
        let node = |voter: &&VoterState| {
            let listener =
                Listener::default().with_name(wire(&own.name)).with_host(wire(&voter.address.host));
            Node::default()
                .with_node_id(voter.node.0.into())
                .with_listeners(vec![listener.with_port(voter.address.port)])
        };
        response.nodes = voters.iter().map(node).collect();
    }
    let partition = PartitionData::default()
        .with_leader_id(state.leader.0.into())
        .with_leader_epoch(state.term as i32)
        .with_high_watermark(state.committed_end as i64)
        .with_current_voters(voters.into_iter().map(describe).collect())
        .with_observers(learners.into_iter().map(describe).chain(brokers).collect());
    response.with_topics(vec![
        TopicData::default().with_topic_name(wire(METADATA_TOPIC)).with_partitions(vec![partition]),
    ])
}
