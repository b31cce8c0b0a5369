//! DescribeTopicPartitions (KIP-966): Metadata in pages, with the eligible leader replicas.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::describe_topic_partitions_response::{
    Cursor, DescribeTopicPartitionsResponsePartition as PartitionAnswer,
    DescribeTopicPartitionsResponseTopic as TopicAnswer,
};
use kafka_protocol::messages::{DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse};

use super::metadata::offline_replicas;
use crate::api::convert::{size, wire, wire_ids};
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::base::internal_topics::is_internal_topic;
use crate::base::types::PartitionId;
use crate::cluster::access::{Access, Resource};
use crate::cluster::controller::check_topic_name;
use crate::cluster::metadata::Operation::Describe;
use crate::cluster::metadata::{Image, PartitionState};

const MAX_PARTITIONS_PER_PAGE: usize = 2000;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: DescribeTopicPartitionsRequest,
) -> HandlerResult {
    let image = cx.services.partitions.view().image.clone();
    let mut response = DescribeTopicPartitionsResponse::default();
    let (first_name, first_index) =
        request.cursor.as_ref().map_or(("", 0), |at| (at.topic_name.as_str(), at.partition_index));
    let mut names: BTreeSet<_> = request.topics.iter().map(|topic| topic.name.as_str()).collect();
    if first_index < 0
        || (request.cursor.is_some() && !names.is_empty() && !names.contains(first_name))
    {
        let refused = TopicAnswer::default().with_error_code(Code::InvalidRequest.code());
        let topics =
            request.topics.iter().map(|topic| refused.clone().with_name(Some(topic.name.clone())));
        return cx.reply(response.with_topics(topics.collect()));
    }
    if names.is_empty() {
        let all = image.topics.values().map(|topic| &*topic.name);
        names.extend(all.filter(|name| access.allows(Describe, Resource::topic(name))));
    }
    let mut denials = Vec::new();
    names.retain(|&name| {
        if name >= first_name
            && let Err(denied) = access.check(Describe, Resource::topic(name))
        {
            let answer = TopicAnswer::default().with_name(Some(wire(name)));
            denials.push(answer.with_error_code(denied.code()));
            return false;
        }
        true
    });

    let mut room = size(request.response_partition_limit).clamp(1, MAX_PARTITIONS_PER_PAGE);
    for &name in names.range(first_name..) {
        let mut resume_at = |index: usize| {
            response.next_cursor = Some(
                Cursor::default().with_topic_name(wire(name)).with_partition_index(index as i32),
            );
        };
        if room == 0 {
            resume_at(0);
            break;
        }
        let mut answer = TopicAnswer::default()
            .with_name(Some(wire(name)))
            .with_is_internal(is_internal_topic(name))
            .with_topic_authorized_operations(access.operations(Resource::topic(name)));
        if let Some(topic) = image.topic(name) {
            let from = if name == first_name { first_index as usize } else { 0 };
            let page = topic.partitions_by_id().skip(from).take(room);
            answer.partitions = page.map(|(id, state)| describe(&image, id, state)).collect();
            answer.topic_id = topic.id.0;
            if from + room < topic.partitions.len() {
                resume_at(from + room);
            }
            room -= answer.partitions.len();
        } else {
            let is_valid = check_topic_name(name).is_ok();
            answer.error_code =
                if is_valid { Code::UnknownTopicOrPartition } else { Code::InvalidTopicException }
                    .code();
        }
        response.topics.push(answer);
        if response.next_cursor.is_some() {
            break;
        }
    }
    response.topics.extend(denials);
    cx.reply(response)
}

fn describe(image: &Image, id: PartitionId, state: &PartitionState) -> PartitionAnswer {
    PartitionAnswer::default()
        .with_partition_index(id.index)
        .with_leader_id(state.leader.map_or(-1, |leader| leader.0).into())
        .with_leader_epoch(state.leader_epoch.0)
        .with_replica_nodes(wire_ids(&state.replicas))
        .with_isr_nodes(wire_ids(&state.isr))
        .with_eligible_leader_replicas(Some(wire_ids(&state.eligible)))
        .with_last_known_elr(Some(wire_ids(&state.last_known)))
        .with_offline_replicas(offline_replicas(image, id, state))
}
