//! Whose a data directory is. This is settled before anything in it is opened.

use std::any::Any;
use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};

use super::format::FAMILIES;
use crate::config::Config;
use crate::store::{Disk, LocalDisk, StoreOptions};
use crate::types::{BrokerId, ClusterId, DirectoryId};

const FILE: &str = "klamm.properties";
/// Holds the cause, from when damage is found until the logs are discarded or repaired.
const DAMAGE_NOTE: &str = "damaged";
/// Covers everything under a data directory, the Raft store included.
const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub(crate) cluster: ClusterId,
    pub(crate) node: BrokerId,
    pub(crate) directory: DirectoryId,
    /// Whether the node's Raft store is here.
    pub(crate) holds_metadata: bool,
}

/// A locked data directory.
#[derive(Clone)]
pub(crate) struct Claim {
    pub(super) disk: Arc<dyn Disk>,
    pub(crate) path: PathBuf,
    /// `None` in a directory that has never been used.
    pub(crate) identity: Option<Identity>,
    _lock: Arc<dyn Any + Send + Sync>,
}

impl Claim {
    pub(crate) fn take(disk: Arc<dyn Disk>, path: &Path, node: BrokerId) -> anyhow::Result<Self> {
        let shown = path.display();
        let lock = disk.lock(path).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => {
                anyhow!("data directory {shown} is locked by another broker; stop that one or change log.dirs")
            }
            _ => anyhow!("cannot write to data directory {shown}: {error}; fix that or change log.dirs"),
        })?;
        let file = path.join(FILE);
        let identity = match disk.read_whole(&file) {
            Ok(bytes) => Some(
                Identity::parse(&bytes)
                    .with_context(|| format!("cannot use {}", file.display()))?,
            ),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => bail!("cannot read {}: {error}", file.display()),
        };
        match identity {
            Some(Identity { node: owner, .. }) => {
                ensure!(
                    owner == node,
                    "data directory {shown} belongs to node {owner}, but node.id is {node}"
                );
            }
            None => ensure!(
                disk.read_whole(&path.join("meta.properties")).is_err(),
                "data directory {shown} is formatted for Apache Kafka, whose files klamm cannot read; \
                 point log.dirs at an empty one"
            ),
        }
        Ok(Self { disk, path: path.to_owned(), identity, _lock: lock.into() })
    }

    /// Takes every directory of a node that has run before, and is not running.
    pub(crate) fn take_used(config: &Config) -> anyhow::Result<Vec<Self>> {
        let take = |path: &PathBuf| {
            ensure!(path.join(FILE).exists(), "{} is not a data directory", path.display());
            Self::take(Arc::new(LocalDisk), path, config.node_id)
        };
        config.log_dirs.iter().map(take).collect()
    }

    pub(super) fn stamp(&self, identity: Identity) -> io::Result<()> {
        let Identity { cluster, node, directory, holds_metadata } = identity;
        let text = format!(
            "format.version={FORMAT_VERSION}\ncluster.id={cluster}\nnode.id={node}\n\
             directory.id={directory}\nholds.metadata={holds_metadata}\n"
        );
        self.disk.write_whole(&self.path.join(FILE), text.as_bytes())
    }

    pub(super) fn stamp_copy(&self, copy: &Path) -> io::Result<()> {
        self.disk.create_dir(copy)?;
        self.disk.link(&self.path.join(FILE), &copy.join(FILE))
    }

    pub(crate) fn noted_damage(&self) -> Option<String> {
        let cause = self.disk.read_whole(&self.path.join(DAMAGE_NOTE)).ok()?;
        Some(String::from_utf8_lossy(&cause).into_owned())
    }

    /// Keeps the logs from being opened again as they are.
    pub(crate) fn note_damage(&self, cause: &str) -> io::Result<()> {
        self.disk.write_whole(&self.path.join(DAMAGE_NOTE), cause.as_bytes())
    }

    pub(crate) fn forget_damage(&self) -> io::Result<()> {
        self.disk.remove(&self.path.join(DAMAGE_NOTE))?;
        self.disk.sync_dir(&self.path)
    }

    /// Deletes every log. The directory keeps its id, and so counts as an old copy of itself.
    pub(crate) fn discard_logs(&self, cause: &str) -> io::Result<()> {
        self.note_damage(cause)?;
        ["db", "extents"].iter().try_for_each(|it| self.disk.remove_dir(&self.path.join(it)))?;
        let options = StoreOptions { families: FAMILIES, create: true, accept_loss: false };
        self.disk.open_store(&self.path.join("db"), options)?;
        self.forget_damage()
    }
}

impl Identity {
    fn parse(bytes: &[u8]) -> anyhow::Result<Self> {
        fn field<T: FromStr>(
            properties: &HashMap<String, String>,
            name: &str,
        ) -> anyhow::Result<T> {
            let value = properties.get(name).and_then(|text| text.parse().ok());
            value.with_context(|| format!("{name} is missing or malformed"))
        }
        let properties = java_properties::read(bytes).map_err(|error| anyhow!("{error}"))?;
        let version: u32 = field(&properties, "format.version")?;
        ensure!(
            version == FORMAT_VERSION,
            "its format version is {version}, and this release reads version {FORMAT_VERSION}; run a newer klamm"
        );
        Ok(Self {
            cluster: field(&properties, "cluster.id")?,
            node: BrokerId(field(&properties, "node.id")?),
            directory: field(&properties, "directory.id")?,
            holds_metadata: field(&properties, "holds.metadata")?,
        })
    }
}
