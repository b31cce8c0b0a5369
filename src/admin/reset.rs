//! Resets a group's committed offsets in two steps: it makes a plan for the user to see, and then
//! commits exactly that plan.

use std::collections::{BTreeMap, BTreeSet};

use kafka_protocol::messages::alter_share_group_offsets_request::{
    AlterShareGroupOffsetsRequestPartition, AlterShareGroupOffsetsRequestTopic,
};
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{AlterShareGroupOffsetsRequest, OffsetCommitRequest};
use serde::{Deserialize, Serialize};

use super::{Admin, Error, Position, Result, check_code, wire};

/// The change of one committed offset.
#[derive(Deserialize, Serialize)]
pub(crate) struct OffsetReset {
    pub(crate) topic: String,
    pub(crate) partition: i32,
    pub(crate) from: Option<i64>,
    pub(crate) to: i64,
}

impl Admin {
    /// With a topic, the plan covers `partitions` of it, or all, and the group may be new. Without
    /// one it covers every partition of the topics that the group has committed an offset for.
    pub(crate) async fn plan_reset(
        &self,
        id: &str,
        topic: Option<&str>,
        partitions: &[i32],
        to: Position,
    ) -> Result<Vec<OffsetReset>> {
        let group = match topic {
            Some(_) => self.find_group(id).await?,
            None => Some(self.describe_group(id).await?),
        };
        if group.as_ref().is_some_and(|group| !group.members.is_empty()) {
            return Err(Error::Invalid(format!("group {id} has members; stop them first")));
        }
        let current = group.map(|group| group.partitions).unwrap_or_default();
        let current: BTreeMap<_, _> =
            current.iter().map(|it| ((it.topic.as_str(), it.partition), it.committed)).collect();
        let names: BTreeSet<_> = match topic {
            Some(topic) => [topic].into(),
            None => current.keys().map(|&(topic, _)| topic).collect(),
        };
        if names.is_empty() {
            return Err(Error::Invalid(format!("group {id} has no offsets; name a topic")));
        }
        let mut moves = Vec::new();
        for name in names {
            let topic = self.topic(name).await?.select(partitions)?;
            for (partition, position) in self.locate(&topic, to).await? {
                let from = current.get(&(name, partition)).copied().flatten();
                moves.push(OffsetReset {
                    topic: name.to_owned(),
                    partition,
                    from,
                    to: position.offset,
                });
            }
        }
        Ok(moves)
    }

    /// Commits the planned offsets. The coordinator refuses that if a member has joined since the
    /// plan was made.
    pub(crate) async fn reset(&self, id: &str, moves: &[OffsetReset]) -> Result<()> {
        if self.is_share_group(id).await? {
            return self.reset_share_group(id, moves).await;
        }
        let offsets = moves.iter().map(|it| (it.topic.as_str(), it.partition, it.to));
        self.commit(id, offsets.collect()).await
    }

    /// Like `reset`, but a group that does not exist becomes a share group.
    pub(crate) async fn reset_share_group(&self, id: &str, moves: &[OffsetReset]) -> Result<()> {
        let mut topics: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for it in moves {
            let partition = AlterShareGroupOffsetsRequestPartition::default()
                .with_partition_index(it.partition);
            topics.entry(&it.topic).or_default().push(partition.with_start_offset(it.to));
        }
        let topics = topics.into_iter().map(|(name, partitions)| {
            AlterShareGroupOffsetsRequestTopic::default()
                .with_topic_name(wire(name))
                .with_partitions(partitions)
        });
        let request = AlterShareGroupOffsetsRequest::default()
            .with_group_id(wire(id))
            .with_topics(topics.collect());
        self.retry(|| async {
            let reply = self.call(self.coordinator(id).await?, &request).await?;
            check_code(reply.error_code, reply.error_message.as_ref())?;
            let mut results = reply.responses.iter().flat_map(|topic| &topic.partitions);
            results.try_for_each(|it| check_code(it.error_code, it.error_message.as_ref()))
        })
        .await
    }

    /// Commits `offsets`, each with its topic and partition, for a group without members.
    pub(crate) async fn commit(&self, id: &str, offsets: Vec<(&str, i32, i64)>) -> Result<()> {
        let offsets = offsets.into_iter().map(|(topic, index, offset)| (topic, index, offset, ""));
        self.commit_with_metadata(id, offsets).await
    }

    pub(super) async fn commit_with_metadata(
        &self,
        id: &str,
        offsets: impl Iterator<Item = (&str, i32, i64, &str)>,
    ) -> Result<()> {
        let mut topics: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (topic, index, offset, metadata) in offsets {
            let partition = OffsetCommitRequestPartition::default()
                .with_partition_index(index)
                .with_committed_metadata(Some(wire(metadata)));
            topics.entry(topic).or_default().push(partition.with_committed_offset(offset));
        }
        let topics = topics.into_iter().map(|(name, partitions)| {
            OffsetCommitRequestTopic::default().with_name(wire(name)).with_partitions(partitions)
        });
        let request =
            OffsetCommitRequest::default().with_group_id(wire(id)).with_topics(topics.collect());
        self.retry(|| async {
            let reply = self.call(self.coordinator(id).await?, &request).await?;
            let mut results = reply.topics.iter().flat_map(|topic| &topic.partitions);
            results.try_for_each(|it| check_code(it.error_code, None))
        })
        .await
    }
}
