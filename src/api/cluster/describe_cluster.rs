//! DescribeCluster. v1 lets a client ask for the controllers instead (KIP-919), and v2 for
//! fenced brokers too.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use crate::api::convert::wire;
use crate::api::request::{HandlerResult, Request};
use crate::cluster::access::{Access, CLUSTER};
use crate::cluster::metadata::BrokerState;
use crate::cluster::metadata::Operation::Describe;

const BROKER_ENDPOINT: i8 = 1;
const CONTROLLER_ENDPOINT: i8 = 2;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: DescribeClusterRequest,
) -> HandlerResult {
    let mut response = DescribeClusterResponse::default();
    if request.endpoint_type != BROKER_ENDPOINT {
        let is_known = request.endpoint_type == CONTROLLER_ENDPOINT;
        let code =
            if is_known { Code::MismatchedEndpointType } else { Code::UnsupportedEndpointType };
        return cx.reply(
            response
                .with_error_code(code.code())
                .with_error_message(Some("This is a broker's endpoint.".into())),
        );
    }

    let image = cx.services.partitions.view().image.clone();
    let brokers = image.brokers.values().filter_map(|broker| {
        let is_fenced = broker.status == BrokerState::Fenced;
        if is_fenced && !request.include_fenced_brokers {
            return None;
        }
        let address = cx.peer.address_of(&image, broker)?;
        let described = DescribeClusterBroker::default().with_broker_id(broker.id.0.into());
        Some(
            described
                .with_is_fenced(is_fenced)
                .with_host(wire(address.host))
                .with_port(address.port.into())
                .with_rack(broker.rack.as_ref().map(wire)),
        )
    });
    response.brokers = brokers.collect();
    response.cluster_id = image.cluster.map(wire).unwrap_or_default();
    // Clients send admin requests to this id, and every broker forwards them.
    response.controller_id = cx.services.config.node_id.0.into();
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cluster_operations(&access);
    }
    cx.reply(response)
}

pub(in crate::api) fn cluster_operations(access: &Access) -> i32 {
    if access.allows(Describe, CLUSTER) { access.operations(CLUSTER) } else { 0 }
}
