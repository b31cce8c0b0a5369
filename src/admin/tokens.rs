//! Delegation tokens (KIP-48).

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use kafka_protocol::messages::create_delegation_token_request::CreatableRenewers;
use kafka_protocol::messages::{
    CreateDelegationTokenRequest, DescribeDelegationTokenRequest, ExpireDelegationTokenRequest,
    RenewDelegationTokenRequest,
};
use serde::Serialize;

use super::{Admin, Error, Result, check_code, wire};

const USER: &str = "User";
/// As a lifetime or a period, this leaves it to the brokers. To expire a token, it means at once.
const DEFAULT_MS: i64 = -1;

#[derive(Serialize)]
pub(crate) struct Token {
    pub(crate) id: String,
    pub(crate) owner: String,
    pub(crate) renewers: Vec<String>,
    /// In milliseconds since 1970, like the next.
    pub(crate) expires: i64,
    pub(crate) renewable_until: i64,
    #[serde(skip)]
    hmac: Bytes,
}

impl Admin {
    pub(crate) async fn tokens(&self) -> Result<Vec<Token>> {
        let request = DescribeDelegationTokenRequest::default().with_owners(None);
        let tokens = self
            .retry_any(&request, |reply| check_code(reply.error_code, None).map(|()| reply.tokens))
            .await?;
        Ok(Vec::from_iter(tokens.into_iter().map(|it| Token {
            id: it.token_id.to_string(),
            owner: it.principal_name.to_string(),
            renewers:
                it.renewers.iter().map(|renewer| renewer.principal_name.to_string()).collect(),
            expires: it.expiry_timestamp,
            renewable_until: it.max_timestamp,
            hmac: it.hmac,
        })))
    }

    /// Returns the token, and the password that goes with its id.
    pub(crate) async fn create_token(
        &self,
        owner: Option<&str>,
        renewers: Vec<String>,
        lifetime: Option<Duration>,
    ) -> Result<(Token, String)> {
        let named = renewers.iter().map(|name| {
            CreatableRenewers::default()
                .with_principal_type(wire(USER))
                .with_principal_name(wire(name))
        });
        let request = CreateDelegationTokenRequest::default()
            .with_owner_principal_type(owner.map(|_| wire(USER)))
            .with_owner_principal_name(owner.map(wire))
            .with_renewers(named.collect())
            .with_max_lifetime_ms(lifetime.map_or(DEFAULT_MS, |it| it.as_millis() as i64));
        let created = self
            .retry_any(&request, |reply| check_code(reply.error_code, None).map(|()| reply))
            .await?;
        let password = BASE64_STANDARD.encode(&created.hmac);
        let token = Token {
            id: created.token_id.to_string(),
            owner: created.principal_name.to_string(),
            renewers,
            expires: created.expiry_timestamp_ms,
            renewable_until: created.max_timestamp_ms,
            hmac: created.hmac,
        };
        Ok((token, password))
    }

    pub(crate) async fn renew_token(&self, id: &str) -> Result<Token> {
        let token = self.token(id).await?;
        let request = RenewDelegationTokenRequest::default()
            .with_hmac(token.hmac.clone())
            .with_renew_period_ms(DEFAULT_MS);
        let expires = self
            .retry_any(&request, |reply| {
                check_code(reply.error_code, None).map(|()| reply.expiry_timestamp_ms)
            })
            .await?;
        Ok(Token { expires, ..token })
    }

    pub(crate) async fn expire_token(&self, token: &Token) -> Result<()> {
        let request = ExpireDelegationTokenRequest::default()
            .with_hmac(token.hmac.clone())
            .with_expiry_time_period_ms(DEFAULT_MS);
        self.retry_any(&request, |reply| check_code(reply.error_code, None)).await
    }

    pub(crate) async fn token(&self, id: &str) -> Result<Token> {
        let found = self.tokens().await?.into_iter().find(|token| token.id == id);
        found.ok_or_else(|| Error::NotFound(format!("this user sees no token {id}")))
    }
}
