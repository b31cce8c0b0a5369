//! ConsumerGroupHeartbeat: the one request with which a member joins, rebalances and leaves.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::{Change, ConsumerGroup, Member, Partitions, STATIC_LEAVE_EPOCH, pattern};
use crate::cluster::access::Identity;
use crate::coordinator::group::modern::JOIN_EPOCH;
use crate::coordinator::group::{GroupError, Groups, MemberIdentity, Step};

/// A ConsumerGroupHeartbeat request. From `rack` on, `None` means unchanged since the member's last
/// heartbeat.
pub(crate) struct Heartbeat {
    pub(crate) group: String,
    pub(crate) caller: MemberIdentity,
    /// 0 to join, -1 to leave, and -2 for a static member that means to come back.
    pub(crate) epoch: i32,
    pub(crate) client_id: String,
    pub(crate) client_host: String,
    /// The sender's principal. `None` if the broker has no authorizer.
    pub(crate) identity: Option<Arc<Identity>>,
    pub(crate) rack: Option<String>,
    pub(crate) rebalance_timeout: Option<Duration>,
    pub(crate) topics: Option<BTreeSet<String>>,
    pub(crate) pattern: Option<String>,
    pub(crate) assignor: Option<String>,
    pub(crate) owned: Option<Partitions>,
}

/// The reply to ConsumerGroupHeartbeat.
#[derive(Debug)]
pub(crate) struct HeartbeatResult {
    pub(crate) epoch: i32,
    pub(crate) heartbeat_interval: Duration,
    /// `None` if the member already knows its assignment.
    pub(crate) assignment: Option<Partitions>,
}

impl Heartbeat {
    /// Whether every field is present. A client sends them all when it joins and after any failure,
    /// and is then told its assignment even if that has not changed.
    fn is_full(&self) -> bool {
        self.rebalance_timeout.is_some()
            && (self.topics.is_some() || self.pattern.is_some())
            && self.owned.is_some()
    }

    /// The member as it is after this heartbeat. Takes the fields out of the request.
    fn update(&mut self, old: Member) -> Member {
        Member {
            instance_id: self.caller.instance_id.clone().or(old.instance_id),
            rack: self.rack.take().or(old.rack),
            client_id: std::mem::take(&mut self.client_id),
            client_host: std::mem::take(&mut self.client_host),
            topics: self.topics.take().map_or(old.topics, Into::into),
            pattern: self.pattern.take().unwrap_or(old.pattern),
            rebalance_timeout: self.rebalance_timeout.unwrap_or(old.rebalance_timeout),
            assignor: self.assignor.take().or(old.assignor),
            classic: None,
        }
    }
}

impl Groups {
    pub(crate) fn consumer_heartbeat(
        &mut self,
        step: &mut Step,
        mut request: Heartbeat,
    ) -> Result<HeartbeatResult, GroupError> {
        let is_offered = |name: &String| {
            self.config.consumer.assignors.iter().any(|assignor| assignor.name() == name)
        };
        if !request.assignor.as_ref().is_none_or(is_offered) {
            return Err(GroupError::UnknownAssignor);
        }
        if request.epoch < JOIN_EPOCH {
            return self.leave_by_heartbeat(step, &request);
        }
        let id = &request.group.clone();
        let member_id = &request.caller.member_id.clone();
        let is_full = request.is_full();

        // Check everything first. A join may have to create the group or upgrade a classic one, and
        // a refused join must change nothing. So it is checked against a copy of the planned group.
        let plan = match self.find_consumer_group(id) {
            Some(_) => None,
            None if request.epoch == JOIN_EPOCH => Some(self.plan_upgrade(&step.image, id)?),
            None => return Err(GroupError::GroupNotFound),
        };
        let planned = plan.clone().map(ConsumerGroup::from_changes);
        let group = planned.as_ref().unwrap_or_else(|| self.consumer_group(id));
        let former_id = group.identify(&request)?.map(str::to_owned);
        let former = former_id.as_ref().map(|former_id| &group.members[former_id]);
        let member = request.update(former.cloned().unwrap_or_default());
        if !member.pattern.is_empty() && !group.resolved_patterns.contains_key(&member.pattern) {
            pattern::compile(&member.pattern)?;
        }
        group.check_group_size(
            &self.config.consumer,
            id,
            former_id.as_deref(),
            member_id,
            &member,
        )?;

        // Nothing fails from here on.
        if let Some(plan) = plan {
            self.upgrade(step, id, plan);
        }
        if let Some(identity) = request.identity.take() {
            self.consumer_group_mut(id).note_identity(member_id, &member, identity);
        }
        // Update the member, the group epoch and the target, and then move the member towards that.
        self.put_member(step, id, former_id.as_deref(), member_id, member);
        let assignment_changed = self.reconcile(step, id, member_id, request.owned.as_ref());
        let current = self.consumer_group(id).current_assignment(member_id);
        let settings = step.image.group_settings.get(id);
        Ok(HeartbeatResult {
            epoch: current.epoch,
            heartbeat_interval: self.config.consumer.heartbeat_interval.of(settings),
            assignment: (is_full || assignment_changed)
                .then(|| current.assigned.keys().copied().collect()),
        })
    }

    fn leave_by_heartbeat(
        &mut self,
        step: &mut Step,
        request: &Heartbeat,
    ) -> Result<HeartbeatResult, GroupError> {
        let id = &request.group;
        let member_id = &request.caller.member_id;
        let group = self.find_consumer_group(id).ok_or(GroupError::GroupNotFound)?;
        group.member(&request.caller)?;
        if request.epoch == STATIC_LEAVE_EPOCH {
            let away = group.current_assignment(member_id).after_static_leave();
            self.write(step, id, vec![Change::CurrentAssignment(member_id.clone(), Some(away))]);
            self.stop_rebalance_timer(id, member_id);
        } else {
            self.remove_members(step, id, &BTreeSet::from([member_id.clone()]));
        }
        Ok(HeartbeatResult {
            epoch: request.epoch,
            heartbeat_interval: Duration::ZERO,
            assignment: None,
        })
    }
}

impl ConsumerGroup {
    /// The member id under which the group knows the sender. For a static member that restarts,
    /// that is the id of the member that it replaces. `None` for a new member.
    fn identify<'a>(&'a self, request: &'a Heartbeat) -> Result<Option<&'a str>, GroupError> {
        let MemberIdentity { member_id, instance_id } = &request.caller;
        if request.epoch != JOIN_EPOCH {
            self.member(&request.caller)?;
            self.current_assignment(member_id)
                .check_heartbeat_epoch(request.epoch, request.owned.as_ref())?;
            return Ok(Some(member_id));
        }
        if let Some(member) = self.members.get(member_id) {
            let is_same = instance_id.is_none() || *instance_id == member.instance_id;
            return if is_same { Ok(Some(member_id)) } else { Err(GroupError::InstanceChanged) };
        }
        match instance_id.as_deref().and_then(|instance| self.static_member(instance)) {
            // A static member must have left before it is replaced. A classic one never says that
            // it leaves, so it may always be replaced.
            Some(id)
                if self.current_assignment(id).epoch != STATIC_LEAVE_EPOCH
                    && !self.members[id].uses_classic_protocol() =>
            {
                Err(GroupError::InstanceInUse)
            }
            replaced => Ok(replaced),
        }
    }
}
