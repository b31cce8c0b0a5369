//! Consumer groups of the classic and the consumer protocol: their members and their lag.

use std::collections::{BTreeMap, BTreeSet};

use bytes::{Buf, Bytes};
use futures_util::future::try_join_all;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::{
    ConsumerGroupDescribeRequest, ConsumerProtocolAssignment, DeleteGroupsRequest,
    DescribeGroupsRequest, ListGroupsRequest, OffsetFetchRequest, consumer_group_describe_response,
    describe_groups_response,
};
use serde::Serialize;

use super::topics::{Partition, Topic};
use super::{Admin, Error, Result, check_code, only_result, wire};
use crate::base::internal_topics::OFFSETS_TOPIC;

/// Larger requests could get a reply with more elements than the decoder accepts.
const GROUPS_PER_OFFSET_FETCH: usize = 50;
/// A group's description is larger still: it holds every member's subscription and assignment.
const GROUPS_PER_DESCRIBE: usize = 10;

/// A group's committed offsets, by topic and partition.
type CommittedOffsets = BTreeMap<String, BTreeMap<i32, i64>>;
/// Topics with their offsets, by name. `None` is for one that the user may not describe.
type Topics = BTreeMap<String, Option<Topic>>;

#[derive(Serialize)]
pub(crate) struct GroupList {
    pub(crate) groups: Vec<GroupSummary>,
    /// Partitions of the offsets topic without a leader. Their groups are missing from the list.
    pub(crate) offline_coordinators: usize,
}

#[derive(Serialize)]
pub(crate) struct GroupSummary {
    pub(crate) id: String,
    pub(crate) state: String,
    /// `classic` or `consumer`.
    pub(crate) protocol: String,
    /// The topics that have a committed offset, or a partition that is assigned to a member.
    pub(crate) topics: BTreeSet<String>,
    /// The total over all partitions of `topics`. `None` if it is unknown, or there are no topics.
    pub(crate) lag: Option<i64>,
    /// A partition's leader does not answer, or ACLs hide a part of the group's offsets.
    pub(crate) lag_unknown: bool,
}

#[derive(Serialize)]
pub(crate) struct Group {
    #[serde(flatten)]
    pub(crate) summary: GroupSummary,
    pub(crate) coordinator: i32,
    pub(crate) members: Vec<Member>,
    /// All partitions of the group's topics.
    pub(crate) partitions: Vec<PartitionLag>,
}

#[derive(Serialize)]
pub(crate) struct Member {
    pub(crate) id: String,
    pub(crate) client_id: String,
    pub(crate) host: String,
    /// The partitions of each topic.
    pub(crate) assignment: BTreeMap<String, Vec<i32>>,
}

/// How far a group has read one partition.
#[derive(Serialize)]
pub(crate) struct PartitionLag {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) committed: Option<i64>,
    pub(crate) end_offset: Option<i64>,
    /// `None` if the leader does not answer.
    pub(crate) lag: Option<i64>,
    /// How many offsets after the committed one have been deleted. They do not count as lag.
    pub(crate) missed: Option<i64>,
    pub(crate) member: Option<String>,
}

/// What a coordinator says about a group.
struct GroupDescription {
    summary: GroupSummary,
    members: Vec<Member>,
    commits: CommittedOffsets,
}

impl GroupDescription {
    fn new(id: &str, state: &str, protocol: &str, members: Vec<Member>) -> Self {
        let summary = GroupSummary {
            id: id.to_owned(),
            state: state.to_owned(),
            protocol: protocol.to_lowercase(),
            topics: BTreeSet::new(),
            lag: None,
            lag_unknown: false,
        };
        Self { summary, members, commits: CommittedOffsets::new() }
    }

    fn topics(&self) -> impl Iterator<Item = &String> {
        let assigned = self.members.iter().flat_map(|member| member.assignment.keys());
        self.commits.keys().chain(assigned)
    }

    fn committed(&self, topic: &str, partition: i32) -> Option<i64> {
        self.commits.get(topic)?.get(&partition).copied()
    }

    /// Fills in the summary's topics and lag.
    fn fill_in_lag(&mut self, topics: &Topics) {
        let existing = self.topics().filter(|name| topics.contains_key(*name));
        self.summary.topics = existing.cloned().collect();
        let total = self.total_lag(topics);
        self.summary.lag_unknown |= total.is_none();
        if !self.summary.lag_unknown && !self.summary.topics.is_empty() {
            self.summary.lag = total;
        }
    }

    /// `None` unless the lag of every partition is known, since a partial sum would look like an
    /// improvement.
    fn total_lag(&self, topics: &Topics) -> Option<i64> {
        let mut total: i64 = 0;
        for name in &self.summary.topics {
            for partition in &topics[name].as_ref()?.partitions {
                let committed = self.committed(name, partition.partition);
                total = total.saturating_add(lag(committed, partition)?);
            }
        }
        Some(total)
    }

    fn lag_by_partition(&self, topics: &Topics) -> Vec<PartitionLag> {
        let mut owners = BTreeMap::new();
        for member in &self.members {
            for (topic, indexes) in &member.assignment {
                owners.extend(indexes.iter().map(|&index| ((topic, index), &member.id)));
            }
        }
        let mut rows = Vec::new();
        for topic in topics.values().flatten() {
            for it in &topic.partitions {
                let committed = self.committed(&topic.name, it.partition);
                rows.push(PartitionLag {
                    topic: topic.name.clone(),
                    partition: it.partition,
                    committed,
                    end_offset: it.end_offset,
                    lag: lag(committed, it),
                    missed: missed(committed, it),
                    member: owners.get(&(&topic.name, it.partition)).map(|&id| id.clone()),
                });
            }
        }
        rows
    }
}

/// How many offsets are left to read. Without a committed offset, that is the whole partition.
fn lag(committed: Option<i64>, partition: &Partition) -> Option<i64> {
    let next = committed.unwrap_or(0).max(partition.start_offset?);
    // The committed offset may be newer than the end offset that was read, and so greater.
    Some((partition.end_offset? - next).max(0))
}

/// How many offsets after the committed one have been deleted.
fn missed(committed: Option<i64>, partition: &Partition) -> Option<i64> {
    Some((partition.start_offset? - committed?).max(0))
}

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
        }
    }
}

impl Admin {
    /// All groups that the user may see, sorted by id.
    pub(crate) async fn list_groups(&self) -> Result<GroupList> {
        let listed = self.retry(|| async {
            let offline_coordinators = self.ask_for_offline_coordinators().await?;
            let brokers = self.ask_for_brokers().await?;
            let asking = brokers.into_iter().map(|broker| self.ask_for_groups(broker));
            Ok((try_join_all(asking).await?, offline_coordinators))
        });
        let (by_broker, offline_coordinators) = listed.await?;
        let mut groups: Vec<_> = by_broker.into_iter().flatten().collect();
        groups.sort_by(|a, b| a.summary.id.cmp(&b.summary.id));
        groups.dedup_by(|a, b| a.summary.id == b.summary.id);
        let topics = self.describe_topics_of(&groups).await?;
        for group in &mut groups {
            group.fill_in_lag(&topics);
        }
        let groups = groups.into_iter().map(|group| group.summary).collect();
        Ok(GroupList { groups, offline_coordinators })
    }

    pub(crate) async fn describe_group(&self, id: &str) -> Result<Group> {
        let found = self.find_group(id).await?;
        found.ok_or_else(|| Error::NotFound(format!("group {id} does not exist")))
    }

    pub(super) async fn find_group(&self, id: &str) -> Result<Option<Group>> {
        let found = self.retry(|| async {
            let coordinator = self.coordinator(id).await?;
            let Some(group) = self.ask_for_members(coordinator, &[id]).await?.remove(id) else {
                return Ok(None);
            };
            let mut group = group?;
            let commits = self.ask_for_commits(coordinator, &[id]).await?.remove(id);
            group.summary.lag_unknown = commits.is_none();
            group.commits = commits.unwrap_or_default();
            Ok(Some((coordinator, group)))
        });
        let Some((coordinator, mut group)) = found.await? else { return Ok(None) };
        let topics = self.describe_topics_of(std::slice::from_ref(&group)).await?;
        group.fill_in_lag(&topics);
        let partitions = group.lag_by_partition(&topics);
        Ok(Some(Group { summary: group.summary, coordinator, members: group.members, partitions }))
    }

    pub(crate) async fn delete_group(&self, id: &str) -> Result<()> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![wire(id)]);
        self.retry(|| async {
            let reply = self.call(self.coordinator(id).await?, &request).await?;
            check_code(only_result(reply.results)?.error_code, None)
        })
        .await
    }

    /// The topics that `groups` read, with their offsets. One that no longer exists is left out.
    async fn describe_topics_of(&self, groups: &[GroupDescription]) -> Result<Topics> {
        let names: BTreeSet<_> = groups.iter().flat_map(GroupDescription::topics).collect();
        let names: Vec<_> = names.into_iter().map(String::as_str).collect();
        let mut all = Topics::new();
        let mut described = Vec::new();
        for (name, outcome) in self.retry(|| self.ask_for_named(&names)).await? {
            match outcome {
                Ok(topic) => described.push(topic),
                Err(Error::NotFound(_)) => {}
                Err(_) => {
                    all.insert(name, None);
                }
            }
        }
        self.fill_in_offsets(&mut described).await;
        all.extend(described.into_iter().map(|topic| (topic.name.clone(), Some(topic))));
        Ok(all)
    }

    /// How many partitions of the offsets topic have no leader. It is 0 if the user may not
    /// describe that topic.
    async fn ask_for_offline_coordinators(&self) -> Result<usize> {
        // Asking for the topic by name would write a denial to the audit log each time that such a
        // user lists groups.
        let topics = self.ask_for_topics().await?;
        let offsets_topic = topics.iter().find(|topic| topic.name == OFFSETS_TOPIC);
        Ok(offsets_topic.map_or(0, |topic| topic.summary().offline))
    }

    /// The groups that one broker coordinates, with their members and committed offsets.
    async fn ask_for_groups(&self, broker: i32) -> Result<Vec<GroupDescription>> {
        let listed = self.call(broker, &ListGroupsRequest::default()).await?;
        check_code(listed.error_code, None)?;
        let active = listed.groups.iter().filter(|it| it.group_state.as_str() != "Empty");
        let active: Vec<_> = active.map(|it| it.group_id.as_str()).collect();
        let mut members = BTreeMap::new();
        for ids in active.chunks(GROUPS_PER_DESCRIBE) {
            for (id, outcome) in self.ask_for_members(broker, ids).await? {
                match outcome {
                    Err(error) if error.is_retriable() => return Err(error),
                    outcome => members.insert(id, outcome.map(|group| group.members)),
                };
            }
        }
        let mut groups = Vec::new();
        for chunk in listed.groups.chunks(GROUPS_PER_OFFSET_FETCH) {
            let ids: Vec<_> = chunk.iter().map(|it| it.group_id.as_str()).collect();
            let mut commits = self.ask_for_commits(broker, &ids).await?;
            for it in chunk {
                let id = it.group_id.as_str();
                let mut group =
                    GroupDescription::new(id, &it.group_state, &it.group_type, Vec::new());
                match members.remove(id) {
                    Some(Ok(members)) => group.members = members,
                    Some(Err(_)) => group.summary.lag_unknown = true,
                    None => {}
                }
                match commits.remove(id) {
                    Some(commits) => group.commits = commits,
                    None => group.summary.lag_unknown = true,
                }
                groups.push(group);
            }
        }
        Ok(groups)
    }

    /// The committed offsets by group. A group that the user may list but not describe is left out.
    async fn ask_for_commits(
        &self,
        broker: i32,
        ids: &[&str],
    ) -> Result<BTreeMap<String, CommittedOffsets>> {
        let groups = ids
            .iter()
            .map(|id| OffsetFetchRequestGroup::default().with_group_id(wire(id)).with_topics(None));
        let request = OffsetFetchRequest::default().with_groups(groups.collect());
        let mut commits = BTreeMap::new();
        for group in self.call(broker, &request).await?.groups {
            match check_code(group.error_code, None) {
                Err(error) if !error.is_retriable() => continue,
                checked => checked?,
            }
            let offsets: &mut CommittedOffsets =
                commits.entry(group.group_id.to_string()).or_default();
            for topic in group.topics {
                for it in topic.partitions.iter().filter(|it| it.committed_offset >= 0) {
                    let of_topic = offsets.entry(topic.name.to_string()).or_default();
                    of_topic.insert(it.partition_index, it.committed_offset);
                }
            }
        }
        Ok(commits)
    }

    /// The groups by id, without their committed offsets. One that does not exist is left out.
    /// ConsumerGroupDescribe knows only groups of the consumer protocol, so DescribeGroups is asked
    /// for the rest.
    async fn ask_for_members(
        &self,
        broker: i32,
        ids: &[&str],
    ) -> Result<BTreeMap<String, Result<GroupDescription>>> {
        let mut found = BTreeMap::new();
        let mut classic_ids = Vec::new();
        let ids = ids.iter().map(|id| wire(id)).collect();
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(ids);
        for group in self.call(broker, &request).await?.groups {
            if group.error_code == Code::GroupIdNotFound.code() {
                classic_ids.push(group.group_id);
                continue;
            }
            let members = group.members.into_iter().map(Member::of_consumer_group).collect();
            let description =
                GroupDescription::new(&group.group_id, &group.group_state, "consumer", members);
            let outcome =
                check_code(group.error_code, group.error_message.as_ref()).map(|()| description);
            found.insert(group.group_id.to_string(), outcome);
        }
        if classic_ids.is_empty() {
            return Ok(found);
        }
        let request = DescribeGroupsRequest::default().with_groups(classic_ids);
        for group in self.call(broker, &request).await?.groups {
            if group.error_code == Code::GroupIdNotFound.code() {
                continue;
            }
            let is_consumer = group.protocol_type.as_str() == "consumer";
            let members = group.members.into_iter();
            let members = members.map(|it| Member::of_classic_group(it, is_consumer)).collect();
            let description =
                GroupDescription::new(&group.group_id, &group.group_state, "classic", members);
            let outcome =
                check_code(group.error_code, group.error_message.as_ref()).map(|()| description);
            found.insert(group.group_id.to_string(), outcome);
        }
        Ok(found)
    }
}
