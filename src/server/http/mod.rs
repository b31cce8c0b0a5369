//! The HTTP server on `http.listener`, and the one on `schema.registry.listener`.
//!
//! | Path | Answers | Where the broker authenticates, it needs |
//! |---|---|---|
//! | `/healthz` | 200 while the process runs | Nothing |
//! | `/readyz` | 200 while the node serves clients and all its data directories take writes | Nothing |
//! | `/insyncz` | 200 if it is also caught up, so that a rolling restart may stop the next node | Nothing |
//! | `/metrics` | a Prometheus scrape | From another machine, a login and Describe on the cluster |
//! | `/registry` | the schema registry | A login, and each subject's ACLs |
//! | all others | the web console | A login on its first page |

mod connection;
mod console;
mod deadline;
mod in_sync;
mod login;
pub(crate) mod metrics;
mod origin;
mod registry;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use crate::base::env::{Env, Listener, Tasks};
use crate::base::metrics::Metrics;
use crate::base::types::Address;
use crate::cluster::access::{Access, CLUSTER, Identity, Need};
use crate::cluster::metadata::{Image, Operation, ResourceType};
use crate::security::Listeners;
use crate::server::http::metrics::Scraper;
use crate::storage::LogDir;
use connection::{Connection, HttpServer};
use login::Logins;
use origin::Visit;

const METRICS_NEEDS: &[Need] = &[(Operation::Describe, ResourceType::Cluster)];

#[derive(Clone)]
pub(crate) struct Status {
    pub(crate) scraper: Arc<Scraper>,
    /// The data directories. Set once the node has recovered them and serves clients.
    pub(crate) dirs: Arc<std::sync::OnceLock<Vec<Arc<LogDir>>>>,
    pub(crate) stopping: CancellationToken,
}

/// The ports of a node that speak HTTP.
#[derive(Default)]
pub(crate) struct HttpListeners {
    pub(crate) main: Option<Box<dyn Listener>>,
    pub(crate) registry: Option<Box<dyn Listener>>,
}

/// What the routes that need a login share.
struct Http {
    scraper: Arc<Scraper>,
    logins: Logins,
    /// A permit for each byte of a request's body.
    bodies: Semaphore,
}

#[derive(Debug, thiserror::Error)]
enum Rejection {
    #[error("the node is starting")]
    Starting,
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error("{0}")]
    Forbidden(&'static str),
}

impl HttpListeners {
    /// `addresses` are where the Kafka listeners are bound.
    pub(crate) fn serve(
        self,
        env: &Env,
        status: Status,
        (listeners, addresses): (&Arc<Listeners>, &[Address]),
        metrics: &Metrics,
        tasks: &Tasks,
    ) {
        let config = status.scraper.config.clone();
        let tls_listener = config.http_security.tls_listener.as_ref();
        let tls = tls_listener.and_then(|name| listeners.credentials[name].tls.clone());
        let server = |routes| HttpServer { routes, tls: tls.clone(), max_idle: config.max_idle };
        let http = Arc::new(Http {
            scraper: status.scraper.clone(),
            logins: Logins::new(config.clone(), listeners.clone(), metrics),
            bodies: Semaphore::new(registry::BODY_BUDGET_BYTES),
        });
        let registry = any(registry::answer).with_state(http.clone());
        if let Some(listener) = self.registry {
            let routes = Router::new().fallback_service(registry.clone());
            tasks.spawn("the registry's listener", server(routes).run(listener));
        }
        let Some(listener) = self.main else { return };
        let mut routes = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(readiness))
            .route("/insyncz", get(sync_state))
            .with_state(status)
            .route("/metrics", get(scrape).with_state(http))
            .merge(console::routes(env, &config, &listeners.credentials, addresses));
        if config.registry.is_enabled {
            routes = routes.nest_service("/registry", registry);
        }
        tasks.spawn("the HTTP listener", server(routes).run(listener));
    }
}

impl Http {
    fn visit<'a>(&'a self, head: &'a Parts) -> Visit<'a> {
        let connection =
            head.extensions.get::<Connection>().expect("each request has a connection");
        Visit { connection, headers: &head.headers, origins: &self.scraper.config.console.origins }
    }

    /// The metadata, which has the users and the ACLs.
    fn image(&self) -> Result<Arc<Image>, Rejection> {
        let image = self.scraper.controller_client.get().map(|client| client.image());
        image.filter(|image| image.cluster.is_some()).ok_or(Rejection::Starting)
    }

    async fn identify(&self, head: &Parts) -> Result<Arc<Identity>, Rejection> {
        let visit = self.visit(head);
        visit.check_origin().map_err(Rejection::Forbidden)?;
        let image = self.image()?;
        let identity = self.logins.identify(visit.connection, visit.headers, &image.security.users);
        identity.await.map_err(Rejection::Unauthenticated)
    }

    /// The metrics name every topic and group.
    async fn authorize_scrape(&self, head: &Parts) -> Result<(), Rejection> {
        let visit = self.visit(head);
        if !self.logins.is_required() || (visit.is_local() && !visit.is_forwarded()) {
            return visit.check_origin().map_err(Rejection::Forbidden);
        }
        let (client, image) = (self.identify(head).await?, self.image()?);
        let allowed = Access::new(&client, ("Metrics", METRICS_NEEDS), || image)
            .check(Operation::Describe, CLUSTER);
        allowed.map_err(|_| Rejection::Forbidden("no ACL allows Describe on the cluster"))
    }
}

async fn scrape(State(http): State<Arc<Http>>, head: Parts) -> Response {
    if let Err(rejection) = http.authorize_scrape(&head).await {
        let status = match rejection {
            Rejection::Starting => StatusCode::SERVICE_UNAVAILABLE,
            Rejection::Unauthenticated(_) => StatusCode::UNAUTHORIZED,
            Rejection::Forbidden(_) => StatusCode::FORBIDDEN,
        };
        return with_challenge((status, format!("{rejection}\n")).into_response());
    }
    let page = http.scraper.scrape().await;
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page).into_response()
}

/// Some clients send their password only after a 401 has asked for it.
fn with_challenge(mut response: Response) -> Response {
    if response.status() == StatusCode::UNAUTHORIZED {
        let challenge = HeaderValue::from_static("Basic realm=\"klamm\", charset=\"UTF-8\"");
        response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
    }
    response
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
