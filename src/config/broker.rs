//! The broker's settings in typed form, and the checks that span several of them.

mod directories;
mod ignored;

use std::path::PathBuf;
use std::time::Duration;

use tracing::level_filters::LevelFilter;

use super::cluster::ClusterConfig;
use super::console::ConsoleConfig;
use super::error::SettingError;
use super::groups::GroupConfig;
use super::http::HttpSecurity;
use super::listeners::{self, ListenerConfig};
use super::registry::RegistryConfig;
use super::security::SecurityConfig;
use super::sources::{Remarks, Sources};
use super::table::*;
use super::tiering::RemoteStorageConfig;
use super::transactions::TransactionConfig;
use super::values::Values;
use crate::base::types::{Address, BrokerId};
use directories::Directories;
pub(crate) use directories::{CORDONED, check_cordoned, is_listed_as_cordoned};
use ignored::Ignored;

/// The static settings of a node. `table.rs` says what each one means.
#[derive(Debug)]
pub(crate) struct Config {
    pub(super) values: Values,
    pub(crate) remarks: Remarks,

    pub(crate) node_id: BrokerId,
    pub(crate) rack: Option<String>,
    /// The level of the root logger, until a client changes it.
    pub(crate) log_level: LevelFilter,
    pub(crate) cluster: ClusterConfig,
    pub(crate) security: SecurityConfig,

    pub(crate) console: ConsoleConfig,
    pub(crate) http_security: HttpSecurity,
    pub(crate) registry: RegistryConfig,
    /// The listeners for clients and other brokers.
    pub(crate) listeners: Vec<ListenerConfig>,
    pub(crate) controller_listener: Option<ListenerConfig>,
    pub(crate) http_listener: Option<Address>,
    /// Whether a free port may stand in for that of `http_listener`. Files for Kafka have no such
    /// setting, so nodes on one host usually have the same value.
    pub(crate) may_move_http_port: bool,
    pub(crate) max_metric_series: usize,
    pub(crate) counts_client_activity: bool,
    pub(crate) status_patience: Duration,
    pub(crate) max_telemetry_bytes: usize,
    pub(crate) max_request_bytes: usize,
    /// `connections.max.idle.ms`
    pub(crate) max_idle: Option<Duration>,
    pub(crate) network_memory_bytes: usize,
    pub(crate) max_fetch_bytes: usize,
    pub(crate) max_fetch_sessions: usize,
    /// `fetch.check.crcs`
    pub(crate) checks_fetch_crcs: bool,

    /// Every directory of the node: those of `log.dirs`, and on a controller `metadata.log.dir`,
    /// which comes first.
    pub(crate) log_dirs: Vec<PathBuf>,
    /// Whether the first of `log_dirs` holds nothing but the metadata.
    has_separate_metadata_dir: bool,
    /// `metadata.log.dir`
    pub(crate) metadata_dir: Option<PathBuf>,
    /// `log.cleaner.enable`
    pub(super) is_cleaner_enabled: bool,
    /// `None` keeps everything inside RocksDB.
    pub(crate) extent_threshold_bytes: Option<usize>,
    pub(crate) extent_bytes: u32,
    pub(crate) scrubber_bytes_per_second: u64,
    pub(crate) scrubber_interval: Duration,
    pub(crate) tail_cache_bytes: usize,
    /// `log.recovery.accept.loss`
    pub(crate) accept_loss: bool,
    pub(crate) producer_expiry: Duration,
    pub(crate) max_producers: usize,
    pub(crate) min_free_bytes: i64,
    pub(crate) retention_check_interval: Duration,
    /// `log.cleaner.backoff.ms`
    pub(crate) compaction_check_interval: Duration,
    /// `log.cleaner.dedupe.buffer.size`
    pub(crate) key_map_bytes: usize,
    /// `None` without `remote.log.storage.url`.
    pub(crate) remote_storage: Option<RemoteStorageConfig>,

    pub(crate) auto_create_topics: bool,
    pub(crate) delete_topics: bool,
    pub(crate) default_partitions: i32,

    pub(crate) groups: GroupConfig,
    /// The partitions and the replication factor of `__consumer_offsets`.
    pub(crate) offsets_partitions: i32,
    pub(crate) offsets_replicas: usize,
    pub(crate) transactions: TransactionConfig,
}

impl Config {
    pub(crate) fn new(mut sources: Sources) -> anyhow::Result<Self> {
        sources.complete()?;
        let origins = sources.origins();
        let ignored = Ignored::among(&sources);
        let (values, remarks) = sources.check()?;
        Ok(Self::checked(values, remarks, &ignored).map_err(|error| error.locate(&origins))?)
    }

    fn checked(
        values: Values,
        mut remarks: Remarks,
        ignored: &Ignored,
    ) -> Result<Self, SettingError> {
        // A file for a ZooKeeper cluster often fails the checks on listeners too. The message about
        // ZooKeeper is the one that helps, so it comes first.
        ignored.check_zookeeper(&values, &mut remarks.warnings)?;
        let config = Self::from_values(values, remarks)?;
        ignored.check_protocol(&config)?;
        Ok(config)
    }

    fn from_values(values: Values, mut remarks: Remarks) -> Result<Self, SettingError> {
        let node_id = BrokerId(values.get(NODE_ID));
        let listeners = listeners::resolve(&values)?;
        let cluster = ClusterConfig::new(&values, node_id, &listeners, &mut remarks.warnings)?;
        let security = SecurityConfig::new(&values, &listeners, &cluster, &mut remarks.warnings)?;

        let Directories { log_dirs, has_separate_metadata_dir } =
            Directories::new(&values, cluster.is_controller)?;
        if !cluster.is_controller && values.is_given(METADATA_LOG_DIR) {
            remarks.without_effect.push(METADATA_LOG_DIR.name().to_owned());
        }
        let http_listener =
            values.get(HTTP_LISTENER).map(|text| text.parse::<Address>()).transpose();
        Ok(Self {
            node_id,
            log_level: LevelFilter::INFO,
            rack: values.get(BROKER_RACK),
            console: ConsoleConfig::new(&values, &listeners.clients, &cluster, &security)?,
            http_security: HttpSecurity::new(&values, &listeners.clients, &cluster, &security)?,
            registry: RegistryConfig::new(&values, cluster.is_broker)?,
            may_move_http_port: !values.is_given(HTTP_LISTENER) || cluster.shares_host(node_id),
            cluster,
            security,
            listeners: listeners.clients,
            controller_listener: listeners.controller,
            http_listener: http_listener
                .map_err(|why| SettingError::bad(HTTP_LISTENER, why.to_string()))?,
            max_metric_series: values.get(METRICS_MAX_SERIES),
            counts_client_activity: values.get(CLIENT_ACTIVITY_ENABLE),
            status_patience: values.get(STATUS_PATIENCE_MS),
            max_telemetry_bytes: values.get(TELEMETRY_MAX_BYTES),
            max_request_bytes: values.get(SOCKET_REQUEST_MAX_BYTES),
            max_idle: values.get(CONNECTIONS_MAX_IDLE_MS),
            network_memory_bytes: values.get(NETWORK_MEMORY_BYTES),
            max_fetch_bytes: values.get(FETCH_MAX_BYTES),
            max_fetch_sessions: values.get(MAX_INCREMENTAL_FETCH_SESSION_CACHE_SLOTS),
            checks_fetch_crcs: values.get(FETCH_CHECK_CRCS),
            log_dirs,
            has_separate_metadata_dir,
            metadata_dir: values.get(METADATA_LOG_DIR).map(PathBuf::from),
            is_cleaner_enabled: values.get(LOG_CLEANER_ENABLE),
            extent_threshold_bytes: values.get(LOG_EXTENT_THRESHOLD_BYTES),
            extent_bytes: values.get(LOG_EXTENT_BYTES).min(1 << 30) as u32,
            scrubber_bytes_per_second: values.get(LOG_SCRUBBER_BYTES_PER_SECOND),
            scrubber_interval: values.get(LOG_SCRUBBER_INTERVAL_MS),
            tail_cache_bytes: values.get(LOG_TAIL_CACHE_BYTES),
            accept_loss: values.get(LOG_RECOVERY_ACCEPT_LOSS),
            producer_expiry: values.get(PRODUCER_ID_EXPIRATION_MS),
            max_producers: values.get(LOG_MAX_PRODUCERS),
            min_free_bytes: values.get(LOG_DIR_MIN_FREE_BYTES),
            retention_check_interval: values.get(LOG_RETENTION_CHECK_INTERVAL_MS),
            compaction_check_interval: values.get(LOG_CLEANER_BACKOFF_MS),
            key_map_bytes: values.get(LOG_CLEANER_DEDUPE_BUFFER_SIZE),
            remote_storage: RemoteStorageConfig::new(&values)?,
            auto_create_topics: values.get(AUTO_CREATE_TOPICS_ENABLE),
            delete_topics: values.get(DELETE_TOPIC_ENABLE),
            default_partitions: values.get(NUM_PARTITIONS),

            groups: GroupConfig::new(&values)?,
            offsets_partitions: values.get(OFFSETS_TOPIC_NUM_PARTITIONS),
            offsets_replicas: values.get(OFFSETS_TOPIC_REPLICATION_FACTOR),
            transactions: TransactionConfig::new(&values),
            values,
            remarks,
        })
    }

    /// Whether `listener` is exempt from the broker-wide connection limits, so that clients cannot
    /// block replication. As in Kafka, the inter-broker listener is, if clients have another one.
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
