//! DeleteShareGroupOffsets (KIP-932). An empty group forgets some topics, and will start in them by
//! `share.auto.offset.reset`.

use std::sync::Arc;

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::delete_share_group_offsets_response::DeleteShareGroupOffsetsResponseTopic;
use kafka_protocol::messages::{DeleteShareGroupOffsetsRequest, DeleteShareGroupOffsetsResponse};

use crate::api::api_error::ApiError;
use crate::api::convert::{name, topic_name, wire};
use crate::api::errors::{HandlerError, KafkaError, error_code, error_message};
use crate::api::request::{HandlerResult, Request};
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Operation::Read;
use crate::partition::PartitionError;

const NO_OFFSETS: HandlerError =
    HandlerError(Code::UnknownTopicOrPartition, "The group has no offsets for this topic.");

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: DeleteShareGroupOffsetsRequest,
) -> HandlerResult {
    let group: Arc<str> = name(&request.group_id)?.into();
    let image = cx.services.partitions.view().image.clone();
    let mut topics = Vec::new();
    for requested in &request.topics {
        let name = topic_name(&requested.topic_name)?;
        let id = match access.check(Read, Resource::topic(&name)) {
            Ok(()) => image.topic(&name).map(|topic| topic.id).ok_or(PartitionError::Unknown),
            Err(_) => Err(PartitionError::Forbidden),
        };
        topics.push((name, id));
    }
    let wanted = topics.iter().filter_map(|(_, id)| id.ok()).collect();
    let services = cx.services.clone();
    let id = group.clone();
    let begun = services.groups.ask(services.groups.partition_of(&group), move |groups, step| {
        groups.begin_state_deletion(step, &id, Some(wanted))
    });
    let begun = begun.await;
    let audit = cx.auditor();
    cx.reply_later(async move {
        let delete = async {
            let deletion = begun.result().await?;
            let deleted = deletion.topics.clone();
            services.delete_share_state(&group, deletion).await.map(|()| deleted)
        };
        let mut response = DeleteShareGroupOffsetsResponse::default();
        let deleted = match delete.await {
            Ok(deleted) => deleted,
            Err(error) => {
                return response.with_error_code(error.code()).with_error_message(error.message());
            }
        };
        for (name, id) in topics {
            let result = match id {
                Ok(id) if deleted.contains(&id) => Ok(id.0),
                Ok(_) => Err(ApiError::from(NO_OFFSETS)),
                Err(error) => Err(error.into()),
            };
            if result.is_ok() {
                audit(format_args!("delete offsets of share group {group} in topic {name}"));
            }
            response.responses.push(
                DeleteShareGroupOffsetsResponseTopic::default()
                    .with_topic_name(wire(name))
                    .with_error_code(error_code(&result))
                    .with_error_message(error_message(&result))
                    .with_topic_id(result.unwrap_or_default()),
            );
        }
        response
    })
}
