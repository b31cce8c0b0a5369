//! StreamsGroupHeartbeat: the one request with which a member joins, rebalances and leaves.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::streams_group_heartbeat_request::TopicInfo;

use super::{
    EndpointPartitions, Layout, StreamsChange, StreamsGroup, StreamsMember, TaskOffsets, Tasks,
    Topology,
};
use crate::coordinator::group::modern::{JOIN_EPOCH, STATIC_LEAVE_EPOCH};
use crate::coordinator::group::{GroupError, Groups, MAX_METADATA_BYTES, MemberIdentity, Step};

/// A StreamsGroupHeartbeat request. From `rack` on, `None` means unchanged since the member's last
/// heartbeat.
pub(crate) struct StreamsHeartbeat {
    pub(crate) group: String,
    pub(crate) caller: MemberIdentity,
    /// 0 to join, -1 to leave, and -2 for a static member that means to come back.
    pub(crate) epoch: i32,
    pub(crate) client_id: String,
    pub(crate) client_host: String,
    /// Asks every member to stop.
    pub(crate) wants_shutdown: bool,
    /// Of the last reply that the member has had.
    pub(crate) endpoints_epoch: i32,
    pub(crate) rack: Option<String>,
    pub(crate) rebalance_timeout: Option<Duration>,
    /// Present exactly in a join.
    pub(crate) topology: Option<Topology>,
    pub(crate) owned: Option<Tasks>,
    pub(crate) process_id: Option<String>,
    pub(crate) endpoint: Option<(String, u16)>,
    pub(crate) tags: Option<BTreeMap<String, String>>,
    pub(crate) offsets: Option<TaskOffsets>,
    pub(crate) end_offsets: Option<TaskOffsets>,
}

#[derive(Default)]
pub(crate) struct StreamsHeartbeatResult {
    pub(crate) epoch: i32,
    pub(crate) heartbeat_interval: Duration,
    /// `None` if the member already knows its assignment.
    pub(crate) assignment: Option<Tasks>,
    /// Each with a text for the application's log.
    pub(crate) statuses: Vec<(StatusCode, String)>,
    pub(crate) endpoints_epoch: i32,
    /// `None` if the member already knows them.
    pub(crate) endpoints: Option<Vec<EndpointPartitions>>,
    /// Asks the member for a description of its topology's nodes.
    pub(crate) wants_nodes: bool,
    /// The internal topics that the caller must have created.
    pub(crate) missing_topics: Vec<TopicInfo>,
}

/// What a member is told about the group, with Kafka's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StatusCode {
    StaleTopology = 0,
    MissingSourceTopics = 1,
    IncorrectlyPartitionedTopics = 2,
    MissingInternalTopics = 3,
    ShutdownApplication = 4,
    AssignmentDelayed = 5,
    MissingClientTags = 6,
}

impl StreamsHeartbeat {
    /// The member as it is after this heartbeat. Takes the fields out of the request.
    fn update(&mut self, old: StreamsMember) -> StreamsMember {
        StreamsMember {
            instance_id: self.caller.instance_id.clone().or(old.instance_id),
            rack: self.rack.take().or(old.rack),
            client_id: std::mem::take(&mut self.client_id),
            client_host: std::mem::take(&mut self.client_host),
            rebalance_timeout: self.rebalance_timeout.unwrap_or(old.rebalance_timeout),
            topology_epoch: self.topology.as_ref().map_or(old.topology_epoch, Topology::epoch),
            process_id: self.process_id.take().unwrap_or(old.process_id),
            endpoint: self.endpoint.take().or(old.endpoint.filter(|_| self.epoch != JOIN_EPOCH)),
            tags: self.tags.take().unwrap_or(old.tags),
        }
    }
}

impl Groups {
    pub(crate) fn streams_heartbeat(
        &mut self,
        step: &mut Step,
        mut request: StreamsHeartbeat,
    ) -> Result<StreamsHeartbeatResult, GroupError> {
        if request.epoch < JOIN_EPOCH {
            return self.leave_streams_group(step, request);
        }
        let id = &request.group.clone();
        let member_id = &request.caller.member_id.clone();
        let is_join = request.epoch == JOIN_EPOCH;
        let fingerprint = self.fingerprint.of(&step.image);

        // Check everything first. A join that would create the group is checked against a blank one.
        let blank = StreamsGroup::default();
        let group = match self.find_streams_group(id) {
            Some(group) => group,
            None if is_join => self.check_streams_creation(id).map(|()| &blank)?,
            None => return Err(GroupError::GroupNotFound),
        };
        let (is_new, was_empty) = (!group.modern.has_epoch(), group.members.is_empty());
        let former_id = group.identify(&request)?;
        let former = former_id.as_ref().map(|former_id| &group.members[former_id]);
        let has_missed_reply = request.epoch != group.current_assignment(member_id).epoch;
        let member = request.update(former.cloned().unwrap_or_default());
        let has_moved = member.endpoint.as_ref() != former.and_then(|it| it.endpoint.as_ref());
        if (former.is_none() && group.members.len() >= self.config.streams.max_members)
            || (former != Some(&member)
                && group.member_bytes + member.bytes(member_id) > MAX_METADATA_BYTES)
        {
            return Err(GroupError::GroupFull);
        }
        let topology = group.choose_topology(request.topology.take())?;
        let layout =
            group.layout.clone().filter(|_| group.modern.checked_fingerprint == Some(fingerprint));
        let layout = layout.unwrap_or_else(|| Arc::new(Layout::new(&topology, &step.image)));
        if request.owned.iter().flatten().any(|task| layout.lacks(&task.id)) {
            return Err(GroupError::Invalid(
                "The topology does not have one of the member's tasks.",
            ));
        }

        // Nothing fails from here on.
        if is_new {
            self.create_streams_group(step, id, topology.clone());
        }
        let has_endpoint = member.endpoint.is_some();
        let needs_target =
            self.put_streams_member(step, id, (former_id.as_deref(), member_id), member);
        self.update_streams_epoch(step, id, (&topology, &layout), needs_target);
        let settings = step.image.group_settings.get(id);
        let interval = self.config.streams.heartbeat_interval.of(settings);
        let initial_delay = self.config.streams.initial_delay(settings);
        let group = self.streams_group_mut(id);
        group.note(&mut request, &layout);
        if was_empty {
            group.delayed_until = Some(step.now + initial_delay);
        }
        let delay = group.delayed_until.map(|until| until - step.now).filter(|it| !it.is_zero());
        if delay.is_none() {
            self.update_streams_target(step, id, &layout);
        }
        let has_changed = self.reconcile_tasks(step, id, member_id, request.owned.as_ref());

        let group = self.streams_group_mut(id);
        let endpoints_changed = has_moved || (has_changed && has_endpoint);
        if endpoints_changed && !is_new {
            group.endpoints_epoch = group.endpoints_epoch.wrapping_add(1);
        }
        let lacks_endpoints = endpoints_changed || request.endpoints_epoch != group.endpoints_epoch;
        let current = group.current_assignment(member_id);
        Ok(StreamsHeartbeatResult {
            epoch: current.epoch,
            // The member need not wait for a whole interval to hear of its first tasks.
            heartbeat_interval: delay
                .map_or(interval, |delay| interval.min(delay + Duration::from_millis(1))),
            assignment: (is_join || has_changed || has_missed_reply)
                .then(|| current.assigned.keys().cloned().collect()),
            statuses: group.statuses(member_id, (&topology, &layout), delay.is_some()),
            endpoints_epoch: group.endpoints_epoch,
            endpoints: lacks_endpoints.then(|| group.endpoint_partitions(&topology, &step.image)),
            wants_nodes: group.nodes.is_none()
                && group.members[member_id].topology_epoch == topology.epoch(),
            missing_topics: match &*layout {
                Layout::Incomplete(topics) => topics.clone(),
                Layout::Ready(_) | Layout::Unusable(..) => Vec::new(),
            },
        })
    }

    fn leave_streams_group(
        &mut self,
        step: &mut Step,
        request: StreamsHeartbeat,
    ) -> Result<StreamsHeartbeatResult, GroupError> {
        let StreamsHeartbeat { group: id, caller, epoch, wants_shutdown, .. } = request;
        self.find_streams_group(&id).ok_or(GroupError::GroupNotFound)?.check_member(&caller)?;
        let member_id = caller.member_id;
        let group = self.streams_group_mut(&id);
        if wants_shutdown {
            group.shutdown_requester.get_or_insert_with(|| member_id.clone());
        }
        if epoch == STATIC_LEAVE_EPOCH {
            group.modern.timers.stop_rebalance(&member_id);
            let away = group.current_assignment(&member_id).after_static_leave();
            self.write_streams(
                step,
                &id,
                [StreamsChange::CurrentAssignment(member_id, Some(away))],
            );
        } else {
            self.remove_streams_member(step, &id, &member_id);
        }
        Ok(StreamsHeartbeatResult { epoch, ..Default::default() })
    }
}

impl StreamsGroup {
    /// The first member brings the group's topology. As in Kafka, it cannot be replaced.
    fn choose_topology(&self, offered: Option<Topology>) -> Result<Topology, GroupError> {
        match (&self.topology, offered) {
            (Some(own), Some(offered)) if offered.epoch() >= own.epoch() && offered != *own => {
                Err(GroupError::Invalid(
                    "The group has another topology. Use a new application.id, or delete the group.",
                ))
            }
            (own, offered) => own.clone().or(offered).ok_or(GroupError::GroupNotFound),
        }
    }

    /// Keeps what a heartbeat says and no record stores.
    fn note(&mut self, request: &mut StreamsHeartbeat, layout: &Layout) {
        let member_id = &request.caller.member_id;
        if request.wants_shutdown {
            self.shutdown_requester.get_or_insert_with(|| member_id.clone());
        }
        // Only the topology's own tasks are kept, so that their number has its bound.
        let known = |mut offsets: TaskOffsets| {
            offsets.retain(|task, _| matches!(layout, Layout::Ready(_)) && !layout.lacks(task));
            offsets
        };
        if let Some(offsets) = request.offsets.take() {
            self.reports.entry(member_id.clone()).or_default().offsets = known(offsets);
        }
        if let Some(offsets) = request.end_offsets.take() {
            self.reports.entry(member_id.clone()).or_default().end_offsets = known(offsets);
        }
    }

    fn statuses(
        &self,
        member_id: &str,
        (topology, layout): (&Topology, &Layout),
        is_delayed: bool,
    ) -> Vec<(StatusCode, String)> {
        let member = &self.members[member_id];
        let mut statuses = Vec::new();
        if member.topology_epoch < topology.epoch() {
            let detail = format!("The group has a later topology, of epoch {}.", topology.epoch());
            statuses.push((StatusCode::StaleTopology, detail));
        }
        if is_delayed {
            statuses.push((
                StatusCode::AssignmentDelayed,
                "The group waits for more members.".to_owned(),
            ));
        }
        statuses.extend(layout.status());
        if let Some(requester) = &self.shutdown_requester {
            let detail =
                format!("Member {requester} has failed, and asks the application to stop.");
            statuses.push((StatusCode::ShutdownApplication, detail));
        }
        let rack_tags = &self.basis.settings.rack_tags;
        if let Some(name) = rack_tags.iter().find(|name| !member.tags.contains_key(*name)) {
            let detail = format!("Set client.tag.{name}, by which standby tasks are placed.");
            statuses.push((StatusCode::MissingClientTags, detail));
        }
        statuses
    }
}
