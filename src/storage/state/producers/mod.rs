//! Producer state: what a log knows of each producer's epoch, last batches and open transaction. It
//! is Kafka's `ProducerStateManager`.
//!
//! Invariant: a producer with an open transaction is never forgotten.

mod check;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::base::types::{Offset, Producer, ProducerId, Timestamp};
use crate::protocol::batch::{Header, Marker};
pub(crate) use check::{AppendOrigin, DecisionPosition, SequenceError, VerificationGuard};
pub(crate) use stored::StoredProducer;
use stored::{BatchMetadata, LastMarker};

/// A producer may have five requests in flight, and so may retry any of its last five batches.
const REMEMBERED_BATCHES: usize = 5;
/// Past this many producers, a log forgets the tenth that has been silent longest.
const MAX_PRODUCERS: usize = 100_000;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct ProducerStates {
    states: BTreeMap<ProducerId, State>,
    /// The first offset of each open transaction.
    open: BTreeSet<Offset>,
}

#[derive(Debug, Default, PartialEq)]
struct State {
    epoch: i16,
    /// When the producer last wrote, by the broker's clock. Record timestamps would not do for
    /// expiry, since an active producer can send very old ones.
    last_append: Timestamp,
    /// The last batches of this producer epoch, oldest first.
    batches: VecDeque<BatchMetadata>,
    /// The first offset of the open transaction.
    open_since: Option<Offset>,
    last_marker: Option<LastMarker>,
    /// The decision behind the last marker that this replica appended as the leader. It need not be
    /// stored: a marker that carries a decision also names a leader epoch, so any later leader
    /// refuses a delayed copy of it.
    last_decision: Option<DecisionPosition>,
}

pub(crate) struct ProducerDescription {
    pub(crate) producer: Producer,
    pub(crate) last_sequence: Option<i32>,
    pub(crate) last_timestamp: Timestamp,
    pub(crate) coordinator_epoch: Option<i32>,
    pub(crate) open_since: Option<Offset>,
}

/// Sequence numbers wrap to zero after the largest 32-bit integer.
fn advance(sequence: i32, by: i32) -> i32 {
    sequence.wrapping_add(by) & i32::MAX
}

impl State {
    fn next_sequence(&self) -> i32 {
        self.batches.back().map_or(0, |last| advance(last.base_sequence, last.count))
    }

    fn is_expired(&self, forget_before: Timestamp) -> bool {
        self.last_append < forget_before && self.open_since.is_none()
    }

    /// The offset and the time of its last batch or marker.
    fn last_write(&self) -> Option<(i64, i64)> {
        let batch = self.batches.back().map(|batch| (batch.base_offset, batch.max_timestamp));
        batch.max(self.last_marker.map(|marker| (marker.offset, marker.timestamp)))
    }
}

impl ProducerStates {
    pub(crate) fn len(&self) -> usize {
        self.states.len()
    }

    /// Takes in the next batch. If it ends a transaction, returns the first offset of that
    /// transaction.
    pub(crate) fn apply(
        &mut self,
        header: &Header,
        marker: Option<Marker>,
        appended_at: Timestamp,
    ) -> Option<Offset> {
        let producer = header.producer()?;
        // Kafka's cleaner empties a marker's batch once its transaction is gone, and a mirror copies
        // such batches.
        if header.is_control() && marker.is_none() {
            return None;
        }
        if self.len() >= MAX_PRODUCERS && !self.states.contains_key(&producer.id) {
            self.forget_longest_idle();
        }
        let state = self.states.entry(producer.id).or_default();
        if state.epoch != producer.epoch {
            state.epoch = producer.epoch;
            state.batches.clear();
        }
        state.last_append = appended_at;
        let offset = header.base_offset();
        let timestamp = header.max_timestamp().0;
        if let Some(Marker { coordinator_epoch, .. }) = marker {
            state.last_marker = Some(LastMarker { offset: offset.0, timestamp, coordinator_epoch });
            let first = state.open_since.take()?;
            self.open.remove(&first);
            return Some(first);
        }

        if state.next_sequence() != header.base_sequence() {
            state.batches.clear();
        } else if state.batches.len() == REMEMBERED_BATCHES {
            state.batches.pop_front();
        }
        // Most short-lived producers send a single batch, so do not reserve room for more.
        state.batches.reserve_exact(1);
        state.batches.push_back(BatchMetadata {
            base_sequence: header.base_sequence(),
            count: header.offset_count(),
            base_offset: offset.0,
            max_timestamp: timestamp,
        });
        if header.is_transactional() && state.open_since.is_none() {
            state.open_since = Some(offset);
            self.open.insert(offset);
        }
        None
    }

    /// Call this once the marker for `decision` is applied.
    pub(crate) fn note_decision(&mut self, producer: ProducerId, decision: DecisionPosition) {
        self.states.entry(producer).and_modify(|state| state.last_decision = Some(decision));
    }

    pub(crate) fn first_open(&self) -> Option<Offset> {
        self.open.first().copied()
    }

    pub(crate) fn is_open(&self, producer: Producer) -> bool {
        let state = self.states.get(&producer.id);
        state.is_some_and(|state| state.epoch == producer.epoch && state.open_since.is_some())
    }

    pub(crate) fn coordinator_epoch(&self, producer: ProducerId) -> Option<i32> {
        Some(self.states.get(&producer)?.last_marker?.coordinator_epoch)
    }

    pub(crate) fn knows_sender_of(&self, header: &Header) -> bool {
        header.producer().is_some_and(|sender| self.states.contains_key(&sender.id))
    }

    /// Whether this is a batch that its producer may still retry.
    pub(crate) fn remembers(&self, header: &Header) -> bool {
        let state = header.producer().and_then(|sender| self.states.get(&sender.id));
        let is_it = |batch: &BatchMetadata| batch.base_offset == header.base_offset().0;
        state.is_some_and(|state| state.batches.iter().any(is_it))
    }

    pub(crate) fn describe(&self, forget_before: Timestamp) -> Vec<ProducerDescription> {
        let known = self.states.iter().filter(|(_, state)| !state.is_expired(forget_before));
        let describe = |(&id, state): (&ProducerId, &State)| ProducerDescription {
            producer: Producer { id, epoch: state.epoch },
            last_sequence: state.batches.back().map(|_| advance(state.next_sequence(), -1)),
            last_timestamp: state.last_write().map_or(Timestamp::NONE, |(_, time)| Timestamp(time)),
            coordinator_epoch: state.last_marker.map(|marker| marker.coordinator_epoch),
            open_since: state.open_since,
        };
        known.map(describe).collect()
    }

    /// When each producer without an open transaction last wrote.
    pub(crate) fn idle_since(&self) -> impl Iterator<Item = Timestamp> {
        self.states.values().filter(|it| it.open_since.is_none()).map(|it| it.last_append)
    }

    pub(crate) fn forget_before(&mut self, time: Timestamp) {
        self.states.retain(|_, state| !state.is_expired(time));
    }

    fn forget_longest_idle(&mut self) {
        let idle = self.states.values().filter(|state| state.open_since.is_none());
        let mut writes: Vec<_> = idle.map(State::last_write).collect();
        if writes.len() > MAX_PRODUCERS / 10 {
            let cutoff = *writes.select_nth_unstable(MAX_PRODUCERS / 10).1;
            self.states.retain(|_, it| it.open_since.is_some() || it.last_write() >= cutoff);
        }
    }
}
