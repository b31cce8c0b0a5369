//! Groups of both protocols, their members and their lag.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Buf;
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
use super::{Admin, Error, Result, check, only, wire};
use crate::base::types::OFFSETS_TOPIC;

/// Keeps a reply to OffsetFetch within what can be decoded.
const GROUPS_PER_REQUEST: usize = 50;
/// Does the same for a description, which holds every member's subscription and assignment.
const GROUPS_PER_DESCRIPTION: usize = 10;

/// A group's committed offsets, by topic and partition.
type Commits = BTreeMap<String, BTreeMap<i32, i64>>;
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
    /// Those with a committed offset, or with a partition that is assigned to a member.
    pub(crate) topics: BTreeSet<String>,
    /// Over all partitions of `topics`. `None` if it is unknown, or there are no topics.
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
    pub(crate) partitions: Vec<Progress>,
}

#[derive(Serialize)]
pub(crate) struct Member {
    pub(crate) id: String,
    pub(crate) client_id: String,
    pub(crate) host: String,
    /// The partitions of each topic.
    pub(crate) assignment: BTreeMap<String, Vec<i32>>,
}

#[derive(Serialize)]
pub(crate) struct Progress {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) committed: Option<i64>,
    pub(crate) end_offset: Option<i64>,
    /// `None` if the leader does not answer.
    pub(crate) lag: Option<i64>,
    /// How many offsets after the committed one have been deleted. They are no part of the lag.
    pub(crate) missed: Option<i64>,
    pub(crate) member: Option<String>,
}

/// What a coordinator says about a group.
struct Standing {
    summary: GroupSummary,
    members: Vec<Member>,
    commits: Commits,
}

impl Standing {
    fn new(id: &str, state: &str, protocol: &str, members: Vec<Member>) -> Self {
        let summary = GroupSummary {
            id: id.to_owned(),
            state: state.to_owned(),
            protocol: protocol.to_lowercase(),
            topics: BTreeSet::new(),
            lag: None,
            lag_unknown: false,
        };
        Self { summary, members, commits: Commits::new() }
    }

    fn topics(&self) -> impl Iterator<Item = &String> {
        let assigned = self.members.iter().flat_map(|member| member.assignment.keys());
        self.commits.keys().chain(assigned)
    }

    fn committed(&self, topic: &str, partition: i32) -> Option<i64> {
        self.commits.get(topic)?.get(&partition).copied()
    }

    /// Fills in the summary's topics and lag.
    fn measure(&mut self, topics: &Topics) {
        let existing = self.topics().filter(|name| topics.contains_key(*name));
        self.summary.topics = existing.cloned().collect();
        match self.total_lag(topics) {
            None => self.summary.lag_unknown = true,
            Some(_) if self.summary.topics.is_empty() || self.summary.lag_unknown => {}
            Some(total) => self.summary.lag = Some(total),
        }
    }

    /// `None` unless every part is known, since a partial sum would look like an improvement.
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

    fn progress(&self, topics: &Topics) -> Vec<Progress> {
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
                rows.push(Progress {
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

/// The offsets that are left to read. Without a commit that is the whole partition.
fn lag(committed: Option<i64>, partition: &Partition) -> Option<i64> {
    let next = committed.unwrap_or(0).max(partition.start_offset?);
    // A commit may be newer than the end that was read.
    Some((partition.end_offset? - next).max(0))
}

fn missed(committed: Option<i64>, partition: &Partition) -> Option<i64> {
    Some((partition.start_offset? - committed?).max(0))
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
        consumes: bool,
    ) -> Self {
        let mut bytes = member.member_assignment;
        // Every version begins as the first does.
        let assignment = (bytes.try_get_i16().ok().filter(|_| consumes)).and_then(|_| {
            crate::protocol::wire::decode::<ConsumerProtocolAssignment>(&mut bytes, 0, false).ok()
        });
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
    /// All that the user may see, by id.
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
        let topics = self.topics_of(&groups).await?;
        groups.iter_mut().for_each(|group| group.measure(&topics));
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
        let topics = self.topics_of(std::slice::from_ref(&group)).await?;
        group.measure(&topics);
        let partitions = group.progress(&topics);
        Ok(Some(Group { summary: group.summary, coordinator, members: group.members, partitions }))
    }

    pub(crate) async fn delete_group(&self, id: &str) -> Result<()> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![wire(id)]);
        self.retry(|| async {
            let reply = self.call(self.coordinator(id).await?, &request).await?;
            check(only(reply.results)?.error_code, None)
        })
        .await
    }

    /// A topic that no longer exists is left out.
    async fn topics_of(&self, groups: &[Standing]) -> Result<Topics> {
        let names: BTreeSet<_> = groups.iter().flat_map(Standing::topics).collect();
        let names: Vec<_> = names.into_iter().map(String::as_str).collect();
        let mut all = Topics::new();
        let mut described = Vec::new();
        for (name, outcome) in self.retry(|| self.ask_for_named(&names)).await? {
            match outcome {
                Ok(topic) => described.push(topic),
                Err(Error::NotFound(_)) => {}
                Err(_) => drop(all.insert(name, None)),
            }
        }
        self.with_offsets(&mut described).await;
        all.extend(described.into_iter().map(|topic| (topic.name.clone(), Some(topic))));
        Ok(all)
    }

    /// 0 also if the user may not describe the offsets topic.
    async fn ask_for_offline_coordinators(&self) -> Result<usize> {
        // Asking for it by name would put such a user's every listing into the audit log.
        let topics = self.ask_for_topics().await?;
        let offsets_topic = topics.iter().find(|topic| topic.name == OFFSETS_TOPIC);
        Ok(offsets_topic.map_or(0, |topic| topic.summary().offline))
    }

    async fn ask_for_groups(&self, broker: i32) -> Result<Vec<Standing>> {
        let listed = self.call(broker, &ListGroupsRequest::default()).await?;
        check(listed.error_code, None)?;
        let active = listed.groups.iter().filter(|it| it.group_state.as_str() != "Empty");
        let active: Vec<_> = active.map(|it| it.group_id.as_str()).collect();
        let mut members = BTreeMap::new();
        for ids in active.chunks(GROUPS_PER_DESCRIPTION) {
            for (id, outcome) in self.ask_for_members(broker, ids).await? {
                match outcome {
                    Err(error) if error.is_retriable() => return Err(error),
                    outcome => members.insert(id, outcome.map(|group| group.members)),
                };
            }
        }
        let mut groups = Vec::new();
        for some in listed.groups.chunks(GROUPS_PER_REQUEST) {
            let ids: Vec<_> = some.iter().map(|it| it.group_id.as_str()).collect();
            let mut commits = self.ask_for_commits(broker, &ids).await?;
            for it in some {
                let id = it.group_id.as_str();
                let mut group = Standing::new(id, &it.group_state, &it.group_type, Vec::new());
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

    /// A group that the user may list but not describe is left out.
    async fn ask_for_commits(
        &self,
        broker: i32,
        ids: &[&str],
    ) -> Result<BTreeMap<String, Commits>> {
        let groups = ids
            .iter()
            .map(|id| OffsetFetchRequestGroup::default().with_group_id(wire(id)).with_topics(None));
        let request = OffsetFetchRequest::default().with_groups(groups.collect());
        let mut commits = BTreeMap::new();
        for group in self.call(broker, &request).await?.groups {
            match check(group.error_code, None) {
                Err(error) if !error.is_retriable() => continue,
                checked => checked?,
            }
            let offsets: &mut Commits = commits.entry(group.group_id.to_string()).or_default();
            for topic in group.topics {
                for it in topic.partitions.iter().filter(|it| it.committed_offset >= 0) {
                    let of_topic = offsets.entry(topic.name.to_string()).or_default();
                    of_topic.insert(it.partition_index, it.committed_offset);
                }
            }
        }
        Ok(commits)
    }

    /// The groups by id, without their commits. One that does not exist is left out.
    async fn ask_for_members(
        &self,
        broker: i32,
        ids: &[&str],
    ) -> Result<BTreeMap<String, Result<Standing>>> {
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
            let standing = Standing::new(&group.group_id, &group.group_state, "consumer", members);
            let outcome = check(group.error_code, group.error_message.as_ref()).map(|()| standing);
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
            let consumes = group.protocol_type.as_str() == "consumer";
            let members = group.members.into_iter();
            let members = members.map(|it| Member::of_classic_group(it, consumes)).collect();
            let standing = Standing::new(&group.group_id, &group.group_state, "classic", members);
            let outcome = check(group.error_code, group.error_message.as_ref()).map(|()| standing);
            found.insert(group.group_id.to_string(), outcome);
        }
        Ok(found)
    }
}
