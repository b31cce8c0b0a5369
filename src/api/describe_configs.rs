//! DescribeConfigs, for topics and this broker. v3 adds types and documentation.

use std::collections::HashSet;

use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use kafka_protocol::protocol::StrBytes;

use super::convert::{check_repeats, wire};
use super::errors::{error_code, error_message};
use super::request::{Outcome, Request};
use crate::config::{Described, Kind, Side, Source};
use crate::controller::{TopicError, check_topic_name};

pub(super) const TOPIC: i8 = 2;
pub(super) const BROKER: i8 = 4;

pub(super) async fn handle(cx: Request<'_>, request: DescribeConfigsRequest) -> Outcome {
    check_repeats(request.resources.iter().map(|each| (each.resource_type, &each.resource_name)))?;
    let results = request.resources.iter().map(|resource| {
        let found = settings_of(&cx, resource);
        let keys: HashSet<_> =
            resource.configuration_keys.iter().flatten().map(StrBytes::as_str).collect();
        let settings =
            found.iter().flatten().filter(|setting| keys.is_empty() || keys.contains(setting.name));
        let settings = settings.map(|setting| {
            describe(setting, &request).with_read_only(
                resource.resource_type == BROKER && !Side::is_rate_setting(setting.name),
            )
        });
        DescribeConfigsResult::default()
            .with_resource_type(resource.resource_type)
            .with_resource_name(resource.resource_name.clone())
            .with_error_code(error_code(&found))
            .with_error_message(error_message(&found))
            .with_configs(settings.collect())
    });
    let response = DescribeConfigsResponse::default().with_results(results.collect());
    cx.reply(response)
}

fn settings_of(
    cx: &Request<'_>,
    resource: &DescribeConfigsResource,
) -> Result<Vec<Described>, TopicError> {
    let (config, image) = (&cx.services.config, &cx.services.partitions.view().image);
    let dynamic = |owner| image.broker_settings.get(&owner).cloned().unwrap_or_default();
    match (resource.resource_type, resource.resource_name.as_str()) {
        (TOPIC, name) => {
            check_topic_name(name)?;
            Ok(config
                .describe_topic(&image.topic(name).ok_or(TopicError::UnknownName)?.overrides)
                .collect())
        }
        // This asks for the settings that were changed for all brokers at run time.
        (BROKER, "") => {
            let (none, shared) = (Default::default(), dynamic(None));
            Ok(config
                .describe_broker(&none, &shared)
                .filter(|setting| shared.contains_key(setting.name))
                .collect())
        }
        (BROKER, id) if id == config.node_id.to_string() => {
            Ok(config.describe_broker(&dynamic(Some(config.node_id)), &dynamic(None)).collect())
        }
        (BROKER, _) => Err(TopicError::Request("The resource's name is not this broker's id.")),
        _ => Err(TopicError::Request("Only topics and brokers have settings.")),
    }
}

/// The value that applies, and Kafka's number for where it comes from.
pub(super) fn effective(setting: &Described) -> (Option<StrBytes>, i8) {
    let first = setting.layers.first();
    (
        first.map(|(_, value, _)| wire(value)),
        source_id(first.map_or(Source::Default, |&(.., source)| source)),
    )
}

fn describe(
    setting: &Described,
    request: &DescribeConfigsRequest,
) -> DescribeConfigsResourceResult {
    let (value, source) = effective(setting);
    let synonyms =
        setting.layers.iter().filter(|_| request.include_synonyms).map(|(name, value, source)| {
            DescribeConfigsSynonym::default()
                .with_name(wire(name))
                .with_value(Some(wire(value)))
                .with_source(source_id(*source))
        });
    DescribeConfigsResourceResult::default()
        .with_name(setting.name.into())
        .with_value(value)
        .with_config_source(source)
        .with_synonyms(synonyms.collect())
        .with_config_type(type_id(setting.kind))
        .with_documentation(request.include_documentation.then(|| wire(&setting.documentation)))
}

fn source_id(source: Source) -> i8 {
    match source {
        Source::Topic => 1,
        Source::OneBroker => 2,
        Source::AllBrokers => 3,
        Source::Broker => 4,
        Source::Default => 5,
    }
}

fn type_id(kind: Kind) -> i8 {
    match kind {
        Kind::Bool => 1,
        Kind::Text | Kind::OneOf(_) => 2,
        Kind::Int(_) | Kind::Between(..) | Kind::Level(_) => 3,
        Kind::Short(_) => 4,
        Kind::Long(_) => 5,
        Kind::Ratio => 6,
        Kind::List(_) | Kind::Replicas => 7,
    }
}
