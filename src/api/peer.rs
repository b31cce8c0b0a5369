//! Who is at the other end of a connection.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use super::activity::Membership;
use super::data::produce::reordering::ReorderingGuard;
use super::throttle::Throttle;
use crate::base::types::Address;
use crate::cluster::access::{CLUSTER, Identity};
use crate::cluster::metadata::{Broker, Image, Operation};

/// Whether a connection may use the APIs between nodes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum PeerRole {
    Client,
    /// Counts as a node for as long as an ACL allows it ClusterAction.
    NodeIfAllowed,
    Node,
}

/// The client library, as it names itself in ApiVersions (KIP-511).
#[derive(Clone)]
pub(crate) struct Software {
    pub(super) name: String,
    pub(super) version: String,
}

/// One connection, as its handlers see it.
pub(crate) struct Peer {
    pub(crate) local: SocketAddr,
    pub(crate) remote: SocketAddr,
    pub(crate) has_tls: bool,
    /// Cancelled once the connection reads no more requests.
    pub(crate) closed: CancellationToken,
    pub(crate) reordering_guard: ReorderingGuard,
    pub(crate) identity: Arc<Identity>,
    pub(crate) role: PeerRole,
    pub(crate) throttle: Throttle,
    pub(crate) software: OnceLock<Software>,
    /// Unset for another node, and if `client.activity.enable` is false.
    pub(crate) membership: OnceLock<Membership>,
}

impl Peer {
    /// The same connection after a login. A client names its software before it logs in.
    pub(crate) fn succeeding(self, anonymous: &Self) -> Self {
        Self { software: anonymous.software.clone(), ..self }
    }

    pub(crate) fn is_node(&self, image: &Image) -> bool {
        match self.role {
            PeerRole::Client => false,
            PeerRole::NodeIfAllowed => {
                self.identity.may(&image.security.acls, Operation::ClusterAction, CLUSTER)
            }
            PeerRole::Node => true,
        }
    }

    /// The host as DescribeGroups shows it. Kafka prints a Java address there, which begins with a
    /// slash.
    pub(super) fn client_host(&self) -> String {
        format!("/{}", self.identity.host)
    }

    /// The address at which this client can reach `broker`: the one for the listener that it came
    /// in on.
    pub(super) fn address_of(&self, image: &Image, broker: &Broker) -> Option<Address> {
        match broker.endpoint(&self.identity.listener)? {
            // A single broker that advertises no host may have many addresses. The one that this
            // client has connected to is known to work.
            Address { host, port } if host.is_empty() && image.brokers.len() == 1 => {
                Some(Address { port: *port, ..self.local.into() })
            }
            _ => broker.address(&self.identity.listener),
        }
    }
}
