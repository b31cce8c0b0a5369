//! A node's listeners. This module serves Kafka's protocol, and `http` everything else.
//!
//! A [`Server`] accepts the connections of one listener, and gives each a task. A connection passes
//! through `admission` (connection limits), `identify` (TLS), `login` (SASL), and then stays in
//! `connection`, which hands its requests to `api`.
//!
//! Invariant: whatever goes wrong on a connection ends that connection alone.

mod admission;
mod connection;
pub(crate) mod http;
mod identify;
mod login;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use metrics::{Counter, Gauge, Histogram};
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::api::Endpoint;
use crate::base::env::{self, Listener, LogRateLimiter, Socket};
use crate::base::metrics::Metrics;
use crate::cluster::access::Bucket;
use crate::config::DynamicLimits;
use crate::protocol::wire::Budget;
use crate::security::{Credentials, Principal};
use admission::ConnectionPermit;
pub(crate) use admission::{Admission, SharedLimits};

/// Accepting fails again at once while the process is out of file descriptors.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(250);
/// The budget for the large frames of all of a listener's connections that have yet to log in.
const LOGIN_MEMORY_BYTES: usize = 32 << 20;
/// As in Kafka, a connection is closed if `connection_creation_rate` would delay it for longer.
const MAX_QUOTA_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Server {
    name: Arc<str>,
    endpoint: Endpoint,
    credentials: Credentials,
    admission: Admission,
    login_budget: Budget,
    /// Limits the log lines about rejected connections.
    rejection_log_limit: LogRateLimiter,
    /// Limits the log lines about connections that were closed for an error.
    error_log_limit: Mutex<Bucket>,
    stopping: CancellationToken,
    connections: Gauge,
    connection_errors: Counter,
    rejected_connections: Counter,
    logins: Counter,
    failed_logins: Counter,
    quota_waits: Histogram,
    received_bytes: Counter,
    sent_bytes: Counter,
}

impl Server {
    pub(crate) fn new(
        name: &str,
        endpoint: Endpoint,
        credentials: Credentials,
        admission: Admission,
        metrics: &Metrics,
        stopping: CancellationToken,
    ) -> Self {
        let labels = &[("listener", name)];
        let (logins, failed_logins) = login_counters(metrics, name);
        Self {
            name: name.into(),
            endpoint,
            credentials,
            admission,
            rejection_log_limit: LogRateLimiter::default(),
            error_log_limit: Mutex::new(Bucket::FULL),
            login_budget: Budget::new(LOGIN_MEMORY_BYTES),
            stopping,
            connections: metrics.gauge("klamm_connections", "Open connections.", labels),
            connection_errors: metrics.counter(
                "klamm_connection_errors_total",
                "Connections closed for a fault.",
                labels,
            ),
            rejected_connections: metrics.counter(
                "klamm_connections_rejected_total",
                "Connections closed for a limit on their address.",
                labels,
            ),
            quota_waits: metrics.timer(
                "klamm_quota_throttle_duration_seconds",
                "Waits that quotas have imposed on connections.",
                labels,
            ),
            logins,
            failed_logins,
            received_bytes: metrics.counter(
                "klamm_received_bytes_total",
                "Bytes of requests.",
                labels,
            ),
            sent_bytes: metrics.counter("klamm_sent_bytes_total", "Bytes of replies.", labels),
        }
    }

    /// Serves until the node stops, and then until its connections have ended.
    pub(crate) async fn run(self, listener: Box<dyn Listener>) {
        let server = Arc::new(self);
        let mut connections = JoinSet::new();
        loop {
            server.connections.set(connections.len() as f64);
            tokio::select! {
                biased;
                () = server.stopping.cancelled() => break,
                Some(ended) = connections.join_next() => {
                    if let Err(error) = ended {
                        tracing::error!(%error, "a connection panicked; this is a bug in klamm");
                    }
                }
                accepted = listener.accept() => {
                    match accepted {
                        Ok(socket) => if let Some(permit) = server.admit(socket.peer).await {
                            connections.spawn(env::owned(server.clone().serve(socket, permit)));
                        },
                        Err(error) => {
                            tracing::warn!(listener = &*server.name, %error, "cannot accept a connection");
                            sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                        }
                    }
                }
            }
        }
        drop(listener);
        while connections.join_next().await.is_some() {}
    }

    /// While this waits, further connections stay in the listener's backlog.
    async fn admit(&self, peer: SocketAddr) -> Option<ConnectionPermit> {
        let dynamic = || {
            let settings = self.endpoint.image().dynamic_settings(self.endpoint.config().node_id);
            DynamicLimits::new(&settings, &self.name)
        };
        let admitted = self.admission.admit(peer.ip().to_canonical(), dynamic);
        let permit = self.stopping.run_until_cancelled(admitted).await?;
        if permit.is_none() {
            self.reject(peer, "max.connections.per.ip");
        }
        permit
    }

    fn reject(&self, peer: SocketAddr, limit: &str) {
        self.rejected_connections.increment(1);
        if self.rejection_log_limit.is_due() {
            tracing::warn!(%peer, limit, "closing connections of an address that is over its limit");
        }
    }

    async fn serve(self: Arc<Self>, socket: Socket, _permit: ConnectionPermit) {
        if let Some(meter) = self.endpoint.connection_quota(socket.peer.ip().to_canonical()) {
            let wait = meter.charge(1.0);
            if wait > MAX_QUOTA_WAIT {
                // A rejected connection does not count against the quota.
                meter.charge(-1.0);
                return self.reject(socket.peer, "connection_creation_rate");
            }
            if !wait.is_zero() {
                self.quota_waits.record(wait);
            }
            sleep(wait).await;
        }
        let login_deadline = Instant::now() + self.endpoint.config().security.limits.login_timeout;
        // Boxed, so that the task of a plaintext connection does not hold memory for a TLS
        // handshake.
        let handshake =
            self.stopping.run_until_cancelled(Box::pin(self.tls_handshake(socket, login_deadline)));
        let Some((socket, certificate_principal)) = handshake.await.flatten() else { return };

        let closed = CancellationToken::new();
        let _close = closed.clone().drop_guard();
        let principal = certificate_principal.clone().unwrap_or_else(Principal::anonymous);
        let peer = Arc::new(self.peer((socket.local, socket.peer), closed, principal));
        if certificate_principal.is_some() {
            self.logged_in(&peer, "SSL", None);
        }
        connection::serve(&self, &peer, socket, login_deadline).await;
    }
}

/// The counters of a listener's successful logins, and of its failed ones.
fn login_counters(metrics: &Metrics, listener: &str) -> (Counter, Counter) {
    let labels = &[("listener", listener)];
    (
        metrics.counter("klamm_logins_total", "Logins by SASL or by a certificate.", labels),
        metrics.counter(
            "klamm_failed_logins_total",
            "Failed TLS handshakes and SASL logins.",
            labels,
        ),
    )
}
