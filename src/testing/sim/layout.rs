//! Which nodes a cluster has, where they listen, and their settings.

use crate::base::env::fake::{Cut, Host, Scope};
use crate::base::types::BrokerId;
use crate::config::Config;

pub(super) const CLIENT_PORT: u16 = 9092;
pub(super) const CONTROLLER_PORT: u16 = 9093;
/// Followers have a listener of their own, so that they can be cut off alone.
pub(super) const REPLICA_PORT: u16 = 9094;

/// The value of `flush.messages` that leaves writes in the page cache.
pub(super) const NEVER_SYNC: &str = "9223372036854775807";

pub(super) const DIRS: [&str; 2] = ["/one", "/two"];

const EAGER_COMPACTION: [&str; 5] = [
    "log.cleaner.backoff.ms=700",
    "log.roll.ms=500",
    "log.cleaner.min.cleanable.ratio=0.05",
    "log.cleaner.delete.retention.ms=300",
    "log.cleaner.dedupe.buffer.size=2000",
];

pub(super) fn host(node: BrokerId) -> Host {
    Host(node.0 as u8)
}

/// In one direction, on every port.
pub(super) fn cut_between(from: BrokerId, to: BrokerId, scope: Scope) -> Cut {
    Cut { from: host(from), to: host(to), port: None, scope }
}

#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub(super) brokers: Vec<BrokerId>,
    pub(super) controllers: Vec<BrokerId>,
    /// Whether compaction comes so soon that a run sees it, in the offsets topic too.
    pub(super) compacts: bool,
    /// For every node, as `name=value`.
    pub(super) settings: Vec<String>,
}

impl Layout {
    pub(super) fn new(brokers: &[i32], controllers: &[i32]) -> Self {
        let ids = |ids: &[i32]| ids.iter().copied().map(BrokerId).collect();
        Self {
            brokers: ids(brokers),
            controllers: ids(controllers),
            compacts: false,
            settings: Vec::new(),
        }
    }

    pub(super) fn nodes(&self) -> Vec<BrokerId> {
        let others = self.controllers.iter().filter(|node| !self.brokers.contains(node));
        self.brokers.iter().chain(others).copied().collect()
    }

    pub(super) fn config(&self, node: BrokerId) -> Config {
        self.config_on(node, host, &[])
    }

    /// The settings of `node` where each node runs on the machine that `host` gives.
    pub(super) fn config_on(
        &self,
        node: BrokerId,
        host: fn(BrokerId) -> Host,
        extra: &[String],
    ) -> Config {
        let (mut roles, mut listeners) = (Vec::new(), Vec::new());
        if self.brokers.contains(&node) {
            roles.push("broker");
            listeners.push(format!("PLAINTEXT://{}", host(node).at(CLIENT_PORT)));
            listeners.push(format!("REPLICAS://{}", host(node).at(REPLICA_PORT)));
        }
        if self.controllers.contains(&node) {
            roles.push("controller");
            listeners.push(format!("CONTROLLER://{}", host(node).at(CONTROLLER_PORT)));
        }
        let voter = |&node: &BrokerId| format!("{node}@{}", host(node).at(CONTROLLER_PORT));
        let voters: Vec<_> = self.controllers.iter().map(voter).collect();
        let own = [
            format!("node.id={node}"),
            format!("process.roles={}", roles.join(",")),
            format!("listeners={}", listeners.join(",")),
            format!("controller.quorum.voters={}", voters.join(",")),
        ];
        let common = [
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,REPLICAS:PLAINTEXT",
            "inter.broker.listener.name=REPLICAS",
            "http.listener=",
            "balancer.enable=false",
            "auto.create.topics.enable=false",
            "offsets.topic.num.partitions=1",
            "transaction.state.log.num.partitions=1",
            "share.coordinator.state.topic.num.partitions=1",
            "group.share.min.record.lock.duration.ms=1000",
        ];
        let eager = if self.compacts { EAGER_COMPACTION.to_vec() } else { Vec::new() };
        let chosen = own.iter().chain(&self.settings).chain(extra).map(String::as_str).chain(eager);
        Config::with(&common.into_iter().chain(chosen).collect::<Vec<_>>()).unwrap()
    }
}
