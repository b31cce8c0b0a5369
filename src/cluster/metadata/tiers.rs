//! What the metadata has of tiered storage: each partition's remote tier, and the state of the
//! cluster's folder in the bucket. The messages are stored: add fields, and never reuse a tag.

use std::sync::Arc;

use anyhow::ensure;
use imbl::OrdMap;
use prost::Message;

use super::Image;
use super::stored::PartitionKey;
use crate::base::types::{Offset, PartitionId, TopicId};
use crate::storage::remote::{Folder, RemoteCompaction, RemoteLog, Segment};

/// How many snapshots of the metadata the bucket keeps, with all the objects that they name.
pub(crate) const KEPT_SNAPSHOTS: usize = 12;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tiers {
    pub(crate) logs: OrdMap<PartitionId, Arc<RemoteLog>>,
    pub(crate) segment_count: usize,
    /// For a topic that was restored from the bucket: the id that it had there.
    pub(crate) restored_from: OrdMap<TopicId, TopicId>,
    /// `None` until a broker has reached the store.
    pub(crate) folder: Option<FolderState>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct FolderState {
    #[prost(fixed64, tag = "1")]
    pub(crate) id: u64,
    /// No object is accepted whose upload began before this version of the metadata. Only such
    /// objects are ever deleted, so one that is deleted cannot be listed afterwards.
    #[prost(uint64, tag = "2")]
    pub(crate) fenced_before: u64,
    /// The latest snapshots that brokers have set out to write, oldest first.
    #[prost(message, repeated, tag = "3")]
    pub(crate) snapshots: Vec<SnapshotId>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Message)]
pub(crate) struct SnapshotId {
    #[prost(uint64, tag = "1")]
    pub(crate) number: u64,
    /// Tells this cluster's snapshot from that of a copy of the cluster.
    #[prost(fixed64, tag = "2")]
    pub(crate) nonce: u64,
}

/// Unlike other records this is a difference, because a remote tier can have many segments.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct RemoteLogChange {
    #[prost(message, required, tag = "1")]
    pub(crate) partition: PartitionKey,
    /// Raises the log start offset, if it is greater.
    #[prost(int64, tag = "2")]
    pub(crate) start: i64,
    /// Each goes at the end, or replaces the segments that have its offsets.
    #[prost(message, repeated, tag = "3")]
    pub(crate) segments: Vec<Segment>,
    #[prost(message, optional, tag = "4")]
    pub(crate) compaction: Option<RemoteCompaction>,
}

impl FolderState {
    pub(crate) fn folder(&self) -> Folder {
        Folder(self.id)
    }

    /// Whether this cluster has never announced `snapshot`. Of one that is older than all which it
    /// remembers, it cannot tell.
    pub(crate) fn is_strange(&self, snapshot: SnapshotId) -> bool {
        self.snapshots.first().is_some_and(|oldest| snapshot.number >= oldest.number)
            && !self.snapshots.contains(&snapshot)
    }
}

impl RemoteLogChange {
    pub(crate) fn starting_at(partition: PartitionId, start: Offset) -> Self {
        Self { partition: partition.into(), start: start.0, ..Self::default() }
    }

    /// The change that builds `log` from nothing.
    pub(crate) fn whole(partition: PartitionId, log: &RemoteLog) -> Self {
        Self {
            segments: log.segments.iter().map(|segment| Segment::clone(segment)).collect(),
            compaction: Some(log.compaction.clone()),
            ..Self::starting_at(partition, log.start)
        }
    }
}

impl Tiers {
    pub(crate) fn logs_of(
        &self,
        topic: TopicId,
    ) -> impl Iterator<Item = (PartitionId, &RemoteLog)> {
        let ids = PartitionId { topic, index: 0 }..=PartitionId { topic, index: i32::MAX };
        self.logs.range(ids).map(|(&id, log)| (id, &**log))
    }

    pub(crate) fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.logs.values().flat_map(|log| &log.segments)
    }

    pub(super) fn remove_topic(&mut self, topic: TopicId) {
        for id in Vec::from_iter(self.logs_of(topic).map(|(id, _)| id)) {
            self.segment_count -= self.logs.remove(&id).map_or(0, |log| log.segments.len());
        }
        self.restored_from.remove(&topic);
    }
}

impl Image {
    pub(super) fn change_remote_log(&mut self, change: RemoteLogChange) -> anyhow::Result<()> {
        let id = change.partition.into();
        ensure!(self.partition(id).is_some(), "there is no partition {id}");
        let log = Arc::make_mut(self.tiers.logs.entry(id).or_default());
        self.tiers.segment_count -= log.segments.len();
        for segment in change.segments {
            log.insert(segment);
        }
        log.delete_before(Offset(change.start));
        if let Some(compaction) = change.compaction {
            log.compaction = compaction;
        }
        self.tiers.segment_count += log.segments.len();
        Ok(())
    }
}
