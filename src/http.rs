//! `/metrics`, `/healthz` and `/readyz`, beside the routes of the console.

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
use tokio::io::{AsyncRead, Join};
use tokio_util::sync::CancellationToken;

use crate::console::Visitor;
use crate::env::{Listener, SocketWriter};
use crate::log::LogDir;
use crate::scrape::Scraper;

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
        .route("/readyz", get(readiness));
    let routes = routes.with_state(status).merge(console);
    Ok(axum::serve(Accepting(listener), routes.into_make_service_with_connect_info::<Visitor>())
        .await?)
}

async fn metrics(State(status): State<Status>) -> impl IntoResponse {
    let page = status.scraper.scrape().await;
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page)
}

async fn readiness(State(status): State<Status>) -> (StatusCode, String) {
    let obstacle = match status.dirs.get() {
        _ if status.stopping.is_cancelled() => Some("stopping".to_owned()),
        None => Some("starting".to_owned()),
        Some(dirs) => {
            let offline = dirs.iter().find(|dir| dir.check_online().is_err());
            offline.map(|dir| format!("data directory {} is offline", dir.path().display()))
        }
    };
    obstacle.map_or((StatusCode::OK, "ready\n".to_owned()), |why| {
        (StatusCode::SERVICE_UNAVAILABLE, why + "\n")
    })
}

/// Lets axum accept from the environment's network.
struct Accepting(Box<dyn Listener>);

impl Connected<axum::serve::IncomingStream<'_, Accepting>> for Visitor {
    fn connect_info(stream: axum::serve::IncomingStream<'_, Accepting>) -> Self {
        Self(stream.remote_addr().ip())
    }
}

impl axum::serve::Listener for Accepting {
    type Io = Join<Box<dyn AsyncRead + Send + Unpin>, Box<dyn SocketWriter>>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            match self.0.accept().await {
                Ok(socket) => return (tokio::io::join(socket.reader, socket.writer), socket.peer),
                Err(_) => tokio::time::sleep(Duration::from_millis(250)).await,
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.0.local_address())
    }
}
