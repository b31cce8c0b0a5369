//! SyncGroup. v3 adds static members, and v5 has both sides confirm the protocol (KIP-559).

use bytes::Bytes;
use kafka_protocol::messages::{SyncGroupRequest, SyncGroupResponse};

use crate::api::convert::{caller, name, optional_name, wire};
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::coordinator::group::{GroupError, SyncRequest, Synced};

pub(in crate::api) async fn handle(cx: Request<'_>, request: SyncGroupRequest) -> HandlerResult {
    let refuse = |error: GroupError| SyncGroupResponse::default().with_error_code(error.code());
    if cx.version() >= 5 && (request.protocol_type.is_none() || request.protocol_name.is_none()) {
        return cx.reply(refuse(GroupError::InconsistentProtocol));
    }
    let assignments = request
        .assignments
        .iter()
        .map(|each| (each.member_id.to_string(), Bytes::copy_from_slice(&each.assignment)));
    let sync = SyncRequest {
        group: name(&request.group_id)?,
        caller: caller(&request.member_id, &request.group_instance_id)?,
        generation: request.generation_id,
        protocol_type: optional_name(&request.protocol_type)?,
        protocol: optional_name(&request.protocol_name)?,
        assignments: assignments.collect(),
    };
    // The coordinator holds the reply until the leader of the group has sent the assignment.
    let groups = &cx.services.groups;
    let answer = groups
        .submit(groups.partition_of(&sync.group), |groups, step, responder| {
            groups.sync(step, sync, responder)
        })
        .await;
    cx.reply_later(async move {
        answer.result().await.map_or_else(
            refuse,
            |Synced { protocol_type, protocol, assignment }| {
                SyncGroupResponse::default()
                    .with_protocol_type(protocol_type.map(wire))
                    .with_protocol_name(protocol.map(wire))
                    .with_assignment(assignment)
            },
        )
    })
}
