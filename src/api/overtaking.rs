//! Keeps a producer's later batches from overtaking its first.
//!
//! A partition lets a producer that it does not know start at any sequence (KIP-360). If the first
//! batch is refused for a passing reason, the next one on that connection would take its place.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use parking_lot::Mutex;

use crate::batch::Header;
use crate::log::{LogError, SequenceError};
use crate::partition::{Partition, PartitionError, TopicRef};

const MAX_STREAMS: usize = 4096;

/// One connection's refused batches: the first sequence for each producer and partition.
#[derive(Default)]
pub(crate) struct Refused(Mutex<BTreeMap<u64, i32>>);

/// A batch of an idempotent producer, and where it is bound.
#[derive(Clone, Copy)]
pub(super) struct Sent<'a> {
    pub(super) topic: &'a TopicRef,
    pub(super) index: i32,
    pub(super) header: Header,
}

impl Sent<'_> {
    fn stream_and_sequence(&self) -> Option<(u64, i32)> {
        let producer = self.header.producer()?;
        let stream = (self.topic, self.index, producer.id.0, producer.epoch);
        let stream = BuildHasherDefault::<DefaultHasher>::new().hash_one(stream);
        Some((stream, self.header.base_sequence()))
    }
}

impl Refused {
    pub(super) fn note(&self, sent: Sent<'_>) {
        let Some((stream, sequence)) = sent.stream_and_sequence() else { return };
        let mut refused = self.0.lock();
        if refused.len() >= MAX_STREAMS {
            refused.pop_first();
        }
        refused.entry(stream).or_insert(sequence);
    }

    pub(super) fn check(
        &self,
        sent: Sent<'_>,
        partition: &Partition,
    ) -> Result<(), PartitionError> {
        let mut refused = self.0.lock();
        let stream = (!refused.is_empty()).then(|| sent.stream_and_sequence()).flatten();
        let Some((stream, sequence)) = stream else { return Ok(()) };
        match refused.get(&stream) {
            Some(&expected) if expected < sequence && !partition.knows_sender_of(&sent.header) => {
                Err(LogError::from(SequenceError::OutOfOrder { sent: sequence, expected }).into())
            }
            _ => {
                refused.remove(&stream);
                Ok(())
            }
        }
    }
}
