//! Answers a Prometheus scrape: the registry's series, and those computed from the node's state.
//!
//! Invariant: nothing is kept from one scrape to the next, so a deleted topic or group leaves no
//! series behind. A scrape waits only briefly for a coordinator or another broker. It then omits
//! the series that it could not compute, and reports how many. It never guesses a value.

mod activity;
mod bucket;
mod budget;
mod clients;
mod cluster;
mod coordinators;
mod groups;
mod mirrors;
mod page;
mod process;
mod queues;
mod storage;
mod topics;

use std::sync::{Arc, OnceLock};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::api::{ClientInstances, Clients};
use crate::base::env::Env;
use crate::base::metrics::Metrics;
use crate::base::types::Timestamp;
use crate::bucket::{Backups, status};
use crate::cluster::client::BrokerClient;
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::quorum::Quorum;
use crate::config::Config;
use crate::coordinator::group::Groups;
use crate::coordinator::runtime::Coordinator;
use crate::coordinator::share::ShareStates;
use crate::coordinator::txn::Transactions;
use crate::mirror::Mirrors;
use crate::partition::{PartitionManager, lag_client};
use crate::registry::Registry;
use crate::storage::LogDir;
use budget::SeriesBudget;
#[cfg(test)]
pub(crate) use clients::page_of as page_of_push;
use groups::GroupRows;
use page::Page;
use queues::Queues;

/// Further scrapes wait, since each holds a thread and a page.
const MAX_CONCURRENT_SCRAPES: usize = 4;

type Permit = Arc<OwnedSemaphorePermit>;

/// A node sets each component here as it starts it. So it can already be scraped while it waits
/// for a controller quorum.
pub(crate) struct Scraper {
    pub(crate) quorum: OnceLock<Arc<Quorum>>,
    pub(crate) controller_client: OnceLock<Arc<ControllerClient>>,
    pub(crate) dirs: OnceLock<Vec<Arc<LogDir>>>,
    pub(crate) broker: OnceLock<BrokerSources>,
    pub(crate) config: Arc<Config>,
    env: Env,
    metrics: Metrics,
    started: Timestamp,
    permits: Arc<Semaphore>,
}

pub(crate) struct BrokerSources {
    pub(crate) partitions: PartitionManager,
    pub(crate) groups: Arc<Coordinator<Groups>>,
    pub(crate) transactions: Arc<Coordinator<Transactions>>,
    pub(crate) share_states: Arc<Coordinator<ShareStates>>,
    pub(crate) mirrors: Arc<Mirrors>,
    pub(crate) registry: Arc<Registry>,
    pub(crate) backups: Option<Arc<Backups>>,
    pub(crate) client_instances: Arc<ClientInstances>,
    pub(crate) clients: Option<Arc<Clients>>,
    pub(crate) broker_client: BrokerClient,
}

impl Scraper {
    pub(crate) fn new(env: Env, config: Arc<Config>, metrics: Metrics) -> Self {
        Self {
            quorum: OnceLock::new(),
            controller_client: OnceLock::new(),
            dirs: OnceLock::new(),
            broker: OnceLock::new(),
            started: env.wall_clock(),
            permits: Arc::new(Semaphore::new(MAX_CONCURRENT_SCRAPES)),
            env,
            config,
            metrics,
        }
    }

    /// All work that grows with the cluster runs on threads that serve no requests.
    pub(crate) async fn scrape(self: &Arc<Self>) -> String {
        let permit =
            Arc::new(self.permits.clone().acquire_owned().await.expect("it is never closed"));
        let scraper = self.clone();
        let page = self.run_job(&permit, move || scraper.write_node()).await;
        match self.broker.get() {
            Some(broker) => self.write_broker(&permit, broker, page).await.0,
            None => page.0,
        }
    }

    /// Runs `job` on a background thread. The job keeps running if the client disconnects, so it
    /// holds the permit until it ends.
    async fn run_job<T: Send + 'static>(
        &self,
        permit: &Permit,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let permit = permit.clone();
        self.env
            .side_job(move || {
                let _permit = permit;
                job()
            })
            .await
    }

    fn write_node(&self) -> Page {
        let mut page = Page(self.metrics.render());
        process::write(&mut page, self.started);
        cluster::write_node(&mut page, &self.config, self.controller_client.get().map(Arc::as_ref));
        if let Some(quorum) = self.quorum.get() {
            cluster::write_raft(&mut page, quorum);
        }
        if let Some(dirs) = self.dirs.get() {
            storage::write(&mut page, dirs);
        }
        page
    }

    async fn write_broker(&self, permit: &Permit, broker: &BrokerSources, mut page: Page) -> Page {
        let max_series = self.config.max_metric_series;
        let node = self.config.node_id;
        let statistics = coordinators::collect(broker, max_series / groups::SERIES_PER_GROUP).await;
        // Take the view after asking the coordinators, so that it has every topic for which they
        // reported an offset.
        let view = broker.partitions.view();

        let job_view = view.clone();
        let mut budget = SeriesBudget::new(max_series);
        let first_half = self.run_job(permit, move || {
            statistics.write(&mut page);
            topics::write_broker(&mut page, &job_view);
            topics::write_topics(&mut page, &job_view, &mut budget);
            let groups = GroupRows::choose(statistics.groups, &job_view.image, &mut budget);
            topics::write_partitions(&mut page, &job_view, &mut budget);
            let probes = lag_client::plan(&job_view.image, groups.offsets());
            let queues = Queues::new(statistics.queues);
            let queue_probes = lag_client::plan(&job_view.image, queues.offsets());
            (page, budget, (groups, probes), (queues, queue_probes))
        });
        let (mut page, mut budget, (groups, probes), (queues, queue_probes)) = first_half.await;
        let measure =
            |plan| lag_client::measure(&self.env, &broker.broker_client, &view, node, plan);
        let (lags, queue_lags) = tokio::join!(measure(probes), measure(queue_probes));
        let instances = broker.client_instances.clone();
        let activity = broker.clients.clone();
        let mirrors = broker.mirrors.clone();
        let backups = broker.backups.clone();
        let second_half = self.run_job(permit, move || {
            groups.write(&mut page, &view.image, lags, &mut budget);
            queues.write(&mut page, &view.image, queue_lags, &mut budget);
            if let Some(clients) = activity {
                activity::write(&mut page, &clients, &view.image, &mut budget);
            }
            clients::write(&mut page, &instances.reports(), &mut budget);
            mirrors::write(&mut page, mirrors.figures());
            bucket::write(
                &mut page,
                &status(node, backups.as_deref(), &view.image, false),
                &view.image,
            );
            budget.write(&mut page);
            page
        });
        second_half.await
    }
}

#[tokio::test]
async fn a_job_keeps_its_permit_after_its_client_has_gone() {
    let config = Arc::new(Config::with(&[]).unwrap());
    let scraper = Scraper::new(crate::base::env::System::env(), config, Metrics::default());
    let permit = Arc::new(scraper.permits.clone().acquire_owned().await.unwrap());
    let (began, beginning) = tokio::sync::oneshot::channel();
    let (_release, held) = std::sync::mpsc::channel::<()>();
    tokio::select! {
        _ = scraper.run_job(&permit, move || (began.send(()), held.recv())) => unreachable!(),
        _ = beginning => {}
    }
    drop(permit);
    assert_eq!(scraper.permits.available_permits(), MAX_CONCURRENT_SCRAPES - 1);
}
