//! DeleteGroups (KIP-229). Only a group without members can be deleted, and its offsets go with it.
//! v3 adds a message to each error.

use kafka_protocol::messages::delete_groups_response::DeletableGroupResult;
use kafka_protocol::messages::{DeleteGroupsRequest, DeleteGroupsResponse};

use crate::api::convert::{distinct, name, wire};
use crate::api::errors::{KafkaError, error_code, error_message};
use crate::api::request::{HandlerResult, Request};
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Operation::Delete;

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
        let index = groups.partition_of(&id);
        answers
            .push((result, groups.ask(index, move |groups, step| groups.delete(step, &id)).await));
    }
    cx.reply_later(async move {
        let mut response = DeleteGroupsResponse::default();
        for (result, answer) in answers {
            let deleted = answer.result().await;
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
