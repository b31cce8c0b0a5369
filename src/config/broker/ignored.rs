//! Settings that Kafka acts on, or once did, and klamm does not have.
//!
//! Ignoring one of these is safe only if the other settings already have the same effect.
//! Otherwise the node refuses to start.

use crate::config::error::{SettingError, SettingName, setting_error};
use crate::config::listeners::Protocol;
use crate::config::table::*;
use crate::config::values::Values;
use crate::config::{Config, Sources};

const ZOOKEEPER_CONNECT: &str = "zookeeper.connect";
const ZOOKEEPER_ADVICE: &str = "For a single broker, remove zookeeper.connect. For a cluster, \
    replace it with controller.quorum.voters=ID@HOST:9093,... naming the same three nodes on every \
    node, add CONTROLLER://:9093 to listeners on those three, and set process.roles=broker on any \
    others";
const SECURITY_PROTOCOL: &str = "security.protocol";

pub(super) struct Ignored {
    has_zookeeper: bool,
    /// Whether the settings are those of the first broker of a ZooKeeper cluster.
    is_first_zookeeper_broker: bool,
    /// `security.protocol` belongs to clients, but looks as if it secured a broker.
    protocol: Option<String>,
}

impl Ignored {
    pub(super) fn among(sources: &Sources) -> Self {
        Self {
            is_first_zookeeper_broker: sources.value("broker.id").is_some_and(|id| id == "1")
                && sources.value(PROCESS_ROLES.name()).is_none(),
            has_zookeeper: sources.value(ZOOKEEPER_CONNECT).is_some(),
            protocol: sources.value(SECURITY_PROTOCOL),
        }
    }

    /// Brokers that name only their ZooKeeper would each form a separate single-node cluster. So
    /// only broker 1 may start, and only if its settings say that it needs no other broker. Any
    /// other broker of its cluster has another id, and stops.
    pub(super) fn check_zookeeper(
        &self,
        values: &Values,
        warnings: &mut Vec<String>,
    ) -> Result<(), SettingError> {
        let names_controllers = !values.get(CONTROLLER_QUORUM_VOTERS).is_empty()
            || !values.get(CONTROLLER_QUORUM_BOOTSTRAP_SERVERS).is_empty();
        if !self.has_zookeeper || names_controllers {
            return Ok(());
        }
        let needs_no_other = values.get(OFFSETS_TOPIC_REPLICATION_FACTOR) == 1
            && values.get(DEFAULT_REPLICATION_FACTOR).unwrap_or(1) == 1;
        if self.is_first_zookeeper_broker && needs_no_other {
            warnings.push(format!(
                "klamm has no ZooKeeper, so this broker runs alone. {ZOOKEEPER_ADVICE}"
            ));
            return Ok(());
        }
        Err(cannot_honour(ZOOKEEPER_CONNECT)
            .and("klamm has no ZooKeeper, so this node would not find the other brokers. ")
            .and(ZOOKEEPER_ADVICE))
    }

    pub(super) fn check_protocol(&self, config: &Config) -> Result<(), SettingError> {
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
