//! DeleteGroups (KIP-229). Only a group without members can be deleted, and its offsets go with it.
//! v3 adds a message to each error.

use std::sync::Arc;

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use crate::api::Services;
use crate::api::api_error::ApiError;
use crate::api::convert::{distinct, name, wire};
use crate::api::errors::{KafkaError, error_code, error_message};
use crate::api::request::{HandlerResult, Request};
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Operation::Delete;
use crate::coordinator::group::{GroupError, StateDeletion};

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: DeleteGroupsRequest,
) -> HandlerResult {
    let ids = request.groups_names.iter().map(|id| name(id)).collect::<Result<Vec<_>, _>>()?;
    let groups = &cx.services.groups;
    let mut answers = Vec::new();
    let audit = cx.auditor();
    let mut denials = Vec::new();
    for (id, _) in distinct(ids, String::clone) {
        let result = DeletableGroupResult::default().with_group_id(wire(&id));
        if let Err(denied) = access.check(Delete, Resource::group(&id)) {
            denials
                .push(result.with_error_code(denied.code()).with_error_message(denied.message()));
            continue;
        }
        let id = Arc::<str>::from(id);
        let requested = id.clone();
        let answer = groups.ask(groups.partition_of(&id), move |groups, step| {
            groups.begin_delete(step, &requested)
        });
        answers.push((id, result, answer.await));
    }
    let services = cx.services.clone();
    cx.reply_later(async move {
        let mut response = DeleteGroupsResponse::default();
        for (id, result, answer) in answers {
            let deleted = finish(&services, id, answer.result().await).await;
            if deleted.is_ok() {
                audit(format_args!("delete group {}", result.group_id.as_str()));
            }
            let result = result.with_error_code(error_code(&deleted));
            response.results.push(result.with_error_message(error_message(&deleted)));
        }
        response.results.extend(denials);
        response
    })
}

/// A share group goes only after its state at the share coordinator.
async fn finish(
    services: &Services,
    id: Arc<str>,
    begun: Result<Option<StateDeletion>, GroupError>,
) -> Result<(), ApiError> {
    let Some(deletion) = begun? else { return Ok(()) };
    services.delete_share_state(&id, deletion).await?;
    let index = services.groups.partition_of(&id);
    let answer = services.groups.ask(index, move |groups, step| groups.delete(step, &id));
    Ok(answer.await.result().await?)
}
