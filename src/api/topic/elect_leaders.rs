//! ElectLeaders. v1 adds unclean elections (KIP-460). With `ACKNOWLEDGE_TAG` the request elects
//! nobody: it records that an operator knows of the records which earlier elections may have lost.

use bytes::Buf;
use indexmap::IndexMap;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::elect_leaders_response::{PartitionResult, ReplicaElectionResult};
use kafka_protocol::messages::{ElectLeadersRequest, ElectLeadersResponse, TopicName};

use crate::api::admin_context::AdminContext;
use crate::api::convert::wire;
use crate::api::errors::{error_code, error_message};
use crate::cluster::controller::{Election, TopicError};
use crate::protocol::extensions::ACKNOWLEDGE_TAG;

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    request: ElectLeadersRequest,
) -> ElectLeadersResponse {
    if let Some(field) = request.unknown_tagged_fields.get(&ACKNOWLEDGE_TAG) {
        return acknowledge_losses(cx, field).await;
    }
    let kind = match request.election_type {
        0 => Ok(Election::Preferred),
        1 => Ok(Election::Unclean),
        _ => Err(TopicError::Request("The election type is unknown.")),
    };
    let is_for_all = request.topic_partitions.is_none();
    let requested: Vec<(TopicName, Vec<i32>)> = match request.topic_partitions {
        Some(topics) => topics.into_iter().map(|topic| (topic.topic, topic.partitions)).collect(),
        None if kind.is_err() => Vec::new(),
        None => cx
            .image
            .topics
            .values()
            .map(|topic| (wire(&topic.name), (0..topic.partitions.len() as i32).collect()))
            .collect(),
    };
    let partitions: Vec<_> = requested
        .iter()
        .flat_map(|(name, indexes)| indexes.iter().map(move |&index| (name, index)))
        .collect();
    let results = cx.decide(partitions.clone(), false, |delta, (name, index)| {
        delta.elect_leader(name, index, kind.clone()?)
    });

    let mut topics: IndexMap<_, Vec<_>> =
        requested.iter().map(|(name, _)| (name, Vec::new())).collect();
    for ((name, index), result) in partitions.into_iter().zip(results.await) {
        if !(is_for_all && error_code(&result) == Code::ElectionNotNeeded.code()) {
            let answer = PartitionResult::default()
                .with_partition_id(index)
                .with_error_code(error_code(&result));
            topics[name].push(answer.with_error_message(error_message(&result)));
        }
    }
    let topics = topics.into_iter().map(|(name, results)| {
        ReplicaElectionResult::default().with_topic(name.clone()).with_partition_result(results)
    });
    let code = if kind.is_err() { Code::InvalidRequest.code() } else { 0 };
    ElectLeadersResponse::default()
        .with_error_code(code)
        .with_replica_election_results(topics.collect())
}

async fn acknowledge_losses(cx: &AdminContext<'_>, mut field: &[u8]) -> ElectLeadersResponse {
    let results = cx.decide(vec![field.try_get_u64().ok()], false, |delta, seen_version| {
        let seen_version = seen_version.ok_or(TopicError::Request("The version is missing."))?;
        delta.acknowledge_losses(seen_version);
        Ok::<_, TopicError>(())
    });
    let result: Result<(), _> = results.await.into_iter().collect();
    if result.is_ok() {
        cx.audit("acknowledge the loss of records");
    }
    ElectLeadersResponse::default().with_error_code(error_code(&result))
}
