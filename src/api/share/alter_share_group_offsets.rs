//! AlterShareGroupOffsets (KIP-932). It sets where an empty group starts, and forgets what the group
//! has acknowledged in those partitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::messages::alter_share_group_offsets_response::{
    AlterShareGroupOffsetsResponsePartition, AlterShareGroupOffsetsResponseTopic,
};
use kafka_protocol::messages::{AlterShareGroupOffsetsRequest, AlterShareGroupOffsetsResponse};

use crate::api::api_error::ApiError;
use crate::api::convert::{name, topic_name, wire};
use crate::api::errors::{KafkaError, error_code, error_message};
use crate::api::request::{HandlerResult, Request};
use crate::base::types::PartitionId;
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Operation::Read;
use crate::coordinator::share::wire::offset_from_wire;
use crate::partition::PartitionError;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: AlterShareGroupOffsetsRequest,
) -> HandlerResult {
    if let Err(error) = cx.services.check_has_all_group_kinds() {
        return cx.reply(refused(&error));
    }
    let group: Arc<str> = name(&request.group_id)?.into();
    let image = cx.services.partitions.view().image.clone();
    let mut start_offsets = BTreeMap::new();
    let mut response = AlterShareGroupOffsetsResponse::default();
    for requested in &request.topics {
        let name = topic_name(&requested.topic_name)?;
        let topic = match access.check(Read, Resource::topic(&name)) {
            Ok(()) => image.topic(&name).ok_or(PartitionError::Unknown),
            Err(_) => Err(PartitionError::Forbidden),
        };
        let mut result = AlterShareGroupOffsetsResponseTopic::default()
            .with_topic_name(wire(name))
            .with_topic_id(topic.map(|topic| topic.id.0).unwrap_or_default());
        for partition in &requested.partitions {
            let index = partition.partition_index;
            let found = topic.and_then(|topic| {
                topic.partition(index).ok_or(PartitionError::Unknown)?;
                Ok(PartitionId { topic: topic.id, index })
            });
            start_offsets.extend(found.map(|id| (id, offset_from_wire(partition.start_offset))));
            result.partitions.push(
                AlterShareGroupOffsetsResponsePartition::default()
                    .with_partition_index(index)
                    .with_error_code(error_code(&found))
                    .with_error_message(error_message(&found)),
            );
        }
        response.responses.push(result);
    }
    let services = cx.services.clone();
    let id = group.clone();
    let begun = services.groups.ask(services.groups.partition_of(&group), move |groups, step| {
        groups.begin_share_reset(step, &id, start_offsets)
    });
    let begun = begun.await;
    let audit = cx.auditor();
    cx.reply_later(async move {
        let reset = async { services.initialize_share_state(&group, begun.result().await?).await };
        let result: Result<(), ApiError> = reset.await;
        if let Err(error) = result {
            return refused(&error);
        }
        audit(format_args!("reset offsets of share group {group}"));
        response
    })
}

fn refused(error: &impl KafkaError) -> AlterShareGroupOffsetsResponse {
    AlterShareGroupOffsetsResponse::default()
        .with_error_code(error.code())
        .with_error_message(error.message())
}
