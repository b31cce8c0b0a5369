//! What Kafka or its images would act on, and klamm may ignore only where the other settings
//! already do what it asks.

use std::path::Path;

use anyhow::ensure;

use crate::config::listeners::Protocol;
use crate::config::setting::Values;
use crate::config::{Config, Sources};

pub(super) struct Ignored {
    has_zookeeper: bool,
    metadata_dir: Option<String>,
    /// `security.protocol` belongs to clients, but looks as if it secured a broker.
    protocol: Option<String>,
    /// Bitnami's image requires client certificates on TLS listeners, unless it is told otherwise.
    implies_client_auth: bool,
}

impl Ignored {
    pub(super) fn among(sources: &Sources) -> Self {
        let for_bitnami = ["listeners", "listener.security.protocol.map"];
        let is_for_bitnami = for_bitnami.iter().any(|it| sources.is_from_bitnamis_variable(it));
        let is_told = ["ssl.client.auth", "tls.client.auth"].map(|name| sources.value(name));
        Self {
            implies_client_auth: is_for_bitnami && is_told == [None, None],
            has_zookeeper: sources.value("zookeeper.connect").is_some(),
            metadata_dir: sources.value("metadata.log.dir"),
            protocol: sources.value("security.protocol"),
        }
    }

    /// Brokers that name only their ZooKeeper would each form a cluster of one.
    pub(super) fn check_zookeeper(&self, values: &Values) -> anyhow::Result<()> {
        let lists = ["controller.quorum.voters", "controller.quorum.bootstrap.servers"];
        let names_controllers = lists.iter().any(|name| values.get(name).text().is_some());
        ensure!(
            !self.has_zookeeper || names_controllers,
            "cannot honour zookeeper.connect: klamm has no ZooKeeper, so this node would not find \
             the other brokers. For a single broker, remove the setting. For a cluster, replace it \
             with controller.quorum.voters=ID@HOST:9093,... naming the same three nodes on every \
             node, add CONTROLLER://:9093 to listeners on those three, and set process.roles=broker \
             on any others"
        );
        Ok(())
    }

    pub(super) fn check_against(&self, config: &Config) -> anyhow::Result<()> {
        if let Some(wanted) = &self.metadata_dir {
            // The data directories may be on a less lasting disk than this one.
            let is_data_dir = config.log_dirs.iter().any(|dir| Path::new(wanted).starts_with(dir));
            ensure!(
                is_data_dir || !config.cluster.is_controller,
                "cannot honour metadata.log.dir: klamm keeps the metadata in the first of \
                 log.dirs; remove the setting, and on a new node that is only a controller set \
                 log.dirs={wanted}"
            );
        }
        for listener in config.listeners.iter().chain(&config.controller_listener) {
            let own = (listener.name.to_ascii_lowercase(), "ssl.client.auth");
            let is_open = listener.protocol.has_tls
                && !listener.protocol.has_sasl
                && !config.values.scoped.contains_key(&own);
            ensure!(
                !is_open || !self.implies_client_auth,
                "Bitnami's image would require client certificates on listener {}; set \
                 KAFKA_CFG_SSL_CLIENT_AUTH to required, or to none",
                listener.name
            );
        }
        let wanted = self.protocol.as_ref().map(|name| name.to_ascii_uppercase());
        if let Some(name) = wanted
            && let Some(protocol) = Protocol::named(&name)
        {
            let is_served = config.listeners.iter().any(|listener| listener.protocol == protocol);
            ensure!(
                is_served || protocol == Protocol::default() || config.listeners.is_empty(),
                "cannot honour security.protocol: it is for clients, and no listener uses {name}; \
                 set listeners={name}://HOST:PORT, or remove it"
            );
        }
        Ok(())
    }
}
