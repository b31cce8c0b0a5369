//! RenewDelegationToken (KIP-48). No ACL applies: only a token's owner and renewers may do this.

use kafka_protocol::messages::{RenewDelegationTokenRequest, RenewDelegationTokenResponse};

use super::delegation_tokens::{change, period};
use crate::api::admin_context::AdminContext;
use crate::cluster::controller::TokenChange;

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    request: RenewDelegationTokenRequest,
) -> RenewDelegationTokenResponse {
    let renewal = TokenChange::Renew(period(request.renew_period_ms));
    let (code, expiry_ms) = change(cx, &request.hmac, renewal).await;
    RenewDelegationTokenResponse::default()
        .with_error_code(code)
        .with_expiry_timestamp_ms(expiry_ms)
}
