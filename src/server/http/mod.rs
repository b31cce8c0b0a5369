//! The HTTP server on `http.listener`.
//!
//! | Path | Answers |
//! |---|---|
//! | `/metrics` | a Prometheus scrape |
//! | `/healthz` | 200 while the process runs |
//! | `/readyz` | 200 while the node serves clients and all its data directories take writes |
//! | `/insyncz` | 200 if it is also caught up, so that a rolling restart may stop the next node |
//! | all others | the web console |

pub(crate) mod console;
mod deadline;
mod in_sync;
pub(crate) mod metrics;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::extract::connect_info::Connected;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio_util::sync::CancellationToken;

use crate::base::env::Listener;
use crate::server::http::console::PeerIp;
use crate::server::http::metrics::Scraper;
use crate::storage::LogDir;
use deadline::WithDeadline;

#[derive(Clone)]
pub(crate) struct Status {
    pub(crate) scraper: Arc<Scraper>,
    /// The data directories. Set once the node has recovered them and serves clients.
    pub(crate) dirs: Arc<std::sync::OnceLock<Vec<Arc<LogDir>>>>,
    pub(crate) stopping: CancellationToken,
}

pub(crate) async fn serve(
    listener: Box<dyn Listener>,
    status: Status,
    console: Router,
) -> anyhow::Result<()> {
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/insyncz", get(sync_state));
    let listener = EnvListener { listener, max_idle: status.scraper.config.max_idle };
    let routes = routes.with_state(status).merge(console);
    Ok(axum::serve(listener, routes.into_make_service_with_connect_info::<PeerIp>()).await?)
}

async fn metrics(State(status): State<Status>) -> impl IntoResponse {
    let page = status.scraper.scrape().await;
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page)
}

async fn readiness(State(status): State<Status>) -> (StatusCode, String) {
    health_response(status.why_not_ready(), "ready")
}

async fn sync_state(State(status): State<Status>) -> (StatusCode, String) {
    let problem = status.why_not_ready().or_else(|| in_sync::why_not_in_sync(&status.scraper));
    health_response(problem, "in sync")
}

fn health_response(problem: Option<String>, healthy: &str) -> (StatusCode, String) {
    match problem {
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
        None => (StatusCode::OK, format!("{healthy}\n")),
    }
}

impl Status {
    fn why_not_ready(&self) -> Option<String> {
        if self.stopping.is_cancelled() {
            return Some("stopping".to_owned());
        }
        let Some(dirs) = self.dirs.get() else { return Some("starting".to_owned()) };
        if let Some(stalled) = dirs.iter().find(|dir| dir.is_stalled()) {
            return Some(format!(
                "writes to data directory {} are stalled",
                stalled.path().display()
            ));
        }
        let offline = dirs.iter().find(|dir| dir.check_online().is_err())?;
        Some(format!("data directory {} is offline", offline.path().display()))
    }
}

/// Lets axum accept from the environment's network.
struct EnvListener {
    listener: Box<dyn Listener>,
    max_idle: Option<Duration>,
}

impl Connected<axum::serve::IncomingStream<'_, EnvListener>> for PeerIp {
    fn connect_info(stream: axum::serve::IncomingStream<'_, EnvListener>) -> Self {
        Self(stream.remote_addr().ip())
    }
}

impl axum::serve::Listener for EnvListener {
    type Io = WithDeadline;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            match self.listener.accept().await {
                Ok(socket) => {
                    let peer = socket.peer;
                    return (WithDeadline::new(socket, self.max_idle), peer);
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(250)).await,
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.listener.local_address())
    }
}
