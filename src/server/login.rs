//! A connection's SASL login: the handshake, the exchange of tokens, and re-authentication
//! (KIP-368).
//!
//! Invariant: until the first login succeeds, no request but ApiVersions is dispatched, and while a
//! login is under way, none is. Re-authentication cannot change the connection's principal.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{bail, ensure};
use bytes::Bytes;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::{
    ApiKey, SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest,
    SaslHandshakeResponse,
};
use kafka_protocol::protocol::StrBytes;
use tokio::time::{Instant, sleep};

use super::Server;
use crate::api::{Peer, PendingReply, SaslRequest};
use crate::cluster::client::NODE_CLIENT_ID;
use crate::config::Mechanism;
use crate::protocol::wire::Frame;
use crate::security::{Exchange, Principal, Refused, Sasl, SaslStep};

const HANDSHAKE: i16 = ApiKey::SaslHandshake as i16;
const AUTHENTICATE: i16 = ApiKey::SaslAuthenticate as i16;
const API_VERSIONS: i16 = ApiKey::ApiVersions as i16;
/// Keeps a token's far expiry from overflowing an `Instant`.
const MAX_SESSION_LIFETIME: Duration = Duration::from_hours(24 * 365 * 20);

pub(super) struct SaslSession<'a> {
    server: &'a Server,
    /// The listener's settings when the latest login began.
    sasl: Arc<Sasl>,
    /// The mechanism of the first login, once that has succeeded.
    established: Option<Mechanism>,
    attempt: Option<Attempt>,
    /// When the current login must be complete. `None` while the connection is logged in.
    deadline: Option<Instant>,
    /// When the client must have re-authenticated, if it must at all.
    expiry: Option<Instant>,
}

/// A login that is under way.
struct Attempt {
    mechanism: Mechanism,
    /// The mechanism's `connections.max.reauth.ms`.
    lifetime: Option<Duration>,
    exchange: Exchange,
    /// After version 0 of SaslHandshake, tokens are sent raw, without a request header.
    is_raw: bool,
}

/// What the connection does with a frame.
pub(super) enum FrameAction {
    /// The frame is an ordinary request.
    Dispatch(Frame),
    /// The frame was part of a login, and this is its reply.
    Reply(PendingReply),
    /// The frame was part of a login, and has no reply.
    Continue,
    /// The connection closes, perhaps after a last reply.
    Close(Option<PendingReply>),
}

impl<'a> SaslSession<'a> {
    pub(super) fn new(server: &'a Server, sasl: Arc<Sasl>, deadline: Instant) -> Self {
        Self {
            server,
            sasl,
            established: None,
            attempt: None,
            deadline: Some(deadline),
            expiry: None,
        }
    }

    /// `None` while the connection is logged in.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    /// The limit on a frame during a login.
    pub(super) fn max_frame_bytes(&self) -> usize {
        self.sasl.config.max_frame_bytes
    }

    pub(super) fn expects_raw_token(&self) -> bool {
        self.attempt.as_ref().is_some_and(|attempt| attempt.is_raw)
    }

    /// Answers a frame that belongs to a login, and lets others through once the connection is
    /// logged in. The first login replaces `peer` by one with the user's principal.
    pub(super) async fn handle_frame(
        &mut self,
        peer: &mut Arc<Peer>,
        frame: Frame,
    ) -> anyhow::Result<FrameAction> {
        if let Some(attempt) = self.attempt.take_if(|attempt| attempt.is_raw) {
            let is_kerberos = attempt.mechanism == Mechanism::Gssapi;
            return Ok(match self.step(peer, attempt, &frame.bytes, false).await {
                // GSSAPI ends with the client's message, so no token answers that.
                Ok(_) if is_kerberos && self.attempt.is_none() => FrameAction::Continue,
                Ok((reply, _)) => FrameAction::Reply(PendingReply::raw_sasl_token(&reply)),
                Err(_) => FrameAction::Close(None),
            });
        }
        let key = frame.bytes.first_chunk().map_or(-1, |&key| i16::from_be_bytes(key));
        match (key, self.attempt.take(), self.established) {
            (AUTHENTICATE, Some(attempt), _) => self.authenticate(peer, attempt, frame).await,
            (HANDSHAKE, Some(_), _) => {
                let (call, _) = SaslRequest::decode::<SaslHandshakeRequest>(frame.bytes)?;
                let code = Code::IllegalSaslState.code();
                Ok(FrameAction::Close(Some(
                    call.reply(SaslHandshakeResponse::default().with_error_code(code))?,
                )))
            }
            (HANDSHAKE, None, None) => self.handshake(peer, frame).await,
            (HANDSHAKE, None, Some(_)) if self.expiry.is_some() => {
                self.handshake(peer, frame).await
            }
            (API_VERSIONS, None, None) => Ok(FrameAction::Dispatch(frame)),
            (_, None, Some(_)) => {
                ensure!(
                    self.expiry.is_none_or(|expiry| Instant::now() < expiry),
                    "the login has expired and was not renewed"
                );
                Ok(FrameAction::Dispatch(frame))
            }
            _ => {
                let reason = format!(
                    "API {key} came before the login; the client may not be set up for SASL"
                );
                self.server.login_failed(peer.remote, "", None, &reason);
                Ok(FrameAction::Close(None))
            }
        }
    }

    async fn handshake(&mut self, peer: &Peer, frame: Frame) -> anyhow::Result<FrameAction> {
        let (call, request) = SaslRequest::decode::<SaslHandshakeRequest>(frame.bytes)?;
        if let Some(current) = self.server.credentials.sasl() {
            self.sasl = current;
        }
        let offered = &self.sasl.config.mechanisms;
        let response = SaslHandshakeResponse::default()
            .with_mechanisms(offered.iter().map(|(it, _)| it.name().into()).collect());
        let chosen = offered.iter().find(|(it, _)| it.name() == request.mechanism.as_str());
        let Some(&(mechanism, lifetime)) = chosen else {
            let reason = "the mechanism is not in sasl.enabled.mechanisms";
            self.server.login_failed(peer.remote, &request.mechanism, None, reason);
            let code = Code::UnsupportedSaslMechanism.code();
            return Ok(FrameAction::Close(Some(call.reply(response.with_error_code(code))?)));
        };
        let is_raw = call.version() == 0;
        if is_raw && self.established.is_some() {
            bail!("a login cannot be renewed with version 0 of SaslHandshake");
        }
        let timeout = self.server.endpoint.config().security.limits.login_timeout;
        // The replies of a re-authentication queue behind those of earlier requests, which may be
        // long polls. So it has until the session expires, if that is later than the usual timeout.
        let soonest = Instant::now() + timeout;
        self.deadline.get_or_insert(self.expiry.map_or(soonest, |expiry| expiry.max(soonest)));
        self.attempt =
            Some(Attempt { mechanism, lifetime, exchange: Exchange::new(mechanism), is_raw });
        Ok(FrameAction::Reply(call.reply(response)?))
    }

    async fn authenticate(
        &mut self,
        peer: &mut Arc<Peer>,
        attempt: Attempt,
        frame: Frame,
    ) -> anyhow::Result<FrameAction> {
        let (call, request) = SaslRequest::decode::<SaslAuthenticateRequest>(frame.bytes)?;
        let response = SaslAuthenticateResponse::default();
        let has_node_client_id = call.client_id.as_str() == NODE_CLIENT_ID;
        Ok(match self.step(peer, attempt, &request.auth_bytes, has_node_client_id).await {
            Ok((reply, lifetime)) => {
                let lifetime_ms = lifetime.map_or(0, |it| it.as_millis().max(1) as i64);
                FrameAction::Reply(
                    call.reply(
                        response.with_auth_bytes(reply).with_session_lifetime_ms(lifetime_ms),
                    )?,
                )
            }
            Err(message) => {
                let response = response.with_error_code(Code::SaslAuthenticationFailed.code());
                FrameAction::Close(Some(
                    call.reply(response.with_error_message(Some(StrBytes::from_string(message))))?,
                ))
            }
        })
    }

    /// Feeds one token to the mechanism. Returns the token to answer with and, if the login is
    /// complete, the session's lifetime. An error is the message for the client.
    async fn step(
        &mut self,
        peer: &mut Arc<Peer>,
        attempt: Attempt,
        message: &[u8],
        has_node_client_id: bool,
    ) -> Result<(Bytes, Option<Duration>), String> {
        let server = self.server;
        let remote = peer.remote;
        let mechanism = attempt.mechanism;
        let image = server.endpoint.image();
        let refuse = async |refused: Refused| {
            if let Some(reason) = &refused.reason {
                server.login_failed(remote, mechanism.name(), refused.user.as_deref(), reason);
                sleep(server.endpoint.config().security.limits.refusal_delay).await;
            }
            refused.message
        };
        let (exchange, reply) =
            match self.sasl.step(attempt.exchange, message, &image.security.users).await {
                Err(refused) => return Err(refuse(refused).await),
                Ok(SaslStep::Continue(exchange, reply)) => (exchange, reply),
                Ok(SaslStep::Failing(exchange, reply, refused)) => {
                    refuse(refused).await;
                    (exchange, reply)
                }
                Ok(SaslStep::Done { user, reply, time_left, token_id }) => {
                    let principal = Principal::user(&user).with_delegation(token_id.is_some());
                    match self.established.replace(mechanism) {
                        None => {
                            let user =
                                server.peer((peer.local, remote), peer.closed.clone(), principal);
                            *peer = Arc::new(user.succeeding(peer));
                        }
                        Some(first)
                            if first == mechanism && principal == peer.identity.principal => {}
                        Some(_) => {
                            let reason = "a renewal cannot change the user or the mechanism";
                            return Err(refuse(Refused::openly(Some(&user), reason)).await);
                        }
                    }
                    server.logged_in(peer, mechanism.name(), token_id.as_deref());
                    // Other nodes are exempt from `connections.max.reauth.ms`. Their password comes
                    // from their settings, and the controller would take a broker's closed
                    // connection for a crash.
                    let is_node = has_node_client_id && peer.is_node(&image);
                    let max_reauth = if is_node { None } else { attempt.lifetime };
                    let lifetime = [max_reauth, time_left].into_iter().flatten().min();
                    let lifetime = lifetime.map(|it| it.min(MAX_SESSION_LIFETIME));
                    self.deadline = None;
                    self.expiry = lifetime.map(|it| Instant::now() + it);
                    return Ok((reply.into(), lifetime));
                }
            };
        self.attempt = Some(Attempt { exchange, ..attempt });
        Ok((reply.into(), None))
    }
}
