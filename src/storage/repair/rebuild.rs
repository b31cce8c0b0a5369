//! Goes through a directory that no broker has open, and lists what is damaged or missing. On
//! request it writes the rest into a new store.
//!
//! Invariant: every record that is kept stays at its offset. Only catalog entries, batch entries
//! and cleanup states are trusted. All that follows from them is computed again.

use std::collections::BTreeMap;
use std::io;
use std::ops::{ControlFlow, Range};

use crate::base::types::{Offset, PartitionId};
use crate::storage::dir::LockedDirectory;
use crate::storage::index::{
    CatalogEntry, Keys, LogId, Position, key_prefix, key_suffix, load_number, put_number, state_key,
};
use crate::storage::store::{Family, Store, WriteBatch};

pub(crate) struct Rebuild<'a> {
    pub(crate) locked: &'a LockedDirectory,
    pub(crate) old: &'a (dyn Store + 'static),
    /// Whether `old` holds all that was synced to it. If so, only bodies in extents can be damaged.
    pub(crate) is_sound: bool,
    /// Where to write. With `None`, this is only a check.
    pub(crate) new: Option<&'a dyn Store>,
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
    pub(crate) fn run(&self) -> io::Result<Findings> {
        let mut findings = Findings::default();
        let catalog_entries = catalog_entries(self.old)?;
        let synced = Position::from_number(load_number(self.old, state_key::synced_position())?);
        let mut covered = synced;
        for (&id, &catalog_entry) in
            catalog_entries.iter().filter(|(_, it)| it.generation.is_some())
        {
            covered = covered.max(self.walk(id, catalog_entry, synced, &mut findings)?);
            findings.logs += 1;
        }
        let mut next_id = load_number(self.old, state_key::next_log_id())?;
        let mut from = LogId(0);
        while let Some(id) = self.first_with_entries(from)? {
            findings.nameless_logs += usize::from(!catalog_entries.contains_key(&id));
            from = LogId(id.0 + 1);
        }
        next_id = next_id.max(from.0).max(catalog_entries.keys().last().map_or(0, |id| id.0 + 1));

        let Some(new) = self.new else { return Ok(findings) };
        // With metadata version 0, the broker treats the directory as an old copy that may lack
        // anything.
        let version =
            if self.is_sound { load_number(self.old, state_key::metadata_version())? } else { 0 };
        let mut write = WriteBatch::default();
        put_number(&mut write, Family::State, state_key::metadata_version(), version);
        put_number(&mut write, Family::State, state_key::next_log_id(), next_id);
        put_number(&mut write, Family::State, state_key::synced_position(), covered.to_number());
        new.write(&write)?;
        new.flush()?;
        Ok(findings)
    }

    fn first_with_entries(&self, from: LogId) -> io::Result<Option<LogId>> {
        let mut found = None;
        self.old.try_scan(Family::Log, Keys(from.keys().0, [0xff; 16]).range(), |key, _| {
            found = Some(LogId(key_prefix(key)?));
            Ok(ControlFlow::Break(()))
        })?;
        Ok(found)
    }
}

/// The catalog. Where the `state` family has lost an entry, its spare copy is used.
pub(super) fn catalog_entries(
    store: &(dyn Store + 'static),
) -> io::Result<BTreeMap<LogId, CatalogEntry>> {
    let mut catalog_entries = BTreeMap::new();
    let spares = Keys(LogId(0).spare_catalog_key(), [0xff; 16]);
    for (family, keys) in [(Family::Time, spares), (Family::State, state_key::catalog())] {
        store.try_scan(family, keys.range(), |key, value| {
            catalog_entries.insert(LogId(key_suffix(key)?), CatalogEntry::parse(value)?);
            Ok(ControlFlow::Continue(()))
        })?;
    }
    Ok(catalog_entries)
}
