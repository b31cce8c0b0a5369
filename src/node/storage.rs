//! Opens a node's data directories, after checking that they and the metadata belong together.
//!
//! The checks matter because logs that the metadata does not know are deleted, and partitions that
//! no directory holds are created empty.

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};

use crate::config::Config;
use crate::env::{Env, Tasks};
use crate::log::{Claim, Identity, LogDir};
use crate::metadata::Image;
use crate::metrics::Metrics;
use crate::quorum::{self, Quorum};
use crate::store::{Disk, StoreOptions};
use crate::types::{ClusterId, DirectoryId};

/// The locked directories. The one with the metadata comes first.
pub(super) struct Claims {
    env: Env,
    disk: Arc<dyn Disk>,
    config: Arc<Config>,
    claims: Vec<Claim>,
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
                holds_metadata(&claims[0]),
                "data directory {} is in use, but the one with its metadata is empty or missing from log.dirs",
                used.path.display()
            );
        }
        Ok(Self { env, disk, config, claims })
    }

    pub(super) async fn start_quorum(&self, tasks: &Tasks) -> anyhow::Result<Quorum> {
        let (disk, home) = (self.disk.clone(), &self.claims[0]);
        let (path, create) = (home.path.join("raft"), home.identity.is_none());
        let options = StoreOptions {
            families: quorum::FAMILIES,
            create,
            accept_loss: self.config.accept_loss,
        };
        let failed = format!("cannot open the metadata in {}", path.display());
        let store = self
            .env
            .blocking(move || {
                disk.open_store(&path, options).map_err(|error| explain(&path, error))
            })
            .await?;
        Quorum::start(self.env.clone(), store, self.config.node_id, tasks).await.context(failed)
    }

    pub(super) async fn open(
        self,
        quorum: &Quorum,
        metrics: &Metrics,
    ) -> anyhow::Result<(Vec<Arc<LogDir>>, Vec<DirectoryId>)> {
        self.check_against(&quorum.image())?;
        let proposed = ClusterId(self.env.random_id());
        let cluster = quorum.propose(|draft| draft.form_cluster(proposed)).await?;

        let (mut dirs, mut ids) = (Vec::new(), Vec::new());
        for claim in self.claims {
            let (node, directory) = (self.config.node_id, DirectoryId(self.env.random_id()));
            let identity = claim.identity.unwrap_or(Identity {
                cluster,
                node,
                directory,
                holds_metadata: dirs.is_empty(),
            });
            let (env, settings, metrics, path) =
                (self.env.clone(), (&*self.config).into(), metrics.clone(), claim.path.clone());
            let opened = self
                .env
                .blocking(move || LogDir::open(env, claim, identity, settings, &metrics))
                .await;
            let dir = opened.map_err(|error| explain(&path, error))?;
            check_metadata_is_current(&dir, quorum.image().version, self.config.accept_loss)
                .await?;
            dirs.push(dir);
            ids.push(identity.directory);
        }
        Ok((dirs, ids))
    }

    fn check_against(&self, image: &Image) -> anyhow::Result<()> {
        let used =
            || self.claims.iter().filter_map(|claim| Some((claim.path.display(), claim.identity?)));
        if let Some((path, Identity { cluster, .. })) =
            used().find(|(_, identity)| image.cluster != Some(identity.cluster))
        {
            let ours =
                image.cluster.map_or("is empty".to_owned(), |ours| format!("is of cluster {ours}"));
            bail!("data directory {path} belongs to cluster {cluster}, but the metadata {ours}");
        }
        let registered = image
            .brokers
            .get(&self.config.node_id)
            .into_iter()
            .flat_map(|broker| &broker.directories);
        for id in registered.filter(|&&id| used().all(|(_, identity)| identity.directory != id)) {
            ensure!(
                self.config.accept_loss,
                "the data directory with the id {id} is empty or missing from log.dirs; bring it back, \
                 or set log.recovery.accept.loss=true to start with its partitions empty"
            );
        }
        Ok(())
    }
}

/// Metadata that was restored from an older backup lacks the topics created since.
async fn check_metadata_is_current(
    dir: &Arc<LogDir>,
    version: u64,
    accept_loss: bool,
) -> anyhow::Result<()> {
    if dir.metadata_version() > version {
        ensure!(
            accept_loss,
            "the metadata is older than data directory {}; restore both from one backup, \
             or set log.recovery.accept.loss=true to delete the topics that the metadata lacks",
            dir.path().display()
        );
        dir.create(Vec::new(), version).await?;
    }
    Ok(())
}

fn explain(path: &Path, error: io::Error) -> anyhow::Error {
    let advice = match error.kind() {
        io::ErrorKind::InvalidData => {
            "; restore it from a backup, or copy it and set log.recovery.accept.loss=true to drop what follows the damage"
        }
        _ => "",
    };
    anyhow!("cannot open {}:  {error}{advice}", path.display())
}
