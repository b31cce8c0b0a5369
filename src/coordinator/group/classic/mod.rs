//! A group under the classic protocol: its members, and the phases that it goes through.
//!
//! Invariant: a generation's assignment is stored before any member hears of it, and a member of
//! an earlier generation can neither get one nor commit. The joins between two stored generations
//! live in memory only; after a restart the members join again.

mod join;
mod leave;
mod rebalance;
mod sync;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::embedded::{self, CONSUMER};
use super::record::{GroupMetadata, Record, StoredMember};
use super::{Caller, GroupError, Responder, Step};
use crate::base::types::Timestamp;
pub(crate) use join::{JoinRequest, Joined};
pub(crate) use sync::{SyncRequest, Synced};

/// Names and metadata, most wanted first.
pub(crate) type Protocols = Vec<(String, Bytes)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClassicState {
    Empty,
    /// Waiting for every member to join, until `deadline`. A group that was empty also waits
    /// until `not_before`, for members that it does not know yet.
    PreparingRebalance {
        deadline: Instant,
        not_before: Option<Instant>,
    },
    /// Waiting for the leader's assignment.
    CompletingRebalance,
    Stable,
}

impl ClassicState {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Empty => "Empty",
            Self::PreparingRebalance { .. } => "PreparingRebalance",
            Self::CompletingRebalance => "CompletingRebalance",
            Self::Stable => "Stable",
        }
    }
}

pub(crate) struct ClassicGroup {
    /// For the key of the group's record.
    pub(crate) group_id: String,
    pub(crate) state: ClassicState,
    pub(crate) generation: i32,
    pub(crate) protocol_type: Option<String>,
    pub(crate) protocol: Option<String>,
    pub(crate) leader: Option<String>,
    pub(crate) members: BTreeMap<String, Member>,
    /// The member id of each static member (KIP-345).
    pub(crate) static_members: BTreeMap<String, String>,
    /// Ids that were handed out and must come back in a join by the given time (KIP-394).
    pub(crate) pending_members: BTreeMap<String, Instant>,
    /// When the group was last stored, if ever.
    pub(crate) stored_at: Option<Timestamp>,
}

#[derive(Default)]
pub(crate) struct Member {
    pub(crate) profile: Profile,
    pub(crate) protocols: Protocols,
    pub(crate) assignment: Bytes,
    pub(crate) session_deadline: Option<Instant>,
    /// Set from the end of the join phase until the member asks for its assignment.
    pub(crate) sync_deadline: Option<Instant>,
    pub(crate) awaiting_join: Option<Responder<Joined>>,
    pub(crate) awaiting_sync: Option<Responder<Synced>>,
}

/// What a member says about itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Profile {
    pub(crate) instance_id: Option<String>,
    pub(crate) client_id: String,
    pub(crate) client_host: String,
    pub(crate) session_timeout: Duration,
    pub(crate) rebalance_timeout: Duration,
}

impl Member {
    pub(crate) fn renew_session(&mut self, now: Instant) {
        self.session_deadline = Some(now + self.profile.session_timeout);
    }

    /// A member that waits for us cannot send heartbeats, and so has no deadline.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        let is_waiting = self.awaiting_join.is_some() || self.awaiting_sync.is_some();
        self.session_deadline.into_iter().chain(self.sync_deadline).min().filter(|_| !is_waiting)
    }

    pub(crate) fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|(name, _)| name == protocol).map(|(_, metadata)| metadata)
    }

    /// Answers whatever the member is waiting for.
    pub(crate) fn fail_waiting_requests(&mut self, step: &mut Step, error: &GroupError) {
        if let Some(responder) = self.awaiting_join.take() {
            step.reply(responder, Err(error.clone()));
        }
        if let Some(responder) = self.awaiting_sync.take() {
            step.reply(responder, Err(error.clone()));
        }
    }
}

impl ClassicGroup {
    pub(crate) fn new(group_id: String) -> Self {
        Self {
            group_id,
            state: ClassicState::Empty,
            generation: 0,
            protocol_type: None,
            protocol: None,
            leader: None,
            members: BTreeMap::new(),
            static_members: BTreeMap::new(),
            pending_members: BTreeMap::new(),
            stored_at: None,
        }
    }

    /// Nothing was ever stored for it, and nobody is about to join.
    pub(crate) fn is_unused(&self) -> bool {
        self.state == ClassicState::Empty
            && self.stored_at.is_none()
            && self.pending_members.is_empty()
    }

    /// Starts the timers of a generation that was just taken on.
    pub(crate) fn start_timers(&mut self, step: &mut Step) {
        self.members.values_mut().for_each(|member| member.renew_session(step.now));
        // Only a group that comes from the consumer protocol is stored without a leader.
        if self.leader.is_none() {
            self.rebalance(step);
        }
    }

    /// Its members read topics, and not for example the tasks of Kafka Connect.
    pub(crate) fn has_consumers(&self) -> bool {
        self.protocol_type.as_deref() == Some(CONSUMER)
    }

    /// `None` if the members' metadata does not tell.
    pub(crate) fn subscribed_topics(&self) -> Option<BTreeSet<String>> {
        let mut topics = BTreeSet::new();
        for member in self.members.values() {
            let metadata = self.has_consumers().then(|| self.subscription(member))?;
            topics.extend(embedded::subscribed_topics(&metadata)?);
        }
        Some(topics)
    }

    pub(crate) fn member(&mut self, caller: &Caller) -> Result<&mut Member, GroupError> {
        if let Some(instance) = &caller.instance_id
            && *self.static_members.get(instance).ok_or(GroupError::UnknownMember)?
                != caller.member_id
        {
            return Err(GroupError::FencedInstance);
        }
        self.members.get_mut(&caller.member_id).ok_or(GroupError::UnknownMember)
    }

    /// Fences a caller of any generation but the current one.
    pub(crate) fn current_member(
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
    pub(crate) fn subscription(&self, member: &Member) -> Bytes {
        self.protocol
            .as_deref()
            .and_then(|protocol| member.metadata(protocol))
            .cloned()
            .unwrap_or_default()
    }

    pub(crate) fn rebalance_timeout(&self) -> Duration {
        self.members
            .values()
            .map(|member| member.profile.rebalance_timeout)
            .max()
            .unwrap_or_default()
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        let state = match self.state {
            ClassicState::PreparingRebalance { deadline, not_before } => {
                Some(not_before.unwrap_or(deadline))
            }
            _ => None,
        };
        let members = self.members.values().filter_map(Member::deadline);
        members.chain(self.pending_members.values().copied()).chain(state).min()
    }

    /// The record of the current members, each with the assignment that `assignment` gives it.
    pub(crate) fn to_record(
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
        let metadata = GroupMetadata {
            generation: self.generation,
            protocol_type: self.protocol_type.clone().unwrap_or_default(),
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            time: step.wall_clock,
            members: members.collect(),
        };
        Record::GroupMetadata { group: self.group_id.clone(), metadata: Some(metadata) }
    }

    /// Takes on a stored generation. Members that are already here keep their timers, and the
    /// protocols that the record does not hold.
    pub(crate) fn apply(&mut self, stored: GroupMetadata) {
        self.state =
            if stored.members.is_empty() { ClassicState::Empty } else { ClassicState::Stable };
        self.generation = stored.generation;
        self.stored_at = Some(stored.time);
        self.protocol_type = Some(stored.protocol_type);
        self.leader = stored.leader;
        self.static_members.clear();
        let mut known = std::mem::take(&mut self.members);
        for StoredMember { id, profile, subscription, assignment } in stored.members {
            let mut member = known.remove(&id).unwrap_or_default();
            let protocol = stored.protocol.clone().unwrap_or_default();
            if member.metadata(&protocol) != Some(&subscription) {
                member.protocols = vec![(protocol, subscription)];
            }
            self.static_members
                .extend(profile.instance_id.clone().map(|instance| (instance, id.clone())));
            self.members.insert(id, Member { profile, assignment, ..member });
        }
        self.protocol = stored.protocol;
    }
}
