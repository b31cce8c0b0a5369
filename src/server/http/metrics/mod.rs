//! Answers a scrape: the registry's series, and those that follow from the node's present state.
//!
//! Invariant: nothing is kept from one scrape to the next, so what is deleted is gone. A scrape
//! waits only briefly for a coordinator or a peer, says what it missed, and guesses no value.

mod census;
mod cluster;
mod groups;
mod lag;
mod page;
mod process;
mod storage;
mod topics;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::base::env::Env;
use crate::base::metrics::Metrics;
use crate::base::types::Timestamp;
use crate::cluster::client::BrokerClient;
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::quorum::Quorum;
use crate::config::Config;
use crate::coordinator::group::Groups;
use crate::coordinator::runtime::Coordinator;
use crate::coordinator::txn::Transactions;
use crate::partition::PartitionManager;
use crate::storage::LogDir;
use groups::GroupRows;
use page::{Page, Room};

/// For the coordinators, and then again for the leaders. Prometheus allows ten seconds by default.
const PATIENCE: Duration = Duration::from_secs(2);
/// Further scrapes wait, since each holds a thread and a page.
const SCRAPES_AT_ONCE: usize = 4;

type Turn = Arc<OwnedSemaphorePermit>;

/// A node fills in its parts as it starts them, so one that waits for a majority shows that too.
pub(crate) struct Scraper {
    pub(crate) quorum: OnceLock<Arc<Quorum>>,
    pub(crate) controller_client: OnceLock<Arc<ControllerClient>>,
    pub(crate) dirs: OnceLock<Vec<Arc<LogDir>>>,
    pub(crate) broker: OnceLock<BrokerSources>,
    pub(crate) config: Arc<Config>,
    env: Env,
    metrics: Metrics,
    started: Timestamp,
    turns: Arc<Semaphore>,
}

pub(crate) struct BrokerSources {
    pub(crate) partitions: PartitionManager,
    pub(crate) groups: Arc<Coordinator<Groups>>,
    pub(crate) transactions: Arc<Coordinator<Transactions>>,
    pub(crate) broker_client: BrokerClient,
}

impl Scraper {
    pub(crate) fn new(env: Env, config: Arc<Config>, metrics: Metrics) -> Self {
        let (quorum, controller_client, dirs, broker) = Default::default();
        let (started, turns) = (env.wall_clock(), Arc::new(Semaphore::new(SCRAPES_AT_ONCE)));
        Self { quorum, controller_client, dirs, broker, env, config, metrics, started, turns }
    }

    /// All work that grows with the cluster runs on threads that serve no requests.
    pub(crate) async fn scrape(self: &Arc<Self>) -> String {
        let turn = Arc::new(self.turns.clone().acquire_owned().await.expect("it is never closed"));
        let scraper = self.clone();
        let page = self.in_turn(&turn, move || scraper.write_node()).await;
        match self.broker.get() {
            Some(broker) => self.write_broker(&turn, broker, page).await.0,
            None => page.0,
        }
    }

    /// A job runs on after its client has hung up, so it keeps the turn until it ends.
    async fn in_turn<T: Send + 'static>(
        &self,
        turn: &Turn,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        let turn = turn.clone();
        self.env.side_job(move || (job(), turn).0).await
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

    async fn write_broker(&self, turn: &Turn, broker: &BrokerSources, mut page: Page) -> Page {
        let (most, node) = (self.config.max_metric_series, self.config.node_id);
        let census = census::take(broker, most / groups::SERIES_PER_GROUP).await;
        // Later than the census, so that it knows every topic that a group has an offset for.
        let view = broker.partitions.view();

        let (seen, mut room) = (view.clone(), Room::new(most));
        let first_half = self.in_turn(turn, move || {
            census.write(&mut page);
            topics::write_broker(&mut page, &seen);
            topics::write_topics(&mut page, &seen, &mut room);
            let groups = GroupRows::choose(census.groups, &seen.image, &mut room);
            topics::write_partitions(&mut page, &seen, &mut room);
            let errands = lag::plan(&seen.image, groups.offsets());
            (page, room, groups, errands)
        });
        let (mut page, mut room, groups, errands) = first_half.await;
        let readings = lag::measure(&self.env, &broker.broker_client, &view, node, errands).await;
        let second_half = self.in_turn(turn, move || {
            groups.write(&mut page, &view.image, readings, &mut room);
            room.write(&mut page);
            page
        });
        second_half.await
    }
}

#[tokio::test]
async fn a_job_keeps_its_turn_after_its_client_has_gone() {
    let config = Arc::new(Config::with(&[]).unwrap());
    let scraper = Scraper::new(crate::base::env::System::env(), config, Metrics::default());
    let turn = Arc::new(scraper.turns.clone().acquire_owned().await.unwrap());
    let (began, beginning) = tokio::sync::oneshot::channel();
    let (_release, held) = std::sync::mpsc::channel::<()>();
    tokio::select! {
        _ = scraper.in_turn(&turn, move || (began.send(()), held.recv())) => unreachable!(),
        _ = beginning => {}
    }
    drop(turn);
    assert_eq!(scraper.turns.available_permits(), SCRAPES_AT_ONCE - 1);
}
