//! Copies adjacent segments into a new one, and on request compacts them on the way.
//!
//! A round of compaction works as for a local log, in `maintenance/compaction.rs`: it builds an offset
//! map of the dirty records, and then sweeps. It changes no object, but writes new segments.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Context;

use super::bucket::Bucket;
use super::catalog::{DeleteHorizon, RemoteCompaction, RemoteLog, Segment};
use super::read::{RemoteChunk, RemoteRead, waiting};
use super::write::{ObjectWriter, SegmentWriter};
use crate::base::types::{Offset, Timestamp};
use crate::protocol::batch::{Batch, BatchError, CompressionLevels};
use crate::storage::log::AbortedTxns;
use crate::storage::maintenance::OffsetMap;
use crate::storage::state::{ReadLimit, add_delete_horizon};

const READ_BYTES: usize = 1 << 20;

/// A round of compaction whose offset map is built.
pub(crate) struct RemoteRound {
    map: OffsetMap,
    levels: CompressionLevels,
    /// The offsets at which it may drop records.
    pub(crate) swept: Range<Offset>,
}

impl Bucket {
    /// Begins a round that compacts up to `end`, or less if the keys need more than `max_map_bytes`.
    /// It also removes the tombstones before `tombstone_horizon`.
    pub(crate) async fn begin_round(
        self: &Arc<Self>,
        log: &RemoteLog,
        (end, tombstone_horizon): (Offset, Offset),
        max_map_bytes: usize,
        levels: CompressionLevels,
    ) -> anyhow::Result<RemoteRound> {
        let first_dirty_offset = log.compaction.first_dirty_offset().max(log.start);
        let mut map = OffsetMap::new(first_dirty_offset, tombstone_horizon, max_map_bytes);
        let mut has_room = true;
        while has_room && map.first_dirty_offset < end {
            let RemoteChunk { chunk, aborted } =
                self.read_on(log, map.first_dirty_offset..end).await?;
            let added = self.env.side_job(move || {
                let aborts = AbortedTxns::new(&aborted);
                for batch in &chunk.batches {
                    if !map.add(batch, aborts.cover(&batch.header), end)? {
                        return Ok((map, false));
                    }
                }
                Ok::<_, BatchError>((map, true))
            });
            (map, has_room) = added.await?;
        }
        let swept = if map.first_dirty_offset > first_dirty_offset {
            log.start..map.first_dirty_offset
        } else {
            log.compaction.tombstone_horizon()..tombstone_horizon
        };
        Ok(RemoteRound { map, levels, swept })
    }

    /// Writes `inputs`, which are adjacent segments of `log`, to `object` as one segment.
    pub(crate) async fn rewrite(
        self: &Arc<Self>,
        log: &RemoteLog,
        inputs: &[Arc<Segment>],
        round: Option<&Arc<RemoteRound>>,
        object: &mut ObjectWriter,
    ) -> anyhow::Result<Segment> {
        let (first, last) = inputs.first().zip(inputs.last()).context("nothing to rewrite")?;
        let end = last.offsets().end;
        let mut writer = SegmentWriter::new(object, first.offsets().start);
        // Records before the log start offset are left behind.
        let mut next = first.offsets().start.max(log.start);
        let mut last_epoch = None;
        for input in inputs {
            let index = waiting(|| self.try_index(input)).await?;
            // A transaction whose records this round drops needs no entry any more.
            let resolved = round.map_or(next, |round| round.swept.end.max(next));
            writer.add_aborts(index.aborts_in(resolved..Offset::MAX).copied());
            while next < input.offsets().end {
                let RemoteChunk { chunk, aborted } = self.read_on(log, next..end).await?;
                let mut batches = chunk.batches;
                next = batches[batches.len() - 1].header.last_offset().next();
                if let Some(round) = round.cloned() {
                    // A segment ends with a batch, by which a consumer gets past it. The first batch
                    // of an epoch shows where the previous one ended.
                    let must_stay =
                        Vec::from_iter(batches.iter().map(|Batch { header, .. }| {
                            last_epoch.replace(header.leader_epoch()) != Some(header.leader_epoch())
                                || header.last_offset().next() == end
                        }));
                    let aborts = AbortedTxns::new(&aborted);
                    let sweep = move || round.sweep(batches.into_iter().zip(must_stay), &aborts);
                    batches = self.env.side_job(sweep).await?;
                }
                writer.add(batches, &[]).await?;
            }
        }
        Ok(writer.finish(Timestamp(last.arrival)).await?)
    }

    /// At least one batch, for a reader that will read all of `offsets`.
    async fn read_on(
        self: &Arc<Self>,
        log: &RemoteLog,
        offsets: Range<Offset>,
    ) -> anyhow::Result<RemoteChunk> {
        let read = RemoteRead {
            from: offsets.start,
            limit: ReadLimit::new(Offset::MAX, READ_BYTES),
            wanted_end: offsets.end,
            prefetch_to: Some(offsets.end),
        };
        let read = self.read(log, read).await?;
        anyhow::ensure!(!read.chunk.batches.is_empty(), "offset {} has no segment", offsets.start);
        Ok(read)
    }
}

impl RemoteRound {
    /// Each batch comes with whether it must stay even without records.
    fn sweep(
        &self,
        batches: impl Iterator<Item = (Batch, bool)>,
        aborts: &AbortedTxns,
    ) -> Result<Vec<Batch>, BatchError> {
        let mut kept = Vec::new();
        for (batch, must_stay) in batches {
            let header = batch.header;
            if header.base_offset() >= self.swept.end {
                kept.push(batch);
            } else if header.is_control() {
                let is_expired = header.last_offset() < self.map.tombstone_horizon;
                kept.extend((must_stay || !is_expired).then_some(batch));
            } else {
                let filtered = self.map.filter(&batch, aborts.cover(&header), self.levels)?;
                let mut batch = filtered.unwrap_or(batch);
                if header.is_transactional() {
                    batch = batch.out_of_transaction();
                }
                kept.extend((must_stay || batch.header.record_count() > 0).then_some(batch));
            }
        }
        Ok(kept)
    }

    /// The state of the log once every segment in `swept` has been rewritten, at the time `now`.
    pub(crate) fn outcome(&self, before: &RemoteCompaction, now: Timestamp) -> RemoteCompaction {
        let OffsetMap { first_dirty_offset, tombstone_horizon, has_tombstones, .. } = self.map;
        let horizons = before.delete_horizons.iter().map(|it| (Offset(it.end), Timestamp(it.time)));
        let mut horizons = Vec::from_iter(horizons.filter(|&(end, _)| end > tombstone_horizon));
        if has_tombstones {
            add_delete_horizon(&mut horizons, first_dirty_offset, now);
        }
        let horizons =
            horizons.iter().map(|(end, time)| DeleteHorizon { end: end.0, time: time.0 });
        RemoteCompaction {
            first_dirty_offset: first_dirty_offset.0,
            tombstone_horizon: tombstone_horizon.0,
            delete_horizons: horizons.collect(),
        }
    }
}
