//! The mirrors in an image, and what marks a topic as one of theirs. Both are stored as they are,
//! so add fields and never reuse a tag.

use std::collections::BTreeMap;
use std::sync::Arc;

use prost::Message;

use super::{Changes, Image, Topic};
use crate::base::types::{Offset, Timestamp};
use crate::protocol::mirror::{Lineage, MirrorSettings, OffsetRange, Stage};

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Mirror {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    /// Random, so that a later mirror of the same name has another.
    #[prost(fixed64, tag = "2")]
    pub(crate) id: u64,
    #[prost(message, required, tag = "3")]
    pub(crate) settings: MirrorSettings,
    /// The source's cluster id. Nothing is copied from an address that answers with another.
    #[prost(string, tag = "4")]
    pub(crate) source_cluster: String,
    #[prost(bool, tag = "5")]
    pub(crate) is_paused: bool,
    #[prost(enumeration = "Stage", tag = "6")]
    pub(crate) stage: i32,
    /// The ACLs and quotas that came from the source, and so change and go with the source's.
    #[prost(message, required, tag = "7")]
    pub(crate) copied_security: Changes,
}

/// A topic has this from the time when a mirror takes it on, and keeps it after its promotion.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Origin {
    #[prost(fixed64, tag = "1")]
    pub(crate) mirror_id: u64,
    #[prost(message, required, tag = "2")]
    pub(crate) lineage: Lineage,
    #[prost(enumeration = "Stage", tag = "3")]
    pub(crate) stage: i32,
    /// When the mirror took the topic on, in milliseconds since 1970.
    #[prost(int64, tag = "4")]
    pub(crate) mirrored_since: i64,
    /// The latest gap of each partition that has had one.
    #[prost(btree_map = "int32, message", tag = "5")]
    pub(crate) gaps: BTreeMap<i32, OffsetRange>,
    /// The latest few of each partition, sorted by partition and then by time.
    #[prost(message, repeated, tag = "6")]
    pub(crate) truncations: Vec<Truncation>,
}

/// A mirror has dropped records that its source does not have.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Truncation {
    #[prost(message, required, tag = "1")]
    pub(crate) offsets: OffsetRange,
    /// In milliseconds since 1970.
    #[prost(int64, tag = "2")]
    pub(crate) time: i64,
}

impl Origin {
    /// The lowest offset to which a partition has been truncated since `time`. Whoever had read
    /// further by then has not seen the records that are there now.
    pub(crate) fn truncated_since(&self, index: i32, time: Timestamp) -> Option<Offset> {
        let first = self.truncations.partition_point(|it| it.offsets.index < index);
        let own = self.truncations[first..].iter().take_while(|it| it.offsets.index == index);
        own.filter(|it| it.time >= time.0).map(|it| Offset(it.offsets.start)).min()
    }
}

impl Topic {
    /// `None` if the topic has never belonged to a mirror.
    pub(crate) fn mirror_stage(&self) -> Option<Stage> {
        self.origin.as_ref().map(|origin| origin.stage())
    }

    /// Whether the topic belongs to a mirror, and refuses clients' writes.
    pub(crate) fn is_read_only(&self) -> bool {
        self.mirror_stage().is_some_and(|stage| stage < Stage::Promoted)
    }

    /// Whether a mirror still copies to this topic.
    pub(crate) fn follows_source(&self) -> bool {
        self.mirror_stage().is_some_and(|stage| stage < Stage::Sealing)
    }
}

impl Image {
    /// The topics of a mirror, with those that it has promoted.
    pub(crate) fn topics_of(&self, mirror_id: u64) -> impl Iterator<Item = (&Arc<Topic>, &Origin)> {
        self.topics.values().filter_map(move |topic| {
            let origin = topic.origin.as_deref().filter(|origin| origin.mirror_id == mirror_id)?;
            Some((topic, origin))
        })
    }
}
