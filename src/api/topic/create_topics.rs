//! CreateTopics. v4 allows -1 for the broker's defaults, v5 returns the settings, v7 the id.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::create_topics_response::{
    CreatableTopicConfigs, CreatableTopicResult,
};
use kafka_protocol::messages::{CreateTopicsRequest, CreateTopicsResponse};

use crate::api::admin_context::AdminContext;
use crate::api::config::describe_configs::{effective, settings_of_topic};
use crate::api::convert::{broker_ids, distinct, wire};
use crate::api::errors::{error_code, error_message};
use crate::base::types::{BrokerId, TopicId};
use crate::cluster::access::{Access, CLUSTER, Resource};
use crate::cluster::controller::{Layout, MetadataDelta, NewTopic, TopicError};
use crate::cluster::metadata::Operation::{Create, DescribeConfigs};
use crate::cluster::metadata::Topic;
use crate::config::Config;

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    access: Access,
    request: CreateTopicsRequest,
) -> CreateTopicsResponse {
    let requested: Vec<_> = distinct(&request.topics, |topic| topic.name.clone()).collect();
    let starting = match cx.quorum {
        Some(quorum) => quorum.starting_brokers().await,
        None => Vec::new(),
    };
    let results =
        cx.decide(requested.clone(), request.validate_only, |delta, (topic, is_repeated)| {
            if is_repeated {
                Err(TopicError::Request("The request names this topic more than once."))?;
            }
            if !access.allows(Create, CLUSTER) {
                access.check(Create, Resource::topic(&topic.name))?;
            }
            let settings = topic
                .configs
                .iter()
                .map(|each| (each.name.to_string(), each.value.as_ref().map(ToString::to_string)));
            cx.mutate(6, request.validate_only, || {
                let created = delta.create_topic(NewTopic {
                    id: TopicId(cx.env.random_id()),
                    name: topic.name.to_string(),
                    layout: layout(cx.config, delta, &starting, topic)?,
                    settings: settings.collect(),
                })?;
                let partitions = created.partitions.len();
                Ok((created, partitions))
            })
        });

    let mut response = CreateTopicsResponse::default();
    for ((requested, _), result) in requested.iter().zip(results.await) {
        let mut answer = CreatableTopicResult::default()
            .with_name(requested.name.clone())
            .with_error_code(error_code(&result))
            .with_error_message(error_message(&result));
        if let Ok(topic) = result {
            answer = if access.allows(DescribeConfigs, Resource::topic(&topic.name)) {
                describe(answer, cx, &topic)
            } else {
                answer
                    .with_topic_id(topic.id.0)
                    .with_topic_config_error_code(Code::TopicAuthorizationFailed.code())
            };
        }
        response.topics.push(answer);
    }
    response.with_throttle_time_ms(cx.throttle_ms())
}

/// The topic's partition count and replication factor, or its explicit assignment.
///
/// The default replication factor also counts brokers that are down or still `starting`, so that an
/// outage or a slow start cannot give a new topic fewer replicas.
fn layout(
    config: &Config,
    delta: &MetadataDelta,
    starting: &[BrokerId],
    topic: &CreatableTopic,
) -> Result<Layout, TopicError> {
    let partitions = Some(topic.num_partitions).filter(|&count| count != -1);
    let factor = Some(topic.replication_factor).filter(|&factor| factor != -1);
    if topic.assignments.is_empty() {
        let image = delta.image();
        let registered = image.brokers.keys().filter(|&&id| delta.takes_replicas(id)).count();
        let unregistered = starting.iter().filter(|id| !image.brokers.contains_key(id)).count();
        let default_factor = match delta.internal_replicas(&topic.name) {
            Some(configured) => configured.min(registered.max(1)) as i16,
            None => config.cluster.default_replicas(registered + unregistered),
        };
        return Ok(Layout::Counts {
            partitions: partitions.unwrap_or(config.default_partitions),
            replication_factor: factor.unwrap_or(default_factor),
        });
    }
    if partitions.is_some() || factor.is_some() {
        return Err(TopicError::Request(
            "With an assignment, the partition count and replication factor must be -1.",
        ));
    }
    Ok(Layout::Assigned(
        topic
            .assignments
            .iter()
            .map(|each| (each.partition_index, broker_ids(&each.broker_ids)))
            .collect(),
    ))
}

fn describe(
    answer: CreatableTopicResult,
    cx: &AdminContext<'_>,
    topic: &Topic,
) -> CreatableTopicResult {
    let dynamic = cx.image.dynamic_settings(cx.config.node_id);
    let settings = settings_of_topic(cx.config, topic, &dynamic).into_iter().map(|setting| {
        let (value, source) = effective(&setting);
        CreatableTopicConfigs::default()
            .with_name(wire(setting.name))
            .with_value(value)
            .with_config_source(source)
    });
    answer
        .with_topic_id(topic.id.0)
        .with_num_partitions(topic.partitions.len() as i32)
        .with_replication_factor(topic.partitions[0].replicas.len() as i16)
        .with_configs(Some(settings.collect()))
}
