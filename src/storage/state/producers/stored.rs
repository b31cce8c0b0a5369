//! The producer state as bytes: in a checkpoint, and on its way to a new replica.

use prost::Message;

use super::{ProducerStates, State};
use crate::base::types::{Offset, ProducerId, Timestamp};

impl ProducerStates {
    /// The producer state of the batches before `offset`, for a replica whose log starts there.
    pub(crate) fn encode_before(&self, offset: Offset) -> Vec<u8> {
        let mut producers = self.to_stored();
        producers.retain_mut(|producer| {
            producer.batches.retain(|batch| batch.base_offset + i64::from(batch.count) <= offset.0);
            producer.open_since.take_if(|first| *first >= offset.0);
            producer.last_marker.take_if(|marker| marker.offset >= offset.0);
            !producer.batches.is_empty()
                || producer.open_since.is_some()
                || producer.last_marker.is_some()
        });
        ProducerSnapshot { producers }.encode_to_vec()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        Some(Self::from_stored(ProducerSnapshot::decode(bytes).ok()?.producers))
    }

    pub(crate) fn to_stored(&self) -> Vec<StoredProducer> {
        let store = |(id, state): (&ProducerId, &State)| StoredProducer {
            id: id.0,
            epoch: state.epoch.into(),
            last_append: state.last_append.0,
            batches: state.batches.iter().copied().collect(),
            open_since: state.open_since.map(|first| first.0),
            last_marker: state.last_marker,
        };
        self.states.iter().map(store).collect()
    }

    pub(crate) fn from_stored(stored: Vec<StoredProducer>) -> Self {
        let open = stored.iter().filter_map(|it| it.open_since.map(Offset)).collect();
        let load = |stored: StoredProducer| {
            let state = State {
                epoch: stored.epoch as i16,
                last_append: Timestamp(stored.last_append),
                batches: stored.batches.into(),
                open_since: stored.open_since.map(Offset),
                last_marker: stored.last_marker,
                last_decision: None,
            };
            (ProducerId(stored.id), state)
        };
        Self { states: stored.into_iter().map(load).collect(), open }
    }
}

#[derive(Message)]
struct ProducerSnapshot {
    #[prost(message, repeated, tag = "1")]
    producers: Vec<StoredProducer>,
}

#[derive(Message)]
pub(crate) struct StoredProducer {
    #[prost(int64, tag = "1")]
    id: i64,
    #[prost(int32, tag = "2")]
    epoch: i32,
    #[prost(int64, tag = "3")]
    last_append: i64,
    #[prost(message, repeated, tag = "4")]
    batches: Vec<BatchMetadata>,
    #[prost(int64, optional, tag = "5")]
    open_since: Option<i64>,
    #[prost(message, optional, tag = "6")]
    last_marker: Option<LastMarker>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct BatchMetadata {
    #[prost(int32, tag = "1")]
    pub(super) base_sequence: i32,
    #[prost(int32, tag = "2")]
    pub(super) count: i32,
    #[prost(int64, tag = "3")]
    pub(super) base_offset: i64,
    #[prost(sint64, tag = "4")]
    pub(super) max_timestamp: i64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct LastMarker {
    #[prost(int64, tag = "1")]
    pub(super) offset: i64,
    #[prost(sint64, tag = "2")]
    pub(super) timestamp: i64,
    #[prost(sint32, tag = "3")]
    pub(super) coordinator_epoch: i32,
}
