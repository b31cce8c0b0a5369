//! Makes the bucket a backup of the cluster, keeps it free of unused objects, and restores from it.
//!
//! Each cluster writes only to a *folder* of its own:
//!
//! ```text
//! FOLDER/objects/NONCE-VERSION.PART   records; `partition/tiering/` writes them
//! FOLDER/snapshots/NUMBER-NONCE       the metadata, which says what the objects hold
//! FOLDER/offsets/BROKER               the offsets of the groups that a broker coordinates
//! FOLDER/abandoned                    two clusters have claimed this folder, so both have left it
//! ```
//!
//! Invariant: an object is deleted only if neither the metadata nor a kept snapshot names it, and the
//! controller would no longer accept it.
//!
//! | File | Holds |
//! |---|---|
//! | `documents` | The stored form of snapshots and offsets |
//! | `snapshots` | Writing a snapshot, and noticing a copy of the cluster |
//! | `sweep` | Deleting unused objects |
//! | `offsets` | Saving and loading the groups' offsets |
//! | `restore` | Listing the backups, and bringing topics back |
//! | `status` | What `klamm storage status` and the metrics show |

mod documents;
mod offsets;
mod restore;
mod snapshots;
mod status;
mod sweep;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::base::env::{Env, Tasks};
use crate::cluster::controller_client::ControllerClient;
use crate::config::{Config, RemoteStorageConfig};
use crate::coordinator::group::Groups;
use crate::coordinator::runtime::Coordinator;
use crate::coordinator::share::ShareStates;
use crate::partition::RemoteLogManager;
use crate::storage::remote::{Bucket, Work};
use offsets::SavedOffsets;
pub(crate) use status::status;
use sweep::Sweeper;

/// This broker's part in the backup.
pub(crate) struct Backups {
    env: Env,
    config: Arc<Config>,
    settings: RemoteStorageConfig,
    controller_client: Arc<ControllerClient>,
    uploads: Arc<RemoteLogManager>,
    bucket: Arc<Bucket>,
    groups: Arc<Coordinator<Groups>>,
    share_states: Arc<Coordinator<ShareStates>>,
    /// The broker has started from `klamm storage restore`, and has written no snapshot since.
    is_restored: AtomicBool,
    saved_offsets: Mutex<Option<SavedOffsets>>,
    /// Held while snapshots are read for a client, since each may be large.
    reading: Mutex<()>,
}

impl Backups {
    /// `None` if the broker has no bucket.
    pub(crate) fn start(
        env: Env,
        config: Arc<Config>,
        (controller_client, uploads): (Arc<ControllerClient>, Option<Arc<RemoteLogManager>>),
        (groups, share_states): (Arc<Coordinator<Groups>>, Arc<Coordinator<ShareStates>>),
        is_restored: bool,
        tasks: &Tasks,
    ) -> Option<Arc<Self>> {
        let uploads = uploads?;
        let backups = Arc::new(Self {
            env,
            settings: config.remote_storage.clone()?,
            config,
            controller_client,
            bucket: uploads.bucket().clone(),
            uploads,
            groups,
            share_states,
            is_restored: is_restored.into(),
            saved_offsets: Mutex::default(),
            reading: Mutex::default(),
        });
        tasks.spawn("the backup to the bucket", backups.clone().run());
        Some(backups)
    }

    async fn run(self: Arc<Self>) -> anyhow::Result<()> {
        let RemoteStorageConfig { task_interval, upload_interval, .. } = self.settings;
        let mut sweeper = Sweeper::default();
        let mut next_sweep = Instant::now();
        loop {
            let began = Instant::now();
            let mut outcome = Ok(());
            // Sweeps count the time until an object goes, so retries of the rest must add none.
            if began >= next_sweep {
                match self.snapshot_and_sweep(&mut sweeper).await {
                    Ok(()) if self.controller_client.image().tiers.folder.is_none() => {}
                    Ok(()) => next_sweep = began + upload_interval,
                    Err(error) => outcome = Err(error),
                }
            }
            let outcome = outcome.and(self.save_offsets().await);
            let retry = (Instant::now() + task_interval).min(began + upload_interval);
            let next = if outcome.is_ok() && next_sweep > began { next_sweep } else { retry };
            self.bucket.report(Work::Backup, outcome.err().map(|error| format!("{error:#}")));
            sleep_until(next).await;
        }
    }

    /// One broker does this for the cluster. Two may do so for a while, which does no harm.
    async fn snapshot_and_sweep(&self, sweeper: &mut Sweeper) -> anyhow::Result<()> {
        let image = self.controller_client.image();
        let chosen = image.live_brokers().find(|broker| broker.has_remote_storage);
        if chosen.is_none_or(|broker| broker.id != self.config.node_id) || image.level < 2 {
            *sweeper = Sweeper::default();
            return Ok(());
        }
        let outcome = sweeper.run(self).await;
        // In a new cluster several brokers may take themselves for the first, and one of them wins.
        let has_lost_race =
            image.tiers.folder.is_none() && self.controller_client.image().tiers.folder.is_some();
        if has_lost_race { Ok(()) } else { outcome }
    }

    /// Uploads what this broker's partitions and groups have now.
    pub(crate) async fn upload_now(&self) -> anyhow::Result<()> {
        self.uploads.upload_all().await?;
        self.save_offsets().await
    }

    pub(crate) async fn snapshot_now(&self, only_if_none: bool) -> anyhow::Result<()> {
        let folder = || self.controller_client.image().tiers.folder.as_ref().map(|it| it.folder());
        let known = folder();
        if let Some(folder) = known.filter(|_| only_if_none)
            && !self.list_snapshots(folder).await?.is_empty()
        {
            return Ok(());
        }
        match self.write_snapshot(0).await {
            // The background task has given the cluster its folder meanwhile.
            Err(_) if folder() != known => self.write_snapshot(0).await.map(drop),
            outcome => outcome.map(drop),
        }
    }
}
