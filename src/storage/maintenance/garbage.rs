//! Garbage collection: gives the space of removed batches back to the file system.
//!
//! Logs share extents, so an extent can be deleted only once all its bodies are dead. If it is
//! mostly dead, its live bodies are first moved to a rewrite extent, sorted by log. That takes one
//! sync for every few megabytes, however many logs there are.
//!
//! Invariant: an extent is deleted only once no durable entry points into it, no reader can still
//! have an entry that did, and recovery needs none of its frames.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::edit::EDIT_BYTES;
use super::occupancy::Occupancy;
use crate::base::types::Offset;
use crate::storage::index::{Body, Entry, LogId, state_key};
use crate::storage::log::{Log, LogDir};
use crate::storage::state::LogError;
use crate::storage::store::{Family, WriteBatch};
use crate::storage::write::Reclaiming;

/// Many extents are measured in one edit. Each edit may have to wait for the syncs of another, so
/// with one for each extent the collection could fall ever further behind.
const EXTENTS_PER_EDIT: usize = 32;

/// For some logs, the offsets whose bodies may still be in an extent.
pub(super) type Usages = Vec<(Log, Range<Offset>)>;

impl LogDir {
    /// Collects at once, since the last process may have ended with garbage left.
    pub(super) async fn collect_garbage_in_background(self: &Arc<Self>) -> Result<(), LogError> {
        loop {
            self.collect_garbage().await?;
            self.garbage.collection_due().await;
        }
    }

    pub(in crate::storage) async fn collect_garbage(self: &Arc<Self>) -> Result<(), LogError> {
        let newly_dead_bytes = self.garbage.take_dead_batch_bytes();
        let extents = self.measure_extents().await?;
        // Only now is it known how far appends may run ahead in a directory of this size.
        self.garbage.set_extent_bytes(total_size(&extents));
        let remaining_bytes = self.free_extents(extents).await?;
        self.garbage.set_extent_bytes(remaining_bytes);
        self.garbage.note_collected(newly_dead_bytes);
        Ok(())
    }

    async fn measure_extents(self: &Arc<Self>) -> Result<Vec<Occupancy>, LogError> {
        let mut extents = Vec::new();
        for some in self.blocking(|dir| dir.extents.list()).await?.chunks(EXTENTS_PER_EDIT) {
            extents.extend(self.measure_in_one_edit(some.to_vec()).await?);
        }
        Ok(extents)
    }

    async fn measure_in_one_edit(
        self: &Arc<Self>,
        extents: Vec<u32>,
    ) -> Result<Vec<Occupancy>, LogError> {
        let measured = self.edit_unless_closed(move |dir| Ok(dir.measure_all(&extents))).await?;
        Ok(measured.unwrap_or_default())
    }

    /// How large the extents may be together. Dead bytes may come to an eighth of the live ones,
    /// plus two extents. The slack is less on a nearly full disk, where two extents could be most
    /// of what a deletion was to free.
    fn allowed_bytes(&self, extents: &[Occupancy]) -> u64 {
        let live_bytes: u64 = extents.iter().map(|occupancy| occupancy.live).sum();
        let slack_bytes = (2 * u64::from(self.extents.full_at_bytes())).min(self.room_bytes());
        live_bytes + live_bytes / 8 + slack_bytes
    }

    /// Deletes the extents that are unused or worth emptying. Returns the size of all that remain.
    async fn free_extents(self: &Arc<Self>, mut extents: Vec<Occupancy>) -> Result<u64, LogError> {
        let reclaiming = self.writer.begin_reclaiming();
        let allowed_bytes = self.allowed_bytes(&extents);

        // Those that need neither copying nor a flush go first, since they need no free space.
        let is_free_to_go = |occupancy: &mut Occupancy| {
            occupancy.is_unused && !self.writer.is_needed_for_recovery(occupancy.extent)
        };
        let mut emptied: Vec<_> = extents.extract_if(.., is_free_to_go).collect();
        self.remove_extents(&mut emptied, &reclaiming).await?;

        let mut total_bytes = total_size(&extents);
        // The extents with the smallest live fraction free the most for what must be copied.
        extents.sort_by_key(|each| (each.live * 1024 / each.size.max(1), each.extent));
        for mut candidate in extents {
            if !candidate.is_sealed {
                // An open extent may have grown since, also by the moves of this collection.
                let Some(now) = self.measure_in_one_edit(vec![candidate.extent]).await?.pop()
                else {
                    continue;
                };
                total_bytes = total_bytes - candidate.size + now.size;
                candidate = now;
            }
            if candidate.is_unused {
                total_bytes -= candidate.size;
                emptied.push(candidate);
            } else if self.is_worth_emptying(&candidate, total_bytes > allowed_bytes) {
                // Copying needs space, so first get that of the extents which are empty already.
                self.remove_extents(&mut emptied, &reclaiming).await?;
                if self.has_space_to_empty(&candidate) && self.evacuate(candidate.extent).await? {
                    total_bytes -= candidate.size - candidate.live;
                    emptied.push(candidate);
                }
            }
        }
        self.remove_extents(&mut emptied, &reclaiming).await?;
        Ok(total_bytes)
    }

    fn is_worth_emptying(&self, candidate: &Occupancy, has_too_much_garbage: bool) -> bool {
        let Occupancy { extent, size, live, is_sealed, .. } = *candidate;
        if !is_sealed {
            // Part of this file may only be reserved for later frames.
            let written = self.writer.written_bytes(extent).min(size);
            let dead = written.saturating_sub(live);
            let is_mostly_dead = live * 10 <= written || (!self.has_room() && dead * 8 >= written);
            return is_mostly_dead && dead >= self.garbage.least_gain_bytes();
        }
        let is_nearly_dead = live * 10 <= size;
        let is_short_of_space = has_too_much_garbage || !self.has_room();
        is_nearly_dead || (is_short_of_space && (size - live) * 12 >= size)
    }

    /// The moved entries go to the journal too, and the store may have to be flushed afterwards.
    fn has_space_to_empty(&self, candidate: &Occupancy) -> bool {
        let needs_flush = self.writer.is_needed_for_recovery(candidate.extent);
        let flush_bytes = if needs_flush { self.store.unflushed_bytes() } else { 0 };
        self.free_space.can_write(candidate.live + candidate.live / 4 + flush_bytes)
    }

    /// Moves an extent's live bodies to a rewrite extent. Returns whether that could be done.
    async fn evacuate(self: &Arc<Self>, extent: u32) -> Result<bool, LogError> {
        let usages = self.edit_unless_closed(move |dir| {
            dir.writer.seal(extent)?;
            dir.live_usages(extent)
        });
        let Some(mut usages) = usages.await? else { return Ok(false) };
        // `move_some` takes them from the end.
        usages.sort_by_key(|(log, offsets)| std::cmp::Reverse((log.inner.id, offsets.start)));
        while !usages.is_empty() {
            match self.edit_unless_closed(move |dir| dir.move_some(extent, usages)).await? {
                Some(rest) => usages = rest,
                None => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Moves as many bodies out of an extent as one edit may. Returns the usages that remain.
    ///
    /// The new entries are not synced. Until they are, the old bodies stay.
    fn move_some(&self, extent: u32, mut usages: Usages) -> io::Result<Usages> {
        let mut moved: Vec<(LogId, Entry<Bytes>)> = Vec::new();
        let mut bytes = 0;
        while bytes < EDIT_BYTES
            && let Some((log, offsets)) = usages.pop()
        {
            let mut entries = Vec::new();
            let mut next = offsets.end;
            log.scan(log.without_deleted(offsets.clone()), |entry| {
                if bytes >= EDIT_BYTES {
                    next = entry.header.last_offset();
                } else if entry.is_in(extent) {
                    bytes += entry.header.size();
                    entries.push(entry.to_owned());
                }
                next == offsets.end
            })?;
            // The bodies are not checked. A corrupt one is moved as it is, and repaired when it is
            // found.
            for (entry, body) in entries.iter().zip(log.load_bodies(&entries)?) {
                moved.push((log.inner.id, entry.with_body(Body::Inline(body))));
            }
            if next < offsets.end {
                usages.push((log, next..offsets.end));
            }
        }
        let mut write = WriteBatch::default();
        self.writer.rewrite(&moved, &mut write)?;
        if usages.is_empty() {
            // The extent then counts as unused, even if this collection does not get to delete it.
            write.delete_range(Family::State, state_key::usages_of(extent).range());
        }
        self.writer.write(write)?;
        self.measure_space();
        self.metrics.moved_bytes.increment(bytes as u64);
        Ok(usages)
    }

    /// Deletes sealed extents to which no entry points, and clears the list.
    async fn remove_extents(
        self: &Arc<Self>,
        emptied: &mut Vec<Occupancy>,
        reclaiming: &Reclaiming<'_>,
    ) -> Result<(), LogError> {
        let extents: Vec<_> = emptied.iter().map(|it| it.extent).collect();
        let copied_bytes = emptied.iter().map(|it| it.live).sum();
        let freed_bytes = emptied.drain(..).map(|it| it.size - it.live).sum();
        if extents.is_empty() {
            return Ok(());
        }
        let removed = self.edit_unless_closed(move |dir| {
            let needs_flush = extents.iter().any(|&it| dir.writer.is_needed_for_recovery(it));
            if needs_flush && !dir.free_space.can_write(dir.store.unflushed_bytes()) {
                return Ok(false);
            }
            let mut write = WriteBatch::default();
            for &extent in &extents {
                write.delete_range(Family::State, state_key::usages_of(extent).range());
            }
            dir.writer.write_synced(write)?;
            if needs_flush {
                dir.writer.flush()?;
            }
            dir.health.attempt(|| dir.extents.remove(&extents))?;
            dir.measure_space();
            Ok(true)
        });
        if removed.await? == Some(true) {
            reclaiming.note_freed(freed_bytes, copied_bytes);
        }
        Ok(())
    }
}

fn total_size(extents: &[Occupancy]) -> u64 {
    extents.iter().map(|occupancy| occupancy.size).sum()
}
