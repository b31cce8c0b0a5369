//! How far a share group has got in each partition, and what klamm tells beyond that.

use std::collections::BTreeMap;

use kafka_protocol::messages::DescribeShareGroupOffsetsRequest;
use kafka_protocol::messages::describe_share_group_offsets_request::DescribeShareGroupOffsetsRequestGroup;
use kafka_protocol::messages::describe_share_group_offsets_response::DescribeShareGroupOffsetsResponsePartition;
use serde::Serialize;

use crate::admin::{Admin, Result, check_code, wire};
use crate::protocol::queues::QueueReport;

/// By topic and partition.
pub(super) type SharePartitions = BTreeMap<String, BTreeMap<i32, SharePartition>>;

pub(super) struct SharePartition {
    /// `None` until a member has fetched from the partition.
    pub(super) start_offset: Option<i64>,
    /// `None` if the leader or the share coordinator does not answer.
    pub(super) lag: Option<i64>,
    /// `None` from Apache Kafka, or if the share coordinator does not answer.
    pub(super) queue: Option<Queue>,
}

/// A [`QueueReport`] in the form that JSON can carry, for one partition or for several.
#[derive(Clone, Copy, Serialize)]
pub(crate) struct Queue {
    pub(crate) oldest_age_ms: Option<u64>,
    pub(crate) in_flight: u64,
    pub(crate) waiting: u64,
    pub(crate) redeliveries: u64,
    pub(crate) dead_letters: u64,
    pub(crate) pending_dead_letters: u64,
}

impl Queue {
    fn new(QueueReport { counts, oldest_age_ms }: QueueReport) -> Self {
        Self {
            oldest_age_ms,
            in_flight: counts.in_flight,
            waiting: counts.waiting,
            redeliveries: counts.redeliveries,
            dead_letters: counts.dead_letters,
            pending_dead_letters: counts.pending_dead_letters,
        }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            oldest_age_ms: self.oldest_age_ms.zip(other.oldest_age_ms).map(|(a, b)| a.max(b)),
            in_flight: self.in_flight.saturating_add(other.in_flight),
            waiting: self.waiting.saturating_add(other.waiting),
            redeliveries: self.redeliveries.saturating_add(other.redeliveries),
            dead_letters: self.dead_letters.saturating_add(other.dead_letters),
            pending_dead_letters: self
                .pending_dead_letters
                .saturating_add(other.pending_dead_letters),
        }
    }
}

impl SharePartition {
    fn new(described: &DescribeShareGroupOffsetsResponsePartition) -> Self {
        if described.error_code != 0 {
            return Self { start_offset: None, lag: None, queue: None };
        }
        if described.start_offset < 0 {
            // Where the group starts is decided by its first fetch. Until then it owes nothing.
            return Self { start_offset: None, lag: Some(0), queue: None };
        }
        Self {
            start_offset: Some(described.start_offset),
            lag: Some(described.lag).filter(|&lag| lag >= 0),
            queue: QueueReport::in_tags(&described.unknown_tagged_fields).map(Queue::new),
        }
    }

    fn is_unread(&self) -> bool {
        self.start_offset.is_none() && self.lag.is_some()
    }
}

/// `None` unless every partition that the group has read has a report.
pub(super) fn total_queue(shares: &SharePartitions) -> Option<Queue> {
    let read = shares.values().flat_map(BTreeMap::values).filter(|it| !it.is_unread());
    read.map(|it| it.queue).reduce(|total, queue| Some(total?.plus(queue?)))?
}

impl Admin {
    /// By group. A group that the user may list but not describe is left out.
    pub(super) async fn ask_for_share_partitions(
        &self,
        broker: i32,
        ids: &[&str],
    ) -> Result<BTreeMap<String, SharePartitions>> {
        let groups = ids.iter().map(|id| {
            DescribeShareGroupOffsetsRequestGroup::default()
                .with_group_id(wire(id))
                .with_topics(None)
        });
        let request = DescribeShareGroupOffsetsRequest::default().with_groups(groups.collect());
        let mut found = BTreeMap::new();
        for group in self.call(broker, &request).await?.groups {
            match check_code(group.error_code, group.error_message.as_ref()) {
                Err(error) if !error.is_retriable() => continue,
                checked => checked?,
            }
            let topics = group.topics.iter().map(|topic| {
                let partitions =
                    topic.partitions.iter().map(|it| (it.partition_index, SharePartition::new(it)));
                (topic.topic_name.to_string(), partitions.collect())
            });
            found.insert(group.group_id.to_string(), topics.collect());
        }
        Ok(found)
    }
}
