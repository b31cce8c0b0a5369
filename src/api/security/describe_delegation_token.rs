//! DescribeDelegationToken (KIP-48), from this broker's image. v3 adds who created each token
//! (KIP-373). The reply has each token's HMAC, so whoever may describe a token can use it.

use std::collections::HashSet;

use kafka_protocol::messages::describe_delegation_token_response::{
    DescribedDelegationToken, DescribedDelegationTokenRenewer,
};
use kafka_protocol::messages::{DescribeDelegationTokenRequest, DescribeDelegationTokenResponse};

use super::delegation_tokens::{USER, check_login};
use crate::api::api_error::ApiError;
use crate::api::convert::wire;
use crate::api::errors::error_code;
use crate::api::request::{HandlerResult, Request};
use crate::cluster::access::{Access, Resource};
use crate::cluster::controller::TokenError;
use crate::cluster::metadata::Operation::{Describe, DescribeTokens};
use crate::security::Principal;
use crate::security::delegation::DelegationToken;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: DescribeDelegationTokenRequest,
) -> HandlerResult {
    let tokens = find(&cx, &access, &request);
    let response = DescribeDelegationTokenResponse::default().with_error_code(error_code(&tokens));
    cx.reply(response.with_tokens(tokens.unwrap_or_default()))
}

fn find(
    cx: &Request<'_>,
    access: &Access,
    request: &DescribeDelegationTokenRequest,
) -> Result<Vec<DescribedDelegationToken>, ApiError> {
    let caller = check_login(Some(&cx.peer.identity))?;
    let key = cx.services.config.security.delegation.key.as_ref().ok_or(TokenError::Disabled)?;
    // Despite the field's name, Kafka matches these against requesters and renewers too.
    let wanted: Option<HashSet<_>> = request.owners.as_ref().map(|owners| {
        let users = owners.iter().filter(|owner| owner.principal_type.as_str() == USER);
        users.map(|owner| owner.principal_name.as_str()).collect()
    });
    let is_wanted =
        |token| wanted.as_ref().is_none_or(|it| users_of(token).any(|user| it.contains(user)));
    let is_allowed = |token: &DelegationToken| {
        users_of(token).any(|user| user == caller)
            || access.allows(Describe, Resource::token(&token.id))
            || access.allows(DescribeTokens, Resource::user(&Principal::user(&token.owner)))
    };
    let image = cx.services.controller_client.image();
    let tokens = image.security.users.tokens.iter().filter(|&it| is_wanted(it) && is_allowed(it));
    Ok(tokens.filter_map(|token| Some(describe(token, token.hmac(key)?, cx.version()))).collect())
}

fn users_of(token: &DelegationToken) -> impl Iterator<Item = &str> {
    [&token.owner, &token.requester].into_iter().chain(&token.renewers).map(String::as_str)
}

fn describe(token: &DelegationToken, hmac: Vec<u8>, version: i16) -> DescribedDelegationToken {
    let renewers = token.renewers.iter().map(|name| {
        DescribedDelegationTokenRenewer::default()
            .with_principal_type(USER.into())
            .with_principal_name(wire(name))
    });
    let mut described = DescribedDelegationToken::default()
        .with_principal_type(USER.into())
        .with_principal_name(wire(&token.owner))
        .with_issue_timestamp(token.issue_time_ms)
        .with_expiry_timestamp(token.expiry_time_ms)
        .with_max_timestamp(token.max_time_ms)
        .with_token_id(wire(&token.id))
        .with_hmac(hmac.into())
        .with_renewers(renewers.collect());
    if version >= 3 {
        described.token_requester_principal_type = USER.into();
        described.token_requester_principal_name = wire(&token.requester);
    }
    described
}
