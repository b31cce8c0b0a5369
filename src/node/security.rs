//! What guards a node's listeners, and how it gets into those of others.

use std::sync::Arc;

use anyhow::anyhow;

use crate::base::env::{Env, Listener, Tasks};
use crate::base::metrics::Metrics;
use crate::cluster::client::secured;
use crate::cluster::controller_client::ControllerClient;
use crate::config::Config;
use crate::security::{Credentials, Listeners};
use crate::server::{Admission, SharedLimits};

pub(super) struct Security {
    pub(super) listeners: Arc<Listeners>,
    limits: SharedLimits,
    /// The connections that these open are ready for requests to a controller, and to a broker.
    pub(super) to_controllers: Env,
    pub(super) to_brokers: Env,
}

impl Security {
    pub(super) async fn load(
        env: &Env,
        config: &Arc<Config>,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        let listeners = Arc::new(Listeners::load(env, config, tasks).await?);
        let way_into = |listener: &str| {
            secured(env, listener, listeners.credentials.get(listener).cloned().unwrap_or_default())
        };
        Ok(Self {
            limits: SharedLimits::new(env, &config.security.limits).await?,
            to_controllers: way_into(
                config.security.controller_listener.as_deref().unwrap_or_default(),
            ),
            to_brokers: way_into(&config.cluster.inter_broker_listener),
            listeners,
        })
    }

    pub(super) fn watch_certificates(&self, env: &Env, metrics: &Metrics, tasks: &Tasks) {
        for (listener, credentials) in &self.listeners.credentials {
            if let Some(tls) = credentials.tls.clone() {
                let watch = tls.watch(env.clone(), listener.clone(), metrics.clone());
                tasks.spawn("the watch on certificates", watch);
            }
        }
    }

    /// Applies the TLS and SASL settings that were set at run time, now and whenever they change.
    ///
    /// If they do not load now, the start fails. The settings from the start may trust a CA or a user
    /// that the operator has since shut out.
    pub(super) async fn follow_settings(
        &self,
        config: &Config,
        controller_client: &ControllerClient,
        tasks: &Tasks,
    ) -> anyhow::Result<()> {
        let is_secured = |it: &Credentials| it.tls.is_some() || it.sasl().is_some();
        if !self.listeners.credentials.values().any(is_secured) {
            return Ok(());
        }
        let (listeners, broker) = (self.listeners.clone(), config.node_id);
        let mut images = controller_client.watch_image();
        let mut applied = images.borrow_and_update().dynamic_settings(broker).own;
        listeners.apply(&applied).await.map_err(|error| {
            anyhow!(
                "{error:#}; put its files back, or delete those settings through another node, or \
                 through this one while it runs with only a PLAINTEXT listener on 127.0.0.1"
            )
        })?;
        tasks.spawn("the watch on the listeners' settings", async move {
            while images.changed().await.is_ok() {
                let settings = images.borrow_and_update().dynamic_settings(broker).own;
                if settings != applied {
                    applied = settings;
                    if let Err(error) = listeners.apply(&applied).await {
                        let reason = format!("{error:#}");
                        tracing::error!(
                            reason,
                            "the old settings stay in use, and the next start will fail"
                        );
                    }
                }
            }
            Ok(())
        });
        Ok(())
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
        (self.listeners.credentials[name].clone(), admission)
    }
}
