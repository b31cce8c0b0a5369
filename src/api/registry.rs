//! `PrivateApi::Registry`: the schema registry's REST API on a Kafka connection, and the calls
//! between brokers about it. The registry checks the ACLs.

use std::sync::Arc;

use anyhow::{Context, ensure};
use bytes::Bytes;
use prost::Message;

use super::{Peer, Services};
use crate::cluster::access::{CLUSTER, audit};
use crate::cluster::metadata::Operation;
use crate::cluster::quorum::calls::Sender;
use crate::protocol::registry::{Call, Request};

/// An error closes the connection.
pub(super) async fn handle(
    services: &Services,
    peer: &Peer,
    body: Bytes,
) -> anyhow::Result<Vec<u8>> {
    let Call { request, sender } = Call::decode(body)?;
    let registry = &services.registry;
    let check_node = || {
        let is_node = peer.is_node(&services.controller_client.image());
        if !is_node {
            audit::denied(&peer.identity, "Registry", Operation::ClusterAction, CLUSTER);
        }
        ensure!(is_node, "only brokers may send this call");
        Ok(())
    };
    Ok(match (request.context("the call is not understood")?, sender) {
        (Request::Rest(request), None) => {
            registry.answer(&peer.identity, request).await.encode_to_vec()
        }
        (Request::Rest(request), Some(sender)) => {
            check_node()?;
            let client = Arc::new(Sender::decode(sender)?.identity(&services.config.security));
            registry.answer_forwarded(&client, request).await.encode_to_vec()
        }
        (Request::Tail(request), _) => {
            check_node()?;
            registry.serve_tail(&request).await.encode_to_vec()
        }
    })
}
