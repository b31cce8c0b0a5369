//! Replaces batches whose bodies are corrupt, or whose entries are lost, with those of another
//! replica. The partition manager fetches them.
//!
//! Invariant: a replacement is the very body that the header's CRC asks for. Failing that, for a
//! batch below both high watermarks, it is what compaction has left of the batch on a replica that
//! is compacted at least as far.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::sleep;

use crate::base::types::{Offset, Timestamp};
use crate::protocol::batch::{Batch, Header};
use crate::storage::dir::EditKind;
use crate::storage::index::{Body, Entry};
use crate::storage::log::{Log, LogDir};
use crate::storage::maintenance::EDIT_BYTES;
use crate::storage::state::{CleanupOffsets, CleanupState, LogError, LogOffsets};
use crate::storage::store::WriteBatch;

/// Each look reads all entries of a log, and without another replica the loss stays for good.
const FIRST_PAUSE_BETWEEN_LOOKS: Duration = Duration::from_secs(1);
const LONGEST_PAUSE_BETWEEN_LOOKS: Duration = Duration::from_secs(3600);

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
        let repairs = self.serve_requests(EditKind::Repair, repair_one);
        tokio::try_join!(biased; repairs, self.look_for_lost_entries()).map(drop)
    }

    /// Nobody may ever read what a rebuild has lost, but it must be repaired all the same.
    async fn look_for_lost_entries(self: &Arc<Self>) -> Result<(), LogError> {
        let mut pause = FIRST_PAUSE_BETWEEN_LOOKS;
        while self.queue_lost_entries().await {
            sleep(pause).await;
            pause = LONGEST_PAUSE_BETWEEN_LOOKS.min(pause * 2);
        }
        Ok(())
    }

    /// Queues the entries that are marked as lost for repair. Returns whether any may be left.
    pub(in crate::storage) async fn queue_lost_entries(self: &Arc<Self>) -> bool {
        let mut has_any = false;
        for log in self.logs() {
            if !log.inner.with_cleanup_state(|cleanup| cleanup.has_lost_entries) {
                continue;
            }
            let is_repaired = log.on_disk(Log::note_lost_entries).await == Ok(0);
            let forget = |log: &Log| {
                let cleanup = CleanupState { has_lost_entries: false, ..log.inner.cleanup_state() };
                log.apply_edit(WriteBatch::default(), cleanup)
            };
            has_any |= !is_repaired || log.edit(forget).await.is_err();
        }
        has_any
    }
}

impl Log {
    /// The next consecutive corrupt batches, among those that reads have met. Each place takes its
    /// turn until it is repaired. The range is no longer than one edit can repair.
    pub(crate) async fn find_corrupt_range(&self) -> Result<Option<Range<Offset>>, LogError> {
        while let Some(from) = self.inner.take_corrupt_offset() {
            let damaged = self.edit(move |log| log.damaged_entries(from)).await?;
            if let Some((first, last)) = damaged.first().zip(damaged.last()) {
                let start = first.offsets().start.max(self.log_start_offset());
                self.inner.note_corrupt_offset(start);
                return Ok(Some(start..last.offsets().end));
            }
        }
        Ok(None)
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
            let mut write = WriteBatch::default();
            for entry in log.damaged_entries(from)? {
                if entry.is_lost() {
                    let (found, rest) = offered.fill(&entry, log);
                    differs |= !found.is_empty();
                    for each in &found {
                        cleanup.removed_bytes -= each.header.size() as i64;
                    }
                    repaired.extend(found);
                    match rest {
                        Some(rest) => rest.borrowed().put(&mut write, log.inner.id),
                        None => cleanup.removed_bytes += entry.header.size() as i64,
                    }
                    break;
                }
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
            let count = repaired.len() as u64;
            log.rewrite(repaired, &mut write)?;
            cleanup.edit_count += 1;
            log.apply_edit(write, cleanup)?;
            log.dir.metrics.repaired.increment(count);
            log.inner.note_corrupt_offset(end);
            Ok(end)
        })
        .await
    }

    /// Returns how many there are.
    fn note_lost_entries(&self) -> io::Result<usize> {
        let mut count = 0;
        self.scan(self.log_start_offset()..Offset::MAX, |entry| {
            if entry.is_lost() {
                self.note_corrupt(entry.header.base_offset());
                count += 1;
            }
            true
        })?;
        Ok(count)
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
    /// The batches that fill the start of a lost range, and the part of it that stays lost.
    fn fill(&self, lost: &Entry<Bytes>, log: &Log) -> (Vec<Entry<Bytes>>, Option<Entry<Bytes>>) {
        let LogOffsets { cleanup: own, high_watermark, .. } = log.offsets();
        let appended_at = lost.appended_at.min(log.dir.clock.read().stamp);
        let Range { start: mut next, end } = lost.offsets();
        let other = self.cleanup_offsets;
        // The other replica must not lack a tombstone for a record that this one may still have.
        let is_comparable = end <= high_watermark.min(self.high_watermark)
            && other.first_dirty_offset >= own.first_dirty_offset.min(end)
            && other.tombstone_horizon.min(end) <= own.first_dirty_offset.max(next);
        let filler = |from: Offset, time| {
            Batch::filler(from, (end.0 - from.0) as i32, lost.header.leader_epoch(), time)
        };
        let mut found = Vec::new();
        for batch in self.batches.iter().take(if is_comparable { usize::MAX } else { 0 }) {
            let header = batch.header;
            if header.last_offset() < next {
                continue;
            }
            // Offsets without records are the work of compaction only where it has been. Elsewhere,
            // the other replica has given them up.
            let empty_up_to = match header.record_count() {
                0 => header.last_offset().next(),
                _ => header.base_offset(),
            };
            let compacted_up_to = other.first_dirty_offset.max(own.log_start_offset).max(next);
            // After an unclean election, a former leader may offer other records for these offsets.
            let diverges = log.epoch_at(header.last_offset()) != Some(header.leader_epoch());
            if empty_up_to.min(end) > compacted_up_to || diverges || !batch.is_intact() {
                break;
            }
            let is_inside = header.last_offset() < end;
            if !is_inside && empty_up_to < end {
                break;
            }
            let Batch { header, body } =
                if is_inside { batch.clone() } else { filler(next, Timestamp::NONE) };
            found.push(Entry { appended_at, follows: next, header, body: Body::Inline(body) });
            next = header.last_offset().next();
            if next == end {
                return (found, None);
            }
        }
        let header = filler(next, lost.header.max_timestamp()).header;
        (found, Some(Entry { follows: next, header, body: Body::Lost, ..*lost }))
    }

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
