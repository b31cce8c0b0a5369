//! Opens a node's data directories, after checking that they and the metadata belong together.
//!
//! The checks matter because logs that the metadata does not know are deleted, and partitions that
//! no directory holds are created empty.

mod raft_store;
mod registration;

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use tokio::time::timeout;

use super::damage;
use crate::base::env::Env;
use crate::base::metrics::Metrics;
use crate::base::types::{ClusterId, DirectoryId};
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::Image;
use crate::cluster::quorum::recovery::generation;
use crate::config::Config;
use crate::storage::store::{Disk, is_damage};
use crate::storage::{DirectoryIdentity, LockedDirectory, LogDir};

/// The locked directories. The one with the metadata comes first.
pub(super) struct LockedDirectories {
    env: Env,
    disk: Arc<dyn Disk>,
    config: Arc<Config>,
    directories: Vec<LockedDirectory>,
}

/// The open directories, and their ids.
pub(super) struct Storage {
    env: Env,
    pub(super) dirs: Vec<Arc<LogDir>>,
    pub(super) ids: Vec<DirectoryId>,
}

impl LockedDirectories {
    pub(super) async fn take(
        env: Env,
        disk: Arc<dyn Disk>,
        config: Arc<Config>,
    ) -> anyhow::Result<Self> {
        let mut directories = Vec::new();
        for path in &config.log_dirs {
            let (disk, path, node) = (disk.clone(), path.clone(), config.node_id);
            directories.push(env.blocking(move || LockedDirectory::take(disk, &path, node)).await?);
        }
        directories.sort_by_key(|locked| !locked.holds_metadata());
        if let Some(used) = directories.iter().find(|locked| locked.identity.is_some()) {
            ensure!(
                directories[0].holds_metadata() || !config.cluster.is_controller,
                "data directory {} is in use, but the one with its metadata is empty or missing from log.dirs \
                 and metadata.log.dir; \
                 a node that was only a broker cannot become a controller",
                used.path.display()
            );
        }
        if let Some(wanted) = config.metadata_dir.as_ref().filter(|_| config.cluster.is_controller)
        {
            let actual = &directories[0].path;
            ensure!(
                actual == wanted,
                "the metadata is in {0}, and cannot move to {1}; set metadata.log.dir={0}",
                actual.display(),
                wanted.display()
            );
        }
        Ok(Self { env, disk, config, directories })
    }

    /// `None` if all directories are new.
    pub(super) fn cluster(&self) -> Option<ClusterId> {
        self.directories.iter().find_map(|locked| Some(locked.identity?.cluster))
    }

    pub(super) async fn open(
        self,
        controller_client: &ControllerClient,
        metrics: &Metrics,
    ) -> anyhow::Result<Storage> {
        // The first image comes from a confirmed controller, so it has every committed change.
        let image = controller_client.image_at(0).await;
        let cluster = image.cluster.context("the metadata has no cluster id")?;
        self.check_cluster(cluster)?;
        self.check_given_cluster_id(cluster)?;

        let identify = |(locked, place): (&LockedDirectory, usize)| {
            let node = self.config.node_id;
            let directory = DirectoryId(self.env.random_id());
            let holds_metadata = place == 0 && self.config.cluster.is_controller;
            locked.identity.unwrap_or(DirectoryIdentity {
                cluster,
                node,
                directory,
                holds_metadata,
            })
        };
        let identities: Vec<_> = self.directories.iter().zip(0..).map(identify).collect();
        let mut opened = vec![None; self.directories.len()];
        // A damaged directory is replaced only once other brokers lead its partitions. They may all
        // have restarted for damage of their own, and then none would ever lead. So after a while,
        // open the damaged directory anyway, and serve what can be read.
        let mut damaged =
            self.open_dirs(&identities, &mut opened, false, controller_client, metrics).await?;
        let sound: Vec<_> = opened.iter().flatten().cloned().collect();
        let others_lead =
            damage::wait_for_other_leaders(&self.config, controller_client, &damaged, &sound);
        if let Ok(outcome) =
            timeout(3 * damage::time_to_confirm_leaders(&self.config), others_lead).await
        {
            outcome?;
        } else {
            damaged =
                self.open_dirs(&identities, &mut opened, true, controller_client, metrics).await?;
            let usable: Vec<_> = opened.iter().flatten().cloned().collect();
            damage::wait_for_other_leaders(&self.config, controller_client, &damaged, &usable)
                .await?;
        }
        for (locked, cause) in damaged {
            damage::set_aside(&self.env, locked, &cause).await?;
        }

        let mut dirs = Vec::new();
        for ((locked, &identity), dir) in self.directories.iter().zip(&identities).zip(opened) {
            let dir = match dir {
                Some(dir) => dir,
                None => (self.open_dir(locked, identity, false, controller_client, metrics).await)
                    .map_err(|error| explain(&locked.path, error))?,
            };
            ensure!(
                dir.metadata_version() <= image.version || self.config.accept_loss,
                "the metadata is older than data directory {}; restore both from one backup, \
                 or set log.recovery.accept.loss=true to delete the topics that the metadata lacks",
                locked.path.display()
            );
            self.check_recovered_metadata(&dir, &image)?;
            dirs.push(dir);
        }
        let ids = identities.iter().map(|identity| identity.directory).collect();
        Ok(Storage { env: self.env, dirs, ids })
    }

    /// Opens the directories that are still `None` in `opened`. Returns the directories that are
    /// damaged, each with the cause.
    async fn open_dirs(
        &self,
        identities: &[DirectoryIdentity],
        opened: &mut [Option<Arc<LogDir>>],
        despite_noted_damage: bool,
        controller_client: &ControllerClient,
        metrics: &Metrics,
    ) -> anyhow::Result<Vec<(LockedDirectory, String)>> {
        let mut damaged = Vec::new();
        for ((locked, &identity), dir) in self.directories.iter().zip(identities).zip(opened) {
            if dir.is_some() {
                continue;
            }
            match self
                .open_dir(locked, identity, despite_noted_damage, controller_client, metrics)
                .await
            {
                Ok(open) => *dir = Some(open),
                Err(error) if is_damage(&error) && locked.identity.is_some() => {
                    damaged.push((locked.clone(), error.to_string()));
                }
                Err(error) => return Err(explain(&locked.path, error)),
            }
        }
        Ok(damaged)
    }

    async fn open_dir(
        &self,
        locked: &LockedDirectory,
        identity: DirectoryIdentity,
        despite_noted_damage: bool,
        controller_client: &ControllerClient,
        metrics: &Metrics,
    ) -> io::Result<Arc<LogDir>> {
        let env = self.env.clone();
        let locked = locked.clone();
        let metrics = metrics.clone();
        let config = self.config.clone();
        let clock = controller_client.clock().clone();
        let open = move || {
            damage::open_or_rebuild(&locked, despite_noted_damage, || {
                let settings = (&*config).into();
                LogDir::open(
                    env.clone(),
                    clock.clone(),
                    locked.clone(),
                    identity,
                    settings,
                    &metrics,
                )
            })
        };
        self.env.blocking(open).await
    }

    /// The voter that a quorum was recovered from may have missed the newest topics and moves.
    fn check_recovered_metadata(&self, dir: &Arc<LogDir>, image: &Image) -> anyhow::Result<()> {
        if self.config.accept_loss
            || generation(dir.metadata_version()) == generation(image.version)
        {
            return Ok(());
        }
        for log in dir.logs().iter().filter(|log| log.head_offset() > log.log_start_offset()) {
            let id = log.partition();
            let own = self.config.node_id;
            ensure!(
                image.partition(id).is_some_and(|state| state.replicas.contains(&own)),
                "data directory {} has records of partition {id}, which the recovered quorum does not give to \
                 this broker; save them with `klamm storage dump`, then set log.recovery.accept.loss=true to delete them",
                dir.path().display()
            );
        }
        Ok(())
    }

    /// Directories that are in use keep their cluster, which may have been formed without the setting.
    fn check_given_cluster_id(&self, actual: ClusterId) -> anyhow::Result<()> {
        let Some(given) = self.config.cluster.given_id.filter(|&given| given != actual) else {
            return Ok(());
        };
        let mismatch = format!(
            "cluster.id (or CLUSTER_ID) is {given}, but the controllers' cluster has the id \
             {actual}; set it to that, or name other controllers"
        );
        ensure!(self.cluster().is_some(), mismatch);
        tracing::warn!("{mismatch}");
        Ok(())
    }

    fn check_cluster(&self, ours: ClusterId) -> anyhow::Result<()> {
        let used = || {
            self.directories
                .iter()
                .filter_map(|locked| Some((locked.path.display(), locked.identity?)))
        };
        if let Some((path, DirectoryIdentity { cluster, .. })) =
            used().find(|(_, identity)| identity.cluster != ours)
        {
            bail!(
                "data directory {path} belongs to cluster {cluster}, but the metadata is of cluster {ours}"
            );
        }
        Ok(())
    }
}

impl Storage {
    /// Returns the directories for partitions, and then the one that is only for the metadata, if
    /// there is one.
    pub(super) fn split_off_metadata_dir(mut self, config: &Config) -> (Self, Self) {
        let count = config.log_dirs.len() - config.data_dirs().len();
        let (dirs, ids) = (self.dirs.split_off(count), self.ids.split_off(count));
        (Self { env: self.env.clone(), dirs, ids }, self)
    }
}

fn explain(path: &Path, error: io::Error) -> anyhow::Error {
    let advice = if is_damage(&error) {
        "; restore it from a backup, or copy it and set log.recovery.accept.loss=true to drop what follows the damage"
    } else {
        ""
    };
    anyhow!("cannot open {}: {error}{advice}", path.display())
}
