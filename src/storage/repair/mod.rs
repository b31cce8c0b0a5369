//! Finds damaged records, and gets them back where that is possible.
//!
//! A running broker replaces a corrupt batch with another replica's (`from_replica`). If RocksDB
//! itself is damaged, it sets the store aside and replicates every log again (`set_aside`). Before
//! a follower truncates committed records, it saves them to a file (`truncated`).
//!
//! This file has `klamm storage check` and `klamm storage repair`, for a node that is not running.
//! They read what is left (`lenient_store`, `stored_log`), and copy it into a new store
//! (`rebuild`).
//!
//! Invariant: an offline repair changes no file. It builds a new store, and keeps the old one
//! beside it.

mod from_replica;
mod lenient_store;
mod rebuild;
mod rebuild_log;
mod set_aside;
mod stored_log;
mod truncated;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;

use crate::base::types::PartitionId;
use crate::storage::dir::LockedDirectory;
use crate::storage::index::FAMILIES;
use crate::storage::store::{LocalDisk, Store};
pub(crate) use from_replica::RepairBatches;
pub(crate) use lenient_store::LenientStore;
pub(crate) use rebuild::Corruption;
use rebuild::{Findings, Rebuild};
pub(crate) use set_aside::SetAside;
pub(crate) use stored_log::{StoredLog, Uncommitted};

/// The result of checking one data directory.
pub(crate) struct CheckedDirectory<'a> {
    pub(crate) locked: &'a LockedDirectory,
    /// Why the store cannot be trusted to hold all that was synced.
    pub(crate) store_damage: Option<String>,
    pub(crate) findings: Findings,
    store: Arc<dyn Store>,
}

/// Reads every batch of a directory against its CRC. It changes nothing.
pub(crate) fn check_directory(locked: &LockedDirectory) -> anyhow::Result<CheckedDirectory<'_>> {
    let checked = || {
        let (store, store_damage) = open(&locked.path.join("db"))?;
        let store_damage = store_damage.or(locked.noted_damage());
        let is_sound = store_damage.is_none();
        let findings = Rebuild { locked, old: &*store, is_sound, new: None }.run()?;
        io::Result::Ok(CheckedDirectory { locked, store_damage, findings, store })
    };
    checked().with_context(|| format!("cannot check {}", locked.path.display()))
}

/// Opens a store for reading. If it is damaged, opens what is left of it, and also returns the
/// cause.
fn open(db: &Path) -> io::Result<(Arc<dyn Store>, Option<String>)> {
    // Open each file first, so that a missing permission is not reported as damage.
    for file in std::fs::read_dir(db)? {
        std::fs::File::open(file?.path())?;
    }
    match LocalDisk::inspect(db, FAMILIES) {
        Ok(store) => Ok((store, None)),
        Err(error) => Ok((Arc::new(LenientStore::open(db, FAMILIES)?), Some(error.to_string()))),
    }
}

impl CheckedDirectory<'_> {
    pub(crate) fn is_damaged(&self) -> bool {
        self.store_damage.is_some() || !self.findings.losses.is_empty()
    }

    pub(crate) fn logs(&self) -> io::Result<BTreeMap<PartitionId, StoredLog>> {
        StoredLog::all_in(self.locked, self.store.clone())
    }

    /// Replaces the store with one that holds only the intact batches. Returns where the old one is
    /// kept.
    pub(crate) fn repair(self) -> anyhow::Result<PathBuf> {
        let Self { locked, store, store_damage, .. } = self;
        let is_sound = store_damage.is_none();
        let repaired = locked.replace_store(move |new| {
            Rebuild { locked, old: &*store, is_sound, new: Some(new) }.run().map(drop)
        });
        repaired.with_context(|| format!("cannot repair {}", locked.path.display()))
    }
}
