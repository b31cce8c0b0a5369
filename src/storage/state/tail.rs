//! The tail cache: the newest batches of every log, so that consumers that keep up never read the
//! store.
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
pub(crate) struct Tail(Mutex<VecDeque<Batch>>);

impl Tail {
    /// `None` if `from` is older than the cache.
    pub(crate) fn read(&self, from: Offset, limit: ReadLimit) -> Option<Chunk> {
        let batches = self.0.lock();
        if batches.front()?.header.base_offset() > from {
            return None;
        }
        let first = batches.partition_point(|batch| batch.header.last_offset() < from);
        let mut chunk = Chunk::default();
        let count = batches.range(first..).take_while(|it| chunk.admit(&it.header, limit)).count();
        chunk.batches = batches.range(first..first + count).cloned().collect();
        Some(chunk)
    }

    /// Empties the tail. The eviction order still lists the dropped batches, so the log's next
    /// batches may be evicted early. They are never evicted late, so the cache's bound holds.
    pub(crate) fn clear(&self) {
        drop(std::mem::take(&mut *self.0.lock()));
    }

    fn evict_oldest(&self) {
        let mut batches = self.0.lock();
        let evicted = batches.pop_front();
        if batches.len() <= batches.capacity() / 4 {
            batches.shrink_to_fit();
        }
        // Free the batch's memory outside the lock.
        drop(batches);
        drop(evicted);
    }
}

/// Bounds the tails of one directory together, by evicting in the order of appends.
pub(crate) struct TailCache {
    capacity: usize,
    order: Mutex<Order>,
}

#[derive(Default)]
struct Order {
    batches: VecDeque<(Arc<LogInner>, usize)>,
    bytes: usize,
}

impl TailCache {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity, order: Mutex::default() }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.order.lock().bytes
    }

    /// `slack_bytes` is other memory that the batch keeps alive.
    pub(crate) fn insert(&self, inner: &Arc<LogInner>, batch: Batch, slack_bytes: usize) {
        let weight = batch.size() + slack_bytes + OVERHEAD_BYTES;
        inner.tail.0.lock().push_back(batch);
        let mut order = self.order.lock();
        order.batches.push_back((inner.clone(), weight));
        order.bytes += weight;
        while order.bytes > self.capacity
            && let Some((oldest, weight)) = order.batches.pop_front()
        {
            order.bytes -= weight;
            oldest.tail.evict_oldest();
        }
    }
}
