//! Collects records into a [`Writer`](super::Writer)'s batches. Another thread may fill it while the
//! writer sends what it took out before.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use parking_lot::{Condvar, Mutex};

use super::{Data, NewRecord};
use crate::base::env::Env;
use crate::base::types::{Producer, Timestamp};
use crate::protocol::batch::{BatchBuilder, Codec, HEADER_BYTES};

/// Well below the usual `max.message.bytes`, for a topic whose own is unknown. A larger record gets a
/// batch of its own.
const CAUTIOUS_BATCH_BYTES: usize = 256 << 10;
const MAX_BATCH_BYTES: usize = 1 << 20;
/// The most that the framing of a record or a header takes.
const FRAMING_BYTES: usize = 24;
const FULL_BYTES: usize = 8 << 20;

/// Each partition's batches, in the order in which they must be sent.
pub(super) type Queues = BTreeMap<i32, VecDeque<SequencedBatch>>;

/// A batch that has its sequence number, so that it can be sent any number of times.
pub(super) struct SequencedBatch {
    pub(super) bytes: Bytes,
    pub(super) records: u64,
}

pub(crate) struct Outbox {
    env: Env,
    partition_count: usize,
    contents: Mutex<Contents>,
    emptied: Condvar,
}

struct Contents {
    producer: Producer,
    codec: Codec,
    /// The most that the records of one batch take.
    batch_bytes: usize,
    /// The partition for records without a key, and what it has had. It changes after a batch's worth.
    sticky: (usize, usize),
    /// The next sequence number of each partition.
    sequences: BTreeMap<i32, i32>,
    open: BTreeMap<i32, BatchBuilder>,
    sealed: Queues,
    /// The size of the records in `open` and `sealed`.
    bytes: usize,
}

impl Outbox {
    pub(super) fn new(env: Env, producer: Producer, partition_count: usize) -> Self {
        let contents = Contents {
            producer,
            codec: Codec::None,
            batch_bytes: CAUTIOUS_BATCH_BYTES,
            sticky: (usize::from(env.random() as u16), 0),
            sequences: BTreeMap::new(),
            open: BTreeMap::new(),
            sealed: Queues::new(),
            bytes: 0,
        };
        Self {
            env,
            partition_count: partition_count.max(1),
            contents: Mutex::new(contents),
            emptied: Condvar::new(),
        }
    }

    pub(crate) fn compress_with(&self, codec: Codec) {
        self.contents.lock().codec = codec;
    }

    /// `limit` is the topic's `max.message.bytes`. Some room is left, since compression can enlarge a batch.
    pub(super) fn fit_batches_to(&self, limit: usize) {
        self.contents.lock().batch_bytes =
            (limit - limit / 16).saturating_sub(HEADER_BYTES).min(MAX_BATCH_BYTES);
    }

    /// Returns whether the outbox is full now.
    pub(crate) fn push(&self, record: &NewRecord) -> bool {
        let (key, value) = (bytes(&record.key), bytes(&record.value));
        let headers =
            Vec::from_iter(record.headers.iter().map(|it| (&it.name.0[..], bytes(&it.value))));
        let parts =
            headers.iter().flat_map(|&(name, value)| [Some(name), value]).chain([key, value]);
        let size: usize = parts.map(|part| part.map_or(0, <[u8]>::len) + FRAMING_BYTES).sum();
        let time = record.timestamp.map_or_else(|| self.env.wall_clock(), Timestamp);

        let mut contents = self.contents.lock();
        let index = record.partition.unwrap_or_else(|| {
            (key.map_or_else(|| contents.sticky_partition(size), hash) % self.partition_count)
                as i32
        });
        if contents.open.get(&index).is_some_and(|it| it.body_bytes() + size > contents.batch_bytes)
        {
            contents.seal(index);
        }
        contents.open.entry(index).or_default().push_with_headers(time, key, value, &headers);
        contents.bytes += size;
        contents.bytes >= FULL_BYTES
    }

    /// Blocks while the outbox is full.
    pub(crate) fn wait_for_room(&self) {
        self.emptied.wait_while(&mut self.contents.lock(), |it| it.bytes >= FULL_BYTES);
    }

    pub(super) fn take(&self) -> Queues {
        let mut contents = self.contents.lock();
        while let Some(&index) = contents.open.keys().next() {
            contents.seal(index);
        }
        contents.bytes = 0;
        self.emptied.notify_one();
        std::mem::take(&mut contents.sealed)
    }
}

impl Contents {
    fn sticky_partition(&mut self, size: usize) -> usize {
        let (partition, bytes) = self.sticky;
        self.sticky = if bytes + size > self.batch_bytes {
            (partition + 1, size)
        } else {
            (partition, bytes + size)
        };
        self.sticky.0
    }

    fn seal(&mut self, index: i32) {
        let Some(batch) = self.open.remove(&index).and_then(BatchBuilder::finish) else { return };
        let count = batch.header.record_count();
        let batch = if self.codec == Codec::None { batch } else { batch.compressed(self.codec) };
        let sequence = self.sequences.entry(index).or_default();
        let bytes = batch.into_wire(self.producer, *sequence);
        *sequence = sequence.wrapping_add(count) & i32::MAX;
        self.sealed
            .entry(index)
            .or_default()
            .push_back(SequencedBatch { bytes, records: count as u64 });
    }
}

fn bytes(data: &Option<Data>) -> Option<&[u8]> {
    data.as_ref().map(|data| &data.0[..])
}

/// The key hash of Kafka's Java client, so that both send a key to the same partition.
fn hash(key: &[u8]) -> usize {
    (murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff) as usize
}
