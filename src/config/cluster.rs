//! The settings that make a node part of a cluster.

use std::time::Duration;

use anyhow::{Context, bail, ensure};

use super::Overrides;
use super::listeners::{ListenerConfig, Listeners};
use super::setting::{Value, Values};
use crate::base::types::{Address, BrokerId};

/// The replication factor that a cluster gets by default, if it is large enough.
pub(crate) const USUAL_REPLICAS: usize = 3;
/// A disk is nearly full below this many times `log.dir.min.free.bytes`.
pub(crate) const NEARLY_FULL_FACTOR: u64 = 4;
pub(super) const MIN_ISR: &str = "min.insync.replicas";

#[derive(Debug)]
pub(crate) struct ClusterConfig {
    pub(crate) is_broker: bool,
    pub(crate) is_controller: bool,
    /// The controllers that this node knows of from the start. Empty for a lone node.
    pub(crate) bootstrap_controllers: Vec<BootstrapController>,
    pub(crate) inter_broker_listener: String,
    pub(crate) heartbeat_interval: Duration,
    pub(crate) session_timeout: Duration,
    pub(crate) max_replica_lag: Duration,
    pub(crate) replica_fetch_wait: Duration,
    pub(crate) replica_fetch_bytes: i32,
    pub(crate) replica_response_bytes: i32,
    /// How often preferred leaders are restored, if they are.
    pub(crate) leader_balance_interval: Option<Duration>,
    pub(crate) hands_over_on_stop: bool,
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

/// The settings that the controller acts on.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReplicaPolicy {
    /// Unset, [`default_min_isr`] applies.
    pub(crate) min_isr: Option<usize>,
    pub(crate) allows_unclean: bool,
}

/// What `min.insync.replicas` is where nobody has set it. With three replicas, two let an
/// acknowledged record outlive one disk while one broker may still be down. With fewer replicas,
/// two would stop writes at every restart.
pub(crate) fn default_min_isr(replication_factor: usize) -> usize {
    if replication_factor >= USUAL_REPLICAS { 2 } else { 1 }
}

impl ReplicaPolicy {
    /// The names are the same for a topic and for all brokers.
    pub(crate) fn with(self, overrides: &Overrides) -> Self {
        let own = |name| overrides.get(name).map(|value| Value(value));
        Self {
            min_isr: own(MIN_ISR).map(Value::number).or(self.min_isr),
            allows_unclean: own("unclean.leader.election.enable")
                .map_or(self.allows_unclean, Value::flag),
        }
    }
}

impl ClusterConfig {
    pub(super) fn new(
        values: &Values,
        node: BrokerId,
        listeners: &Listeners,
    ) -> anyhow::Result<Self> {
        let get = |name| values.get(name);
        let has_role = |role| get("process.roles").list().any(|each| each == role);
        let (is_broker, is_controller) = (has_role("broker"), has_role("controller"));
        ensure!(
            is_broker || is_controller,
            "bad setting process.roles: name broker, controller or both"
        );

        let mut bootstrap_controllers = bootstrap_controllers(values)?;
        let is_listed = bootstrap_controllers.iter().any(|seed| seed.node == Some(node));
        if is_controller && listeners.controller.is_none() {
            // Kafka's sample file names the node's own controller, as localhost and without an id.
            let is_own = |seed: &BootstrapController| {
                seed.node.map_or(seed.address.is_loopback(), |id| id == node)
            };
            let is_lone = is_broker
                && bootstrap_controllers.len() <= 1
                && bootstrap_controllers.iter().all(is_own);
            ensure!(
                is_lone,
                "bad setting listeners: a controller in a cluster needs one that controller.listener.names names, such as CONTROLLER://:9093"
            );
            bootstrap_controllers.clear();
        }
        if !is_controller {
            ensure!(
                !bootstrap_controllers.is_empty(),
                "bad setting process.roles: a node that is only a broker needs controller.quorum.voters"
            );
            ensure!(
                !is_listed,
                "bad setting node.id: {node} is a voter in controller.quorum.voters, but process.roles lacks controller"
            );
        }
        ensure!(
            !is_broker || !listeners.clients.is_empty(),
            "bad setting listeners: none of them is for clients"
        );
        ensure!(
            is_broker || listeners.clients.is_empty(),
            "bad setting listeners: a node that is only a controller serves no clients"
        );

        let (heartbeat_interval, session_timeout) = (
            get("broker.heartbeat.interval.ms").millis(),
            get("broker.session.timeout.ms").millis(),
        );
        ensure!(
            heartbeat_interval * 2 <= session_timeout,
            "bad setting broker.heartbeat.interval.ms: it may be at most half of broker.session.timeout.ms"
        );
        let balance_seconds = get("leader.imbalance.check.interval.seconds").number();
        Ok(Self {
            is_broker,
            is_controller,
            bootstrap_controllers,
            inter_broker_listener: inter_broker_listener(values, &listeners.clients)?,
            heartbeat_interval,
            session_timeout,
            max_replica_lag: get("replica.lag.time.max.ms").millis(),
            replica_fetch_wait: get("replica.fetch.wait.max.ms").millis(),
            replica_fetch_bytes: get("replica.fetch.max.bytes").number(),
            replica_response_bytes: get("replica.fetch.response.max.bytes").number(),
            leader_balance_interval: get("auto.leader.rebalance.enable")
                .flag()
                .then(|| Duration::from_secs(balance_seconds)),
            hands_over_on_stop: get("controlled.shutdown.enable").flag(),
            reads_from_followers: get("replica.selector.class").text().is_some(),
            policy: ReplicaPolicy {
                min_isr: get(MIN_ISR).text().map(|text| Value(text).number()),
                allows_unclean: get("unclean.leader.election.enable").flag(),
            },
            default_replicas: get("default.replication.factor")
                .text()
                .map(|text| Value(text).number()),
        })
    }

    /// Where the settings say that a controller is.
    pub(crate) fn address_of(&self, node: BrokerId) -> Option<&Address> {
        self.bootstrap_controllers
            .iter()
            .find(|seed| seed.node == Some(node))
            .map(|seed| &seed.address)
    }

    /// `default.replication.factor`, if it is set.
    pub(crate) fn given_replicas(&self) -> Option<i16> {
        self.default_replicas
    }

    /// The replication factor of a topic that is created without one, in a cluster of this size.
    pub(crate) fn default_replicas(&self, brokers: usize) -> i16 {
        self.default_replicas.unwrap_or(brokers.clamp(1, USUAL_REPLICAS) as i16)
    }
}

fn bootstrap_controllers(values: &Values) -> anyhow::Result<Vec<BootstrapController>> {
    let mut bootstrap_controllers: Vec<BootstrapController> = Vec::new();
    for voter in values.get("controller.quorum.voters").list() {
        let parsed = voter.split_once('@').and_then(|(id, address)| {
            Some(BootstrapController {
                node: Some(BrokerId(id.parse().ok()?)),
                address: address.parse().ok()?,
            })
        });
        let seed = parsed.with_context(|| {
            format!("bad setting controller.quorum.voters: {voter:?} is not ID@HOST:PORT")
        })?;
        ensure!(
            bootstrap_controllers
                .iter()
                .all(|other| other.node != seed.node && other.address != seed.address),
            "bad setting controller.quorum.voters: {voter:?} repeats an id or an address"
        );
        bootstrap_controllers.push(seed);
    }
    if bootstrap_controllers.is_empty() {
        for server in values.get("controller.quorum.bootstrap.servers").list() {
            match server.parse() {
                Ok(address) => {
                    bootstrap_controllers.push(BootstrapController { node: None, address })
                }
                Err(why) => bail!("bad setting controller.quorum.bootstrap.servers: {why}"),
            }
        }
    }
    Ok(bootstrap_controllers)
}

fn inter_broker_listener(values: &Values, clients: &[ListenerConfig]) -> anyhow::Result<String> {
    let named =
        |name: &str| clients.iter().find(|listener| listener.name.eq_ignore_ascii_case(name));
    let settings = ["inter.broker.listener.name", "security.inter.broker.protocol"];
    let given: Vec<_> =
        settings.into_iter().filter_map(|it| Some((it, values.get(it).text()?))).collect();
    let listener = match given[..] {
        [(_, name), (_, protocol)] if !name.eq_ignore_ascii_case(protocol) => {
            bail!(
                "bad setting security.inter.broker.protocol: set it or inter.broker.listener.name, not both"
            )
        }
        [(setting, name), ..] if !clients.is_empty() => Some(named(name).with_context(|| {
            format!("bad setting {setting}: {name:?} is not a client listener in listeners")
        })?),
        _ => named("PLAINTEXT").or(clients.first()),
    };
    Ok(listener.map(|listener| listener.name.clone()).unwrap_or_default())
}
