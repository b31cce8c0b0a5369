//! The way through one log, entry by entry.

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
    state: LogState,
    /// The old checkpoint, until the walk has reached it. It knows of producers whose batches are gone.
    inheritance: Option<LogState>,
    has_checkpoint: bool,
    losses: Vec<(Range<Offset>, Corruption)>,
    open_usage: OpenUsage,
    write: WriteBatch,
    unwritten_bytes: u64,
}

impl Rebuild<'_> {
    /// Returns where the last body in an extent ends.
    pub(super) fn walk(
        &self,
        id: LogId,
        catalog_entry: CatalogEntry,
        synced: Position,
        findings: &mut Findings,
    ) -> io::Result<Position> {
        let (cleanup, checkpoint) =
            (CleanupState::load(self.old, id)?, LogState::load(self.old, id)?);
        let mark = id.load_high_watermark(self.old)?;
        let mut walk = Walk {
            rebuild: self,
            id,
            high_watermark: mark
                .max(checkpoint.end)
                .max(cleanup.offsets.log_start_offset)
                .max(cleanup.offsets.first_dirty_offset),
            state: LogState::empty_at(cleanup.deleted_before),
            inheritance: Some(checkpoint),
            cleanup,
            has_checkpoint: false,
            losses: Vec::new(),
            open_usage: OpenUsage::default(),
            write: WriteBatch::default(),
            unwritten_bytes: 0,
        };
        let (dir, mut covered) = (self.locked.path.join("extents"), Position::default());
        let mut extents = ExtentReader::new(&*self.locked.disk, &dir);
        self.old.try_scan(Family::Log, id.keys_from(walk.state.end).range(), |_, value| {
            let entry = Entry::parse(value)?;
            let is_intact = extents.is_readable(&entry)?;
            if self.is_sound && walk.is_torn_at(&entry, is_intact, synced) {
                return Ok(ControlFlow::Break(()));
            }
            if let (Body::InExtent(at), true) = (entry.body, is_intact) {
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
    /// Whether a start would cut the log here, because a power cut took what was never synced.
    fn is_torn_at(&self, entry: &Entry<&[u8]>, is_intact: bool, synced: Position) -> bool {
        let lacks_body = !is_intact && matches!(entry.body, Body::InExtent(at) if at >= synced);
        let follows_gap = entry.follows_unsynced && entry.follows != self.state.end;
        self.inheritance.as_ref().is_none_or(|it| it.end <= self.state.end)
            && (lacks_body || follows_gap)
    }

    fn take(&mut self, entry: Entry<&[u8]>, is_intact: bool) -> io::Result<()> {
        let (header, end) = (entry.header, self.state.end);
        // Where the record of a truncation is lost, the batches that it removed are back.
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
        let (id, header) = (self.id, entry.header);
        self.catch_up(header.last_offset());
        Entry { follows: self.state.end, ..entry }.put(&mut self.write, id);
        let aborted = self.state.apply(&header, entry.marker(), entry.appended_at);
        self.state.unreplicated_txns.first_at(self.state.end);
        if header.is_control() {
            // The old entry is right even where the transaction's first batches are gone.
            let key = id.entry_key(header.last_offset());
            aborted.inspect(|aborted| aborted.put(&mut self.write, id));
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

    /// Does what is due before the batch that ends at `next`.
    fn catch_up(&mut self, next: Offset) {
        if let Some(checkpoint) = self.inheritance.take_if(|it| it.end <= next)
            && checkpoint.end == self.state.end
        {
            self.state.inherit(checkpoint);
        }
        if self.high_watermark <= next && !std::mem::replace(&mut self.has_checkpoint, true) {
            self.id.put_checkpoint(&mut self.write, &self.state.encode());
        }
    }

    fn finish(
        mut self,
        catalog_entry: CatalogEntry,
    ) -> io::Result<Vec<(Range<Offset>, Corruption)>> {
        let (id, end) = (self.id, self.state.end);
        if self.rebuild.is_sound {
            self.high_watermark = self.high_watermark.min(end);
        } else if end < self.high_watermark {
            // Offsets that consumers have seen must not be given out again.
            self.note_gap(end..self.high_watermark);
            let known = self.inheritance.as_ref().and_then(LogState::last_epoch);
            let epoch = known.max(self.state.last_epoch()).unwrap_or_default();
            let Batch { header, .. } = Batch::filler(Offset(self.high_watermark.0 - 1), epoch);
            let (appended_at, body) = (Timestamp::NONE, Body::Inline(&[][..]));
            self.keep(Entry { appended_at, follows_unsynced: false, follows: end, header, body })?;
        }
        self.catch_up(Offset::MAX);
        self.open_usage.close(&mut self.write);
        catalog_entry.put(&mut self.write, id);
        (self.cleanup.removed_bytes, self.cleanup.cleaned_bytes) = (0, 0);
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
        let border = self.cleanup.offsets.first_dirty_offset;
        let is_open = self.state.producers.first_open().is_some();
        self.note(gap.start..gap.end.min(border), Corruption::PerhapsMissing);
        let corruption =
            if is_open { Corruption::MissingInTransaction } else { Corruption::Missing };
        self.note(gap.start.max(border)..gap.end, corruption);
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
        self.rebuild.new.iter().try_for_each(|new| new.write(&write))
    }
}
