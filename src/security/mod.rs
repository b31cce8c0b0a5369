//! Authentication: TLS, SASL, and the credentials behind them. Authorization (ACLs) is in
//! `cluster`.
//!
//! | Modules | Job |
//! |---|---|
//! | `tls` | The TLS configuration of one listener, reloaded when its files change |
//! | `suites`, `refusal` | The TLS versions and cipher suites, and why a handshake has failed |
//! | `keystore`, `jks`, `own_key`, `validity` | Reading keys and certificates, and their expiry |
//! | `trust`, `chain`, `version_one`, `verifier` | Verifying a peer's certificate |
//! | `subject`, `mapping` | From a client's certificate to its principal |
//! | `sasl` | The server side of PLAIN, SCRAM, OAUTHBEARER and GSSAPI |
//! | `single_step` | Passwords and tokens that come over HTTP |
//! | `client_login` | What this process logs in with elsewhere |
//! | `kerberos` | Both sides of GSSAPI, and Kerberos's files |
//! | `scram` | SCRAM's stored credentials and messages |
//! | `delegation` | Delegation tokens, with which a client logs in by SCRAM as their owner |
//! | `jwt`, `jwks`, `download` | OAUTHBEARER's tokens, and the provider's keys that verify them |
//! | `reconfigure` | Applies the settings that were set at run time |
//! | `fields` | Reading binary files |
//!
//! Invariant: no error and no `Debug` output here holds a password, a key or a token.

mod chain;
mod client_login;
pub(crate) mod delegation;
mod download;
mod fields;
#[cfg(test)]
pub(crate) mod fuzz;
mod jks;
mod jwks;
mod jwt;
mod kerberos;
mod keystore;
mod mapping;
mod own_key;
mod portable;
mod reconfigure;
mod refusal;
mod sasl;
pub(crate) mod scram;
mod single_step;
mod subject;
mod suites;
mod tls;
mod trust;
mod validity;
mod verifier;
mod version_one;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::{Mutex, RwLock};
use ring::rand::{SecureRandom, SystemRandom};

use crate::base::env::{Env, Tasks};
use crate::config::{Config, ListenerSecurity};
pub(crate) use client_login::ClientLogin;
pub(crate) use download::Site;
pub(crate) use kerberos::Initiator;
use kerberos::ReplayCache;
pub(crate) use portable::without_files;
pub(crate) use reconfigure::Listeners;
pub(crate) use refusal::explain;
pub(crate) use sasl::{Exchange, Refused, Sasl, SaslStep};
pub(crate) use single_step::{Proof, Proven};
pub(crate) use tls::Tls;

/// Who a caller is, in the form that ACLs use: `User:NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Principal {
    text: Arc<str>,
    /// The caller has logged in with a delegation token of this user.
    pub(crate) is_delegated: bool,
}

impl Principal {
    pub(crate) fn user(name: &str) -> Self {
        Self { text: format!("User:{name}").into(), is_delegated: false }
    }

    pub(crate) fn with_delegation(self, is_delegated: bool) -> Self {
        Self { is_delegated, ..self }
    }

    pub(crate) fn anonymous() -> Self {
        Self::user("ANONYMOUS")
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    pub(crate) fn name(&self) -> &str {
        &self.text["User:".len()..]
    }
}

impl fmt::Display for Principal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

/// The TLS and SASL state of one listener. The default is plaintext.
#[derive(Clone, Default)]
pub(crate) struct Credentials {
    pub(crate) tls: Option<Arc<Tls>>,
    /// Settings from run time replace the whole of it.
    sasl: Option<Arc<RwLock<Arc<Sasl>>>>,
}

impl Credentials {
    /// Loads the credentials of every listener, and starts the tasks that refresh OAUTHBEARER keys.
    pub(crate) async fn load_all(
        env: &Env,
        config: &Config,
        tasks: &Tasks,
    ) -> anyhow::Result<BTreeMap<String, Self>> {
        let mut all = BTreeMap::new();
        let replays = Arc::default();
        for (name, security) in &config.security.listeners {
            let loaded = Self::load(env, config, name, security, &replays, tasks).await;
            all.insert(
                name.clone(),
                loaded.with_context(|| format!("cannot secure listener {name}"))?,
            );
        }
        Ok(all)
    }

    async fn load(
        env: &Env,
        config: &Config,
        listener: &str,
        security: &ListenerSecurity,
        replays: &Arc<Mutex<ReplayCache>>,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        let mut credentials = Self::default();
        if let Some(settings) = security.tls.clone() {
            let left_out = suites::never_spoken(&settings).join(",");
            if !left_out.is_empty() {
                tracing::warn!(
                    listener,
                    left_out,
                    "klamm never speaks some of ssl.enabled.protocols or ssl.cipher.suites"
                );
            }
            let usage = security.usage;
            let tls = env.side_job(move || Tls::load(settings, usage)).await?;
            credentials.tls = Some(Arc::new(tls));
        }
        if let Some(settings) = security.sasl.clone() {
            // Controllers must authenticate to each other before Raft can store the first user, so
            // their listener accepts `sasl.scram.initial.users` directly.
            let is_for_controllers =
                config.security.controller_listener.as_deref() == Some(listener);
            let initial = is_for_controllers.then(|| config.security.initial_users.clone());
            let initial = initial.unwrap_or_default();
            let sasl = Sasl::load(env, settings, initial, replays.clone(), tasks).await?;
            credentials.sasl = Some(Arc::new(RwLock::new(Arc::new(sasl))));
        }
        Ok(credentials)
    }

    pub(crate) fn sasl(&self) -> Option<Arc<Sasl>> {
        Some(self.sasl.as_ref()?.read().clone())
    }

    /// This node's principal when it calls others on this listener. `None` if it has no
    /// credentials.
    pub(crate) fn own_principal(&self) -> Option<Principal> {
        match (self.sasl(), &self.tls) {
            (Some(sasl), _) => sasl.own_user().map(|user| Principal::user(&user)),
            (None, Some(tls)) => tls.own_principal(),
            (None, None) => Some(Principal::anonymous()),
        }
    }
}

/// Seconds since 1970, in which certificates and tickets give their times.
fn seconds_now(env: &Env) -> i64 {
    env.wall_clock().0 / 1000
}

/// For salts, nonces and session tokens. These always come from the operating system, never from
/// the environment's seeded generator.
pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}
