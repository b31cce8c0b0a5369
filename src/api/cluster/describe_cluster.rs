//! DescribeCluster. A broker lists the brokers, and a controller the controllers. With v1 a client
//! says which of the two it wants (KIP-919), and with v2 it can ask for fenced brokers too.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use crate::api::api_error::ApiError;
use crate::api::convert::wire;
use crate::api::errors::{HandlerError, KafkaError};
use crate::api::local_context::{Listener, LocalContext};
use crate::api::request::HandlerResult;
use crate::api::{Peer, Services};
use crate::base::types::{Address, BrokerId};
use crate::cluster::access::{Access, CLUSTER};
use crate::cluster::metadata::BrokerState;
use crate::cluster::metadata::Operation::{Alter, Describe};
use crate::cluster::quorum::Quorum;

const BROKER_ENDPOINT: i8 = 1;
const CONTROLLER_ENDPOINT: i8 = 2;

pub(in crate::api) fn respond(
    cx: LocalContext<'_>,
    access: Access,
    request: DescribeClusterRequest,
) -> HandlerResult {
    if let Err(error) = check(&cx, &access, request.endpoint_type) {
        let response = DescribeClusterResponse::default().with_error_code(error.code());
        return cx.reply(response.with_error_message(error.message()));
    }
    let mut response = match cx.listener {
        Listener::Broker(services, peer) => brokers(services, peer, request.include_fenced_brokers),
        Listener::Controller(services) => controllers(&services.quorum),
    };
    response.cluster_id = cx.image().cluster.map(wire).unwrap_or_default();
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cluster_operations(&access);
    }
    cx.reply(response)
}

fn check(cx: &LocalContext<'_>, access: &Access, wanted: i8) -> Result<(), ApiError> {
    let (own, message) = match cx.listener {
        Listener::Broker(..) => (BROKER_ENDPOINT, "This is a broker's endpoint."),
        Listener::Controller(_) => {
            // Every tool begins with this request, so as in Kafka only administrators get further.
            access.check(Alter, CLUSTER)?;
            (CONTROLLER_ENDPOINT, "This is a controller's endpoint.")
        }
    };
    let code = match wanted {
        _ if wanted == own => return Ok(()),
        _ if cx.version() == 0 => Code::InvalidRequest,
        BROKER_ENDPOINT | CONTROLLER_ENDPOINT => Code::MismatchedEndpointType,
        _ => Code::UnsupportedEndpointType,
    };
    Err(HandlerError(code, message).into())
}

fn brokers(services: &Services, peer: &Peer, includes_fenced: bool) -> DescribeClusterResponse {
    let image = services.partitions.view().image.clone();
    let brokers = image.brokers.values().filter_map(|broker| {
        let is_fenced = broker.status == BrokerState::Fenced;
        if is_fenced && !includes_fenced {
            return None;
        }
        let described = node(broker.id, peer.address_of(&image, broker)?);
        Some(described.with_is_fenced(is_fenced).with_rack(broker.rack.as_ref().map(wire)))
    });
    DescribeClusterResponse::default()
        .with_brokers(brokers.collect())
        // Clients send admin requests to this id, and every broker forwards them.
        .with_controller_id(services.config.node_id.0.into())
}

fn controllers(quorum: &Quorum) -> DescribeClusterResponse {
    let voters = quorum.voter_addresses();
    let leader = quorum.leader().filter(|leader| voters.contains_key(leader));
    DescribeClusterResponse::default()
        .with_endpoint_type(CONTROLLER_ENDPOINT)
        .with_brokers(voters.into_iter().map(|(id, address)| node(id, address)).collect())
        .with_controller_id(leader.map_or(-1, |leader| leader.0).into())
}

fn node(id: BrokerId, Address { host, port }: Address) -> DescribeClusterBroker {
    DescribeClusterBroker::default()
        .with_broker_id(id.0.into())
        .with_host(wire(host))
        .with_port(port.into())
}

pub(in crate::api) fn cluster_operations(access: &Access) -> i32 {
    if access.allows(Describe, CLUSTER) { access.operations(CLUSTER) } else { 0 }
}
