//! JoinGroup. v1 adds the rebalance timeout, v4 hands out the member id first (KIP-394), v5 adds
//! static members (KIP-345), and v9 lets a leader keep its assignment (KIP-814).

use bytes::Bytes;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{JoinGroupRequest, JoinGroupResponse};

use crate::api::convert::{caller, millis, name, wire};
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::coordinator::group::{GroupError, JoinRequest, Joined};

pub(in crate::api) async fn handle(cx: Request<'_>, request: JoinGroupRequest) -> HandlerResult {
    let version = cx.version();
    let caller = caller(&request.member_id, &request.group_instance_id)?;
    // A new member's id is made here, since the coordinator's state machine has no randomness.
    let prefix = caller.instance_id.as_deref().unwrap_or(&cx.client_id);
    let protocols = request
        .protocols
        .iter()
        .map(|each| Ok((name(&each.name)?, Bytes::copy_from_slice(&each.metadata))));
    let join = JoinRequest {
        group: name(&request.group_id)?,
        fresh_id: format!("{prefix:.1000}-{}", cx.services.env.random_id()),
        client_id: name(&cx.client_id)?,
        client_host: cx.peer.client_host(),
        session_timeout: millis(request.session_timeout_ms),
        rebalance_timeout: millis(request.rebalance_timeout_ms)
            .or(millis(request.session_timeout_ms))
            .unwrap_or_default(),
        protocol_type: name(&request.protocol_type)?,
        protocols: protocols.collect::<anyhow::Result<_>>()?,
        can_rejoin_with_id: version >= 4,
        can_skip_assignment: version >= 9,
        caller,
    };
    // The coordinator holds the reply until the rebalance has collected every member.
    let groups = &cx.services.groups;
    let sent_id = join.caller.member_id.clone();
    let answer = groups
        .submit(groups.partition_of(&join.group), |groups, step, responder| {
            groups.join(step, join, responder)
        })
        .await;

    cx.reply_later(async move {
        answer.result().await.map(joined).unwrap_or_else(|error| {
            let member_id = match &error {
                GroupError::MemberIdRequired(id) => id,
                GroupError::Removed => "",
                _ => &sent_id,
            };
            JoinGroupResponse::default()
                .with_error_code(error.code())
                .with_member_id(wire(member_id))
                .with_protocol_name((version < 7).then(Default::default))
        })
    })
}

fn joined(joined: Joined) -> JoinGroupResponse {
    let members = joined.members.into_iter().map(|(member, metadata)| {
        JoinGroupResponseMember::default()
            .with_member_id(wire(member.member_id))
            .with_group_instance_id(member.instance_id.map(wire))
            .with_metadata(metadata)
    });
    JoinGroupResponse::default()
        .with_member_id(wire(joined.member_id))
        .with_generation_id(joined.generation)
        .with_protocol_type(joined.protocol_type.map(wire))
        .with_protocol_name(joined.protocol.map(wire))
        .with_leader(wire(joined.leader))
        .with_skip_assignment(joined.skip_assignment)
        .with_members(members.collect())
}
