//! CreateDelegationToken (KIP-48). With v3 a token can be for another user (KIP-373).

use base64::prelude::*;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{CreateDelegationTokenRequest, CreateDelegationTokenResponse};

use super::delegation_tokens::{NO_TIME, USER, check_login, period};
use crate::api::admin_context::AdminContext;
use crate::api::api_error::ApiError;
use crate::api::convert::wire;
use crate::api::errors::{HandlerError, KafkaError};
use crate::cluster::access::{Access, Resource};
use crate::cluster::controller::{NewToken, TokenError};
use crate::cluster::metadata::Operation::CreateTokens;
use crate::security::Principal;
use crate::security::delegation::{DelegationToken, Verifiers, hmac_of};

const NOT_A_USER: HandlerError =
    HandlerError(Code::InvalidPrincipalType, "Owners and renewers must be of the type User.");

pub(in crate::api) async fn decide(
    cx: &AdminContext<'_>,
    access: Access,
    request: CreateDelegationTokenRequest,
) -> CreateDelegationTokenResponse {
    let requester = cx.identity.as_ref().map_or("", |identity| identity.principal.name());
    let (owner_type, owner) = match request.owner_principal_name.as_deref() {
        None | Some("") => (USER, requester),
        Some(name) => (request.owner_principal_type.as_deref().unwrap_or_default(), name),
    };
    let mut response = CreateDelegationTokenResponse::default()
        .with_principal_type(wire(owner_type))
        .with_principal_name(wire(owner));
    if cx.version >= 3 {
        response.token_requester_principal_type = USER.into();
        response.token_requester_principal_name = wire(requester);
    }
    if let Err(error) = check(cx, &access, &request, (owner_type, owner)) {
        return response
            .with_error_code(error.code())
            .with_issue_timestamp_ms(NO_TIME)
            .with_expiry_timestamp_ms(NO_TIME)
            .with_max_timestamp_ms(NO_TIME);
    }
    match create(cx, &request, owner, requester).await {
        Ok((token, hmac)) => response
            .with_issue_timestamp_ms(token.issue_time_ms)
            .with_expiry_timestamp_ms(token.expiry_time_ms)
            .with_max_timestamp_ms(token.max_time_ms)
            .with_token_id(wire(token.id))
            .with_hmac(hmac.into()),
        Err(error) => response.with_error_code(error.code()),
    }
}

fn check(
    cx: &AdminContext<'_>,
    access: &Access,
    request: &CreateDelegationTokenRequest,
    (owner_type, owner): (&str, &str),
) -> Result<(), ApiError> {
    let requester = check_login(cx.identity.as_deref())?;
    if owner != requester {
        access.check(CreateTokens, Resource::user(&Principal::user(owner)))?;
    }
    let mut renewer_types = request.renewers.iter().map(|renewer| renewer.principal_type.as_str());
    if owner_type != USER || renewer_types.any(|kind| kind != USER) {
        return Err(NOT_A_USER.into());
    }
    Ok(())
}

/// Returns the token and its HMAC.
async fn create(
    cx: &AdminContext<'_>,
    request: &CreateDelegationTokenRequest,
    owner: &str,
    requester: &str,
) -> Result<(DelegationToken, Vec<u8>), ApiError> {
    // Only the active controller's key counts. Any other node fails before it looks at its own.
    cx.quorum()?;
    let config = &cx.config.security.delegation;
    let id = BASE64_URL_SAFE_NO_PAD.encode(cx.env.random_id());
    let hmac = hmac_of(config.key.as_ref().ok_or(TokenError::Disabled)?, &id);
    let (verifiers, hmac) = cx.env.side_job(move || (Verifiers::new(&hmac), hmac)).await;
    let new = NewToken {
        id,
        owner: owner.to_owned(),
        requester: requester.to_owned(),
        renewers: request.renewers.iter().map(|it| it.principal_name.to_string()).collect(),
        max_lifetime: period(request.max_lifetime_ms),
        verifiers,
    };
    let token =
        cx.decide_one(new, |delta, new| delta.create_token(new, config, cx.env.wall_clock()));
    Ok((token.await?, hmac))
}
