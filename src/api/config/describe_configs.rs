//! DescribeConfigs, for topics, groups, client metrics subscriptions, this broker and its loggers.
//! v3 adds types and documentation.

use std::collections::HashSet;

use anyhow::ensure;
use kafka_protocol::messages::describe_configs_request::DescribeConfigsResource;
use kafka_protocol::messages::describe_configs_response::{
    DescribeConfigsResourceResult, DescribeConfigsResult, DescribeConfigsSynonym,
};
use kafka_protocol::messages::{DescribeConfigsRequest, DescribeConfigsResponse};
use kafka_protocol::protocol::StrBytes;

use crate::api::api_error::ApiError;
use crate::api::convert::{limit_repeats, wire};
use crate::api::errors::{error_code, error_message};
use crate::api::local_context::LocalContext;
use crate::api::request::HandlerResult;
use crate::cluster::access::{Access, CLUSTER, Denied, Resource};
use crate::cluster::controller::{TopicError, check_topic_name};
use crate::cluster::metadata::Operation::{self, DescribeConfigs};
use crate::cluster::metadata::{Image, PartitionState, Topic};
use crate::config::{
    Config, Described, DynamicConfig, Kind, Source, describe_subscription,
    fill_in_cluster_defaults, fill_in_min_isr,
};

// Kafka's numbers for the types of config resource.
pub(super) const TOPIC: i8 = 2;
pub(super) const BROKER: i8 = 4;
pub(super) const BROKER_LOGGER: i8 = 8;
pub(super) const CLIENT_METRICS: i8 = 16;
pub(super) const GROUP: i8 = 32;

pub(super) const NO_SETTINGS: TopicError =
    TopicError::Request("Only topics, brokers, loggers, groups and subscriptions have settings.");

/// Any name of a group or a subscription has settings, even if there is no such thing, so a small
/// request could ask for a huge reply.
const MAX_FREE_NAMES: usize = 10_000;

pub(in crate::api) fn respond(
    cx: LocalContext<'_>,
    access: Access,
    request: DescribeConfigsRequest,
) -> HandlerResult {
    limit_repeats(request.resources.iter().map(|each| (each.resource_type, &each.resource_name)))?;
    let kinds = request.resources.iter().map(|each| each.resource_type);
    ensure!(
        kinds.filter(|kind| [GROUP, CLIENT_METRICS].contains(kind)).count() <= MAX_FREE_NAMES,
        "it names more than {MAX_FREE_NAMES} groups and subscriptions"
    );
    let config = cx.config();
    let image = &cx.applied_image();
    let dynamic = image.dynamic_settings(config.node_id);
    let shared = DynamicConfig { shared: dynamic.shared.clone(), ..DynamicConfig::default() };
    let results = request.resources.iter().map(|resource| {
        let is_for_all = resource.resource_name.is_empty();
        let allowed =
            check(&access, DescribeConfigs, resource.resource_type, &resource.resource_name);
        let found = allowed.map_err(ApiError::from).and_then(|()| {
            Ok(settings_of(config, image, if is_for_all { &shared } else { &dynamic }, resource)?)
        });
        let keys: HashSet<_> =
            resource.configuration_keys.iter().flatten().map(StrBytes::as_str).collect();
        let settings = found
            .iter()
            .flatten()
            .filter(|setting| keys.is_empty() || keys.contains(&*setting.name));
        let settings = settings.map(|setting| describe(setting, &request));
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

/// Checks the ACL for a config resource. Any type but topic and group needs the right on the
/// cluster.
pub(super) fn check(
    access: &Access,
    operation: Operation,
    kind: i8,
    name: &str,
) -> Result<(), Denied> {
    let resource = match kind {
        TOPIC => Resource::topic(name),
        GROUP => Resource::group(name),
        _ => CLUSTER,
    };
    access.check(operation, resource)
}

fn settings_of<'a>(
    config: &'a Config,
    image: &'a Image,
    dynamic: &'a DynamicConfig,
    resource: &DescribeConfigsResource,
) -> Result<Vec<Described<'a>>, TopicError> {
    match (resource.resource_type, resource.resource_name.as_str()) {
        (TOPIC, name) => {
            check_topic_name(name)?;
            let topic = image.topic(name).ok_or(TopicError::UnknownName)?;
            Ok(settings_of_topic(config, topic, dynamic))
        }
        // An empty name asks for the cluster-wide defaults that were set at run time.
        (BROKER, "") => {
            let mut settings = settings_of_broker(config, image, dynamic);
            settings.retain(|setting| dynamic.shared.contains_key(&*setting.name));
            Ok(settings)
        }
        (BROKER, id) if id == config.node_id.to_string() => {
            Ok(settings_of_broker(config, image, dynamic))
        }
        (BROKER_LOGGER, id) if id == config.node_id.to_string() => {
            Ok(image.logger_levels(config.node_id).unwrap_or_default().describe(config))
        }
        (BROKER | BROKER_LOGGER, _) => {
            Err(TopicError::Request("The resource's name is not this broker's id."))
        }
        (GROUP, "") => Err(TopicError::Request("A group's id cannot be empty.")),
        (GROUP, id) => Ok(config.describe_group(image.group_settings.get(id), dynamic)),
        (CLIENT_METRICS, "") => Err(TopicError::Request("A subscription's name cannot be empty.")),
        (CLIENT_METRICS, name) => Ok(describe_subscription(image.subscriptions.get(name))),
        _ => Err(NO_SETTINGS),
    }
}

pub(in crate::api) fn settings_of_topic<'a>(
    config: &'a Config,
    topic: &'a Topic,
    dynamic: &'a DynamicConfig,
) -> Vec<Described<'a>> {
    let mut settings = config.describe_topic(&topic.overrides, dynamic);
    let factors = topic.partitions.iter().map(PartitionState::replication_factor);
    fill_in_min_isr(&mut settings, factors.max().unwrap_or(1));
    settings
}

fn settings_of_broker<'a>(
    config: &'a Config,
    image: &Image,
    dynamic: &'a DynamicConfig,
) -> Vec<Described<'a>> {
    let mut settings = config.describe_broker(dynamic);
    let factor = config.cluster.default_replicas(image.staying_brokers().count());
    let endpoints = image.brokers.get(&config.node_id).into_iter().flat_map(|broker| {
        let names = broker.endpoints.iter().map(|(name, _)| name);
        names.filter_map(|name| Some((name.clone(), broker.address(name)?)))
    });
    fill_in_cluster_defaults(&mut settings, factor as usize, &Vec::from_iter(endpoints));
    settings
}

/// The value that applies, and Kafka's number for where it comes from.
pub(in crate::api) fn effective(setting: &Described<'_>) -> (Option<StrBytes>, i8) {
    let Some(first) = setting.layers.first() else { return (None, source_id(Source::Default)) };
    let value = if is_secret(setting) { None } else { Some(wire(first.value())) };
    (value, source_id(first.source))
}

fn describe(
    setting: &Described<'_>,
    request: &DescribeConfigsRequest,
) -> DescribeConfigsResourceResult {
    let (value, source) = effective(setting);
    // As in Kafka, a logger has neither synonyms nor a type.
    let is_logger = source == source_id(Source::Logger);
    let layers = if request.include_synonyms && !is_logger { &setting.layers[..] } else { &[] };
    let synonyms = layers.iter().map(|layer| {
        DescribeConfigsSynonym::default()
            .with_name(wire(&layer.name))
            .with_value((!is_secret(setting)).then(|| wire(&layer.text)))
            .with_source(source_id(layer.source))
    });
    DescribeConfigsResourceResult::default()
        .with_name(wire(&setting.name))
        .with_value(value)
        .with_read_only(setting.is_read_only)
        .with_is_sensitive(is_secret(setting))
        .with_config_source(source)
        .with_synonyms(synonyms.collect())
        .with_config_type(if is_logger { 0 } else { type_id(setting.kind) })
        .with_documentation(
            (request.include_documentation || is_logger).then(|| wire(&setting.documentation)),
        )
}

fn is_secret(setting: &Described<'_>) -> bool {
    matches!(setting.kind, Kind::Password)
}

fn source_id(source: Source) -> i8 {
    match source {
        Source::Topic => 1,
        Source::OneBroker => 2,
        Source::AllBrokers => 3,
        Source::Broker => 4,
        Source::Default => 5,
        Source::Logger => 6,
        Source::Subscription => 7,
        Source::Group => 8,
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
        Kind::Password => 9,
    }
}
