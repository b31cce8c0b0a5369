//! Keeps an idempotent producer's batch from overtaking an earlier one that was refused.
//!
//! A producer has up to five requests in flight. Suppose that it sends three batches to a partition
//! that has no state for it yet, and that the ISR is too small for a moment:
//!
//! | Sequences | Without this guard | With it |
//! |---|---|---|
//! | 0 to 9 | NOT_ENOUGH_REPLICAS | NOT_ENOUGH_REPLICAS, and the gap is noted |
//! | 10 to 19, after the ISR has recovered | Appended | NOT_ENOUGH_REPLICAS |
//! | 0 to 9 again | OUT_OF_ORDER_SEQUENCE_NUMBER | Appended, which closes the gap |
//!
//! The second batch gets in because a producer that the partition does not know may start at any
//! sequence (KIP-360). The records would then be stored in the wrong order, or the first ten lost.
//!
//! If the partition does know the producer, the log refuses the second batch by itself, as out of
//! order. That is harmful too. librdkafka may answer this error by bumping its epoch and sending
//! again all that is unacknowledged, even what other partitions have stored, which duplicates it.
//!
//! So in both cases a batch behind a gap gets the error of the batch that opened the gap, and the
//! producer retries them all in order. It gets OUT_OF_ORDER_SEQUENCE_NUMBER only if it comes again
//! while the gap is still open, since the producer has then given up on the earlier batch.
//!
//! The earlier batch may also have been refused by the previous leader. This broker has then noted
//! no gap, so for a while after an election it takes any skipped sequence for one.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use parking_lot::Mutex;

use crate::partition::{Partition, PartitionError, TopicRef};
use crate::protocol::batch::Header;
use crate::storage::{Appended, LogError, SequenceError};

/// How many gaps one connection remembers. Beyond that, an arbitrary one is forgotten.
const MAX_GAPS: usize = 4096;
/// For this long after an election, a skipped sequence gets a retriable error. Clients wait up to a
/// minute for the previous leader's replies. When those come, librdkafka may send its next batch to
/// the new leader before it has queued the refused ones again.
const LEADER_CHANGE_GRACE: Duration = Duration::from_secs(120);

/// The open gaps of one connection, by [`SentBatch::key`].
#[derive(Default)]
pub(crate) struct ReorderingGuard(Mutex<BTreeMap<u64, Gap>>);

/// The batches of one producer for one partition that were refused and have not been stored since.
#[derive(Clone, Copy)]
struct Gap {
    /// The lowest base sequence among them.
    first_sequence: i32,
    /// The base sequence of the one that was refused most recently.
    latest_sequence: i32,
    /// The error of that one. `None` if it failed transaction verification. The batches behind it
    /// then get OUT_OF_ORDER_SEQUENCE_NUMBER.
    cause: Option<PartitionError>,
}

/// A batch, and the partition that it was sent to.
#[derive(Clone, Copy)]
pub(super) struct SentBatch<'a> {
    pub(super) topic: &'a TopicRef,
    pub(super) index: i32,
    pub(super) header: Header,
}

impl SentBatch<'_> {
    /// A hash of the partition, the producer id and its epoch. `None` without idempotence.
    fn key(&self) -> Option<u64> {
        let producer = self.header.producer()?;
        let key = (self.topic, self.index, producer.id.0, producer.epoch);
        Some(BuildHasherDefault::<DefaultHasher>::new().hash_one(key))
    }
}

impl ReorderingGuard {
    /// Opens a gap for a refused batch, or adds the batch to its producer's gap.
    pub(super) fn note_refused(&self, sent: SentBatch<'_>, cause: Option<PartitionError>) {
        let Some(key) = sent.key() else { return };
        let sequence = sent.header.base_sequence();
        let mut gaps = self.0.lock();
        let first_sequence = match gaps.remove(&key) {
            Some(gap) => gap.first_sequence.min(sequence),
            None => sequence,
        };
        if gaps.len() >= MAX_GAPS {
            gaps.pop_first();
        }
        gaps.insert(key, Gap { first_sequence, latest_sequence: sequence, cause });
    }

    /// Runs `append`, unless the batch would overtake a refused one.
    pub(super) fn append_in_order(
        &self,
        sent: SentBatch<'_>,
        partition: &Partition,
        append: impl FnOnce() -> Result<Appended, PartitionError>,
    ) -> Result<Appended, PartitionError> {
        let sequence = sent.header.base_sequence();
        let gap = self.find_gap(sent);
        // The log checks the sequence itself if it knows the producer.
        let result = if let Some(gap) = gap
            && gap.first_sequence < sequence
            && !partition.knows_sender_of(&sent.header)
        {
            let error = SequenceError::OutOfOrder { sent: sequence, expected: gap.first_sequence };
            Err(LogError::from(error).into())
        } else {
            append()
        };
        match result {
            Ok(appended) => {
                if gap.is_some()
                    && let Some(key) = sent.key()
                {
                    self.0.lock().remove(&key);
                }
                Ok(appended)
            }
            Err(error) => {
                let Some(retriable) = as_retriable(error, sequence, gap, partition) else {
                    return Err(error);
                };
                self.note_refused(sent, Some(retriable));
                Err(retriable)
            }
        }
    }

    fn find_gap(&self, sent: SentBatch<'_>) -> Option<Gap> {
        let gaps = self.0.lock();
        // Nearly always so, and this saves hashing the key for each batch.
        if gaps.is_empty() {
            return None;
        }
        gaps.get(&sent.key()?).copied()
    }
}

/// The error with which to make the producer send a failed batch again. `None` if `error` is a true
/// fault of sequence or epoch, which the producer must hear as it is.
fn as_retriable(
    error: PartitionError,
    sequence: i32,
    gap: Option<Gap>,
    partition: &Partition,
) -> Option<PartitionError> {
    let PartitionError::Log(LogError::Sequence(error)) = error else { return Some(error) };
    if !matches!(error, SequenceError::OutOfOrder { sent, expected } if sent > expected) {
        return None;
    }
    match gap {
        // The batch was in flight behind the refused ones.
        Some(gap) if gap.latest_sequence < sequence => gap.cause,
        // The producer has started its retries with this batch, and left out an earlier one.
        Some(_) => None,
        None if partition.has_changed_leader_within(LEADER_CHANGE_GRACE) => {
            Some(PartitionError::AwaitsEarlierBatch)
        }
        None => None,
    }
}
