//! FindCoordinator. v1 adds the key type, and v4 takes many keys at once (KIP-699). v6 finds share
//! coordinators (KIP-932).
//!
//! A key's coordinator is the leader of the partition of an internal topic that the key hashes to.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

use crate::api::api_error::ApiError;
use crate::api::convert::wire;
use crate::api::errors::{HandlerError, KafkaError};
use crate::api::request::{HandlerResult, Request};
use crate::base::internal_topics::{CoordinatorType, InternalTopic};
use crate::base::types::{Address, BrokerId};
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Operation::Describe;
use crate::coordinator::share::ShareKey;

const UNKNOWN_KEY_TYPE: HandlerError =
    HandlerError(Code::InvalidRequest, "klamm has no coordinator for this kind of key.");
const BAD_SHARE_KEY: HandlerError =
    HandlerError(Code::InvalidRequest, "The key must have the form GROUP:TOPIC_ID:PARTITION.");

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: FindCoordinatorRequest,
) -> HandlerResult {
    let topic = InternalTopic::of_key_type(request.key_type)
        .filter(|topic| topic.coordinator != CoordinatorType::Share || cx.version() >= 6);
    let keys = if cx.version() >= 4 { request.coordinator_keys } else { vec![request.key] };
    let allowed: Vec<_> = keys.iter().map(|key| admit(&cx, &access, topic, key)).collect();
    if let Some(topic) = topic
        && allowed.iter().any(Result::is_ok)
    {
        cx.services.create_if_missing(topic.name).await;
    }
    let find = |key: &str, allowed: Result<(), ApiError>| -> Result<_, ApiError> {
        allowed?;
        Ok(find(&cx, topic.ok_or(UNKNOWN_KEY_TYPE)?, key)?)
    };
    let mut found = keys.into_iter().zip(allowed).map(|(key, allowed)| match find(&key, allowed) {
        Ok((broker, Address { host, port })) => {
            let found = Coordinator::default().with_key(key).with_error_message(None);
            found.with_node_id(broker.0.into()).with_host(wire(host)).with_port(port.into())
        }
        Err(error) => {
            let failed =
                Coordinator::default().with_key(key).with_node_id((-1).into()).with_port(-1);
            failed.with_error_code(error.code()).with_error_message(error.message())
        }
    });
    let response = if cx.version() >= 4 {
        FindCoordinatorResponse::default().with_coordinators(found.collect())
    } else {
        let Coordinator { node_id, host, port, error_code, error_message, .. } =
            found.next().unwrap_or_default();
        let response = FindCoordinatorResponse::default()
            .with_error_code(error_code)
            .with_error_message(error_message);
        response.with_node_id(node_id).with_host(host).with_port(port)
    };
    cx.reply(response)
}

fn admit(
    cx: &Request<'_>,
    access: &Access,
    topic: Option<&InternalTopic>,
    key: &str,
) -> Result<(), ApiError> {
    match topic.map(|topic| topic.coordinator) {
        Some(CoordinatorType::Group) => access.check(Describe, Resource::group(key))?,
        Some(CoordinatorType::Transaction) => access.check(Describe, Resource::transaction(key))?,
        Some(CoordinatorType::Share) => {
            cx.check_node()?;
            ShareKey::parse(key).ok_or(BAD_SHARE_KEY)?;
        }
        None => {}
    }
    Ok(())
}

fn find(
    cx: &Request<'_>,
    topic: &InternalTopic,
    key: &str,
) -> Result<(BrokerId, Address), HandlerError> {
    let image = cx.services.partitions.view().image.clone();
    let index = match topic.coordinator {
        CoordinatorType::Group => cx.services.groups.partition_of(key),
        CoordinatorType::Transaction => cx.services.transactions.partition_of(key),
        CoordinatorType::Share => cx.services.shares.states.coordinator.partition_of(key),
    };
    let partition = image.topic(topic.name).and_then(|topic| topic.partition(index?));
    let leader = partition.and_then(|partition| image.brokers.get(&partition.leader?));
    let found = leader.and_then(|broker| Some((broker.id, cx.peer.address_of(&image, broker)?)));
    found.ok_or(HandlerError(Code::CoordinatorNotAvailable, "The key's partition has no leader."))
}
