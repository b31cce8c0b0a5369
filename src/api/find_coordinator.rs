//! FindCoordinator. v1 adds the kind of key, and v4 takes many keys at once (KIP-699).

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::find_coordinator_response::Coordinator;
use kafka_protocol::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_protocol::protocol::StrBytes;

use super::convert::wire;
use super::errors::{KafkaError, NO_TRANSACTIONS, Refusal};
use super::request::{Outcome, Request};
use crate::types::{Address, BrokerId, OFFSETS_TOPIC};

const GROUP: i8 = 0;
const TRANSACTION: i8 = 1;

pub(super) async fn handle(cx: Request<'_>, request: FindCoordinatorRequest) -> Outcome {
    if request.key_type == GROUP && cx.services.groups.partition_count() == 0 {
        cx.services.auto_create(vec![OFFSETS_TOPIC]).await;
    }
    let find = |key: StrBytes| match find(&cx, request.key_type, &key) {
        Ok((broker, Address { host, port })) => {
            let found = Coordinator::default().with_key(key).with_error_message(None);
            found.with_node_id(broker.0.into()).with_host(wire(host)).with_port(port.into())
        }
        Err(error) => {
            let failed =
                Coordinator::default().with_key(key).with_node_id((-1).into()).with_port(-1);
            failed.with_error_code(error.code()).with_error_message(error.message())
        }
    };
    let response = if cx.version() >= 4 {
        FindCoordinatorResponse::default()
            .with_coordinators(request.coordinator_keys.into_iter().map(find).collect())
    } else {
        let Coordinator { node_id, host, port, error_code, error_message, .. } = find(request.key);
        let response = FindCoordinatorResponse::default()
            .with_error_code(error_code)
            .with_error_message(error_message);
        response.with_node_id(node_id).with_host(host).with_port(port)
    };
    cx.reply(response)
}

fn find(cx: &Request<'_>, key_type: i8, key: &str) -> Result<(BrokerId, Address), Refusal> {
    match key_type {
        GROUP => {}
        TRANSACTION => return Err(NO_TRANSACTIONS),
        _ => {
            return Err(Refusal(
                Code::InvalidRequest,
                "klamm has no coordinator for this kind of key.",
            ));
        }
    }
    let image = cx.services.partitions.view().image.clone();
    let partition = image
        .topic(OFFSETS_TOPIC)
        .and_then(|topic| topic.partition(cx.services.groups.partition_of(key)));
    let leader = partition.and_then(|partition| image.brokers.get(&partition.leader?));
    let found = leader.and_then(|broker| Some((broker.id, cx.peer.address_of(&image, broker)?)));
    found.ok_or(Refusal(Code::CoordinatorNotAvailable, "The group's partition has no leader."))
}
