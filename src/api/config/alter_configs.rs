//! AlterConfigs. Unlike IncrementalAlterConfigs, it resets every setting that the request leaves
//! out.

use kafka_protocol::messages::alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{AlterConfigsRequest, AlterConfigsResponse};

use super::incremental_alter_configs::{Requested, alter};
use crate::api::admin_context::AdminContext;
use crate::api::errors::{error_code, error_message};
use crate::cluster::access::Access;
use crate::cluster::controller::{Edit, EditKind, Edits};

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    access: Access,
    request: AlterConfigsRequest,
) -> AlterConfigsResponse {
    let results = alter(cx, &access, edits(&request), request.validate_only).await;
    let answers = results.map(|((kind, name), result)| {
        AlterConfigsResourceResponse::default()
            .with_resource_type(kind)
            .with_resource_name(name)
            .with_error_code(error_code(&result))
            .with_error_message(error_message(&result))
    });
    AlterConfigsResponse::default().with_responses(answers.collect())
}

pub(super) fn edits(request: &AlterConfigsRequest) -> Requested {
    let requested = request.resources.iter().map(|each| {
        let list = each.configs.iter().map(|config| Edit {
            name: config.name.to_string(),
            kind: EditKind::Set,
            value: config.value.as_ref().map(ToString::to_string),
        });
        let edits = Edits { list: list.collect(), resets_others: true };
        ((each.resource_type, each.resource_name.clone()), Ok(edits))
    });
    requested.collect()
}
