//! OffsetDelete (KIP-496). It refuses the topics that the group's members subscribe to.

use kafka_protocol::messages::offset_delete_response::{
    OffsetDeleteResponsePartition, OffsetDeleteResponseTopic,
};
use kafka_protocol::messages::{OffsetDeleteRequest, OffsetDeleteResponse};

use super::offset_lists::{check_partition, fill_in_codes, topic_by_name};
use crate::api::convert::{limit_repeats, name, wire};
use crate::api::errors::{KafkaError, error_code};
use crate::api::request::{HandlerResult, Request};
use crate::cluster::access::Access;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: OffsetDeleteRequest,
) -> HandlerResult {
    let image = cx.services.partitions.view().image.clone();
    let mut response = OffsetDeleteResponse::default();
    let mut partitions = Vec::new();
    for requested in request.topics.iter().filter(|requested| !requested.partitions.is_empty()) {
        let topic = topic_by_name(&image, &access, &requested.name);
        let mut answers =
            OffsetDeleteResponseTopic::default().with_name(wire(requested.name.as_str()));
        for index in requested.partitions.iter().map(|partition| partition.partition_index) {
            let topic = check_partition(topic, index);
            let answer = OffsetDeleteResponsePartition::default().with_partition_index(index);
            answers.partitions.push(answer.with_error_code(topic.err().unwrap_or(0)));
            partitions.extend(topic.map(|topic| (topic.name.to_string(), index)));
        }
        response.topics.push(answers);
    }
    limit_repeats(&partitions)?;

    let groups = &cx.services.groups;
    let id = name(&request.group_id)?;
    let audit = cx.auditor();
    let group = id.clone();
    let answer = groups
        .ask(groups.partition_of(&id), move |groups, step| {
            groups.delete_offsets(step, &id, &partitions)
        })
        .await;
    cx.reply_later(async move {
        let results = match answer.result().await {
            Ok(results) => results,
            Err(error) => return OffsetDeleteResponse::default().with_error_code(error.code()),
        };
        if let count @ 1.. = results.iter().flatten().count() {
            audit(format_args!("delete {count} offsets of group {group}"));
        }
        fill_in_codes!(response, results.iter().map(error_code));
        response
    })
}
