//! Goes through a directory that no broker has open, and lists what is damaged or missing. On
//! request it writes the rest into a new store.
//!
//! Invariant: every record that is kept stays at its offset. Only catalog entries, batch entries
//! and cleanup states are trusted. All that follows from them is computed again.

use std::collections::BTreeMap;
use std::io;
use std::ops::{ControlFlow, Range};

use super::salvage::Salvage;
use crate::base::types::{Offset, PartitionId};
use crate::storage::index::{
    CatalogEntry, Keys, LogId, key_prefix, key_suffix, load_number, put_directory_number, state_key,
};
use crate::storage::journal::sync_leftovers;
use crate::storage::store::{Family, Store, WriteBatch};

pub(super) struct Rebuild<'a> {
    pub(super) old: &'a Salvage,
    pub(super) on_loss: OnLoss,
    /// Where to write. With `None`, this is only a check.
    pub(super) new: Option<&'a dyn Store>,
}

/// What becomes of offsets whose entries are lost.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OnLoss {
    /// They stay marked as lost, for the running broker to repair from another replica.
    Mark,
    /// The log ends before them, and at the latest at its checkpoint. It replicates the rest again.
    Cut,
    /// They stay empty for good. So do those of corrupt bodies, which only this choice looks for.
    GiveUp,
}

#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub(crate) logs: usize,
    pub(crate) intact_batches: u64,
    pub(crate) losses: Vec<(PartitionId, Range<Offset>, Corruption)>,
    /// How many logs have batches but no catalog entry, so that their partition is unknown.
    pub(crate) nameless_logs: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Corruption {
    /// The entries are there, but the bodies do not match their CRC.
    Damaged,
    /// The entries are gone.
    Missing,
    /// The entries are gone while a transaction was open, so its marker may be among them.
    MissingInTransaction,
    /// There is a gap in the compacted part of the log, which compaction may have left.
    PerhapsMissing,
}

impl Rebuild<'_> {
    pub(super) fn run(&self) -> io::Result<Findings> {
        let mut findings = Findings::default();
        let old = &*self.old.store;
        let catalog_entries = catalog_entries(old)?;
        let mut covered = self.old.synced;
        for (&id, &catalog_entry) in
            catalog_entries.iter().filter(|(_, it)| it.generation.is_some())
        {
            covered = covered.max(self.walk(id, catalog_entry, &mut findings)?);
            findings.logs += 1;
        }
        let mut next_id = load_number(old, state_key::next_log_id())?;
        let mut from = LogId(0);
        while let Some(id) = self.first_with_entries(from)? {
            findings.nameless_logs += usize::from(!catalog_entries.contains_key(&id));
            from = LogId(id.0 + 1);
        }
        next_id = next_id.max(from.0).max(catalog_entries.keys().last().map_or(0, |id| id.0 + 1));

        let Some(new) = self.new else { return Ok(findings) };
        // With metadata version 0, the broker treats the directory as an old copy that may lack
        // anything.
        let is_current = self.old.is_complete && self.on_loss != OnLoss::Cut;
        let version = if is_current { load_number(old, state_key::metadata_version())? } else { 0 };
        sync_leftovers(&self.old.extents, self.old.synced)?;
        let mut write = WriteBatch::default();
        put_directory_number(&mut write, state_key::metadata_version(), version);
        put_directory_number(&mut write, state_key::next_log_id(), next_id);
        put_directory_number(&mut write, state_key::synced_position(), covered.to_number());
        new.write(&write)?;
        new.flush()?;
        Ok(findings)
    }

    fn first_with_entries(&self, from: LogId) -> io::Result<Option<LogId>> {
        let mut found = None;
        self.old.store.try_scan(
            Family::Log,
            Keys(from.keys().0, Keys::ALL.1).range(),
            |key, _| {
                found = Some(LogId(key_prefix(key)?));
                Ok(ControlFlow::Break(()))
            },
        )?;
        Ok(found)
    }
}

pub(super) fn catalog_entries(
    store: &(dyn Store + 'static),
) -> io::Result<BTreeMap<LogId, CatalogEntry>> {
    let mut catalog_entries = BTreeMap::new();
    store.try_scan(Family::State, state_key::catalog().range(), |key, value| {
        catalog_entries.insert(LogId(key_suffix(key)?), CatalogEntry::parse(value)?);
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(catalog_entries)
}
