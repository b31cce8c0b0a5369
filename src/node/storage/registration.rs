//! What a broker must tell the controller about its directories when it registers: which replicas
//! may have lost records since it last ran.
//!
//! To notice that a directory has been swapped for an older copy of itself, the broker writes the
//! metadata version into each directory before every registration. The new broker epoch is that
//! version plus one, so a directory with a lower version has missed a registration.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};

use super::Storage;
use crate::base::types::{BrokerId, DirectoryId, PartitionId};
use crate::cluster::metadata::{Broker, Image};
use crate::config::Config;
use crate::storage::LogDir;

impl Storage {
    /// The partitions of which this broker may lack records that it once had.
    pub(in crate::node) fn incomplete(
        &self,
        image: &Image,
        config: &Config,
    ) -> anyhow::Result<Vec<PartitionId>> {
        let own = config.node_id;
        let registered = image.brokers.get(&own);
        let missing_dir = registered
            .and_then(|broker| broker.directories.iter().find(|id| !self.ids.contains(id)));
        // Whether every directory is present and current.
        let mut is_whole = missing_dir.is_none() && !config.accept_loss;
        let mut is_intact = BTreeMap::new();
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
            if let Some(dir) = missing_dir
                && !is_intact.contains_key(&id)
                && state.replicas == [own]
            {
                ensure!(
                    config.accept_loss,
                    "the data directory with the id {dir} is empty or missing from log.dirs, and no other broker has topic {}; \
                     bring it back, or set log.recovery.accept.loss=true to start with its partitions empty",
                    image.topic_name(id.topic)
                );
            }
            // If no directory is missing or old, a log that is absent was never created, and so it
            // has lost nothing.
            if !is_intact.get(&id).copied().unwrap_or(is_whole) {
                incomplete.push(id);
            }
        }
        Ok(incomplete)
    }

    /// Writes the version of `image` into the current directories. Old copies are left out, so that
    /// they are still recognised if the broker crashes before the controller has heard of them.
    pub(in crate::node) async fn before_registration(
        &self,
        image: &Image,
        own: BrokerId,
    ) -> anyhow::Result<()> {
        self.write_version(image, own, false).await
    }

    /// The controller now knows what the old copies may have lost, so they count as current again.
    pub(in crate::node) async fn after_registration(
        &self,
        image: &Image,
        own: BrokerId,
    ) -> anyhow::Result<()> {
        self.write_version(image, own, true).await?;
        self.forget_restore().await
    }

    async fn write_version(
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

    /// Removes the note that `klamm storage restore` has left, once the cluster knows of the
    /// restore.
    pub(in crate::node) async fn forget_restore(&self) -> anyhow::Result<()> {
        for dir in self.dirs.iter().filter(|dir| dir.locked_directory().is_restored) {
            let locked = dir.locked_directory().clone();
            let forgotten = self.env.blocking(move || locked.forget_restore()).await;
            forgotten.with_context(|| format!("cannot write to {}", dir.path().display()))?;
        }
        Ok(())
    }
}

/// Whether the broker has run, or may have run, on this directory since it was copied.
fn is_old_copy(dir: &LogDir, id: &DirectoryId, registered: Option<&Broker>) -> bool {
    dir.locked_directory().is_restored
        || registered.is_some_and(|broker| {
            broker.directories.contains(id) && dir.metadata_version() + 1 < broker.epoch
        })
}
