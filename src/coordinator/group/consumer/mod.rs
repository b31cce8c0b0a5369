//! A group under the consumer protocol (KIP-848), in which the coordinator assigns.
//!
//! Any change of members, subscriptions or topics raises the group's epoch. The next heartbeat
//! makes a target for that epoch, and each member moves towards its share at its own pace.
//!
//! Invariant: a partition is granted to a member only while no other member holds it, and a member
//! holds it until it has said otherwise or is removed.

mod assign;
mod classic_members;
mod describe;
mod epoch;
mod fencing;
mod heartbeat;
mod membership;
mod pattern;
mod pattern_acls;
mod reconcile;
mod target;
mod timers;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::classic::Protocols;
use super::record::Record;
use super::{Groups, Step};
use crate::base::types::{PartitionId, Timestamp, TopicId};
use crate::cluster::access::Identity;
pub(crate) use describe::ConsumerDescription;
pub(super) use epoch::TopicsFingerprint;
pub(crate) use heartbeat::{Heartbeat, Standing};
pub(crate) use pattern::compile as compile_pattern;
use timers::Timers;

pub(crate) type Partitions = BTreeSet<PartitionId>;
/// Partitions, each with the epoch in which the member was granted it (KIP-1251).
pub(crate) type PartitionEpochs = BTreeMap<PartitionId, i32>;

/// The epoch of a static member that has stopped, and keeps its place until its session ends.
const STATIC_LEAVE_EPOCH: i32 = -2;

#[derive(Default)]
pub(crate) struct ConsumerGroup {
    epoch: Option<GroupEpoch>,
    target_epoch: Option<i32>,
    pub(crate) members: BTreeMap<String, Member>,
    targets: BTreeMap<String, Partitions>,
    current_assignments: BTreeMap<String, CurrentAssignment>,
    /// By regular expression.
    resolved_patterns: BTreeMap<String, ResolvedPattern>,
    /// How many holdings name each partition. In the middle of a compacted log it can be several.
    owner_counts: BTreeMap<PartitionId, u32>,
    /// The instance id and the member id of each static member.
    static_members: BTreeSet<(String, String)>,
    timers: BTreeMap<String, Timers>,
    /// The fingerprint of the cluster's topics when the group last looked at them.
    checked: Option<i64>,
    /// With ACLs: who the members are that have sent a heartbeat since the group was loaded.
    identities: BTreeMap<String, Arc<Identity>>,
}

/// The new value of one key of the log. `None` is a tombstone.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Change {
    Epoch(Option<GroupEpoch>),
    /// The epoch that the targets were made for.
    TargetEpoch(Option<i32>),
    Member(String, Option<Member>),
    Target(String, Option<Partitions>),
    CurrentAssignment(String, Option<CurrentAssignment>),
    ResolvedPattern(String, Option<ResolvedPattern>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct GroupEpoch {
    pub(crate) number: i32,
    /// Of the ids and sizes of the subscribed topics.
    pub(crate) topics_hash: i64,
    /// When the last member left. `None` while there are members.
    pub(crate) emptied_at: Option<Timestamp>,
}

/// What a member says about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Member {
    pub(crate) instance_id: Option<String>,
    pub(crate) rack: Option<String>,
    pub(crate) client_id: String,
    pub(crate) client_host: String,
    pub(crate) topics: Arc<BTreeSet<String>>,
    /// Empty if it has none.
    pub(crate) pattern: String,
    pub(crate) rebalance_timeout: Duration,
    pub(crate) assignor: Option<String>,
    pub(crate) guest: Option<ClassicMemberMetadata>,
}

/// A guest is a member that speaks the classic protocol. Only such a member has these.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClassicMemberMetadata {
    pub(crate) session_timeout: Duration,
    pub(crate) protocols: Protocols,
}

/// How far a member has come towards its target.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CurrentAssignment {
    pub(crate) epoch: i32,
    /// The member still has this one if our last reply was lost.
    pub(crate) previous_epoch: i32,
    pub(crate) state: MemberState,
    pub(crate) assigned: PartitionEpochs,
    pub(crate) pending_revocation: PartitionEpochs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemberState {
    Stable,
    /// It stays in its epoch until it has given up some partitions.
    UnrevokedPartitions,
    /// Others still hold a part of its target.
    UnreleasedPartitions,
}

/// The topics that a regular expression matches.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ResolvedPattern {
    pub(crate) topics: BTreeSet<String>,
    pub(crate) image_version: u64,
    pub(crate) time: Timestamp,
}

impl Member {
    pub(crate) fn uses_classic_protocol(&self) -> bool {
        self.guest.is_some()
    }
}

impl CurrentAssignment {
    pub(crate) fn owned(&self) -> impl Iterator<Item = PartitionId> {
        self.assigned.keys().chain(self.pending_revocation.keys()).copied()
    }
}

/// Gathers partitions, which come in order, by their topic.
pub(crate) fn by_topic<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
) -> Vec<(TopicId, Vec<i32>)> {
    let mut topics: Vec<(TopicId, Vec<i32>)> = Vec::new();
    for &PartitionId { topic, index } in partitions {
        match topics.last_mut().filter(|(last, _)| *last == topic) {
            Some((_, indexes)) => indexes.push(index),
            None => topics.push((topic, vec![index])),
        }
    }
    topics
}

fn set<T>(map: &mut BTreeMap<String, T>, key: String, value: Option<T>) -> Option<T> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}

impl ConsumerGroup {
    pub(crate) fn from_changes(changes: Vec<Change>) -> Self {
        let mut group = Self::default();
        changes.into_iter().for_each(|change| group.apply(change));
        group
    }

    pub(crate) fn apply(&mut self, change: Change) {
        match change {
            Change::Epoch(epoch) => {
                self.epoch = epoch;
                self.checked = None;
            }
            Change::TargetEpoch(epoch) => self.target_epoch = epoch,
            Change::Member(id, mut member) => {
                match (&mut member, self.members.values().next()) {
                    (None, _) => drop(self.timers.remove(&id)),
                    // Most members subscribe alike, and a shared list compares at once.
                    (Some(new), Some(other)) if new.topics == other.topics => {
                        new.topics = other.topics.clone();
                    }
                    _ => {}
                }
                let entry = |member: &Member| Some((member.instance_id.clone()?, id.clone()));
                let new = member.as_ref().and_then(entry);
                if let Some(old) =
                    set(&mut self.members, id.clone(), member).as_ref().and_then(entry)
                {
                    self.static_members.remove(&old);
                }
                self.static_members.extend(new);
            }
            Change::Target(id, target) => drop(set(&mut self.targets, id, target)),
            Change::ResolvedPattern(pattern, resolved) => {
                drop(set(&mut self.resolved_patterns, pattern, resolved))
            }
            Change::CurrentAssignment(id, current) => {
                for partition in current.iter().flat_map(CurrentAssignment::owned) {
                    *self.owner_counts.entry(partition).or_default() += 1;
                }
                for partition in set(&mut self.current_assignments, id, current)
                    .iter()
                    .flat_map(CurrentAssignment::owned)
                {
                    match self.owner_counts.get_mut(&partition) {
                        Some(count @ 2..) => *count -= 1,
                        _ => drop(self.owner_counts.remove(&partition)),
                    }
                }
            }
        }
    }

    pub(crate) fn exists(&self) -> bool {
        self.epoch.is_some()
    }

    /// No key has a value. While a log loads, the epoch may be the last to get one.
    pub(crate) fn is_blank(&self) -> bool {
        self.epoch.is_none()
            && self.target_epoch.is_none()
            && self.members.is_empty()
            && self.targets.is_empty()
            && self.current_assignments.is_empty()
            && self.resolved_patterns.is_empty()
    }

    /// One for every key, in the order in which Kafka writes them.
    pub(crate) fn tombstones(&self) -> impl Iterator<Item = Change> {
        let current_assignments =
            self.current_assignments.keys().map(|id| Change::CurrentAssignment(id.clone(), None));
        current_assignments
            .chain(self.targets.keys().map(|id| Change::Target(id.clone(), None)))
            .chain([Change::TargetEpoch(None)])
            .chain(self.members.keys().map(|id| Change::Member(id.clone(), None)))
            .chain(
                self.resolved_patterns
                    .keys()
                    .map(|pattern| Change::ResolvedPattern(pattern.clone(), None)),
            )
            .chain([Change::Epoch(None)])
    }

    pub(crate) fn epoch(&self) -> i32 {
        self.epoch.unwrap_or_default().number
    }

    pub(crate) fn emptied_at(&self) -> Option<Timestamp> {
        self.epoch?.emptied_at
    }

    fn target_epoch(&self) -> i32 {
        self.target_epoch.unwrap_or_default()
    }

    fn target(&self, member_id: &str) -> &Partitions {
        static NONE: Partitions = Partitions::new();
        self.targets.get(member_id).unwrap_or(&NONE)
    }

    pub(crate) fn current_assignment(&self, member_id: &str) -> &CurrentAssignment {
        static NEW: CurrentAssignment = CurrentAssignment {
            epoch: 0,
            previous_epoch: 0,
            state: MemberState::Stable,
            assigned: PartitionEpochs::new(),
            pending_revocation: PartitionEpochs::new(),
        };
        self.current_assignments.get(member_id).unwrap_or(&NEW)
    }
}

impl Groups {
    /// A consumer group that the step has already found or made.
    fn consumer_group(&self, id: &str) -> &ConsumerGroup {
        self.find_consumer_group(id).expect("the step has checked that the group exists")
    }

    /// Records the changes and applies them, so that the rest of the step sees them.
    pub(super) fn write(&mut self, step: &mut Step, id: &str, changes: Vec<Change>) {
        let record = |change| Record::Consumer { group: id.to_owned(), change };
        step.records.extend(changes.into_iter().map(record));
        step.apply_to(self);
    }
}
