//! Who is at the other end of a connection.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::data::produce::reordering::ReorderingGuard;
use super::throttle::Throttle;
use crate::base::types::Address;
use crate::cluster::access::{CLUSTER, Identity};
use crate::cluster::metadata::{Broker, Image, Operation};

/// Whether a connection may use the APIs between nodes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PeerRole {
    Client,
    /// While an ACL allows it `ClusterAction`.
    NodeIfAllowed,
    Node,
}

/// One connection, as its handlers see it.
pub(crate) struct Peer {
    pub(crate) local: SocketAddr,
    pub(crate) remote: SocketAddr,
    pub(crate) has_tls: bool,
    /// Cancelled once no more requests can come.
    pub(crate) closed: CancellationToken,
    pub(crate) reordering_guard: ReorderingGuard,
    pub(crate) identity: Arc<Identity>,
    pub(crate) role: PeerRole,
    pub(crate) throttle: Throttle,
}

impl Peer {
    pub(crate) fn is_node(&self, image: &Image) -> bool {
        match self.role {
            PeerRole::Client => false,
            PeerRole::NodeIfAllowed => {
                self.identity.may(&image.security.acls, Operation::ClusterAction, CLUSTER)
            }
            PeerRole::Node => true,
        }
    }

    /// For a group's description. Kafka prints a Java address there, which begins with a slash.
    pub(super) fn client_host(&self) -> String {
        format!("/{}", self.identity.host)
    }

    /// Where this client should connect to reach `broker`.
    pub(super) fn address_of(&self, image: &Image, broker: &Broker) -> Option<Address> {
        match broker.endpoint(&self.identity.listener)? {
            // A lone broker may have many addresses, and this one is known to work.
            Address { host, port } if host.is_empty() && image.brokers.len() == 1 => {
                Some(Address { port: *port, ..self.local.into() })
            }
            _ => broker.address(&self.identity.listener),
        }
    }
}
