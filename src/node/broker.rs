//! A node's broker role: its registration, and its controlled shutdown.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::storage::Storage;
use crate::base::env::{Env, Tasks};
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::{Broker, BrokerState};
use crate::config::Config;
use crate::partition::PartitionManager;
use crate::storage::LogDir;
use crate::storage::remote::Bucket;

const HANDOVER_WITHIN: Duration = Duration::from_secs(10);
/// A controller election takes less than this, so after it there is no quorum to hand over to.
const NO_CONTROLLER_FOR: Duration = Duration::from_millis(2500);
/// How long the broker goes on answering after the handover, to tell clients of the new leaders.
const LINGER: Duration = Duration::from_millis(200);

pub(super) struct BrokerRole {
    pub(super) controller_client: Arc<ControllerClient>,
    pub(super) partitions: PartitionManager,
    /// The directories that hold partitions.
    pub(super) dirs: Vec<Arc<LogDir>>,
}

impl BrokerRole {
    pub(super) async fn start(
        env: Env,
        config: Arc<Config>,
        controller_client: Arc<ControllerClient>,
        mut broker: Broker,
        (storage, bucket): (Storage, Option<Arc<Bucket>>),
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        let (storage, for_metadata) = storage.split_off_metadata_dir(&config);
        broker.directories.clone_from(&storage.ids);
        loop {
            let image = controller_client.image();
            let incomplete = storage.incomplete(&image, &config)?;
            // No earlier broker epoch exceeds the image's version, so this one is new.
            broker.epoch = image.version + 1;
            storage.before_registration(&image, broker.id).await?;
            if controller_client.register(broker.clone(), incomplete).await? {
                storage.after_registration(&image, broker.id).await?;
                break;
            }
        }
        for_metadata.forget_restore().await?;
        let partitions = PartitionManager::start(
            env,
            config,
            (storage.dirs.clone(), bucket),
            controller_client.clone(),
            broker.epoch,
            tasks,
        )
        .await?;
        Ok(Self { controller_client, partitions, dirs: storage.dirs })
    }

    /// The controlled shutdown: leadership moves first, and then the broker is fenced. Without a
    /// controller this gives up, and the other nodes notice the stop as they would a crash.
    pub(super) async fn hand_over(&self) {
        if self.controller_client.image().brokers.len() == 1 {
            return;
        }
        let hand_over = async {
            let version = self.controller_client.step_down(BrokerState::Stopping).await;
            self.partitions.view_at(version).await;
            sleep(LINGER).await;
            let version = self.controller_client.step_down(BrokerState::Fenced).await;
            self.partitions.view_at(version).await;
        };
        tokio::select! {
            () = hand_over => return,
            () = self.controller_client.lost_for(NO_CONTROLLER_FOR) => {}
            () = sleep(HANDOVER_WITHIN) => {}
        }
        tracing::warn!("no controller has answered, so this broker stops without a handover");
    }
}
