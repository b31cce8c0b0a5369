//! Locks a data directory, and reads which cluster and node it belongs to from `klamm.properties`,
//! the counterpart of Kafka's `meta.properties`. Both happen before anything in it is opened.
//!
//! Small marker files beside that one, called notes here, record damage and unfinished backups and
//! restores.

use std::any::Any;
use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};

use super::health::Damage;
use crate::base::types::{BrokerId, ClusterId, DirectoryId};
use crate::config::Config;
use crate::storage::store::{Disk, LocalDisk};

const FILE: &str = "klamm.properties";
/// The folder of the RocksDB store.
pub(crate) const STORE: &str = "db";
/// The folder in which a repair builds the store that will replace it.
pub(crate) const NEW_STORE: &str = "db.new";
/// What a store is called between its replacement and its deletion. Its files are linked elsewhere.
pub(crate) const REPLACED_STORE: &str = "db.replaced";
/// Holds the cause of a [`Damage::Logs`], until the logs are set aside or repaired.
const DAMAGE_NOTE: &str = "damaged";
/// Holds the cause of a [`Damage::Store`], until the store is rebuilt.
const STORE_DAMAGE_NOTE: &str = "index-damaged";
/// Present while a backup or a restore fills the directory.
const UNFINISHED_NOTE: &str = "unfinished";
/// Present from the end of a restore until the controller has heard that records may be missing.
const RESTORED_NOTE: &str = "restored";
/// Covers everything under a data directory, the Raft store included.
const FORMAT_VERSION: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DirectoryIdentity {
    pub(crate) cluster: ClusterId,
    pub(crate) node: BrokerId,
    pub(crate) directory: DirectoryId,
    /// Whether the node's Raft store is here.
    pub(crate) holds_metadata: bool,
}

/// A locked data directory.
#[derive(Clone)]
pub(crate) struct LockedDirectory {
    pub(in crate::storage) disk: Arc<dyn Disk>,
    pub(crate) path: PathBuf,
    /// `None` in a directory that has never been used.
    pub(crate) identity: Option<DirectoryIdentity>,
    /// Whether the directory was restored from a backup, and its broker had not registered since.
    pub(crate) is_restored: bool,
    _lock: Arc<dyn Any + Send + Sync>,
}

impl LockedDirectory {
    /// Locks a directory, and fails if it belongs to another node than `node` or is incomplete.
    pub(crate) fn take(disk: Arc<dyn Disk>, path: &Path, node: BrokerId) -> anyhow::Result<Self> {
        let mut locked = Self::lock(disk, path)?;
        let shown = path.display();
        ensure!(
            !locked.is_unfinished(),
            "data directory {shown} is incomplete: `klamm storage restore` or `backup` did not finish \
             filling it; run that command again"
        );
        locked.identity = locked.read_identity()?;
        if let Some(DirectoryIdentity { node: owner, .. }) = locked.identity {
            ensure!(
                owner == node,
                "data directory {shown} belongs to node {owner}, but node.id is {node}"
            );
        }
        locked.finish_replacing_store().with_context(|| format!("cannot write to {shown}"))?;
        Ok(locked)
    }

    /// Locks a directory without reading its identity.
    pub(crate) fn lock(disk: Arc<dyn Disk>, path: &Path) -> anyhow::Result<Self> {
        let shown = path.display();
        let lock = disk.lock(path).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => {
                anyhow!("data directory {shown} is locked by another broker; stop that one or change log.dirs")
            }
            _ => anyhow!("cannot write to data directory {shown}: {error}; fix that or change log.dirs"),
        })?;
        ensure!(
            disk.holds(path, FILE) || !disk.holds(path, "meta.properties"),
            "data directory {shown} is formatted for Apache Kafka, whose files klamm cannot read; \
             point log.dirs at an empty one"
        );
        let is_restored = disk.holds(path, RESTORED_NOTE);
        Ok(Self { disk, path: path.to_owned(), identity: None, is_restored, _lock: lock.into() })
    }

    fn read_identity(&self) -> anyhow::Result<Option<DirectoryIdentity>> {
        let file = self.path.join(FILE);
        match self.disk.read_whole(&file) {
            Ok(bytes) => DirectoryIdentity::parse(&bytes)
                .map(|(identity, _)| Some(identity))
                .with_context(|| format!("cannot use {}", file.display())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => bail!("cannot read {}: {error}", file.display()),
        }
    }

    /// Whether the directory has been used, and still has to be migrated from format 1.
    pub(in crate::storage) fn is_format_1(&self) -> io::Result<bool> {
        if self.identity.is_none() {
            return Ok(false);
        }
        let parsed = DirectoryIdentity::parse(&self.disk.read_whole(&self.path.join(FILE))?);
        Ok(parsed.map_err(io::Error::other)?.1 == 1)
    }

    /// Locks every directory of a node that has run before, and is not running.
    pub(crate) fn take_used(config: &Config) -> anyhow::Result<Vec<Self>> {
        let take = |path: &PathBuf| {
            ensure!(path.join(FILE).exists(), "{} is not a data directory", path.display());
            Self::take(Arc::new(LocalDisk), path, config.node_id)
        };
        config.log_dirs.iter().map(take).collect()
    }

    pub(crate) fn holds_metadata(&self) -> bool {
        self.identity.is_some_and(|identity| identity.holds_metadata)
    }

    /// Writes the identity file, which makes the directory count as used and as of today's format.
    pub(in crate::storage) fn stamp(&self, identity: DirectoryIdentity) -> io::Result<()> {
        let DirectoryIdentity { cluster, node, directory, holds_metadata } = identity;
        let text = format!(
            "format.version={FORMAT_VERSION}\ncluster.id={cluster}\nnode.id={node}\n\
             directory.id={directory}\nholds.metadata={holds_metadata}\n"
        );
        self.disk.write_whole(&self.path.join(FILE), text.as_bytes())
    }

    /// Creates the directory `copy`, with the same identity.
    pub(in crate::storage) fn stamp_copy(&self, copy: &Path) -> io::Result<()> {
        self.disk.create_dir(copy)?;
        self.disk.link(&self.path.join(FILE), &copy.join(FILE))
    }

    pub(crate) fn noted_damage(&self) -> Option<Damage> {
        let read = |note| {
            let cause = self.disk.read_whole(&self.path.join(note)).ok()?;
            Some(String::from_utf8_lossy(&cause).into_owned())
        };
        read(DAMAGE_NOTE).map(Damage::Logs).or_else(|| read(STORE_DAMAGE_NOTE).map(Damage::Store))
    }

    /// A store that could not be rebuilt by itself has both notes.
    pub(in crate::storage) fn has_noted_store_damage(&self) -> bool {
        self.disk.holds(&self.path, STORE_DAMAGE_NOTE)
    }

    /// Records damage, so that the next start repairs it.
    pub(crate) fn note_damage(&self, damage: &Damage) -> io::Result<()> {
        let (note, cause) = match damage {
            Damage::Store(cause) => (STORE_DAMAGE_NOTE, cause),
            Damage::Logs(cause) => (DAMAGE_NOTE, cause),
        };
        self.disk.write_whole(&self.path.join(note), cause.as_bytes())
    }

    fn forget_damage(&self) -> io::Result<()> {
        self.remove_note(STORE_DAMAGE_NOTE)?;
        self.remove_note(DAMAGE_NOTE)
    }

    pub(crate) fn is_unfinished(&self) -> bool {
        self.disk.holds(&self.path, UNFINISHED_NOTE)
    }

    /// Keeps the directory from being used until a backup or a restore has filled it.
    pub(crate) fn note_unfinished(&self) -> io::Result<()> {
        if !self.is_unfinished() {
            self.disk.create(&self.path.join(UNFINISHED_NOTE))?;
        }
        self.disk.sync_dir(&self.path)
    }

    pub(crate) fn finish_backup(&self) -> io::Result<()> {
        self.remove_note(UNFINISHED_NOTE)
    }

    pub(crate) fn finish_restore(&self) -> io::Result<()> {
        self.disk.rename(&self.path.join(UNFINISHED_NOTE), &self.path.join(RESTORED_NOTE))
    }

    pub(crate) fn forget_restore(&self) -> io::Result<()> {
        self.remove_note(RESTORED_NOTE)
    }

    /// Puts the new store in place, if the old one has been set aside for it.
    pub(in crate::storage) fn finish_replacing_store(&self) -> io::Result<()> {
        if !self.disk.holds(&self.path, STORE) && self.disk.holds(&self.path, NEW_STORE) {
            self.forget_damage()?;
            self.disk.rename(&self.path.join(NEW_STORE), &self.path.join(STORE))?;
        }
        if self.disk.holds(&self.path, REPLACED_STORE) {
            self.disk.remove_dir(&self.path.join(REPLACED_STORE))?;
        }
        Ok(())
    }

    fn remove_note(&self, name: &str) -> io::Result<()> {
        match self.disk.remove(&self.path.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.and_then(|()| self.disk.sync_dir(&self.path)),
        }
    }
}

impl DirectoryIdentity {
    /// Also returns the format version.
    fn parse(bytes: &[u8]) -> anyhow::Result<(Self, u32)> {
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
            (1..=FORMAT_VERSION).contains(&version),
            "its format version is {version}, and this release reads up to version {FORMAT_VERSION}; run a newer klamm"
        );
        let identity = Self {
            cluster: field(&properties, "cluster.id")?,
            node: BrokerId(field(&properties, "node.id")?),
            directory: field(&properties, "directory.id")?,
            holds_metadata: field(&properties, "holds.metadata")?,
        };
        Ok((identity, version))
    }
}
