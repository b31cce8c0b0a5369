//! StreamsGroupDescribe, and the description of a topology's nodes that it can show.

use bytes::Bytes;

use super::{Report, StreamsGroup, StreamsMember, Tasks, Topology};
use crate::coordinator::group::{GroupError, Groups};

const MAX_NODES_BYTES: usize = 1 << 20;

pub(crate) struct StreamsDescription {
    pub(crate) state: &'static str,
    pub(crate) epoch: i32,
    pub(crate) target_epoch: i32,
    pub(crate) topology: Topology,
    /// Whether all topics of the topology were there and fitted, when a member last asked.
    pub(crate) is_validated: bool,
    /// In the encoding of StreamsGroupTopologyDescriptionUpdate.
    pub(crate) nodes: Option<Bytes>,
    pub(crate) members: Vec<StreamsMemberDescription>,
}

pub(crate) struct StreamsMemberDescription {
    pub(crate) id: String,
    pub(crate) profile: StreamsMember,
    pub(crate) epoch: i32,
    pub(crate) assigned: Tasks,
    pub(crate) target: Tasks,
    pub(crate) report: Report,
}

impl Groups {
    pub(crate) fn describe_streams_group(
        &self,
        id: &str,
    ) -> Result<StreamsDescription, GroupError> {
        let group = self.find_streams_group(id).ok_or(GroupError::GroupNotFound)?;
        let members = group.members.iter().map(|(id, member)| StreamsMemberDescription {
            id: id.clone(),
            profile: member.clone(),
            epoch: group.current_assignment(id).epoch,
            assigned: group.current_assignment(id).assigned.keys().cloned().collect(),
            target: group.target(id).clone(),
            report: group.reports.get(id).cloned().unwrap_or_default(),
        });
        Ok(StreamsDescription {
            state: group.state(),
            epoch: group.modern.epoch(),
            target_epoch: group.modern.target_epoch(),
            topology: group.topology.clone().ok_or(GroupError::GroupNotFound)?,
            is_validated: group.basis.validated_topology_epoch.is_some(),
            nodes: group.nodes.clone().and_then(Result::ok),
            members: members.collect(),
        })
    }

    /// A refusal for size is kept too, so that the members are not asked again.
    pub(crate) fn keep_topology_description(
        &mut self,
        id: &str,
        (member_id, topology_epoch): (&str, i32),
        nodes: Bytes,
    ) -> Result<(), GroupError> {
        let group = self.find_streams_group(id).ok_or(GroupError::GroupNotFound)?;
        group.members.get(member_id).ok_or(GroupError::UnknownMember)?;
        if group.topology.as_ref().map(Topology::epoch) != Some(topology_epoch) {
            return Err(GroupError::Invalid("The group's topology has another epoch."));
        }
        let too_large = GroupError::Invalid("The description is larger than 1 MiB.");
        let kept = if nodes.len() <= MAX_NODES_BYTES { Ok(nodes) } else { Err(too_large) };
        self.streams_group_mut(id).nodes.insert(kept).clone().map(drop)
    }
}

impl StreamsGroup {
    pub(crate) fn state(&self) -> &'static str {
        let target_epoch = self.modern.target_epoch();
        if self.members.is_empty() {
            "Empty"
        } else if self.basis.validated_topology_epoch.is_none() {
            "NotReady"
        } else if target_epoch < self.modern.epoch() {
            "Assigning"
        } else if self
            .members
            .keys()
            .all(|id| self.current_assignment(id).is_reconciled(target_epoch))
        {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    /// Everything that is stored or derived from it, to compare a live group with a loaded one.
    #[cfg(test)]
    pub(crate) fn durable(&self) -> impl PartialEq + std::fmt::Debug {
        let Self { basis, topology, members, current_assignments, owners, member_bytes, .. } = self;
        (self.modern.durable(), basis, topology, members, current_assignments, owners, member_bytes)
    }
}
