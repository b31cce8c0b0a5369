//! Holds back the batches that a producer has sent behind one that was refused for a passing reason,
//! here or by the last leader.
//!
//! A partition lets a producer that it does not know start at any sequence (KIP-360), so the next
//! batch would take the first one's place. For a known producer it would be out of order. librdkafka
//! answers that with a new epoch, under which it resends even what other partitions have stored.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use parking_lot::Mutex;

use crate::partition::{Partition, PartitionError, TopicRef};
use crate::protocol::batch::Header;
use crate::storage::{Appended, LogError, SequenceError};

const MAX_STREAMS: usize = 4096;
/// Clients wait up to a minute for the last leader's answers. When those come, librdkafka may send
/// its next batch to the new leader before it has queued the refused ones again.
const HANDOVER: Duration = Duration::from_secs(120);

/// One connection's refused batches, for each producer and partition.
#[derive(Default)]
pub(crate) struct ReorderingGuard(Mutex<BTreeMap<u64, Gap>>);

#[derive(Clone, Copy)]
struct Gap {
    /// The sequences of the lowest refused batch, and of the one that was refused last.
    first: i32,
    latest: i32,
    /// `None` if the refusal was not the partition's.
    cause: Option<PartitionError>,
}

/// A batch of an idempotent producer, and where it is bound.
#[derive(Clone, Copy)]
pub(super) struct SentBatch<'a> {
    pub(super) topic: &'a TopicRef,
    pub(super) index: i32,
    pub(super) header: Header,
}

impl SentBatch<'_> {
    fn stream(&self) -> Option<u64> {
        let producer = self.header.producer()?;
        let stream = (self.topic, self.index, producer.id.0, producer.epoch);
        Some(BuildHasherDefault::<DefaultHasher>::new().hash_one(stream))
    }
}

impl ReorderingGuard {
    pub(super) fn note(&self, sent: SentBatch<'_>, cause: Option<PartitionError>) {
        let Some(stream) = sent.stream() else { return };
        let (mut gaps, latest) = (self.0.lock(), sent.header.base_sequence());
        let first = gaps.remove(&stream).map_or(latest, |gap| gap.first.min(latest));
        if gaps.len() >= MAX_STREAMS {
            gaps.pop_first();
        }
        gaps.insert(stream, Gap { first, latest, cause });
    }

    /// Runs `append` unless the batch would overtake. One that cannot follow a refused batch gets
    /// that batch's error. It is out of order only if it comes again while the gap stays open.
    pub(super) fn guard(
        &self,
        sent: SentBatch<'_>,
        partition: &Partition,
        append: impl FnOnce() -> Result<Appended, PartitionError>,
    ) -> Result<Appended, PartitionError> {
        let (sequence, gap) = (sent.header.base_sequence(), self.find(sent));
        let result = match gap {
            Some((_, gap)) if gap.first < sequence && !partition.knows_sender_of(&sent.header) => {
                let error = SequenceError::OutOfOrder { sent: sequence, expected: gap.first };
                Err(LogError::from(error).into())
            }
            _ => append(),
        };
        let Err(error) = result else {
            gap.inspect(|(stream, _)| _ = self.0.lock().remove(stream));
            return result;
        };
        let passing = match (error, gap) {
            (PartitionError::Log(LogError::Sequence(error)), _) if !skips_ahead(error) => None,
            (PartitionError::Log(LogError::Sequence(_)), Some((_, gap))) => {
                gap.cause.filter(|_| gap.latest < sequence)
            }
            (PartitionError::Log(LogError::Sequence(_)), None) => partition
                .has_changed_leader_within(HANDOVER)
                .then_some(PartitionError::AwaitsEarlierBatch),
            _ => Some(error),
        };
        passing.inspect(|&cause| self.note(sent, Some(cause)));
        Err(passing.unwrap_or(error))
    }

    fn find(&self, sent: SentBatch<'_>) -> Option<(u64, Gap)> {
        let gaps = self.0.lock();
        let stream = (!gaps.is_empty()).then(|| sent.stream())??;
        Some((stream, *gaps.get(&stream)?))
    }
}

fn skips_ahead(error: SequenceError) -> bool {
    matches!(error, SequenceError::OutOfOrder { sent, expected } if sent > expected)
}
