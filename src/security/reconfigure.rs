//! Applies the security settings that were set at run time to a broker's listeners.
//!
//! Invariant: a listener changes only if all of its new settings load. Connections that are open
//! stay open, and a renewed login meets the new settings.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;

use super::tls::Prepared;
use super::{Credentials, Sasl};
use crate::base::env::{Env, Tasks};
use crate::config::{Config, Overrides};

/// The credentials of all listeners that a node serves or calls.
pub(crate) struct Listeners {
    pub(crate) credentials: BTreeMap<String, Credentials>,
    env: Env,
    config: Arc<Config>,
    tasks: Tasks,
}

/// What has changed for one listener, loaded but not yet in use.
struct Change {
    tls: Option<Prepared>,
    sasl: Option<Sasl>,
}

impl Listeners {
    pub(crate) async fn load(
        env: &Env,
        config: &Arc<Config>,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        let credentials = Credentials::load_all(env, config, tasks).await?;
        Ok(Self { credentials, env: env.clone(), config: config.clone(), tasks: tasks.clone() })
    }

    /// Fails if `dynamic` could not be applied, or would change whom this broker's certificate names.
    pub(crate) async fn check(&self, dynamic: &Overrides) -> anyhow::Result<()> {
        for (name, credentials) in self.reconfigurable() {
            let checked = async {
                let change = self.prepare(name, credentials, dynamic).await?;
                match credentials.tls.as_ref().zip(change.tls) {
                    Some((tls, prepared)) => tls.check_successor(&self.env, &prepared),
                    None => Ok(()),
                }
            };
            checked.await.with_context(|| format!("listener {name} cannot use these settings"))?;
        }
        Ok(())
    }

    /// A listener that fails keeps its settings, and does not hold up the others.
    pub(crate) async fn apply(&self, dynamic: &Overrides) -> anyhow::Result<()> {
        let mut outcome = Ok(());
        for (name, credentials) in self.reconfigurable() {
            let Change { tls, sasl } = match self.prepare(name, credentials, dynamic).await {
                Ok(change) => change,
                Err(error) => {
                    outcome = outcome.and(Err(error.context(format!(
                        "listener {name} cannot use the settings that were set at run time"
                    ))));
                    continue;
                }
            };
            if let Some((tls, prepared)) = credentials.tls.as_ref().zip(tls) {
                tls.switch_to(prepared).await;
                tracing::info!(listener = name, "new TLS settings are in use");
            }
            if let Some((current, sasl)) = credentials.sasl.as_ref().zip(sasl) {
                *current.write() = Arc::new(sasl);
                tracing::info!(listener = name, "new SASL settings are in use");
            }
        }
        outcome
    }

    fn reconfigurable(&self) -> impl Iterator<Item = (&str, &Credentials)> {
        self.config.listeners.iter().map(|it| (it.name.as_str(), &self.credentials[&it.name]))
    }

    async fn prepare(
        &self,
        name: &str,
        credentials: &Credentials,
        dynamic: &Overrides,
    ) -> anyhow::Result<Change> {
        let wanted = self.config.security_with(name, dynamic)?;
        let mut change = Change { tls: None, sasl: None };
        if let Some((tls, config)) = credentials.tls.as_ref().zip(wanted.tls) {
            change.tls = tls.prepare(&self.env, config).await?;
        }
        if let Some((sasl, config)) = credentials.sasl().zip(wanted.sasl)
            && sasl.config != config
        {
            change.sasl = Some(sasl.reloaded(config, &self.tasks).await?);
        }
        Ok(change)
    }
}
