//! Reads the remote tier by offset and by time. Every byte is checked before it is returned.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use tokio::time::Instant;

use super::bucket::{Bucket, Work};
use super::cache::{Download, Lookup, Wanted};
use super::catalog::{ObjectId, PART_BYTES, RemoteLog, Segment};
use super::index::{SegmentIndex, checksum};
use crate::base::types::{Offset, Timestamp};
use crate::protocol::batch::{Batch, HEADER_BYTES};
use crate::storage::index::AbortedTxn;
use crate::storage::log::TimestampAndOffset;
use crate::storage::state::{Chunk, ReadLimit};

/// What one request downloads of a large segment.
const BLOCK_BYTES: u64 = 8 << 20;
/// A smaller segment is downloaded with its neighbours in a block of this size. They belong to the
/// next partitions, which the same consumer usually reads too.
const SHARED_BLOCK_BYTES: u64 = 1 << 20;
const MAX_PREFETCHED_SEGMENTS: usize = 8;
/// How long the broker's own reads wait for the store.
const WAIT_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub(crate) struct RemoteRead {
    pub(crate) from: Offset,
    pub(crate) limit: ReadLimit,
    /// No batch is wanted that begins here or later.
    pub(crate) wanted_end: Offset,
    /// How far the reader may go on in this tier. With `None` nothing more is downloaded than this
    /// read needs.
    pub(crate) prefetch_to: Option<Offset>,
}

/// Batches of one segment, and the aborted transactions among them.
#[derive(Default)]
pub(crate) struct RemoteChunk {
    pub(crate) chunk: Chunk,
    pub(crate) aborted: Vec<AbortedTxn>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum RemoteError {
    /// The bytes are not here yet. Ask again.
    #[error("a download from the store has not finished")]
    Pending(Download),
    #[error("an object is damaged or missing")]
    Damaged,
}

type Result<T> = std::result::Result<T, RemoteError>;

/// Repeats `attempt` until its downloads have finished, or for [`WAIT_LIMIT`].
pub(super) async fn waiting<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + WAIT_LIMIT;
    loop {
        match attempt() {
            Err(RemoteError::Pending(download)) if Instant::now() < deadline => {
                download.progress().await;
            }
            outcome => return outcome,
        }
    }
}

impl Bucket {
    /// Reads whole batches from the one that holds `read.from` on. It never waits for the store.
    pub(crate) fn try_read(
        self: &Arc<Self>,
        log: &RemoteLog,
        read: RemoteRead,
    ) -> Result<RemoteChunk> {
        let RemoteRead { from, limit, wanted_end, prefetch_to } = read;
        let Some(segment) = log.overlapping(from..limit.end).first() else {
            return Ok(RemoteChunk::default());
        };
        if limit.bytes < HEADER_BYTES && limit.first_batch_bytes == 0 {
            let chunk = Chunk { is_full: true, ..Chunk::default() };
            return Ok(RemoteChunk { chunk, aborted: Vec::new() });
        }
        let index = self.try_index(segment)?;
        // See `Abort::lacks_marker`.
        let aborts = index.aborts_in(from..limit.end).filter(|abort| abort.lacks_marker);
        let end = aborts.map(|abort| Offset(abort.end)).fold(wanted_end, Offset::min);

        let first = index.page_at(from);
        let start = index.position_of(first);
        // The read ends with the block in which its first page does, so it waits for no later one.
        let block_end = (segment.position + index.pages[first].end).next_multiple_of(BLOCK_BYTES);
        let max_position =
            start.saturating_add(limit.bytes as u64).min(block_end - segment.position);
        let fitting = index.pages.partition_point(|page| page.end <= max_position);
        let needed = index.page_at(Offset(end.min(limit.end).0 - 1)) + 1;
        let pages = first..fitting.min(needed).max(first + 1);
        let range = segment.position + start..segment.position + index.position_of(pages.end);
        let window = prefetch_to.map_or(range.clone(), |_| segment.window(&range));
        let wanted = Wanted { object: segment.object, range, window };
        let (bytes, is_prefetched) = self.try_bytes(&wanted)?;

        let mut chunk = Chunk::default();
        for batch in self.checked_batches(&wanted, &index, pages, bytes)? {
            if batch.header.last_offset() < from {
                continue;
            }
            let is_wanted = chunk.batches.is_empty() || batch.header.base_offset() < end;
            if !is_wanted || !chunk.admit(&batch.header, limit) {
                break;
            }
            chunk.batches.push(batch);
        }
        let Some(next) = chunk.batches.last().map(|last| last.header.last_offset().next()) else {
            return Ok(RemoteChunk { chunk, aborted: Vec::new() });
        };
        let passed = segment.position + index.position_of(index.page_at(next));
        let is_finished = passed == segment.pages().end;
        self.cache.pass(segment.object, &wanted.range, if is_finished { u64::MAX } else { passed });
        if let Some(end) = prefetch_to {
            // A reader may want only a few records, so it earns the full depth by going on.
            let depth = if is_prefetched { self.cache.block_capacity } else { BLOCK_BYTES };
            self.prefetch(log.overlapping(next..end), (!is_finished).then_some(passed), depth);
        }
        let mut aborted = Vec::from_iter(index.aborts_in(from..next).map(|it| it.to_aborted_txn()));
        aborted.sort_by_key(|it| it.first);
        Ok(RemoteChunk { chunk, aborted })
    }

    /// Like [`Self::try_read`], but it waits for the store for a while.
    pub(crate) async fn read(
        self: &Arc<Self>,
        log: &RemoteLog,
        read: RemoteRead,
    ) -> Result<RemoteChunk> {
        waiting(|| self.try_read(log, read)).await
    }

    /// Completes when a read that was pending may be worth another try.
    pub(crate) fn next_download(&self) -> Download {
        self.cache.next_change()
    }

    /// The first record in `offsets` whose time is `target` or later.
    pub(crate) async fn find_by_time(
        self: &Arc<Self>,
        log: &RemoteLog,
        target: Timestamp,
        offsets: Range<Offset>,
    ) -> Result<Option<TimestampAndOffset>> {
        let segments = log.overlapping(offsets.clone()).iter();
        for segment in segments.filter(|segment| segment.max_timestamp >= target.0) {
            let index = waiting(|| self.try_index(segment)).await?;
            let pages = index.page_at(offsets.start)..index.pages.len();
            for page in pages.filter(|&page| index.pages[page].max_timestamp >= target.0) {
                for batch in self.read_page(segment, &index, page).await? {
                    if batch.header.base_offset() >= offsets.end {
                        return Ok(None);
                    }
                    if batch.header.max_timestamp() < target {
                        continue;
                    }
                    let found = batch.first_at_or_after(offsets.start, target);
                    if let Some((offset, timestamp)) = found.map_err(|_| RemoteError::Damaged)? {
                        let epoch = Some(batch.header.leader_epoch());
                        return Ok(Some(TimestampAndOffset { offset, timestamp, epoch }));
                    }
                }
            }
        }
        Ok(None)
    }

    /// The greatest timestamp of the records from the log's start on.
    pub(crate) async fn max_timestamp(self: &Arc<Self>, log: &RemoteLog) -> Result<Timestamp> {
        let Some((first, rest)) = log.segments.split_first() else { return Ok(Timestamp::NONE) };
        let mut latest = rest.iter().map(|it| it.max_timestamp).fold(Timestamp::NONE.0, i64::max);
        if first.max_timestamp <= latest {
            return Ok(Timestamp(latest));
        }
        // The first segment's own figure may be that of a deleted record.
        let index = waiting(|| self.try_index(first)).await?;
        let page = index.page_at(log.start);
        latest = index.pages[page + 1..].iter().map(|it| it.max_timestamp).fold(latest, i64::max);
        for batch in self.read_page(first, &index, page).await? {
            let noted = batch.for_each_record(|record| {
                if batch.offset_of(&record) >= log.start {
                    latest = latest.max(record.timestamp.0);
                }
                Ok(())
            });
            noted.map_err(|_| RemoteError::Damaged)?;
        }
        Ok(Timestamp(latest))
    }

    async fn read_page(
        self: &Arc<Self>,
        segment: &Segment,
        index: &SegmentIndex,
        page: usize,
    ) -> Result<Vec<Batch>> {
        let [start, end] = [page, page + 1].map(|it| segment.position + index.position_of(it));
        let wanted = Wanted { object: segment.object, range: start..end, window: start..end };
        let (bytes, _) = waiting(|| self.try_bytes(&wanted)).await?;
        self.cache.pass(segment.object, &wanted.range, end);
        self.checked_batches(&wanted, index, page..page + 1, bytes)
    }

    pub(super) fn try_index(self: &Arc<Self>, segment: &Segment) -> Result<Arc<SegmentIndex>> {
        let range = segment.index();
        let place = (segment.object, range.start);
        if let Some(index) = self.cache.index(place) {
            return Ok(index);
        }
        let wanted = Wanted { object: segment.object, window: segment.window(&range), range };
        let (bytes, _) = self.try_bytes(&wanted)?;
        let is_intact = checksum(&bytes) == segment.index_checksum;
        let Some(index) = SegmentIndex::decode(bytes).ok().filter(|_| is_intact) else {
            return Err(self.reject(segment.object, &wanted.range));
        };
        self.report_intact(segment.object, &wanted.range);
        self.cache.pass(segment.object, &wanted.range, wanted.range.end);
        let index = Arc::new(index);
        self.cache.keep_index(place, index.clone());
        Ok(index)
    }

    /// The bytes, and whether they were prefetched. They are a copy, so that a slow client cannot
    /// keep a whole block in memory.
    fn try_bytes(self: &Arc<Self>, wanted: &Wanted) -> Result<(Bytes, bool)> {
        match self.cache.look_up(wanted) {
            Lookup::Found { pieces, is_prefetched } => Ok((pieces.concat().into(), is_prefetched)),
            Lookup::Missing(gaps, download) => {
                self.download(wanted.object, gaps);
                Err(RemoteError::Pending(download))
            }
            Lookup::Damaged => Err(RemoteError::Damaged),
        }
    }

    /// The batches of `pages` up to the first damaged one. It fails only if that is the first, so a
    /// consumer gets as far as the damage.
    fn checked_batches(
        &self,
        Wanted { object, range, .. }: &Wanted,
        index: &SegmentIndex,
        pages: Range<usize>,
        bytes: Bytes,
    ) -> Result<Vec<Batch>> {
        let base = index.position_of(pages.start);
        let mut intact = 0;
        for page in &index.pages[pages] {
            let end = (page.end - base) as usize;
            if checksum(&bytes[intact..end]) == page.checksum {
                intact = end;
            } else if intact == 0 {
                return Err(self.reject(*object, &(range.start..range.start + end as u64)));
            } else {
                break;
            }
        }
        self.report_intact(*object, &(range.start..range.start + intact as u64));
        Batch::from_fetch(bytes.slice(..intact)).map_err(|_| RemoteError::Damaged)
    }

    fn reject(&self, object: ObjectId, range: &Range<u64>) -> RemoteError {
        self.report_damage(object, range.start, "its checksum does not match");
        self.cache.reject(object, range);
        RemoteError::Damaged
    }

    /// Starts the downloads for about `depth` bytes of `segments`, as far as the cache has room.
    /// `position` is where the reader is in the first of them, unless that is its start.
    fn prefetch(
        self: &Arc<Self>,
        segments: &[Arc<Segment>],
        mut position: Option<u64>,
        depth: u64,
    ) {
        let mut ahead = 0;
        let prefetch = |segment: &Segment, range: &Range<u64>| {
            let window = segment.window(range);
            self.download(segment.object, self.cache.prefetch(segment.object, &window)?);
            Some(window.end)
        };
        for segment in segments.iter().take(MAX_PREFETCHED_SEGMENTS) {
            let index = segment.index();
            let lacks_index = self.cache.index((segment.object, index.start)).is_none();
            if lacks_index && prefetch(segment, &index).is_none() {
                return;
            }
            let mut next = position.take().unwrap_or(segment.position);
            while next < index.start {
                let Some(end) = prefetch(segment, &(next..next + 1)) else { return };
                ahead += end.min(index.start) - next;
                next = end;
                if ahead > depth {
                    return;
                }
            }
        }
    }

    fn download(self: &Arc<Self>, object: ObjectId, ranges: Vec<Range<u64>>) {
        for range in ranges {
            let bucket = self.clone();
            self.tasks.spawn("a download", async move {
                let _turn = bucket.downloads.acquire().await?;
                let outcome = bucket.get_range(object, &range).await;
                bucket.cache.fill(object, range.start, outcome);
                Ok(())
            });
        }
    }

    /// `range` lies within one part.
    async fn get_range(&self, object: ObjectId, range: &Range<u64>) -> io::Result<Bytes> {
        let start = range.start % PART_BYTES;
        let length = range.end - range.start;
        let key = object.key(range.start / PART_BYTES);
        let damage = match self.get(&key, Some(start..start + length)).await {
            Ok(bytes) if bytes.len() as u64 == length => {
                self.report(Work::Read, None);
                return Ok(bytes);
            }
            Ok(_) => io::Error::new(io::ErrorKind::InvalidData, "it is too short"),
            Err(error) if error.kind() == io::ErrorKind::NotFound => error,
            Err(error) => {
                self.report(Work::Read, Some(error.to_string()));
                return Err(error);
            }
        };
        self.report_damage(object, range.start, &damage.to_string());
        Err(damage)
    }
}

impl Segment {
    /// What to download together with `range` of its object.
    fn window(&self, range: &Range<u64>) -> Range<u64> {
        if self.stored_bytes() < SHARED_BLOCK_BYTES {
            let start = range.start - range.start % SHARED_BLOCK_BYTES;
            start..range.end.next_multiple_of(SHARED_BLOCK_BYTES).min(self.object_bytes)
        } else {
            range.start..range.end.next_multiple_of(BLOCK_BYTES).min(self.index().end)
        }
    }
}
