//! Keeps an issuer's public keys current, and checks tokens against them.
//!
//! Invariant: callers can make us ask the issuer only once in [`SOONEST_REFETCH`]. While it does
//! not answer, or lists no usable key, the last keys stay in use.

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

const SOONEST_REFETCH: Duration = Duration::from_secs(5);
const CHECK_FILE_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Issuer {
    env: Env,
    config: OauthConfig,
    source: Source,
    keys: RwLock<Arc<KeySet>>,
    /// When an unknown key last made us ask.
    asked: Mutex<Option<Instant>>,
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
        Ok(Self { env: env.clone(), config, source, keys, asked: Mutex::default() })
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
        let mut asked = self.asked.lock().await;
        if asked.is_none_or(|asked| asked.elapsed() >= SOONEST_REFETCH) {
            *asked = Some(Instant::now());
            let _reported_by_the_watch = self.refresh().await;
            *asked = Some(Instant::now());
        }
        drop(asked);
        check()
    }

    async fn refresh(&self) -> anyhow::Result<()> {
        let keys = KeySet::parse(&self.source.get(&self.env).await?)?;
        *self.keys.write() = Arc::new(keys);
        Ok(())
    }

    pub(super) async fn watch(self: Arc<Self>) -> anyhow::Result<()> {
        let interval = match self.source {
            Source::File(_) => self.config.refresh_interval.min(CHECK_FILE_EVERY),
            Source::Web { .. } => self.config.refresh_interval,
        };
        let mut has_failed = false;
        loop {
            sleep(if has_failed { interval.min(SOONEST_REFETCH) } else { interval }).await;
            let outcome = self.refresh().await;
            if let Some(error) = outcome.as_ref().err().filter(|_| !has_failed) {
                let reason = format!("{error:#}");
                tracing::warn!(reason, "the old keys for OAUTHBEARER stay in use");
            }
            has_failed = outcome.is_err();
        }
    }
}
