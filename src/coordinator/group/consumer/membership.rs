//! Adds, updates and removes the members of a consumer group, whichever protocol they use.

use std::collections::BTreeSet;

use super::{Change, ConsumerGroup, CurrentAssignment, Member};
use crate::config::ConsumerConfig;
use crate::coordinator::group::{GroupError, Groups, MAX_METADATA_BYTES, MemberIdentity, Step};

/// The most distinct patterns in a group. Each is matched against every topic whenever the topics
/// change.
const MAX_PATTERNS: usize = 100;
/// An estimate of a member's size without its strings.
const MEMBER_BYTES: usize = 256;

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
        self.update_target(step, id);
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
        let current = CurrentAssignment {
            epoch: 0,
            previous_epoch: 0,
            ..self.current_assignment(replaced).clone()
        };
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
        let others = self.members.iter().map(|(id, member)| (id.as_str(), member));
        let all = others.filter(|&(id, _)| Some(id) != former_id).chain([(member_id, member)]);
        let mut bytes = 0;
        let mut patterns = BTreeSet::new();
        for (member_id, member) in all {
            // A member has three records, and each key holds the group id and the member id.
            bytes += 3 * (id.len() + member_id.len()) + member.bytes();
            if !member.pattern.is_empty() {
                patterns.insert(&member.pattern);
            }
        }
        let is_full = (former_id.is_none() && self.members.len() >= config.max_members)
            || bytes > MAX_METADATA_BYTES
            || patterns.len() > MAX_PATTERNS;
        if is_full { Err(GroupError::GroupFull) } else { Ok(()) }
    }
}

impl Member {
    fn bytes(&self) -> usize {
        let protocols = self.classic.iter().flat_map(|classic| &classic.protocols);
        let strings = [&self.client_id, &self.client_host, &self.pattern].into_iter();
        let strings = strings.chain(&self.instance_id).chain(&self.rack).chain(self.topics.iter());
        MEMBER_BYTES
            + strings.map(|text| text.len() + 1).sum::<usize>()
            + protocols.map(|(name, metadata)| name.len() + metadata.len()).sum::<usize>()
    }
}
