//! Moves one member's partitions towards its target.

use super::{Change, ConsumerGroup, CurrentAssignment, MemberState, PartitionEpochs, Partitions};
use crate::cluster::metadata::Image;
use crate::coordinator::group::{Groups, Step};

impl Groups {
    /// Moves the member as far as it can go, given the partitions that it reports as `owned`, and
    /// renews its session. Returns whether its assigned partitions have changed.
    pub(super) fn reconcile(
        &mut self,
        step: &mut Step,
        id: &str,
        member_id: &str,
        owned: Option<&Partitions>,
    ) -> bool {
        let group = self.consumer_group(id);
        let old = group.current_assignment(member_id);
        let next = group.next_assignment(&step.image, member_id, owned);
        let Some(new) = next.filter(|new| new != old) else {
            self.renew_session(step, id, member_id);
            return false;
        };
        let assignment_changed = !new.assigned.keys().eq(old.assigned.keys());
        let must_revoke = new.state == MemberState::Unrevoked;
        self.write(step, id, vec![Change::CurrentAssignment(member_id.to_owned(), Some(new))]);
        self.renew_session(step, id, member_id);
        self.stop_rebalance_timer(id, member_id);
        if must_revoke {
            self.start_rebalance_timer(step, id, member_id);
        }
        assignment_changed
    }
}

impl ConsumerGroup {
    /// Whether the member has reached its target assignment.
    pub(super) fn is_reconciled(&self, member_id: &str) -> bool {
        self.current_assignment(member_id).is_reconciled(self.modern.target_epoch())
    }

    /// Whether another member still owns a partition of this member's target.
    pub(super) fn has_unreleased_partitions(&self, member_id: &str) -> bool {
        let assigned = &self.current_assignment(member_id).assigned;
        let mut missing = self.target(member_id).iter().filter(|it| !assigned.contains_key(it));
        missing.any(|partition| self.owner_counts.contains_key(partition))
    }

    /// The member's next current assignment, or `None` if it stays as it is.
    fn next_assignment(
        &self,
        image: &Image,
        member_id: &str,
        owned: Option<&Partitions>,
    ) -> Option<CurrentAssignment> {
        let old = self.current_assignment(member_id);
        if self.is_reconciled(member_id) {
            return None;
        }
        if old.is_revoking(owned) {
            return self.without_unsubscribed(image, member_id);
        }
        // A partition that this member has just revoked still counts as its own.
        let is_released = |partition: &_| {
            let own = u32::from(old.pending_revocation.contains_key(partition));
            self.owner_counts.get(partition).is_none_or(|&owners| owners == own)
        };
        Some(old.towards((self.target(member_id), self.modern.target_epoch()), owned, is_released))
    }

    /// While a member is still revoking, it gets no nearer to its target. But it must at once also
    /// revoke the topics that it has unsubscribed from. `None` if there are none.
    fn without_unsubscribed(&self, image: &Image, member_id: &str) -> Option<CurrentAssignment> {
        let old = self.current_assignment(member_id);
        let member = self.members.get(member_id)?;
        let matched = self.resolved_patterns.get(&member.pattern).map(|resolved| &resolved.topics);
        let is_subscribed = |name: &str| {
            member.topics.contains(name) || matched.is_some_and(|topics| topics.contains(name))
        };
        let (assigned, mut pending_revocation): (PartitionEpochs, PartitionEpochs) =
            old.assigned.iter().partition(|(id, _)| {
                image.topics.get(&id.topic).is_none_or(|topic| is_subscribed(&topic.name))
            });
        if pending_revocation.is_empty() {
            return None;
        }
        pending_revocation.extend(&old.pending_revocation);
        Some(CurrentAssignment {
            previous_epoch: old.epoch.max(0),
            assigned,
            pending_revocation,
            ..*old
        })
    }
}
