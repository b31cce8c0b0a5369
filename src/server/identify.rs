//! Finds out who is at the other end of a connection: the principal of its TLS certificate, and
//! whether it is another node of the cluster.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::time::{Instant, timeout_at};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::Server;
use crate::api::{Endpoint, Peer, PeerRole, Throttle};
use crate::base::env::Socket;
use crate::cluster::access::{Identity, Privilege, audit};
use crate::security::{Principal, explain};

impl Server {
    /// Runs the TLS handshake, if the listener has TLS. Returns the socket to use, and the
    /// principal of the client's certificate if that identifies it. A failure is logged, and gives
    /// `None`.
    pub(super) async fn tls_handshake(
        &self,
        socket: Socket,
        deadline: Instant,
    ) -> Option<(Socket, Option<Principal>)> {
        let Some(tls) = &self.credentials.tls else { return Some((socket, None)) };
        let remote = socket.peer;
        let (stream, ends) = socket.into_stream();
        let reason = match timeout_at(deadline, TlsAcceptor::from(tls.server()?).accept(stream))
            .await
        {
            Ok(Ok(stream)) => {
                // With SASL, a certificate only admits the connection, and the login gives the
                // principal.
                let chain = stream.get_ref().1.peer_certificates().unwrap_or_default();
                let certificate =
                    if self.credentials.sasl().is_none() { chain.first() } else { None };
                match certificate.map(|certificate| tls.principal_of(certificate)).transpose() {
                    Ok(principal) => return Some((ends.around(stream), principal)),
                    Err(error) => error.to_string(),
                }
            }
            // Health checks connect and hang up, which is not worth a log line.
            Ok(Err(error)) if error.kind() != std::io::ErrorKind::InvalidData => return None,
            Ok(Err(error)) => explain(&error),
            Err(_) => "the TLS handshake took longer than connections.login.timeout.ms".to_owned(),
        };
        self.login_failed(remote, "SSL", None, &reason);
        None
    }

    pub(super) fn logged_in(&self, peer: &Peer, mechanism: &str, token_id: Option<&str>) {
        self.logins.increment(1);
        audit::login(&peer.identity, mechanism, token_id);
    }

    pub(super) fn login_failed(
        &self,
        remote: SocketAddr,
        mechanism: &str,
        user: Option<&str>,
        reason: &str,
    ) {
        self.failed_logins.increment(1);
        audit::login_failed(remote.ip().to_canonical(), &self.name, mechanism, user, reason);
    }

    pub(super) fn peer(
        &self,
        (local, remote): (SocketAddr, SocketAddr),
        closed: CancellationToken,
        principal: Principal,
    ) -> Peer {
        let role = self.role(&principal);
        let identity = Arc::new(Identity {
            privilege: Privilege::of(&principal, &self.endpoint.config().security),
            principal,
            host: remote.ip().to_canonical(),
            listener: self.name.clone(),
        });
        let reordering_guard = Default::default();
        let throttle = Throttle::new(self.quota_waits.clone());
        let has_tls = self.credentials.tls.is_some();
        Peer {
            local,
            remote,
            has_tls,
            closed,
            reordering_guard,
            identity,
            role,
            throttle,
            software: Default::default(),
            membership: Default::default(),
        }
    }

    /// Whether `principal` may use the APIs between nodes on this listener.
    fn role(&self, principal: &Principal) -> PeerRole {
        // Without an authorizer, any user can create a delegation token for a super user.
        if principal.is_delegated {
            return PeerRole::Client;
        }
        let config = self.endpoint.config();
        let security = &config.security;
        let is_for_controllers = matches!(self.endpoint, Endpoint::Controller(_));
        if !is_for_controllers && *self.name != config.cluster.inter_broker_listener {
            return PeerRole::Client;
        }
        let is_anonymous = *principal == Principal::anonymous();
        // A peer with this node's own principal is a node. The exception is an anonymous peer of a
        // broker with an authorizer: it may be a client, and must not get around its ACLs.
        let has_our_principal = self.credentials.own_principal().as_ref() == Some(principal)
            && !(is_anonymous && security.has_authorizer && !is_for_controllers);
        // Each node may have a certificate of its own, with its own principal. With neither an
        // authorizer nor super.users to tell them apart, any trusted certificate counts as a
        // node's.
        let has_certificate = self.credentials.sasl().is_none() && !is_anonymous;
        if has_our_principal || security.super_users.contains(principal.as_str()) {
            PeerRole::Node
        } else if security.has_authorizer {
            PeerRole::NodeIfAllowed
        } else if has_certificate && security.super_users.is_empty() {
            PeerRole::Node
        } else {
            PeerRole::Client
        }
    }
}
