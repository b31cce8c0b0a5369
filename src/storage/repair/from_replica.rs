//! Replaces batches whose bodies are corrupt with those of another replica. The partition manager
//! fetches them.
//!
//! Invariant: a replacement is the very body that the header's CRC asks for. Failing that, for a
//! batch below both high watermarks, it is what compaction has left of the batch on a replica that
//! is compacted at least as far.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::base::types::Offset;
use crate::protocol::batch::{Batch, Header};
use crate::storage::dir::EditKind;
use crate::storage::index::{Body, Entry};
use crate::storage::log::{Log, LogDir};
use crate::storage::maintenance::EDIT_BYTES;
use crate::storage::state::{CleanupOffsets, LogError};
use crate::storage::store::WriteBatch;

/// What another replica holds from some offset on.
pub(crate) struct RepairBatches {
    pub(crate) batches: Vec<Batch>,
    /// That replica's cleanup offsets.
    pub(crate) cleanup_offsets: CleanupOffsets,
    /// That replica's high watermark.
    pub(crate) high_watermark: Offset,
}

impl LogDir {
    /// Calls `repair_one` for each log in which a read has failed, and again while it returns true.
    pub(crate) async fn serve_corrupt_logs<F: Future<Output = Result<bool, LogError>>>(
        self: &Arc<Self>,
        repair_one: impl Fn(Log) -> F,
    ) -> Result<(), LogError> {
        self.serve_requests(EditKind::Repair, repair_one).await
    }
}

impl Log {
    /// The next consecutive corrupt batches, from where a read last failed. The range is no longer
    /// than one edit can repair.
    pub(crate) async fn find_corrupt_range(&self) -> Result<Option<Range<Offset>>, LogError> {
        let Some(from) = self.inner.corrupt_offset() else { return Ok(None) };
        self.edit(move |log| {
            let damaged = log.damaged_entries(from)?;
            let Some((first, last)) = damaged.first().zip(damaged.last()) else { return Ok(None) };
            Ok(Some(
                first.header.base_offset().max(log.log_start_offset())
                    ..last.header.last_offset().next(),
            ))
        })
        .await
    }

    /// Replaces the corrupt batches from `from` on, as far as `offered` has replacements. Returns
    /// the offset after the last that was replaced.
    pub(crate) async fn repair(
        &self,
        from: Offset,
        offered: RepairBatches,
    ) -> Result<Offset, LogError> {
        self.edit(move |log| {
            let mut cleanup = log.inner.cleanup_state();
            let high_watermark = log.inner.high_watermark();
            let mut repaired = Vec::new();
            let mut differs = false;
            for entry in log.damaged_entries(from)? {
                let replacement =
                    offered.replacement_for(&entry.header, cleanup.offsets, high_watermark);
                let Some(Batch { header, body }) = replacement else { break };
                differs |= header != entry.header;
                cleanup.removed_bytes += entry.header.size() as i64 - header.size() as i64;
                repaired.push(Entry { header, body: Body::Inline(body), ..entry });
            }
            let Some(end) = repaired.last().map(|it| it.header.last_offset().next()) else {
                return Ok(from);
            };
            if differs {
                // The replacements hold other records than the originals did, and a round of
                // compaction or a move may have passed those already.
                log.inner.invalidate();
                log.checkpoint_through(end.min(high_watermark))?;
                log.inner.tail.clear();
            }
            let mut write = WriteBatch::default();
            log.rewrite(&repaired, &mut write)?;
            cleanup.edit_count += 1;
            log.apply_edit(write, cleanup)?;
            log.dir.metrics.repaired.increment(repaired.len() as u64);
            log.inner.set_corrupt_offset(end);
            Ok(end)
        })
        .await
    }

    fn damaged_entries(&self, from: Offset) -> io::Result<Vec<Entry<Bytes>>> {
        let mut extents = self.dir.extents.reader();
        let mut found = Vec::new();
        let mut bytes = 0;
        let mut outcome = Ok(());
        self.scan(from.max(self.log_start_offset())..self.offsets().log_end_offset, |entry| {
            bytes += entry.header.size();
            match extents.is_readable(&entry) {
                Ok(true) if found.is_empty() => {}
                Ok(true) => return false,
                Ok(false) => found.push(entry.to_owned()),
                Err(error) => outcome = Err(error),
            }
            bytes < EDIT_BYTES && outcome.is_ok()
        })?;
        outcome.map(|()| found)
    }

    /// Whether `klamm storage repair` has left records out of this log.
    pub(crate) fn has_holes(&self) -> bool {
        self.inner.with_cleanup_state(|cleanup| cleanup.has_holes)
    }

    /// Clears [`Self::has_holes`] for a log that has become the leader, and so defines what its
    /// partition holds.
    pub(crate) async fn accept_holes(&self) -> Result<(), LogError> {
        self.edit(|log| {
            let mut cleanup = log.inner.cleanup_state();
            cleanup.has_holes = false;
            log.apply_edit(WriteBatch::default(), cleanup)
        })
        .await
    }
}

impl RepairBatches {
    /// What may replace the batch with `header`, in a log with the cleanup offsets `own` and this
    /// high watermark.
    fn replacement_for(
        &self,
        header: &Header,
        own: CleanupOffsets,
        high_watermark: Offset,
    ) -> Option<Batch> {
        let last = header.last_offset();
        let next =
            self.batches.get(self.batches.partition_point(|it| it.header.last_offset() < last))?;
        let same = Batch { header: *header, body: next.body.clone() };
        if next.body.len() + header.0.len() == header.size() && same.is_intact() {
            return Some(same);
        }
        if last >= high_watermark.min(self.high_watermark)
            || self.cleanup_offsets.first_dirty_offset < own.first_dirty_offset
        {
            return None;
        }
        let identity = |it: &Header| (it.base_offset(), it.last_offset(), it.leader_epoch());
        if identity(&next.header) == identity(header) && next.is_intact() {
            // If compaction has made this log's batch non-transactional, the marker may be gone
            // too. The replacement must then not open the transaction again.
            let next = next.clone();
            return Some(if header.is_transactional() { next } else { next.out_of_transaction() });
        }
        let is_compacted_away =
            last < self.cleanup_offsets.first_dirty_offset && last < next.header.base_offset();
        is_compacted_away.then(|| Batch::emptied(*header))
    }
}
