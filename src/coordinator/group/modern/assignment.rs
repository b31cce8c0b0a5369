//! What one member owns now, and how that moves towards its target, like Kafka's
//! `CurrentAssignmentBuilder`. The *items* are a consumer's partitions or a Streams member's tasks.
//!
//! The member first revokes the items that are not in its target. Only then does it move to the
//! target's epoch, and get each new item as soon as the previous owner has released it.

use std::collections::{BTreeMap, BTreeSet};

use super::STATIC_LEAVE_EPOCH;
use crate::coordinator::group::GroupError;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CurrentAssignment<T> {
    /// The member epoch.
    pub(crate) epoch: i32,
    /// The member still sends this epoch if the last reply to it was lost.
    pub(crate) previous_epoch: i32,
    pub(crate) state: MemberState,
    /// Each item with the member epoch in which it was assigned (KIP-1251).
    pub(crate) assigned: BTreeMap<T, i32>,
    /// Items that the member was told to revoke, and still owns.
    pub(crate) pending_revocation: BTreeMap<T, i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MemberState {
    Stable,
    /// The member stays in its epoch until it has revoked some items.
    Unrevoked,
    /// The member has the target epoch, but other members still own some of its target.
    Unreleased,
}

/// A member that does not say what it has `owned` may own anything.
fn may_own_any<T: Ord>(owned: Option<&BTreeSet<T>>, items: &BTreeMap<T, i32>) -> bool {
    items.keys().any(|item| owned.is_none_or(|owned| owned.contains(item)))
}

impl<T: Clone + Ord> CurrentAssignment<T> {
    /// Of a member that has just joined.
    pub(crate) const NEW: Self = Self {
        epoch: 0,
        previous_epoch: 0,
        state: MemberState::Stable,
        assigned: BTreeMap::new(),
        pending_revocation: BTreeMap::new(),
    };

    pub(crate) fn owned(&self) -> impl Iterator<Item = T> {
        self.assigned.keys().chain(self.pending_revocation.keys()).cloned()
    }

    /// Whether the member has reached its target assignment.
    pub(crate) fn is_reconciled(&self, target_epoch: i32) -> bool {
        self.state == MemberState::Stable && self.epoch == target_epoch
    }

    /// Whether an earlier revocation is not done yet.
    pub(crate) fn is_revoking(&self, owned: Option<&BTreeSet<T>>) -> bool {
        may_own_any(owned, &self.pending_revocation)
    }

    /// The next assignment of a member that is not revoking. `is_released` says whether the other
    /// members let it have an item.
    pub(crate) fn towards(
        &self,
        (target, target_epoch): (&BTreeSet<T>, i32),
        owned: Option<&BTreeSet<T>>,
        is_released: impl Fn(&T) -> bool,
    ) -> Self {
        let (mut assigned, pending_revocation): (BTreeMap<_, _>, BTreeMap<_, _>) =
            self.assigned.clone().into_iter().partition(|(item, _)| target.contains(item));
        let previous_epoch = self.epoch.max(0);
        if may_own_any(owned, &pending_revocation) {
            let state = MemberState::Unrevoked;
            return Self { epoch: self.epoch, previous_epoch, state, assigned, pending_revocation };
        }
        for item in target.iter().filter(|item| is_released(item)) {
            assigned.entry(item.clone()).or_insert(target_epoch);
        }
        let is_complete = assigned.len() == target.len();
        let state = if is_complete { MemberState::Stable } else { MemberState::Unreleased };
        Self { epoch: target_epoch, previous_epoch, state, assigned, ..Self::NEW }
    }

    /// For a static member that has stopped, so that its revocations are done. The assigned items
    /// are kept for its successor, at epoch 0, so that a commit from any epoch is accepted.
    pub(crate) fn after_static_leave(&self) -> Self {
        Self {
            epoch: STATIC_LEAVE_EPOCH,
            assigned: self.assigned.keys().map(|item| (item.clone(), 0)).collect(),
            pending_revocation: BTreeMap::new(),
            ..*self
        }
    }

    /// For the static member that takes over, with no rebalance.
    pub(crate) fn for_successor(&self) -> Self {
        Self { epoch: 0, previous_epoch: 0, ..self.clone() }
    }

    /// Accepts the member's epoch. Its previous epoch is accepted too, since the last reply may
    /// have been lost, but only if the member owns nothing outside its assignment.
    pub(crate) fn check_heartbeat_epoch(
        &self,
        epoch: i32,
        owned: Option<&BTreeSet<T>>,
    ) -> Result<(), GroupError> {
        let missed_a_reply = epoch < self.epoch
            && epoch == self.previous_epoch
            && owned.is_some_and(|owned| owned.iter().all(|item| self.assigned.contains_key(item)));
        if epoch == self.epoch || missed_a_reply { Ok(()) } else { Err(GroupError::FencedEpoch) }
    }

    /// A commit can be in flight while a heartbeat bumps the member epoch. It is still valid for the
    /// items that the member has owned since the commit's epoch (KIP-1251).
    pub(crate) fn has_owned_since(&self, item: &T, epoch: i32) -> bool {
        let assigned_in = self.assigned.get(item).or(self.pending_revocation.get(item));
        assigned_in.is_some_and(|&assigned_in| assigned_in <= epoch)
    }
}
