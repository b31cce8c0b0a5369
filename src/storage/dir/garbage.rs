//! Counts the bytes that edits have made dead, and decides when garbage collection runs.
//!
//! The counts only steer the timing. What is safe to delete is decided from the store, in
//! `maintenance/garbage.rs`.

use std::time::Duration;

use tokio::sync::Notify;

use super::alarm::Alarm;
use crate::base::sync::Mutex;

pub(crate) struct Garbage {
    full_extent_bytes: u64,
    counts: Mutex<Counts>,
    alarm: Alarm,
    collected: Notify,
}

#[derive(Default)]
struct Counts {
    /// The size of the batches that were removed since the last collection began.
    dead_batch_bytes: u64,
    /// What removed entries still take in RocksDB's files.
    dead_store_bytes: u64,
    /// The size of all extents, as the last collection found it.
    extent_bytes: u64,
    /// Whether that collection was urgent.
    is_busy: bool,
}

impl Garbage {
    pub(crate) fn new(full_extent_bytes: u32) -> Self {
        Self {
            full_extent_bytes: full_extent_bytes.into(),
            counts: Mutex::default(),
            alarm: Alarm::default(),
            collected: Notify::new(),
        }
    }

    /// The least amount of dead bytes for which a collection starts at once.
    fn urgent_bytes(&self) -> u64 {
        self.full_extent_bytes / 4
    }

    /// Freeing less than this is not worth beginning a new extent, or compacting RocksDB.
    pub(crate) fn least_gain_bytes(&self) -> u64 {
        self.full_extent_bytes / 64
    }

    /// By how much appends may outrun the work that frees space. A collection takes longer in a
    /// large directory.
    pub(crate) fn append_allowance_bytes(&self) -> u64 {
        self.full_extent_bytes + self.counts.lock().extent_bytes / 32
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
        let enough = (counts.extent_bytes / 32).max(self.urgent_bytes());
        let is_urgent = counts.dead_batch_bytes >= enough || (batch_bytes > 0 && is_disk_full);
        self.collect_within(if is_urgent { Duration::ZERO } else { within });
    }

    fn collect_within(&self, delay: Duration) {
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

    /// For the end of a collection that began with `dead_batch_bytes`.
    pub(crate) fn note_collected(&self, dead_batch_bytes: u64) {
        self.counts.lock().is_busy = dead_batch_bytes >= self.urgent_bytes();
        self.collected.notify_one();
    }

    /// Waits for the end of a collection. Returns how much a compaction of RocksDB must free to be
    /// worth it. That is more in a busy directory, which collects several times a second.
    pub(crate) async fn shrink_due(&self) -> u64 {
        self.collected.notified().await;
        if self.counts.lock().is_busy { self.urgent_bytes() } else { self.least_gain_bytes() }
    }

    pub(crate) fn dead_store_bytes(&self) -> u64 {
        self.counts.lock().dead_store_bytes
    }

    /// For a compaction of RocksDB that frees `bytes`.
    pub(crate) fn subtract_dead_store_bytes(&self, bytes: u64) {
        self.counts.lock().dead_store_bytes -= bytes;
    }
}
