//! A follower's side of a fetch session (KIP-227): each request names only what has changed.

use std::collections::BTreeMap;

use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchTopic, ForgottenTopic};

use super::client::partition_request;
use crate::base::types::{LeaderEpoch, Offset, PartitionId};
use crate::partition::fetch::cleanup_fields;
use crate::storage::CleanupOffsets;

/// What a follower tells the leader about one of its logs.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct FetchPosition {
    /// The follower has stored everything before this offset.
    pub(crate) offset: Offset,
    /// The leader epoch of the record before `offset`, by which the leader finds a divergence.
    pub(crate) last_fetched_epoch: Option<LeaderEpoch>,
    pub(crate) current_leader_epoch: LeaderEpoch,
    pub(crate) cleanup: CleanupOffsets,
}

/// The default value has no session, and opens one with its first request.
#[derive(Default)]
pub(crate) struct FollowerSession {
    id: i32,
    epoch: i32,
    /// The positions that the leader remembers.
    sent: BTreeMap<PartitionId, FetchPosition>,
}

impl FollowerSession {
    /// Whether the leader remembers no position, so that a request must name every partition.
    pub(crate) fn is_empty(&self) -> bool {
        self.sent.is_empty()
    }

    pub(super) fn partitions(&self) -> impl Iterator<Item = PartitionId> {
        self.sent.keys().copied()
    }

    /// Completes `request`, so that it puts `positions` into the leader's session. A partition
    /// without a position leaves the session. They must be sorted by partition id.
    pub(crate) fn fill_request(
        &mut self,
        mut request: FetchRequest,
        positions: &[(PartitionId, Option<FetchPosition>)],
        partition_max_bytes: i32,
    ) -> FetchRequest {
        let mut changed = Vec::new();
        let mut forgotten = Vec::new();
        for &(id, position) in positions {
            if let Some(position) = position {
                if self.sent.insert(id, position) != Some(position) {
                    changed.push((id, position));
                }
            } else if self.sent.remove(&id).is_some() {
                forgotten.push(id);
            }
        }
        request.topics = fetch_topics(&changed, partition_max_bytes);
        request.forgotten_topics_data = forgotten_topics(&forgotten);
        request.with_session_id(self.id).with_session_epoch(self.epoch)
    }

    /// Moves on after a reply. A `session_id` of 0 means that the leader has kept no session, so
    /// the next request must be a full one.
    pub(crate) fn advance(&mut self, session_id: i32) {
        if session_id == 0 {
            *self = Self::default();
            return;
        }
        self.id = session_id;
        // Epochs wrap around to 1, since 0 would open a new session.
        self.epoch = self.epoch.checked_add(1).unwrap_or(1);
    }
}

fn fetch_topics(
    positions: &[(PartitionId, FetchPosition)],
    partition_max_bytes: i32,
) -> Vec<FetchTopic> {
    let mut topics = Vec::new();
    for of_topic in positions.chunk_by(|(one, _), (next, _)| one.topic == next.topic) {
        let partitions = of_topic.iter().map(|(id, position)| {
            partition_request(id.index, position.offset, partition_max_bytes)
                .with_current_leader_epoch(position.current_leader_epoch.0)
                .with_last_fetched_epoch(LeaderEpoch::to_wire(position.last_fetched_epoch))
                .with_log_start_offset(position.cleanup.log_start_offset.0)
                .with_unknown_tagged_fields(cleanup_fields(position.cleanup))
        });
        let (first, _) = of_topic[0];
        topics.push(
            FetchTopic::default()
                .with_topic_id(first.topic.0)
                .with_partitions(partitions.collect()),
        );
    }
    topics
}

fn forgotten_topics(partitions: &[PartitionId]) -> Vec<ForgottenTopic> {
    partitions
        .chunk_by(|one, next| one.topic == next.topic)
        .map(|of_topic| {
            ForgottenTopic::default()
                .with_topic_id(of_topic[0].topic.0)
                .with_partitions(of_topic.iter().map(|id| id.index).collect())
        })
        .collect()
}
