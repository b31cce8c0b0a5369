//! The settings that make a node part of a cluster.

use std::time::Duration;

use base64::Engine;
use base64::alphabet::URL_SAFE;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use ring::digest::{SHA256, digest};
use uuid::Uuid;

use super::Overrides;
use super::error::SettingError;
use super::listeners::{ListenerConfig, Listeners};
use super::security::table::SECURITY_INTER_BROKER_PROTOCOL;
use super::table::*;
use super::values::Values;
use crate::base::types::{Address, BrokerId, ClusterId};

/// The replication factor that a cluster gets by default, if it is large enough.
pub(crate) const AUTOMATIC_REPLICATION_FACTOR: usize = 3;
/// A disk is nearly full below this many times `log.dir.min.free.bytes`.
pub(crate) const NEARLY_FULL_FACTOR: u64 = 4;

#[derive(Debug)]
pub(crate) struct ClusterConfig {
    /// `cluster.id`
    pub(crate) given_id: Option<ClusterId>,
    pub(crate) is_broker: bool,
    pub(crate) is_controller: bool,
    /// The controllers that the settings name. Empty for a single node.
    pub(crate) bootstrap_controllers: Vec<BootstrapController>,
    pub(crate) inter_broker_listener: String,
    pub(crate) heartbeat_interval: Duration,
    pub(crate) session_timeout: Duration,
    /// `replica.lag.time.max.ms`
    pub(crate) max_replica_lag: Duration,
    pub(crate) replica_fetch_wait: Duration,
    pub(crate) replica_fetch_bytes: i32,
    pub(crate) replica_response_bytes: i32,
    /// How often preferred leader elections run. `None` if they are disabled.
    pub(crate) leader_balance_interval: Option<Duration>,
    /// `controlled.shutdown.enable`
    pub(crate) controlled_shutdown: bool,
    /// Whether consumers may fetch from a follower in their rack (KIP-392).
    pub(crate) reads_from_followers: bool,
    pub(crate) policy: ReplicaPolicy,
    default_replicas: Option<i16>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BootstrapController {
    /// `None` for an entry of `controller.quorum.bootstrap.servers`.
    pub(crate) node: Option<BrokerId>,
    pub(crate) address: Address,
}

/// The topic settings that the controller needs for ISR changes and leader elections.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReplicaPolicy {
    /// If this is `None`, [`default_min_isr`] applies.
    pub(crate) min_isr: Option<usize>,
    /// `unclean.leader.election.enable`
    pub(crate) allows_unclean: bool,
}

/// The default of `min.insync.replicas`. With three replicas, 2 lets an acknowledged record survive
/// the loss of a disk, and still allows one broker to be down. With fewer replicas, 2 would stop
/// writes during every restart.
pub(crate) fn default_min_isr(replication_factor: usize) -> usize {
    if replication_factor >= AUTOMATIC_REPLICATION_FACTOR { 2 } else { 1 }
}

impl ReplicaPolicy {
    /// Applies the dynamic settings of a topic, or those for all brokers. Both use the same names.
    pub(crate) fn with(mut self, overrides: &Overrides) -> Self {
        if let Some(text) = overrides.get(MIN_INSYNC_REPLICAS.name()) {
            self.min_isr = MIN_INSYNC_REPLICAS.read(text);
        }
        if let Some(text) = overrides.get(UNCLEAN_LEADER_ELECTION_ENABLE.name()) {
            self.allows_unclean = UNCLEAN_LEADER_ELECTION_ENABLE.read(text);
        }
        self
    }
}

impl ClusterConfig {
    pub(super) fn new(
        values: &Values,
        node: BrokerId,
        listeners: &Listeners,
        warnings: &mut Vec<String>,
    ) -> Result<Self, SettingError> {
        let roles = values.get(PROCESS_ROLES);
        let is_broker = roles.iter().any(|role| role == "broker");
        let is_controller = roles.iter().any(|role| role == "controller");
        if !is_broker && !is_controller {
            return Err(SettingError::bad(PROCESS_ROLES, "name broker, controller or both"));
        }

        let mut bootstrap_controllers = bootstrap_controllers(values)?;
        if is_controller && listeners.controller.is_none() {
            // Without a controller listener this must be a single node. It may still list itself:
            // Kafka's sample file does so, as localhost and without an id.
            let is_this_node = |controller: &BootstrapController| match controller.node {
                Some(id) => id == node,
                None => controller.address.is_loopback(),
            };
            let is_single_node = is_broker
                && bootstrap_controllers.len() <= 1
                && bootstrap_controllers.iter().all(is_this_node);
            if !is_single_node {
                return Err(SettingError::bad(
                    LISTENERS,
                    "a controller in a cluster needs one that ",
                )
                .and(CONTROLLER_LISTENER_NAMES)
                .and(" names, such as CONTROLLER://:9093"));
            }
            bootstrap_controllers.clear();
        }
        if !is_controller {
            check_broker_only(node, &bootstrap_controllers)?;
        }
        if is_broker && listeners.clients.is_empty() {
            return Err(SettingError::bad(LISTENERS, "none of them is for clients"));
        }
        if !is_broker && !listeners.clients.is_empty() {
            return Err(SettingError::bad(
                LISTENERS,
                "a node that is only a controller serves no clients",
            ));
        }

        let session_timeout = values.get(BROKER_SESSION_TIMEOUT_MS);
        // Kafka's default interval is meant for its longer sessions. An earlier heartbeat does no harm.
        let heartbeat_interval = values.get(BROKER_HEARTBEAT_INTERVAL_MS).min(session_timeout / 2);
        let balance_seconds = values.get(LEADER_IMBALANCE_CHECK_INTERVAL_SECONDS);
        Ok(Self {
            given_id: values.get(CLUSTER_ID).map(|text| cluster_id(&text, warnings)),
            is_broker,
            is_controller,
            bootstrap_controllers,
            inter_broker_listener: inter_broker_listener(values, &listeners.clients)?,
            heartbeat_interval,
            session_timeout,
            max_replica_lag: values.get(REPLICA_LAG_TIME_MAX_MS),
            replica_fetch_wait: values.get(REPLICA_FETCH_WAIT_MAX_MS),
            replica_fetch_bytes: values.get(REPLICA_FETCH_MAX_BYTES),
            replica_response_bytes: values.get(REPLICA_FETCH_RESPONSE_MAX_BYTES),
            leader_balance_interval: values
                .get(AUTO_LEADER_REBALANCE_ENABLE)
                .then(|| Duration::from_secs(balance_seconds)),
            controlled_shutdown: values.get(CONTROLLED_SHUTDOWN_ENABLE),
            reads_from_followers: values.get(REPLICA_SELECTOR_CLASS).is_some(),
            policy: ReplicaPolicy {
                min_isr: values.get(MIN_INSYNC_REPLICAS),
                allows_unclean: values.get(UNCLEAN_LEADER_ELECTION_ENABLE),
            },
            default_replicas: values.get(DEFAULT_REPLICATION_FACTOR),
        })
    }

    /// The address that `controller.quorum.voters` gives for a controller.
    pub(crate) fn address_of(&self, node: BrokerId) -> Option<&Address> {
        self.bootstrap_controllers
            .iter()
            .find(|controller| controller.node == Some(node))
            .map(|controller| &controller.address)
    }

    /// Whether the settings place another controller on the host of this node.
    pub(super) fn shares_host(&self, node: BrokerId) -> bool {
        let own_host = self.address_of(node).map(|address| &address.host);
        let on_this_host = self.bootstrap_controllers.iter().filter(|controller| {
            controller.address.is_loopback() || Some(&controller.address.host) == own_host
        });
        on_this_host.count() > usize::from(self.is_controller)
    }

    /// `default.replication.factor`, if it is set.
    pub(crate) fn given_replicas(&self) -> Option<i16> {
        self.default_replicas
    }

    /// The replication factor of a topic that is created without one, in a cluster of this size.
    pub(crate) fn default_replicas(&self, brokers: usize) -> i16 {
        self.default_replicas.unwrap_or(brokers.clamp(1, AUTOMATIC_REPLICATION_FACTOR) as i16)
    }
}

/// Kafka takes any text as a cluster id, and klamm stores 16 bytes. Every node derives the same
/// bytes from a text that is not their encoding.
fn cluster_id(text: &str, warnings: &mut Vec<String>) -> ClusterId {
    // The last character has four bits to spare, and ids in widely copied examples have some set.
    let as_in_java = GeneralPurpose::new(&URL_SAFE, NO_PAD.with_decode_allow_trailing_bits(true));
    let decoded = as_in_java.decode(text).ok().and_then(|bytes| Uuid::from_slice(&bytes).ok());
    let id = ClusterId(decoded.unwrap_or_else(|| {
        let hash = digest(&SHA256, text.as_bytes());
        Uuid::from_slice(&hash.as_ref()[..16]).expect("a UUID has 16 bytes")
    }));
    if id.to_string() != text {
        warnings.push(format!("a cluster id has 16 bytes, so clients see {text:?} as {id}"));
    }
    id
}

/// Checks that a node without the controller role knows of controllers, and is not one of them.
fn check_broker_only(
    node: BrokerId,
    controllers: &[BootstrapController],
) -> Result<(), SettingError> {
    if controllers.is_empty() {
        return Err(SettingError::bad(PROCESS_ROLES, "a node that is only a broker needs ")
            .and(CONTROLLER_QUORUM_VOTERS));
    }
    if controllers.iter().any(|controller| controller.node == Some(node)) {
        return Err(SettingError::bad(NODE_ID, format!("{node} is a voter in "))
            .and(CONTROLLER_QUORUM_VOTERS)
            .and(", but process.roles lacks controller"));
    }
    Ok(())
}

fn bootstrap_controllers(values: &Values) -> Result<Vec<BootstrapController>, SettingError> {
    let mut controllers: Vec<BootstrapController> = Vec::new();
    for text in values.get(CONTROLLER_QUORUM_VOTERS) {
        let bad = |why| SettingError::bad(CONTROLLER_QUORUM_VOTERS, format!("{text:?} {why}"));
        let voter = parse_voter(&text).ok_or_else(|| bad("is not ID@HOST:PORT"))?;
        if controllers
            .iter()
            .any(|other| other.node == voter.node || other.address == voter.address)
        {
            return Err(bad("repeats an id or an address"));
        }
        controllers.push(voter);
    }
    if controllers.is_empty() {
        let key = CONTROLLER_QUORUM_BOOTSTRAP_SERVERS;
        for text in values.get(key) {
            let address =
                text.parse::<Address>().map_err(|why| SettingError::bad(key, why.to_string()))?;
            controllers.push(BootstrapController { node: None, address });
        }
    }
    Ok(controllers)
}

fn parse_voter(text: &str) -> Option<BootstrapController> {
    let (id, address) = text.split_once('@')?;
    Some(BootstrapController {
        node: Some(BrokerId(id.parse().ok()?)),
        address: address.parse().ok()?,
    })
}

/// The name of the inter-broker listener. It is empty on a node that is only a controller.
fn inter_broker_listener(
    values: &Values,
    clients: &[ListenerConfig],
) -> Result<String, SettingError> {
    let by_name = values.get(INTER_BROKER_LISTENER_NAME);
    if let Some(name) = &by_name
        && let Some(protocol) = values.get(SECURITY_INTER_BROKER_PROTOCOL)
        && !name.eq_ignore_ascii_case(&protocol)
    {
        let why = "set it or inter.broker.listener.name, not both";
        return Err(SettingError::bad(SECURITY_INTER_BROKER_PROTOCOL, why));
    }
    let Some(first) = clients.first() else { return Ok(String::new()) };
    let find =
        |name: &str| clients.iter().find(|listener| listener.name.eq_ignore_ascii_case(name));
    let key =
        if by_name.is_some() { INTER_BROKER_LISTENER_NAME } else { SECURITY_INTER_BROKER_PROTOCOL };
    let listener = match values.get(key) {
        Some(name) => find(&name).ok_or_else(|| {
            SettingError::bad(key, format!("{name:?} is not a client listener in listeners"))
        })?,
        None => find("PLAINTEXT").unwrap_or(first),
    };
    Ok(listener.name.clone())
}
