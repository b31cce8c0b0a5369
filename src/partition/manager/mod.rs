//! The partition manager: one task that follows the metadata, gives each local replica its log and
//! its role, and publishes the result as a view.
//!
//! [`PartitionManager`] is the handle that the rest of the broker holds, and `task` is the task
//! behind it. Only that task creates, moves or removes logs, or changes a replica's role.

mod disk_forecasts;
mod disk_reports;
mod isr_expiration;
mod logs;
mod moves;
mod roles;
mod task;

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;
use tokio::sync::{mpsc, oneshot, watch};

use super::cleanup;
use super::fetch::{FetchContext, FetchLimits, FetchResult, FetchService, PartitionFetch};
use super::leadership::IsrProposals;
use super::replica::PartitionError;
use super::replication::{ReplicaFetchClient, ReplicaRepairer};
use super::throttle::Throttles;
use super::tier::Tier;
use super::tiering::RemoteLogManager;
use super::view::{View, ViewWatch, Views, wait_for_version};
use crate::base::clock::Clock;
use crate::base::env::{Env, Tasks};
use crate::base::types::PartitionId;
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::Image;
use crate::config::{Config, ThrottleSide};
use crate::protocol::wire::{Lease, Pool};
use crate::storage::LogDir;
use crate::storage::remote::Bucket;
use disk_forecasts::DiskForecasts;
use disk_reports::DiskReporter;
use logs::Logs;
use moves::{MoveCommand, Moves};
use task::{ManagerTask, Refresh};

/// How the rest of the broker reaches its partitions.
#[derive(Clone)]
pub(crate) struct PartitionManager {
    pub(crate) clock: Arc<Clock>,
    /// `None` if the broker has no bucket.
    pub(crate) remote_log_manager: Option<Arc<RemoteLogManager>>,
    pub(crate) disk_forecasts: Arc<DiskForecasts>,
    views: Views,
    fetch_service: Arc<FetchService>,
    move_commands: mpsc::Sender<MoveCommand>,
}

impl PartitionManager {
    /// Publishes the first view, and starts the background tasks.
    ///
    /// The controller client's image must show this broker as registered under `broker_epoch`.
    /// Stored logs that this image does not assign to this broker are removed.
    pub(crate) async fn start(
        env: Env,
        config: Arc<Config>,
        (dirs, bucket): (Vec<Arc<LogDir>>, Option<Arc<Bucket>>),
        controller_client: Arc<ControllerClient>,
        broker_epoch: u64,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        let clock = controller_client.clock().clone();
        let fetch_client = ReplicaFetchClient::new(env.clone(), config.clone());
        let tier = Arc::new(Tier { controller_client: controller_client.clone(), bucket });
        let isr_proposals = Arc::new(IsrProposals::default());
        let (move_commands, move_inbox) = mpsc::channel(moves::MAX_QUEUED_COMMANDS);
        let mut images = controller_client.watch_image();
        let image = images.borrow_and_update().clone();
        let mut manager = ManagerTask {
            config: config.clone(),
            broker_epoch,
            controller_client: controller_client.clone(),
            tier: tier.clone(),
            tasks: tasks.clone(),
            logs: Logs::load(dirs.clone(), &image, config.node_id).await?,
            moves: Moves::new(tasks.clone(), move_commands.clone()),
            view: View::default(),
            publisher: watch::Sender::default(),
            isr_proposals: isr_proposals.clone(),
            fetch_client: fetch_client.clone(),
            follower_throttles: Arc::new(Throttles::new(ThrottleSide::Follower, config.clone())),
            leaders_with_fetcher: BTreeSet::new(),
            log_ends_for_recovery: OrdMap::new(),
            unreported_offline: BTreeSet::new(),
        };
        let views = manager.publisher.subscribe();
        manager.apply_image(image, Refresh::Nothing).await?;

        let disk_forecasts = Arc::new(DiskForecasts::new(dirs.clone(), config.status_patience));
        let disk_reporter = DiskReporter {
            forecasts: disk_forecasts.clone(),
            config: config.clone(),
            broker_epoch,
            dirs: dirs.clone(),
            views: views.clone(),
        };
        tasks.spawn("the disk reports", disk_reporter.run(controller_client.clone()));
        tasks.spawn("the ISR proposals", isr_proposals.run(controller_client.clone()));
        tasks.spawn(
            "the check for lagging followers",
            isr_expiration::run(views.clone(), config.cluster.max_replica_lag),
        );
        tasks.spawn(
            "retention and compaction",
            cleanup::run(config.clone(), clock.clone(), dirs.clone(), views.clone()),
        );
        for dir in &dirs {
            let repairer = ReplicaRepairer::new(
                fetch_client.clone(),
                config.node_id,
                views.clone(),
                controller_client.clone(),
            );
            tasks.spawn("the repair of corrupt records", repairer.run(dir.clone()));
        }
        tasks.spawn("the partition manager", manager.run(images, dirs, move_inbox));

        let remote_log_manager =
            RemoteLogManager::start(env, config.clone(), tier, views.clone(), tasks);
        let fetch_service = Arc::new(FetchService::new(config, views.clone()));
        Ok(Self { clock, remote_log_manager, disk_forecasts, views, fetch_service, move_commands })
    }

    /// The latest view.
    pub(crate) fn view(&self) -> Arc<View> {
        self.views.borrow().clone()
    }

    pub(crate) fn watch_views(&self) -> ViewWatch {
        ViewWatch::new(self.views.clone())
    }

    /// Waits for a view whose image has `version` or a later one. `None` means that the broker is
    /// stopping.
    pub(crate) async fn view_at(&self, version: u64) -> Option<Arc<View>> {
        wait_for_version(&self.views, version).await
    }

    /// Serves a fetch. See [`FetchService::fetch`].
    pub(crate) async fn fetch(
        &self,
        context: FetchContext,
        authorize: impl Fn(&Image, &mut [PartitionFetch]),
        limits: FetchLimits,
        pool: &Pool,
    ) -> (Vec<(PartitionFetch, FetchResult)>, Lease) {
        self.fetch_service.fetch(context, authorize, limits, pool).await
    }

    /// Begins to move this broker's replica to `dir`. This replaces any move of it that is under
    /// way.
    pub(crate) async fn move_replica(
        &self,
        id: PartitionId,
        dir: Arc<LogDir>,
    ) -> Result<(), PartitionError> {
        let (reply, outcome) = oneshot::channel();
        // If the broker is stopping, the command is dropped, and `reply` with it.
        let _ = self.move_commands.send(MoveCommand::Begin { partition: id, to: dir, reply }).await;
        outcome.await.unwrap_or(Err(PartitionError::NotLeader))
    }
}
