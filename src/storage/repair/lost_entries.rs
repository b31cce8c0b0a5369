//! Brings back the entries that a damaged store has lost, from the frames that wrote them. What no
//! frame has any more is marked as lost.
//!
//! Old frames also hold entries that a truncation or compaction has removed since. Two rules keep
//! those out. An entry must have the leader epoch that the log has at its offset, and so be the
//! very batch that belongs there (KIP-101). And nothing comes back from before the tombstone
//! horizon, where the tombstone that deleted a record may be gone.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;

use bytes::Bytes;

use super::rebuild::catalog_entries;
use crate::base::types::{LeaderEpoch, Offset, Timestamp};
use crate::protocol::batch::Batch;
use crate::storage::extent::Extents;
use crate::storage::index::{Body, Entry, Keys, LogId, Position, key_prefix};
use crate::storage::journal::FrameReader;
use crate::storage::state::{CleanupState, LogState};
use crate::storage::store::{Change, Family, Store, WriteBatch};

/// Bounds the memory for entries that come back. Further ones stay lost.
const MAX_RESTORED_BYTES: u64 = 256 << 20;

/// Where entries may be missing. Elsewhere, a gap between two entries is the work of compaction.
pub(super) struct Suspects {
    /// The unreadable keys of the `log` family.
    pub(super) keys: Vec<Range<u128>>,
    /// Frames that the store had not flushed yet are lost, and with them the newest entries of any
    /// log.
    pub(super) has_lost_frames: bool,
    /// Whether the `state` family can be trusted to say how each log ended at a clean shutdown.
    pub(super) is_state_whole: bool,
}

/// What the store still knows of a log.
struct KnownLog {
    /// The log's state at a clean shutdown, and otherwise its checkpoint.
    state: LogState,
    /// Whether the log ended where `state` does.
    is_end_known: bool,
    checkpoint_end: Offset,
    cleanup: CleanupState,
    /// The log is known to have reached this offset.
    least_end: Offset,
    /// The first offset from which entries may be older than the last compaction.
    first_outdated: Option<Offset>,
}

/// Offsets of one log that have no entries. At the end of the log, the range has no end either.
struct Gap {
    offsets: Range<Offset>,
    epoch_before: Option<LeaderEpoch>,
    /// The leader epoch and the arrival of the entry that follows.
    next: Option<(LeaderEpoch, Timestamp)>,
    /// The entries that frames have for these offsets, by their last offset. None overlap.
    found: BTreeMap<Offset, Entry<Bytes>>,
}

struct Restoration<'a> {
    extents: &'a Extents,
    existing_extents: BTreeSet<u32>,
    logs: BTreeMap<LogId, KnownLog>,
    /// By their log and their first offset.
    gaps: BTreeMap<(LogId, Offset), Gap>,
    write: WriteBatch,
}

/// Returns whether every log is now exactly as it was, apart from marked entries that its
/// checkpoint covers. Otherwise a log may lack its end, have outdated entries, or have a wrong
/// producer state.
pub(super) fn restore_lost_entries(
    store: &(dyn Store + 'static),
    extents: &Extents,
    suspects: &Suspects,
) -> io::Result<bool> {
    if suspects.keys.is_empty() && !suspects.has_lost_frames {
        return Ok(true);
    }
    let mut restoration = Restoration {
        extents,
        existing_extents: extents.list()?.into_iter().collect(),
        logs: BTreeMap::new(),
        gaps: BTreeMap::new(),
        write: WriteBatch::default(),
    };
    let mut is_complete = true;
    for id in catalog_entries(store)?.into_keys() {
        is_complete &= restoration.find_gaps(store, id, suspects)?;
    }
    if !suspects.keys.is_empty() {
        restoration.search_frames()?;
    }
    for ((id, _), gap) in std::mem::take(&mut restoration.gaps) {
        is_complete &= restoration.fill(id, gap)?;
    }
    // Records that compaction had removed may be back, so it must pass over them again.
    for (id, KnownLog { mut cleanup, first_outdated, .. }) in restoration.logs {
        if let Some(first) = first_outdated {
            // Before the tombstone horizon, that could no longer remove a deleted record.
            cleanup.has_holes |= first < cleanup.offsets.tombstone_horizon;
            cleanup.lower_first_dirty_offset(first.max(cleanup.offsets.tombstone_horizon));
            cleanup.put(&mut restoration.write, id);
        }
    }
    store.write(&restoration.write)?;
    Ok(is_complete)
}

impl Suspects {
    fn overlap(&self, Keys(start, end): Keys) -> bool {
        let [start, end] = [start, end].map(u128::from_be_bytes);
        self.keys.iter().any(|keys| keys.start < end && start < keys.end)
    }
}

impl KnownLog {
    /// Whether the entry is not one that a truncation has replaced, and its body's file exists.
    fn may_hold<B>(&self, entry: &Entry<B>, existing_extents: &BTreeSet<u32>) -> bool {
        let last = entry.header.last_offset();
        let epoch = entry.header.leader_epoch();
        let has_right_epoch = if last < self.state.end {
            self.state.epoch_at(last).is_none_or(|known| known == epoch)
        } else {
            !self.is_end_known && self.state.last_epoch() <= Some(epoch)
        };
        has_right_epoch
            && !matches!(entry.body, Body::InExtent(at) if !existing_extents.contains(&at.extent))
    }
}

impl Restoration<'_> {
    /// Returns false if the log has entries that cannot be told from outdated ones.
    fn find_gaps(
        &mut self,
        store: &(dyn Store + 'static),
        id: LogId,
        suspects: &Suspects,
    ) -> io::Result<bool> {
        let cleanup = CleanupState::load(store, id)?;
        let checkpoint = LogState::load(store, id)?;
        let checkpoint_end = checkpoint.end;
        let closing =
            if suspects.is_state_whole { LogState::load_closing(store, id)? } else { None };
        let is_end_known = closing.is_some();
        let state = closing.unwrap_or(checkpoint);
        let least_end = (id.load_high_watermark(store)?.max(state.end))
            .max(cleanup.offsets.log_start_offset)
            .max(cleanup.offsets.first_dirty_offset);
        let log = KnownLog {
            state,
            is_end_known,
            checkpoint_end,
            cleanup,
            least_end,
            first_outdated: None,
        };

        let mut note_gap = |offsets: Range<Offset>, epoch_before, next| {
            let may_be_in_lost_frames =
                suspects.has_lost_frames && offsets.end > log.cleanup.offsets.first_dirty_offset;
            if !offsets.is_empty()
                && (may_be_in_lost_frames || suspects.overlap(id.keys_of(offsets.clone())))
            {
                let gap = Gap { offsets, epoch_before, next, found: BTreeMap::new() };
                self.gaps.insert((id, gap.offsets.start), gap);
            }
        };
        let mut end = log.cleanup.deleted_before;
        let mut last_epoch = None;
        let mut first_outdated = None;
        id.scan(store, end..Offset::MAX, |entry| {
            // Where the newest version of a key is lost, an outdated one may show.
            let epoch = entry.header.leader_epoch();
            let is_out_of_order =
                last_epoch.is_some_and(|last| entry.offsets().start < end || epoch < last);
            let is_suspect = suspects.overlap(id.keys_of(entry.offsets()));
            let is_outdated = is_suspect && !log.may_hold(&entry, &self.existing_extents);
            if is_out_of_order || is_outdated {
                self.write.delete(Family::Log, &id.entry_key(entry.header.last_offset()));
            } else {
                note_gap(end..entry.follows, last_epoch, Some((epoch, entry.appended_at)));
                end = entry.offsets().end;
                last_epoch = Some(epoch);
                if is_suspect {
                    first_outdated.get_or_insert(entry.offsets().start);
                }
            }
            true
        })?;
        note_gap(end..Offset::MAX, last_epoch, None);

        // Past the known state, nothing shows which entries a truncation has replaced. Before the
        // tombstone horizon, nothing shows which of them compaction has removed.
        let has_unknown_end = !is_end_known && suspects.overlap(id.keys_from(log.state.end));
        let may_have_deleted_records =
            first_outdated.is_some_and(|first| first < log.cleanup.offsets.tombstone_horizon);
        self.logs.insert(id, KnownLog { first_outdated, ..log });
        Ok(!has_unknown_end && !may_have_deleted_records)
    }

    /// Reads the changes of every frame. Those of rewrite extents come last, since they are newer
    /// versions.
    fn search_frames(&mut self) -> io::Result<()> {
        let mut restored_bytes = 0;
        for first in [Position::default(), Position::FIRST_REWRITE] {
            let mut frames = FrameReader::new(self.extents, first)?;
            while let Some(frame) = frames.next()? {
                for (family, change) in frame.changes.changes() {
                    if let (Family::Log, Change::Put { key, value }) = (family, change)
                        && restored_bytes < MAX_RESTORED_BYTES
                    {
                        let entry = Entry::parse(value)?;
                        if self.consider(LogId(key_prefix(key)?), entry) {
                            restored_bytes += entry.store_bytes();
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Keeps an entry from a frame if it belongs in a gap, and says whether it did.
    fn consider(&mut self, id: LogId, entry: Entry<&[u8]>) -> bool {
        let Range { start, end } = entry.offsets();
        let last = entry.header.last_offset();
        let epoch = entry.header.leader_epoch();
        let Some((&(gap_id, _), gap)) = self.gaps.range_mut(..=(id, last)).next_back() else {
            return false;
        };
        let Some(log) = self.logs.get(&id) else { return false };
        // Only the first batch of a log may begin before the offset at which the log does.
        let fits = gap_id == id
            && (start >= gap.offsets.start || gap.epoch_before.is_none())
            && end <= gap.offsets.end
            && gap.epoch_before <= Some(epoch)
            && gap.next.is_none_or(|(next_epoch, _)| epoch <= next_epoch);
        if !fits
            || start < log.cleanup.offsets.tombstone_horizon
            || !log.may_hold(&entry, &self.existing_extents)
        {
            return false;
        }
        let overlapping = gap.found.range(start..).take_while(|(_, it)| it.offsets().start < end);
        let overlapping: Vec<_> = overlapping.map(|(&key, it)| (key, it.header)).collect();
        if overlapping.iter().any(|(_, header)| header.leader_epoch() > epoch) {
            return false;
        }
        for (key, _) in overlapping {
            gap.found.remove(&key);
        }
        gap.found.insert(last, entry.to_owned());
        true
    }

    /// Puts back what was found for a gap, and marks the rest. See [`restore_lost_entries`] for the
    /// result.
    fn fill(&mut self, id: LogId, gap: Gap) -> io::Result<bool> {
        let log = self.logs.get_mut(&id).expect("each gap is of a known log");
        let known_end = if gap.next.is_some() { gap.offsets.end } else { log.least_end };
        let mut lost = Vec::new();
        let mut is_complete = true;
        let mut end = gap.offsets.start;
        let mut last_epoch = gap.epoch_before;
        let mut bodies = self.extents.reader();
        for entry in gap.found.values().map(Entry::borrowed) {
            if Some(entry.header.leader_epoch()) < last_epoch {
                continue;
            }
            // Past the known end, a frame may be one that was never synced.
            if end >= known_end && (entry.follows > end || !bodies.is_readable(&entry)?) {
                is_complete = false;
                break;
            }
            lost.push((end..entry.follows, last_epoch));
            entry.put(&mut self.write, id);
            end = entry.offsets().end;
            last_epoch = Some(entry.header.leader_epoch());
        }
        lost.push((end..known_end, last_epoch));

        if let Some(first) = gap.found.values().next() {
            let first = first.offsets().start;
            log.first_outdated = Some(log.first_outdated.map_or(first, |it| it.min(first)));
        }

        // The greatest timestamp of the log makes a lookup by time stop at the lost offsets, where
        // its answer may lie.
        let time = log.state.max_timestamp;
        // An arrival in the future keeps retention from taking the offsets for old.
        let appended_at = gap.next.map_or(Timestamp(i64::MAX), |(_, appended_at)| appended_at);
        for (mut offsets, epoch_before) in lost {
            while !offsets.is_empty() {
                is_complete &= offsets.end <= log.checkpoint_end;
                let count = i32::try_from(offsets.end.0 - offsets.start.0).unwrap_or(i32::MAX);
                let next = Offset(offsets.start.0 + i64::from(count));
                let epoch = log.state.epoch_at(Offset(next.0 - 1)).max(epoch_before);
                let header =
                    Batch::filler(offsets.start, count, epoch.unwrap_or_default(), time).header;
                Entry { appended_at, follows: offsets.start, header, body: Body::Lost }
                    .put(&mut self.write, id);
                offsets.start = next;
            }
        }
        Ok(is_complete)
    }
}
