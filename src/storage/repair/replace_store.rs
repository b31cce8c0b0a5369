//! Puts a new store in the place of a damaged one.
//!
//! Invariant: after a crash, either the old store is in place, or the new one is whole and the next
//! start finishes the exchange.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::rebuild::{OnLoss, Rebuild};
use super::salvage::Salvage;
use crate::storage::dir::{LockedDirectory, NEW_STORE, REPLACED_STORE, STORE};
use crate::storage::extent::Extents;
use crate::storage::index::FAMILIES;
use crate::storage::journal::OnDamage;
use crate::storage::store::{Store, StoreOptions};

/// The folder of each old copy is named with this and a number.
const SET_ASIDE_PREFIX: &str = "set-aside.";
/// The last store that [`LockedDirectory::rebuild_store`] could not read in full.
const DAMAGED_STORE: &str = "db.damaged";

impl LockedDirectory {
    /// Rebuilds the store, if that needs no other broker: it must be known exactly which batches
    /// are lost. Returns in how many places some are, or `None` if nothing was done. This blocks.
    pub(crate) fn rebuild_store(&self) -> io::Result<Option<usize>> {
        let salvage = Salvage::open(self, OnDamage::Stop)?;
        // If no damage is found, a rebuild would only hide whatever kept the directory from
        // opening.
        if !salvage.is_complete || salvage.damage.is_none() {
            return Ok(None);
        }
        let findings = self.fill_new_store(move |new| {
            Rebuild { old: &salvage, on_loss: OnLoss::Mark, new: Some(new) }.run()
        })?;
        let old = self.path.join(DAMAGED_STORE);
        self.disk.remove_dir(&old)?;
        self.disk.rename(&self.path.join(STORE), &old)?;
        self.finish_replacing_store()?;
        if findings.losses.is_empty() {
            self.disk.remove_dir(&old)?;
        }
        Ok(Some(findings.losses.len()))
    }

    /// Sets the store aside, for a broker whose partitions all have other leaders. The new store
    /// has each log as far as it is certain, or no logs if they must all be copied anew. Returns
    /// where the old one is. This blocks.
    pub(crate) fn set_store_aside(&self) -> io::Result<PathBuf> {
        if self.has_noted_store_damage() || self.noted_damage().is_none() {
            let kept_as = Salvage::open(self, OnDamage::Stop).and_then(|salvage| {
                self.replace_store(move |new| {
                    Rebuild { old: &salvage, on_loss: OnLoss::Cut, new: Some(new) }.run().map(drop)
                })
            });
            match kept_as {
                Ok(kept_as) => return Ok(kept_as),
                Err(error) => tracing::warn!(%error, "nothing can be saved from the damaged store"),
            }
        }
        self.replace_store(|_| Ok(()))
    }

    /// Sets the store aside with its extents, and puts in its place a new one that `fill` has
    /// written. Returns where the old one is.
    pub(super) fn replace_store(
        &self,
        fill: impl FnOnce(&dyn Store) -> io::Result<()>,
    ) -> io::Result<PathBuf> {
        self.fill_new_store(fill)?;
        let used = self.list_set_aside()?.into_keys().max().unwrap_or(0);
        let copy = self.path.join(format!("{SET_ASIDE_PREFIX}{}", used + 1));
        self.stamp_copy(&copy)?;
        // The old copy gets hard links to the extents, since garbage collection will delete those
        // that the new store does not need.
        let extents = Extents::to_read(self.disk.clone(), &self.path);
        extents.link_into(&copy, &extents.list()?)?;
        if self.disk.holds(&self.path, STORE) {
            self.link_store_into(&copy)?;
            self.disk.remove_dir(&self.path.join(REPLACED_STORE))?;
            self.disk.rename(&self.path.join(STORE), &self.path.join(REPLACED_STORE))?;
        }
        self.finish_replacing_store()?;
        Ok(copy)
    }

    /// A rename would be shorter. But it would change two directories, and a power failure can
    /// leave the store in neither, unless the file system has a journal.
    fn link_store_into(&self, copy: &Path) -> io::Result<()> {
        let store = self.path.join(STORE);
        let unfinished = copy.join(NEW_STORE);
        self.disk.create_dir(&unfinished)?;
        for name in self.disk.list(&store)? {
            self.disk.link(&store.join(&name), &unfinished.join(&name))?;
        }
        self.disk.sync_dir(&unfinished)?;
        self.disk.rename(&unfinished, &copy.join(STORE))
    }

    fn fill_new_store<T>(&self, fill: impl FnOnce(&dyn Store) -> io::Result<T>) -> io::Result<T> {
        let path = self.path.join(NEW_STORE);
        self.disk.remove_dir(&path)?;
        let options =
            StoreOptions { families: FAMILIES, create: true, accept_loss: false, has_wal: false };
        let filled = fill(&*self.disk.open_store(&path, options)?);
        if filled.is_err() {
            self.disk.remove_dir(&path)?;
        }
        filled
    }

    /// The copies by their numbers. One without a store was being made or deleted, and is removed.
    pub(super) fn list_set_aside(&self) -> io::Result<BTreeMap<u32, PathBuf>> {
        let mut copies = BTreeMap::new();
        for name in self.disk.list(&self.path)? {
            let Some(Ok(number)) = name.strip_prefix(SET_ASIDE_PREFIX).map(str::parse) else {
                continue;
            };
            let path = self.path.join(name);
            if self.disk.list(&path)?.iter().any(|name| name == STORE) {
                copies.insert(number, path);
            } else {
                self.disk.remove_dir(&path)?;
            }
        }
        Ok(copies)
    }
}
