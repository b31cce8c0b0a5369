//! The way through one log, entry by entry.

use std::io;
use std::ops::{ControlFlow, Range};

use super::{Corruption, Findings, Salvage};
use crate::base::types::{Offset, Timestamp};
use crate::protocol::batch::Batch;
use crate::storage::log::chores::STEP_BYTES;
use crate::storage::log::extents::ExtentReader;
use crate::storage::log::format::{Body, Entry, Listing, Position, ReplicaId, put_number, state};
use crate::storage::log::front::Front;
use crate::storage::log::shares::Sharing;
use crate::storage::log::summary::Summary;
use crate::storage::store::{Family, WriteBatch};

struct Walk<'a> {
    salvage: &'a Salvage<'a>,
    id: ReplicaId,
    front: Front,
    committed: Offset,
    summary: Summary,
    /// The old checkpoint, until the walk has reached it. It knows of producers whose batches are gone.
    inheritance: Option<Summary>,
    has_checkpoint: bool,
    losses: Vec<(Range<Offset>, Corruption)>,
    sharing: Sharing,
    write: WriteBatch,
    unwritten_bytes: u64,
}

impl Salvage<'_> {
    /// Returns where the last body in an extent ends.
    pub(super) fn walk(
        &self,
        id: ReplicaId,
        listing: Listing,
        synced: Position,
        findings: &mut Findings,
    ) -> io::Result<Position> {
        let (front, checkpoint) = (Front::load(self.old, id)?, Summary::load(self.old, id)?);
        let mark = id.load_commit_mark(self.old)?;
        let mut walk = Walk {
            salvage: self,
            id,
            committed: mark
                .max(checkpoint.end)
                .max(front.marks.log_start_offset)
                .max(front.marks.first_dirty_offset),
            summary: Summary::empty_at(front.dropped),
            inheritance: Some(checkpoint),
            front,
            has_checkpoint: false,
            losses: Vec::new(),
            sharing: Sharing::default(),
            write: WriteBatch::default(),
            unwritten_bytes: 0,
        };
        let (dir, mut covered) = (self.claim.path.join("extents"), Position::default());
        let mut extents = ExtentReader::new(&*self.claim.disk, &dir);
        self.old.try_scan(Family::Log, id.keys_from(walk.summary.end).range(), |_, value| {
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
        let losses = walk.finish(listing)?.into_iter();
        findings.losses.extend(losses.map(|(offsets, harm)| (listing.partition, offsets, harm)));
        Ok(covered)
    }
}

impl Walk<'_> {
    /// Whether a start would cut the log here, because a power cut took what was never synced.
    fn is_torn_at(&self, entry: &Entry<&[u8]>, is_intact: bool, synced: Position) -> bool {
        let lacks_body = !is_intact && matches!(entry.body, Body::InExtent(at) if at >= synced);
        let follows_gap = entry.follows_unsynced && entry.follows != self.summary.end;
        self.inheritance.as_ref().is_none_or(|it| it.end <= self.summary.end)
            && (lacks_body || follows_gap)
    }

    fn take(&mut self, entry: Entry<&[u8]>, is_intact: bool) -> io::Result<()> {
        let (header, end) = (entry.header, self.summary.end);
        // Where the record of a truncation is lost, the batches that it removed are back.
        if self.summary.batches > 0
            && (header.base_offset() < end
                || Some(header.leader_epoch()) < self.summary.last_epoch())
        {
            return Ok(());
        }
        if !self.salvage.is_sound {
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
        Entry { follows: self.summary.end, ..entry }.put(&mut self.write, id);
        let aborted = self.summary.apply(&header, entry.marker(), entry.appended_at);
        self.summary.closing.first_at(self.summary.end);
        if header.is_control() {
            // The old entry is right even where the transaction's first batches are gone.
            let key = id.entry_key(header.last_offset());
            aborted.inspect(|aborted| aborted.put(&mut self.write, id));
            if let Some(old) = self.salvage.old.get(Family::Txn, &key)? {
                self.write.put(Family::Txn, &key, &[&old]);
                self.summary.last_abort = Some(header.last_offset());
            }
        }
        if self.summary.is_time_index_point() {
            let key = id.time_key(self.summary.max_timestamp);
            put_number(&mut self.write, Family::Time, key, self.summary.end.0 as u64);
        }
        if let Body::InExtent(at) = entry.body {
            self.sharing.add(id, at, &header, &mut self.write);
        }
        self.unwritten_bytes += entry.store_bytes();
        if self.unwritten_bytes >= STEP_BYTES as u64 { self.store() } else { Ok(()) }
    }

    /// Does what is due before the batch that ends at `next`.
    fn catch_up(&mut self, next: Offset) {
        if let Some(checkpoint) = self.inheritance.take_if(|it| it.end <= next)
            && checkpoint.end == self.summary.end
        {
            self.summary.inherit(checkpoint);
        }
        if self.committed <= next && !std::mem::replace(&mut self.has_checkpoint, true) {
            self.id.put_checkpoint(&mut self.write, &self.summary.encode());
        }
    }

    fn finish(mut self, listing: Listing) -> io::Result<Vec<(Range<Offset>, Corruption)>> {
        let (id, end) = (self.id, self.summary.end);
        if self.salvage.is_sound {
            self.committed = self.committed.min(end);
        } else if end < self.committed {
            // Offsets that consumers have seen must not be given out again.
            self.note_gap(end..self.committed);
            let known = self.inheritance.as_ref().and_then(Summary::last_epoch);
            let epoch = known.max(self.summary.last_epoch()).unwrap_or_default();
            let Batch { header, .. } = Batch::filler(Offset(self.committed.0 - 1), epoch);
            let (appended_at, body) = (Timestamp::NONE, Body::Inline(&[][..]));
            self.keep(Entry { appended_at, follows_unsynced: false, follows: end, header, body })?;
        }
        self.catch_up(Offset::MAX);
        self.sharing.close(&mut self.write);
        listing.put(&mut self.write, id);
        (self.front.removed_bytes, self.front.settled_bytes) = (0, 0);
        self.front.has_holes |= !self.salvage.is_sound || !self.losses.is_empty();
        self.front.put(&mut self.write, id);
        id.put_commit_mark(&mut self.write, self.committed);
        if self.salvage.old.get(Family::State, &state::unsynced_mark(id))?.is_some() {
            self.write.put(Family::State, &state::unsynced_mark(id), &[]);
        }
        self.store()?;
        Ok(self.losses)
    }

    fn note_gap(&mut self, gap: Range<Offset>) {
        let border = self.front.marks.first_dirty_offset;
        let is_open = self.summary.producers.first_open().is_some();
        self.note(gap.start..gap.end.min(border), Corruption::PerhapsMissing);
        let harm = if is_open { Corruption::MissingInTransaction } else { Corruption::Missing };
        self.note(gap.start.max(border)..gap.end, harm);
    }

    fn note(&mut self, offsets: Range<Offset>, harm: Corruption) {
        let offsets = offsets.start.max(self.front.marks.log_start_offset)..offsets.end;
        match self.losses.last_mut() {
            _ if offsets.is_empty() => {}
            Some((last, same))
                if *same == harm
                    && (last.end == offsets.start || harm == Corruption::PerhapsMissing) =>
            {
                last.end = offsets.end;
            }
            _ => self.losses.push((offsets, harm)),
        }
    }

    fn store(&mut self) -> io::Result<()> {
        self.unwritten_bytes = 0;
        let write = std::mem::take(&mut self.write);
        self.salvage.new.iter().try_for_each(|new| new.write(&write))
    }
}
