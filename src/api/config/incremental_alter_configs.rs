//! IncrementalAlterConfigs (KIP-339): the settings of topics, brokers, groups and client metrics
//! subscriptions, and log levels.

use std::collections::HashSet;

use kafka_protocol::messages::incremental_alter_configs_request::AlterableConfig;
use kafka_protocol::messages::incremental_alter_configs_response::AlterConfigsResourceResponse;
use kafka_protocol::messages::{IncrementalAlterConfigsRequest, IncrementalAlterConfigsResponse};
use kafka_protocol::protocol::StrBytes;

use super::describe_configs::{
    BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP, NO_SETTINGS, TOPIC, check,
};
use crate::api::admin_context::AdminContext;
use crate::api::api_error::ApiError;
use crate::api::convert::distinct;
use crate::api::errors::{error_code, error_message};
use crate::base::types::BrokerId;
use crate::cluster::access::Access;
use crate::cluster::controller::{Edit, EditKind, Edits, TopicError, check_topic_name};
use crate::cluster::metadata::Operation::AlterConfigs;

/// A resource's type and name.
pub(super) type Resource = (i8, StrBytes);
pub(super) type Requested = Vec<(Resource, Result<Edits, TopicError>)>;

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    access: Access,
    request: IncrementalAlterConfigsRequest,
) -> IncrementalAlterConfigsResponse {
    let results = alter(cx, &access, edits(&request), request.validate_only).await;
    let answers = results.map(|((kind, name), result)| {
        AlterConfigsResourceResponse::default()
            .with_resource_type(kind)
            .with_resource_name(name)
            .with_error_code(error_code(&result))
            .with_error_message(error_message(&result))
    });
    IncrementalAlterConfigsResponse::default().with_responses(answers.collect())
}

pub(super) fn edits(request: &IncrementalAlterConfigsRequest) -> Requested {
    let requested = request.resources.iter().map(|each| {
        let list = each.configs.iter().map(edit).collect::<Result<_, _>>();
        let edits = list.map(|list| Edits { list, resets_others: false });
        ((each.resource_type, each.resource_name.clone()), edits)
    });
    requested.collect()
}

pub(super) async fn alter(
    cx: &AdminContext<'_>,
    access: &Access,
    requested: Requested,
    validate_only: bool,
) -> impl Iterator<Item = (Resource, Result<(), ApiError>)> + use<> {
    let resources: Vec<_> = requested.iter().map(|(resource, _)| resource.clone()).collect();
    let repeated: HashSet<_> =
        distinct(&resources, |&it| it).filter(|it| it.1).map(|it| it.0.clone()).collect();
    let results = cx.decide(requested, validate_only, |delta, (resource, edits)| {
        let is_repeated = repeated.contains(&resource);
        let (kind, name) = resource;
        check(access, AlterConfigs, kind, &name)?;
        let edited = match (kind, name.as_str()) {
            _ if is_repeated => {
                Err(TopicError::Request("The request names this resource more than once."))
            }
            (TOPIC, "") => Err(TopicError::Request("A topic's name cannot be empty.")),
            (TOPIC, name) => check_topic_name(name).and_then(|()| delta.edit_topic(name, edits?)),
            (GROUP, id) => delta.edit_group(id, edits?, cx.config),
            (CLIENT_METRICS, name) => delta.edit_subscription(name, edits?),
            (BROKER, "") => delta.edit_broker(None, edits?),
            (BROKER, id) => broker_id(id).and_then(|id| delta.edit_broker(Some(id), edits?)),
            (BROKER_LOGGER, id) => broker_id(id).and_then(|id| delta.edit_loggers(id, edits?)),
            _ => Err(NO_SETTINGS),
        };
        Ok::<_, ApiError>(edited?)
    });
    resources.into_iter().zip(results.await)
}

fn broker_id(name: &str) -> Result<BrokerId, TopicError> {
    let id =
        name.parse().map_err(|_| TopicError::Request("The resource's name is not a broker id."));
    id.map(BrokerId)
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
