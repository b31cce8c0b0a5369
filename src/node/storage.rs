//! Opens a node's data directories, after checking that they and the metadata belong together.
//!
//! The checks matter because logs that the metadata does not know are deleted, and partitions that
//! no directory holds are created empty.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use tokio::time::timeout;

use super::damage;
use crate::base::env::{Env, Tasks};
use crate::base::metrics::Metrics;
use crate::base::types::{BrokerId, ClusterId, DirectoryId, PartitionId};
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::{Broker, Image};
use crate::cluster::quorum::recovery::generation;
use crate::cluster::quorum::{self, Quorum};
use crate::config::Config;
use crate::storage::store::{Disk, Store, StoreOptions, is_damage};
use crate::storage::{DirectoryIdentity, LockedDirectory, LogDir};

/// Long enough for a slow connection and an election.
const LOOK_FOR_LEADER: Duration = Duration::from_secs(5);

/// The locked directories. The one with the metadata comes first.
pub(super) struct Claims {
    env: Env,
    disk: Arc<dyn Disk>,
    config: Arc<Config>,
    claims: Vec<LockedDirectory>,
}

/// The open directories, and their ids.
pub(super) struct Storage {
    env: Env,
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
            claims.push(env.blocking(move || LockedDirectory::take(disk, &path, node)).await?);
        }
        claims.sort_by_key(|claim| !claim.holds_metadata());
        if let Some(used) = claims.iter().find(|claim| claim.identity.is_some()) {
            ensure!(
                claims[0].holds_metadata() || !config.cluster.is_controller,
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
        let path = self.claims[0].path.join("raft");
        let store =
            if self.config.cluster.bootstrap_controllers.len() >= damage::VOTERS_TO_REPLACE_ONE {
                self.open_or_replace_raft_store(&path).await
            } else {
                self.open_raft_store(&path, self.config.accept_loss).await
            };
        let store = store.map_err(|error| explain(&path, error))?;
        let quorum = Quorum::start(self.env.clone(), self.config.clone(), store, tasks).await;
        quorum.with_context(|| format!("cannot open the metadata in {}", path.display()))
    }

    async fn open_raft_store(&self, path: &Path, accept_loss: bool) -> io::Result<Arc<dyn Store>> {
        let create = self.claims[0].identity.is_none();
        let options = StoreOptions { families: quorum::FAMILIES, create, accept_loss };
        let (disk, path) = (self.disk.clone(), path.to_owned());
        self.env.blocking(move || disk.open_store(&path, options)).await
    }

    /// No loss is accepted here: a voter that has forgotten anything must join under a new Raft id.
    async fn open_or_replace_raft_store(&self, path: &Path) -> io::Result<Arc<dyn Store>> {
        let others_have_leader = |within| {
            damage::other_voters_have_leader(&self.env, &self.config, self.cluster(), within)
        };
        // A backup lacks the votes that this voter has cast since.
        if self.claims[0].is_restored {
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
        let replace = move || damage::replace_raft_store(&*disk, &old, kept_as_extension);
        let kept_as = self.env.blocking(replace).await?.map(|path| path.display().to_string());
        tracing::warn!(kept_as, "joining the other voters anew, to copy the metadata from them");
        self.open_raft_store(path, false).await
    }

    pub(super) async fn open(
        self,
        controller_client: &ControllerClient,
        metrics: &Metrics,
    ) -> anyhow::Result<Storage> {
        // It holds all that was ever committed.
        let image = controller_client.image_at(0).await;
        let cluster = image.cluster.context("the metadata has no cluster id")?;
        self.check_cluster(cluster)?;

        let identify = |(claim, place): (&LockedDirectory, usize)| {
            let (node, directory) = (self.config.node_id, DirectoryId(self.env.random_id()));
            let holds_metadata = place == 0 && self.config.cluster.is_controller;
            claim.identity.unwrap_or(DirectoryIdentity { cluster, node, directory, holds_metadata })
        };
        let identities: Vec<_> = self.claims.iter().zip(0..).map(identify).collect();
        let mut opened = vec![None; self.claims.len()];
        // After a restart for damage that a read has met, the store can still be opened. That is the
        // way out if the other replicas have restarted for the same reason.
        let mut damaged =
            self.open_dirs(&identities, &mut opened, false, controller_client, metrics).await?;
        let sound: Vec<_> = opened.iter().flatten().cloned().collect();
        let others_lead =
            damage::wait_for_other_leaders(&self.config, controller_client, &damaged, &sound);
        if let Ok(outcome) = timeout(3 * damage::proof_of_life(&self.config), others_lead).await {
            outcome?;
        } else {
            damaged =
                self.open_dirs(&identities, &mut opened, true, controller_client, metrics).await?;
            let usable: Vec<_> = opened.iter().flatten().cloned().collect();
            damage::wait_for_other_leaders(&self.config, controller_client, &damaged, &usable)
                .await?;
        }
        for (claim, cause) in damaged {
            damage::set_aside(&self.env, claim, &cause).await?;
        }

        let mut dirs = Vec::new();
        for ((claim, &identity), dir) in self.claims.iter().zip(&identities).zip(opened) {
            let dir = match dir {
                Some(dir) => dir,
                None => (self.open_dir(claim, identity, false, controller_client, metrics).await)
                    .map_err(|error| explain(&claim.path, error))?,
            };
            ensure!(
                dir.metadata_version() <= image.version || self.config.accept_loss,
                "the metadata is older than data directory {}; restore both from one backup, \
                 or set log.recovery.accept.loss=true to delete the topics that the metadata lacks",
                claim.path.display()
            );
            self.check_recovered_metadata(&dir, &image)?;
            dirs.push(dir);
        }
        let ids = identities.iter().map(|identity| identity.directory).collect();
        Ok(Storage { env: self.env, dirs, ids })
    }

    /// Fills the gaps in `opened`. Returns the directories that are damaged, each with the cause.
    async fn open_dirs(
        &self,
        identities: &[DirectoryIdentity],
        opened: &mut [Option<Arc<LogDir>>],
        despite_noted_damage: bool,
        controller_client: &ControllerClient,
        metrics: &Metrics,
    ) -> anyhow::Result<Vec<(LockedDirectory, String)>> {
        let mut damaged = Vec::new();
        for ((claim, &identity), dir) in self.claims.iter().zip(identities).zip(opened) {
            if dir.is_some() {
                continue;
            }
            match self
                .open_dir(claim, identity, despite_noted_damage, controller_client, metrics)
                .await
            {
                Ok(open) => *dir = Some(open),
                Err(error) if is_damage(&error) && claim.identity.is_some() => {
                    damaged.push((claim.clone(), error.to_string()));
                }
                Err(error) => return Err(explain(&claim.path, error)),
            }
        }
        Ok(damaged)
    }

    async fn open_dir(
        &self,
        claim: &LockedDirectory,
        identity: DirectoryIdentity,
        despite_noted_damage: bool,
        controller_client: &ControllerClient,
        metrics: &Metrics,
    ) -> io::Result<Arc<LogDir>> {
        let (env, claim, metrics) = (self.env.clone(), claim.clone(), metrics.clone());
        let settings = (&*self.config).into();
        let clock = controller_client.clock().clone();
        let open = move || match claim.noted_damage() {
            None => LogDir::open(env, clock, claim, identity, settings, &metrics),
            Some(cause) if despite_noted_damage => {
                let dir = LogDir::open(env, clock, claim, identity, settings, &metrics)?;
                dir.note_damage(cause);
                Ok(dir)
            }
            Some(cause) => Err(io::Error::new(io::ErrorKind::InvalidData, cause)),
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
        for log in dir.logs().iter().filter(|log| log.log_end_offset() > log.log_start_offset()) {
            let (id, own) = (log.partition(), self.config.node_id);
            ensure!(
                image.partition(id).is_some_and(|state| state.replicas.contains(&own)),
                "data directory {} has records of partition {id}, which the recovered quorum does not give to \
                 this broker; save them with `klamm storage dump`, then set log.recovery.accept.loss=true to delete them",
                dir.path().display()
            );
        }
        Ok(())
    }

    fn check_cluster(&self, ours: ClusterId) -> anyhow::Result<()> {
        let used =
            || self.claims.iter().filter_map(|claim| Some((claim.path.display(), claim.identity?)));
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
    /// The partitions of which this broker may lack records that it once had.
    pub(super) fn incomplete(
        &self,
        image: &Image,
        config: &Config,
    ) -> anyhow::Result<Vec<PartitionId>> {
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

        let mut incomplete = Vec::new();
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
                incomplete.push(id);
            }
        }
        Ok(incomplete)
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
        if in_old_copies {
            self.forget_restore().await?;
        }
        Ok(())
    }

    /// For when the cluster knows all that a restore may have set back.
    pub(super) async fn forget_restore(&self) -> anyhow::Result<()> {
        for dir in self.dirs.iter().filter(|dir| dir.claim().is_restored) {
            let claim = dir.claim().clone();
            let forgotten = self.env.blocking(move || claim.forget_restore()).await;
            forgotten.with_context(|| format!("cannot write to {}", dir.path().display()))?;
        }
        Ok(())
    }
}

/// Whether the broker has run, or may have run, on this directory since it was copied.
fn is_old_copy(dir: &LogDir, id: &DirectoryId, registered: Option<&Broker>) -> bool {
    dir.claim().is_restored
        || registered.is_some_and(|broker| {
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
