//! What guards a node's listeners, and how it gets into those of others.

use std::collections::BTreeMap;

use crate::base::env::{Env, Listener, Tasks};
use crate::base::metrics::Metrics;
use crate::cluster::client::secured;
use crate::config::Config;
use crate::security::Credentials;
use crate::server::{Admission, SharedLimits};

pub(super) struct Security {
    pub(super) credentials: BTreeMap<String, Credentials>,
    limits: SharedLimits,
    /// The connections that these open are ready for requests to a controller, and to a broker.
    pub(super) to_controllers: Env,
    pub(super) to_brokers: Env,
}

impl Security {
    pub(super) async fn load(env: &Env, config: &Config, tasks: &Tasks) -> anyhow::Result<Self> {
        let credentials = Credentials::load_all(env, config, tasks).await?;
        let way_into = |listener: &str| {
            secured(env, listener, credentials.get(listener).cloned().unwrap_or_default())
        };
        Ok(Self {
            limits: SharedLimits::new(env, &config.security.limits).await?,
            to_controllers: way_into(
                config.security.controller_listener.as_deref().unwrap_or_default(),
            ),
            to_brokers: way_into(&config.cluster.inter_broker_listener),
            credentials,
        })
    }

    pub(super) fn watch_certificates(&self, env: &Env, metrics: &Metrics, tasks: &Tasks) {
        for (listener, credentials) in &self.credentials {
            if let Some(tls) = credentials.tls.clone() {
                let watch = tls.watch(env.clone(), listener.clone(), metrics.clone());
                tasks.spawn("the watch on certificates", watch);
            }
        }
    }

    /// What a listener is served with. It warns of one that is open to strangers.
    pub(super) fn guard(
        &self,
        config: &Config,
        name: &str,
        listener: &dyn Listener,
    ) -> (Credentials, Admission) {
        let (settings, address) = (&config.security.listeners[name], listener.local_address());
        if !settings.authenticates() && !address.ip().to_canonical().is_loopback() {
            tracing::warn!(
                listener = name,
                %address,
                "listener accepts connections from other hosts without authentication; \
                 docs/security.md shows how to secure it"
            );
        }
        let admission = if config.security.controller_listener.as_deref() == Some(name) {
            Admission::new(settings.limits)
        } else {
            self.limits.admission(settings.limits, config.is_protected(name))
        };
        (self.credentials[name].clone(), admission)
    }
}
