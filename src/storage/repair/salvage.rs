//! Opens a directory that no broker has open, with as much as can be saved, and changes nothing in
//! it.
//!
//! Nearly all that the store holds is also somewhere else. The `state` family has spares in the
//! `time` family, the entries are in the frames beside their bodies, and the other indexes follow
//! from the entries. One damaged file therefore loses at most some inline batches.

use std::io;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::lenient_store::LenientStore;
use super::lost_entries::{Suspects, restore_lost_entries};
use crate::storage::dir::{LockedDirectory, STORE};
use crate::storage::extent::Extents;
use crate::storage::index::{
    FAMILIES, JournalPosition, Keys, Position, load_number, restore_from_spares, state_key,
};
use crate::storage::journal::{OnDamage, replay};
use crate::storage::store::{Family, LocalDisk, Overlay, Store};

pub(super) struct Salvage {
    /// The store as recovery would leave it. Entries that could not be brought back are marked as
    /// lost.
    pub(super) store: Arc<dyn Store>,
    pub(super) extents: Extents,
    /// Bodies from this position on were not known to be synced, and may be torn.
    pub(super) synced: Position,
    /// Why the directory would not open, or could not be read, as it is.
    pub(super) damage: Option<String>,
    /// False if more may be lost than the marked entries: the end of any log, or what a lost batch
    /// did to its producer's state.
    pub(super) is_complete: bool,
}

/// The parts of a store that cannot be read.
enum Unreadable {
    Keys(Vec<(Family, Range<u128>)>),
    /// Whole files may be lost, and nothing says what they held.
    Unknown,
}

impl Unreadable {
    fn has(&self, family: Family) -> bool {
        match self {
            Self::Keys(ranges) => ranges.iter().any(|(each, _)| *each == family),
            Self::Unknown => true,
        }
    }

    fn entry_keys(&self) -> Vec<Range<u128>> {
        match self {
            Self::Keys(ranges) => {
                let of_entries = ranges.iter().filter(|(family, _)| *family == Family::Log);
                of_entries.map(|(_, keys)| keys.clone()).collect()
            }
            Self::Unknown => std::iter::once(0..u128::MAX).collect(),
        }
    }
}

impl Salvage {
    /// Skipping a lost frame saves more records, but may leave logs in states that they never had.
    pub(super) fn open(locked: &LockedDirectory, on_lost_frame: OnDamage) -> io::Result<Self> {
        let is_format_1 = locked.is_format_1()?;
        let (base, unreadable, mut damage) = open_store(locked, is_format_1)?;
        let store: Arc<dyn Store> = Arc::new(Overlay::new(base));
        let mut is_complete = FAMILIES.iter().filter(|&&it| unreadable.has(it)).count() <= 1;
        if unreadable.has(Family::State) {
            store.write(&restore_from_spares(&*store, !unreadable.has(Family::Time))?)?;
        }

        let extents = Extents::to_read(locked.disk.clone(), &locked.path);
        let position = if is_format_1 { None } else { JournalPosition::load(&*store)? };
        let mut synced = Position::from_number(load_number(&*store, state_key::synced_position())?);
        let mut has_lost_frames = false;
        if let Some(position) = position {
            let replayed = replay(&extents, &*store, position, on_lost_frame)?;
            synced = replayed.synced;
            has_lost_frames = replayed.damage.is_some();
            damage = damage.or(replayed.damage.map(|error| error.to_string()));
        }

        let damage = damage.or(locked.noted_damage().map(|noted| noted.cause().to_owned()));
        let is_state_whole = !unreadable.has(Family::State);
        let suspects = Suspects { keys: unreadable.entry_keys(), has_lost_frames, is_state_whole };
        is_complete &= restore_lost_entries(&*store, &extents, &suspects)? && !has_lost_frames;
        Ok(Self { store, extents, synced, damage, is_complete })
    }
}

/// Opens a store for reading. If it is damaged, opens what is left of it, and also returns the
/// cause.
fn open_store(
    locked: &LockedDirectory,
    is_format_1: bool,
) -> io::Result<(Arc<dyn Store>, Unreadable, Option<String>)> {
    let path = locked.path.join(STORE);
    // Open each file first, so that a missing permission is not reported as damage.
    for file in std::fs::read_dir(&path)? {
        std::fs::File::open(file?.path())?;
    }
    let cause = match LocalDisk::inspect(&path, FAMILIES) {
        Ok(store) => return Ok((store, Unreadable::Keys(Vec::new()), None)),
        Err(error) => error.to_string(),
    };
    let store = LenientStore::open(&path, FAMILIES)?;
    for &family in FAMILIES {
        store.scan(family, Keys::ALL.range(), &mut |_, _| ControlFlow::Continue(()))?;
    }
    // In format 1, the damage may lie in RocksDB's write-ahead log, whose bad records are skipped.
    let unreadable = match store.unreadable_keys() {
        Some(ranges) if !is_format_1 => Unreadable::Keys(ranges),
        _ => Unreadable::Unknown,
    };
    Ok((Arc::new(store), unreadable, Some(cause)))
}
