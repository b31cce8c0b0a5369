//! OffsetCommit. v6 adds the leader epoch, v7 static members, and v9 member epochs (KIP-848). v9
//! also tells a missing group from a wrong generation, and v10 names topics by id. Up to v4 a
//! client may set a retention time.

use std::iter::repeat;

use kafka_protocol::messages::{OffsetCommitRequest, OffsetCommitResponse};

use super::offset_lists::{fill_in_codes, take_offsets};
use crate::api::convert::{caller, name};
use crate::api::errors::{KafkaError, error_code};
use crate::api::request::{HandlerResult, Request};
use crate::base::types::Timestamp;
use crate::cluster::access::Access;
use crate::coordinator::group::{CommitKind, CommitRequest, GroupError};

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: OffsetCommitRequest,
) -> HandlerResult {
    let retention_ms = Some(request.retention_time_ms).filter(|&millis| millis != -1);
    let now = || cx.services.partitions.clock.read().stamp;
    let expires = retention_ms.map(|it| Timestamp(now().0.saturating_add(it)));
    let mut response = OffsetCommitResponse::default();
    let by_id = cx.version() >= 10;
    let offsets = take_offsets!(cx, access, request, by_id, expires, response);
    if offsets.is_empty() {
        return cx.reply(response);
    }

    let commit = CommitRequest {
        group: name(&request.group_id)?,
        caller: caller(&request.member_id, &request.group_instance_id)?,
        generation: request.generation_id_or_member_epoch,
        kind: if cx.version() >= 9 { CommitKind::KnowsEpochs } else { CommitKind::Classic },
        offsets,
    };
    let groups = &cx.services.groups;
    let version = cx.version();
    let answer = groups
        .ask(groups.partition_of(&commit.group), |groups, step| groups.commit(step, commit))
        .await;
    cx.reply_later(async move {
        match answer.result().await {
            Ok(results) => fill_in_codes!(response, results.iter().map(error_code)),
            Err(GroupError::GroupNotFound) if version < 9 => {
                fill_in_codes!(response, repeat(GroupError::IllegalGeneration.code()))
            }
            Err(error) => fill_in_codes!(response, repeat(error.code())),
        }
        response
    })
}
