//! What the four APIs of delegation tokens share.

use std::time::Duration;

use kafka_protocol::ResponseError as Code;

use crate::api::admin_context::AdminContext;
use crate::api::errors::{HandlerError, KafkaError};
use crate::cluster::access::Identity;
use crate::cluster::controller::TokenChange;
use crate::security::Principal;

/// The only type of principal.
pub(super) const USER: &str = "User";
/// Each time in the reply to a request that is refused before it is looked at. After any later
/// error, Kafka leaves the times at 0.
pub(super) const NO_TIME: i64 = -1;

/// Returns the caller's name. It must have logged in, and not with a token, since a token could
/// otherwise outlive its limit by creating the next.
pub(super) fn check_login(identity: Option<&Identity>) -> Result<&str, HandlerError> {
    match identity.map(|identity| &identity.principal) {
        Some(user) if !user.is_delegated && *user != Principal::anonymous() => Ok(user.name()),
        _ => Err(HandlerError(
            Code::DelegationTokenRequestNotAllowed,
            "The caller must log in, and not with a delegation token.",
        )),
    }
}

/// `None` for 0 or less, which asks for the default.
pub(super) fn period(millis: i64) -> Option<Duration> {
    (millis > 0).then(|| Duration::from_millis(millis.unsigned_abs()))
}

/// Renews or expires a token. Returns the reply's error code and expiry time.
pub(super) async fn change(cx: &AdminContext<'_>, hmac: &[u8], change: TokenChange) -> (i16, i64) {
    let user = match check_login(cx.identity.as_deref()) {
        Ok(user) => user,
        Err(error) => return (error.code(), NO_TIME),
    };
    let config = &cx.config.security.delegation;
    let changed = cx.decide_one(change, |delta, change| {
        delta.change_token((hmac, user), change, config, cx.env.wall_clock())
    });
    match changed.await {
        Ok(expiry) => (0, expiry.0),
        Err(error) => (error.code(), 0),
    }
}
