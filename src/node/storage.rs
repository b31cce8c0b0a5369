//! Opens a node's data directories, after checking that they and the metadata belong together.
//!
//! The checks matter because logs that the metadata does not know are deleted, and partitions that
//! no directory holds are created empty.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};

use super::damage;
use crate::config::Config;
use crate::env::{Env, Tasks};
use crate::link::Link;
use crate::log::{Claim, Identity, LogDir};
use crate::metadata::{Broker, Image};
use crate::metrics::Metrics;
use crate::quorum::{self, Quorum};
use crate::store::{Disk, StoreOptions, is_damage};
use crate::types::{BrokerId, ClusterId, DirectoryId, PartitionId};

/// The locked directories. The one with the metadata comes first.
pub(super) struct Claims {
    env: Env,
    disk: Arc<dyn Disk>,
    config: Arc<Config>,
    claims: Vec<Claim>,
}

/// The open directories, and their ids.
pub(super) struct Storage {
    pub(super) dirs: Vec<Arc<LogDir>>,
    pub(super) ids: Vec<DirectoryId>,
}

impl Claims {
    pub(super) async fn take(
        env: Env,
        disk: Arc<dyn Disk>,
        config: Arc<Config>,
    ) -> anyhow::Result<Self> {
        let mut claims = Vec::new();
        for path in &config.log_dirs {
            let (disk, path, node) = (disk.clone(), path.clone(), config.node_id);
            claims.push(env.blocking(move || Claim::take(disk, &path, node)).await?);
        }
        let holds_metadata =
            |claim: &Claim| claim.identity.is_some_and(|identity| identity.holds_metadata);
        claims.sort_by_key(|claim| !holds_metadata(claim));
        if let Some(used) = claims.iter().find(|claim| claim.identity.is_some()) {
            ensure!(
                holds_metadata(&claims[0]) || !config.cluster.is_controller,
                "data directory {} is in use, but the one with its metadata is empty or missing from log.dirs; \
                 a node that was only a broker cannot become a controller",
                used.path.display()
            );
        }
        Ok(Self { env, disk, config, claims })
    }

    /// `None` if all directories are new.
    pub(super) fn cluster(&self) -> Option<ClusterId> {
        self.claims.iter().find_map(|claim| Some(claim.identity?.cluster))
    }

    pub(super) async fn start_quorum(&self, tasks: &Tasks) -> anyhow::Result<Arc<Quorum>> {
        let (disk, home) = (self.disk.clone(), &self.claims[0]);
        let (path, create) = (home.path.join("raft"), home.identity.is_none());
        let options = StoreOptions {
            families: quorum::FAMILIES,
            create,
            accept_loss: self.config.accept_loss,
        };
        let failed = format!("cannot open the metadata in {}", path.display());
        let voters = self.config.cluster.seeds.len();
        let open = move || {
            damage::open_raft_store(&*disk, &path, options, voters)
                .map_err(|error| explain(&path, error))
        };
        let store = self.env.blocking(open).await?;
        Quorum::start(self.env.clone(), self.config.clone(), store, tasks).await.context(failed)
    }

    pub(super) async fn open(self, link: &Link, metrics: &Metrics) -> anyhow::Result<Storage> {
        // It holds all that was ever committed.
        let image = link.image_at(0).await;
        let cluster = image.cluster.context("the metadata has no cluster id")?;
        self.check_cluster(cluster)?;

        let identify = |(claim, place): (&Claim, usize)| {
            let (node, directory) = (self.config.node_id, DirectoryId(self.env.random_id()));
            let holds_metadata = place == 0 && self.config.cluster.is_controller;
            claim.identity.unwrap_or(Identity { cluster, node, directory, holds_metadata })
        };
        let identities: Vec<_> = self.claims.iter().zip(0..).map(identify).collect();
        let (mut opened, mut damaged) = (Vec::new(), Vec::new());
        for (claim, &identity) in self.claims.iter().zip(&identities) {
            opened.push(match self.open_dir(claim, identity, metrics).await {
                Err(error) if is_damage(&error) && claim.identity.is_some() => {
                    damaged.push((claim.clone(), error.to_string()));
                    None
                }
                dir => Some(dir.map_err(|error| explain(&claim.path, error))?),
            });
        }
        let sound: Vec<_> = opened.iter().flatten().cloned().collect();
        damage::discard(&self.env, &self.config, link, &damaged, &sound).await?;

        let mut dirs = Vec::new();
        for ((claim, &identity), dir) in self.claims.iter().zip(&identities).zip(opened) {
            let dir = match dir {
                Some(dir) => dir,
                None => (self.open_dir(claim, identity, metrics).await)
                    .map_err(|error| explain(&claim.path, error))?,
            };
            ensure!(
                dir.metadata_version() <= image.version || self.config.accept_loss,
                "the metadata is older than data directory {}; restore both from one backup, \
                 or set log.recovery.accept.loss=true to delete the topics that the metadata lacks",
                claim.path.display()
            );
            dirs.push(dir);
        }
        Ok(Storage { dirs, ids: identities.iter().map(|identity| identity.directory).collect() })
    }

    async fn open_dir(
        &self,
        claim: &Claim,
        identity: Identity,
        metrics: &Metrics,
    ) -> io::Result<Arc<LogDir>> {
        let (env, claim, metrics) = (self.env.clone(), claim.clone(), metrics.clone());
        let settings = (&*self.config).into();
        let open = move || match claim.noted_damage() {
            Some(cause) => Err(io::Error::new(io::ErrorKind::InvalidData, cause)),
            None => LogDir::open(env, claim, identity, settings, &metrics),
        };
        self.env.blocking(open).await
    }

    fn check_cluster(&self, ours: ClusterId) -> anyhow::Result<()> {
        let used =
            || self.claims.iter().filter_map(|claim| Some((claim.path.display(), claim.identity?)));
        if let Some((path, Identity { cluster, .. })) =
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
    /// The partitions of which this broker may lack records that it once had.
    pub(super) fn lossy(&self, image: &Image, config: &Config) -> anyhow::Result<Vec<PartitionId>> {
        let own = config.node_id;
        let registered = image.brokers.get(&own);
        let missing_dir = registered
            .and_then(|broker| broker.directories.iter().find(|id| !self.ids.contains(id)));
        let (mut is_whole, mut is_intact) =
            (missing_dir.is_none() && !config.accept_loss, BTreeMap::new());
        for (dir, id) in self.dirs.iter().zip(&self.ids) {
            let is_old_copy = is_old_copy(dir, id, registered);
            is_whole &= !is_old_copy;
            let is_sound = !is_old_copy && !config.accept_loss;
            for log in dir.logs() {
                *is_intact.entry(log.partition()).or_insert(true) &=
                    is_sound && !log.is_marked_unsynced() && !log.has_holes();
            }
        }

        let mut lossy = Vec::new();
        for (id, state) in image.partitions().filter(|(_, state)| state.replicas.contains(&own)) {
            if let Some(dir) =
                missing_dir.filter(|_| !is_intact.contains_key(&id) && state.replicas == [own])
            {
                ensure!(
                    config.accept_loss,
                    "the data directory with the id {dir} is empty or missing from log.dirs, and no other broker has topic {}; \
                     bring it back, or set log.recovery.accept.loss=true to start with its partitions empty",
                    image.topics[&id.topic].name
                );
            }
            // A log that is missing from whole directories was never created, and so never held anything.
            if !is_intact.get(&id).copied().unwrap_or(is_whole) {
                lossy.push(id);
            }
        }
        Ok(lossy)
    }

    /// Notes the version of `image` in some directories: with `in_old_copies` in those that it shows
    /// to be old copies, and without in all the others.
    pub(super) async fn note_version(
        &self,
        image: &Image,
        own: BrokerId,
        in_old_copies: bool,
    ) -> anyhow::Result<()> {
        for (dir, id) in self.dirs.iter().zip(&self.ids) {
            if is_old_copy(dir, id, image.brokers.get(&own)) == in_old_copies {
                dir.create(Vec::new(), image.version)
                    .await
                    .with_context(|| format!("cannot write to {}", dir.path().display()))?;
            }
        }
        Ok(())
    }
}

/// Whether the broker has run on this directory since it was copied.
fn is_old_copy(dir: &LogDir, id: &DirectoryId, registered: Option<&Broker>) -> bool {
    registered.is_some_and(|broker| {
        broker.directories.contains(id) && dir.metadata_version() + 1 < broker.epoch
    })
}

fn explain(path: &Path, error: io::Error) -> anyhow::Error {
    let advice = if is_damage(&error) {
        "; restore it from a backup, or copy it and set log.recovery.accept.loss=true to drop what follows the damage"
    } else {
        ""
    };
    anyhow!("cannot open {}: {error}{advice}", path.display())
}
