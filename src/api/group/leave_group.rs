//! LeaveGroup. v3 removes many members at once, static ones by their instance id (KIP-345).

use kafka_protocol::messages::leave_group_response::MemberResponse;
use kafka_protocol::messages::{LeaveGroupRequest, LeaveGroupResponse};

use crate::api::convert::{caller, name, wire};
use crate::api::errors::{KafkaError, error_code};
use crate::api::request::{HandlerResult, Request};

pub(in crate::api) async fn handle(cx: Request<'_>, request: LeaveGroupRequest) -> HandlerResult {
    let is_batched = cx.version() >= 3;
    let group = name(&request.group_id)?;
    let leaving = if is_batched {
        let members = request.members.iter();
        members
            .map(|member| caller(&member.member_id, &member.group_instance_id))
            .collect::<Result<_, _>>()?
    } else {
        vec![caller(&request.member_id, &None)?]
    };
    let groups = &cx.services.groups;
    let members = leaving.clone();
    let answer = groups
        .ask(groups.partition_of(&group), move |groups, step| groups.leave(step, &group, &leaving))
        .await;

    cx.reply_later(async move {
        let response = LeaveGroupResponse::default();
        match answer.result().await {
            Err(error) => response.with_error_code(error.code()),
            Ok(results) if !is_batched => {
                response.with_error_code(results.first().map_or(0, error_code))
            }
            Ok(results) => {
                let members = members.into_iter().zip(results).map(|(member, result)| {
                    MemberResponse::default()
                        .with_member_id(wire(member.member_id))
                        .with_group_instance_id(member.instance_id.map(wire))
                        .with_error_code(error_code(&result))
                });
                response.with_members(members.collect())
            }
        }
    })
}
