//! Log compaction: of the records with one key, only the last stays, at its own offset.
//!
//! A round has three phases, each of one or more edits. It first builds an offset map, which holds
//! the last offset of each key in the dirty records, until the map is full. It then sweeps the log
//! from its start, and drops the records that the map shows to be superseded. Last, it raises the
//! first dirty offset. A tombstone is removed in a later round than the records that it deletes.
//!
//! Unlike Kafka's cleaner, a round also resolves the transactions that it passes: aborted records
//! are dropped, and committed ones become non-transactional. Their marker is then of no use in this
//! log, and is removed as a tombstone is.

use std::io;
use std::time::Duration;

use super::edit::EDIT_BYTES;
use super::offset_map::OffsetMap;
use crate::base::env::when_testing_without;
use crate::base::types::Offset;
use crate::config::Compaction;
use crate::protocol::batch::{Batch, TransactionResult};
use crate::storage::index::{Body, Entry};
use crate::storage::log::{Age, Log};
use crate::storage::state::{Chunk, CleanupTarget, LogError, ReadLimit, add_delete_horizon};
use crate::storage::store::{Family, WriteBatch, damaged};

struct Round {
    target: CleanupTarget,
    /// The log's count of invalidations when the round began.
    invalidations: u32,
    map: OffsetMap,
    /// The next offset to sweep.
    position: Offset,
}

impl Log {
    /// How far the log should be compacted now. If compaction is not due, that is its first dirty
    /// offset.
    pub(crate) async fn cleanable_end(&self, settings: Compaction) -> Result<Offset, LogError> {
        let cleanup = self.inner.cleanup_state();
        let stored = self.offsets();
        let first_dirty_offset = cleanup.offsets.first_dirty_offset;
        let now = self.dir.clock.read();
        let dirty_offsets =
            first_dirty_offset.max(cleanup.offsets.log_start_offset)..self.compaction_limit();
        if dirty_offsets.is_empty() {
            return Ok(first_dirty_offset);
        }
        let dirty_bytes = stored.bytes.saturating_sub(cleanup.cleaned_bytes);
        let clean_bytes = stored.size().saturating_sub(dirty_bytes);
        let is_worth_it =
            move |bytes| bytes as f64 >= settings.min_dirty_ratio * (clean_bytes + bytes) as f64;
        // klamm has no segments, but like Kafka it waits until the active segment would have
        // rolled. The jitter differs by partition: multiples of the golden ratio spread any number
        // of them evenly.
        let jitter_fraction = (f64::from(self.partition().index) * 0.618_034).fract();
        let segment_age = settings.segment_age
            - settings.segment_jitter.min(settings.segment_age).mul_f64(jitter_fraction);
        self.on_disk(move |log| {
            let mut is_overdue = false;
            let mut would_have_rolled = dirty_bytes >= settings.segment_bytes;
            log.scan(dirty_offsets.clone(), |first| {
                is_overdue = first.time() < now.cutoff(settings.max_lag);
                would_have_rolled |= first.appended_at < now.cutoff(segment_age);
                false
            })?;
            if !(is_overdue || would_have_rolled && is_worth_it(dirty_bytes)) {
                return Ok(first_dirty_offset);
            }
            if settings.min_lag.is_zero() {
                return Ok(dirty_offsets.end);
            }
            let mut end = first_dirty_offset;
            let mut bytes = 0;
            log.scan(dirty_offsets, |entry| {
                let age = entry.age(now.cutoff(settings.min_lag), now);
                if age == Age::Old {
                    end = entry.header.last_offset().next();
                    bytes += entry.header.size() as u64;
                }
                age != Age::Young
            })?;
            Ok(if is_overdue || is_worth_it(bytes) { end } else { first_dirty_offset })
        })
        .await
    }

    /// How far compaction may go: up to the first transaction whose outcome could still change.
    pub(super) fn compaction_limit(&self) -> Offset {
        let mut limit = self.last_stable_offset();
        when_testing_without!(CompactDecidedOnly, { limit = self.offsets().high_watermark });
        limit
    }

    /// The offset before which tombstones have been compacted for `age` or longer, and so may be
    /// removed. `age` is `delete.retention.ms`.
    pub(crate) fn tombstone_horizon_for(&self, age: Duration) -> Offset {
        let cutoff = self.dir.clock.read().cutoff(age);
        self.inner.with_cleanup_state(|cleanup| {
            let expired = cleanup.delete_horizons.iter().rfind(|&&(_, time)| time <= cutoff);
            expired.map_or(Offset(0), |&(end, _)| end)
        })
    }

    /// Runs one round. Returns true if it completed one, after which another may be due.
    pub(in crate::storage) async fn compact(self) -> Result<bool, LogError> {
        let Some(mut round) = self.edit(|log| Ok(log.begin_round())).await? else {
            return Ok(false);
        };
        let phases: [fn(&Self, &mut Round) -> io::Result<bool>; 3] =
            [Self::build_offset_map, Self::sweep, Self::end_round];
        for phase in phases {
            let mut goes_on = true;
            while goes_on {
                let next = self.edit(move |log| {
                    let is_valid = log.inner.invalidations() == round.invalidations;
                    if is_valid && log.dir.has_reserve() {
                        Ok(Some((phase(log, &mut round)?, round)))
                    } else {
                        Ok(None)
                    }
                });
                let Some(next) = next.await? else { return Ok(false) };
                (goes_on, round) = next;
            }
        }
        Ok(true)
    }

    fn begin_round(&self) -> Option<Round> {
        let target = self.inner.cleanup_target();
        let offsets = self.offsets().cleanup;
        let tombstone_horizon = target
            .offsets
            .tombstone_horizon
            .min(offsets.first_dirty_offset)
            .max(offsets.tombstone_horizon);
        let has_new_records = target.offsets.first_dirty_offset > offsets.first_dirty_offset;
        let invalidations = self.inner.invalidations();
        let is_due = has_new_records || tombstone_horizon > offsets.tombstone_horizon;
        (is_due && !self.inner.is_being_moved()).then(|| Round {
            target,
            invalidations,
            map: OffsetMap::new(
                offsets.first_dirty_offset,
                tombstone_horizon,
                self.dir.settings().key_map_bytes,
            ),
            position: if has_new_records { Offset(0) } else { offsets.tombstone_horizon },
        })
    }

    fn read_limit(&self) -> ReadLimit {
        ReadLimit::new(self.inner.high_watermark(), EDIT_BYTES)
    }

    /// Adds some dirty records to the map. Like the other phases, it returns whether it must run
    /// again.
    fn build_offset_map(&self, round: &mut Round) -> io::Result<bool> {
        let end = round.target.offsets.first_dirty_offset;
        if round.map.first_dirty_offset >= end {
            return Ok(false);
        }
        round.map.first_dirty_offset =
            round.map.first_dirty_offset.max(self.log_start_offset().min(end));
        let batches = self.read_stored(round.map.first_dirty_offset, self.read_limit())?.batches;
        let aborts = self.aborts_among(batches.iter())?;
        for batch in &batches {
            let mut is_aborted = aborts.cover(&batch.header);
            when_testing_without!(CompactDecidedOnly, { is_aborted = false });
            if !round.map.add(batch, is_aborted, end).map_err(damaged)? {
                return Ok(false);
            }
        }
        if batches.is_empty() {
            round.map.first_dirty_offset = end;
        }
        Ok(true)
    }

    /// Rewrites or deletes some batches, in one edit.
    fn sweep(&self, round: &mut Round) -> io::Result<bool> {
        let mut cleanup = self.inner.cleanup_state();
        let has_map = round.map.first_dirty_offset > cleanup.offsets.first_dirty_offset;
        let end = if has_map { round.map.first_dirty_offset } else { round.map.tombstone_horizon };
        let from = round.position.max(cleanup.offsets.log_start_offset);
        let limit = self.read_limit();
        if from >= end {
            return Ok(false);
        }
        let mut write = WriteBatch::default();
        let mut changed = Vec::new();
        let mut dead_bytes = 0;
        let mut store_bytes = 0;
        round.position = end;
        let (entries, Chunk { batches, .. }) = self.read_entries(from, limit)?;
        let mut loaded: Vec<_> = entries.into_iter().zip(batches).collect();
        loaded.retain(|(_, batch)| batch.header.base_offset() < end);
        let aborts = self.aborts_among(loaded.iter().map(|(_, batch)| batch))?;
        for (entry, batch) in loaded {
            round.position = batch.header.last_offset().next();
            let is_marker = batch.header.is_control();
            let is_aborted = aborts.cover(&batch.header);
            let filtered = round.map.filter(&batch, is_aborted, round.target.config.levels);
            let filtered = filtered.map_err(damaged)?;
            let is_useless = match filtered.as_ref().unwrap_or(&batch).header {
                _ if is_marker => round.position <= round.map.tombstone_horizon,
                // An empty batch stays while its producer may retry it, because a new replica
                // learns the producer's sequence number from it.
                header if header.record_count() == 0 => {
                    !self.inner.head().state.producers.remembers(&header)
                }
                _ => false,
            };
            // The first batch of a leader epoch shows a new replica where the previous epoch ended.
            // Without that batch, the replica could let a diverged follower keep its own records.
            let is_useless =
                is_useless && !self.inner.head().state.changes_epoch_at(batch.header.base_offset());
            let kept_bytes = match filtered {
                // The last batch below the high watermark always stays. A consumer needs it to
                // advance its position to the end of the log.
                _ if is_useless && round.position < limit.end => {
                    let key = self.inner.id.entry_key(batch.header.last_offset());
                    write.delete(Family::Log, &key);
                    if batch
                        .marker()
                        .is_some_and(|marker| marker.result == TransactionResult::Abort)
                    {
                        write.delete(Family::Txn, &key);
                    }
                    0
                }
                Some(filtered) => {
                    let Batch { header, body } = filtered.out_of_transaction();
                    changed.push(Entry { header, body: Body::Inline(body), ..entry });
                    header.size()
                }
                None if batch.header.is_transactional() && !is_marker => {
                    // Only the header changes, so the body can stay where it is.
                    let header = batch.out_of_transaction().header;
                    Entry { header, ..entry.borrowed() }.put(&mut write, self.inner.id);
                    store_bytes += entry.store_bytes();
                    continue;
                }
                None => continue,
            };
            cleanup.removed_bytes += batch.size() as i64 - kept_bytes as i64;
            dead_bytes += batch.size() as u64;
            store_bytes += entry.store_bytes();
        }
        if store_bytes > 0 {
            self.checkpoint_through(round.position)?;
            self.rewrite(changed, &mut write)?;
            cleanup.edit_count += 1;
            self.apply_edit(write, cleanup)?;
            self.dir.note_garbage(dead_bytes, store_bytes, round.target.config.file_delete_delay);
        }
        Ok(true)
    }

    fn end_round(&self, round: &mut Round) -> io::Result<bool> {
        // The tail cache must not serve records that are compacted away.
        self.inner.tail.clear();
        let mut cleanup = self.inner.cleanup_state();
        cleanup.offsets.first_dirty_offset = round.map.first_dirty_offset;
        cleanup.offsets.tombstone_horizon = round.map.tombstone_horizon;
        let stored = self.offsets();
        cleanup.cleaned_bytes = stored.bytes;
        let still_dirty =
            round.map.first_dirty_offset.max(cleanup.deleted_before)..stored.log_end_offset;
        self.scan(still_dirty, |entry| {
            cleanup.cleaned_bytes =
                cleanup.cleaned_bytes.saturating_sub(entry.header.size() as u64);
            true
        })?;
        cleanup.delete_horizons.retain(|&(end, _)| end > round.map.tombstone_horizon);
        if round.map.has_tombstones {
            add_delete_horizon(
                &mut cleanup.delete_horizons,
                round.map.first_dirty_offset,
                self.dir.clock.read().stamp,
            );
        }
        self.checkpoint_through(round.map.first_dirty_offset)?;
        self.apply_edit(WriteBatch::default(), cleanup)?;
        self.dir.metrics.compactions.increment(1);
        self.dir.note_garbage(0, 0, round.target.config.file_delete_delay);
        Ok(false)
    }
}
