//! Garbage collection: gives the space of removed batches back to the file system.
//!
//! Logs share extents, so an extent can be deleted only once all its bodies are dead. If it is
//! mostly dead, its live bodies are first moved to the newest extent.
//!
//! Invariant: an extent is deleted only once no synced entry points into it, and no reader can
//! still have an entry that did.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::edit::EDIT_BYTES;
use crate::base::types::Offset;
use crate::storage::index::{Body, ExtentUsage, Position, state_key};
use crate::storage::log::{Log, LogDir};
use crate::storage::state::LogError;
use crate::storage::store::{Family, WriteBatch};

/// Many extents are measured in one edit. Each edit may have to wait for the syncs of another, so
/// with one for each extent the collection could fall ever further behind.
const EXTENTS_PER_EDIT: usize = 32;
/// How soon to try again with an extent whose last bodies have no entries yet.
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// The size of an extent, and about how many of its bytes are live.
struct Occupancy {
    extent: u32,
    size: u64,
    live: u64,
}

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
        let newest = self.extents.end().extent;
        let mut candidates = Vec::new();
        for extents in self.blocking(|dir| dir.extents.list()).await?.chunks(EXTENTS_PER_EDIT) {
            let extents = extents.to_vec();
            let surveyed = self.collection_edit(move |dir| Ok(dir.survey(&extents))).await?;
            candidates.extend(surveyed.unwrap_or_default());
        }
        let mut total_bytes: u64 = candidates.iter().map(|it| it.size).sum();
        let live_bytes: u64 = candidates.iter().map(|it| it.live).sum();
        let full_extent_bytes = u64::from(self.settings().extent_bytes);
        // Dead bytes may come to a quarter of the live ones, plus two extents.
        let allowed_bytes = live_bytes + live_bytes / 4 + 2 * full_extent_bytes;
        // Freeing less than this is not worth beginning a new extent, or compacting RocksDB.
        let least_gain = full_extent_bytes / 64;
        candidates
            .retain(|it| it.extent < newest || (it.size >= least_gain && it.is_nearly_dead()));
        // The extents with the smallest live fraction free the most for what must be copied.
        candidates.sort_by_key(|it| (it.live * 1024 / it.size.max(1), it.extent));

        for it in candidates {
            let is_due = it.is_nearly_dead() || (total_bytes > allowed_bytes && it.live < it.size);
            if is_due && (it.live == 0 || self.has_reserve()) && self.evacuate(it.extent).await? {
                total_bytes -= it.size - it.live;
            }
        }
        self.garbage.set_extent_bytes(total_bytes);
        // A busy directory collects several times a second. That is too often to compact RocksDB
        // for a small gain.
        let urgent_bytes = self.garbage.urgent_bytes();
        let least_gain = if newly_dead_bytes >= urgent_bytes { urgent_bytes } else { least_gain };
        self.blocking(move |dir| dir.shrink_store(least_gain)).await?;
        self.free_space.measure_soon();
        Ok(())
    }

    /// Runs one edit. Gives `None` if the directory has closed, or if a read
    /// fails, which is reported.
    async fn collection_edit<T: Send + 'static>(
        self: &Arc<Self>,
        action: impl FnOnce(&Arc<Self>) -> io::Result<T> + Send + 'static,
    ) -> Result<Option<T>, LogError> {
        let dir = self.clone();
        let done = self.edits.run(move || {
            if dir.edits.is_directory_closed() { Ok(None) } else { action(&dir).map(Some) }
        });
        let done = done.await;
        self.check_online()?;
        Ok(done.unwrap_or_else(|error| {
            self.health.report_unreadable(None, &error);
            None
        }))
    }

    /// Deletes the extents that have no live bodies, and measures the others.
    fn survey(self: &Arc<Self>, extents: &[u32]) -> Vec<Occupancy> {
        let mut kept = Vec::new();
        for &extent in extents {
            if self.check_online().is_err() {
                break;
            }
            match self.remove_if_dead(extent) {
                Ok(Some(occupancy)) => kept.push(occupancy),
                Ok(None) => {}
                Err(error) => self.health.report_unreadable(None, &error),
            }
        }
        kept
    }

    /// Returns the occupancy of an extent that stays.
    fn remove_if_dead(self: &Arc<Self>, extent: u32) -> io::Result<Option<Occupancy>> {
        let occupancy = self.measure(extent)?;
        // The live size is only an estimate, so the offsets in the usage records have the last
        // word.
        if occupancy.live == 0
            && extent < self.writer.first_open_extent()
            && self.live_usages(extent)?.is_empty()
        {
            self.remove_extent(extent)?;
            return Ok(None);
        }
        Ok(Some(occupancy))
    }

    /// Adds up an extent's usage records. A record that was never closed, or whose batches an edit
    /// may have removed, is first computed again from the entries.
    fn measure(self: &Arc<Self>, extent: u32) -> io::Result<Occupancy> {
        let mut write = WriteBatch::default();
        let mut live = 0;
        let is_sealed = extent < self.writer.first_open_extent();
        for (at, mut usage) in ExtentUsage::all_of(&*self.store, extent)? {
            let Some(log) = self.log(usage.log_id()) else { continue };
            let open = log.inner.open_usage().get(at);
            let cleanup = log.inner.cleanup_state();
            usage = open.unwrap_or(usage);
            let offsets = usage.offsets().start.max(cleanup.deleted_before)..usage.offsets().end;
            let is_edited = usage.offsets().start
                < cleanup.deleted_before.max(cleanup.offsets.first_dirty_offset);
            if offsets.is_empty() {
                continue;
            }
            if usage.end.is_none() || (is_edited && usage.edit_count != cleanup.edit_count) {
                let mut end = offsets.start;
                usage.bytes = 0;
                usage.edit_count = cleanup.edit_count;
                log.scan(offsets, |entry| {
                    if entry.is_in(extent) {
                        usage.bytes += entry.body_bytes() as u64;
                        end = entry.header.last_offset().next();
                    }
                    true
                })?;
                if is_sealed {
                    log.inner.open_usage().forget(at);
                    usage.end = Some(end.0);
                    usage.put(&mut write, at);
                }
            }
            live += usage.bytes;
        }
        if !write.is_empty() {
            self.health.attempt(|| self.store.write(&write))?;
        }
        let size = self.extents.size(extent)?;
        Ok(Occupancy { extent, size, live: live.min(size) })
    }

    /// Moves an extent's live bodies to the newest one, and deletes it. Returns whether that could
    /// be done.
    async fn evacuate(self: &Arc<Self>, extent: u32) -> Result<bool, LogError> {
        let usages = self.collection_edit(move |dir| {
            dir.extents.seal(extent);
            if extent >= dir.writer.first_open_extent() {
                dir.garbage.collect_within(RETRY_AFTER);
                return Ok(None);
            }
            Ok(Some(dir.live_usages(extent)?))
        });
        let Some(usages) = usages.await?.flatten() else { return Ok(false) };
        for (log, mut offsets) in usages {
            while !offsets.is_empty() {
                let log = log.clone();
                let rest = offsets.clone();
                match self.collection_edit(move |_| log.move_out(extent, rest)).await? {
                    Some(next) => offsets.start = next,
                    None => return Ok(false),
                }
            }
        }
        Ok(self.collection_edit(move |dir| dir.remove_extent(extent)).await?.is_some())
    }

    fn remove_extent(&self, extent: u32) -> io::Result<()> {
        self.extents.wait_for_readers();
        self.health.attempt(|| {
            self.extents.remove(extent)?;
            let mut write = WriteBatch::default();
            write.delete_range(Family::State, state_key::usages_of(extent).range());
            self.store.write(&write)
        })
    }

    /// For each log, the offsets whose bodies may still be in an extent that takes no more.
    fn live_usages(self: &Arc<Self>, extent: u32) -> io::Result<Vec<(Log, Range<Offset>)>> {
        let live = |(at, usage): (Position, ExtentUsage)| {
            let log = self.log(usage.log_id())?;
            let open_usage = &mut *log.inner.open_usage();
            let offsets = open_usage.get(at).unwrap_or(usage).offsets();
            open_usage.forget(at);
            let offsets = offsets.start.max(log.inner.with_cleanup_state(|it| it.deleted_before))
                ..offsets.end;
            (!offsets.is_empty()).then(|| (log.clone(), offsets))
        };
        Ok(ExtentUsage::all_of(&*self.store, extent)?.into_iter().filter_map(live).collect())
    }

    /// Compacts RocksDB if that frees `least` bytes, and a quarter of its size. RocksDB itself
    /// drops deleted values only as new writes cause compactions, which a quiet store lacks.
    fn shrink_store(&self, least: u64) -> io::Result<()> {
        let dead = self.garbage.dead_store_bytes();
        let size = self.store.file_bytes(Family::Log)?;
        if dead < least.max(size / 4) || !self.free_space.has_reserve_for(size.saturating_sub(dead))
        {
            return Ok(());
        }
        self.garbage.subtract_dead_store_bytes(dead);
        self.store.shrink(Family::Log)
    }
}

impl Occupancy {
    /// An extent of which a tenth or less is live is always worth emptying.
    fn is_nearly_dead(&self) -> bool {
        self.live * 10 <= self.size
    }
}

impl Log {
    /// Moves some of the bodies in `offsets` out of an extent. Returns the offset from which to go
    /// on.
    fn move_out(&self, extent: u32, offsets: Range<Offset>) -> io::Result<Offset> {
        let mut entries = Vec::new();
        let mut bytes = 0;
        let mut next = offsets.end;
        self.scan(
            offsets.start.max(self.inner.cleanup_state().deleted_before)..offsets.end,
            |entry| {
                if bytes >= EDIT_BYTES {
                    next = entry.header.last_offset();
                } else if entry.is_in(extent) {
                    bytes += entry.header.size();
                    entries.push(entry.to_owned());
                }
                next == offsets.end
            },
        )?;
        if entries.is_empty() {
            return Ok(next);
        }
        // The bodies are not checked. A corrupt one is moved as it is, and repaired when a read
        // finds it.
        let bodies = self.load_bodies(&entries)?;
        for (entry, body) in entries.iter_mut().zip(bodies) {
            entry.body = Body::Inline(body);
        }
        let mut write = WriteBatch::default();
        self.rewrite(&entries, &mut write)?;
        self.dir.writer.write_edit_synced(write)?;
        self.dir.metrics.moved_bytes.increment(bytes as u64);
        Ok(next)
    }
}
