//! Gives the space of removed batches back to the file system.
//!
//! Logs share extents, so an extent that is mostly dead has its live rest moved to the newest one.
//! Invariant: an extent goes only once no synced entry points into it, and no reader still might.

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

/// Dead bytes may come to the live ones divided by this, and two extents more.
const LIVE_PER_DEAD: u64 = 4;
/// An extent that is this many times larger than its live rest is always worth emptying.
const SIZE_PER_LIVE: u64 = 10;
/// Less than this is not worth a new extent, or a rewrite of the store.
const SMALLEST_PART_OF_EXTENT: u64 = 64;
/// Each step may have to wait for a chore's syncs, so one for each extent could fall ever further behind.
const EXTENTS_PER_STEP: usize = 32;
const RETRY_AFTER: Duration = Duration::from_secs(1);

struct Occupancy {
    extent: u32,
    size: u64,
    live: u64,
}

impl LogDir {
    /// Begins with a survey, since the last run may have ended before it could make one.
    pub(super) async fn collect_garbage_in_background(self: &Arc<Self>) -> Result<(), LogError> {
        loop {
            self.collect_garbage().await?;
            self.garbage.collection_due().await;
        }
    }

    pub(in crate::storage) async fn collect_garbage(self: &Arc<Self>) -> Result<(), LogError> {
        let died_bytes = self.garbage.take_dead_batch_bytes();
        let (mut all, newest) = (Vec::new(), self.extents.end().extent);
        for some in self.blocking(|dir| dir.extents.list()).await?.chunks(EXTENTS_PER_STEP) {
            let some = some.to_vec();
            all.extend(
                self.reclaim_step(move |dir| Ok(dir.survey(&some))).await?.into_iter().flatten(),
            );
        }
        let (size, live) = all.iter().fold((0, 0), |sum, it| (sum.0 + it.size, sum.1 + it.live));
        let allowed = live + live / LIVE_PER_DEAD + 2 * u64::from(self.settings().extent_bytes);
        let least = u64::from(self.settings().extent_bytes) / SMALLEST_PART_OF_EXTENT;
        all.retain(|it| it.extent < newest || (it.size >= least && it.is_nearly_dead()));
        all.sort_by_key(|it| (it.live * 1024 / it.size.max(1), it.extent));

        let mut size = size;
        for usage in all {
            let is_due = usage.is_nearly_dead() || (size > allowed && usage.live < usage.size);
            if is_due
                && (usage.live == 0 || self.has_reserve())
                && self.evacuate(usage.extent).await?
            {
                size -= usage.size - usage.live;
            }
        }
        self.garbage.set_extent_bytes(size);
        // A busy directory surveys several times a second, which is too often for a rewrite.
        let least = if died_bytes >= self.garbage.urgent_bytes() {
            self.garbage.urgent_bytes()
        } else {
            least
        };
        self.blocking(move |dir| dir.shrink_store(least)).await?;
        self.free_space.measure_soon();
        Ok(())
    }

    /// A read that fails is reported, and gives `None`.
    async fn reclaim_step<T: Send + 'static>(
        self: &Arc<Self>,
        step: impl FnOnce(&Arc<Self>) -> io::Result<T> + Send + 'static,
    ) -> Result<Option<T>, LogError> {
        let dir = self.clone();
        let done = self.env.blocking(move || {
            let edit = dir.edits.begin();
            if edit.is_directory_closed() { Ok(None) } else { step(&dir).map(Some) }
        });
        let done = done.await;
        self.check_online()?;
        Ok(done.inspect_err(|error| self.health.report_unreadable(None, error)).unwrap_or(None))
    }

    /// Deletes the extents in which nothing lives, and measures the others.
    fn survey(self: &Arc<Self>, extents: &[u32]) -> Vec<Occupancy> {
        let rest = |extent| {
            let usage = self.measure(extent)?;
            let is_dead = usage.live == 0
                && extent < self.writer.first_open_extent()
                && self.live_usages(extent)?.is_empty();
            if is_dead { self.remove_extent(extent).map(|()| None) } else { Ok(Some(usage)) }
        };
        let online = extents.iter().take_while(|_| self.check_online().is_ok());
        let surveyed = online.map(|&extent| {
            rest(extent).inspect_err(|error| self.health.report_unreadable(None, error))
        });
        surveyed.flatten().flatten().collect()
    }

    fn measure(self: &Arc<Self>, extent: u32) -> io::Result<Occupancy> {
        let (mut write, mut live) = (WriteBatch::default(), 0);
        let is_sealed = extent < self.writer.first_open_extent();
        for (at, mut usage) in ExtentUsage::all_of(&*self.store, extent)? {
            let Some(log) = self.log(usage.inner()) else { continue };
            let (growing, cleanup) = (log.inner.open_usage().get(at), log.inner.cleanup_state());
            usage = growing.unwrap_or(usage);
            let offsets = usage.offsets().start.max(cleanup.deleted_before)..usage.offsets().end;
            let is_edited = usage.offsets().start
                < cleanup.deleted_before.max(cleanup.offsets.first_dirty_offset);
            if offsets.is_empty() {
                continue;
            }
            if usage.end.is_none() || (is_edited && usage.edit_count != cleanup.edit_count) {
                let mut end = offsets.start;
                (usage.bytes, usage.edit_count) = (0, cleanup.edit_count);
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

    /// Moves what lives in an extent, and deletes it. Returns whether that could be done.
    async fn evacuate(self: &Arc<Self>, extent: u32) -> Result<bool, LogError> {
        let usages = self.reclaim_step(move |dir| {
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
                let (log, rest) = (log.clone(), offsets.clone());
                match self.reclaim_step(move |_| log.move_out(extent, rest)).await? {
                    Some(next) => offsets.start = next,
                    None => return Ok(false),
                }
            }
        }
        Ok(self.reclaim_step(move |dir| dir.remove_extent(extent)).await?.is_some())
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

    fn live_usages(self: &Arc<Self>, extent: u32) -> io::Result<Vec<(Log, Range<Offset>)>> {
        let live = |(at, usage): (Position, ExtentUsage)| {
            let log = self.log(usage.inner())?;
            let open_usage = &mut *log.inner.open_usage();
            let offsets = open_usage.get(at).unwrap_or(usage).offsets();
            open_usage.forget(at);
            let offsets = offsets.start.max(log.inner.with_cleanup_state(|it| it.deleted_before))
                ..offsets.end;
            (!offsets.is_empty()).then(|| (log.clone(), offsets))
        };
        Ok(ExtentUsage::all_of(&*self.store, extent)?.into_iter().filter_map(live).collect())
    }

    /// RocksDB drops deleted values only as new writes push them down, which a quiet store lacks.
    fn shrink_store(&self, least: u64) -> io::Result<()> {
        let (dead, size) = (self.garbage.dead_store_bytes(), self.store.file_bytes(Family::Log)?);
        if dead < least.max(size / LIVE_PER_DEAD)
            || !self.free_space.has_reserve_for(size.saturating_sub(dead))
        {
            return Ok(());
        }
        self.garbage.subtract_dead_store_bytes(dead);
        self.store.shrink(Family::Log)
    }
}

impl Occupancy {
    fn is_nearly_dead(&self) -> bool {
        self.live * SIZE_PER_LIVE <= self.size
    }
}

impl Log {
    /// Moves some of the bodies in `offsets` out of an extent. Returns where to go on.
    fn move_out(&self, extent: u32, offsets: Range<Offset>) -> io::Result<Offset> {
        let (mut entries, mut bytes, mut next) = (Vec::new(), 0, offsets.end);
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
        // Damage moves with the bytes, and whoever reads them will find it.
        let bodies = self.load_bodies(&entries)?;
        entries.iter_mut().zip(bodies).for_each(|(entry, body)| entry.body = Body::Inline(body));
        let mut write = WriteBatch::default();
        self.rewrite(&entries, &mut write)?;
        self.dir.writer.write_edit_synced(write)?;
        self.dir.metrics.moved_bytes.increment(bytes as u64);
        Ok(next)
    }
}
