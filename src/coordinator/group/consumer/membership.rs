//! Adds, updates and removes the members of a consumer group, whichever protocol they use.

use std::collections::BTreeSet;

use super::totals::{RECORDS_PER_MEMBER, stored_bytes};
use super::{Change, ConsumerGroup, Member};
use crate::config::ConsumerConfig;
use crate::coordinator::group::{GroupError, Groups, MAX_METADATA_BYTES, MemberIdentity, Step};

/// The most distinct patterns in a group. Each is matched against every topic whenever the topics
/// change.
const MAX_PATTERNS: usize = 100;

impl Groups {
    /// Stores `member` under `member_id`, and brings the group epoch and the target assignment up
    /// to date. `former_id` is `None` for a new member, and differs from `member_id` when a static
    /// member replaces its predecessor.
    pub(super) fn put_member(
        &mut self,
        step: &mut Step,
        id: &str,
        former_id: Option<&str>,
        member_id: &str,
        member: Member,
    ) {
        // Storing a newcomer's record would drop the even targets, so they are taken out first.
        let even_targets = match former_id {
            None => self.consumer_group_mut(id).even_targets.take(),
            Some(_) => None,
        };
        let group = self.consumer_group(id);
        let newcomer = Member::default();
        let former = former_id.map_or(&newcomer, |former_id| &group.members[former_id]);
        let mut needs_target = former.topics != member.topics || former.pattern != member.pattern;
        if former_id != Some(member_id) || *former != member {
            let assignor = group.assignor(&self.config.consumer);
            let mut changes = Vec::new();
            if let Some(replaced) = former_id
                && replaced != member_id
            {
                changes.extend(tombstones(replaced));
                changes.extend(group.transfer_assignments(replaced, member_id));
            }
            changes.push(Change::Member(member_id.to_owned(), Some(member)));
            self.write(step, id, changes);
            needs_target |= assignor != self.consumer_group(id).assignor(&self.config.consumer);
        }
        self.update_epoch(step, id, needs_target);
        match former_id {
            None => self.update_target_for_newcomer(step, id, member_id, even_targets),
            Some(_) => self.update_target(step, id),
        }
    }

    /// LeaveGroup, from a classic member or an administrator. Returns a result for each of
    /// `leaving`.
    pub(crate) fn leave_consumer_group(
        &mut self,
        step: &mut Step,
        id: &str,
        leaving: &[MemberIdentity],
    ) -> Vec<Result<(), GroupError>> {
        let group = self.consumer_group(id);
        let mut found = BTreeSet::new();
        let results = leaving.iter().map(|caller| {
            let member_id = match &caller.instance_id {
                Some(instance) if caller.member_id.is_empty() => {
                    group.static_member(instance).ok_or(GroupError::UnknownMember)?
                }
                _ => {
                    group.member(caller)?;
                    &caller.member_id
                }
            };
            found.insert(member_id.to_owned());
            Ok(())
        });
        let results = results.collect();
        self.remove_members(step, id, &found);
        results
    }

    /// Removes members, which releases their partitions. The next heartbeat of any other member
    /// computes the new target assignment. If none is left, that is done here.
    pub(super) fn remove_members(&mut self, step: &mut Step, id: &str, members: &BTreeSet<String>) {
        if members.is_empty() {
            return;
        }
        self.write(step, id, members.iter().flat_map(|member_id| tombstones(member_id)).collect());
        if !self.try_downgrade(step, id) {
            self.update_epoch(step, id, true);
            if self.consumer_group(id).members.is_empty() {
                self.update_target(step, id);
            }
        }
    }
}

fn tombstones(member_id: &str) -> [Change; 3] {
    let id = || member_id.to_owned();
    [Change::CurrentAssignment(id(), None), Change::Target(id(), None), Change::Member(id(), None)]
}

impl ConsumerGroup {
    /// Hands a static member's partitions to its successor, with no rebalance.
    fn transfer_assignments(&self, replaced: &str, successor: &str) -> [Change; 2] {
        let current = self.current_assignment(replaced).for_successor();
        [
            Change::Target(successor.to_owned(), Some(self.target(replaced).clone())),
            Change::CurrentAssignment(successor.to_owned(), Some(current)),
        ]
    }

    /// Checks that the group stays within its limits with `member` in the place of `former_id`.
    pub(super) fn check_group_size(
        &self,
        config: &ConsumerConfig,
        id: &str,
        former_id: Option<&str>,
        member_id: &str,
        member: &Member,
    ) -> Result<(), GroupError> {
        if self.members.get(member_id) == Some(member) {
            return Ok(());
        }
        let former = former_id.map(|former_id| (former_id, &self.members[former_id]));
        let member_count = self.members.len() + usize::from(former.is_none());
        let bytes = self.totals.bytes
            - former.map_or(0, |(former_id, former)| stored_bytes(former_id, former))
            + stored_bytes(member_id, member)
            + member_count * RECORDS_PER_MEMBER * id.len();
        let is_full = (former.is_none() && member_count > config.max_members)
            || bytes > MAX_METADATA_BYTES
            || self.pattern_count_with(former.map(|(_, former)| former), member) > MAX_PATTERNS;
        if is_full { Err(GroupError::GroupFull) } else { Ok(()) }
    }

    /// The number of distinct patterns, with `member` in the place of `former`.
    fn pattern_count_with(&self, former: Option<&Member>, member: &Member) -> usize {
        let patterns = &self.totals.patterns;
        let adds_one = !member.pattern.is_empty() && patterns.of(&member.pattern) == 0;
        let drops_one = former.is_some_and(|former| {
            former.pattern != member.pattern && patterns.of(&former.pattern) == 1
        });
        patterns.keys().len() + usize::from(adds_one) - usize::from(drops_one)
    }
}
