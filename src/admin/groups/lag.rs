//! Works out a group's lag from what its coordinator and the partitions' leaders have said.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::GroupSummary;
use super::members::Member;
use super::queues::{Queue, SharePartition, SharePartitions, total_queue};
use crate::admin::topics::{Partition, Topic};

/// A group's committed offsets, by topic and partition.
pub(super) type CommittedOffsets = BTreeMap<String, BTreeMap<i32, i64>>;
/// Topics with their offsets, by name. `None` is for one that the user may not describe.
pub(super) type Topics = BTreeMap<String, Option<Topic>>;

/// How far a group has read one partition.
#[derive(Serialize)]
pub(crate) struct PartitionLag {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    /// In a share group, the start offset: every record before it is finished.
    pub(crate) committed: Option<i64>,
    pub(crate) end_offset: Option<i64>,
    /// `None` if the leader does not answer.
    pub(crate) lag: Option<i64>,
    /// How many offsets after the committed one have been deleted. They do not count as lag.
    pub(crate) missed: Option<i64>,
    /// `None` in a share group, whose members share its partitions.
    pub(crate) member: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) queue: Option<Queue>,
}

/// What a coordinator says about a group.
pub(super) struct GroupDescription {
    pub(super) summary: GroupSummary,
    pub(super) members: Vec<Member>,
    pub(super) commits: CommittedOffsets,
    /// A share group has these in place of `commits`.
    pub(super) shares: SharePartitions,
}

impl GroupDescription {
    pub(super) fn new(id: &str, state: &str, protocol: &str, members: Vec<Member>) -> Self {
        let summary = GroupSummary {
            id: id.to_owned(),
            state: state.to_owned(),
            protocol: protocol.to_lowercase(),
            topics: BTreeSet::new(),
            lag: None,
            lag_unknown: false,
            queue: None,
        };
        Self { summary, members, commits: CommittedOffsets::new(), shares: SharePartitions::new() }
    }

    pub(super) fn topics(&self) -> impl Iterator<Item = &String> {
        let assigned = self.members.iter().flat_map(|member| member.assignment.keys());
        self.commits.keys().chain(self.shares.keys()).chain(assigned)
    }

    fn committed(&self, topic: &str, partition: i32) -> Option<i64> {
        match self.share(topic, partition) {
            Some(share) => share.start_offset,
            None => self.commits.get(topic)?.get(&partition).copied(),
        }
    }

    fn share(&self, topic: &str, partition: i32) -> Option<&SharePartition> {
        self.shares.get(topic)?.get(&partition)
    }

    fn lag_in(&self, topic: &str, partition: &Partition) -> Option<i64> {
        if self.summary.is_share_group() {
            // Only the broker knows which records after the start offset are finished.
            return self.share(topic, partition.partition).map_or(Some(0), |share| share.lag);
        }
        lag(self.committed(topic, partition.partition), partition)
    }

    /// Fills in the summary's topics, lag and queue.
    pub(super) fn fill_in_lag(&mut self, topics: &Topics) {
        let existing = self.topics().filter(|name| topics.contains_key(*name));
        self.summary.topics = existing.cloned().collect();
        let total = self.total_lag(topics);
        self.summary.lag_unknown |= total.is_none();
        if !self.summary.lag_unknown && !self.summary.topics.is_empty() {
            self.summary.lag = total;
        }
        self.summary.queue = total_queue(&self.shares);
    }

    /// `None` unless the lag of every partition is known, since a partial sum would look like an
    /// improvement.
    fn total_lag(&self, topics: &Topics) -> Option<i64> {
        let mut total: i64 = 0;
        for name in &self.summary.topics {
            for partition in &topics[name].as_ref()?.partitions {
                total = total.saturating_add(self.lag_in(name, partition)?);
            }
        }
        Some(total)
    }

    pub(super) fn lag_by_partition(&self, topics: &Topics) -> Vec<PartitionLag> {
        let mut owners = BTreeMap::new();
        for member in self.members.iter().filter(|_| !self.summary.is_share_group()) {
            for (topic, indexes) in &member.assignment {
                owners.extend(indexes.iter().map(|&index| ((topic, index), &member.id)));
            }
        }
        let mut rows = Vec::new();
        for topic in topics.values().flatten() {
            for it in &topic.partitions {
                let committed = self.committed(&topic.name, it.partition);
                rows.push(PartitionLag {
                    topic: topic.name.clone(),
                    partition: it.partition,
                    committed,
                    end_offset: it.end_offset,
                    lag: self.lag_in(&topic.name, it),
                    missed: missed(committed, it),
                    member: owners.get(&(&topic.name, it.partition)).map(|&id| id.clone()),
                    queue: self.share(&topic.name, it.partition).and_then(|share| share.queue),
                });
            }
        }
        rows
    }
}

/// How many offsets are left to read. Without a committed offset, that is the whole partition.
fn lag(committed: Option<i64>, partition: &Partition) -> Option<i64> {
    let next = committed.unwrap_or(0).max(partition.start_offset?);
    // The committed offset may be newer than the end offset that was read, and so greater.
    Some((partition.end_offset? - next).max(0))
}

/// How many offsets after the committed one have been deleted.
fn missed(committed: Option<i64>, partition: &Partition) -> Option<i64> {
    Some((partition.start_offset? - committed?).max(0))
}
