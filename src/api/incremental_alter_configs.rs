//! IncrementalAlterConfigs (KIP-339): every topic setting, and a broker's throttles.

use kafka_protocol::messages::incremental_alter_configs_request::{
    AlterConfigsResource, AlterableConfig,
};
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};

use super::admin::Admin;
use super::convert::distinct;
use super::create_topics::warn_of_inert_settings;
use super::describe_configs::{BROKER, TOPIC};
use super::errors::{error_code, error_message};
use crate::controller::{Draft, Edit, EditKind, TopicError};
use crate::types::BrokerId;

pub(super) async fn decide(
    cx: &Admin<'_>,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let asked: Vec<_> =
        distinct(&request.resources, |each| (each.resource_type, each.resource_name.clone()))
            .collect();
    let results =
        cx.decide(asked.clone(), request.validate_only, |draft, (resource, is_repeated)| {
            if is_repeated {
                return Err(TopicError::Request("The request names this resource more than once."));
            }
            alter(draft, resource)?;
            let topic = draft
                .image()
                .topic(&resource.resource_name)
                .filter(|_| resource.resource_type == TOPIC);
            Ok(topic.cloned())
        });
    let answers = asked.iter().zip(results.await).map(|((resource, _), result)| {
        if let (Ok(Some(topic)), false) = (&result, request.validate_only) {
            warn_of_inert_settings(topic);
        }
        AlterConfigsResourceResponse::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name.clone())
            .with_error_code(error_code(&result))
            .with_error_message(error_message(&result))
    });
    IncrementalAlterConfigsResponse::default().with_responses(answers.collect())
}

fn alter(draft: &mut Draft, resource: &AlterConfigsResource) -> Result<(), TopicError> {
    let edits = resource.configs.iter().map(edit).collect::<Result<_, _>>()?;
    match (resource.resource_type, resource.resource_name.as_str()) {
        (TOPIC, name) => draft.edit_topic(name, edits),
        (BROKER, "") => draft.edit_broker(None, edits),
        (BROKER, id) => {
            let id = id
                .parse()
                .map_err(|_| TopicError::Request("The resource's name is not a broker id."))?;
            draft.edit_broker(Some(BrokerId(id)), edits)
        }
        _ => Err(TopicError::Request("Only topics and brokers have settings.")),
    }
}

fn edit(config: &AlterableConfig) -> Result<Edit, TopicError> {
    let kind = match config.config_operation {
        0 => EditKind::Set,
        1 => EditKind::Delete,
        2 => EditKind::Append,
        3 => EditKind::Subtract,
        _ => return Err(TopicError::Request("The operation is unknown.")),
    };
    Ok(Edit {
        name: config.name.to_string(),
        kind,
        value: config.value.as_ref().map(ToString::to_string),
    })
}
