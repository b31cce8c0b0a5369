//! ConsumerGroupHeartbeat (KIP-848). From v1 the client makes its own member id (KIP-1082), and may
//! subscribe by a regular expression.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::consumer_group_heartbeat_response::{Assignment, TopicPartitions};
use kafka_protocol::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};

use crate::api::convert::{caller, is_blank, millis, name, optional_name, wire};
use crate::api::errors::{HandlerError, KafkaError};
use crate::api::request::{HandlerResult, Request};
use crate::base::types::{PartitionId, TopicId};
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Operation::Describe;
use crate::coordinator::group::{Heartbeat, HeartbeatResult, by_topic};

/// The rebalance timeout of a heartbeat that does not change it.
const UNCHANGED: i32 = -1;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: ConsumerGroupHeartbeatRequest,
) -> HandlerResult {
    let mut named = request.subscribed_topic_names.iter().flatten();
    if let Err(denied) = named.try_for_each(|topic| access.check(Describe, Resource::topic(topic)))
    {
        return cx.reply(refused(&denied));
    }
    if let Some(reason) = validate(&request, cx.version()) {
        return cx.reply(refused(&HandlerError(Code::InvalidRequest, reason)));
    }
    let mut caller = caller(&request.member_id, &request.instance_id)?;
    if caller.member_id.is_empty() && request.member_epoch == 0 {
        caller.member_id = cx.services.env.random_id().to_string();
    }
    let member_id = wire(&caller.member_id);
    let owned = request.topic_partitions.as_ref().map(|topics| {
        let partitions = topics.iter().flat_map(|each| {
            let topic = TopicId(each.topic_id);
            each.partitions.iter().map(move |&index| PartitionId { topic, index })
        });
        partitions.collect()
    });
    let topics = request.subscribed_topic_names.as_ref();
    let heartbeat = Heartbeat {
        group: name(&request.group_id)?,
        caller,
        epoch: request.member_epoch,
        client_id: name(&cx.client_id)?,
        client_host: cx.peer.client_host(),
        identity: cx.services.config.security.has_authorizer.then(|| cx.peer.identity.clone()),
        rack: optional_name(&request.rack_id)?,
        rebalance_timeout: (request.rebalance_timeout_ms != UNCHANGED)
            .then(|| millis(request.rebalance_timeout_ms).unwrap_or_default()),
        topics: topics.map(|all| all.iter().map(|topic| name(topic)).collect()).transpose()?,
        pattern: optional_name(&request.subscribed_topic_regex)?,
        assignor: optional_name(&request.server_assignor)?,
        owned,
    };
    let groups = &cx.services.groups;
    let answer = groups
        .ask(groups.partition_of(&heartbeat.group), |groups, step| {
            groups.consumer_heartbeat(step, heartbeat)
        })
        .await;
    cx.reply_later(async {
        match answer.result().await {
            Ok(result) => accepted(result).with_member_id(Some(member_id)),
            Err(error) => refused(&error),
        }
    })
}

/// Returns the reason if the request is invalid. Epoch 0 joins the group, -1 leaves it, and -2
/// leaves it for a while as a static member.
fn validate(request: &ConsumerGroupHeartbeatRequest, version: i16) -> Option<&'static str> {
    let epoch = request.member_epoch;
    let is_join = request.member_epoch == 0;
    let has_subscription =
        request.subscribed_topic_names.is_some() || request.subscribed_topic_regex.is_some();
    let owns_nothing = request.topic_partitions.as_ref().is_some_and(Vec::is_empty);
    let needs_id = version >= 1 || epoch > 0 || epoch == -1;
    let checks = [
        (needs_id && is_blank(&request.member_id), "The member id is empty."),
        (is_blank(&request.group_id), "The group id is empty."),
        (request.instance_id.as_ref().is_some_and(is_blank), "The instance id is empty."),
        (request.rack_id.as_ref().is_some_and(is_blank), "The rack is empty."),
        (is_join && request.rebalance_timeout_ms == UNCHANGED, "A join needs a rebalance timeout."),
        (is_join && !owns_nothing, "A join needs an empty list of owned partitions."),
        (is_join && !has_subscription, "A join needs topics or a regular expression."),
        (epoch == -2 && request.instance_id.is_none(), "Epoch -2 needs an instance id."),
        (epoch < -2, "The member epoch is below -2."),
    ];
    checks.into_iter().find_map(|(is_invalid, reason)| is_invalid.then_some(reason))
}

fn accepted(result: HeartbeatResult) -> ConsumerGroupHeartbeatResponse {
    let assignment = result.assignment.map(|partitions| {
        let topics = by_topic(&partitions).into_iter().map(|(topic, indexes)| {
            TopicPartitions::default().with_topic_id(topic.0).with_partitions(indexes)
        });
        Assignment::default().with_topic_partitions(topics.collect())
    });
    ConsumerGroupHeartbeatResponse::default()
        .with_member_epoch(result.epoch)
        .with_heartbeat_interval_ms(result.heartbeat_interval.as_millis() as i32)
        .with_assignment(assignment)
}

fn refused(error: &impl KafkaError) -> ConsumerGroupHeartbeatResponse {
    ConsumerGroupHeartbeatResponse::default()
        .with_error_code(error.code())
        .with_error_message(error.message())
}
