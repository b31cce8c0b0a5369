//! A follower's side of a fetch session (KIP-227): each request names only what has changed.

use std::collections::BTreeMap;
use std::io;

use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ForgottenTopic};
use kafka_protocol::messages::{FetchRequest, FetchResponse};

use super::cleanup_fields;
use crate::base::types::{LeaderEpoch, Offset, PartitionId};
use crate::storage::CleanupOffsets;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Place {
    pub(super) offset: Offset,
    pub(super) last_epoch: Option<LeaderEpoch>,
    pub(super) leader_epoch: LeaderEpoch,
    pub(super) marks: CleanupOffsets,
}

#[derive(Default)]
pub(super) struct Session {
    id: i32,
    epoch: i32,
    /// What the leader remembers.
    sent: BTreeMap<PartitionId, Place>,
}

impl Session {
    /// Fills in `request`. `places` is in the order of partition ids.
    pub(super) fn request(
        &mut self,
        mut request: FetchRequest,
        places: Vec<(PartitionId, Place)>,
        max_bytes: i32,
    ) -> FetchRequest {
        let changed: Vec<_> =
            places.iter().filter(|(id, place)| self.sent.get(id) != Some(place)).copied().collect();
        self.sent.extend(changed.iter().copied());
        for topic in changed.chunk_by(|(one, _), (next, _)| one.topic == next.topic) {
            let partitions = topic.iter().map(|(id, place)| {
                FetchPartition::default()
                    .with_partition(id.index)
                    .with_current_leader_epoch(place.leader_epoch.0)
                    .with_fetch_offset(place.offset.0)
                    .with_last_fetched_epoch(LeaderEpoch::to_wire(place.last_epoch))
                    .with_log_start_offset(place.marks.log_start_offset.0)
                    .with_unknown_tagged_fields(cleanup_fields(place.marks))
                    .with_partition_max_bytes(max_bytes)
            });
            request.topics.push(
                FetchTopic::default()
                    .with_topic_id(topic[0].0.topic.0)
                    .with_partitions(partitions.collect()),
            );
        }

        if self.sent.len() > places.len() {
            let is_gone = |id: &PartitionId, _: &mut Place| {
                places.binary_search_by_key(id, |&(id, _)| id).is_err()
            };
            let gone: Vec<_> = self.sent.extract_if(.., is_gone).map(|(id, _)| id).collect();
            for topic in gone.chunk_by(|one, next| one.topic == next.topic) {
                let indexes = topic.iter().map(|id| id.index).collect();
                request.forgotten_topics_data.push(
                    ForgottenTopic::default()
                        .with_topic_id(topic[0].topic.0)
                        .with_partitions(indexes),
                );
            }
        }
        request.with_session_id(self.id).with_session_epoch(self.epoch)
    }

    pub(super) fn advance(&mut self, response: &FetchResponse) -> io::Result<()> {
        if response.error_code != 0 {
            return Err(io::Error::other(format!(
                "the fetch failed with error code {}",
                response.error_code
            )));
        }
        match response.session_id {
            0 => *self = Self::default(),
            id => (self.id, self.epoch) = (id, self.epoch.checked_add(1).unwrap_or(1)),
        }
        Ok(())
    }
}
