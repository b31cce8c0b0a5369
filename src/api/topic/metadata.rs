//! Metadata. v4 lets a client forbid auto-creation, v10 adds topic ids, v12 asks by them.

use std::collections::HashMap;

use anyhow::ensure;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::{self, MetadataRequest, MetadataResponse};
use prost::Message;

use crate::api::cluster::describe_cluster::cluster_operations;
use crate::api::convert::{distinct, millis, wire, wire_ids};
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::base::internal_topics::is_internal_topic;
use crate::base::types::{PartitionId, TopicId};
use crate::cluster::access::{Access, CLUSTER, Denied, Resource};
use crate::cluster::controller::check_topic_name;
use crate::cluster::metadata::Operation::{Create, Describe};
use crate::cluster::metadata::{BrokerState, Image, PartitionState, Topic};
use crate::protocol::extensions::LINEAGE_TAG;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: MetadataRequest,
) -> HandlerResult {
    let has_null_name = request.topics.iter().flatten().any(|topic| topic.name.is_none());
    ensure!(cx.version() >= 10 || !has_null_name, "a topic's name is null");
    ensure!(cx.version() >= 1 || request.topics.is_some(), "the list of topics is null");
    // In v0 an empty list means every topic. Later versions say that with null.
    let requested = request.topics.filter(|topics| cx.version() > 0 || !topics.is_empty());
    if let Some(requested) = &requested
        && cx.version() < 12
        && requested.iter().any(|topic| topic.name.is_none() || !topic.topic_id.is_nil())
    {
        let refuse = |topic: &MetadataRequestTopic| {
            failed(Code::InvalidRequest)
                .with_name(Some(topic.name.clone().unwrap_or_default()))
                .with_topic_id(topic.topic_id)
        };
        return cx.reply(
            MetadataResponse::default().with_topics(requested.iter().map(refuse).collect()),
        );
    }

    let mut topics = match requested {
        None => {
            let image = &cx.services.partitions.view().image;
            let visible = image
                .topics
                .values()
                .filter(|it| access.allows(Describe, Resource::topic(&it.name)));
            visible.map(|topic| describe(image, topic)).collect()
        }
        Some(requested) if requested.iter().any(|topic| !topic.topic_id.is_nil()) => {
            by_id(&cx, &access, requested)
        }
        Some(requested) => {
            by_name(&cx, &access, requested, request.allow_auto_topic_creation).await
        }
    };
    if request.include_topic_authorized_operations {
        let denied = Code::TopicAuthorizationFailed.code();
        for topic in topics.iter_mut().filter(|topic| topic.error_code != denied) {
            if let Some(name) = &topic.name {
                topic.topic_authorized_operations = access.operations(Resource::topic(name));
            }
        }
    }

    let image = cx.services.partitions.view().image.clone();
    let tells_lineage = request.unknown_tagged_fields.contains_key(&LINEAGE_TAG);
    if tells_lineage {
        add_lineages(&image, &mut topics);
    }
    let brokers = image.live_brokers().filter_map(|broker| {
        let address = cx.peer.address_of(&image, broker)?;
        let described = MetadataResponseBroker::default().with_node_id(broker.id.0.into());
        Some(
            described
                .with_host(wire(address.host))
                .with_port(address.port.into())
                .with_rack(broker.rack.as_ref().map(wire)),
        )
    });
    // This broker names itself as the controller, since it forwards admin requests to the real one.
    let mut response = MetadataResponse::default()
        .with_brokers(brokers.collect())
        .with_cluster_id(image.cluster.map(wire))
        .with_controller_id(cx.services.config.node_id.0.into())
        .with_topics(topics);
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cluster_operations(&access);
    }
    if tells_lineage {
        response.unknown_tagged_fields.insert(LINEAGE_TAG, Default::default());
    }
    cx.reply(response)
}

fn add_lineages(image: &Image, topics: &mut [MetadataResponseTopic]) {
    for described in topics.iter_mut().filter(|topic| topic.error_code == 0) {
        let topic = image.topics.get(&TopicId(described.topic_id));
        if let Some(origin) = topic.and_then(|topic| topic.origin.as_ref()) {
            let lineage = origin.lineage.encode_to_vec();
            described.unknown_tagged_fields.insert(LINEAGE_TAG, lineage.into());
        }
    }
}

/// Like Kafka, this ignores the names in a request that has any id.
fn by_id(
    cx: &Request<'_>,
    access: &Access,
    requested: Vec<MetadataRequestTopic>,
) -> Vec<MetadataResponseTopic> {
    let view = cx.services.partitions.view();
    let ids =
        distinct(requested.iter().map(|topic| topic.topic_id).filter(|id| !id.is_nil()), |&id| id);
    let describe_id = |(id, _)| match view.image.topics.get(&TopicId(id)) {
        Some(topic) => match access.check(Describe, Resource::topic(&topic.name)) {
            Ok(()) => describe(&view.image, topic),
            Err(denied) => failed(denied.kind()).with_name(None).with_topic_id(id),
        },
        None => failed(Code::UnknownTopicId).with_name(None).with_topic_id(id),
    };
    ids.map(describe_id).collect()
}

async fn by_name(
    cx: &Request<'_>,
    access: &Access,
    requested: Vec<MetadataRequestTopic>,
    may_create: bool,
) -> Vec<MetadataResponseTopic> {
    let names = requested.into_iter().map(|topic| topic.name.unwrap_or_default());
    let names: Vec<_> = distinct(names, Clone::clone).map(|(name, _)| name).collect();

    let mut view = cx.services.partitions.view();
    let may_create = may_create && cx.services.config.auto_create_topics;
    let mut missing = Vec::new();
    let mut denials: HashMap<_, Denied> = HashMap::new();
    for name in names.iter().map(|name| name.as_str()) {
        let is_to_create = may_create && view.image.topic(name).is_none();
        let mut allowed = access.check(Describe, Resource::topic(name));
        if allowed.is_ok() && is_to_create && !access.allows(Create, CLUSTER) {
            allowed = access.check(Create, Resource::topic(name));
        }
        if let Err(denied) = allowed {
            denials.insert(name, denied);
        } else if is_to_create && check_topic_name(name).is_ok() {
            missing.push(name);
        }
    }
    let mut outcomes = HashMap::new();
    if !missing.is_empty() {
        let created = cx.services.auto_create(Some(cx.sender()), missing).await;
        cx.peer.throttle.mute(millis(created.throttle_time_ms).unwrap_or_default());
        outcomes.extend(created.topics.iter().map(|it| (it.name.to_string(), it.error_code)));
        view = cx.services.partitions.view();
    }

    let describe_name = |name: &messages::TopicName| {
        let code = match (view.image.topic(name), outcomes.get(name.as_str())) {
            _ if denials.contains_key(name.as_str()) => denials[name.as_str()].kind(),
            (Some(topic), _) => return describe(&view.image, topic),
            _ if check_topic_name(name).is_err() => Code::InvalidTopicException,
            (_, Some(&code)) if code == Code::InvalidReplicationFactor.code() => {
                Code::InvalidReplicationFactor
            }
            _ => Code::UnknownTopicOrPartition,
        };
        failed(code).with_name(Some(name.clone()))
    };
    names.iter().map(describe_name).collect()
}

fn failed(code: Code) -> MetadataResponseTopic {
    MetadataResponseTopic::default().with_error_code(code.code())
}

pub(super) fn offline_replicas(
    image: &Image,
    id: PartitionId,
    state: &PartitionState,
) -> Vec<messages::BrokerId> {
    wire_ids(
        state
            .replicas
            .iter()
            .filter(|&&broker| image.replica_status(broker, id) == BrokerState::Fenced),
    )
}

fn describe(image: &Image, topic: &Topic) -> MetadataResponseTopic {
    let partitions = topic.partitions_by_id().map(|(id, state)| {
        MetadataResponsePartition::default()
            .with_partition_index(id.index)
            .with_error_code(state.leader.map_or(Code::LeaderNotAvailable.code(), |_| 0))
            .with_leader_id(state.leader.map_or(-1, |leader| leader.0).into())
            .with_leader_epoch(state.leader_epoch.0)
            .with_replica_nodes(wire_ids(&state.replicas))
            .with_isr_nodes(wire_ids(&state.isr))
            .with_offline_replicas(offline_replicas(image, id, state))
    });
    MetadataResponseTopic::default()
        .with_name(Some(wire(&topic.name)))
        .with_topic_id(topic.id.0)
        .with_is_internal(is_internal_topic(&topic.name))
        .with_partitions(partitions.collect())
}
