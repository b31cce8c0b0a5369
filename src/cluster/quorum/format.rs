//! Raft's state as it is stored and sent.
//!
//! Each openraft type has a *form*: a Protocol Buffers message of our own. An upgrade of openraft
//! therefore cannot change the stored format.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use openraft::type_config::alias::{
    EntryOf, LeaderIdOf, LogIdOf, SnapshotMetaOf, SnapshotOf, VoteOf,
};
use openraft::{EntryPayload, Membership, StoredMembership as AppliedMembership};
use prost::Message;

use super::{Types, Voter};
use crate::base::types::BrokerId;
use crate::cluster::metadata::Changes;
use crate::storage::store::damaged;

/// A value that converts to and from its form.
pub(super) trait Stored: Sized + Send + 'static {
    type Form: Message + Default;

    fn to_form(&self) -> Self::Form;

    fn from_form(form: Self::Form) -> io::Result<Self>;

    fn encode(&self) -> Vec<u8> {
        self.to_form().encode_to_vec()
    }

    fn decode(bytes: &[u8]) -> io::Result<Self> {
        Self::from_form(Self::Form::decode(bytes).map_err(damaged)?)
    }
}

pub(super) fn optional<T: Stored>(form: Option<T::Form>) -> io::Result<Option<T>> {
    form.map(T::from_form).transpose()
}

pub(super) fn required<T: Stored>(form: Option<T::Form>) -> io::Result<T> {
    T::from_form(form.ok_or_else(|| damaged("a Raft record lacks a field"))?)
}

impl Stored for u64 {
    type Form = Self;

    fn to_form(&self) -> Self {
        *self
    }

    fn from_form(form: Self) -> io::Result<Self> {
        Ok(form)
    }
}

#[derive(Message)]
pub(super) struct LogIdForm {
    #[prost(uint64, tag = "1")]
    term: u64,
    #[prost(uint64, tag = "2")]
    leader: u64,
    #[prost(uint64, tag = "3")]
    index: u64,
}

impl Stored for LogIdOf<Types> {
    type Form = LogIdForm;

    fn to_form(&self) -> LogIdForm {
        LogIdForm { term: self.leader_id.term, leader: self.leader_id.node_id, index: self.index }
    }

    fn from_form(LogIdForm { term, leader, index }: LogIdForm) -> io::Result<Self> {
        Ok(Self::new(LeaderIdOf::<Types> { term, node_id: leader }, index))
    }
}

#[derive(Message)]
pub(super) struct VoteForm {
    #[prost(uint64, tag = "1")]
    term: u64,
    #[prost(uint64, tag = "2")]
    candidate: u64,
    #[prost(bool, tag = "3")]
    committed: bool,
}

impl Stored for VoteOf<Types> {
    type Form = VoteForm;

    fn to_form(&self) -> VoteForm {
        VoteForm {
            term: self.leader_id.term,
            candidate: self.leader_id.node_id,
            committed: self.committed,
        }
    }

    fn from_form(VoteForm { term, candidate, committed }: VoteForm) -> io::Result<Self> {
        Ok(if committed {
            Self::new_committed(term, candidate)
        } else {
            Self::new(term, candidate)
        })
    }
}

#[derive(Message)]
pub(super) struct MembershipForm {
    /// One set of voters, or two during a change.
    #[prost(message, repeated, tag = "1")]
    voter_sets: Vec<VoterSetForm>,
    /// Voters and learners, by Raft id.
    #[prost(btree_map = "uint64, message", tag = "2")]
    members: BTreeMap<u64, MemberForm>,
}

#[derive(Message)]
struct VoterSetForm {
    #[prost(uint64, repeated, tag = "1")]
    ids: Vec<u64>,
}

#[derive(PartialEq, Message)]
struct MemberForm {
    #[prost(int32, tag = "1")]
    node_id: i32,
    /// `HOST:PORT`.
    #[prost(string, tag = "2")]
    address: String,
}

impl Stored for Membership<u64, Voter> {
    type Form = MembershipForm;

    fn to_form(&self) -> MembershipForm {
        let sets = self
            .get_joint_config()
            .iter()
            .map(|set| VoterSetForm { ids: set.iter().copied().collect() });
        let members = self.nodes().map(|(&id, voter)| {
            (id, MemberForm { node_id: voter.node.0, address: voter.announced.to_string() })
        });
        MembershipForm { voter_sets: sets.collect(), members: members.collect() }
    }

    fn from_form(form: MembershipForm) -> io::Result<Self> {
        if form.voter_sets.is_empty() {
            return Ok(Self::default());
        }
        let sets = form.voter_sets.into_iter().map(|set| BTreeSet::from_iter(set.ids));
        let members = form.members.into_iter().map(|(id, member)| {
            (
                id,
                Voter {
                    node: BrokerId(member.node_id),
                    announced: member.address.parse().unwrap_or_default(),
                },
            )
        });
        Self::new(sets.collect(), BTreeMap::from_iter(members)).map_err(damaged)
    }
}

/// An entry with neither changes nor a membership opens a leader's term.
#[derive(Message)]
pub(super) struct EntryForm {
    #[prost(message, optional, tag = "1")]
    id: Option<LogIdForm>,
    #[prost(message, optional, tag = "2")]
    changes: Option<Changes>,
    #[prost(message, optional, tag = "3")]
    membership: Option<MembershipForm>,
}

impl Stored for EntryOf<Types> {
    type Form = EntryForm;

    fn to_form(&self) -> EntryForm {
        let (changes, membership) = match &self.payload {
            EntryPayload::Blank => (None, None),
            EntryPayload::Normal(changes) => (Some(changes.clone()), None),
            EntryPayload::Membership(membership) => (None, Some(membership.to_form())),
        };
        EntryForm { id: Some(self.log_id.to_form()), changes, membership }
    }

    fn from_form(form: EntryForm) -> io::Result<Self> {
        let payload = match (form.changes, form.membership) {
            (Some(changes), _) => EntryPayload::Normal(changes),
            (None, Some(membership)) => EntryPayload::Membership(Stored::from_form(membership)?),
            (None, None) => EntryPayload::Blank,
        };
        Ok(Self { log_id: required(form.id)?, payload })
    }
}

#[derive(Message)]
pub(super) struct SnapshotForm {
    #[prost(message, optional, tag = "1")]
    last_applied: Option<LogIdForm>,
    #[prost(message, optional, tag = "2")]
    membership_id: Option<LogIdForm>,
    #[prost(message, optional, tag = "3")]
    membership: Option<MembershipForm>,
    /// The records that build the image from nothing.
    #[prost(message, required, tag = "4")]
    image: Changes,
}

impl Stored for SnapshotOf<Types, Changes> {
    type Form = SnapshotForm;

    fn to_form(&self) -> SnapshotForm {
        let membership = &self.meta.last_membership;
        SnapshotForm {
            last_applied: self.meta.last_log_id.as_ref().map(Stored::to_form),
            membership_id: membership.log_id().as_ref().map(Stored::to_form),
            membership: Some(membership.membership().to_form()),
            image: self.snapshot.clone(),
        }
    }

    fn from_form(form: SnapshotForm) -> io::Result<Self> {
        let meta = SnapshotMetaOf::<Types> {
            last_log_id: optional(form.last_applied)?,
            last_membership: AppliedMembership::new(
                optional(form.membership_id)?,
                required(form.membership)?,
            ),
        };
        Ok(Self { meta, snapshot: form.image })
    }
}
