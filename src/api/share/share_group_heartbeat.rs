//! ShareGroupHeartbeat (KIP-932).

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::share_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ShareGroupHeartbeatRequest, ShareGroupHeartbeatResponse};

use super::acknowledgements::check_member_id;
use crate::api::api_error::ApiError;
use crate::api::convert::{is_blank, name, optional_name, wire};
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Operation::Describe;
use crate::coordinator::group::{ShareHeartbeat, ShareHeartbeatResult, by_topic};
use crate::share::ShareError;

/// New partitions are assigned in the heartbeat after the one that has had them initialized. That
/// one is asked for this soon, where Kafka lets the member wait for a whole interval.
const INTERVAL_AFTER_INITIALIZATION: Duration = Duration::from_millis(100);
const INTERVAL_AFTER_FAILURE: Duration = Duration::from_secs(1);

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: ShareGroupHeartbeatRequest,
) -> HandlerResult {
    if let Err(error) = check(&cx, &access, &request) {
        return cx.reply(refused(&error));
    }
    let topics = request.subscribed_topic_names.as_ref();
    let heartbeat = ShareHeartbeat {
        group: name(&request.group_id)?,
        member_id: name(&request.member_id)?,
        epoch: request.member_epoch,
        client_id: name(&cx.client_id)?,
        client_host: cx.peer.client_host(),
        rack: optional_name(&request.rack_id)?,
        topics: topics.map(|all| all.iter().map(|topic| name(topic)).collect()).transpose()?,
    };
    let group = Arc::from(heartbeat.group.as_str());
    let member_id = wire(&heartbeat.member_id);
    let services = cx.services.clone();
    let index = services.groups.partition_of(&group);
    let answer =
        services.groups.ask(index, |groups, step| groups.share_heartbeat(step, heartbeat)).await;
    cx.reply_later(async move {
        let mut result = match answer.result().await {
            Ok(result) => result,
            Err(error) => return refused(&error),
        };
        if let Some(initialization) = result.initialization.take() {
            let interval = match services.initialize_share_state(&group, initialization).await {
                Ok(()) => INTERVAL_AFTER_INITIALIZATION,
                Err(_) => INTERVAL_AFTER_FAILURE,
            };
            result.heartbeat_interval = result.heartbeat_interval.min(interval);
        }
        accepted(result).with_member_id(Some(member_id))
    })
}

fn check(
    cx: &Request<'_>,
    access: &Access,
    request: &ShareGroupHeartbeatRequest,
) -> Result<(), ApiError> {
    cx.services.check_has_all_group_kinds()?;
    check_member_id(&request.member_id)?;
    let topics = request.subscribed_topic_names.as_deref().unwrap_or_default();
    for topic in topics {
        access.check(Describe, Resource::topic(topic))?;
    }
    let checks = [
        (is_blank(&request.member_id), "The member id is empty."),
        (is_blank(&request.group_id), "The group id is empty."),
        (request.rack_id.as_ref().is_some_and(is_blank), "The rack is empty."),
        (request.member_epoch == 0 && topics.is_empty(), "A join needs topics."),
        (request.member_epoch < -1, "The member epoch is below -1."),
    ];
    match checks.into_iter().find(|&(is_invalid, _)| is_invalid) {
        Some((_, reason)) => Err(ShareError::Invalid(reason).into()),
        None => Ok(()),
    }
}

fn accepted(result: ShareHeartbeatResult) -> ShareGroupHeartbeatResponse {
    let assignment = result.assignment.map(|partitions| {
        let topics = by_topic(&partitions).into_iter().map(|(topic, indexes)| {
            TopicPartitions::default().with_topic_id(topic.0).with_partitions(indexes)
        });
        Assignment::default().with_topic_partitions(topics.collect())
    });
    ShareGroupHeartbeatResponse::default()
        .with_member_epoch(result.epoch)
        .with_heartbeat_interval_ms(result.heartbeat_interval.as_millis() as i32)
        .with_assignment(assignment)
}

fn refused(error: &impl KafkaError) -> ShareGroupHeartbeatResponse {
    ShareGroupHeartbeatResponse::default()
        .with_error_code(error.code())
        .with_error_message(error.message())
}
