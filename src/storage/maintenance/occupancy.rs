//! Works out how much of an extent is live, from its usage records.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::garbage::Usages;
use crate::base::types::Offset;
use crate::storage::index::{ExtentUsage, Position, extent_bytes};
use crate::storage::log::{Log, LogDir};
use crate::storage::store::WriteBatch;

pub(super) struct Occupancy {
    pub(super) extent: u32,
    pub(super) size: u64,
    /// An estimate of the bytes that entries point to.
    pub(super) live: u64,
    /// Whether the extent took no more bodies at the time of the measurement.
    pub(super) is_sealed: bool,
    /// It is certain that the extent is sealed, and that no entry points into it.
    pub(super) is_unused: bool,
}

impl Log {
    /// The part of `offsets` whose entries retention has not deleted.
    pub(super) fn without_deleted(&self, offsets: Range<Offset>) -> Range<Offset> {
        let deleted_before = self.inner.with_cleanup_state(|it| it.deleted_before);
        offsets.start.max(deleted_before)..offsets.end
    }
}

impl LogDir {
    /// For an edit. An extent that cannot be measured is reported, and left out.
    pub(super) fn measure_all(self: &Arc<Self>, extents: &[u32]) -> Vec<Occupancy> {
        let mut measured = Vec::new();
        for &extent in extents {
            match self.measure(extent) {
                Ok(occupancy) => measured.push(occupancy),
                Err(_) if self.check_online().is_err() => break,
                Err(error) => self.health.report_unreadable(None, &error),
            }
        }
        measured
    }

    /// Adds up an extent's usage records. A record that was never closed, or whose batches an edit
    /// may have removed, is first computed again from the entries.
    fn measure(self: &Arc<Self>, extent: u32) -> io::Result<Occupancy> {
        let mut write = WriteBatch::default();
        let mut live = 0;
        let is_sealed = !self.writer.is_open(extent);
        for (at, mut usage) in ExtentUsage::all_of(&*self.store, extent)? {
            let Some(log) = self.log(usage.log_id()) else { continue };
            usage = log.inner.open_usage().get(at).unwrap_or(usage);
            let (deleted_before, first_dirty_offset, edit_count) =
                log.inner.with_cleanup_state(|it| {
                    (it.deleted_before, it.offsets.first_dirty_offset, it.edit_count)
                });
            let offsets = log.without_deleted(usage.offsets());
            let is_edited = usage.offsets().start < deleted_before.max(first_dirty_offset);
            if offsets.is_empty() {
                continue;
            }
            if usage.end.is_none() || (is_edited && usage.edit_count != edit_count) {
                let mut end = offsets.start;
                usage.bytes = 0;
                usage.edit_count = edit_count;
                log.scan(offsets, |entry| {
                    if entry.is_in(extent) {
                        usage.bytes += extent_bytes(&entry.header);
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
        self.writer.write(write)?;
        let size = self.extents.size(extent)?;
        // The live size is only an estimate, so the offsets in the usage records have the last
        // word.
        let is_unused = is_sealed && live == 0 && self.live_usages(extent)?.is_empty();
        Ok(Occupancy { extent, size, live: live.min(size), is_sealed, is_unused })
    }

    /// For an edit, and an extent that takes no more bodies. The logs' open usage records of the
    /// extent are stored, so that none is written after the extent has gone.
    pub(super) fn live_usages(self: &Arc<Self>, extent: u32) -> io::Result<Usages> {
        let mut write = WriteBatch::default();
        let mut live = |(at, stored): (Position, ExtentUsage)| {
            let log = self.log(stored.log_id())?;
            let open = log.inner.open_usage().forget(at);
            if let Some(open) = open {
                open.put(&mut write, at);
            }
            let offsets = log.without_deleted(open.unwrap_or(stored).offsets());
            (!offsets.is_empty()).then_some((log, offsets))
        };
        let usages = ExtentUsage::all_of(&*self.store, extent)?.into_iter().filter_map(&mut live);
        let usages = usages.collect();
        self.writer.write(write)?;
        Ok(usages)
    }
}
