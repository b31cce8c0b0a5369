//! ConsumerGroupHeartbeat: the one call by which a member joins, stays, moves on and leaves.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::{AWAY, Change, ConsumerGroup, Holding, Member, Partitions, pattern};
use crate::cluster::access::Identity;
use crate::coordinator::group::{Caller, GroupError, Groups, Step};

const JOINING: i32 = 0;

/// A `None` means that the field is as it was in the member's last heartbeat.
pub(crate) struct Heartbeat {
    pub(crate) group: String,
    pub(crate) caller: Caller,
    /// 0 to join, -1 to leave, and -2 for a static member that means to come back.
    pub(crate) epoch: i32,
    pub(crate) client_id: String,
    pub(crate) client_host: String,
    /// `None` without an authorizer.
    pub(crate) identity: Option<Arc<Identity>>,
    pub(crate) rack: Option<String>,
    pub(crate) rebalance_timeout: Option<Duration>,
    pub(crate) topics: Option<BTreeSet<String>>,
    pub(crate) pattern: Option<String>,
    pub(crate) assignor: Option<String>,
    pub(crate) owned: Option<Partitions>,
}

/// What a member is told.
#[derive(Debug)]
pub(crate) struct Standing {
    pub(crate) epoch: i32,
    pub(crate) heartbeat_interval: Duration,
    /// `None` if the member knows it already.
    pub(crate) assignment: Option<Partitions>,
}

impl Heartbeat {
    /// A client sends every field when it joins, and after any failure.
    fn is_full(&self) -> bool {
        self.rebalance_timeout.is_some()
            && (self.topics.is_some() || self.pattern.is_some())
            && self.owned.is_some()
    }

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
            guest: None,
        }
    }
}

impl Groups {
    pub(crate) fn consumer_heartbeat(
        &mut self,
        step: &mut Step,
        mut beat: Heartbeat,
    ) -> Result<Standing, GroupError> {
        let is_offered = |name: &String| {
            self.config.consumer.assignors.iter().any(|assignor| assignor.name() == name)
        };
        if !beat.assignor.as_ref().is_none_or(is_offered) {
            return Err(GroupError::UnknownAssignor);
        }
        if beat.epoch < JOINING {
            return self.take_leave(step, &beat);
        }
        let (id, member_id) = (&beat.group.clone(), &beat.caller.member_id.clone());
        let is_full = beat.is_full();

        // A join that is refused must leave a classic group as it is, so it is tried on a copy.
        let plan = match self.consumer(id) {
            Some(_) => None,
            None if beat.epoch == JOINING => Some(self.plan_upgrade(&step.image, id)?),
            None => return Err(GroupError::GroupNotFound),
        };
        let planned = plan.clone().map(ConsumerGroup::from_changes);
        let group = planned.as_ref().unwrap_or_else(|| self.known(id));
        let former_id = group.identify(&beat)?.map(str::to_owned);
        let former = former_id.as_ref().map(|former_id| &group.members[former_id]);
        let member = beat.update(former.cloned().unwrap_or_default());
        if !member.pattern.is_empty() && !group.matches.contains_key(&member.pattern) {
            pattern::compile(&member.pattern)?;
        }
        group.check_room(&self.config.consumer, id, former_id.as_deref(), member_id, &member)?;

        if let Some(plan) = plan {
            self.upgrade(step, id, plan);
        }
        if let Some(identity) = beat.identity.take() {
            self.get_or_create(id).consumer.note_identity(member_id, &member, identity);
        }
        self.admit(step, id, former_id.as_deref(), member_id, member);
        let has_news = self.reconcile(step, id, member_id, beat.owned.as_ref());
        let holding = self.known(id).holding(member_id);
        let settings = step.image.group_settings.get(id);
        Ok(Standing {
            epoch: holding.epoch,
            heartbeat_interval: self.config.consumer.heartbeat_interval.of(settings),
            assignment: (is_full || has_news).then(|| holding.assigned.keys().copied().collect()),
        })
    }

    fn take_leave(&mut self, step: &mut Step, beat: &Heartbeat) -> Result<Standing, GroupError> {
        let (id, member_id) = (&beat.group, &beat.caller.member_id);
        let group = self.consumer(id).ok_or(GroupError::GroupNotFound)?;
        group.member(&beat.caller)?;
        if beat.epoch == AWAY {
            // It has let go of everything, but only its assignment is kept for it. The member
            // that takes its place may commit for that from any epoch.
            let holding = group.holding(member_id);
            let assigned = holding.assigned.keys().map(|&partition| (partition, 0)).collect();
            let away = Holding { epoch: AWAY, assigned, revoking: Default::default(), ..*holding };
            self.write(step, id, vec![Change::Holding(member_id.clone(), Some(away))]);
            self.stop_rebalance_timer(id, member_id);
        } else {
            self.remove_members(step, id, &BTreeSet::from([member_id.clone()]));
        }
        Ok(Standing { epoch: beat.epoch, heartbeat_interval: Duration::ZERO, assignment: None })
    }
}

impl ConsumerGroup {
    /// The id under which the group knows the sender, or the static member that it replaces.
    fn identify<'a>(&'a self, beat: &'a Heartbeat) -> Result<Option<&'a str>, GroupError> {
        let Caller { member_id, instance_id } = &beat.caller;
        if beat.epoch != JOINING {
            self.member(&beat.caller)?;
            self.check_heartbeat_epoch(member_id, beat.epoch, beat.owned.as_ref())?;
            return Ok(Some(member_id));
        }
        if let Some(member) = self.members.get(member_id) {
            let is_same = instance_id.is_none() || *instance_id == member.instance_id;
            return if is_same { Ok(Some(member_id)) } else { Err(GroupError::InstanceChanged) };
        }
        match instance_id.as_deref().and_then(|instance| self.static_member(instance)) {
            // A classic member stops without a word, so it may always be replaced.
            Some(id) if self.holding(id).epoch != AWAY && self.members[id].guest.is_none() => {
                Err(GroupError::InstanceInUse)
            }
            replaced => Ok(replaced),
        }
    }
}
