//! Takes HTTP requests to the schema registry.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use tokio::time::timeout;

use super::{Http, Rejection};
use crate::protocol::registry::{RestReply, RestRequest};
use crate::registry::{ErrorCode, MAX_REQUEST_BYTES, Refusal};

/// The memory for the bodies of all requests that are under way.
pub(super) const BODY_BUDGET_BYTES: usize = 4 * MAX_REQUEST_BYTES;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);
const CONTENT_TYPE: &str = "application/vnd.schemaregistry.v1+json";

pub(super) async fn answer(State(http): State<Arc<Http>>, request: Request) -> Response {
    let reply = http.ask_registry(request).await.unwrap_or_else(RestReply::from);
    let status = StatusCode::from_u16(reply.status as u16).unwrap_or(StatusCode::BAD_GATEWAY);
    // A schema is a user's text, which no browser may take for a page.
    let headers =
        [(header::CONTENT_TYPE, CONTENT_TYPE), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    super::with_challenge((status, headers, Body::from(reply.body)).into_response())
}

impl Http {
    async fn ask_registry(&self, request: Request) -> Result<RestReply, Refusal> {
        let (head, body) = request.into_parts();
        let client = self.identify(&head).await?;
        let registry = &self.scraper.broker.get().ok_or(Rejection::Starting)?.registry;

        let too_large = || Refusal::new(ErrorCode::TooLarge, "the request is too large");
        let length = body.size_hint().upper().unwrap_or(MAX_REQUEST_BYTES as u64);
        let length = usize::try_from(length)
            .ok()
            .filter(|&it| it <= MAX_REQUEST_BYTES)
            .ok_or_else(too_large)?;
        let _memory = self.bodies.acquire_many(length as u32).await;
        let body = match timeout(BODY_TIMEOUT, to_bytes(body, length)).await {
            Ok(body) => body.map_err(|_| too_large())?,
            Err(_) => {
                return Err(Refusal::new(ErrorCode::RequestTimeout, "the request came too slowly"));
            }
        };
        let target = head.uri.path_and_query().map_or("/", |target| target.as_str()).to_owned();
        Ok(registry
            .answer(&client, RestRequest { method: head.method.to_string(), target, body })
            .await)
    }
}

impl From<Rejection> for Refusal {
    fn from(rejection: Rejection) -> Self {
        let code = match rejection {
            Rejection::Starting => ErrorCode::Unavailable,
            Rejection::Unauthenticated(_) => ErrorCode::Unauthenticated,
            Rejection::Forbidden(_) => ErrorCode::Forbidden,
        };
        Self::new(code, rejection)
    }
}
