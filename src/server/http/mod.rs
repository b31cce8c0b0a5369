//! `/metrics`, `/healthz`, `/readyz` and `/insyncz`, beside the routes of the console.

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
use crate::server::http::console::Visitor;
use crate::server::http::metrics::Scraper;
use crate::storage::LogDir;
use deadline::WithDeadline;

#[derive(Clone)]
pub(crate) struct Status {
    pub(crate) scraper: Arc<Scraper>,
    /// Filled once the node has recovered them and serves clients.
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
    let accepting = Accepting { listener, max_idle: status.scraper.config.max_idle };
    let routes = routes.with_state(status).merge(console);
    Ok(axum::serve(accepting, routes.into_make_service_with_connect_info::<Visitor>()).await?)
}

async fn metrics(State(status): State<Status>) -> impl IntoResponse {
    let page = status.scraper.scrape().await;
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page)
}

async fn readiness(State(status): State<Status>) -> (StatusCode, String) {
    verdict(status.obstacle_to_serving(), "ready")
}

async fn sync_state(State(status): State<Status>) -> (StatusCode, String) {
    let obstacle = status.obstacle_to_serving().or_else(|| in_sync::obstacle(&status.scraper));
    verdict(obstacle, "in sync")
}

fn verdict(obstacle: Option<String>, otherwise: &str) -> (StatusCode, String) {
    match obstacle {
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
        None => (StatusCode::OK, format!("{otherwise}\n")),
    }
}

impl Status {
    fn obstacle_to_serving(&self) -> Option<String> {
        match self.dirs.get() {
            _ if self.stopping.is_cancelled() => Some("stopping".to_owned()),
            None => Some("starting".to_owned()),
            Some(dirs) => {
                let offline = dirs.iter().find(|dir| dir.check_online().is_err());
                offline.map(|dir| format!("data directory {} is offline", dir.path().display()))
            }
        }
    }
}

/// Lets axum accept from the environment's network.
struct Accepting {
    listener: Box<dyn Listener>,
    max_idle: Option<Duration>,
}

impl Connected<axum::serve::IncomingStream<'_, Accepting>> for Visitor {
    fn connect_info(stream: axum::serve::IncomingStream<'_, Accepting>) -> Self {
        Self(stream.remote_addr().ip())
    }
}

impl axum::serve::Listener for Accepting {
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
