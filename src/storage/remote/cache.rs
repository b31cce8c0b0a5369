//! The downloaded *blocks* of objects, within a bound on memory.
//!
//! A reader never waits here. It asks for the bytes that it needs, which starts their download, and
//! asks again later. So a download outlives the fetch that caused it.
//!
//! Requests are slow and cost money, so a block is large and serves many fetches. Plain LRU would
//! then evict each block before its second use, once there are more readers than blocks. Here a block
//! stays until its reader has passed it, and the other readers wait their turn. One that has waited
//! too long gets just the bytes that it needs, at the cost of any block.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::catalog::{ObjectId, PART_BYTES};
use super::index::SegmentIndex;

/// A block that nobody has asked for in this time has lost its reader.
const IDLE_AFTER: Duration = Duration::from_secs(5);
const MAX_WAIT_FOR_ROOM: Duration = Duration::from_millis(500);
/// How long a failed download is not repeated.
const RETRY_BACKOFF: Duration = Duration::from_secs(1);
/// Time alone can make room or end a backoff, so a waiting reader looks again this often.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(100);
/// A block counts as at least this large, which bounds their number.
const MIN_BLOCK_COST: u64 = 64 << 10;
/// The share of the cache that holds decoded indexes.
const INDEX_SHARE: u64 = 16;
const MIN_INDEX_COST: usize = 4 << 10;

/// An object, and a position in it.
type Place = (ObjectId, u64);

pub(super) struct Cache {
    pub(super) block_capacity: u64,
    index_capacity: usize,
    blocks: Mutex<Blocks>,
    /// The most recently used one is last.
    indexes: Mutex<Vec<(Place, Arc<SegmentIndex>)>>,
    changes: watch::Sender<()>,
}

#[derive(Default)]
struct Blocks {
    /// They do not overlap.
    by_start: BTreeMap<Place, Block>,
    cost: u64,
    /// Since when each reader has waited for room. Nothing is prefetched while one does.
    waiting: BTreeMap<Place, Instant>,
}

struct Block {
    end: u64,
    content: Content,
    claim: Claim,
    used_at: Instant,
    is_prefetched: bool,
}

enum Content {
    Loading,
    Ready(Bytes),
    Failed { is_damaged: bool, retry_at: Instant },
}

/// How much a block is needed, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Claim {
    Passed,
    /// A reader is in it, or is expected to reach it.
    Upcoming,
    /// A reader has asked for it, and has not got it yet.
    Awaited,
}

/// What a reader needs of an object.
pub(super) struct Wanted {
    pub(super) object: ObjectId,
    pub(super) range: Range<u64>,
    /// What to download with it if there is room. It includes `range`.
    pub(super) window: Range<u64>,
}

pub(super) enum Lookup {
    /// `is_prefetched` shows that the reader is reading in sequence.
    Found {
        pieces: Vec<Bytes>,
        is_prefetched: bool,
    },
    /// The caller must download these ranges, and pass each to [`Cache::fill`].
    Missing(Vec<Range<u64>>, Download),
    Damaged,
}

/// A reader's wait for the cache to change.
#[derive(Debug)]
pub(crate) struct Download(watch::Receiver<()>);

impl Download {
    /// Completes when it is worth asking again.
    pub(crate) async fn progress(mut self) {
        let _ = timeout(LOOK_AGAIN_AFTER, self.0.changed()).await;
    }
}

fn cost_of(range: &Range<u64>) -> u64 {
    (range.end - range.start).max(MIN_BLOCK_COST)
}

impl Cache {
    pub(super) fn new(bytes: u64) -> Self {
        Self {
            block_capacity: bytes,
            index_capacity: (bytes / INDEX_SHARE) as usize,
            blocks: Mutex::default(),
            indexes: Mutex::default(),
            changes: watch::Sender::default(),
        }
    }

    pub(super) fn next_change(&self) -> Download {
        Download(self.changes.subscribe())
    }

    pub(super) fn look_up(&self, Wanted { object, range, window }: &Wanted) -> Lookup {
        let now = Instant::now();
        let mut blocks = self.blocks.lock();
        blocks.forget_failures(*object, range, now);
        let mut pieces = Vec::new();
        let mut is_prefetched = false;
        for (start, block) in blocks.overlapping(*object, range) {
            block.used_at = now;
            block.claim = Claim::Awaited;
            is_prefetched |= block.is_prefetched;
            match &block.content {
                Content::Ready(bytes) => {
                    let shared = range.start.max(start) - start..range.end.min(block.end) - start;
                    pieces.push(bytes.slice(shared.start as usize..shared.end as usize));
                }
                Content::Failed { is_damaged: true, .. } => return Lookup::Damaged,
                Content::Loading | Content::Failed { .. } => {}
            }
        }
        if pieces.iter().map(Bytes::len).sum::<usize>() as u64 == range.end - range.start {
            blocks.overlapping(*object, range).for_each(|(_, it)| it.claim = Claim::Upcoming);
            return Lookup::Found { pieces, is_prefetched };
        }

        let mut gaps = blocks.gaps(*object, window);
        gaps.retain(|gap| gap.start < range.end && gap.end > range.start);
        let make_room =
            |blocks: &mut Blocks| blocks.make_room(&gaps, self.block_capacity, Claim::Passed, now);
        let has_room = make_room(&mut blocks)
            || blocks.drop_bytes_before(*object, range) && make_room(&mut blocks);
        if !has_room {
            let since = *blocks.waiting.entry((*object, range.start)).or_insert(now);
            gaps = blocks.gaps(*object, range);
            let has_room = now >= since + MAX_WAIT_FOR_ROOM
                && blocks.make_room(&gaps, self.block_capacity, Claim::Upcoming, now);
            // A batch may be larger than the whole cache. It then gets the cache to itself.
            let is_alone = || {
                let is_own = |&(id, start): &Place, block: &Block| {
                    id == *object && start < range.end && block.end > range.start
                };
                blocks.by_start.iter().all(|(place, block)| is_own(place, block))
            };
            if !has_room && !is_alone() {
                // Readers that kept their blocks while they wait for more could deadlock.
                blocks.overlapping(*object, range).for_each(|(_, it)| it.claim = Claim::Upcoming);
                return Lookup::Missing(Vec::new(), self.next_change());
            }
        }
        blocks.waiting.remove(&(*object, range.start));
        for gap in &gaps {
            blocks.insert_loading(*object, gap, Claim::Awaited, now);
        }
        Lookup::Missing(gaps, self.next_change())
    }

    /// Makes room for the missing parts of `window`, which the caller must then download. `None` if
    /// the room is needed for something else.
    pub(super) fn prefetch(
        &self,
        object: ObjectId,
        window: &Range<u64>,
    ) -> Option<Vec<Range<u64>>> {
        let now = Instant::now();
        let mut blocks = self.blocks.lock();
        // A reader that has gone leaves its entry behind.
        blocks.waiting.retain(|_, since| now < *since + 2 * MAX_WAIT_FOR_ROOM);
        let gaps = blocks.gaps(object, window);
        let has_room = gaps.is_empty()
            || blocks.waiting.is_empty()
                && blocks.make_room(&gaps, self.block_capacity, Claim::Passed, now);
        if !has_room {
            return None;
        }
        for gap in &gaps {
            blocks.insert_loading(object, gap, Claim::Upcoming, now);
        }
        Some(gaps)
    }

    /// Takes the outcome of a download. `NotFound` and `InvalidData` mean damage.
    pub(super) fn fill(&self, object: ObjectId, start: u64, outcome: io::Result<Bytes>) {
        if let Some(block) = self.blocks.lock().by_start.get_mut(&(object, start)) {
            block.used_at = Instant::now();
            block.content = match outcome {
                Ok(bytes) => Content::Ready(bytes),
                Err(error) => {
                    use io::ErrorKind::{InvalidData, NotFound};
                    let is_damaged = matches!(error.kind(), NotFound | InvalidData);
                    Content::Failed { is_damaged, retry_at: block.used_at + RETRY_BACKOFF }
                }
            };
        }
        self.changes.send_replace(());
    }

    /// Notes that a reader is done with the blocks in `range` that end at `passed` or before.
    pub(super) fn pass(&self, object: ObjectId, range: &Range<u64>, passed: u64) {
        let mut blocks = self.blocks.lock();
        let mut has_room = false;
        for (_, block) in blocks.overlapping(object, range).filter(|(_, it)| it.end <= passed) {
            block.claim = Claim::Passed;
            has_room = true;
        }
        if has_room && !blocks.waiting.is_empty() {
            self.changes.send_replace(());
        }
    }

    /// Drops the bytes in `range`, which have failed their checksum. They are downloaded again after
    /// a while, since the fault may have been the network's.
    pub(super) fn reject(&self, object: ObjectId, range: &Range<u64>) {
        let retry_at = Instant::now() + RETRY_BACKOFF;
        for (_, block) in self.blocks.lock().overlapping(object, range) {
            if matches!(block.content, Content::Ready(_)) {
                block.content = Content::Failed { is_damaged: true, retry_at };
            }
        }
    }

    pub(super) fn index(&self, place: Place) -> Option<Arc<SegmentIndex>> {
        let mut indexes = self.indexes.lock();
        let found = indexes.iter().rposition(|(each, _)| *each == place)?;
        indexes[found..].rotate_left(1);
        indexes.last().map(|(_, index)| index.clone())
    }

    pub(super) fn keep_index(&self, place: Place, index: Arc<SegmentIndex>) {
        let mut indexes = self.indexes.lock();
        let mut bytes = 0;
        let excess = indexes.iter().rposition(|(_, index)| {
            bytes += index.memory_bytes().max(MIN_INDEX_COST);
            bytes > self.index_capacity
        });
        indexes.drain(..excess.map_or(0, |last| last + 1));
        indexes.push((place, index));
    }
}

impl Blocks {
    /// The blocks that have any of `range`, in order, each with its start.
    fn overlapping(
        &mut self,
        object: ObjectId,
        range: &Range<u64>,
    ) -> impl Iterator<Item = (u64, &mut Block)> {
        // No block crosses the end of a part.
        let part_start = range.start - range.start % PART_BYTES;
        let candidates = self.by_start.range_mut((object, part_start)..(object, range.end));
        let from = range.start;
        candidates.filter(move |(_, block)| block.end > from).map(|(place, block)| (place.1, block))
    }

    /// The parts of `range` that no block has, split so that each takes one request.
    fn gaps(&mut self, object: ObjectId, range: &Range<u64>) -> Vec<Range<u64>> {
        let taken = self.overlapping(object, range).map(|(start, block)| start..block.end);
        let mut gaps = Vec::new();
        let mut next = range.start;
        for block in taken.chain(std::iter::once(range.end..range.end)) {
            while next < block.start {
                let end = block.start.min((next + 1).next_multiple_of(PART_BYTES));
                gaps.push(next..end);
                next = end;
            }
            next = block.end;
        }
        gaps
    }

    /// Shortens the block in which `range` begins, for a reader that is about to leave it. Returns
    /// whether there was anything to drop.
    fn drop_bytes_before(&mut self, object: ObjectId, range: &Range<u64>) -> bool {
        let Some((start, Block { content: Content::Ready(bytes), .. })) =
            self.overlapping(object, range).next().filter(|(start, _)| *start < range.start)
        else {
            return false;
        };
        let rest = Bytes::copy_from_slice(&bytes[(range.start - start) as usize..]);
        let Some(block) = self.remove((object, start)) else { return false };
        self.cost += cost_of(&(range.start..block.end));
        self.by_start
            .insert((object, range.start), Block { content: Content::Ready(rest), ..block });
        true
    }

    fn forget_failures(&mut self, object: ObjectId, range: &Range<u64>, now: Instant) {
        let is_due =
            |it: &Block| matches!(it.content, Content::Failed { retry_at, .. } if retry_at <= now);
        let due = self.overlapping(object, range).filter(|(_, block)| is_due(block));
        for start in Vec::from_iter(due.map(|(start, _)| start)) {
            self.remove((object, start));
        }
    }

    /// Evicts blocks with no stronger claim than `up_to`, until `gaps` fit. Returns whether they do.
    fn make_room(
        &mut self,
        gaps: &[Range<u64>],
        capacity: u64,
        up_to: Claim,
        now: Instant,
    ) -> bool {
        let needed: u64 = gaps.iter().map(cost_of).sum();
        while needed > 0 && self.cost + needed > capacity {
            let evictable = self.by_start.iter().filter_map(|(&place, block)| {
                let is_idle = now >= block.used_at + IDLE_AFTER;
                let claim = if is_idle { Claim::Passed } else { block.claim };
                let may_go = claim <= up_to && !matches!(block.content, Content::Loading);
                may_go.then_some((claim, block.used_at, place))
            });
            let Some((.., place)) = evictable.min() else {
                self.waiting.retain(|_, since| now < *since + IDLE_AFTER);
                return false;
            };
            self.remove(place);
        }
        true
    }

    fn insert_loading(&mut self, object: ObjectId, range: &Range<u64>, claim: Claim, now: Instant) {
        let block = Block {
            end: range.end,
            content: Content::Loading,
            claim,
            used_at: now,
            is_prefetched: claim == Claim::Upcoming,
        };
        self.cost += cost_of(range);
        self.by_start.insert((object, range.start), block);
    }

    fn remove(&mut self, place: Place) -> Option<Block> {
        let block = self.by_start.remove(&place)?;
        self.cost -= cost_of(&(place.1..block.end));
        Some(block)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::remote::Folder;

    const BLOCK: u64 = 1 << 20;

    /// Every reader gets to the end of its block, and then needs a part of that and of the next.
    #[tokio::test(start_paused = true)]
    async fn readers_that_fill_the_cache_all_get_past_the_ends_of_their_blocks() {
        for needed_before_end in [1000, BLOCK] {
            let cache = Cache::new(4 * BLOCK);
            for range in [0..1000, BLOCK - needed_before_end..BLOCK + 1000] {
                let mut waiting =
                    Vec::from_iter((0..4).map(|nonce| ObjectId::new(Folder(1), 0, nonce)));
                for _ in 0..100 {
                    waiting.retain(|&object| {
                        let window = range.start..range.end.next_multiple_of(BLOCK);
                        let wanted = Wanted { object, range: range.clone(), window };
                        let Lookup::Missing(gaps, _) = cache.look_up(&wanted) else { return false };
                        for gap in gaps {
                            cache.fill(
                                object,
                                gap.start,
                                Ok(vec![0; (gap.end - gap.start) as usize].into()),
                            );
                        }
                        true
                    });
                    assert!(cache.blocks.lock().cost <= 4 * BLOCK);
                    tokio::time::sleep(LOOK_AGAIN_AFTER).await;
                }
                assert_eq!(waiting, []);
            }
        }
    }
}
