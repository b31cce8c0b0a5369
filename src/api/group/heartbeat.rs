//! Heartbeat. v3 adds the instance id of static members (KIP-345).

use kafka_protocol::messages::{HeartbeatRequest, HeartbeatResponse};

use crate::api::convert::{caller, name};
use crate::api::errors::error_code;
use crate::api::request::{HandlerResult, Request};

pub(in crate::api) async fn handle(cx: Request<'_>, request: HeartbeatRequest) -> HandlerResult {
    let group = name(&request.group_id)?;
    let generation = request.generation_id;
    let caller = caller(&request.member_id, &request.group_instance_id)?;
    let groups = &cx.services.groups;
    let answer = groups
        .ask(groups.partition_of(&group), move |groups, step| {
            groups.heartbeat(step, &group, &caller, generation)
        })
        .await;
    cx.reply_later(async {
        HeartbeatResponse::default().with_error_code(error_code(&answer.result().await))
    })
}
