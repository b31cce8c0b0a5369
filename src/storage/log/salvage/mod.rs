//! Goes through a directory that no broker has open, and names what is damaged or missing. On
//! request it writes the rest into a new store.
//!
//! Invariant: every record that is kept stays at its offset. Only listings, entries and fronts are
//! trusted; all that follows from them is worked out anew.

mod set_aside;
mod stored;
mod truncated;
mod walk;

use std::collections::BTreeMap;
use std::io;
use std::ops::{ControlFlow, Range};

use super::LockedDirectory;
use super::format::{self, Keys, Listing, Position, ReplicaId, load_number, put_number, state};
use crate::base::types::{Offset, PartitionId};
use crate::storage::store::{Family, Store, WriteBatch};
pub(crate) use set_aside::SetAside;
pub(crate) use stored::{StoredLog, Uncommitted};

pub(crate) struct Salvage<'a> {
    pub(crate) claim: &'a LockedDirectory,
    pub(crate) old: &'a (dyn Store + 'static),
    /// Whether `old` holds all that was synced to it. Only bodies can be damaged then.
    pub(crate) is_sound: bool,
    pub(crate) new: Option<&'a dyn Store>,
}

#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub(crate) logs: usize,
    pub(crate) intact_batches: u64,
    pub(crate) losses: Vec<(PartitionId, Range<Offset>, Corruption)>,
    /// Logs that have entries, but whose listings are lost.
    pub(crate) nameless_logs: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Corruption {
    Damaged,
    Missing,
    /// Missing, while a transaction was open.
    MissingInTransaction,
    /// Compaction leaves gaps too, so nobody can tell.
    PerhapsMissing,
}

impl Salvage<'_> {
    pub(crate) fn run(&self) -> io::Result<Findings> {
        let (mut findings, listings) = (Findings::default(), listings(self.old)?);
        let synced = Position::from_number(load_number(self.old, state::synced_position())?);
        let mut covered = synced;
        for (&id, &listing) in listings.iter().filter(|(_, it)| it.generation.is_some()) {
            covered = covered.max(self.walk(id, listing, synced, &mut findings)?);
            findings.logs += 1;
        }
        let mut next_id = load_number(self.old, state::next_replica_id())?;
        let mut from = ReplicaId(0);
        while let Some(id) = self.first_with_entries(from)? {
            findings.nameless_logs += usize::from(!listings.contains_key(&id));
            from = ReplicaId(id.0 + 1);
        }
        next_id = next_id.max(from.0).max(listings.keys().last().map_or(0, |id| id.0 + 1));

        let Some(new) = self.new else { return Ok(findings) };
        // With version 0 the directory counts as an old copy, which may lack anything.
        let version =
            if self.is_sound { load_number(self.old, state::metadata_version())? } else { 0 };
        let mut write = WriteBatch::default();
        put_number(&mut write, Family::State, state::metadata_version(), version);
        put_number(&mut write, Family::State, state::next_replica_id(), next_id);
        put_number(&mut write, Family::State, state::synced_position(), covered.to_number());
        new.write(&write)?;
        new.flush()?;
        Ok(findings)
    }

    fn first_with_entries(&self, from: ReplicaId) -> io::Result<Option<ReplicaId>> {
        let mut found = None;
        self.old.try_scan(Family::Log, Keys(from.keys().0, [0xff; 16]).range(), |key, _| {
            found = Some(ReplicaId(format::key_prefix(key)?));
            Ok(ControlFlow::Break(()))
        })?;
        Ok(found)
    }
}

fn listings(store: &(dyn Store + 'static)) -> io::Result<BTreeMap<ReplicaId, Listing>> {
    let mut listings = BTreeMap::new();
    let spares = Keys(ReplicaId(0).spare_listing_key(), [0xff; 16]);
    for (family, keys) in [(Family::Time, spares), (Family::State, state::replicas())] {
        store.try_scan(family, keys.range(), |key, value| {
            listings.insert(ReplicaId(format::key_suffix(key)?), Listing::parse(value)?);
            Ok(ControlFlow::Continue(()))
        })?;
    }
    Ok(listings)
}
