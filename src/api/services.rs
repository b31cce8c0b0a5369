//! The parts of a broker that handlers call down to. `node` builds and starts them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, Semaphore};

use super::activity::{self, Clients};
use super::metrics::ApiMetrics;
use super::outdated_clients::OutdatedClients;
use super::table::APIS;
use super::telemetry::ClientInstances;
use crate::base::env::Env;
use crate::base::metrics::Metrics;
use crate::base::types::ProducerId;
use crate::bucket::Backups;
use crate::cluster::client::BrokerClient;
use crate::cluster::controller_client::ControllerClient;
use crate::config::Config;
use crate::coordinator::group::Groups;
use crate::coordinator::runtime::Coordinator;
use crate::coordinator::txn::{MarkerWriter, Transactions};
use crate::mirror::Mirrors;
use crate::partition::{FetchSessions, PartitionManager};
use crate::protocol::wire::Budget;
use crate::registry::Registry;
use crate::security::Listeners;
use crate::share::SharePartitions;
use crate::storage::LogDir;

/// How long a handler waits for the controller to create a topic or to hand out producer ids. It is
/// short because the connection's next request waits too, and clients retry by themselves.
pub(super) const CONTROLLER_CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// A ListOffsets lookup by timestamp holds a whole batch and its decompressed records, which the
/// memory budget does not cover.
const MAX_CONCURRENT_TIMESTAMP_LOOKUPS: usize = 2;
/// These spend most of their time waiting for the bucket.
const MAX_TIERED_TIMESTAMP_LOOKUPS: usize = 16;

/// A broker's running coordinators, its part in mirrors, and its schema registry.
pub(crate) struct Coordinators {
    pub(crate) groups: Arc<Coordinator<Groups>>,
    pub(crate) transactions: Arc<Coordinator<Transactions>>,
    /// Writes transaction markers to the partitions that this broker leads.
    pub(crate) markers: MarkerWriter,
    /// The share coordinator, and the share partitions that this broker leads.
    pub(crate) shares: Arc<SharePartitions>,
    pub(crate) mirrors: Arc<Mirrors>,
    pub(crate) registry: Arc<Registry>,
    /// `None` if the broker has no bucket.
    pub(crate) backups: Option<Arc<Backups>>,
}

pub(crate) struct Services {
    pub(super) env: Env,
    pub(super) config: Arc<Config>,
    /// The memory for the requests and replies of all client listeners.
    pub(super) budget: Budget,
    pub(super) timestamp_lookups: Semaphore,
    pub(super) tiered_timestamp_lookups: Semaphore,
    pub(super) dirs: Vec<Arc<LogDir>>,
    pub(super) partitions: PartitionManager,
    pub(super) fetch_sessions: FetchSessions,
    pub(super) groups: Arc<Coordinator<Groups>>,
    pub(super) transactions: Arc<Coordinator<Transactions>>,
    pub(super) markers: MarkerWriter,
    pub(super) shares: Arc<SharePartitions>,
    pub(super) mirrors: Arc<Mirrors>,
    pub(crate) registry: Arc<Registry>,
    pub(crate) backups: Option<Arc<Backups>>,
    pub(super) broker_client: BrokerClient,
    pub(super) controller_client: Arc<ControllerClient>,
    pub(super) listeners: Arc<Listeners>,
    /// One for each row of the API table.
    pub(super) api_metrics: Vec<Arc<ApiMetrics>>,
    pub(super) outdated_clients: OutdatedClients,
    pub(crate) client_instances: Arc<ClientInstances>,
    /// `None` if `client.activity.enable` is false.
    pub(crate) clients: Option<Arc<Clients>>,
    pub(super) activity_calls: Semaphore,
    /// The unused rest of the block of producer ids that the controller last gave to this broker.
    producer_ids: Mutex<Range<i64>>,
}

impl Services {
    pub(crate) fn new(
        env: Env,
        config: Arc<Config>,
        controller_client: Arc<ControllerClient>,
        (dirs, partitions): (Vec<Arc<LogDir>>, PartitionManager),
        coordinators: Coordinators,
        listeners: Arc<Listeners>,
        metrics: &Metrics,
    ) -> Self {
        Self {
            groups: coordinators.groups,
            transactions: coordinators.transactions,
            markers: coordinators.markers,
            shares: coordinators.shares,
            mirrors: coordinators.mirrors,
            registry: coordinators.registry,
            backups: coordinators.backups,
            broker_client: BrokerClient::new(env.clone(), config.clone()),
            budget: Budget::new(config.network_memory_bytes),
            timestamp_lookups: Semaphore::new(MAX_CONCURRENT_TIMESTAMP_LOOKUPS),
            tiered_timestamp_lookups: Semaphore::new(MAX_TIERED_TIMESTAMP_LOOKUPS),
            fetch_sessions: FetchSessions::new(env.clone(), config.max_fetch_sessions),
            api_metrics: APIS.iter().map(|api| Arc::new(ApiMetrics::new(metrics, api))).collect(),
            outdated_clients: OutdatedClients::default(),
            client_instances: Arc::default(),
            clients: config.counts_client_activity.then(Arc::default),
            activity_calls: Semaphore::new(activity::MAX_CONCURRENT_CALLS),
            producer_ids: Mutex::new(0..0),
            env,
            config,
            partitions,
            controller_client,
            dirs,
            listeners,
        }
    }

    /// Whether `dir` takes no new replicas (KIP-1066).
    pub(super) fn is_cordoned(&self, dir: &LogDir) -> bool {
        let dynamic = self.partitions.view().image.dynamic_settings(self.config.node_id);
        self.config.is_cordoned(dir.path(), &dynamic)
    }

    /// `None` if this broker's block is used up and no controller can be reached.
    pub(super) async fn new_producer_id(&self) -> Option<ProducerId> {
        let next = async {
            let mut block = self.producer_ids.lock().await;
            // A new mirror moves the ids to another range, and a block from before that is given up.
            let next_free = self.controller_client.image().next_producer_id.0;
            if block.is_empty() || next_free - block.start >= ProducerId::RANGE_DISTANCE {
                *block = self.controller_client.producer_ids().await?;
            }
            block.next().map(ProducerId)
        };
        tokio::time::timeout(CONTROLLER_CALL_TIMEOUT, next).await.ok()?
    }
}
