//! The state that every protocol needs in which the coordinator computes the assignment: the group
//! epoch, the target assignment and the members' timers. Kafka calls it `ModernGroup` too.
//!
//! The group epoch rises whenever the members, their subscriptions or the subscribed topics change.
//! The target assignment is computed for one group epoch, and is out of date in any later one. What
//! a member is and what is assigned is left to each protocol.

mod assignment;
mod timers;
mod topics;

use std::collections::BTreeMap;

use crate::base::types::Timestamp;
pub(crate) use assignment::{CurrentAssignment, MemberState};
use timers::MemberTimers;
pub(super) use topics::{TopicsFingerprint, hash_topics};

/// The member epoch of a heartbeat that joins a group.
pub(super) const JOIN_EPOCH: i32 = 0;
/// Group epochs start above the epoch of a join.
pub(super) const FIRST_EPOCH: i32 = 1;
/// The member epoch of a static member that has left, but keeps its assignment until its session
/// times out.
pub(super) const STATIC_LEAVE_EPOCH: i32 = -2;

/// `A` is the assignment of one member.
#[derive(Default)]
pub(crate) struct ModernGroup<A> {
    epoch: Option<GroupEpoch>,
    /// The group epoch that `targets` was computed for.
    target_epoch: Option<i32>,
    /// The target assignment, by member id.
    targets: BTreeMap<String, A>,
    /// The [`TopicsFingerprint`] when the group last checked its topics. It is not stored.
    pub(crate) checked_fingerprint: Option<i64>,
    pub(crate) timers: MemberTimers,
}

/// The value of a group's epoch record.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct GroupEpoch {
    pub(crate) number: i32,
    /// The hash of the subscribed topics' ids and partition counts in this epoch.
    pub(crate) topics_hash: i64,
    /// When the last member left, for the retention of offsets. `None` while there are members.
    pub(crate) emptied_at: Option<Timestamp>,
}

/// Replays one key into `map`, where `None` is a tombstone. Returns the previous value.
pub(super) fn put_or_remove<T>(
    map: &mut BTreeMap<String, T>,
    key: String,
    value: Option<T>,
) -> Option<T> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}

impl<A> ModernGroup<A> {
    pub(crate) fn apply_epoch(&mut self, epoch: Option<GroupEpoch>) {
        self.epoch = epoch;
        self.checked_fingerprint = None;
    }

    pub(crate) fn apply_target_epoch(&mut self, epoch: Option<i32>) {
        self.target_epoch = epoch;
    }

    pub(crate) fn apply_target(&mut self, member_id: String, target: Option<A>) {
        put_or_remove(&mut self.targets, member_id, target);
    }

    /// Whether the group has an epoch record, which is what makes it exist.
    pub(crate) fn has_epoch(&self) -> bool {
        self.epoch.is_some()
    }

    /// Whether none of these records has a value.
    pub(crate) fn is_blank(&self) -> bool {
        self.epoch.is_none() && self.target_epoch.is_none() && self.targets.is_empty()
    }

    pub(crate) fn epoch(&self) -> i32 {
        self.epoch.unwrap_or_default().number
    }

    pub(crate) fn topics_hash(&self) -> i64 {
        self.epoch.unwrap_or_default().topics_hash
    }

    pub(crate) fn emptied_at(&self) -> Option<Timestamp> {
        self.epoch?.emptied_at
    }

    /// The record that bumps the group epoch.
    pub(crate) fn next_epoch(
        &self,
        topics_hash: i64,
        is_empty: bool,
        now: Timestamp,
    ) -> GroupEpoch {
        GroupEpoch {
            number: self.epoch().saturating_add(1),
            topics_hash,
            emptied_at: is_empty.then(|| self.emptied_at().unwrap_or(now)),
        }
    }

    pub(crate) fn target_epoch(&self) -> i32 {
        self.target_epoch.unwrap_or_default()
    }

    pub(crate) fn targets(&self) -> &BTreeMap<String, A> {
        &self.targets
    }

    /// Everything that is stored, for tests that compare a live group with a loaded one.
    #[cfg(test)]
    pub(crate) fn durable(&self) -> (Option<GroupEpoch>, Option<i32>, &BTreeMap<String, A>) {
        (self.epoch, self.target_epoch, &self.targets)
    }
}
