//! Committed offsets: OffsetCommit, TxnOffsetCommit and OffsetFetch.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::classic::{ClassicGroup, ClassicState};
use super::record::Record;
use super::{Group, GroupError, GroupKind, Groups, MemberIdentity, OffsetKey, Step};
use crate::base::types::{LeaderEpoch, Offset, Timestamp, TopicId};
use crate::cluster::metadata::Image;

/// Limits the size of record keys, which repeat the group id for each partition. The records of one
/// commit must fit into one batch, and so must the tombstones of a deleted group.
const MAX_COMMIT_BYTES: usize = 64 << 20;

/// A committed offset, like Kafka's `OffsetAndMetadata`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CommittedOffset {
    /// The offset belongs to this topic, and not to a later one of the same name.
    pub(crate) topic_id: TopicId,
    pub(crate) offset: Offset,
    pub(crate) leader_epoch: Option<LeaderEpoch>,
    pub(crate) metadata: String,
    pub(crate) time: Timestamp,
    /// Set if the client chose its own retention time, as OffsetCommit 2 to 4 allows.
    pub(crate) expires: Option<Timestamp>,
    /// A mirror has copied it from the group of the same name at its source.
    pub(crate) is_mirrored: bool,
}

pub(crate) struct CommitRequest {
    pub(crate) group: String,
    pub(crate) caller: MemberIdentity,
    /// The generation, or the member epoch in a consumer group. It is negative from a consumer that
    /// assigns partitions to itself, and from admin tools.
    pub(crate) generation: i32,
    pub(crate) kind: CommitKind,
    pub(crate) offsets: Vec<(Arc<str>, i32, CommittedOffset)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CommitKind {
    /// From a client that does not understand the errors of the consumer protocol.
    Classic,
    /// OffsetCommit 9 or later, whose sender understands STALE_MEMBER_EPOCH.
    KnowsEpochs,
    /// From a producer, which need not name the member that it commits for (KIP-447).
    Transactional,
}

impl CommitRequest {
    fn is_anonymous_transaction(&self) -> bool {
        let MemberIdentity { member_id, instance_id } = &self.caller;
        self.kind == CommitKind::Transactional
            && (self.generation < 0 && member_id.is_empty() && instance_id.is_none())
    }
}

impl Groups {
    /// Stores the offsets of a request, and returns a result for each.
    pub(crate) fn commit(
        &mut self,
        step: &mut Step,
        request: CommitRequest,
    ) -> Result<Vec<Result<(), GroupError>>, GroupError> {
        self.check_commit(step, &request)?;
        let limit = self.config.max_offset_metadata_bytes;
        let results = request.offsets.into_iter().map(|(topic, partition, committed)| {
            // Kafka's limit counts UTF-16 units. The length in bytes must also fit 16 bits.
            if committed.metadata.encode_utf16().count() > limit
                || committed.metadata.len() > i16::MAX as usize
            {
                return Err(GroupError::MetadataTooLarge);
            }
            step.records.push(Record::Offset {
                group: request.group.clone(),
                topic: String::from(&*topic),
                partition,
                committed: Some(committed),
            });
            Ok(())
        });
        Ok(results.collect())
    }

    fn check_commit(&mut self, step: &Step, request: &CommitRequest) -> Result<(), GroupError> {
        let key_bytes: usize =
            request.offsets.iter().map(|(topic, ..)| request.group.len() + topic.len()).sum();
        let group = self.groups.get(&request.group);
        let stored = group.map_or(0, |group| group.offsets.len() + group.pending_offsets.len());
        let is_new = |(topic, index, _): &(Arc<str>, i32, _)| {
            group.is_none_or(|group| !group.offsets.contains_key(&(topic.to_string(), *index)))
        };
        // A group that is too large to delete in one batch may still update the offsets that it
        // has.
        if key_bytes > MAX_COMMIT_BYTES
            || (stored * request.group.len() > MAX_COMMIT_BYTES
                && request.offsets.iter().any(is_new))
        {
            return Err(GroupError::CommitTooLarge);
        }
        self.refuse_share_group(&request.group)?;
        self.check_group_limit(&request.group)?;
        if request.is_anonymous_transaction() {
            return Ok(());
        }
        match self.groups.get_mut(&request.group).map(|group| &mut group.kind) {
            Some(GroupKind::Classic(group)) => group.check_commit(step, request),
            Some(GroupKind::Consumer(group)) => group.check_commit(request),
            Some(GroupKind::Streams(group)) => group.check_commit(request),
            // A commit from outside any group creates one that has only offsets.
            None if request.generation < 0 => Ok(()),
            None => Err(GroupError::GroupNotFound),
        }
    }

    /// A member with an epoch may send its id and epoch in OffsetFetch, to learn whether it
    /// has been fenced.
    pub(crate) fn check_fetch(
        &self,
        group: &str,
        member_id: Option<&str>,
        epoch: i32,
    ) -> Result<(), GroupError> {
        if member_id.is_none() && epoch < 0 {
            return Ok(());
        }
        match self.groups.get(group).map(|group| &group.kind) {
            Some(GroupKind::Consumer(group)) => {
                group.check_epoch(member_id.unwrap_or_default(), epoch)
            }
            Some(GroupKind::Streams(group)) => {
                group.check_epoch(member_id.unwrap_or_default(), epoch)
            }
            Some(GroupKind::Classic(_)) | None => Ok(()),
        }
    }

    /// A group that had read records which a mirror has since replaced goes back to the first of them.
    pub(crate) fn committed(
        &self,
        image: &Image,
        group: &str,
        topic: &str,
        partition: i32,
    ) -> Option<CommittedOffset> {
        let committed = self.groups.get(group)?.offsets.get(&(topic.to_owned(), partition))?;
        let topic = image.topic(topic).filter(|topic| topic.id == committed.topic_id)?;
        let origin = topic.origin.as_ref();
        Some(match origin.and_then(|origin| origin.truncated_since(partition, committed.time)) {
            Some(offset) if offset < committed.offset => {
                CommittedOffset { offset, leader_epoch: None, ..committed.clone() }
            }
            _ => committed.clone(),
        })
    }

    /// The ids of all groups but the share groups.
    pub(crate) fn ids(&self) -> impl Iterator<Item = &str> {
        self.groups.keys().map(String::as_str)
    }

    /// The partitions for which a group has an offset, by topic.
    pub(crate) fn committed_partitions(
        &self,
        image: &Image,
        group: &str,
    ) -> BTreeMap<String, Vec<i32>> {
        let mut topics: BTreeMap<String, Vec<_>> = BTreeMap::new();
        for ((topic, partition), committed) in
            self.groups.get(group).into_iter().flat_map(|group| &group.offsets)
        {
            if image.topics.contains_key(&committed.topic_id) {
                topics.entry(topic.clone()).or_default().push(*partition);
            }
        }
        topics
    }
}

impl ClassicGroup {
    /// Whether the sender may commit. A member's own commit also counts as a heartbeat.
    fn check_commit(&mut self, step: &Step, request: &CommitRequest) -> Result<(), GroupError> {
        let state = self.state;
        if request.generation < 0 && state == ClassicState::Empty {
            return Ok(());
        }
        let member = self.current_member(&request.caller, request.generation)?;
        if request.kind == CommitKind::Transactional {
            return Ok(());
        }
        // A member that has joined but has no assignment yet owns nothing to commit.
        if state == ClassicState::CompletingRebalance {
            return Err(GroupError::RebalanceInProgress);
        }
        member.renew_session(step.now);
        Ok(())
    }
}

impl Group {
    /// A tombstone for each offset of a deleted topic. A tombstone also drops the pending offsets
    /// of its key. So none is written while a pending offset is for a new topic of the same name.
    pub(super) fn stale_offsets(&self, image: &Image) -> impl Iterator<Item = Record> {
        // This runs over all offsets whenever a topic is deleted. Those of one topic are adjacent,
        // so the image is searched once for each topic, and not for each partition.
        let mut last_existing = None;
        let of_deleted_topics = self.offsets.iter().filter_map(move |(key, committed)| {
            let topic = committed.topic_id;
            if last_existing == Some(topic) || image.topics.contains_key(&topic) {
                last_existing = Some(topic);
                return None;
            }
            Some(key)
        });
        let only_pending =
            self.pending_offsets.keys().filter(|key| !self.offsets.contains_key(*key));
        let stale = of_deleted_topics.chain(only_pending).filter(|key| {
            let mut all = self.offsets.get(*key).into_iter().chain(self.pending_offsets.of(key));
            all.all(|committed| !image.topics.contains_key(&committed.topic_id))
        });
        stale.map(|key| self.offset_tombstone(key))
    }

    pub(super) fn offset_tombstone(&self, (topic, partition): &OffsetKey) -> Record {
        Record::Offset {
            group: self.id.clone(),
            topic: topic.clone(),
            partition: *partition,
            committed: None,
        }
    }
}
