//! A group of Kafka Streams threads, whose tasks the coordinator assigns (KIP-1071).
//!
//! It works like a group under the consumer protocol, with two differences. The members share one
//! `topology` in place of subscriptions, and from it follow the topics that must exist and the
//! number of tasks (`layout`). And a task can have several owners: one member runs it, and others
//! keep standby copies of its state (`assign`, `reconcile`).
//!
//! Invariant: a task is active on one member at most, and no process has it twice, since the threads
//! of a process share one state directory.

mod assign;
mod describe;
mod endpoints;
mod fencing;
mod heartbeat;
mod layout;
mod membership;
mod reconcile;
mod topology;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::modern::{CurrentAssignment, GroupEpoch, ModernGroup, put_or_remove};
use super::record::Record;
use super::{GroupError, GroupKind, Groups, Step};
use crate::config::AssignmentSettings;
pub(crate) use describe::{StreamsDescription, StreamsMemberDescription};
pub(crate) use endpoints::EndpointPartitions;
pub(crate) use heartbeat::{StatusCode, StreamsHeartbeat, StreamsHeartbeatResult};
use layout::Layout;
pub(crate) use topology::Topology;

/// One partition's worth of a subtopology, as one member has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Task {
    pub(crate) role: TaskRole,
    pub(crate) id: TaskId,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TaskId {
    pub(crate) subtopology: Arc<str>,
    pub(crate) partition: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TaskRole {
    Active,
    Standby,
    /// The protocol has this role, but the sticky assignor never gives it out.
    Warmup,
}

pub(crate) type Tasks = BTreeSet<Task>;
/// For each task, the sum of its changelogs' offsets.
pub(crate) type TaskOffsets = BTreeMap<TaskId, i64>;

#[derive(Default)]
pub(crate) struct StreamsGroup {
    pub(crate) modern: ModernGroup<Tasks>,
    /// What the group epoch stands for, beyond the members and the topics.
    basis: EpochBasis,
    topology: Option<Topology>,
    /// By member id.
    pub(crate) members: BTreeMap<String, StreamsMember>,
    /// By member id.
    current_assignments: BTreeMap<String, CurrentAssignment<Task>>,
    /// Each task of each current assignment, with the member id.
    owners: BTreeSet<(Task, String)>,
    /// The sum of [`StreamsMember::bytes`].
    member_bytes: usize,

    // The rest is not stored.
    /// As of the group's checked fingerprint.
    layout: Option<Arc<Layout>>,
    /// By member id.
    reports: BTreeMap<String, Report>,
    /// A group that was empty assigns nothing until then, so that more members can join.
    delayed_until: Option<Instant>,
    /// The topology's nodes, as a member has sent them (KIP-1331). A new coordinator asks again.
    nodes: Option<Result<Bytes, GroupError>>,
    /// The member that has asked all others to stop.
    shutdown_requester: Option<String>,
    /// Changes whenever the partitions behind the members' endpoints do.
    endpoints_epoch: i32,
}

/// One record of a Streams group: the new value of one key. `None` is a tombstone. The string is a
/// member id.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StreamsChange {
    Epoch(Option<(GroupEpoch, EpochBasis)>),
    TargetEpoch(Option<i32>),
    Topology(Option<Topology>),
    Member(String, Option<StreamsMember>),
    Target(String, Option<Tasks>),
    CurrentAssignment(String, Option<CurrentAssignment<Task>>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct EpochBasis {
    /// The topology's epoch, if all its topics were there and fitted.
    pub(crate) validated_topology_epoch: Option<i32>,
    pub(crate) settings: AssignmentSettings,
}

/// What a member says about itself in its heartbeats.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StreamsMember {
    pub(crate) instance_id: Option<String>,
    pub(crate) rack: Option<String>,
    pub(crate) client_id: String,
    pub(crate) client_host: String,
    pub(crate) rebalance_timeout: Duration,
    pub(crate) topology_epoch: i32,
    pub(crate) process_id: String,
    /// Where the application serves interactive queries.
    pub(crate) endpoint: Option<(String, u16)>,
    pub(crate) tags: BTreeMap<String, String>,
}

/// How much state a member has on its disk.
#[derive(Clone, Default)]
pub(crate) struct Report {
    pub(crate) offsets: TaskOffsets,
    pub(crate) end_offsets: TaskOffsets,
}

impl TaskId {
    fn in_role(&self, role: TaskRole) -> Task {
        Task { role, id: self.clone() }
    }
}

/// The partitions of the tasks in one role, by subtopology. `tasks` must be sorted.
pub(crate) fn by_subtopology<'a>(
    tasks: impl IntoIterator<Item = &'a Task>,
    role: TaskRole,
) -> BTreeMap<&'a str, Vec<i32>> {
    let mut partitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for Task { id, .. } in tasks.into_iter().filter(|task| task.role == role) {
        partitions.entry(&*id.subtopology).or_default().push(id.partition);
    }
    partitions
}

impl StreamsMember {
    /// About what it takes in memory.
    fn bytes(&self, member_id: &str) -> usize {
        let texts = [&self.client_id, &self.process_id].into_iter();
        let texts = texts.chain(&self.instance_id).chain(&self.rack);
        let texts = texts.chain(self.endpoint.as_ref().map(|(host, _)| host));
        let texts = texts.chain(self.tags.keys()).chain(self.tags.values());
        size_of::<Self>()
            + member_id.len()
            + texts.map(|text| size_of::<String>() + text.len()).sum::<usize>()
    }
}

impl StreamsGroup {
    pub(crate) fn apply(&mut self, change: StreamsChange) {
        match change {
            StreamsChange::Epoch(value) => {
                let (epoch, basis) = value.unzip();
                self.modern.apply_epoch(epoch);
                self.basis = basis.unwrap_or_default();
            }
            StreamsChange::TargetEpoch(epoch) => self.modern.apply_target_epoch(epoch),
            StreamsChange::Topology(topology) => self.topology = topology,
            StreamsChange::Target(id, target) => self.modern.apply_target(id, target),
            StreamsChange::Member(id, member) => self.apply_member(id, member),
            StreamsChange::CurrentAssignment(id, current) => {
                let new = Vec::from_iter(current.iter().flat_map(CurrentAssignment::owned));
                let old = put_or_remove(&mut self.current_assignments, id.clone(), current);
                for task in old.iter().flat_map(CurrentAssignment::owned) {
                    self.owners.remove(&(task, id.clone()));
                }
                self.owners.extend(new.into_iter().map(|task| (task, id.clone())));
            }
        }
    }

    fn apply_member(&mut self, id: String, member: Option<StreamsMember>) {
        match &member {
            Some(member) => self.member_bytes += member.bytes(&id),
            None => {
                self.modern.timers.remove(&id);
                self.reports.remove(&id);
            }
        }
        if let Some(old) = put_or_remove(&mut self.members, id.clone(), member) {
            self.member_bytes -= old.bytes(&id);
        }
    }

    /// Whether none of the group's record keys has a value.
    pub(crate) fn is_blank(&self) -> bool {
        self.modern.is_blank()
            && self.topology.is_none()
            && self.members.is_empty()
            && self.current_assignments.is_empty()
    }

    /// A tombstone for every key. The epoch goes last.
    pub(crate) fn tombstones(&self) -> impl Iterator<Item = StreamsChange> {
        use StreamsChange::*;
        let current = self.current_assignments.keys().map(|id| CurrentAssignment(id.clone(), None));
        current
            .chain(self.modern.targets().keys().map(|id| Target(id.clone(), None)))
            .chain(self.members.keys().map(|id| Member(id.clone(), None)))
            .chain([TargetEpoch(None), Topology(None), Epoch(None)])
    }

    /// The topics that the members read.
    pub(crate) fn subscribed_topics(&self) -> BTreeSet<String> {
        let topology = self.topology.iter().filter(|_| !self.members.is_empty());
        let parts = topology.flat_map(Topology::subtopologies);
        parts.flat_map(topology::inputs).map(str::to_owned).collect()
    }

    fn target(&self, member_id: &str) -> &Tasks {
        static NONE: Tasks = Tasks::new();
        self.modern.targets().get(member_id).unwrap_or(&NONE)
    }

    fn current_assignment(&self, member_id: &str) -> &CurrentAssignment<Task> {
        static NEW: CurrentAssignment<Task> = CurrentAssignment::NEW;
        self.current_assignments.get(member_id).unwrap_or(&NEW)
    }
}

impl Groups {
    pub(super) fn find_streams_group(&self, id: &str) -> Option<&StreamsGroup> {
        match &self.groups.get(id)?.kind {
            GroupKind::Streams(group) => Some(group),
            GroupKind::Classic(_) | GroupKind::Consumer(_) => None,
        }
    }

    /// A Streams group that this step has already found or created.
    fn streams_group(&self, id: &str) -> &StreamsGroup {
        self.find_streams_group(id).expect("the step has checked that the group exists")
    }

    fn streams_group_mut(&mut self, id: &str) -> &mut StreamsGroup {
        match self.groups.get_mut(id).map(|group| &mut group.kind) {
            Some(GroupKind::Streams(group)) => group,
            _ => unreachable!("the step has checked that the group exists"),
        }
    }

    /// Deletes the Streams group with this id, if there is one. Its offsets stay.
    pub(super) fn end_streams_group(&mut self, step: &mut Step, id: &str) {
        if let Some(group) = self.find_streams_group(id) {
            self.write_streams(step, id, Vec::from_iter(group.tombstones()));
        }
    }

    /// Makes records of the changes and applies them, so that the rest of the step sees them.
    fn write_streams(
        &mut self,
        step: &mut Step,
        id: &str,
        changes: impl IntoIterator<Item = StreamsChange>,
    ) {
        let record = |change| Record::Streams { group: id.to_owned(), change };
        step.records.extend(changes.into_iter().map(record));
        step.apply_to(self);
    }
}
