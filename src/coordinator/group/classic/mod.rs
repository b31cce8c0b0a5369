//! A group under the classic protocol, in which one member, the leader, computes the assignment.
//!
//! ```text
//! Empty ─► PreparingRebalance ─► CompletingRebalance ─► Stable
//!   ▲         │     ▲                    │                │
//!   └─────────┘     └────────────────────┴────────────────┘
//!  no member left     a member joins, leaves or times out
//! ```
//!
//! Invariant: a generation's assignment is committed before any member hears of it, and a member of
//! an earlier generation can neither get an assignment nor commit offsets.
//!
//! Only Stable and Empty are stored. A rebalance lives in memory, so after a failover the group is
//! back in its last stored generation, and the members join again.

mod join;
mod leave;
mod members;
mod rebalance;
mod sync;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::{Discriminant, discriminant};
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::embedded::{self, CONSUMER};
use super::record::{GroupMetadata, Record, StoredMember};
use super::{GroupError, Groups, MemberIdentity, Rebalances, Step};
use crate::base::types::Timestamp;
pub(crate) use join::{JoinRequest, Joined};
pub(crate) use members::{Member, Members, metadata_bytes, protocol_names};
pub(crate) use sync::{SyncRequest, Synced};

/// The protocols that a member supports, each with its metadata, in order of preference. For a
/// consumer, a protocol is an assignor, and the metadata is its subscription.
pub(crate) type Protocols = Vec<(String, Bytes)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClassicState {
    Empty,
    /// Waiting for every member's JoinGroup, until `deadline`. A group that was empty also waits
    /// until `not_before`, for members that it does not know yet
    /// (`group.initial.rebalance.delay.ms`).
    PreparingRebalance {
        deadline: Instant,
        not_before: Option<Instant>,
    },
    /// Waiting for the leader's SyncGroup, which carries the assignment.
    CompletingRebalance,
    Stable,
}

/// A group's generation and state. The deadlines of all its members may change when this does.
type Phase = (i32, Discriminant<ClassicState>);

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
    pub(super) rebalances: Rebalances,
    pub(crate) protocol_type: Option<String>,
    pub(crate) protocol: Option<String>,
    pub(crate) leader: Option<String>,
    pub(crate) members: Members,
    /// The member id of each static member, by instance id (KIP-345).
    pub(crate) static_members: BTreeMap<String, String>,
    /// Member ids that were handed out with MEMBER_ID_REQUIRED, each with the time by which its
    /// client must join again (KIP-394).
    pub(crate) pending_members: BTreeMap<String, Instant>,
    /// The time in the group's record. `None` if it has no record.
    pub(crate) stored_at: Option<Timestamp>,
}

/// What a member says about itself in JoinGroup.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Profile {
    pub(crate) instance_id: Option<String>,
    pub(crate) client_id: String,
    pub(crate) client_host: String,
    pub(crate) session_timeout: Duration,
    pub(crate) rebalance_timeout: Duration,
}

impl ClassicGroup {
    pub(crate) fn new(group_id: String) -> Self {
        Self {
            group_id,
            state: ClassicState::Empty,
            generation: 0,
            rebalances: Rebalances::default(),
            protocol_type: None,
            protocol: None,
            leader: None,
            members: Members::default(),
            static_members: BTreeMap::new(),
            pending_members: BTreeMap::new(),
            stored_at: None,
        }
    }

    /// Whether the group has no record, and nobody is joining it.
    pub(crate) fn is_unused(&self) -> bool {
        self.state == ClassicState::Empty
            && self.stored_at.is_none()
            && self.pending_members.is_empty()
    }

    /// Starts the session timers of a group that was just loaded or converted.
    pub(crate) fn start_timers(&mut self, step: &mut Step) {
        for member in self.members.values_mut() {
            member.renew_session(step.now);
        }
        // A group that was downgraded from the consumer protocol has members but no leader, and
        // must rebalance to get one. For an empty group this does nothing.
        if self.leader.is_none() {
            self.rebalance(step);
        }
    }

    /// Whether the members are consumers, and not for example Kafka Connect workers.
    pub(crate) fn has_consumers(&self) -> bool {
        self.protocol_type.as_deref() == Some(CONSUMER)
    }

    /// `None` if the members are not consumers, or if their metadata cannot be decoded.
    pub(crate) fn subscribed_topics(&self) -> Option<BTreeSet<String>> {
        let mut topics = BTreeSet::new();
        for member in self.members.values() {
            if !self.has_consumers() {
                return None;
            }
            topics.extend(embedded::subscribed_topics(&self.subscription(member))?);
        }
        Some(topics)
    }

    /// The member that sent a request. A static member is fenced once another has its instance id.
    pub(crate) fn member(&mut self, caller: &MemberIdentity) -> Result<&mut Member, GroupError> {
        if let Some(instance) = &caller.instance_id
            && *self.static_members.get(instance).ok_or(GroupError::UnknownMember)?
                != caller.member_id
        {
            return Err(GroupError::FencedInstance);
        }
        self.members.get_mut(&caller.member_id).ok_or(GroupError::UnknownMember)
    }

    /// Like [`Self::member`], but also fences a caller from any other generation.
    pub(crate) fn current_member(
        &mut self,
        caller: &MemberIdentity,
        generation: i32,
    ) -> Result<&mut Member, GroupError> {
        let is_current = generation == self.generation;
        let member = self.member(caller)?;
        if is_current { Ok(member) } else { Err(GroupError::IllegalGeneration) }
    }

    /// A member's metadata for the protocol that the group chose.
    pub(crate) fn subscription(&self, member: &Member) -> Bytes {
        self.protocol
            .as_deref()
            .and_then(|protocol| member.metadata(protocol))
            .cloned()
            .unwrap_or_default()
    }

    /// The longest of the members' rebalance timeouts.
    pub(crate) fn rebalance_timeout(&self) -> Duration {
        self.members
            .values()
            .map(|member| member.profile.rebalance_timeout)
            .max()
            .unwrap_or_default()
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        let members = self.members.values().filter_map(Member::deadline);
        members.chain(self.pending_members.values().copied()).chain(self.join_deadline()).min()
    }

    /// When PreparingRebalance may end without another request.
    fn join_deadline(&self) -> Option<Instant> {
        match self.state {
            ClassicState::PreparingRebalance { deadline, not_before } => {
                Some(not_before.unwrap_or(deadline))
            }
            _ => None,
        }
    }

    fn phase(&self) -> Phase {
        (self.generation, discriminant(&self.state))
    }

    /// The group's record. `assignment` gives each member's assignment, from its id and its state.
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

    /// Replays the group's record, which makes it Stable or Empty. A member that is already in
    /// memory keeps what the record does not hold: its timers, and its other protocols.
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
            let member = known.remove(&id).unwrap_or_default();
            let protocol = stored.protocol.clone().unwrap_or_default();
            let protocols = if member.metadata(&protocol) == Some(&subscription) {
                member.protocols().clone()
            } else {
                vec![(protocol, subscription)]
            };
            if let Some(instance) = &profile.instance_id {
                self.static_members.insert(instance.clone(), id.clone());
            }
            let mut member = member.updated(profile, protocols);
            member.assignment = assignment;
            self.members.insert(id, member);
        }
        self.protocol = stored.protocol;
    }
}

impl Groups {
    /// Schedules a classic group after a JoinGroup or a LeaveGroup, which found it in the phase
    /// `before`. `session_deadline` is that of the member that has joined.
    ///
    /// Within one phase no other member's deadline comes forward, so the members need not be
    /// visited. An unused group has no deadlines, and must not keep an earlier wake-up.
    fn schedule_classic_wakeup(
        &mut self,
        id: &str,
        before: Phase,
        session_deadline: Option<Instant>,
    ) {
        let Some(group) = self.find_classic_group(id) else { return };
        if group.phase() != before || group.is_unused() {
            self.schedule_wakeup(id);
        } else if let Some(deadline) =
            group.join_deadline().into_iter().chain(session_deadline).min()
        {
            self.wake_by(id, deadline);
        }
    }
}
