//! ListGroups and DescribeGroups.

use bytes::Bytes;

use super::classic::ClassicState;
use super::embedded::CONSUMER;
use super::{Caller, Group, Groups};

pub(crate) struct Listing {
    pub(crate) id: String,
    /// The rebalance protocol: `classic` or `consumer`.
    pub(crate) kind: &'static str,
    pub(crate) state: &'static str,
    pub(crate) protocol_type: String,
}

pub(crate) struct Description {
    pub(crate) listing: Listing,
    /// Empty unless the group is stable, like the members' subscriptions.
    pub(crate) protocol: String,
    pub(crate) members: Vec<MemberDescription>,
}

pub(crate) struct MemberDescription {
    pub(crate) caller: Caller,
    pub(crate) client_id: String,
    pub(crate) client_host: String,
    pub(crate) subscription: Bytes,
    pub(crate) assignment: Bytes,
}

impl Groups {
    pub(crate) fn list(&self) -> Vec<Listing> {
        self.groups.values().map(Group::listing).collect()
    }

    /// `None` unless it is a classic group.
    pub(crate) fn describe(&self, id: &str) -> Option<Description> {
        let group = self.groups.get(id).filter(|group| group.consumer().is_none())?;
        let (listing, group) = (group.listing(), &group.classic);
        let is_stable = group.state == ClassicState::Stable;
        let members = group.members.iter().map(|(id, member)| MemberDescription {
            caller: Caller {
                member_id: id.clone(),
                instance_id: member.profile.instance_id.clone(),
            },
            client_id: member.profile.client_id.clone(),
            client_host: member.profile.client_host.clone(),
            subscription: if is_stable { group.subscription(member) } else { Bytes::new() },
            assignment: member.assignment.clone(),
        });
        let protocol = group.protocol.clone().filter(|_| is_stable).unwrap_or_default();
        Some(Description { listing, protocol, members: members.collect() })
    }
}

impl Group {
    /// As in [`Listing`].
    pub(super) fn kind_and_state(&self) -> (&'static str, &'static str) {
        if let Some(group) = self.consumer() {
            return ("consumer", group.state());
        }
        let state = match self.classic.state {
            ClassicState::Empty => "Empty",
            ClassicState::PreparingRebalance { .. } => "PreparingRebalance",
            ClassicState::CompletingRebalance => "CompletingRebalance",
            ClassicState::Stable => "Stable",
        };
        ("classic", state)
    }

    fn listing(&self) -> Listing {
        let (kind, state) = self.kind_and_state();
        let protocol_type = match self.consumer() {
            Some(_) => CONSUMER.to_owned(),
            None => self.classic.protocol_type.clone().unwrap_or_default(),
        };
        Listing { id: self.id().to_owned(), kind, state, protocol_type }
    }
}
