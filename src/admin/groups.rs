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

use super::offsets::{LATEST, Offsets};
use super::{Admin, Error, Result, check, only, wire};

/// Keeps a reply to OffsetFetch within what can be decoded.
const GROUPS_PER_REQUEST: usize = 50;

#[derive(Serialize)]
pub(crate) struct GroupSummary {
    pub(crate) id: String,
    pub(crate) state: String,
    /// `classic` or `consumer`.
    pub(crate) protocol: String,
    /// Those with a committed offset.
    pub(crate) topics: BTreeSet<String>,
    /// `None` if an end is unknown, or nothing is committed.
    pub(crate) lag: Option<i64>,
}

#[derive(Serialize)]
pub(crate) struct Group {
    #[serde(flatten)]
    pub(crate) summary: GroupSummary,
    pub(crate) coordinator: i32,
    pub(crate) members: Vec<Member>,
    /// Those that are committed or assigned.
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
    pub(crate) lag: Option<i64>,
    pub(crate) member: Option<String>,
}

impl GroupSummary {
    fn new(id: &str, state: &str, protocol: &str) -> Self {
        let (id, state, protocol) = (id.to_owned(), state.to_owned(), protocol.to_lowercase());
        Self { id, state, protocol, topics: BTreeSet::new(), lag: None }
    }

    fn measure(&mut self, committed: &Offsets, ends: &Offsets) {
        self.topics = committed.keys().map(|(topic, _)| topic.clone()).collect();
        let mut lags = committed.iter().map(|(key, &offset)| lag(offset, *ends.get(key)?));
        let total = lags.try_fold(0, |sum: i64, lag| sum.checked_add(lag?));
        self.lag = total.filter(|_| !committed.is_empty());
    }
}

/// A commit may be newer than the end that was read.
fn lag(committed: i64, end: i64) -> Option<i64> {
    Some(end.checked_sub(committed)?.max(0))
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
            crate::wire::decode::<ConsumerProtocolAssignment>(&mut bytes, 0, false).ok()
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
    pub(crate) async fn list_groups(&self) -> Result<Vec<GroupSummary>> {
        let listed = self.retry(|| async {
            let brokers = self.ask_for_brokers().await?;
            try_join_all(brokers.into_iter().map(|broker| self.ask_for_groups(broker))).await
        });
        let mut groups: Vec<_> = listed.await?.into_iter().flatten().collect();
        groups.sort_by(|a, b| a.0.id.cmp(&b.0.id));
        groups.dedup_by(|a, b| a.0.id == b.0.id);
        let keys = groups.iter().flat_map(|(_, committed)| committed.keys());
        let topics = keys.map(|(topic, _)| topic.as_str()).collect();
        let ends = self.ends(topics).await?;
        groups.iter_mut().for_each(|(group, committed)| group.measure(committed, &ends));
        Ok(groups.into_iter().map(|(group, _)| group).collect())
    }

    pub(crate) async fn describe_group(&self, id: &str) -> Result<Group> {
        let found = self.find_group(id).await?;
        found.ok_or_else(|| Error::NotFound(format!("group {id} does not exist")))
    }

    pub(super) async fn find_group(&self, id: &str) -> Result<Option<Group>> {
        let found = self.retry(|| async {
            let coordinator = self.coordinator(id).await?;
            let Some(described) = self.ask_for_members(coordinator, id).await? else {
                return Ok(None);
            };
            let committed = self.ask_for_commits(coordinator, &[id]).await?.remove(id);
            Ok(Some((coordinator, described, committed.unwrap_or_default())))
        });
        let Some((coordinator, (mut summary, members), committed)) = found.await? else {
            return Ok(None);
        };
        let mut owners: BTreeMap<_, _> = committed.keys().map(|key| (key.clone(), None)).collect();
        for member in &members {
            for (topic, partitions) in &member.assignment {
                owners.extend(
                    partitions.iter().map(|&it| ((topic.clone(), it), Some(member.id.clone()))),
                );
            }
        }
        let topics = owners.keys().map(|(topic, _)| topic.as_str()).collect();
        let ends = self.ends(topics).await?;
        summary.measure(&committed, &ends);
        let partitions = owners.into_iter().map(|(key, member)| {
            let (committed, end_offset) = (committed.get(&key).copied(), ends.get(&key).copied());
            let lag = committed.zip(end_offset).and_then(|(committed, end)| lag(committed, end));
            Progress { topic: key.0, partition: key.1, committed, end_offset, lag, member }
        });
        Ok(Some(Group { summary, coordinator, members, partitions: partitions.collect() }))
    }

    pub(crate) async fn delete_group(&self, id: &str) -> Result<()> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![wire(id)]);
        self.retry(|| async {
            let reply = self.call(self.coordinator(id).await?, &request).await?;
            check(only(reply.results)?.error_code, None)
        })
        .await
    }

    async fn ends(&self, names: BTreeSet<&str>) -> Result<Offsets> {
        let names = Vec::from_iter(names);
        let topics = self.retry(|| self.ask_for_named(&names)).await?;
        let topics: Vec<_> = topics.into_iter().flatten().collect();
        Ok(self.known_offsets(&topics, LATEST).await)
    }

    async fn ask_for_groups(&self, broker: i32) -> Result<Vec<(GroupSummary, Offsets)>> {
        let listed = self.call(broker, &ListGroupsRequest::default()).await?;
        check(listed.error_code, None)?;
        let mut groups = Vec::new();
        for some in listed.groups.chunks(GROUPS_PER_REQUEST) {
            let ids: Vec<_> = some.iter().map(|it| it.group_id.as_str()).collect();
            let mut commits = self.ask_for_commits(broker, &ids).await?;
            for it in some {
                let summary = GroupSummary::new(&it.group_id, &it.group_state, &it.group_type);
                groups.push((summary, commits.remove(it.group_id.as_str()).unwrap_or_default()));
            }
        }
        Ok(groups)
    }

    /// A group that the user may list but not describe is left out.
    async fn ask_for_commits(
        &self,
        broker: i32,
        ids: &[&str],
    ) -> Result<BTreeMap<String, Offsets>> {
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
            let offsets: &mut Offsets = commits.entry(group.group_id.to_string()).or_default();
            for topic in group.topics {
                for it in topic.partitions.iter().filter(|it| it.committed_offset >= 0) {
                    offsets
                        .insert((topic.name.to_string(), it.partition_index), it.committed_offset);
                }
            }
        }
        Ok(commits)
    }

    async fn ask_for_members(
        &self,
        broker: i32,
        id: &str,
    ) -> Result<Option<(GroupSummary, Vec<Member>)>> {
        let request = ConsumerGroupDescribeRequest::default().with_group_ids(vec![wire(id)]);
        let group = only(self.call(broker, &request).await?.groups)?;
        if group.error_code != Code::GroupIdNotFound.code() {
            check(group.error_code, group.error_message.as_ref())?;
            let members = group.members.into_iter().map(Member::of_consumer_group).collect();
            return Ok(Some((GroupSummary::new(id, &group.group_state, "consumer"), members)));
        }
        let request = DescribeGroupsRequest::default().with_groups(vec![wire(id)]);
        let group = only(self.call(broker, &request).await?.groups)?;
        if group.error_code == Code::GroupIdNotFound.code() {
            return Ok(None);
        }
        check(group.error_code, group.error_message.as_ref())?;
        let consumes = group.protocol_type.as_str() == "consumer";
        let members = group.members.into_iter().map(|it| Member::of_classic_group(it, consumes));
        Ok(Some((GroupSummary::new(id, &group.group_state, "classic"), members.collect())))
    }
}
