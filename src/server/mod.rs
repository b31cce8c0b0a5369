//! Accepts connections, and gives each a task.
//!
//! Invariant: whatever goes wrong on a connection ends that connection alone.

mod connection;

use std::sync::Arc;
use std::time::Duration;

use metrics::{Counter, Gauge};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::api::{Endpoint, Peer};
use crate::env::{self, Listener, Socket};
use crate::metrics::Metrics;

/// Accepting fails again at once while the process is out of file descriptors.
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(250);

pub(crate) struct Server {
    name: Arc<str>,
    endpoint: Endpoint,
    stopping: CancellationToken,
    connections: Gauge,
    refused: Counter,
    received_bytes: Counter,
    sent_bytes: Counter,
}

impl Server {
    pub(crate) fn new(
        name: &str,
        endpoint: Endpoint,
        metrics: &Metrics,
        stopping: CancellationToken,
    ) -> Self {
        let labels = &[("listener", name)];
        Self {
            name: name.into(),
            endpoint,
            stopping,
            connections: metrics.gauge("klamm_connections", "Open connections.", labels),
            refused: metrics.counter(
                "klamm_connection_errors_total",
                "Connections closed for a fault.",
                labels,
            ),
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
                accepted = listener.accept(), if connections.len() < server.endpoint.config().max_connections => {
                    match accepted {
                        Ok(socket) => drop(connections.spawn(env::owned(server.clone().serve(socket)))),
                        Err(error) => {
                            tracing::warn!(listener = &*server.name, %error, "cannot accept a connection");
                            tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                        }
                    }
                }
            }
        }
        drop(listener);
        while connections.join_next().await.is_some() {}
    }

    async fn serve(self: Arc<Self>, socket: Socket) {
        let closed = CancellationToken::new();
        let _close = closed.clone().drop_guard();
        let peer = Peer {
            listener: self.name.clone(),
            local: socket.local,
            remote: socket.peer,
            closed,
            refused: Default::default(),
        };
        connection::serve(&self, &Arc::new(peer), socket).await;
    }
}
