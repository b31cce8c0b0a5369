//! Share groups as ShareGroupDescribe, ListGroups and the metrics show them.

use super::{ShareAssignment, ShareGroup, ShareGroups, ShareMember};
use crate::coordinator::group::{GroupError, GroupListing, GroupSummary, Groups};

/// Both the group's type and its protocol type.
const SHARE: &str = "share";

pub(crate) struct ShareDescription {
    pub(crate) state: &'static str,
    pub(crate) epoch: i32,
    pub(crate) target_epoch: i32,
    /// Each with its member id.
    pub(crate) members: Vec<(String, ShareMember, ShareAssignment)>,
}

impl Groups {
    pub(crate) fn describe_share_group(&self, id: &str) -> Result<ShareDescription, GroupError> {
        let group = self.find_share_group(id)?;
        let members = group.members.iter();
        Ok(ShareDescription {
            state: group.state(),
            epoch: group.modern.epoch(),
            target_epoch: group.modern.target_epoch(),
            members: members
                .map(|(id, member)| (id.clone(), member.clone(), group.assignment(id).clone()))
                .collect(),
        })
    }
}

impl ShareGroups {
    pub(in crate::coordinator::group) fn listings(&self) -> impl Iterator<Item = GroupListing> {
        self.groups.iter().map(|(id, group)| GroupListing {
            id: id.clone(),
            kind: SHARE,
            state: group.state(),
            protocol_type: SHARE.to_owned(),
        })
    }

    /// These name no topics, because a share group has no committed offsets to measure lag from.
    pub(in crate::coordinator::group) fn summaries(&self) -> impl Iterator<Item = GroupSummary> {
        self.groups.iter().map(|(id, group)| GroupSummary {
            id: id.clone(),
            protocol: SHARE,
            state: group.state(),
            members: group.members.len(),
            epoch: group.modern.epoch(),
            topics: Default::default(),
            offsets: Vec::new(),
        })
    }
}

impl ShareGroup {
    fn state(&self) -> &'static str {
        if self.members.is_empty() { "Empty" } else { "Stable" }
    }
}
