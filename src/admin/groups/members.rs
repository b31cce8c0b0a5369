//! Asks for a group's state and members, and gives the members of every kind of group one form.

use std::collections::{BTreeMap, BTreeSet};

use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::streams_group_describe_response::{Subtopology, TaskIds};
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerProtocolAssignment, DescribeGroupsRequest, GroupId,
    ShareGroupDescribeRequest, StreamsGroupDescribeRequest, consumer_group_describe_response,
    describe_groups_response, share_group_describe_response, streams_group_describe_response,
};
use serde::Serialize;

use super::lag::GroupDescription;
use crate::admin::{Admin, Error, Result, check_code, wire};

#[derive(Serialize)]
pub(crate) struct Member {
    pub(crate) id: String,
    pub(crate) client_id: String,
    pub(crate) host: String,
    /// The partitions of each topic. In a Streams group, those that its active tasks read.
    pub(crate) assignment: BTreeMap<String, Vec<i32>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tasks: Option<Tasks>,
}

/// The tasks of a member of a Streams group, named as Kafka Streams does: `SUBTOPOLOGY_PARTITION`.
#[derive(Serialize)]
pub(crate) struct Tasks {
    pub(crate) active: Vec<String>,
    pub(crate) standby: Vec<String>,
    pub(crate) warmup: Vec<String>,
}

/// Each kind of group has an API of its own to describe it, which knows no other kind.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Consumer,
    Classic,
    Share,
    Streams,
}

impl Kind {
    pub(super) const ALL: &[Self] = &[Self::Consumer, Self::Classic, Self::Share, Self::Streams];

    /// What a group may be by now, if ListGroups gave it this type.
    pub(super) fn listed_as(group_type: &str) -> &'static [Self] {
        match group_type.to_lowercase().as_str() {
            "share" => &[Self::Share],
            "streams" => &[Self::Streams],
            // These two turn into each other while they have members.
            _ => &[Self::Consumer, Self::Classic],
        }
    }
}

/// A group as one of those APIs describes it, with the error that it gave for the group.
type Described = (GroupDescription, Result<()>);

fn decode_assignment(mut bytes: Bytes) -> Option<ConsumerProtocolAssignment> {
    // Later versions only add fields at the end, so every version can be read as version 0.
    let _version = bytes.try_get_i16().ok()?;
    crate::protocol::wire::decode_message(&mut bytes, 0).ok()
}

impl Member {
    fn of_consumer_group(member: consumer_group_describe_response::Member) -> Self {
        let topics = member.assignment.topic_partitions.into_iter();
        Self {
            id: member.member_id.to_string(),
            client_id: member.client_id.to_string(),
            host: member.client_host.to_string(),
            assignment: topics.map(|it| (it.topic_name.to_string(), it.partitions)).collect(),
            tasks: None,
        }
    }

    fn of_classic_group(
        member: describe_groups_response::DescribedGroupMember,
        is_consumer: bool,
    ) -> Self {
        // Other kinds of groups, such as Kafka Connect's, have assignments in formats of their own.
        let assignment =
            if is_consumer { decode_assignment(member.member_assignment) } else { None };
        let topics = assignment.into_iter().flat_map(|it| it.assigned_partitions);
        Self {
            id: member.member_id.to_string(),
            client_id: member.client_id.to_string(),
            host: member.client_host.to_string(),
            assignment: topics.map(|it| (it.topic.to_string(), it.partitions)).collect(),
            tasks: None,
        }
    }

    fn of_share_group(member: share_group_describe_response::Member) -> Self {
        let topics = member.assignment.topic_partitions.into_iter();
        Self {
            id: member.member_id.to_string(),
            client_id: member.client_id.to_string(),
            host: member.client_host.to_string(),
            assignment: topics.map(|it| (it.topic_name.to_string(), it.partitions)).collect(),
            tasks: None,
        }
    }

    fn of_streams_group(
        member: streams_group_describe_response::Member,
        subtopologies: &[Subtopology],
    ) -> Self {
        let assigned = &member.assignment;
        let mut assignment: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for tasks in &assigned.active_tasks {
            let subtopology =
                subtopologies.iter().find(|it| it.subtopology_id == tasks.subtopology_id);
            let Some(subtopology) = subtopology else { continue };
            let repartitioned = subtopology.repartition_source_topics.iter().map(|it| &it.name);
            for topic in subtopology.source_topics.iter().chain(repartitioned) {
                assignment.entry(topic.to_string()).or_default().extend(&tasks.partitions);
            }
        }
        Self {
            id: member.member_id.to_string(),
            client_id: member.client_id.to_string(),
            host: member.client_host.to_string(),
            assignment,
            tasks: Some(Tasks {
                active: task_names(&assigned.active_tasks),
                standby: task_names(&assigned.standby_tasks),
                warmup: task_names(&assigned.warmup_tasks),
            }),
        }
    }
}

fn task_names(tasks: &[TaskIds]) -> Vec<String> {
    let ids = tasks
        .iter()
        .flat_map(|it| it.partitions.iter().map(|index| (it.subtopology_id.as_str(), index)));
    let sorted = BTreeSet::from_iter(ids).into_iter();
    sorted.map(|(subtopology, index)| format!("{subtopology}_{index}")).collect()
}

/// Whether a group is not of the kind that was asked for, which the broker may not even have.
fn is_of_another_kind(error: &Error) -> bool {
    matches!(error.code(), Some(Code::GroupIdNotFound | Code::UnsupportedVersion))
}

impl Admin {
    /// The groups by id, without their offsets. One that is of none of `kinds` is left out.
    pub(super) async fn ask_for_members(
        &self,
        broker: i32,
        kinds: &[Kind],
        ids: &[&str],
    ) -> Result<BTreeMap<String, Result<GroupDescription>>> {
        let mut found = BTreeMap::new();
        for kind in kinds {
            let missing: Vec<_> =
                ids.iter().filter(|&&id| !found.contains_key(id)).map(|id| wire(id)).collect();
            if missing.is_empty() {
                break;
            }
            let described = match kind {
                Kind::Consumer => self.ask_for_consumer_groups(broker, missing).await,
                Kind::Classic => self.ask_for_classic_groups(broker, missing).await,
                Kind::Share => self.ask_for_share_groups(broker, missing).await,
                Kind::Streams => self.ask_for_streams_groups(broker, missing).await,
            };
            if described.as_ref().is_err_and(is_of_another_kind) {
                continue;
            }
            for (group, outcome) in described? {
                if !outcome.as_ref().is_err_and(is_of_another_kind) {
                    found.insert(group.summary.id.clone(), outcome.map(|()| group));
                }
            }
        }
        Ok(found)
    }

    async fn ask_for_consumer_groups(
        &self,
        broker: i32,
        ids: Vec<GroupId>,
    ) -> Result<Vec<Described>> {
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(ids);
        let groups = self.call(broker, &request).await?.groups.into_iter().map(|it| {
            let members = it.members.into_iter().map(Member::of_consumer_group).collect();
            let group = GroupDescription::new(&it.group_id, &it.group_state, "consumer", members);
            (group, check_code(it.error_code, it.error_message.as_ref()))
        });
        Ok(groups.collect())
    }

    async fn ask_for_classic_groups(
        &self,
        broker: i32,
        ids: Vec<GroupId>,
    ) -> Result<Vec<Described>> {
        let request = DescribeGroupsRequest::default().with_groups(ids);
        let groups = self.call(broker, &request).await?.groups.into_iter().map(|it| {
            let is_consumer = it.protocol_type.as_str() == "consumer";
            let members = it.members.into_iter();
            let members = members.map(|it| Member::of_classic_group(it, is_consumer)).collect();
            let group = GroupDescription::new(&it.group_id, &it.group_state, "classic", members);
            (group, check_code(it.error_code, it.error_message.as_ref()))
        });
        Ok(groups.collect())
    }

    async fn ask_for_share_groups(&self, broker: i32, ids: Vec<GroupId>) -> Result<Vec<Described>> {
        let request = ShareGroupDescribeRequest::default().with_group_ids(ids);
        let groups = self.call(broker, &request).await?.groups.into_iter().map(|it| {
            let members = it.members.into_iter().map(Member::of_share_group).collect();
            let group = GroupDescription::new(&it.group_id, &it.group_state, "share", members);
            (group, check_code(it.error_code, it.error_message.as_ref()))
        });
        Ok(groups.collect())
    }

    async fn ask_for_streams_groups(
        &self,
        broker: i32,
        ids: Vec<GroupId>,
    ) -> Result<Vec<Described>> {
        let request = StreamsGroupDescribeRequest::default().with_group_ids(ids);
        let groups = self.call(broker, &request).await?.groups.into_iter().map(|it| {
            let subtopologies = it.topology.and_then(|it| it.subtopologies).unwrap_or_default();
            let members = it.members.into_iter();
            let members = members.map(|it| Member::of_streams_group(it, &subtopologies)).collect();
            let group = GroupDescription::new(&it.group_id, &it.group_state, "streams", members);
            (group, check_code(it.error_code, it.error_message.as_ref()))
        });
        Ok(groups.collect())
    }
}
