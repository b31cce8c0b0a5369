//! ExpireDelegationToken (KIP-48). No ACL applies: only a token's owner and renewers may do this.
//! A negative period deletes the token at once.

use std::time::Duration;

use kafka_protocol::messages::{ExpireDelegationTokenRequest, ExpireDelegationTokenResponse};

use super::delegation_tokens::change;
use crate::api::admin_context::AdminContext;
use crate::cluster::controller::TokenChange;

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    request: ExpireDelegationTokenRequest,
) -> ExpireDelegationTokenResponse {
    let expiry = match u64::try_from(request.expiry_time_period_ms) {
        Ok(millis) => TokenChange::ExpireIn(Duration::from_millis(millis)),
        Err(_) => TokenChange::Delete,
    };
    let (code, expiry_ms) = change(cx, &request.hmac, expiry).await;
    ExpireDelegationTokenResponse::default()
        .with_error_code(code)
        .with_expiry_timestamp_ms(expiry_ms)
}
