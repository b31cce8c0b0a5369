//! Finds damaged records, and gets them back where that is possible.
//!
//! | What is damaged | What a broker does |
//! |---|---|
//! | A batch's body | Replaces that batch with another replica's (`from_replica`) |
//! | A file of the store | Restarts, and rebuilds the store from the rest and from the frames (`salvage`, `rebuild`). Inline batches that are lost by that come from another replica. |
//! | A frame that recovery needs, or much of the store | Rebuilds likewise, but cuts each log where it is no longer certain, and replicates the rest again. The old store is kept until then (`set_aside`). |
//!
//! Before a follower truncates committed records, it saves them to a file (`truncated`).
//!
//! This file has `klamm storage check` and `klamm storage repair`, for a node that is not running.
//!
//! Invariant: a rebuild changes no file. It writes a new store, which replaces the old one only
//! when it is whole.

mod from_replica;
mod lenient_store;
mod lost_entries;
mod rebuild;
mod rebuild_log;
mod replace_store;
mod salvage;
mod set_aside;
mod stored_log;
mod truncated;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use anyhow::Context;

use crate::base::types::PartitionId;
use crate::storage::dir::LockedDirectory;
use crate::storage::journal::OnDamage;
pub(crate) use from_replica::RepairBatches;
#[cfg(test)]
pub(crate) use lenient_store::LenientStore;
pub(crate) use rebuild::Corruption;
use rebuild::{Findings, OnLoss, Rebuild};
use salvage::Salvage;
pub(crate) use set_aside::SetAside;
pub(crate) use stored_log::{StoredLog, Uncommitted};

/// The result of checking one data directory.
pub(crate) struct CheckedDirectory<'a> {
    pub(crate) locked: &'a LockedDirectory,
    /// What is wrong with the store or the journal.
    pub(crate) store_damage: Option<String>,
    pub(crate) findings: Findings,
    salvage: Salvage,
}

/// Reads every batch of a directory against its CRC. It changes nothing.
pub(crate) fn check_directory(locked: &LockedDirectory) -> anyhow::Result<CheckedDirectory<'_>> {
    let checked = || {
        let salvage = Salvage::open(locked, OnDamage::Skip)?;
        let store_damage = salvage.damage.clone();
        let findings = Rebuild { old: &salvage, on_loss: OnLoss::GiveUp, new: None }.run()?;
        io::Result::Ok(CheckedDirectory { locked, store_damage, findings, salvage })
    };
    checked().with_context(|| format!("cannot check {}", locked.path.display()))
}

impl CheckedDirectory<'_> {
    pub(crate) fn is_damaged(&self) -> bool {
        self.store_damage.is_some() || !self.findings.losses.is_empty()
    }

    /// Whether the last records of any log may be missing, beside those that the findings name.
    pub(crate) fn may_lack_more(&self) -> bool {
        !self.salvage.is_complete
    }

    pub(crate) fn logs(&self) -> io::Result<BTreeMap<PartitionId, StoredLog>> {
        StoredLog::all_in(self.locked, self.salvage.store.clone())
    }

    /// Replaces the store with one that holds only the intact batches. Returns where the old one is
    /// kept.
    pub(crate) fn repair(self) -> anyhow::Result<PathBuf> {
        let Self { locked, salvage, .. } = self;
        let repaired = locked.replace_store(move |new| {
            Rebuild { old: &salvage, on_loss: OnLoss::GiveUp, new: Some(new) }.run().map(drop)
        });
        repaired.with_context(|| format!("cannot repair {}", locked.path.display()))
    }
}
