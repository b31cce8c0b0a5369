//! Opens a controller's Raft store, or replaces one that is damaged or comes from a backup.
//!
//! Invariant: a voter never goes on under a Raft id whose votes it may have forgotten, and its
//! store is replaced only while the other voters have a leader.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::time::timeout;

use super::{LockedDirectories, explain};
use crate::base::env::{Env, Tasks};
use crate::base::types::ClusterId;
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::quorum::{self, Quorum};
use crate::config::Config;
use crate::storage::store::{Disk, Store, StoreOptions, is_damage};

/// How long a restored voter looks for a leader: enough for a slow connection and an election.
const LOOK_FOR_LEADER: Duration = Duration::from_secs(5);
/// With fewer voters than this, the others are no majority without this one.
const VOTERS_TO_REPLACE_ONE: usize = 3;

impl LockedDirectories {
    pub(in crate::node) async fn start_quorum(&self, tasks: &Tasks) -> anyhow::Result<Arc<Quorum>> {
        let path = self.directories[0].path.join("raft");
        let store = if self.config.cluster.bootstrap_controllers.len() >= VOTERS_TO_REPLACE_ONE {
            self.open_or_replace_raft_store(&path).await
        } else {
            self.open_raft_store(&path, self.config.accept_loss).await
        };
        let store = store.map_err(|error| explain(&path, error))?;
        let quorum = Quorum::start(self.env.clone(), self.config.clone(), store, tasks).await;
        quorum.with_context(|| format!("cannot open the metadata in {}", path.display()))
    }

    async fn open_raft_store(&self, path: &Path, accept_loss: bool) -> io::Result<Arc<dyn Store>> {
        let create = self.directories[0].identity.is_none();
        let options =
            StoreOptions { families: quorum::FAMILIES, create, accept_loss, has_wal: true };
        let (disk, path) = (self.disk.clone(), path.to_owned());
        self.env.blocking(move || disk.open_store(&path, options)).await
    }

    /// No loss is accepted here: a voter that has forgotten anything must join under a new Raft id.
    async fn open_or_replace_raft_store(&self, path: &Path) -> io::Result<Arc<dyn Store>> {
        let others_have_leader =
            |within| other_voters_have_leader(&self.env, &self.config, self.cluster(), within);
        // A backup lacks the votes that this voter has cast since.
        if self.directories[0].is_restored {
            if others_have_leader(LOOK_FOR_LEADER).await {
                return self.replace_raft_store(path, "restored").await;
            }
            tracing::warn!(
                "no other voter leads, so the whole quorum is taken to be restored, and the backup's metadata is used"
            );
        }
        let verified = match self.open_raft_store(path, false).await {
            Ok(store) => self.env.blocking(move || store.verify().map(|()| store)).await,
            failed => failed,
        };
        match verified {
            Err(error) if is_damage(&error) || error.kind() == io::ErrorKind::NotFound => {
                tracing::error!(
                    path = %path.display(),
                    %error,
                    "the metadata is damaged or missing; waiting to copy it from the other voters. \
                     If they are no majority, see `klamm storage recover-quorum --help`"
                );
            }
            verified => return verified,
        }
        others_have_leader(Duration::MAX).await;
        self.replace_raft_store(path, "damaged").await
    }

    async fn replace_raft_store(
        &self,
        path: &Path,
        kept_as_extension: &'static str,
    ) -> io::Result<Arc<dyn Store>> {
        let (disk, old) = (self.disk.clone(), path.to_owned());
        let replace = move || replace_raft_store(&*disk, &old, kept_as_extension);
        let kept_as = self.env.blocking(replace).await?.map(|path| path.display().to_string());
        tracing::warn!(kept_as, "joining the other voters anew, to copy the metadata from them");
        self.open_raft_store(path, false).await
    }
}

/// Whether the other voters have a leader within that time, and so hold all metadata that was ever
/// committed.
async fn other_voters_have_leader(
    env: &Env,
    config: &Arc<Config>,
    home: Option<ClusterId>,
    within: Duration,
) -> bool {
    let tasks = Tasks::default();
    let controller_client =
        ControllerClient::start(env.clone(), config.clone(), None, home, &tasks);
    let has_answered = timeout(within, controller_client.image_at(0)).await.is_ok();
    tasks.stop().await;
    has_answered
}

/// Puts an empty Raft store in place of the one at `path`. Returns where that is kept, if there was
/// one.
fn replace_raft_store(
    disk: &dyn Disk,
    path: &Path,
    kept_as_extension: &str,
) -> io::Result<Option<PathBuf>> {
    let new = path.with_extension("new");
    disk.remove_dir(&new)?;
    let options = StoreOptions {
        families: quorum::FAMILIES,
        create: true,
        accept_loss: false,
        has_wal: true,
    };
    disk.open_store(&new, options)?;
    let mut kept_as = None;
    if disk.list(path).is_ok() {
        let aside = disk.unused_name(&path.with_extension(kept_as_extension));
        disk.rename(path, &aside)?;
        kept_as = Some(aside);
    }
    disk.rename(&new, path)?;
    Ok(kept_as)
}
