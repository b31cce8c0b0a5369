//! Brings a store up to the end of the journal, and tells a torn tail from damage.
//!
//! A power cut can take any part of what was not synced, so frames may follow a hole. Each frame
//! says how far the journal was synced when it was written. A hole before such a position is
//! damage. Any other hole is the end of the journal, and what follows it was never acknowledged as
//! synced.

use std::io;

use super::reader::FrameReader;
use super::synced_file::SyncedFile;
use crate::storage::extent::Extents;
use crate::storage::index::{JournalPosition, Position};
use crate::storage::store::{Store, WriteBatch, damaged};

/// The changes of many frames go to the store in one write.
const WRITE_BYTES: usize = 256 << 10;
const LARGEST_PAGE_BYTES: u32 = 2 << 20;

/// What to do where synced frames are missing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnDamage {
    Fail,
    /// Drop all that follows.
    Stop,
    /// Go on with the next frame.
    Skip,
}

pub(crate) struct Replayed {
    /// Every body before this position was synced. Later ones may be torn.
    pub(crate) synced: Position,
    /// The first place where synced frames are missing.
    pub(crate) damage: Option<io::Error>,
}

/// Makes durable whatever the last process left unsynced in the page cache, so that recovery may
/// rely on it. Those bytes are also dropped from the cache, so that recovery reads what the device
/// really has.
pub(crate) fn sync_leftovers(extents: &Extents, known_synced: Position) -> io::Result<()> {
    let synced = known_synced.max(SyncedFile::read(extents)?);
    let mut has_any = false;
    for extent in extents.list()? {
        if extent >= synced.extent && !Position::start_of(extent).is_rewrite() {
            let file = extents.open(extent)?;
            file.sync()?;
            // The kernel keeps a page that lies only partly in the range, and pages can be large.
            let first_page = synced.offset - synced.offset % LARGEST_PAGE_BYTES;
            file.drop_cache(if extent == synced.extent { first_page.into() } else { 0 })?;
            has_any = true;
        }
    }
    if has_any { extents.sync_names() } else { Ok(()) }
}

/// Applies the frames from `from` on to `store`, which must hold all earlier ones.
pub(crate) fn replay(
    extents: &Extents,
    store: &dyn Store,
    from: JournalPosition,
    on_damage: OnDamage,
) -> io::Result<Replayed> {
    let mut position = from;
    let mut synced = from.synced.max(SyncedFile::read(extents)?);
    let mut damage = None;
    let mut write = WriteBatch::default();
    let mut frames = FrameReader::new(extents, from.applied)?;
    let mut has_looked_ahead = false;
    loop {
        let frame = frames.next()?;
        if frame.as_ref().is_none_or(|frame| frame.at != position.applied) {
            if let Some(frame) = &frame
                && !std::mem::replace(&mut has_looked_ahead, true)
            {
                synced = synced.max(greatest_synced(extents, frame.at)?);
            }
            if synced <= position.applied {
                break;
            }
            let Position { extent, offset } = position.applied;
            let file = extents.path(extent);
            let error = damaged(format!("the frame at byte {offset} of {}", file.display()));
            match on_damage {
                OnDamage::Fail => return Err(error),
                OnDamage::Stop | OnDamage::Skip => damage = damage.or(Some(error)),
            }
            if on_damage == OnDamage::Stop {
                break;
            }
        }
        let Some(frame) = frame else { break };
        synced = synced.max(frame.synced);
        position = JournalPosition { applied: frame.next, synced: synced.min(frame.next) };
        write.append(&frame.changes);
        if write.as_bytes().len() >= WRITE_BYTES {
            position.put(&mut write);
            store.write(&std::mem::take(&mut write))?;
        }
    }
    position.put(&mut write);
    store.write(&write)?;
    Ok(Replayed { synced, damage })
}

/// The furthest that any frame from `from` on says the journal was synced.
fn greatest_synced(extents: &Extents, from: Position) -> io::Result<Position> {
    let mut frames = FrameReader::new(extents, from)?;
    let mut synced = Position::default();
    while let Some(frame) = frames.next()? {
        synced = synced.max(frame.synced);
    }
    Ok(synced)
}
