//! Idempotence: drops a batch that was stored before, and refuses one that skips ahead (KIP-98).

use std::collections::{BTreeMap, VecDeque};

use prost::Message;

use super::Appended;
use crate::batch::Header;
use crate::types::{Offset, ProducerId, Timestamp};

/// A producer may have five requests in flight, and so may retry any of its last five batches.
const REMEMBERED_BATCHES: usize = 5;
/// Past this many producers, a log forgets the tenth that has been silent longest.
const MAX_PRODUCERS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum SequenceError {
    #[error("the producer's epoch is {sent}, but epoch {current} has replaced it")]
    StaleEpoch { sent: i16, current: i16 },
    #[error("the batch's sequence number is {sent}, but {expected} is next")]
    OutOfOrder { sent: i32, expected: i32 },
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Producers(BTreeMap<ProducerId, State>);

#[derive(Debug, Default, PartialEq)]
struct State {
    epoch: i16,
    /// By the broker's clock. Record times can be years old in a producer that is very much alive.
    last_append: Timestamp,
    batches: VecDeque<Remembered>,
}

/// Sequence numbers wrap to zero after the largest 32-bit integer.
fn advance(sequence: i32, by: i32) -> i32 {
    sequence.wrapping_add(by) & i32::MAX
}

impl Producers {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns the first copy of a batch that is a retry, and `None` for a batch to append.
    pub(super) fn check(
        &self,
        header: &Header,
        forget_before: Timestamp,
    ) -> Result<Option<Appended>, SequenceError> {
        let Some(producer) = header.producer() else { return Ok(None) };
        // A producer that we do not know, or no longer know, may start anywhere.
        let known = self.0.get(&producer.id).filter(|state| state.last_append >= forget_before);
        let Some(state) = known else { return Ok(None) };
        if producer.epoch < state.epoch {
            return Err(SequenceError::StaleEpoch { sent: producer.epoch, current: state.epoch });
        }
        let mut expected = 0;
        if producer.epoch == state.epoch {
            for batch in &state.batches {
                if (batch.base_sequence, batch.count)
                    == (producer.base_sequence, header.offset_count())
                {
                    return Ok(Some(Appended {
                        base: Offset(batch.base_offset),
                        end: Offset(batch.base_offset + i64::from(batch.count)),
                        max_timestamp: Timestamp(batch.max_timestamp),
                    }));
                }
                expected = advance(batch.base_sequence, batch.count);
            }
        }
        if producer.base_sequence != expected {
            return Err(SequenceError::OutOfOrder { sent: producer.base_sequence, expected });
        }
        Ok(None)
    }

    pub(super) fn apply(&mut self, header: &Header, appended_at: Timestamp) {
        let Some(producer) = header.producer() else { return };
        if self.0.len() >= MAX_PRODUCERS && !self.0.contains_key(&producer.id) {
            self.forget_the_quietest();
        }
        let state = self.0.entry(producer.id).or_default();
        let continues = state.epoch == producer.epoch
            && state.batches.back().is_some_and(|last| {
                advance(last.base_sequence, last.count) == producer.base_sequence
            });
        if !continues {
            state.batches.clear();
        } else if state.batches.len() == REMEMBERED_BATCHES {
            state.batches.pop_front();
        }
        state.epoch = producer.epoch;
        state.last_append = appended_at;
        state.batches.push_back(Remembered {
            base_sequence: producer.base_sequence,
            count: header.offset_count(),
            base_offset: header.base_offset().0,
            max_timestamp: header.max_timestamp().0,
        });
    }

    pub(super) fn knows_sender_of(&self, header: &Header) -> bool {
        header.producer().is_some_and(|sender| self.0.contains_key(&sender.id))
    }

    /// Whether this is a batch that its producer may still retry.
    pub(super) fn remembers(&self, header: &Header) -> bool {
        let state = header.producer().and_then(|sender| self.0.get(&sender.id));
        let is_it = |batch: &Remembered| batch.base_offset == header.base_offset().0;
        state.is_some_and(|state| state.batches.iter().any(is_it))
    }

    /// What is remembered of the batches that end by `offset`, for a replica that starts there.
    pub(super) fn encode_before(&self, offset: Offset) -> Vec<u8> {
        let mut producers = self.to_stored();
        producers.retain_mut(|producer| {
            producer.batches.retain(|batch| batch.base_offset + i64::from(batch.count) <= offset.0);
            !producer.batches.is_empty()
        });
        Handover { producers }.encode_to_vec()
    }

    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        Some(Self::from_stored(Handover::decode(bytes).ok()?.producers))
    }

    pub(super) fn forget_before(&mut self, time: Timestamp) {
        self.0.retain(|_, state| state.last_append >= time);
    }

    fn forget_the_quietest(&mut self) {
        let last_offset = |state: &State| state.batches.back().map(|batch| batch.base_offset);
        let mut offsets: Vec<_> = self.0.values().map(last_offset).collect();
        let cutoff = *offsets.select_nth_unstable(MAX_PRODUCERS / 10).1;
        self.0.retain(|_, state| last_offset(state) >= cutoff);
    }

    pub(super) fn to_stored(&self) -> Vec<StoredProducer> {
        let store = |(id, state): (&ProducerId, &State)| StoredProducer {
            id: id.0,
            epoch: state.epoch.into(),
            last_append: state.last_append.0,
            batches: state.batches.iter().copied().collect(),
        };
        self.0.iter().map(store).collect()
    }

    pub(super) fn from_stored(stored: Vec<StoredProducer>) -> Self {
        let load = |StoredProducer { id, epoch, last_append, batches }| {
            let state = State {
                epoch: epoch as i16,
                last_append: Timestamp(last_append),
                batches: Vec::into(batches),
            };
            (ProducerId(id), state)
        };
        Self(stored.into_iter().map(load).collect())
    }
}

#[derive(Message)]
struct Handover {
    #[prost(message, repeated, tag = "1")]
    producers: Vec<StoredProducer>,
}

#[derive(Message)]
pub(super) struct StoredProducer {
    #[prost(int64, tag = "1")]
    id: i64,
    #[prost(int32, tag = "2")]
    epoch: i32,
    #[prost(int64, tag = "3")]
    last_append: i64,
    #[prost(message, repeated, tag = "4")]
    batches: Vec<Remembered>,
}

#[derive(Clone, Copy, PartialEq, Message)]
struct Remembered {
    #[prost(int32, tag = "1")]
    base_sequence: i32,
    #[prost(int32, tag = "2")]
    count: i32,
    #[prost(int64, tag = "3")]
    base_offset: i64,
    #[prost(sint64, tag = "4")]
    max_timestamp: i64,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::batch::Batch;
    use crate::types::LeaderEpoch;

    #[derive(Default)]
    struct Partition {
        producers: Producers,
        end: i64,
        now: i64,
    }

    impl Partition {
        /// Sends a batch of two records, and returns its offset. Producers expire after 100.
        fn send(&mut self, id: i64, epoch: i16, sequence: i32) -> Result<i64, SequenceError> {
            let mut header = Batch::of(&[(0, b"a"), (0, b"b")]).sent_by(id, epoch, sequence).header;
            if let Some(first) = self.producers.check(&header, Timestamp(self.now - 100))? {
                return Ok(first.base.0);
            }
            header.place(Offset(self.end), LeaderEpoch(0));
            self.producers.apply(&header, Timestamp(self.now));
            self.end += 2;
            Ok(self.end - 2)
        }
    }

    #[test]
    fn the_last_five_batches_are_recognised() {
        let mut partition = Partition::default();
        (0..6).for_each(|n| assert_eq!(partition.send(1, 0, 2 * n), Ok(2 * i64::from(n))));
        (1..6).for_each(|n| assert_eq!(partition.send(1, 0, 2 * n), Ok(2 * i64::from(n))));
        assert_eq!(
            partition.send(1, 0, 0),
            Err(SequenceError::OutOfOrder { sent: 0, expected: 12 })
        );
        assert_eq!(
            partition.send(1, 0, 13),
            Err(SequenceError::OutOfOrder { sent: 13, expected: 12 })
        );
    }

    #[test]
    fn a_new_epoch_starts_at_zero_and_fences_the_old() {
        let mut partition = Partition::default();
        partition.send(1, 3, 0).unwrap();
        assert_eq!(
            partition.send(1, 4, 2),
            Err(SequenceError::OutOfOrder { sent: 2, expected: 0 })
        );
        assert_eq!(partition.send(1, 4, 0), Ok(2));
        assert_eq!(partition.send(1, 3, 2), Err(SequenceError::StaleEpoch { sent: 3, current: 4 }));
    }

    #[test]
    fn sequences_wrap() {
        let mut partition = Partition::default();
        partition.send(1, 0, i32::MAX).unwrap();
        assert_eq!(partition.send(1, 0, 1), Ok(2));
        assert_eq!(partition.send(1, 0, i32::MAX), Ok(0));
    }

    #[test]
    fn a_silent_producer_is_forgotten() {
        let mut partition = Partition::default();
        partition.send(1, 0, 0).unwrap();
        partition.now = 101;
        assert_eq!(partition.send(1, 0, 0), Ok(2));
        assert_eq!(partition.send(1, 0, 0), Ok(2));
    }

    #[test]
    fn a_flood_of_producers_displaces_only_the_quietest() {
        let mut partition = Partition::default();
        for id in 1..=MAX_PRODUCERS as i64 + 10 {
            partition.send(id, 0, 0).unwrap();
        }
        assert_eq!(partition.producers.len(), MAX_PRODUCERS / 10 * 9 + 10);
        assert_eq!(partition.send(50_001, 0, 0), Ok(100_000));
    }
}
