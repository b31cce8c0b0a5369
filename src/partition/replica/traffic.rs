//! Counts the records that go in and out of each topic on this broker, for its metrics, and
//! measures the rates of each partition that it leads.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::time::Instant;

use super::Partition;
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

impl Partition {
    pub(in crate::partition) fn record_append(&self, header: &Header) {
        self.traffic.produced_bytes.add(header.size());
        self.traffic.produced_records.add(records(header));
        self.add_to_rates([header.size(), 0]);
    }

    pub(crate) fn record_fetch(&self, chunk: &Chunk, by_follower: bool) {
        if chunk.batches.is_empty() {
            return;
        }
        let traffic = &self.traffic;
        if by_follower {
            traffic.replicated_bytes.add(chunk.bytes);
            return;
        }
        traffic.fetched_bytes.add(chunk.bytes);
        traffic.fetched_records.add(chunk.batches.iter().map(|batch| records(&batch.header)).sum());
        self.add_to_rates([0, chunk.bytes]);
    }

    fn add_to_rates(&self, bytes: [usize; 2]) {
        if let Some(leadership) = self.leadership() {
            leadership.traffic.lock().add(bytes.map(|it| it as f64), Instant::now());
        }
    }

    /// What is produced, and what consumers fetch. Both are 0 on a follower.
    pub(crate) fn bytes_per_second(&self, now: Instant) -> [u64; 2] {
        let rates = self.leadership().map(|leadership| leadership.traffic.lock().per_second(now));
        rates.unwrap_or_default().map(|rate| rate as u64)
    }
}

fn records(header: &Header) -> usize {
    if header.is_control() { 0 } else { header.record_count().max(0) as usize }
}
