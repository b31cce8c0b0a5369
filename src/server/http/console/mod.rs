//! The web console: a few embedded files, and one route by which they call the cluster.
//!
//! Invariant: the console is an ordinary Kafka client of one listener. It has no credentials of its
//! own, and makes every call as the user who is logged in, so ACLs apply as usual.

mod browse;
mod calls;
mod failure;
mod files;
mod gate;
mod merge;
mod operations;
mod sessions;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Bytes, to_bytes};
use axum::extract::{Extension, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::connection::Connection;
use super::origin::Visit;
use crate::admin::Admin;
use crate::base::env::Env;
use crate::base::types::Address;
use crate::cluster::client::ClientConfig;
use crate::config::{Config, Login};
use crate::security::{ClientLogin, Credentials};
use failure::Failure;
use gate::Gate;
use sessions::Sessions;

const MAX_CALLS: usize = 32;
/// Callers without a session have a separate limit, so that they cannot lock logged-in users out.
const MAX_UNAUTHENTICATED_CALLS: usize = 8;
/// The limit on concurrent calls that hold fetched records in memory.
const MAX_READS: usize = 4;
const MAX_BODY_BYTES: usize = 2 << 20;
const MAX_UNAUTHENTICATED_BODY_BYTES: usize = 64 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const CALL_TIMEOUT: Duration = Duration::from_secs(20);

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

struct Console {
    env: Env,
    gate: Gate,
    /// `console.origins`
    origins: Vec<String>,
    /// This broker's id, and where its listener is bound.
    local_broker: (i32, Address),
    credentials: Credentials,
    /// The client that all callers share if the listener has no authentication.
    anonymous: Option<Arc<Admin>>,
    sessions: Sessions,
    calls: Semaphore,
    unauthenticated_calls: Semaphore,
    reads: Arc<Semaphore>,
}

/// Answers every path that has no other route. `addresses` are those of `config.listeners`.
pub(super) fn routes(
    env: &Env,
    config: &Config,
    credentials: &BTreeMap<String, Credentials>,
    addresses: &[Address],
) -> Router {
    let index = match config.console.listener {
        Ok(index) => index,
        Err(why) => {
            let answer = (StatusCode::NOT_FOUND, format!("There is no console here: {why}.\n"));
            return Router::new().fallback(move || std::future::ready(answer.clone()));
        }
    };
    let credentials = credentials[&config.listeners[index].name].clone();
    let mut address = addresses[index].clone();
    if address.is_wildcard() {
        address.host = "127.0.0.1".to_owned();
    }
    let has_login = credentials.sasl().is_some();
    let mut console = Console {
        env: env.clone(),
        gate: Gate {
            has_login,
            allows_cleartext_logins: config.http_security.allows_cleartext_logins,
        },
        origins: config.console.origins.clone(),
        local_broker: (config.node_id.0, address),
        credentials,
        anonymous: None,
        sessions: Sessions::default(),
        calls: Semaphore::new(MAX_CALLS),
        unauthenticated_calls: Semaphore::new(MAX_UNAUTHENTICATED_CALLS),
        reads: Arc::new(Semaphore::new(MAX_READS)),
    };
    console.anonymous = (!has_login).then(|| console.admin(None));
    Router::new().fallback(answer).with_state(Arc::new(console))
}

async fn answer(
    State(console): State<Arc<Console>>,
    Extension(connection): Extension<Connection>,
    request: Request,
) -> Response {
    let visit =
        Visit { connection: &connection, headers: request.headers(), origins: &console.origins };
    let admitted = console.gate.admit(&visit);
    let mut response = match (admitted, request.method(), request.uri().path()) {
        (Err(why), ..) => (StatusCode::FORBIDDEN, format!("{why}\n")).into_response(),
        (_, &Method::POST, "/api") => match console.call(request).await {
            Ok(json) => ([(header::CONTENT_TYPE, "application/json")], json).into_response(),
            Err(failure) => failure.into_response(),
        },
        (_, &Method::GET | &Method::HEAD, path) => files::get(path),
        _ => StatusCode::METHOD_NOT_ALLOWED.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

impl Console {
    fn admin(&self, login: Option<Login>) -> Arc<Admin> {
        let login = login.map(ClientLogin::Secret);
        let client =
            ClientConfig { client_id: "klamm-console", tls: self.credentials.tls.clone(), login };
        let (id, address) = self.local_broker.clone();
        let admin = Admin::new(self.env.clone(), client, vec![address.clone()], CALL_TIMEOUT);
        Arc::new(admin.with_address_override(id, address))
    }

    async fn call(&self, request: Request) -> Result<Vec<u8>, Failure> {
        let headers = request.headers();
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        // This prevents cross-site request forgery: a form on another site cannot send this type.
        if text(header::CONTENT_TYPE) != Some("application/json") {
            return Err(Failure::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send application/json"));
        }
        let token = text(header::AUTHORIZATION).and_then(|it| it.strip_prefix("Bearer "));
        let token = token.unwrap_or_default().to_owned();
        let Some(admin) = self.anonymous.clone().or_else(|| self.sessions.find(&token)) else {
            let (_permit, body) =
                receive(request, &self.unauthenticated_calls, MAX_UNAUTHENTICATED_BODY_BYTES)
                    .await?;
            return self.answer_unauthenticated(serde_json::from_slice(&body)?).await;
        };
        let (_permit, body) = receive(request, &self.calls, MAX_BODY_BYTES).await?;
        let outcome = self.answer_user(&admin, &token, serde_json::from_slice(&body)?).await;
        if outcome.as_ref().is_err_and(|failure| failure.status == StatusCode::UNAUTHORIZED) {
            self.sessions.end(&token);
        }
        outcome
    }
}

/// Takes a permit, and reads a body of at most `limit` bytes.
async fn receive(
    request: Request,
    permits: &Semaphore,
    limit: usize,
) -> Result<(SemaphorePermit<'_>, Bytes), Failure> {
    let permit = permits.try_acquire().map_err(|_| Failure::busy())?;
    match timeout(BODY_TIMEOUT, to_bytes(request.into_body(), limit)).await {
        Ok(Ok(body)) => Ok((permit, body)),
        Ok(Err(_)) => {
            let message = format!("the request is larger than {} KiB", limit >> 10);
            Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message))
        }
        Err(_) => Err(Failure::new(StatusCode::REQUEST_TIMEOUT, "the request came too slowly")),
    }
}
