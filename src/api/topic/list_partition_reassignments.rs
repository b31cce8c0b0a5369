//! ListPartitionReassignments. As in Kafka, unknown topics and partitions are left out. With
//! `REPORT_TAG`, the reply also has the balancer's report.

use kafka_protocol::messages::list_partition_reassignments_response::{
    OngoingPartitionReassignment, OngoingTopicReassignment,
};
use kafka_protocol::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};
use prost::Message;

use crate::api::admin_context::AdminContext;
use crate::api::convert::{wire, wire_ids};
use crate::api::errors::{error_code, error_message};
use crate::cluster::metadata::Topic;
use crate::protocol::extensions::REPORT_TAG;

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let topics = cx.quorum().map(|_| match request.topics {
        Some(requested) => {
            let known = requested.into_iter().filter_map(|requested| {
                Some((cx.image.topic(&requested.name)?, requested.partition_indexes))
            });
            known.filter_map(|(topic, indexes)| ongoing(topic, indexes)).collect()
        }
        None => cx
            .image
            .topics
            .values()
            .filter_map(|topic| ongoing(topic, 0..topic.partitions.len() as i32))
            .collect(),
    });
    let mut response = ListPartitionReassignmentsResponse::default();
    if let Some(quorum) = cx.quorum
        && request.unknown_tagged_fields.contains_key(&REPORT_TAG)
    {
        let report = quorum.balance_report().await;
        response.unknown_tagged_fields.insert(REPORT_TAG, report.encode_to_vec().into());
    }
    response
        .with_error_code(error_code(&topics))
        .with_error_message(error_message(&topics))
        .with_topics(topics.unwrap_or_default())
}

fn ongoing(
    topic: &Topic,
    indexes: impl IntoIterator<Item = i32>,
) -> Option<OngoingTopicReassignment> {
    let describe = |index| {
        let state = topic.partition(index).filter(|state| state.is_reassigning())?;
        // A replica that an earlier reassignment added and this one drops counts as removed.
        let adding = state.adding.iter().filter(|broker| !state.removing.contains(broker));
        let partition = OngoingPartitionReassignment::default()
            .with_partition_index(index)
            .with_replicas(wire_ids(&state.replicas));
        Some(
            partition
                .with_adding_replicas(wire_ids(adding))
                .with_removing_replicas(wire_ids(&state.removing)),
        )
    };
    let partitions: Vec<_> = indexes.into_iter().filter_map(describe).collect();
    (!partitions.is_empty()).then(|| {
        OngoingTopicReassignment::default().with_name(wire(&topic.name)).with_partitions(partitions)
    })
}
