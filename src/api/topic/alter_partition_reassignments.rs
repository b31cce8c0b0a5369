//! AlterPartitionReassignments. v1 can forbid a change of the replication factor (KIP-860).

use kafka_protocol::messages::alter_partition_reassignments_response::{
    ReassignablePartitionResponse, ReassignableTopicResponse,
};
use kafka_protocol::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
};

use crate::api::admin_context::AdminContext;
use crate::api::convert::broker_ids;
use crate::api::errors::{error_code, error_message};

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let may_change_factor = request.allow_replication_factor_change;
    let requested = request
        .topics
        .iter()
        .flat_map(|topic| topic.partitions.iter().map(|partition| (&topic.name, partition)));
    let results = cx.decide(Vec::from_iter(requested), false, |delta, (topic, partition)| {
        match &partition.replicas {
            Some(target) => delta.reassign(
                topic,
                partition.partition_index,
                broker_ids(target),
                may_change_factor,
            ),
            None => delta.cancel_reassignment(topic, partition.partition_index),
        }
    });
    let mut results = results.await.into_iter();

    let mut response = AlterPartitionReassignmentsResponse::default()
        .with_allow_replication_factor_change(may_change_factor)
        .with_error_message(None);
    for topic in &request.topics {
        let answers = topic.partitions.iter().zip(&mut results).map(|(partition, result)| {
            ReassignablePartitionResponse::default()
                .with_partition_index(partition.partition_index)
                .with_error_code(error_code(&result))
                .with_error_message(error_message(&result))
        });
        response.responses.push(
            ReassignableTopicResponse::default()
                .with_name(topic.name.clone())
                .with_partitions(answers.collect()),
        );
    }
    response
}
