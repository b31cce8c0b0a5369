//! The tail cache: the newest batches of every log that is being read, so that consumers and
//! followers that keep up never read the store.
//!
//! Only appends fill the cache, so reading a backlog evicts nothing. Invariant: a log's tail is
//! either empty or holds its last batches without a gap.

use std::collections::VecDeque;
use std::sync::Arc;

use super::LogInner;
use super::chunk::{Chunk, ReadLimit};
use crate::base::sync::Mutex;
use crate::base::types::Offset;
use crate::protocol::batch::Batch;

/// What a cached batch costs beside its bytes: its slots in two queues, and its allocation.
const OVERHEAD_BYTES: usize = 256;

/// The last batches of one log, without a gap.
#[derive(Default)]
pub(crate) struct Tail(Mutex<TailState>);

#[derive(Default)]
struct TailState {
    batches: VecDeque<CachedBatch>,
    /// The sum of the weights of `batches`.
    bytes: usize,
    /// How many batches have come since the log was last read near its end.
    unread: usize,
    /// A batch has passed through the whole cache without such a read, as is usual on a follower.
    /// Until the next one, the log's batches are not cached. That leaves the room to other logs, and
    /// lets the next request reuse memory that is still in the CPU's cache.
    lacks_readers: bool,
}

struct CachedBatch {
    batch: Batch,
    weight: usize,
}

impl Tail {
    /// `None` if `from` is older than the cache.
    pub(crate) fn read(&self, from: Offset, limit: ReadLimit) -> Option<Chunk> {
        let mut tail = self.0.lock();
        if tail.batches.front()?.batch.header.base_offset() > from {
            return None;
        }
        tail.unread = 0;
        let cached = &tail.batches;
        let first = cached.partition_point(|each| each.batch.header.last_offset() < from);
        let wanted = || cached.range(first..).map(|each| &each.batch);
        let mut chunk = Chunk::default();
        let count = wanted().take_while(|batch| chunk.admit(&batch.header, limit)).count();
        chunk.batches = wanted().take(count).cloned().collect();
        Some(chunk)
    }

    /// For a read from disk that has reached the log's end. Its reader will want the next batches.
    pub(crate) fn note_reader(&self) {
        let mut tail = self.0.lock();
        tail.unread = 0;
        tail.lacks_readers = false;
    }

    /// The memory that the tail keeps alive.
    pub(crate) fn bytes(&self) -> usize {
        self.0.lock().bytes
    }

    /// Empties the tail. The dropped batches count toward the cache's bound until their turn to be
    /// evicted comes.
    pub(crate) fn clear(&self) {
        let dropped = self.0.lock().take_all();
        drop(dropped);
    }

    /// Whether the log's new batches should be cached. The tail is empty while this is false.
    pub(crate) fn has_readers(&self) -> bool {
        !self.0.lock().lacks_readers
    }

    fn push(&self, batch: Batch, weight: usize) {
        let mut tail = self.0.lock();
        if tail.lacks_readers {
            return;
        }
        tail.batches.push_back(CachedBatch { batch, weight });
        tail.bytes += weight;
        tail.unread += 1;
    }

    /// Evicts the oldest batch, unless it is later than the one that ends at `last_offset`. That
    /// one was then dropped when the tail was emptied.
    fn evict(&self, last_offset: Offset) {
        let mut tail = self.0.lock();
        let is_due = |oldest: &mut CachedBatch| oldest.batch.header.last_offset() <= last_offset;
        let Some(evicted) = tail.batches.pop_front_if(is_due) else { return };
        tail.bytes -= evicted.weight;
        // If more batches are unread than remain, the evicted one came after the last read.
        tail.lacks_readers = tail.unread > tail.batches.len();
        let rest = if tail.lacks_readers { tail.take_all() } else { VecDeque::new() };
        if tail.batches.len() <= tail.batches.capacity() / 4 {
            tail.batches.shrink_to_fit();
        }
        // Free the batches' memory outside the lock.
        drop(tail);
        drop((evicted, rest));
    }
}

impl TailState {
    fn take_all(&mut self) -> VecDeque<CachedBatch> {
        self.bytes = 0;
        std::mem::take(&mut self.batches)
    }
}

/// Bounds the tails of one directory together, by evicting in the order of appends.
pub(crate) struct TailCache {
    capacity: usize,
    order: Mutex<EvictionOrder>,
}

#[derive(Default)]
struct EvictionOrder {
    evictions: VecDeque<Eviction>,
    bytes: usize,
}

struct Eviction {
    log: Arc<LogInner>,
    last_offset: Offset,
    weight: usize,
}

impl TailCache {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, order: Mutex::default() }
    }

    /// `slack_bytes` is other memory that the batch keeps alive.
    pub(crate) fn insert(&self, log: &Arc<LogInner>, batch: Batch, slack_bytes: usize) {
        let weight = batch.size() + slack_bytes + OVERHEAD_BYTES;
        let last_offset = batch.header.last_offset();
        log.tail.push(batch, weight);
        let mut order = self.order.lock();
        order.evictions.push_back(Eviction { log: log.clone(), last_offset, weight });
        order.bytes += weight;
        while order.bytes > self.capacity
            && let Some(oldest) = order.evictions.pop_front()
        {
            order.bytes -= oldest.weight;
            oldest.log.tail.evict(oldest.last_offset);
        }
    }
}
