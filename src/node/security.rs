//! What guards a node's listeners, and how it gets into those of others.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::env::{Env, Listener, Tasks};
use crate::base::metrics::Metrics;
use crate::cluster::client::secured;
use crate::cluster::controller_client::ControllerClient;
use crate::config::{Config, DynamicConfig, ListenerConfig};
use crate::security::{Credentials, Tls};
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

    /// Applies the keystore and truststore locations that are set at run time: now, so that a
    /// restarted broker serves no client with the old files, and whenever they change.
    pub(super) async fn follow_settings(
        &self,
        env: &Env,
        config: &Config,
        controller_client: &ControllerClient,
        tasks: &Tasks,
    ) {
        let with_tls = |listener: &ListenerConfig| {
            Some((listener.name.clone(), self.credentials[&listener.name].tls.clone()?))
        };
        let listeners: Vec<_> = config.listeners.iter().filter_map(with_tls).collect();
        if listeners.is_empty() {
            return;
        }
        let (env, broker, mut images) =
            (env.clone(), config.node_id, controller_client.watch_image());
        let mut applied = images.borrow_and_update().dynamic_settings(broker);
        relocate(&env, &listeners, &applied).await;
        tasks.spawn("the watch on the locations of certificates", async move {
            while images.changed().await.is_ok() {
                let settings = images.borrow_and_update().dynamic_settings(broker);
                if settings != applied {
                    applied = settings;
                    relocate(&env, &listeners, &applied).await;
                }
            }
            Ok(())
        });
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

async fn relocate(env: &Env, listeners: &[(String, Arc<Tls>)], settings: &DynamicConfig) {
    for (name, tls) in listeners {
        tls.relocate(env, name, settings).await;
    }
}
