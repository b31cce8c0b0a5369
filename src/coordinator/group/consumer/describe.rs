//! ConsumerGroupDescribe.

use super::{ConsumerGroup, Member, Partitions};
use crate::coordinator::group::{GroupError, Groups};

#[derive(Debug, PartialEq)]
pub(crate) struct ConsumerDescription {
    pub(crate) state: &'static str,
    pub(crate) epoch: i32,
    pub(crate) target_epoch: i32,
    pub(crate) assignor: &'static str,
    pub(crate) members: Vec<ConsumerMemberDescription>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct ConsumerMemberDescription {
    pub(crate) id: String,
    pub(crate) profile: Member,
    pub(crate) epoch: i32,
    /// The current assignment, including the partitions that the member has yet to revoke.
    pub(crate) held: Partitions,
    pub(crate) target: Partitions,
}

impl Groups {
    pub(crate) fn describe_consumers(&self, id: &str) -> Result<ConsumerDescription, GroupError> {
        let group = self.find_consumer_group(id).ok_or(GroupError::GroupNotFound)?;
        let members = group.members.iter().map(|(id, member)| ConsumerMemberDescription {
            id: id.clone(),
            profile: member.clone(),
            epoch: group.current_assignment(id).epoch,
            held: group.current_assignment(id).owned().collect(),
            target: group.target(id).clone(),
        });
        Ok(ConsumerDescription {
            state: group.state(),
            epoch: group.modern.epoch(),
            target_epoch: group.modern.target_epoch(),
            assignor: group.assignor(&self.config.consumer).name(),
            members: members.collect(),
        })
    }
}

impl ConsumerGroup {
    pub(crate) fn state(&self) -> &'static str {
        if self.members.is_empty() {
            "Empty"
        } else if self.modern.target_epoch() < self.modern.epoch() {
            "Assigning"
        } else if self.members.keys().all(|id| self.is_reconciled(id)) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    /// Everything that is stored or derived from it, to compare a live group with a loaded one.
    #[cfg(test)]
    pub(crate) fn durable(&self) -> impl PartialEq + std::fmt::Debug {
        (
            self.modern.durable(),
            &self.members,
            &self.current_assignments,
            &self.resolved_patterns,
            &self.owner_counts,
            &self.static_members,
            &self.totals,
        )
    }

    /// Compares the totals with a count from scratch.
    #[cfg(test)]
    pub(crate) fn check_totals(&self) {
        let mut totals = super::MemberTotals::default();
        for (member_id, member) in &self.members {
            totals.add(member_id, member);
        }
        assert_eq!(self.totals, totals);
    }
}
