//! Works out a group's lag from what its coordinator and the partitions' leaders have said.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::GroupSummary;
use super::members::Member;
use super::queues::{Queue, SharePartition, SharePartitions, total_queue};
use crate::admin::topics::{Partition, Topic};
use crate::base::types::PartitionId;

/// A group's committed offsets, by topic and partition.
pub(super) type CommittedOffsets = BTreeMap<String, BTreeMap<i32, i64>>;
/// Topics with their offsets, by name. `None` is for one that the user may not describe.
pub(super) type Topics = BTreeMap<String, Option<Topic>>;
/// The age in milliseconds of the first record from an offset on.
pub(super) type Ages = BTreeMap<(PartitionId, i64), u64>;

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
    /// The age of the first unread record. Only klamm tells it, and not for a share group.
    pub(crate) lag_ms: Option<u64>,
    /// How many offsets after the committed one have been deleted. They do not count as lag.
    pub(crate) missed: Option<i64>,
    /// `None` in a share group, whose members share its partitions.
    pub(crate) member: Option<String>,
    /// That member's.
    pub(crate) client_id: Option<String>,
    pub(crate) host: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) queue: Option<Queue>,
}

/// What a coordinator says about a group.
pub(in crate::admin) struct GroupDescription {
    pub(super) summary: GroupSummary,
    pub(in crate::admin) members: Vec<Member>,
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
            lag_ms: None,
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

    /// The partitions in which the group is behind, each with the offset that it reads next.
    pub(super) fn behind<'a>(
        &'a self,
        topics: &'a Topics,
    ) -> impl Iterator<Item = (&'a Partition, (PartitionId, i64))> {
        let names = BTreeSet::from_iter(self.topics().filter(|_| !self.summary.is_share_group()));
        let described = names.into_iter().filter_map(|name| topics.get(name)?.as_ref());
        let partitions =
            described.flat_map(|topic| topic.partitions.iter().map(move |it| (topic, it)));
        let behind = partitions.filter(|(topic, it)| self.lag_in(&topic.name, it) > Some(0));
        behind.map(|(topic, it)| (it, self.position(topic, it)))
    }

    fn position(&self, topic: &Topic, partition: &Partition) -> (PartitionId, i64) {
        let index = partition.partition;
        (PartitionId { topic: topic.id, index }, self.committed(&topic.name, index).unwrap_or(0))
    }

    /// Fills in the summary's topics, lag and queue.
    pub(super) fn fill_in_lag(&mut self, topics: &Topics, ages: &Ages) {
        let existing = self.topics().filter(|name| topics.contains_key(*name));
        self.summary.topics = existing.cloned().collect();
        let total = self.total_lag(topics);
        self.summary.lag_unknown |= total.is_none();
        if !self.summary.lag_unknown && !self.summary.topics.is_empty() {
            self.summary.lag = total;
            let oldest = self
                .behind(topics)
                .try_fold(0, |oldest, (_, position)| Some(*ages.get(&position)?.max(&oldest)));
            self.summary.lag_ms = oldest.filter(|_| !self.summary.is_share_group());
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

    pub(super) fn lag_by_partition(&self, topics: &Topics, ages: &Ages) -> Vec<PartitionLag> {
        let mut owners = BTreeMap::new();
        for member in self.members.iter().filter(|_| !self.summary.is_share_group()) {
            for (topic, indexes) in &member.assignment {
                owners.extend(indexes.iter().map(|&index| ((topic, index), member)));
            }
        }
        let mut rows = Vec::new();
        for topic in topics.values().flatten() {
            for it in &topic.partitions {
                let committed = self.committed(&topic.name, it.partition);
                let (lag, owner) =
                    (self.lag_in(&topic.name, it), owners.get(&(&topic.name, it.partition)));
                rows.push(PartitionLag {
                    topic: topic.name.clone(),
                    partition: it.partition,
                    committed,
                    end_offset: it.end_offset,
                    lag,
                    lag_ms: if lag == Some(0) {
                        Some(0)
                    } else {
                        ages.get(&self.position(topic, it)).copied()
                    },
                    missed: missed(committed, it),
                    member: owner.map(|member| member.id.clone()),
                    client_id: owner.map(|member| member.client_id.clone()),
                    host: owner.map(|member| member.host.clone()),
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
