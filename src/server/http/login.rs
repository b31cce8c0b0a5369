//! Finds out who has sent an HTTP request: by a password, a bearer token or a client certificate.
//!
//! Invariant: whoever gets in here could also log in at one of `http.login.listener.names`, as the same
//! principal.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use metrics::Counter;
use parking_lot::Mutex;
use ring::hmac;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::connection::Connection;
use crate::base::metrics::Metrics;
use crate::cluster::access::{Identity, Privilege, audit};
use crate::config::{ClientAuth, Config, Secret};
use crate::security::scram::{Credential, Hash, Users};
use crate::security::{Listeners, Principal, Proof, Proven, random_bytes};
use crate::server::login_counters;

/// What the audit log and the metrics call these listeners.
const LISTENER: &str = "http";
/// A password takes milliseconds to check, and comes with every request. So a login is remembered.
const REMEMBER_FOR: Duration = Duration::from_secs(60);
const MAX_REMEMBERED: usize = 10_000;
/// Wrong passwords must not take all side threads.
const MAX_CONCURRENT_CHECKS: usize = 2;

pub(super) struct Logins {
    config: Arc<Config>,
    listeners: Arc<Listeners>,
    /// By the peer's address and a keyed hash of all that it has shown, so that no secret is kept.
    remembered: Mutex<BTreeMap<(IpAddr, Vec<u8>), Remembered>>,
    hash_key: hmac::Key,
    checks: Semaphore,
    succeeded: Counter,
    failed: Counter,
}

struct Remembered {
    identity: Arc<Identity>,
    until: Instant,
    /// The user's SCRAM credentials at the time. A new password or a deletion takes effect at once.
    credentials: Option<BTreeMap<Hash, Credential>>,
}

impl Logins {
    pub(super) fn new(config: Arc<Config>, listeners: Arc<Listeners>, metrics: &Metrics) -> Self {
        let (succeeded, failed) = login_counters(metrics, LISTENER);
        Self {
            config,
            listeners,
            remembered: Mutex::default(),
            hash_key: hmac::Key::new(hmac::HMAC_SHA256, &random_bytes::<32>()),
            checks: Semaphore::new(MAX_CONCURRENT_CHECKS),
            succeeded,
            failed,
        }
    }

    pub(super) fn is_required(&self) -> bool {
        !self.config.http_security.login_listeners.is_empty()
    }

    /// The error is for the client.
    pub(super) async fn identify(
        &self,
        connection: &Connection,
        headers: &HeaderMap,
        users: &Users,
    ) -> Result<Arc<Identity>, &'static str> {
        let by_certificate = self.certificate_principal(connection);
        if !self.is_required() {
            let principal = by_certificate.cloned().unwrap_or_else(Principal::anonymous);
            return Ok(self.identity(connection, principal));
        }
        let shown = match (headers.get(header::AUTHORIZATION), by_certificate) {
            (Some(authorization), _) => {
                let is_private = connection.has_tls || connection.peer.is_loopback();
                if !is_private && !self.config.http_security.allows_cleartext_logins {
                    return Err("a login from another machine needs https://");
                }
                [&[connection.has_certificate.into()], authorization.as_bytes()].concat()
            }
            (None, Some(principal)) => principal.as_str().into(),
            (None, None) => {
                return Err("log in with a password, a bearer token or a client certificate");
            }
        };
        let key = (connection.peer, hmac::sign(&self.hash_key, &shown).as_ref().to_vec());
        if let Some(known) = self.remembered.lock().get(&key)
            && Instant::now() < known.until
            && known.credentials.as_ref() == users.by_name().get(known.identity.principal.name())
        {
            return Ok(known.identity.clone());
        }

        let (principal, mechanism, time_left) =
            match (headers.get(header::AUTHORIZATION), by_certificate) {
                (None, Some(principal)) => (principal.clone(), "SSL", None),
                (authorization, _) => {
                    let proof = authorization.and_then(|it| read_proof(it.to_str().ok()?));
                    let proof =
                        proof.ok_or("the Authorization header is neither Basic nor Bearer")?;
                    let Proven { user, mechanism, time_left } =
                        self.check(connection, &proof, users).await?;
                    (Principal::user(&user), mechanism.name(), time_left)
                }
            };
        let identity = self.identity(connection, principal);
        self.succeeded.increment(1);
        audit::login(&identity, mechanism, None);
        let until = Instant::now() + time_left.unwrap_or(REMEMBER_FOR).min(REMEMBER_FOR);
        let credentials = users.by_name().get(identity.principal.name()).cloned();
        let mut remembered = self.remembered.lock();
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(key, Remembered { identity: identity.clone(), until, credentials });
        Ok(identity)
    }

    /// On a listener with SASL, a certificate only admits the connection.
    fn certificate_principal<'a>(&self, connection: &'a Connection) -> Option<&'a Principal> {
        let settings = &self.config.http_security;
        let listener = settings.tls_listener.as_ref()?;
        let counts = !self.is_required() || settings.login_listeners.contains(listener);
        connection
            .principal
            .as_ref()
            .filter(|_| counts && self.config.security.listeners[listener].sasl.is_none())
    }

    async fn check(
        &self,
        connection: &Connection,
        proof: &Proof,
        users: &Users,
    ) -> Result<Proven, &'static str> {
        let Config { http_security, security, .. } = &*self.config;
        let turn = self.checks.acquire().await;
        let mut reasons = Vec::new();
        for name in &http_security.login_listeners {
            let Some(sasl) = self.listeners.credentials[name].sasl() else { continue };
            let tls = security.listeners[name].tls.as_ref();
            let has_its_certificate =
                connection.has_certificate && http_security.tls_listener.as_ref() == Some(name);
            if tls.is_some_and(|tls| tls.client_auth == ClientAuth::Required)
                && !has_its_certificate
            {
                reasons.push(format!("listener {name} also needs a client certificate"));
                continue;
            }
            match sasl.check_proof(proof, users).await {
                Ok(proven) => return Ok(proven),
                Err(reason) => reasons.push(reason),
            }
        }
        drop(turn);
        let (scheme, user) = match proof {
            Proof::Password { user, .. } => ("Basic", Some(user.as_str())),
            Proof::Token(_) => ("Bearer", None),
        };
        self.failed.increment(1);
        audit::login_failed(connection.peer, LISTENER, scheme, user, &reasons.join("; "));
        sleep(security.limits.refusal_delay).await;
        Err("the user, the password or the token is not accepted")
    }

    fn identity(&self, connection: &Connection, principal: Principal) -> Arc<Identity> {
        let privilege = Privilege::of(&principal, &self.config.security);
        Arc::new(Identity {
            principal,
            host: connection.peer,
            listener: LISTENER.into(),
            privilege,
        })
    }
}

/// Reads an Authorization header (RFC 7617, RFC 6750).
fn read_proof(authorization: &str) -> Option<Proof> {
    let (scheme, value) = authorization.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(Proof::Token(Secret::new(value.trim())));
    }
    let decoded = BASE64_STANDARD
        .decode(value.trim())
        .ok()
        .filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    let (user, password) = str::from_utf8(&decoded).ok()?.split_once(':')?;
    Some(Proof::Password { user: user.to_owned(), password: Secret::new(password) })
}
