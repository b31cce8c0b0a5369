//! AlterClientQuotas (KIP-546).

use std::collections::BTreeSet;

use kafka_protocol::messages::alter_client_quotas_request::EntryData;
use kafka_protocol::messages::alter_client_quotas_response::{self as response, EntityData};
use kafka_protocol::messages::{AlterClientQuotasRequest, AlterClientQuotasResponse};
use kafka_protocol::protocol::StrBytes;

use crate::api::admin_context::AdminContext;
use crate::api::convert::distinct;
use crate::api::errors::{error_code, error_message};
use crate::cluster::controller::SecurityError;
use crate::cluster::metadata::QuotaEntity;

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    request: AlterClientQuotasRequest,
) -> AlterClientQuotasResponse {
    let requested: Vec<_> =
        distinct(&request.entries, |&entry| BTreeSet::from_iter(parts(entry))).collect();
    let results =
        cx.decide(requested.clone(), request.validate_only, |delta, (entry, is_repeated)| {
            if is_repeated {
                return Err(SecurityError::Request(
                    "The request names this entity more than once.",
                ));
            }
            let entity = QuotaEntity::from_parts(parts(entry)).ok_or(SecurityError::Request(
                "The entity types are user, client-id and ip, each at most once.",
            ))?;
            let edits =
                entry.ops.iter().map(|op| (op.key.as_str(), (!op.remove).then_some(op.value)));
            delta.edit_quotas(entity, &Vec::from_iter(edits))
        });
    let answers = requested
        .iter()
        .zip(results.await)
        .map(|((entry, _), result)| answer(entry, error_code(&result), error_message(&result)));
    AlterClientQuotasResponse::default().with_entries(answers.collect())
}

fn parts(entry: &EntryData) -> impl Iterator<Item = (&str, Option<&str>)> {
    entry.entity.iter().map(|part| (part.entity_type.as_str(), part.entity_name.as_deref()))
}

pub(in crate::api) fn answer(
    entry: &EntryData,
    code: i16,
    message: Option<StrBytes>,
) -> response::EntryData {
    let entity = entry.entity.iter().map(|part| {
        EntityData::default()
            .with_entity_type(part.entity_type.clone())
            .with_entity_name(part.entity_name.clone())
    });
    response::EntryData::default()
        .with_error_code(code)
        .with_error_message(message)
        .with_entity(entity.collect())
}
