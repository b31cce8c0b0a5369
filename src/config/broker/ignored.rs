//! Settings that Kafka or its container images act on, and klamm does not have.
//!
//! Ignoring one of these is safe only if the other settings already have the same effect.
//! Otherwise the node refuses to start.

use std::path::Path;

use crate::config::error::{SettingError, SettingName, setting_error};
use crate::config::listeners::Protocol;
use crate::config::security::table::SSL_CLIENT_AUTH;
use crate::config::table::*;
use crate::config::values::Values;
use crate::config::{Config, Sources};

const ZOOKEEPER_CONNECT: &str = "zookeeper.connect";
const METADATA_LOG_DIR: &str = "metadata.log.dir";
const SECURITY_PROTOCOL: &str = "security.protocol";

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
        let for_bitnami = [LISTENERS.name(), LISTENER_SECURITY_PROTOCOL_MAP.name()];
        let is_for_bitnami = for_bitnami.iter().any(|it| sources.is_from_bitnamis_variable(it));
        let client_auth =
            [SSL_CLIENT_AUTH.name(), "tls.client.auth"].map(|name| sources.value(name));
        Self {
            implies_client_auth: is_for_bitnami && client_auth == [None, None],
            has_zookeeper: sources.value(ZOOKEEPER_CONNECT).is_some(),
            metadata_dir: sources.value(METADATA_LOG_DIR),
            protocol: sources.value(SECURITY_PROTOCOL),
        }
    }

    /// Brokers that name only their ZooKeeper would each form a separate single-node cluster.
    pub(super) fn check_zookeeper(&self, values: &Values) -> Result<(), SettingError> {
        let names_controllers = !values.get(CONTROLLER_QUORUM_VOTERS).is_empty()
            || !values.get(CONTROLLER_QUORUM_BOOTSTRAP_SERVERS).is_empty();
        if self.has_zookeeper && !names_controllers {
            return Err(cannot_honour(ZOOKEEPER_CONNECT).and(
                "klamm has no ZooKeeper, so this node would not find the other brokers. For a \
                 single broker, remove the setting. For a cluster, replace it with \
                 controller.quorum.voters=ID@HOST:9093,... naming the same three nodes on every \
                 node, add CONTROLLER://:9093 to listeners on those three, and set \
                 process.roles=broker on any others",
            ));
        }
        Ok(())
    }

    pub(super) fn check_against(&self, config: &Config) -> Result<(), SettingError> {
        self.check_metadata_dir(config)?;
        self.check_client_auth(config)?;
        self.check_protocol(config)
    }

    /// The user may have chosen `metadata.log.dir` because its disk is more durable than those of
    /// the data directories, where klamm would put the metadata.
    fn check_metadata_dir(&self, config: &Config) -> Result<(), SettingError> {
        let Some(metadata_dir) = &self.metadata_dir else { return Ok(()) };
        let is_in_data_dir =
            config.log_dirs.iter().any(|dir| Path::new(metadata_dir).starts_with(dir));
        if config.cluster.is_controller && !is_in_data_dir {
            return Err(cannot_honour(METADATA_LOG_DIR).and(format!(
                "klamm keeps the metadata in the first of log.dirs; remove the setting, and on a \
                 new node that is only a controller set log.dirs={metadata_dir}"
            )));
        }
        Ok(())
    }

    fn check_client_auth(&self, config: &Config) -> Result<(), SettingError> {
        for listener in config.listeners.iter().chain(&config.controller_listener) {
            let own_setting = (listener.name.to_ascii_lowercase(), SSL_CLIENT_AUTH.name());
            let is_open = listener.protocol.has_tls
                && !listener.protocol.has_sasl
                && !config.values.scoped.contains_key(&own_setting);
            if is_open && self.implies_client_auth {
                return Err(setting_error!(format!(
                    "Bitnami's image would require client certificates on listener {}; set \
                     KAFKA_CFG_SSL_CLIENT_AUTH to required, or to none",
                    listener.name
                )));
            }
        }
        Ok(())
    }

    fn check_protocol(&self, config: &Config) -> Result<(), SettingError> {
        let name = self.protocol.as_deref().unwrap_or_default().to_ascii_uppercase();
        let Some(protocol) = Protocol::named(&name) else { return Ok(()) };
        let is_served = config.listeners.iter().any(|listener| listener.protocol == protocol);
        if is_served || protocol == Protocol::PLAINTEXT || config.listeners.is_empty() {
            return Ok(());
        }
        Err(cannot_honour(SECURITY_PROTOCOL).and(format!(
            "it is for clients, and no listener uses {name}; set listeners={name}://HOST:PORT, or \
             remove it"
        )))
    }
}

fn cannot_honour(name: &str) -> SettingError {
    setting_error!("cannot honour ", SettingName(name.to_owned()), ": ")
}
