//! Checks and copies one log, entry by entry, for a [`Rebuild`].

use std::io;
use std::ops::{ControlFlow, Range};

use super::rebuild::{Corruption, Findings, OnLoss, Rebuild};
use crate::base::types::{Offset, Timestamp};
use crate::protocol::batch::Batch;
use crate::storage::index::{
    Body, CatalogEntry, Entry, LogId, OpenUsage, Position, follows_unsynced_in_format_1,
    key_suffix, parse_number, put_number, state_key,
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
}

impl Rebuild<'_> {
    /// Checks and copies one log. Returns the position at which its last body in the journal ends.
    pub(super) fn walk(
        &self,
        id: LogId,
        catalog_entry: CatalogEntry,
        findings: &mut Findings,
    ) -> io::Result<Position> {
        let old = &*self.old.store;
        let cleanup = CleanupState::load(old, id)?;
        let checkpoint = LogState::load(old, id)?;
        let least_end = cleanup.offsets.log_start_offset.max(cleanup.offsets.first_dirty_offset);
        let mut walk = Walk {
            rebuild: self,
            id,
            high_watermark: id.load_high_watermark(old)?.max(checkpoint.end).max(least_end),
            state: LogState::empty_at(cleanup.deleted_before),
            old_checkpoint: Some(checkpoint),
            cleanup: CleanupState { has_lost_entries: false, ..cleanup },
            has_checkpoint: false,
            losses: Vec::new(),
            open_usage: OpenUsage::default(),
            write: WriteBatch::default(),
        };
        let mut covered = Position::default();
        let mut extents = self.old.extents.reader();
        old.try_scan(Family::Log, id.keys_from(walk.state.end).range(), |_, value| {
            let entry = Entry::parse(value)?;
            let position = match entry.body {
                Body::InExtent(at) if !at.is_rewrite() => Some(at),
                _ => None,
            };
            let may_be_torn = position.is_some_and(|at| at >= self.old.synced);
            let is_checked = may_be_torn || self.on_loss == OnLoss::GiveUp;
            let is_intact = !entry.is_lost() && (!is_checked || extents.is_readable(&entry)?);

            // Recovery would truncate the log here too, since a power cut took what was never
            // synced. That is no damage. In a directory that is known to be damaged, an operator is
            // told all the same, and keeps the intact batches that follow.
            let follows_gap =
                follows_unsynced_in_format_1(value) && entry.follows != walk.state.end;
            let is_named = self.on_loss == OnLoss::GiveUp && self.old.damage.is_some();
            let is_torn = !is_named
                && walk.is_past_old_checkpoint()
                && (may_be_torn && !is_intact || follows_gap);
            // A log cannot end before its start, nor within its compacted part.
            let is_cut = self.on_loss == OnLoss::Cut
                && (entry.is_lost() || walk.is_past_old_checkpoint())
                && walk.state.end >= least_end;
            if is_torn || is_cut {
                return Ok(ControlFlow::Break(()));
            }
            if is_intact && let Some(at) = position {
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
    fn is_past_old_checkpoint(&self) -> bool {
        self.old_checkpoint.as_ref().is_none_or(|it| it.end <= self.state.end)
    }

    /// Copies an entry. What is given up becomes an empty batch, so that its offsets stay taken.
    fn take(&mut self, entry: Entry<&[u8]>, is_intact: bool) -> io::Result<()> {
        if is_intact {
            return self.keep(entry);
        }
        let mut header = entry.header;
        if entry.is_lost() {
            self.note_gap(entry.offsets());
            if self.rebuild.on_loss == OnLoss::Mark {
                self.copy_aborted_txns(entry.offsets())?;
                self.cleanup.has_lost_entries = true;
                return self.keep(entry);
            }
            let count = header.offset_count();
            header =
                Batch::filler(header.base_offset(), count, header.leader_epoch(), Timestamp::NONE)
                    .header;
        } else {
            self.note(entry.offsets(), Corruption::Damaged);
        }
        self.cleanup.has_holes = true;
        self.keep(Entry { header: Batch::emptied(header).header, body: Body::Inline(&[]), ..entry })
    }

    /// Copies what the old index of aborted transactions has for the markers in `offsets`. That is
    /// right even where a marker, or a transaction's first batches, are gone.
    fn copy_aborted_txns(&mut self, offsets: Range<Offset>) -> io::Result<()> {
        let keys = self.id.keys_of(offsets);
        self.rebuild.old.store.try_scan(Family::Txn, keys.range(), |key, value| {
            self.write.put(Family::Txn, key, &[value]);
            self.state.last_abort = Some(Offset(key_suffix(key)? as i64));
            Ok(ControlFlow::Continue(()))
        })
    }

    fn keep(&mut self, entry: Entry<&[u8]>) -> io::Result<()> {
        let id = self.id;
        let header = entry.header;
        self.handle_checkpoints(header.last_offset());
        Entry { follows: self.state.end, ..entry }.put(&mut self.write, id);
        let aborted = self.state.apply(&header, entry.marker(), entry.appended_at);
        self.state.unreplicated_txns.first_at(self.state.end);
        // Behind lost entries, a transaction may only seem to be open, since its marker is among
        // them.
        if let Some(aborted) = aborted
            && !self.cleanup.has_lost_entries
        {
            aborted.put(&mut self.write, id);
        }
        if header.is_control() {
            self.copy_aborted_txns(entry.offsets())?;
        }
        if self.state.is_time_index_point() {
            let key = id.time_key(self.state.max_timestamp);
            put_number(&mut self.write, Family::Time, key, self.state.end.0 as u64);
        }
        if let Body::InExtent(at) = entry.body {
            self.open_usage.add(id, at, &header, &mut self.write);
        }
        if self.write.as_bytes().len() >= EDIT_BYTES { self.store() } else { Ok(()) }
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
        let old = &*self.rebuild.old.store;
        self.high_watermark = self.high_watermark.min(self.state.end);
        if self.cleanup.has_lost_entries {
            // The time index that was computed here lacks the timestamps of the lost batches.
            self.write.delete_range(Family::Time, id.keys().range());
            old.try_scan(Family::Time, id.keys().range(), |key, value| {
                if Offset(parse_number(value)? as i64) <= self.state.end {
                    self.write.put(Family::Time, key, &[value]);
                }
                Ok(ControlFlow::Continue(()))
            })?;
        }
        self.handle_checkpoints(Offset::MAX);
        self.open_usage.close(&mut self.write);
        catalog_entry.put(&mut self.write, id);
        self.cleanup.removed_bytes = 0;
        self.cleanup.cleaned_bytes = 0;
        // What is kept may then differ from the other replicas in ways that no gap shows.
        self.cleanup.has_holes |=
            self.rebuild.on_loss == OnLoss::GiveUp && !self.rebuild.old.is_complete;
        self.cleanup.put(&mut self.write, id);
        id.put_high_watermark(&mut self.write, self.high_watermark);
        if old.get(Family::State, &state_key::unsynced_flag(id))?.is_some() {
            id.put_unsynced_flag(&mut self.write);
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
        let write = std::mem::take(&mut self.write);
        match self.rebuild.new {
            Some(new) => new.write(&write),
            None => Ok(()),
        }
    }
}
