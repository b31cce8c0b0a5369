//! Lists, describes, changes and deletes groups of every kind: classic, consumer, share and Streams.

mod ages;
mod lag;
mod members;
mod queues;

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::try_join_all;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::leave_group_request::MemberIdentity;
use kafka_protocol::messages::offset_delete_request::{
    OffsetDeleteRequestPartition, OffsetDeleteRequestTopic,
};
use kafka_protocol::messages::offset_fetch_request::OffsetFetchRequestGroup;
use kafka_protocol::messages::{
    DeleteGroupsRequest, LeaveGroupRequest, ListGroupsRequest, OffsetDeleteRequest,
    OffsetFetchRequest,
};
use serde::Serialize;

use super::{Admin, Error, Result, check_code, only_result, wire};
use crate::base::internal_topics::OFFSETS_TOPIC;
use lag::{CommittedOffsets, GroupDescription, PartitionLag, Topics};
use members::{Kind, Member};
pub(crate) use queues::Queue;

/// Larger requests could get a reply with more elements than the decoder accepts.
const GROUPS_PER_OFFSET_FETCH: usize = 50;
/// A group's description is larger still: it holds every member's subscription and assignment.
const GROUPS_PER_DESCRIBE: usize = 10;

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
    /// `classic`, `consumer`, `share` or `streams`.
    pub(crate) protocol: String,
    /// The topics that have a committed offset, or a partition that is assigned to a member.
    pub(crate) topics: BTreeSet<String>,
    /// The total over all partitions of `topics`. `None` if it is unknown, or there are no topics.
    pub(crate) lag: Option<i64>,
    /// The age of the oldest record that it has not read. Only klamm tells it, and not for a share group.
    pub(crate) lag_ms: Option<u64>,
    /// A partition's leader does not answer, or ACLs hide a part of the group's offsets.
    pub(crate) lag_unknown: bool,
    /// The totals of a share group, if the broker is klamm and knows them for every partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) queue: Option<Queue>,
}

impl GroupSummary {
    pub(crate) fn is_share_group(&self) -> bool {
        self.protocol == "share"
    }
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
        let ages = self.known_ages(&groups, &topics).await;
        for group in &mut groups {
            group.fill_in_lag(&topics, &ages);
        }
        let groups = groups.into_iter().map(|group| group.summary).collect();
        Ok(GroupList { groups, offline_coordinators })
    }

    pub(crate) async fn describe_group(&self, id: &str) -> Result<Group> {
        let found = self.find_group(id).await?;
        found.ok_or_else(|| Error::NotFound(format!("group {id} does not exist")))
    }

    pub(crate) async fn find_group(&self, id: &str) -> Result<Option<Group>> {
        let found = self.retry(|| async {
            let Some((coordinator, mut group)) = self.ask_for_group(id).await? else {
                return Ok(None);
            };
            self.ask_for_progress(coordinator, std::slice::from_mut(&mut group)).await?;
            Ok(Some((coordinator, group)))
        });
        let Some((coordinator, mut group)) = found.await? else { return Ok(None) };
        let topics = self.describe_topics_of(std::slice::from_ref(&group)).await?;
        let ages = self.known_ages(std::slice::from_ref(&group), &topics).await;
        group.fill_in_lag(&topics, &ages);
        let partitions = group.lag_by_partition(&topics, &ages);
        Ok(Some(Group { summary: group.summary, coordinator, members: group.members, partitions }))
    }

    pub(super) async fn is_share_group(&self, id: &str) -> Result<bool> {
        let found = self.retry(|| self.ask_for_group(id)).await?;
        Ok(found.is_some_and(|(_, group)| group.summary.is_share_group()))
    }

    /// The group's coordinator, and the group without its offsets.
    pub(super) async fn ask_for_group(&self, id: &str) -> Result<Option<(i32, GroupDescription)>> {
        let coordinator = self.coordinator(id).await?;
        let found = self.ask_for_members(coordinator, Kind::ALL, &[id]).await?.remove(id);
        Ok(found.transpose()?.map(|group| (coordinator, group)))
    }

    pub(crate) async fn delete_group(&self, id: &str) -> Result<()> {
        let request = DeleteGroupsRequest::default().with_groups_names(vec![wire(id)]);
        self.retry(|| async {
            let reply = self.call(self.coordinator(id).await?, &request).await?;
            check_code(only_result(reply.results)?.error_code, None)
        })
        .await
    }

    /// Removes a member as if it had left. Its partitions go to the others. If it still polls, it joins
    /// again.
    pub(crate) async fn evict_member(&self, group: &str, member: &str) -> Result<()> {
        let leaving = MemberIdentity::default()
            .with_member_id(wire(member))
            .with_reason(Some(wire("an operator has evicted it")));
        let request =
            LeaveGroupRequest::default().with_group_id(wire(group)).with_members(vec![leaving]);
        let left = self.retry(|| async {
            let reply = self.call(self.coordinator(group).await?, &request).await?;
            check_code(reply.error_code, None)?;
            check_code(only_result(reply.members)?.error_code, None)
        });
        left.await.map_err(|error| match error.code() {
            Some(Code::UnknownMemberId) => {
                Error::NotFound(format!("consumer group {group} has no member {member}"))
            }
            _ => error,
        })
    }

    /// The group must have no member that subscribes to the topic.
    pub(crate) async fn delete_offsets(
        &self,
        group: &str,
        topic: &str,
        partitions: &[i32],
    ) -> Result<()> {
        let partitions = partitions
            .iter()
            .map(|&it| OffsetDeleteRequestPartition::default().with_partition_index(it));
        let topic = OffsetDeleteRequestTopic::default()
            .with_name(wire(topic))
            .with_partitions(partitions.collect());
        let request =
            OffsetDeleteRequest::default().with_group_id(wire(group)).with_topics(vec![topic]);
        self.retry(|| async {
            let reply = self.call(self.coordinator(group).await?, &request).await?;
            check_code(reply.error_code, None)?;
            reply
                .topics
                .iter()
                .flat_map(|it| &it.partitions)
                .try_for_each(|it| check_code(it.error_code, None))
        })
        .await
    }

    /// The groups that have offsets in `topics` or are assigned to them, as far as the user sees.
    pub(crate) async fn groups_reading(&self, topics: &[String]) -> Result<Vec<GroupSummary>> {
        let mut groups = self.list_groups().await?.groups;
        groups.retain(|group| topics.iter().any(|topic| group.topics.contains(topic)));
        Ok(groups)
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
        let mut by_kinds: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for it in listed.groups.iter().filter(|it| it.group_state.as_str() != "Empty") {
            by_kinds.entry(Kind::listed_as(&it.group_type)).or_default().push(it.group_id.as_str());
        }
        let mut members = BTreeMap::new();
        for (kinds, active) in by_kinds {
            for ids in active.chunks(GROUPS_PER_DESCRIBE) {
                for (id, outcome) in self.ask_for_members(broker, kinds, ids).await? {
                    match outcome {
                        Err(error) if error.is_retriable() => return Err(error),
                        outcome => members.insert(id, outcome.map(|group| group.members)),
                    };
                }
            }
        }
        let mut groups = Vec::new();
        for it in &listed.groups {
            let id = it.group_id.as_str();
            let mut group = GroupDescription::new(id, &it.group_state, &it.group_type, Vec::new());
            match members.remove(id) {
                Some(Ok(members)) => group.members = members,
                Some(Err(_)) => group.summary.lag_unknown = true,
                None => {}
            }
            groups.push(group);
        }
        self.ask_for_progress(broker, &mut groups).await?;
        Ok(groups)
    }

    /// Fills in how far each of `groups` has got. `broker` is their coordinator.
    async fn ask_for_progress(&self, broker: i32, groups: &mut [GroupDescription]) -> Result<()> {
        let (mut queues, mut others): (Vec<_>, Vec<_>) =
            groups.iter_mut().partition(|group| group.summary.is_share_group());
        for chunk in others.chunks_mut(GROUPS_PER_OFFSET_FETCH) {
            let ids: Vec<_> = chunk.iter().map(|it| it.summary.id.as_str()).collect();
            let mut commits = self.ask_for_commits(broker, &ids).await?;
            for group in chunk {
                match commits.remove(&group.summary.id) {
                    Some(commits) => group.commits = commits,
                    None => group.summary.lag_unknown = true,
                }
            }
        }
        for chunk in queues.chunks_mut(GROUPS_PER_DESCRIBE) {
            let ids: Vec<_> = chunk.iter().map(|it| it.summary.id.as_str()).collect();
            let mut shares = self.ask_for_share_partitions(broker, &ids).await?;
            for group in chunk {
                match shares.remove(&group.summary.id) {
                    Some(shares) => group.shares = shares,
                    None => group.summary.lag_unknown = true,
                }
            }
        }
        Ok(())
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
}
