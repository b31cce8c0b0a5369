//! FindCoordinator. v1 adds the kind of key, and v4 takes many keys at once (KIP-699).

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};

use crate::api::api_error::Fault;
use crate::api::convert::wire;
use crate::api::errors::{KafkaError, Refusal};
use crate::api::request::{Outcome, Request};
use crate::base::types::{Address, BrokerId, OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::cluster::access::{Access, Denied, Resource};
use crate::cluster::metadata::Operation::Describe;

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: FindCoordinatorRequest,
) -> Outcome {
    let keys = if cx.version() >= 4 { request.coordinator_keys } else { vec![request.key] };
    let allowed: Vec<_> = keys.iter().map(|key| check(&access, request.key_type, key)).collect();
    if allowed.iter().any(Result::is_ok)
        && let Ok((topic, _)) = home(&cx, request.key_type, "")
    {
        cx.services.create_if_missing(topic).await;
    }
    let find = |key: &str, allowed: Result<(), Denied>| -> Result<_, Fault> {
        allowed?;
        Ok(find(&cx, request.key_type, key)?)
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

fn check(access: &Access, key_type: i8, key: &str) -> Result<(), Denied> {
    match key_type {
        GROUP => access.check(Describe, Resource::group(key)),
        TRANSACTION => access.check(Describe, Resource::transaction(key)),
        _ => Ok(()),
    }
}

/// The partition that holds a key's state.
fn home(cx: &Request<'_>, key_type: i8, key: &str) -> Result<(&'static str, Option<i32>), Refusal> {
    match key_type {
        GROUP => Ok((OFFSETS_TOPIC, cx.services.groups.partition_of(key))),
        TRANSACTION => Ok((TRANSACTIONS_TOPIC, cx.services.transactions.partition_of(key))),
        _ => Err(Refusal(Code::InvalidRequest, "klamm has no coordinator for this kind of key.")),
    }
}

fn find(cx: &Request<'_>, key_type: i8, key: &str) -> Result<(BrokerId, Address), Refusal> {
    let image = cx.services.partitions.view().image.clone();
    let (topic, index) = home(cx, key_type, key)?;
    let partition = image.topic(topic).and_then(|topic| topic.partition(index?));
    let leader = partition.and_then(|partition| image.brokers.get(&partition.leader?));
    let found = leader.and_then(|broker| Some((broker.id, cx.peer.address_of(&image, broker)?)));
    found.ok_or(Refusal(Code::CoordinatorNotAvailable, "The key's partition has no leader."))
}
