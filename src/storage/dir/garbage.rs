//! Counts the bytes that edits have made dead, and decides when garbage collection runs.
//!
//! The counts only steer the timing. What is safe to delete is decided from the store, in
//! `maintenance/garbage.rs`.

use std::time::Duration;

use parking_lot::Mutex;

use super::alarm::Alarm;

pub(crate) struct Garbage {
    urgent_bytes: u64,
    counts: Mutex<Counts>,
    alarm: Alarm,
}

#[derive(Default)]
struct Counts {
    /// The size of the batches that were removed since the last collection began.
    dead_batch_bytes: u64,
    /// What removed entries still take in RocksDB's files.
    dead_store_bytes: u64,
    /// The size of all extents after the last collection.
    extent_bytes: u64,
}

impl Garbage {
    pub(crate) fn new(full_extent_bytes: u32) -> Self {
        let urgent_bytes = u64::from(full_extent_bytes) / 4;
        Self { urgent_bytes, counts: Mutex::default(), alarm: Alarm::default() }
    }

    /// The least amount of dead bytes for which a collection starts at once: a quarter of an
    /// extent.
    pub(crate) fn urgent_bytes(&self) -> u64 {
        self.urgent_bytes
    }

    /// Counts batches whose removal is durable, and what their entries took in the store. A
    /// collection starts after `within` at the latest.
    pub(crate) fn note(
        &self,
        batch_bytes: u64,
        store_bytes: u64,
        within: Duration,
        is_disk_full: bool,
    ) {
        let mut counts = self.counts.lock();
        counts.dead_batch_bytes += batch_bytes;
        counts.dead_store_bytes += store_bytes;
        // A collection reads the usage records of every extent, so a large directory waits until
        // about 3% of its bytes are dead.
        let enough = (counts.extent_bytes / 32).max(self.urgent_bytes);
        let is_urgent = counts.dead_batch_bytes >= enough || (batch_bytes > 0 && is_disk_full);
        self.collect_within(if is_urgent { Duration::ZERO } else { within });
    }

    pub(crate) fn collect_within(&self, delay: Duration) {
        self.alarm.set_within(delay);
    }

    pub(crate) async fn collection_due(&self) {
        self.alarm.rung().await;
    }

    /// For the start of a collection.
    pub(crate) fn take_dead_batch_bytes(&self) -> u64 {
        std::mem::take(&mut self.counts.lock().dead_batch_bytes)
    }

    pub(crate) fn set_extent_bytes(&self, bytes: u64) {
        self.counts.lock().extent_bytes = bytes;
    }

    pub(crate) fn dead_store_bytes(&self) -> u64 {
        self.counts.lock().dead_store_bytes
    }

    /// For a compaction of RocksDB that frees `bytes`.
    pub(crate) fn subtract_dead_store_bytes(&self, bytes: u64) {
        self.counts.lock().dead_store_bytes -= bytes;
    }
}
