//! A node's broker role: registering, and handing its partitions over.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::storage::Storage;
use crate::base::env::{Env, Tasks};
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::{Broker, BrokerState};
use crate::config::Config;
use crate::partition::PartitionManager;

const HANDOVER_WITHIN: Duration = Duration::from_secs(10);
/// An election takes less. After this there is no majority to hand over to.
const NO_CONTROLLER_FOR: Duration = Duration::from_millis(2500);
/// Clients that still come here meanwhile are told of the new leaders.
const LINGER: Duration = Duration::from_millis(200);

pub(super) struct BrokerRole {
    pub(super) controller_client: Arc<ControllerClient>,
    pub(super) partitions: PartitionManager,
}

impl BrokerRole {
    pub(super) async fn start(
        env: Env,
        config: Arc<Config>,
        controller_client: Arc<ControllerClient>,
        mut broker: Broker,
        storage: Storage,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        broker.directories.clone_from(&storage.ids);
        loop {
            let image = controller_client.image();
            let incomplete = storage.incomplete(&image, &config)?;
            // Every earlier epoch is at most the version that registered it. The directories learn
            // of this one first, so that one which lacks it later must be an old copy.
            broker.epoch = image.version + 1;
            storage.note_version(&image, broker.id, false).await?;
            if controller_client.register(broker.clone(), incomplete).await? {
                // An old copy had to stay recognisable until the controller knew.
                storage.note_version(&image, broker.id, true).await?;
                break;
            }
        }
        let partitions = PartitionManager::start(
            env,
            config,
            storage.dirs,
            controller_client.clone(),
            broker.epoch,
            tasks,
        )
        .await?;
        Ok(Self { controller_client, partitions })
    }

    /// Without a controller this gives up, and the others notice the stop as they would a crash.
    pub(super) async fn hand_over(&self) {
        if self.controller_client.image().brokers.len() == 1 {
            return;
        }
        let hand_over = async {
            self.partitions
                .view_at(self.controller_client.step_down(BrokerState::Stopping).await)
                .await;
            sleep(LINGER).await;
            self.partitions
                .view_at(self.controller_client.step_down(BrokerState::Fenced).await)
                .await;
        };
        tokio::select! {
            () = hand_over => return,
            () = self.controller_client.lost_for(NO_CONTROLLER_FOR) => {}
            () = sleep(HANDOVER_WITHIN) => {}
        }
        tracing::warn!("no controller has answered, so this broker stops without a handover");
    }
}
