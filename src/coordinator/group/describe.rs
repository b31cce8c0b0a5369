//! ListGroups and DescribeGroups.

use bytes::Bytes;

use super::classic::ClassicState;
use super::embedded::CONSUMER;
use super::{Group, GroupKind, Groups, MemberIdentity};

pub(crate) struct GroupListing {
    pub(crate) id: String,
    /// The rebalance protocol: `classic`, `consumer`, `share` or `streams`.
    pub(crate) kind: &'static str,
    pub(crate) state: &'static str,
    pub(crate) protocol_type: String,
}

pub(crate) struct Description {
    pub(crate) listing: GroupListing,
    /// Empty unless the group is Stable. So are the members' subscriptions.
    pub(crate) protocol: String,
    pub(crate) members: Vec<MemberDescription>,
}

pub(crate) struct MemberDescription {
    pub(crate) caller: MemberIdentity,
    pub(crate) client_id: String,
    pub(crate) client_host: String,
    pub(crate) subscription: Bytes,
    pub(crate) assignment: Bytes,
}

impl Groups {
    pub(crate) fn list(&self) -> Vec<GroupListing> {
        self.groups.values().map(Group::listing).chain(self.share.listings()).collect()
    }

    /// `None` unless the group exists and is a classic one.
    pub(crate) fn describe(&self, id: &str) -> Option<Description> {
        let group = self.find_classic_group(id)?;
        let listing = self.groups[id].listing();
        let is_stable = group.state == ClassicState::Stable;
        let members = group.members.iter().map(|(id, member)| MemberDescription {
            caller: MemberIdentity {
                member_id: id.clone(),
                instance_id: member.profile.instance_id.clone(),
            },
            client_id: member.profile.client_id.clone(),
            client_host: member.profile.client_host.clone(),
            subscription: if is_stable { group.subscription(member) } else { Bytes::new() },
            assignment: member.assignment.clone(),
        });
        let protocol =
            if is_stable { group.protocol.clone().unwrap_or_default() } else { String::new() };
        Some(Description { listing, protocol, members: members.collect() })
    }
}

impl Group {
    /// Kafka's names for the group's type and its state.
    pub(super) fn kind_and_state(&self) -> (&'static str, &'static str) {
        match &self.kind {
            GroupKind::Classic(group) => ("classic", group.state.name()),
            GroupKind::Consumer(group) => ("consumer", group.state()),
            GroupKind::Streams(group) => ("streams", group.state()),
        }
    }

    fn listing(&self) -> GroupListing {
        let (kind, state) = self.kind_and_state();
        let protocol_type = match &self.kind {
            GroupKind::Classic(group) => group.protocol_type.clone().unwrap_or_default(),
            GroupKind::Consumer(_) => CONSUMER.to_owned(),
            GroupKind::Streams(_) => kind.to_owned(),
        };
        GroupListing { id: self.id.clone(), kind, state, protocol_type }
    }
}
