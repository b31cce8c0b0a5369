//! A group under the consumer protocol (KIP-848), in which the coordinator computes the assignment.
//!
//! There is no barrier that all members wait at. Three epochs follow each other instead:
//!
//! - The *group epoch* rises when the members, subscriptions or topics change (`epoch`).
//! - The *target assignment* is then computed for that epoch, in a heartbeat (`target`).
//! - Each member's *current assignment* moves towards its target, one heartbeat at a time. The
//!   *member epoch* catches up when the member has revoked what it must (`reconcile`).
//!
//! Each heartbeat enters at `Groups::consumer_heartbeat` (`heartbeat`). That calls `put_member`
//! (`membership`), which updates the group epoch and the target, and then `reconcile`. The usual
//! join does not visit the other members: it reads `totals`, and gets its target from
//! `even_targets`.
//!
//! For example, A owns the partitions t0 and t1 in epoch 2, and B joins:
//!
//! | Heartbeat | What the coordinator does | Reply |
//! |---|---|---|
//! | B joins | Group epoch 3, with the target A: t0, B: t1. A still owns t1 | epoch 3, nothing |
//! | A | A must revoke t1, and stays in its epoch | epoch 2, t0 |
//! | A, owning only t0 | t1 is released | epoch 3 |
//! | B | t1 has no owner, so B gets it | epoch 3, t1 |
//!
//! Invariant: a partition is assigned to a member only while no other member owns it. A member owns
//! a partition until it reports that it has revoked it, or until the member is removed.

mod assign;
mod classic_members;
mod describe;
mod epoch;
mod even_targets;
mod fencing;
mod heartbeat;
mod membership;
mod pattern;
mod pattern_acls;
mod reconcile;
mod target;
mod timers;
mod totals;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::classic::Protocols;
pub(crate) use super::modern::MemberState;
use super::modern::{self, GroupEpoch, ModernGroup, STATIC_LEAVE_EPOCH, put_or_remove};
use super::record::Record;
use super::{GroupKind, Groups, Step};
use crate::base::types::{PartitionId, Timestamp, TopicId};
use crate::cluster::access::Identity;
pub(crate) use describe::ConsumerDescription;
use even_targets::EvenTargets;

pub(crate) use heartbeat::{Heartbeat, HeartbeatResult};
pub(crate) use pattern::compile as compile_pattern;
use totals::MemberTotals;

pub(crate) type Partitions = BTreeSet<PartitionId>;
/// Partitions, each with the member epoch in which it was assigned (KIP-1251).
pub(crate) type PartitionEpochs = BTreeMap<PartitionId, i32>;
pub(crate) type CurrentAssignment = modern::CurrentAssignment<PartitionId>;

#[derive(Default)]
pub(crate) struct ConsumerGroup {
    /// The group epoch, the target assignment and the members' timers.
    pub(crate) modern: ModernGroup<Partitions>,
    /// By member id.
    pub(crate) members: BTreeMap<String, Member>,
    totals: MemberTotals,
    /// Present from a join that left the targets even, until a member or a target changes.
    even_targets: Option<EvenTargets>,
    /// By member id.
    current_assignments: BTreeMap<String, CurrentAssignment>,
    /// By regular expression.
    resolved_patterns: BTreeMap<String, ResolvedPattern>,
    /// For each partition, the number of current assignments that have it. That is one at most,
    /// except partway through the replay of a compacted log.
    owner_counts: BTreeMap<PartitionId, u32>,
    /// The instance id and the member id of each static member.
    static_members: BTreeSet<(String, String)>,
    /// With ACLs, the principal of each member that subscribes by pattern. It is not stored, so it
    /// is known only for members that have sent a heartbeat since the group was loaded.
    identities: BTreeMap<String, Arc<Identity>>,
}

/// One record of a consumer group: the new value of one key. `None` is a tombstone. The string is a
/// member id, or for `ResolvedPattern` the regular expression.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Change {
    Epoch(Option<GroupEpoch>),
    /// The group epoch that the target assignment was computed for.
    TargetEpoch(Option<i32>),
    Member(String, Option<Member>),
    Target(String, Option<Partitions>),
    CurrentAssignment(String, Option<CurrentAssignment>),
    ResolvedPattern(String, Option<ResolvedPattern>),
}

/// What a member says about itself in its heartbeats.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Member {
    pub(crate) instance_id: Option<String>,
    pub(crate) rack: Option<String>,
    pub(crate) client_id: String,
    pub(crate) client_host: String,
    pub(crate) topics: Arc<BTreeSet<String>>,
    /// The regular expression that it subscribes to. Empty if it has none.
    pub(crate) pattern: String,
    pub(crate) rebalance_timeout: Duration,
    pub(crate) assignor: Option<String>,
    /// Present if the member uses the classic protocol.
    pub(crate) classic: Option<ClassicMemberMetadata>,
}

/// What is stored in addition for a member that uses the classic protocol.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClassicMemberMetadata {
    pub(crate) session_timeout: Duration,
    pub(crate) protocols: Protocols,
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
        self.classic.is_some()
    }
}

/// Groups partitions by topic. They must be sorted.
pub(crate) fn by_topic<'a>(
    partitions: impl IntoIterator<Item = &'a PartitionId>,
) -> Vec<(TopicId, Vec<i32>)> {
    let mut topics: Vec<(TopicId, Vec<i32>)> = Vec::new();
    for &PartitionId { topic, index } in partitions {
        match topics.last_mut() {
            Some((last, indexes)) if *last == topic => indexes.push(index),
            _ => topics.push((topic, vec![index])),
        }
    }
    topics
}

impl ConsumerGroup {
    pub(crate) fn from_changes(changes: Vec<Change>) -> Self {
        let mut group = Self::default();
        for change in changes {
            group.apply(change);
        }
        group
    }

    pub(crate) fn apply(&mut self, change: Change) {
        if matches!(change, Change::Member(..) | Change::Target(..)) {
            self.even_targets = None;
        }
        match change {
            Change::Epoch(epoch) => self.modern.apply_epoch(epoch),
            Change::TargetEpoch(epoch) => self.modern.apply_target_epoch(epoch),
            Change::Target(id, target) => self.modern.apply_target(id, target),
            Change::Member(id, member) => self.apply_member(id, member),
            Change::CurrentAssignment(id, current) => self.apply_current_assignment(id, current),
            Change::ResolvedPattern(pattern, resolved) => {
                put_or_remove(&mut self.resolved_patterns, pattern, resolved);
            }
        }
    }

    fn apply_member(&mut self, id: String, member: Option<Member>) {
        if let Some(old) = self.members.remove(&id) {
            self.totals.subtract(&id, &old);
            if let Some(instance) = old.instance_id {
                self.static_members.remove(&(instance, id.clone()));
            }
        }
        let Some(mut member) = member else {
            self.modern.timers.remove(&id);
            return;
        };
        // Most members subscribe to the same topics. If they point to one list, later comparisons
        // of their subscriptions need only compare pointers.
        if let Some(shared) = self.totals.topic_lists.stored_key(&member.topics) {
            member.topics = shared.clone();
        }
        self.totals.add(&id, &member);
        if let Some(instance) = &member.instance_id {
            self.static_members.insert((instance.clone(), id.clone()));
        }
        self.members.insert(id, member);
    }

    fn apply_current_assignment(&mut self, id: String, current: Option<CurrentAssignment>) {
        for partition in current.iter().flat_map(CurrentAssignment::owned) {
            *self.owner_counts.entry(partition).or_default() += 1;
        }
        let Some(old) = put_or_remove(&mut self.current_assignments, id, current) else { return };
        for partition in old.owned() {
            match self.owner_counts.get_mut(&partition) {
                Some(count) if *count > 1 => *count -= 1,
                _ => {
                    self.owner_counts.remove(&partition);
                }
            }
        }
    }

    /// Makes the next join run the assignor. Returns whether it could have taken the shortcut.
    #[cfg(test)]
    pub(crate) fn forget_even_targets(&mut self) -> bool {
        self.even_targets.take().is_some()
    }

    pub(crate) fn has_only_classic_members(&self) -> bool {
        self.totals.classic_members == self.members.len()
    }

    /// Whether none of the group's record keys has a value.
    pub(crate) fn is_blank(&self) -> bool {
        self.modern.is_blank()
            && self.members.is_empty()
            && self.current_assignments.is_empty()
            && self.resolved_patterns.is_empty()
    }

    /// A tombstone for every key, in the order in which Kafka writes them. The epoch goes last.
    pub(crate) fn tombstones(&self) -> impl Iterator<Item = Change> {
        let current_assignments =
            self.current_assignments.keys().map(|id| Change::CurrentAssignment(id.clone(), None));
        current_assignments
            .chain(self.modern.targets().keys().map(|id| Change::Target(id.clone(), None)))
            .chain([Change::TargetEpoch(None)])
            .chain(self.members.keys().map(|id| Change::Member(id.clone(), None)))
            .chain(
                self.resolved_patterns
                    .keys()
                    .map(|pattern| Change::ResolvedPattern(pattern.clone(), None)),
            )
            .chain([Change::Epoch(None)])
    }

    fn target(&self, member_id: &str) -> &Partitions {
        static NONE: Partitions = Partitions::new();
        self.modern.targets().get(member_id).unwrap_or(&NONE)
    }

    pub(crate) fn current_assignment(&self, member_id: &str) -> &CurrentAssignment {
        static NEW: CurrentAssignment = CurrentAssignment::NEW;
        self.current_assignments.get(member_id).unwrap_or(&NEW)
    }
}

impl Groups {
    /// A consumer group that this step has already found or created.
    fn consumer_group(&self, id: &str) -> &ConsumerGroup {
        self.find_consumer_group(id).expect("the step has checked that the group exists")
    }

    fn consumer_group_mut(&mut self, id: &str) -> &mut ConsumerGroup {
        match self.groups.get_mut(id).map(|group| &mut group.kind) {
            Some(GroupKind::Consumer(group)) => group,
            _ => unreachable!("the step has checked that the group exists"),
        }
    }

    /// Makes records of the changes and applies them, so that the rest of the step sees them.
    pub(super) fn write(&mut self, step: &mut Step, id: &str, changes: Vec<Change>) {
        let record = |change| Record::Consumer { group: id.to_owned(), change };
        step.records.extend(changes.into_iter().map(record));
        step.apply_to(self);
    }
}
