//! ShareGroupHeartbeat: the one request with which a member joins, gets partitions and leaves.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Initialization, ShareAssignment, ShareChange, ShareGroup, ShareMember};
use crate::cluster::metadata::Image;
use crate::coordinator::group::modern::{GroupEpoch, JOIN_EPOCH, hash_topics};
use crate::coordinator::group::{GroupError, Groups, MAX_METADATA_BYTES, Partitions, Step};

/// A ShareGroupHeartbeat request. `None` means unchanged since the member's last heartbeat.
pub(crate) struct ShareHeartbeat {
    pub(crate) group: String,
    pub(crate) member_id: String,
    /// 0 to join, and -1 to leave.
    pub(crate) epoch: i32,
    pub(crate) client_id: String,
    pub(crate) client_host: String,
    pub(crate) rack: Option<String>,
    pub(crate) topics: Option<BTreeSet<String>>,
}

#[derive(Debug, Default)]
pub(crate) struct ShareHeartbeatResult {
    pub(crate) epoch: i32,
    pub(crate) heartbeat_interval: Duration,
    /// `None` if the member already knows its assignment.
    pub(crate) assignment: Option<Partitions>,
    /// Subscribed partitions that cannot be assigned until the caller has had them initialized.
    pub(crate) initialization: Option<Initialization>,
}

impl Groups {
    pub(crate) fn share_heartbeat(
        &mut self,
        step: &mut Step,
        request: ShareHeartbeat,
    ) -> Result<ShareHeartbeatResult, GroupError> {
        let ShareHeartbeat { group: id, member_id, epoch, client_id, client_host, rack, topics } =
            request;
        if epoch == JOIN_EPOCH {
            self.create_share_group_if_missing(step, &id)?;
        }
        let group = self.find_share_group(&id)?;
        let former = group.members.get(&member_id);
        if epoch < JOIN_EPOCH {
            former.ok_or(GroupError::UnknownMember)?;
            self.remove_share_member(step, &id, &member_id);
            return Ok(ShareHeartbeatResult { epoch, ..Default::default() });
        }
        if former.is_none() && group.members.len() >= self.config.share.max_members {
            return Err(GroupError::GroupFull);
        }
        if epoch != JOIN_EPOCH {
            former.ok_or(GroupError::UnknownMember)?;
            let known = group.assignment(&member_id);
            if epoch != known.epoch && epoch != known.previous_epoch {
                return Err(GroupError::FencedEpoch);
            }
        }
        // A member that sends its topics has just joined or has had a failure. One that sends its
        // previous epoch has missed a reply.
        let must_be_told = topics.is_some() || epoch != group.assignment(&member_id).epoch;
        let old = former.cloned().unwrap_or_default();
        let has_new_topics = topics.as_ref().is_some_and(|topics| *topics != old.topics);
        let topics = topics.unwrap_or(old.topics);
        let member = ShareMember { rack: rack.or(old.rack), client_id, client_host, topics };
        if former != Some(&member) {
            group.check_bytes(&member_id, &member)?;
            self.write_share(step, &id, [ShareChange::Member(member_id.clone(), Some(member))]);
        }

        self.update_share_epoch(step, &id, has_new_topics);
        self.update_share_target(step, &id);
        let has_changed = self.adopt_target(step, &id, &member_id);
        self.renew_share_session(step, &id, &member_id);
        let group = self.share_group(&id);
        let assignment = group.assignment(&member_id);
        let settings = step.image.group_settings.get(&id);
        Ok(ShareHeartbeatResult {
            epoch: assignment.epoch,
            heartbeat_interval: self.config.share.heartbeat_interval.of(settings),
            assignment: (must_be_told || has_changed).then(|| assignment.partitions.clone()),
            initialization: group.initialization.clone(),
        })
    }

    /// The next heartbeat of any other member computes the new target assignment. If none is left,
    /// that is done here.
    pub(super) fn remove_share_member(&mut self, step: &mut Step, id: &str, member_id: &str) {
        let tombstones = [
            ShareChange::Assignment(member_id.to_owned(), None),
            ShareChange::Target(member_id.to_owned(), None),
            ShareChange::Member(member_id.to_owned(), None),
        ];
        self.write_share(step, id, tombstones);
        self.bump_share_epoch(step, id);
        if self.share_group(id).members.is_empty() {
            self.update_share_target(step, id);
        }
    }

    /// Bumps the group epoch if the subscriptions have changed, or the subscribed topics, or which
    /// of their partitions are initialized. Also plans to initialize the rest.
    fn update_share_epoch(&mut self, step: &mut Step, id: &str, has_new_topics: bool) {
        let fingerprint = self.fingerprint.of(&step.image);
        let group = self.share_group(id);
        let ShareGroup { modern, .. } = group;
        if !has_new_topics && modern.checked_fingerprint == Some(fingerprint) {
            return;
        }
        if has_new_topics
            || group.topics_hash(&step.image) != modern.topics_hash()
            || (modern.target_epoch() == modern.epoch() && !group.are_targets_complete())
        {
            self.bump_share_epoch(step, id);
        }
        self.plan_initialization(step, id);
        self.share_group_mut(id).modern.checked_fingerprint = Some(fingerprint);
    }

    fn bump_share_epoch(&mut self, step: &mut Step, id: &str) {
        let group = self.share_group(id);
        let epoch = GroupEpoch {
            number: group.modern.epoch().saturating_add(1),
            topics_hash: group.topics_hash(&step.image),
            emptied_at: None,
        };
        self.write_share(step, id, [ShareChange::Epoch(Some(epoch))]);
    }

    fn update_share_target(&mut self, step: &mut Step, id: &str) {
        let group = self.share_group(id);
        if group.modern.target_epoch() == group.modern.epoch() {
            return;
        }
        let mut changes = Vec::new();
        for (member_id, target) in group.assign() {
            if group.modern.targets().get(member_id) != Some(&target) {
                changes.push(ShareChange::Target(member_id.clone(), Some(target)));
            }
        }
        changes.push(ShareChange::TargetEpoch(Some(group.modern.epoch())));
        self.write_share(step, id, changes);
    }

    /// Gives a member its target. Returns whether that has changed its partitions.
    fn adopt_target(&mut self, step: &mut Step, id: &str, member_id: &str) -> bool {
        let group = self.share_group(id);
        let old = group.assignment(member_id);
        let epoch = group.modern.target_epoch();
        if old.epoch == epoch {
            return false;
        }
        let partitions = group.modern.targets().get(member_id).cloned().unwrap_or_default();
        let has_changed = partitions != old.partitions;
        let new = ShareAssignment { epoch, previous_epoch: old.epoch, partitions };
        self.write_share(step, id, [ShareChange::Assignment(member_id.to_owned(), Some(new))]);
        has_changed
    }
}

impl ShareGroup {
    fn topics_hash(&self, image: &Image) -> i64 {
        hash_topics(self.subscribed.keys().filter_map(|name| image.topic(name)))
    }

    /// Checks that the members stay within their limit of bytes, with `member` as `member_id`.
    fn check_bytes(&self, member_id: &str, member: &ShareMember) -> Result<(), GroupError> {
        let others = self.members.iter().filter(|(id, _)| *id != member_id).map(|(_, it)| it);
        let bytes = |member: &ShareMember| {
            let texts = member.topics.iter().chain(&member.rack).chain([&member.client_id]);
            texts.map(|text| size_of::<String>() + text.len()).sum::<usize>()
        };
        if others.chain([member]).map(bytes).sum::<usize>() > MAX_METADATA_BYTES {
            return Err(GroupError::GroupFull);
        }
        Ok(())
    }
}
