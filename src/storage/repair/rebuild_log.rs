//! Checks and copies one log, entry by entry, for a [`Rebuild`].

use std::io;
use std::ops::{ControlFlow, Range};

use super::rebuild::{Corruption, Findings, Rebuild};
use crate::base::types::{Offset, Timestamp};
use crate::protocol::batch::Batch;
use crate::storage::extent::ExtentReader;
use crate::storage::index::{
    Body, CatalogEntry, Entry, LogId, OpenUsage, Position, put_number, state_key,
};
use crate::storage::maintenance::EDIT_BYTES;
use crate::storage::state::{CleanupState, LogState};
use crate::storage::store::{Family, WriteBatch};

struct Walk<'a> {
    rebuild: &'a Rebuild<'a>,
    id: LogId,
    cleanup: CleanupState,
    high_watermark: Offset,
    /// The state of the batches that have been kept so far.
    state: LogState,
    /// The old checkpoint, until the walk has reached its end. It knows of producers whose batches
    /// are gone.
    old_checkpoint: Option<LogState>,
    /// Whether the new checkpoint is written.
    has_checkpoint: bool,
    losses: Vec<(Range<Offset>, Corruption)>,
    open_usage: OpenUsage,
    write: WriteBatch,
    unwritten_bytes: u64,
}

impl Rebuild<'_> {
    /// Checks and copies one log. Returns the position at which its last intact body in an extent
    /// ends.
    pub(super) fn walk(
        &self,
        id: LogId,
        catalog_entry: CatalogEntry,
        synced: Position,
        findings: &mut Findings,
    ) -> io::Result<Position> {
        let cleanup = CleanupState::load(self.old, id)?;
        let checkpoint = LogState::load(self.old, id)?;
        let saved_high_watermark = id.load_high_watermark(self.old)?;
        let mut walk = Walk {
            rebuild: self,
            id,
            high_watermark: saved_high_watermark
                .max(checkpoint.end)
                .max(cleanup.offsets.log_start_offset)
                .max(cleanup.offsets.first_dirty_offset),
            state: LogState::empty_at(cleanup.deleted_before),
            old_checkpoint: Some(checkpoint),
            cleanup,
            has_checkpoint: false,
            losses: Vec::new(),
            open_usage: OpenUsage::default(),
            write: WriteBatch::default(),
            unwritten_bytes: 0,
        };
        let dir = self.locked.path.join("extents");
        let mut covered = Position::default();
        let mut extents = ExtentReader::new(&*self.locked.disk, &dir);
        self.old.try_scan(Family::Log, id.keys_from(walk.state.end).range(), |_, value| {
            let entry = Entry::parse(value)?;
            let is_intact = extents.is_readable(&entry)?;
            if self.is_sound && walk.is_torn_at(&entry, is_intact, synced) {
                return Ok(ControlFlow::Break(()));
            }
            if is_intact && let Body::InExtent(at) = entry.body {
                covered = covered.max(at.after(entry.body_bytes()));
            }
            findings.intact_batches += u64::from(is_intact);
            walk.take(entry, is_intact).map(ControlFlow::Continue)
        })?;
        let losses = walk.finish(catalog_entry)?.into_iter();
        findings.losses.extend(
            losses.map(|(offsets, corruption)| (catalog_entry.partition, offsets, corruption)),
        );
        Ok(covered)
    }
}

impl Walk<'_> {
    /// Whether recovery would truncate the log here, because a power cut took what was never
    /// synced. That is no damage.
    fn is_torn_at(&self, entry: &Entry<&[u8]>, is_intact: bool, synced: Position) -> bool {
        let lacks_body = !is_intact && matches!(entry.body, Body::InExtent(at) if at >= synced);
        let follows_gap = entry.follows_unsynced && entry.follows != self.state.end;
        self.old_checkpoint.as_ref().is_none_or(|it| it.end <= self.state.end)
            && (lacks_body || follows_gap)
    }

    /// Copies an entry. A batch with a damaged body is kept as an empty one, so that its offsets
    /// stay taken.
    fn take(&mut self, entry: Entry<&[u8]>, is_intact: bool) -> io::Result<()> {
        let header = entry.header;
        let end = self.state.end;
        // If the store has lost a truncation, the batches that it removed are back. Skip them.
        if self.state.batches > 0
            && (header.base_offset() < end || Some(header.leader_epoch()) < self.state.last_epoch())
        {
            return Ok(());
        }
        if !self.rebuild.is_sound {
            self.note_gap(end..entry.follows);
        }
        if is_intact {
            return self.keep(entry);
        }
        self.note(header.base_offset()..header.last_offset().next(), Corruption::Damaged);
        self.keep(Entry { header: Batch::emptied(header).header, body: Body::Inline(&[]), ..entry })
    }

    fn keep(&mut self, entry: Entry<&[u8]>) -> io::Result<()> {
        let id = self.id;
        let header = entry.header;
        self.handle_checkpoints(header.last_offset());
        Entry { follows: self.state.end, ..entry }.put(&mut self.write, id);
        let aborted = self.state.apply(&header, entry.marker(), entry.appended_at);
        self.state.unreplicated_txns.first_at(self.state.end);
        if header.is_control() {
            // Prefer the old entry of the aborted transaction index. It is right even where the
            // transaction's first batches are gone.
            let key = id.entry_key(header.last_offset());
            if let Some(aborted) = aborted {
                aborted.put(&mut self.write, id);
            }
            if let Some(old) = self.rebuild.old.get(Family::Txn, &key)? {
                self.write.put(Family::Txn, &key, &[&old]);
                self.state.last_abort = Some(header.last_offset());
            }
        }
        if self.state.is_time_index_point() {
            let key = id.time_key(self.state.max_timestamp);
            put_number(&mut self.write, Family::Time, key, self.state.end.0 as u64);
        }
        if let Body::InExtent(at) = entry.body {
            self.open_usage.add(id, at, &header, &mut self.write);
        }
        self.unwritten_bytes += entry.store_bytes();
        if self.unwritten_bytes >= EDIT_BYTES as u64 { self.store() } else { Ok(()) }
    }

    /// Call this before the batch whose last offset is `next`. At the end of the old checkpoint it
    /// takes over the producer state from there, and at the high watermark it writes the new
    /// checkpoint.
    fn handle_checkpoints(&mut self, next: Offset) {
        if let Some(checkpoint) = self.old_checkpoint.take_if(|it| it.end <= next)
            && checkpoint.end == self.state.end
        {
            self.state.inherit(checkpoint);
        }
        if self.high_watermark <= next && !self.has_checkpoint {
            self.has_checkpoint = true;
            self.id.put_checkpoint(&mut self.write, &self.state.encode());
        }
    }

    fn finish(
        mut self,
        catalog_entry: CatalogEntry,
    ) -> io::Result<Vec<(Range<Offset>, Corruption)>> {
        let id = self.id;
        let end = self.state.end;
        if self.rebuild.is_sound {
            self.high_watermark = self.high_watermark.min(end);
        } else if end < self.high_watermark {
            // Offsets that consumers have seen must not be given out again.
            self.note_gap(end..self.high_watermark);
            let known = self.old_checkpoint.as_ref().and_then(LogState::last_epoch);
            let epoch = known.max(self.state.last_epoch()).unwrap_or_default();
            let Batch { header, .. } = Batch::filler(Offset(self.high_watermark.0 - 1), epoch);
            let appended_at = Timestamp::NONE;
            let body = Body::Inline(&[][..]);
            self.keep(Entry { appended_at, follows_unsynced: false, follows: end, header, body })?;
        }
        self.handle_checkpoints(Offset::MAX);
        self.open_usage.close(&mut self.write);
        catalog_entry.put(&mut self.write, id);
        self.cleanup.removed_bytes = 0;
        self.cleanup.cleaned_bytes = 0;
        self.cleanup.has_holes |= !self.rebuild.is_sound || !self.losses.is_empty();
        self.cleanup.put(&mut self.write, id);
        id.put_high_watermark(&mut self.write, self.high_watermark);
        if self.rebuild.old.get(Family::State, &state_key::unsynced_flag(id))?.is_some() {
            self.write.put(Family::State, &state_key::unsynced_flag(id), &[]);
        }
        self.store()?;
        Ok(self.losses)
    }

    fn note_gap(&mut self, gap: Range<Offset>) {
        let first_dirty_offset = self.cleanup.offsets.first_dirty_offset;
        let is_open = self.state.producers.first_open().is_some();
        self.note(gap.start..gap.end.min(first_dirty_offset), Corruption::PerhapsMissing);
        let corruption =
            if is_open { Corruption::MissingInTransaction } else { Corruption::Missing };
        self.note(gap.start.max(first_dirty_offset)..gap.end, corruption);
    }

    fn note(&mut self, offsets: Range<Offset>, corruption: Corruption) {
        let offsets = offsets.start.max(self.cleanup.offsets.log_start_offset)..offsets.end;
        match self.losses.last_mut() {
            _ if offsets.is_empty() => {}
            Some((last, same))
                if *same == corruption
                    && (last.end == offsets.start || corruption == Corruption::PerhapsMissing) =>
            {
                last.end = offsets.end;
            }
            _ => self.losses.push((offsets, corruption)),
        }
    }

    fn store(&mut self) -> io::Result<()> {
        self.unwritten_bytes = 0;
        let write = std::mem::take(&mut self.write);
        match self.rebuild.new {
            Some(new) => new.write(&write),
            None => Ok(()),
        }
    }
}
