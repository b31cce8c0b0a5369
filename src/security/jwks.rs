//! Keeps an OAuth provider's public keys (its JWKS) current, and checks tokens against them.
//!
//! Invariant: clients can trigger at most one refresh in [`MIN_REFRESH_INTERVAL`]. While the
//! provider does not answer, or lists no usable key, the last good keys stay in use.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use parking_lot::RwLock;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::download::Source;
use super::jwt::{KeySet, Token, TokenError};
use crate::base::env::Env;
use crate::config::OauthConfig;

const MIN_REFRESH_INTERVAL: Duration = Duration::from_secs(5);
const FILE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Issuer {
    env: Env,
    config: OauthConfig,
    source: Source,
    keys: RwLock<Arc<KeySet>>,
    /// When a token with an unknown key last triggered a refresh. The lock is held during the
    /// refresh, so that concurrent logins wait for its result.
    last_refresh: Mutex<Option<Instant>>,
}

impl Issuer {
    pub(super) async fn load(env: &Env, config: OauthConfig) -> anyhow::Result<Self> {
        let loaded = async {
            let (url, trust) = (config.keys_url.clone(), config.trust.clone());
            let source = env.side_job(move || Source::new(&url, &trust)).await?;
            let keys = KeySet::parse(&source.get(env).await?)?;
            anyhow::Ok((source, keys))
        };
        let (source, keys) =
            loaded.await.context("cannot use sasl.oauthbearer.jwks.endpoint.url")?;
        let keys = RwLock::new(Arc::new(keys));
        Ok(Self { env: env.clone(), config, source, keys, last_refresh: Mutex::default() })
    }

    pub(super) async fn check(&self, token: &str) -> Result<Token, TokenError> {
        let check = || {
            let keys = self.keys.read().clone();
            keys.check(token, &self.config, self.env.wall_clock())
        };
        match check() {
            Err(TokenError::UnknownKey) => {}
            outcome => return outcome,
        }
        // The issuer may have begun to sign with a new key.
        let mut last_refresh = self.last_refresh.lock().await;
        if last_refresh.is_none_or(|last_refresh| last_refresh.elapsed() >= MIN_REFRESH_INTERVAL) {
            // Set before the refresh too, in case this login is cancelled during it.
            *last_refresh = Some(Instant::now());
            // A lasting failure is logged by `watch`.
            let _ = self.refresh().await;
            *last_refresh = Some(Instant::now());
        }
        drop(last_refresh);
        check()
    }

    async fn refresh(&self) -> anyhow::Result<()> {
        let keys = KeySet::parse(&self.source.get(&self.env).await?)?;
        *self.keys.write() = Arc::new(keys);
        Ok(())
    }

    /// Refreshes the keys periodically. Of a run of failures, it logs only the first.
    pub(super) async fn watch(self: Arc<Self>) -> anyhow::Result<()> {
        let interval = match self.source {
            Source::File(_) => self.config.refresh_interval.min(FILE_CHECK_INTERVAL),
            Source::Web { .. } => self.config.refresh_interval,
        };
        let mut has_failed = false;
        loop {
            sleep(if has_failed { interval.min(MIN_REFRESH_INTERVAL) } else { interval }).await;
            let outcome = self.refresh().await;
            if let Err(error) = &outcome
                && !has_failed
            {
                let reason = format!("{error:#}");
                tracing::warn!(reason, "the old keys for OAUTHBEARER stay in use");
            }
            has_failed = outcome.is_err();
        }
    }
}
