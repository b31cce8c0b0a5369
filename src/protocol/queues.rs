//! What klamm tells about a share partition beyond Kafka's protocol.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use bytes::Bytes;
use prost::Message;

use super::extensions::QUEUE_TAG;

/// A dead letter has the id of its record's topic in this header, beside Kafka's own headers. A
/// topic that was deleted and created again has other records at the same offsets.
pub(crate) const TOPIC_ID_HEADER: &str = "klamm.topic.id";

/// As of the last write of the partition's leader.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct QueueCounts {
    /// Records that are locked for a member.
    #[prost(uint64, tag = "1")]
    pub(crate) in_flight: u64,
    /// Records in backoff, and scheduled ones.
    #[prost(uint64, tag = "2")]
    pub(crate) waiting: u64,
    /// Records whose dead letters are yet to be written.
    #[prost(uint64, tag = "3")]
    pub(crate) pending_dead_letters: u64,
    /// How often a record has come back for another delivery, since the offsets were last reset.
    #[prost(uint64, tag = "4")]
    pub(crate) redeliveries: u64,
    /// How many dead letters have been written since then.
    #[prost(uint64, tag = "5")]
    pub(crate) dead_letters: u64,
}

/// The content of [`QUEUE_TAG`].
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct QueueReport {
    #[prost(message, required, tag = "1")]
    pub(crate) counts: QueueCounts,
    /// The age of the first unfinished record, or 0. `None` if the leader has not answered.
    #[prost(uint64, optional, tag = "2")]
    pub(crate) oldest_age_ms: Option<u64>,
}

impl AddAssign for QueueCounts {
    fn add_assign(&mut self, other: Self) {
        self.in_flight = self.in_flight.saturating_add(other.in_flight);
        self.waiting = self.waiting.saturating_add(other.waiting);
        self.pending_dead_letters =
            self.pending_dead_letters.saturating_add(other.pending_dead_letters);
        self.redeliveries = self.redeliveries.saturating_add(other.redeliveries);
        self.dead_letters = self.dead_letters.saturating_add(other.dead_letters);
    }
}

impl QueueReport {
    /// `None` from a broker that is not klamm.
    pub(crate) fn in_tags(tags: &BTreeMap<i32, Bytes>) -> Option<Self> {
        Self::decode(&tags.get(&QUEUE_TAG)?[..]).ok()
    }

    pub(crate) fn to_tags(self) -> BTreeMap<i32, Bytes> {
        BTreeMap::from([(QUEUE_TAG, self.encode_to_vec().into())])
    }
}
