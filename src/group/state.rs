//! One group, its members, and the phases that it goes through.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::record::{Generation, Record, StoredMember};
use super::{Committed, GroupError, Joined, Responder, Step, Synced};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Empty,
    /// Waiting for every member to join, until `deadline`. A group that was empty also waits
    /// until `not_before`, for members that it does not know yet.
    Joining {
        deadline: Instant,
        not_before: Option<Instant>,
    },
    /// Waiting for the leader's assignment.
    Syncing,
    Stable,
}

pub(super) struct Group {
    pub(super) id: String,
    pub(super) phase: Phase,
    pub(super) generation: i32,
    pub(super) protocol_type: Option<String>,
    pub(super) protocol: Option<String>,
    pub(super) leader: Option<String>,
    pub(super) members: BTreeMap<String, Member>,
    /// The member id of each static member (KIP-345).
    pub(super) instances: BTreeMap<String, String>,
    /// Ids that were handed out and must come back in a join by the given time (KIP-394).
    pub(super) promised_ids: BTreeMap<String, Instant>,
    pub(super) offsets: BTreeMap<(String, i32), Committed>,
    pub(super) alarm: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Member {
    pub(super) profile: Profile,
    /// Names and metadata, most wanted first.
    pub(super) protocols: Vec<(String, Bytes)>,
    pub(super) assignment: Bytes,
    pub(super) session_ends: Option<Instant>,
    /// Set from the end of the join phase until the member asks for its assignment.
    pub(super) must_sync_by: Option<Instant>,
    pub(super) joining: Option<Responder<Joined>>,
    pub(super) syncing: Option<Responder<Synced>>,
}

/// What a member says about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Profile {
    pub(super) instance_id: Option<String>,
    pub(super) client_id: String,
    pub(super) client_host: String,
    pub(super) session_timeout: Duration,
    pub(super) rebalance_timeout: Duration,
}

/// Who a request says it comes from.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub(crate) member_id: String,
    pub(crate) instance_id: Option<String>,
}

impl Member {
    pub(super) fn heard(&mut self, now: Instant) {
        self.session_ends = Some(now + self.profile.session_timeout);
    }

    /// A member that waits for us cannot send heartbeats, and so has no deadline.
    pub(super) fn deadline(&self) -> Option<Instant> {
        let is_waiting = self.joining.is_some() || self.syncing.is_some();
        self.session_ends.into_iter().chain(self.must_sync_by).min().filter(|_| !is_waiting)
    }

    pub(super) fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|(name, _)| name == protocol).map(|(_, metadata)| metadata)
    }

    /// Answers whatever the member is waiting for.
    pub(super) fn refuse(&mut self, step: &mut Step, error: &GroupError) {
        if let Some(responder) = self.joining.take() {
            step.reply(responder, Err(error.clone()));
        }
        if let Some(responder) = self.syncing.take() {
            step.reply(responder, Err(error.clone()));
        }
    }
}

impl Group {
    pub(super) fn new(id: String) -> Self {
        Self {
            id,
            phase: Phase::Empty,
            generation: 0,
            protocol_type: None,
            protocol: None,
            leader: None,
            members: BTreeMap::new(),
            instances: BTreeMap::new(),
            promised_ids: BTreeMap::new(),
            offsets: BTreeMap::new(),
            alarm: None,
        }
    }

    /// Nothing was ever stored for it, and nobody is about to join.
    pub(super) fn is_unused(&self) -> bool {
        self.phase == Phase::Empty
            && self.generation == 0
            && self.promised_ids.is_empty()
            && self.offsets.is_empty()
    }

    pub(super) fn member(&mut self, caller: &Caller) -> Result<&mut Member, GroupError> {
        if let Some(instance) = &caller.instance_id
            && *self.instances.get(instance).ok_or(GroupError::UnknownMember)? != caller.member_id
        {
            return Err(GroupError::FencedInstance);
        }
        self.members.get_mut(&caller.member_id).ok_or(GroupError::UnknownMember)
    }

    /// Fences a caller of any generation but the current one.
    pub(super) fn current_member(
        &mut self,
        caller: &Caller,
        generation: i32,
    ) -> Result<&mut Member, GroupError> {
        let is_current = generation == self.generation;
        self.member(caller).and_then(|member| {
            if is_current { Ok(member) } else { Err(GroupError::IllegalGeneration) }
        })
    }

    /// A member's metadata for the protocol that the group chose.
    pub(super) fn subscription(&self, member: &Member) -> Bytes {
        self.protocol
            .as_deref()
            .and_then(|protocol| member.metadata(protocol))
            .cloned()
            .unwrap_or_default()
    }

    pub(super) fn rebalance_timeout(&self) -> Duration {
        self.members
            .values()
            .map(|member| member.profile.rebalance_timeout)
            .max()
            .unwrap_or_default()
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        let phase = match self.phase {
            Phase::Joining { deadline, not_before } => Some(not_before.unwrap_or(deadline)),
            _ => None,
        };
        let members = self.members.values().filter_map(Member::deadline);
        members.chain(self.promised_ids.values().copied()).chain(phase).min()
    }

    /// The record of the current members, each with the assignment that `assignment` gives it.
    pub(super) fn to_record(
        &self,
        step: &Step,
        assignment: impl Fn(&str, &Member) -> Bytes,
    ) -> Record {
        let members = self.members.iter().map(|(id, member)| StoredMember {
            id: id.clone(),
            profile: member.profile.clone(),
            subscription: self.subscription(member),
            assignment: assignment(id, member),
        });
        Record::Generation(Generation {
            group: self.id.clone(),
            number: self.generation,
            protocol_type: self.protocol_type.clone().unwrap_or_default(),
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            time: step.wall_clock,
            members: members.collect(),
        })
    }

    /// Takes on a stored generation. Members that are already here keep their timers, and the
    /// protocols that the record does not hold.
    pub(super) fn settle(&mut self, stored: Generation) {
        self.phase = if stored.members.is_empty() { Phase::Empty } else { Phase::Stable };
        self.generation = stored.number;
        self.protocol_type = Some(stored.protocol_type);
        self.leader = stored.leader;
        self.instances.clear();
        let mut known = std::mem::take(&mut self.members);
        for StoredMember { id, profile, subscription, assignment } in stored.members {
            let mut member = known.remove(&id).unwrap_or_default();
            let protocol = stored.protocol.clone().unwrap_or_default();
            if member.metadata(&protocol) != Some(&subscription) {
                member.protocols = vec![(protocol, subscription)];
            }
            self.instances
                .extend(profile.instance_id.clone().map(|instance| (instance, id.clone())));
            self.members.insert(id, Member { profile, assignment, ..member });
        }
        self.protocol = stored.protocol;
    }
}
