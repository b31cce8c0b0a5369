//! Wires one node together, starts it and stops it. A node is a broker, a controller, or both.
//!
//! A start goes through these steps, in [`Node::start`] and [`Node::join`]:
//!
//! 1. Bind the ports, load keys and certificates, and start the HTTP listener.
//! 2. Lock the data directories.
//! 3. On a controller, start Raft and join the quorum.
//! 4. Connect to the active controller, and open the data directories.
//! 5. On a broker, register and start the partition manager.
//! 6. On a broker, start the coordinators and serve clients.
//!
//! [`Node::stop`] goes the other way, after a controlled shutdown.

mod broker;
mod damage;
mod descriptors;
pub(crate) mod embed;
mod listeners;
pub(crate) mod local;
mod security;
mod set_aside;
mod storage;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use broker::BrokerRole;
use futures_util::FutureExt;
use listeners::Listeners;
use security::Security;
use storage::LockedDirectories;
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::api::{Coordinators, Endpoint, Services};
use crate::base::env::{Env, Listener, Pipe, Tasks};
use crate::base::internal_topics::{OFFSETS_TOPIC, SHARE_STATE_TOPIC, TRANSACTIONS_TOPIC};
use crate::base::metrics::Metrics;
use crate::base::types::{Address, ClusterId};
use crate::bucket::Backups;
use crate::cluster::client::BrokerClient;
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::Image;
use crate::cluster::quorum::{self, Quorum};
use crate::config::Config;
use crate::coordinator::group::Groups;
use crate::coordinator::runtime::Coordinator;
use crate::coordinator::share::{ShareStates, StateClient};
use crate::coordinator::txn::{self, MarkerSender, MarkerWriter, Transactions};
use crate::mirror::Mirrors;
use crate::partition::PartitionManager;
use crate::registry::Registry;
use crate::server::Server;
use crate::server::http;
use crate::server::http::metrics::{BrokerSources, Scraper};
use crate::share::SharePartitions;
use crate::storage::LogDir;
use crate::storage::SetAside;
use crate::storage::remote::Bucket;
use crate::storage::store::{Disk, Store};

const METRICS_UPKEEP_INTERVAL: Duration = Duration::from_secs(2);
const RECHECK_CLUSTER_AFTER: Duration = Duration::from_secs(1);

/// The error of a start that was cancelled before it was complete.
#[derive(Debug, thiserror::Error)]
#[error("the start was called off")]
pub(crate) struct CalledOff;

/// Why a node that has not failed is to stop.
#[derive(PartialEq)]
pub(crate) enum Ending {
    Asked,
    /// The node must restart, to repair a damaged data directory.
    Damaged,
}

pub(crate) struct Node {
    /// Where each listener is bound.
    pub(crate) kafka_addresses: Vec<Address>,
    pub(crate) controller_address: Option<Address>,
    pub(crate) http_address: Option<Address>,
    pub(crate) dirs: Vec<Arc<LogDir>>,
    env: Env,
    config: Arc<Config>,
    metrics: Metrics,
    scraper: Arc<Scraper>,
    quorum: Option<Arc<Quorum>>,
    broker: Option<BrokerRole>,
    security: Security,
    tasks: Tasks,
    /// The tasks of the client listeners, which end when `stop_serving` is cancelled.
    servers: TaskTracker,
    stop_serving: CancellationToken,
    /// Cancelled at the first step of a stop.
    stopping: CancellationToken,
    /// Cancelled when the node must stop and start again, to get rid of a damaged directory.
    restart: CancellationToken,
}

impl Node {
    /// Returns once the node serves clients. That needs a majority of the controllers, so this
    /// waits for one, or until `call_off` is cancelled.
    pub(crate) async fn start(
        env: Env,
        disk: Arc<dyn Disk>,
        config: Arc<Config>,
        call_off: CancellationToken,
    ) -> anyhow::Result<Self> {
        // Ports and keys come first, so that a start which must fail leaves nothing on disk.
        let mut listeners = Listeners::bind(&env, &config)?;
        let tasks = Tasks::default();
        let security = match Security::load(&env, &config, &tasks).await {
            Ok(security) => security,
            Err(error) => {
                tasks.stop().await;
                return Err(error);
            }
        };
        let bound = |listener: &dyn Listener| Address::from(listener.local_address());
        let metrics = Metrics::default();
        security.watch_certificates(&env, &metrics, &tasks);
        let mut node = Self {
            kafka_addresses: listeners.clients.iter().map(|listener| bound(&**listener)).collect(),
            controller_address: listeners.controller.as_deref().map(bound),
            http_address: listeners.http.main.as_deref().map(bound),
            dirs: Vec::new(),
            restart: CancellationToken::new(),
            scraper: Arc::new(Scraper::new(env.clone(), config.clone(), metrics.clone())),
            env,
            config,
            metrics,
            quorum: None,
            broker: None,
            security,
            tasks,
            servers: TaskTracker::new(),
            stop_serving: CancellationToken::new(),
            stopping: CancellationToken::new(),
        };
        let status = http::Status {
            scraper: node.scraper.clone(),
            dirs: Arc::default(),
            stopping: node.stopping.clone(),
        };
        let kafka_listeners = (&node.security.listeners, &node.kafka_addresses[..]);
        let http = std::mem::take(&mut listeners.http);
        http.serve(&node.env, status.clone(), kafka_listeners, &node.metrics, &node.tasks);
        node.tasks.spawn("the metrics upkeep", run_metrics_upkeep(node.metrics.clone()));

        let tasks = node.tasks.clone();
        let started = tokio::select! {
            biased;
            started = node.join(disk, listeners.controller.take(), &listeners.clients) => started,
            failure = tasks.failure() => Err(failure),
            () = call_off.cancelled() => Err(CalledOff.into()),
            never = listeners::reject_clients(&listeners.clients) => match never {},
        };
        if let Err(error) = started {
            // The directories are not closed. That would record a clean shutdown, and so erase the
            // evidence of an earlier crash that the controller has yet to hear of.
            let _ = node.stop_tasks().await;
            return Err(error);
        }
        node.serve_clients(listeners.clients);
        status.dirs.get_or_init(|| node.dirs.clone());
        Ok(node)
    }

    /// Opens the data directories, and joins the cluster in each role that the node has.
    async fn join(
        &mut self,
        disk: Arc<dyn Disk>,
        controller: Option<Box<dyn Listener>>,
        clients: &[Box<dyn Listener>],
    ) -> anyhow::Result<()> {
        let env = self.security.to_controllers.clone();
        let config = self.config.clone();
        let bucket = self.open_bucket().await?;
        let locks = LockedDirectories::take(env.clone(), disk, config.clone()).await?;
        let own_address = listeners::controller_address(&env, &config, controller.as_deref());
        let mut own_controller = None;
        if config.cluster.is_controller {
            let quorum = self.quorum.insert(locks.start_quorum(&self.tasks).await?).clone();
            quorum.check_not_replaced().await?;
            self.tasks.spawn("the watch for a new quorum", quorum.clone().watch_for_replacement());
            self.scraper.quorum.get_or_init(|| quorum.clone());
            own_controller = Some(self.serve_controller(quorum, controller));
        }
        let cluster_id =
            locks.cluster().or(self.quorum.as_ref().and_then(|quorum| quorum.image().cluster));
        if let Some(cluster_id) = cluster_id {
            self.check_cluster(cluster_id).await?;
        }
        if let Some(quorum) = &self.quorum {
            quorum.join(own_address).await?;
        }

        // The only controller of a cluster accepts whichever cluster id its metadata has. Each
        // directory is checked against that id when it is opened, and that error names the
        // directory.
        let is_lone = self.quorum.is_some() && config.cluster.bootstrap_controllers.len() <= 1;
        let controller_client = ControllerClient::start(
            env.clone(),
            config.clone(),
            own_controller,
            if is_lone { None } else { cluster_id },
            &self.tasks,
        );
        self.scraper.controller_client.get_or_init(|| controller_client.clone());
        let storage = locks.open(&controller_client, &self.metrics).await?;
        self.dirs.clone_from(&storage.dirs);
        self.scraper.dirs.get_or_init(|| storage.dirs.clone());
        for dir in &self.dirs {
            dir.start(&self.tasks);
            let controller_client = controller_client.clone();
            let restart = self.restart.clone();
            let watch =
                damage::watch(env.clone(), dir.clone(), controller_client, config.node_id, restart);
            self.tasks.spawn("the watch for damage", watch);
        }
        if config.cluster.is_broker {
            self.security.follow_settings(&config, &controller_client, &self.tasks).await?;
            let broker = listeners::describe_broker(&env, &config, clients);
            let env = self.security.to_brokers.clone();
            let dirs = self.dirs.clone();
            let own = config.node_id;
            let copies = env.blocking(move || SetAside::find(&dirs, own)).await?;
            let role = BrokerRole::start(
                env,
                config,
                controller_client.clone(),
                broker,
                (storage, bucket),
                &self.tasks,
            );
            self.broker = Some(role.await?);
            for copy in copies {
                let env = self.env.clone();
                let dirs = self.dirs.clone();
                let controller_client = controller_client.clone();
                let deletion =
                    set_aside::delete_when_replaced(env, copy, dirs, controller_client, own);
                self.tasks.spawn("the deletion of a damaged copy", deletion);
            }
        } else {
            storage.forget_restore().await?;
        }
        Ok(())
    }

    /// This sends the store no request, so a broker starts while it is down.
    async fn open_bucket(&self) -> anyhow::Result<Option<Arc<Bucket>>> {
        let Self { env, config, metrics, tasks, .. } = self;
        let Some(settings) = config.remote_storage.as_ref().filter(|_| config.cluster.is_broker)
        else {
            return Ok(None);
        };
        let (opener, url) = (env.clone(), settings.url.clone());
        let store = env.side_job(move || opener.open_object_store(&url)).await;
        let store =
            store.with_context(|| format!("cannot use remote.log.storage.url {}", settings.url))?;
        Ok(Some(Bucket::new(env.clone(), store, settings, metrics, tasks.clone())))
    }

    /// Serves the controller's listener. Returns an in-memory connection to it, through which this
    /// node calls its own controller.
    fn serve_controller(&self, quorum: Arc<Quorum>, listener: Option<Box<dyn Listener>>) -> Pipe {
        let endpoint = Endpoint::controller(self.env.clone(), self.config.clone(), quorum);
        let serve = |name: &str, (credentials, admission), metrics, listener| {
            let never = CancellationToken::new();
            let server =
                Server::new(name, endpoint.clone(), credentials, admission, metrics, never);
            self.tasks.spawn("the controller's listener", server.run(listener).map(Ok));
        };
        if let Some((config, listener)) = self.config.controller_listener.as_ref().zip(listener) {
            let guard = self.security.guard(&self.config, &config.name, &*listener);
            serve(&config.name, guard, &self.metrics, listener);
        }
        let (pipe, listener) = Pipe::new();
        let unreported = Metrics::default();
        serve("", Default::default(), &unreported, listener);
        pipe
    }

    /// Fails if most controllers belong to another cluster. If too few answer now, the check goes
    /// on in the background, and fails the node later.
    async fn check_cluster(&self, cluster_id: ClusterId) -> anyhow::Result<()> {
        let env = self.security.to_controllers.clone();
        let config = self.config.clone();
        if !quorum::check_cluster(&env, &config, cluster_id).await? {
            self.tasks.spawn("the check of the cluster id", async move {
                while !quorum::check_cluster(&env, &config, cluster_id).await? {
                    sleep(RECHECK_CLUSTER_AFTER).await;
                }
                Ok(())
            });
        }
        Ok(())
    }

    fn serve_clients(&self, listeners: Vec<Box<dyn Listener>>) {
        let Some(BrokerRole { controller_client, partitions, dirs }) = &self.broker else { return };
        let env = &self.security.to_brokers;
        let coordinators = self.start_coordinators(controller_client, partitions);
        let (groups, transactions) =
            (coordinators.groups.clone(), coordinators.transactions.clone());
        let share_states = coordinators.shares.states.coordinator.clone();
        let mirrors = coordinators.mirrors.clone();
        let services = Services::new(
            env.clone(),
            self.config.clone(),
            controller_client.clone(),
            (dirs.clone(), partitions.clone()),
            coordinators,
            self.security.listeners.clone(),
            &self.metrics,
        );
        self.scraper.broker.get_or_init(|| BrokerSources {
            partitions: partitions.clone(),
            groups,
            transactions,
            share_states,
            mirrors,
            registry: services.registry.clone(),
            backups: services.backups.clone(),
            client_instances: services.client_instances.clone(),
            clients: services.clients.clone(),
            broker_client: BrokerClient::new(env.clone(), self.config.clone()),
        });
        let endpoint = Endpoint::broker(services);
        for (config, listener) in self.config.listeners.iter().zip(listeners) {
            let (credentials, admission) =
                self.security.guard(&self.config, &config.name, &*listener);
            let server = Server::new(
                &config.name,
                endpoint.clone(),
                credentials,
                admission,
                &self.metrics,
                self.stop_serving.clone(),
            );
            self.tasks.spawn("a listener", self.servers.track_future(server.run(listener)).map(Ok));
        }
    }

    /// Builds the coordinators, and starts their background tasks: the expiry
    /// of offsets and of transactional ids, and the delivery of transaction markers.
    fn start_coordinators(
        &self,
        controller_client: &Arc<ControllerClient>,
        partitions: &PartitionManager,
    ) -> Coordinators {
        let Self { config, tasks, .. } = self;
        let env = &self.security.to_brokers;

        let group_config = config.groups.clone();
        let new_groups = move || Groups::new(group_config.clone());
        let groups = Coordinator::new(OFFSETS_TOPIC, new_groups, partitions.clone(), tasks.clone());
        let groups = Arc::new(groups);
        groups.sweep_every(config.groups.retention_check_interval);

        let txn_config = config.transactions.clone();
        let meters = txn::TransactionMetrics::new(&self.metrics);
        let new_transactions =
            move || Transactions::new(txn_config.clone()).counted_by(meters.clone());
        let transactions = Coordinator::new(
            TRANSACTIONS_TOPIC,
            new_transactions,
            partitions.clone(),
            tasks.clone(),
        );
        let transactions = Arc::new(transactions);
        transactions.sweep_every(config.transactions.expiry_check_interval);

        let markers = MarkerWriter {
            env: env.clone(),
            partitions: partitions.clone(),
            groups: groups.clone(),
        };
        let sender = MarkerSender {
            node: config.node_id,
            transactions: transactions.clone(),
            writer: markers.clone(),
            broker_client: BrokerClient::new(env.clone(), config.clone()),
        };
        sender.start(tasks);

        let share_states = Coordinator::new(
            SHARE_STATE_TOPIC,
            ShareStates::default,
            partitions.clone(),
            tasks.clone(),
        );
        let states = StateClient {
            node: config.node_id,
            coordinator: Arc::new(share_states),
            partitions: partitions.clone(),
            broker_client: BrokerClient::new(env.clone(), config.clone()),
        };
        let backups = Backups::start(
            self.env.clone(),
            config.clone(),
            (controller_client.clone(), partitions.remote_log_manager.clone()),
            (groups.clone(), states.coordinator.clone()),
            self.dirs.iter().any(|dir| dir.locked_directory().is_restored),
            tasks,
        );
        let shares =
            Arc::new(SharePartitions::new(env.clone(), config.clone(), states, tasks.clone()));
        let mirrors = Mirrors::start(
            self.env.clone(),
            config.clone(),
            (controller_client.clone(), BrokerClient::new(env.clone(), config.clone())),
            (partitions.clone(), groups.clone()),
            tasks,
        );
        let cluster = (controller_client.clone(), partitions.clone());
        let registry =
            Registry::new(env.clone(), config.clone(), cluster, &self.metrics, tasks.clone());
        let registry = Arc::new(registry);
        Coordinators { groups, transactions, markers, shares, mirrors, registry, backups }
    }

    /// The store of the Raft log, if this node is a controller. It is in the first data directory.
    pub(crate) fn raft_store(&self) -> Option<Arc<dyn Store>> {
        self.quorum.as_ref().map(|quorum| quorum.store())
    }

    /// The metadata as it changes, if this node is a broker.
    pub(crate) fn watch_image(&self) -> Option<watch::Receiver<Arc<Image>>> {
        self.broker.as_ref().map(|broker| broker.controller_client.watch_image())
    }

    /// Waits until `stop` is cancelled or the node cannot go on. The caller must then call
    /// [`Self::stop`], whatever the result.
    pub(crate) async fn ending(&self, stop: &CancellationToken) -> anyhow::Result<Ending> {
        tokio::select! {
            () = stop.cancelled() => Ok(Ending::Asked),
            () = self.restart.cancelled() => Ok(Ending::Damaged),
            failure = self.failure() => Err(failure),
        }
    }

    /// Waits for a fault that the node cannot go on with.
    pub(crate) async fn failure(&self) -> anyhow::Error {
        self.tasks.failure().await
    }

    /// Does a controlled shutdown: moves leadership to other nodes, finishes the requests that are
    /// under way, then syncs and closes the data directories.
    pub(crate) async fn stop(self) -> anyhow::Result<()> {
        self.stopping.cancel();
        let hands_over =
            self.config.cluster.controlled_shutdown && self.failure().now_or_never().is_none();
        if hands_over && let Some(broker) = &self.broker {
            broker.hand_over().await;
        }
        if hands_over && let Some(quorum) = &self.quorum {
            quorum.hand_over().await;
        }
        self.stop_serving.cancel();
        self.servers.close();
        self.servers.wait().await;
        let mut outcome = self.stop_tasks().await;
        // A node that is only a controller now may still have logs from its time as a broker. Such
        // a directory is left as it is, and is not marked as cleanly shut down.
        for dir in self.dirs.iter().filter(|dir| self.broker.is_some() || dir.log_count() == 0) {
            let closed =
                dir.close().await.with_context(|| format!("cannot close {}", dir.path().display()));
            outcome = closed.and(outcome);
        }
        outcome
    }

    async fn stop_tasks(&self) -> anyhow::Result<()> {
        self.tasks.stop().await;
        match &self.quorum {
            Some(quorum) => quorum.stop().await,
            None => Ok(()),
        }
    }
}

async fn run_metrics_upkeep(metrics: Metrics) -> anyhow::Result<()> {
    loop {
        sleep(METRICS_UPKEEP_INTERVAL).await;
        metrics.upkeep();
    }
}
