//! Counts the records that go in and out of one topic on this broker, for its metrics.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::protocol::batch::Header;
use crate::storage::Chunk;

#[derive(Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Ordering::Relaxed);
    }
}

/// One topic's counters. Bytes are the sizes of batches as they are stored, so after compression.
/// Transaction markers count as bytes, but not as records.
#[derive(Default)]
pub(crate) struct Traffic {
    pub(crate) produced_bytes: Count,
    pub(crate) produced_records: Count,
    pub(crate) fetched_bytes: Count,
    pub(crate) fetched_records: Count,
    /// What followers have fetched. The two `fetched` counters are for consumers only.
    pub(crate) replicated_bytes: Count,
}

impl Traffic {
    pub(in crate::partition) fn record_append(&self, header: &Header) {
        self.produced_bytes.add(header.size());
        self.produced_records.add(records(header));
    }

    pub(in crate::partition) fn record_fetch(&self, chunk: &Chunk, by_follower: bool) {
        if chunk.batches.is_empty() {
            return;
        }
        if by_follower {
            self.replicated_bytes.add(chunk.bytes);
            return;
        }
        self.fetched_bytes.add(chunk.bytes);
        self.fetched_records.add(chunk.batches.iter().map(|batch| records(&batch.header)).sum());
    }
}

fn records(header: &Header) -> usize {
    if header.is_control() { 0 } else { header.record_count().max(0) as usize }
}
