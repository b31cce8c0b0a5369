//! How far a share group has come in one partition.

use std::collections::BTreeMap;
use std::ops::Range;

use prost::Message;

use crate::base::types::Offset;
use crate::protocol::queues::QueueCounts;

/// Every record before `start_offset` is finished. From there on, a record that no batch covers has
/// never been delivered.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Progress {
    /// `None` until a leader has applied `share.auto.offset.reset`.
    pub(crate) start_offset: Option<Offset>,
    /// How many records from `start_offset` on are finished, or -1 if that is unknown.
    pub(crate) complete_count: i32,
    /// Sorted, and without overlaps.
    pub(crate) batches: Vec<StateBatch>,
    /// Present if a leader has written this as a whole.
    pub(crate) checkpoint: Option<Checkpoint>,
}

/// Adjacent records in the same state. It has nothing to do with a batch in the log.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StateBatch {
    pub(crate) offsets: Range<Offset>,
    pub(crate) state: DeliveryState,
    pub(crate) delivery_count: i16,
}

/// The stored states of a record, with Kafka's numbers. A lock is not stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DeliveryState {
    Available = 0,
    Acknowledged = 2,
    /// The record is given up once its dead letter is written.
    Archiving = 3,
    Archived = 4,
}

/// What klamm's leaders add to Kafka's state.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Checkpoint {
    /// Rises with each write. A write that timed out can still arrive later, and must not replace
    /// a newer one.
    #[prost(uint64, tag = "1")]
    pub(crate) sequence: u64,
    #[prost(message, optional, tag = "2")]
    pub(crate) schedule: Option<StoredSchedule>,
    #[prost(message, required, tag = "3")]
    pub(crate) counts: QueueCounts,
}

/// Scheduled records that are not due yet. The batches show them as acknowledged, and they are found
/// again by their headers: a record from `first_offset` on still waits if its time and offset come
/// after the cursor.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct StoredSchedule {
    #[prost(int64, tag = "1")]
    pub(crate) cursor_time: i64,
    #[prost(int64, tag = "2")]
    pub(crate) cursor_offset: i64,
    #[prost(int64, tag = "3")]
    pub(crate) first_offset: i64,
    #[prost(uint64, tag = "4")]
    pub(crate) count: u64,
}

impl StateBatch {
    /// `None` if the fields make no sense.
    pub(crate) fn from_wire(first: i64, last: i64, state: i8, delivery_count: i16) -> Option<Self> {
        use DeliveryState::*;
        let state = [Available, Acknowledged, Archiving, Archived]
            .into_iter()
            .find(|&known| known as i8 == state)?;
        let offsets = Offset(first)..Offset(last.checked_add(1)?);
        ((0..=last).contains(&first) && delivery_count >= 0).then_some(Self {
            offsets,
            state,
            delivery_count,
        })
    }

    pub(crate) fn last_offset(&self) -> i64 {
        self.offsets.end.0 - 1
    }
}

impl Progress {
    pub(crate) fn starting_at(start_offset: Option<Offset>) -> Self {
        let complete_count = if start_offset.is_some() { 0 } else { -1 };
        Self { start_offset, complete_count, batches: Vec::new(), checkpoint: None }
    }

    pub(crate) fn sequence(&self) -> u64 {
        self.checkpoint.map_or(0, |checkpoint| checkpoint.sequence)
    }

    /// Adds a batch at the end, and joins it to the last one if it can.
    pub(crate) fn push(&mut self, batch: StateBatch) {
        match self.batches.last_mut() {
            _ if batch.offsets.is_empty() => {}
            Some(last)
                if last.offsets.end == batch.offsets.start
                    && (last.state, last.delivery_count) == (batch.state, batch.delivery_count) =>
            {
                last.offsets.end = batch.offsets.end;
            }
            _ => self.batches.push(batch),
        }
    }

    /// The progress after a write in Kafka's way, which names only the records that have changed.
    /// Its batches may come in any order, and where they overlap the later one counts.
    pub(super) fn updated(&self, update: Self) -> Self {
        let complete_count = match update.start_offset.cmp(&self.start_offset) {
            std::cmp::Ordering::Less => self.complete_count,
            std::cmp::Ordering::Equal => self.complete_count.max(update.complete_count),
            std::cmp::Ordering::Greater => update.complete_count,
        };
        // Each key begins a range that lasts until the next key.
        let mut states = BTreeMap::from([(Offset(0), None)]);
        for StateBatch { offsets, state, delivery_count } in
            self.batches.iter().chain(&update.batches)
        {
            let after = states.range(..=offsets.end).next_back().and_then(|(_, it)| *it);
            for covered in Vec::from_iter(states.range(offsets.clone()).map(|(&key, _)| key)) {
                states.remove(&covered);
            }
            states.extend([(offsets.start, Some((*state, *delivery_count))), (offsets.end, after)]);
        }
        let start_offset = self.start_offset.max(update.start_offset);
        let mut merged = Self { start_offset, complete_count, batches: Vec::new(), ..*self };
        for ((&first, &state), &end) in states.iter().zip(states.keys().skip(1)) {
            if let Some((state, delivery_count)) = state {
                let offsets = first.max(start_offset.unwrap_or_default())..end;
                merged.push(StateBatch { offsets, state, delivery_count });
            }
        }
        merged
    }

    pub(super) fn is_sorted(&self) -> bool {
        let start = self.start_offset.unwrap_or_default();
        self.batches.first().is_none_or(|first| start <= first.offsets.start)
            && self.batches.is_sorted_by(|one, next| one.offsets.end <= next.offsets.start)
    }
}
