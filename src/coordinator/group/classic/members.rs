//! The members of a classic group, with the totals that a JoinGroup needs about all of them.
//!
//! Invariant: the totals always match the members. So one join takes logarithmic time, and does not
//! visit the other members.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use bytes::Bytes;
use tokio::time::Instant;

use super::{Joined, Profile, Protocols, Synced};
use crate::coordinator::group::counts::Counts;
use crate::coordinator::group::{GroupError, Responder, Step};

/// For reading, this is a map by member id.
#[derive(Default)]
pub(crate) struct Members {
    by_id: BTreeMap<String, Member>,
    /// How many members support each protocol.
    protocols: Counts<String>,
    /// The sum of every member's [`metadata_bytes`].
    metadata_bytes: usize,
    /// How many members have a JoinGroup waiting.
    awaiting_join: usize,
}

/// The fields that [`Members`] counts are private, so that they cannot change without its knowing.
#[derive(Default)]
pub(crate) struct Member {
    pub(crate) profile: Profile,
    protocols: Protocols,
    pub(crate) assignment: Bytes,
    pub(crate) session_deadline: Option<Instant>,
    /// Set from the end of PreparingRebalance until the member sends SyncGroup.
    pub(crate) sync_deadline: Option<Instant>,
    /// The member's JoinGroup, while it waits for the other members.
    awaiting_join: Option<Responder<Joined>>,
    /// The member's SyncGroup, while it waits for the leader's.
    pub(crate) awaiting_sync: Option<Responder<Synced>>,
}

impl Member {
    pub(crate) fn new(profile: Profile, protocols: Protocols, assignment: Bytes) -> Self {
        Self { profile, protocols, assignment, ..Self::default() }
    }

    /// This member, with what it has said about itself in another JoinGroup.
    pub(super) fn updated(self, profile: Profile, protocols: Protocols) -> Self {
        Self { profile, protocols, ..self }
    }

    pub(crate) fn protocols(&self) -> &Protocols {
        &self.protocols
    }

    /// Whether the member has joined the rebalance that is under way.
    pub(super) fn is_awaiting_join(&self) -> bool {
        self.awaiting_join.is_some()
    }

    pub(crate) fn renew_session(&mut self, now: Instant) {
        self.session_deadline = Some(now + self.profile.session_timeout);
    }

    /// When the member is removed, unless it is heard from. A member that waits for a reply cannot
    /// send heartbeats, so it has no deadline.
    pub(crate) fn deadline(&self) -> Option<Instant> {
        if self.awaiting_join.is_some() || self.awaiting_sync.is_some() {
            return None;
        }
        self.session_deadline.into_iter().chain(self.sync_deadline).min()
    }

    pub(crate) fn metadata(&self, protocol: &str) -> Option<&Bytes> {
        self.protocols.iter().find(|(name, _)| name == protocol).map(|(_, metadata)| metadata)
    }

    /// Answers the member's waiting JoinGroup or SyncGroup with `error`.
    fn fail_waiting_requests(&mut self, step: &mut Step, error: &GroupError) {
        if let Some(responder) = self.awaiting_join.take() {
            step.reply(responder, Err(error.clone()));
        }
        if let Some(responder) = self.awaiting_sync.take() {
            step.reply(responder, Err(error.clone()));
        }
    }
}

pub(crate) fn metadata_bytes(protocols: &Protocols) -> usize {
    protocols.iter().map(|(name, metadata)| name.len() + metadata.len()).sum()
}

/// A client may list one protocol twice, and must still count only once for it.
pub(crate) fn protocol_names(protocols: &Protocols) -> BTreeSet<&String> {
    protocols.iter().map(|(name, _)| name).collect()
}

impl Deref for Members {
    type Target = BTreeMap<String, Member>;

    fn deref(&self) -> &Self::Target {
        &self.by_id
    }
}

impl FromIterator<(String, Member)> for Members {
    fn from_iter<I: IntoIterator<Item = (String, Member)>>(all: I) -> Self {
        let mut members = Self::default();
        for (id, member) in all {
            members.insert(id, member);
        }
        members
    }
}

impl Members {
    pub(super) fn insert(&mut self, id: String, member: Member) {
        self.remove(&id);
        for name in protocol_names(&member.protocols) {
            self.protocols.add(name);
        }
        self.metadata_bytes += metadata_bytes(&member.protocols);
        self.awaiting_join += usize::from(member.is_awaiting_join());
        self.by_id.insert(id, member);
    }

    pub(super) fn remove(&mut self, id: &str) -> Option<Member> {
        let member = self.by_id.remove(id)?;
        for name in protocol_names(&member.protocols) {
            self.protocols.subtract(name);
        }
        self.metadata_bytes -= metadata_bytes(&member.protocols);
        self.awaiting_join -= usize::from(member.is_awaiting_join());
        Some(member)
    }

    /// Removes a member, and answers its waiting JoinGroup or SyncGroup with `error`.
    pub(super) fn evict(
        &mut self,
        step: &mut Step,
        id: &str,
        error: &GroupError,
    ) -> Option<Member> {
        let mut member = self.remove(id)?;
        member.fail_waiting_requests(step, error);
        Some(member)
    }

    pub(super) fn get_mut(&mut self, id: &str) -> Option<&mut Member> {
        self.by_id.get_mut(id)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = (&String, &mut Member)> {
        self.by_id.iter_mut()
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut Member> {
        self.by_id.values_mut()
    }

    /// Has a member's JoinGroup wait for the rebalance. Returns the earlier one that it replaces.
    pub(super) fn await_join(
        &mut self,
        id: &str,
        responder: Responder<Joined>,
    ) -> Option<Responder<Joined>> {
        let earlier = self.by_id.get_mut(id)?.awaiting_join.replace(responder);
        self.awaiting_join += usize::from(earlier.is_none());
        earlier
    }

    /// Takes every waiting JoinGroup, with its member's id. The sessions of those members run again
    /// from `now`.
    pub(super) fn take_joins(&mut self, now: Instant) -> Vec<(String, Responder<Joined>)> {
        let mut waiting = Vec::new();
        for (id, member) in &mut self.by_id {
            if let Some(responder) = member.awaiting_join.take() {
                member.renew_session(now);
                waiting.push((id.clone(), responder));
            }
        }
        self.awaiting_join = 0;
        waiting
    }

    /// Answers every waiting JoinGroup and SyncGroup with `error`.
    pub(crate) fn fail_waiting_requests(&mut self, step: &mut Step, error: &GroupError) {
        for member in self.by_id.values_mut() {
            member.fail_waiting_requests(step, error);
        }
        self.awaiting_join = 0;
    }

    pub(super) fn have_all_joined(&self) -> bool {
        self.awaiting_join == self.len()
    }

    pub(super) fn all_support(&self, protocol: &str) -> bool {
        self.protocols.of(protocol) == self.len()
    }

    pub(super) fn metadata_bytes(&self) -> usize {
        self.metadata_bytes
    }

    /// Compares the totals with a count from scratch.
    #[cfg(test)]
    pub(crate) fn check_totals(&self) {
        for (name, _) in self.values().flat_map(Member::protocols) {
            let supporters = self.values().filter(|member| member.metadata(name).is_some());
            assert_eq!(self.protocols.of(name), supporters.count());
        }
        let bytes = self.values().map(|member| metadata_bytes(&member.protocols));
        assert_eq!(self.metadata_bytes, bytes.sum::<usize>());
        assert_eq!(self.awaiting_join, self.values().filter(|it| it.is_awaiting_join()).count());
    }
}
