//! Checks and repairs the data directories of a node that is not running.
//!
//! Invariant: a repair changes no file. It builds a new store, and keeps the old one beside it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;

use crate::base::types::{PartitionId, TopicId};
use crate::cluster::quorum;
use crate::storage::log::salvage::StoredLog;
use crate::storage::log::{self, Findings, LockedDirectory, Salvage};
use crate::storage::store::{LocalDisk, Store, Wreck};

pub(crate) struct CheckedDirectory<'a> {
    pub(crate) claim: &'a LockedDirectory,
    /// Why the store cannot be trusted to hold all that was synced.
    pub(crate) store_damage: Option<String>,
    pub(crate) findings: Findings,
    store: Arc<dyn Store>,
}

/// The names of the topics if one of the directories holds the metadata, or the damage there.
pub(crate) fn read_names(claims: &[LockedDirectory]) -> io::Result<BTreeMap<TopicId, Arc<str>>> {
    match claims.iter().find(|claim| claim.holds_metadata()) {
        Some(home) => {
            quorum::topic_names(&*LocalDisk::inspect(&home.path.join("raft"), quorum::FAMILIES)?)
        }
        None => Ok(BTreeMap::new()),
    }
}

/// Reads every batch. It changes nothing.
pub(crate) fn examine(claim: &LockedDirectory) -> anyhow::Result<CheckedDirectory<'_>> {
    let examined = || {
        let (store, store_damage) = open(&claim.path.join("db"))?;
        let store_damage = store_damage.or(claim.noted_damage());
        let is_sound = store_damage.is_none();
        let findings = Salvage { claim, old: &*store, is_sound, new: None }.run()?;
        io::Result::Ok(CheckedDirectory { claim, store_damage, findings, store })
    };
    examined().with_context(|| format!("cannot check {}", claim.path.display()))
}

fn open(db: &Path) -> io::Result<(Arc<dyn Store>, Option<String>)> {
    // A lack of rights is no damage.
    for file in std::fs::read_dir(db)? {
        std::fs::File::open(file?.path())?;
    }
    match LocalDisk::inspect(db, log::FAMILIES) {
        Ok(store) => Ok((store, None)),
        Err(error) => Ok((Arc::new(Wreck::open(db, log::FAMILIES)?), Some(error.to_string()))),
    }
}

impl CheckedDirectory<'_> {
    pub(crate) fn is_damaged(&self) -> bool {
        self.store_damage.is_some() || !self.findings.losses.is_empty()
    }

    pub(crate) fn logs(&self) -> io::Result<BTreeMap<PartitionId, StoredLog>> {
        StoredLog::all_in(self.claim, self.store.clone())
    }

    /// Returns where the directory is kept as it was.
    pub(crate) fn repair(self) -> anyhow::Result<PathBuf> {
        let Self { claim, store, store_damage, .. } = self;
        let is_sound = store_damage.is_none();
        let repaired = claim.replace_store(move |new| {
            Salvage { claim, old: &*store, is_sound, new: Some(new) }.run().map(drop)
        });
        repaired.with_context(|| format!("cannot repair {}", claim.path.display()))
    }
}
