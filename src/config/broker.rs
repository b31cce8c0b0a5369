//! The broker's settings in typed form, and the checks that span several of them.

mod directories;
mod ignored;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;

use super::cluster::ClusterConfig;
use super::console::ConsoleConfig;
use super::groups::GroupConfig;
use super::listeners::{self, ListenerConfig};
use super::security::SecurityConfig;
use super::setting::Values;
use super::sources::{Remarks, Sources};
use super::transactions::TransactionConfig;
use crate::base::types::{Address, BrokerId};
use ignored::Ignored;

#[derive(Debug)]
pub(crate) struct Config {
    pub(super) values: Values,
    pub(crate) remarks: Remarks,

    pub(crate) node_id: BrokerId,
    pub(crate) rack: Option<String>,
    pub(crate) cluster: ClusterConfig,
    pub(crate) security: SecurityConfig,

    pub(crate) console: ConsoleConfig,
    pub(crate) listeners: Vec<ListenerConfig>,
    pub(crate) controller_listener: Option<ListenerConfig>,
    pub(crate) http_listener: Option<Address>,
    pub(crate) max_metric_series: usize,
    pub(crate) max_request_bytes: usize,
    pub(crate) max_idle: Option<Duration>,
    pub(crate) network_memory_bytes: usize,
    pub(crate) max_fetch_bytes: usize,
    pub(crate) max_fetch_sessions: usize,
    pub(crate) checks_fetches: bool,

    pub(crate) log_dirs: Vec<PathBuf>,
    /// `None` keeps everything inside RocksDB.
    pub(crate) extent_threshold_bytes: Option<usize>,
    pub(crate) tail_cache_bytes: usize,
    pub(crate) accept_loss: bool,
    pub(crate) producer_expiry: Duration,
    pub(crate) max_producers: usize,
    pub(crate) min_free_bytes: i64,
    pub(crate) retention_check_interval: Duration,
    pub(crate) compaction_check_interval: Duration,
    pub(crate) key_map_bytes: usize,

    pub(crate) auto_create_topics: bool,
    pub(crate) delete_topics: bool,
    pub(crate) default_partitions: i32,

    pub(crate) groups: GroupConfig,
    pub(crate) offsets_partitions: i32,
    pub(crate) offsets_replicas: usize,
    pub(crate) transactions: TransactionConfig,
}

impl Config {
    pub(crate) fn new(sources: Sources) -> anyhow::Result<Self> {
        let origins = sources.origins();
        let ignored = Ignored::among(&sources);
        let (values, remarks) = sources.check()?;
        let checked = || {
            // This comes first, since such a file may well lack what klamm needs of listeners.
            ignored.check_zookeeper(&values)?;
            let config = Self::from_values(values, remarks)?;
            ignored.check_against(&config)?;
            Ok(config)
        };
        checked().map_err(|error| origins.locate(error))
    }

    fn from_values(values: Values, mut remarks: Remarks) -> anyhow::Result<Self> {
        let get = |name| values.get(name);
        let node_id = BrokerId(get("node.id").number());
        let listeners = listeners::resolve(&values)?;
        let cluster = ClusterConfig::new(&values, node_id, &listeners)?;
        let security = SecurityConfig::new(&values, &listeners, &cluster, &mut remarks.warnings)?;

        let log_dirs = directories::log_dirs(&values)?;
        let http_listener = get("http.listener").text().map(str::parse).transpose();
        Ok(Self {
            node_id,
            rack: get("broker.rack").text().map(str::to_owned),
            console: ConsoleConfig::new(&values, &listeners.clients, &cluster, &security)?,
            cluster,
            security,
            listeners: listeners.clients,
            controller_listener: listeners.controller,
            http_listener: http_listener
                .map_err(|why| anyhow!("bad setting http.listener: {why}"))?,
            max_metric_series: get("metrics.max.series").number(),
            max_request_bytes: get("socket.request.max.bytes").number(),
            max_idle: get("connections.max.idle.ms")
                .number::<i64>()
                .try_into()
                .ok()
                .map(Duration::from_millis),
            network_memory_bytes: get("network.memory.bytes").number(),
            max_fetch_bytes: get("fetch.max.bytes").number(),
            max_fetch_sessions: get("max.incremental.fetch.session.cache.slots").number(),
            checks_fetches: get("fetch.check.crcs").flag(),
            log_dirs,
            extent_threshold_bytes: get("log.extent.threshold.bytes")
                .number::<i64>()
                .try_into()
                .ok(),
            tail_cache_bytes: get("log.tail.cache.bytes").number(),
            accept_loss: get("log.recovery.accept.loss").flag(),
            producer_expiry: get("producer.id.expiration.ms").millis(),
            max_producers: get("log.max.producers").number(),
            min_free_bytes: get("log.dir.min.free.bytes").number(),
            retention_check_interval: get("log.retention.check.interval.ms").millis(),
            compaction_check_interval: get("log.cleaner.backoff.ms").millis(),
            key_map_bytes: get("log.cleaner.dedupe.buffer.size").number(),
            auto_create_topics: get("auto.create.topics.enable").flag(),
            delete_topics: get("delete.topic.enable").flag(),
            default_partitions: get("num.partitions").number(),

            groups: GroupConfig::new(&values)?,
            offsets_partitions: get("offsets.topic.num.partitions").number(),
            offsets_replicas: get("offsets.topic.replication.factor").number(),
            transactions: TransactionConfig::new(&values),
            values,
            remarks,
        })
    }

    /// Whether clients of other listeners must not crowd anyone out of this one.
    pub(crate) fn is_protected(&self, listener: &str) -> bool {
        listener == self.cluster.inter_broker_listener && self.listeners.len() > 1
    }

    /// The defaults, with `NAME=VALUE` overrides.
    #[cfg(test)]
    pub(crate) fn with(overrides: &[&str]) -> anyhow::Result<Self> {
        let mut sources = Sources::default();
        overrides.iter().try_for_each(|each| sources.add_override(each))?;
        Self::new(sources)
    }
}
