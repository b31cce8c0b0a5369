//! The messages that describe a mirror. None of them holds a secret of its source.

use prost::Message;
use serde::{Serialize, Serializer};

use super::{Remark, Stage, TopicKey};

#[derive(Clone, Copy, Message)]
pub(crate) struct ReportRequest {
    /// Has the mirror look at all of the source again now. See [`MirrorStatus::caught_up_ms_ago`].
    #[prost(bool, tag = "1")]
    pub(crate) refreshes: bool,
}

/// What one broker knows of one mirror.
#[derive(Message)]
pub(crate) struct BrokerReport {
    /// The partitions that it leads.
    #[prost(message, repeated, tag = "1")]
    pub(crate) partitions: Vec<PartitionReport>,
    /// Only from the broker that follows the source's metadata.
    #[prost(message, optional, tag = "2")]
    pub(crate) sync: Option<SyncReport>,
}

#[derive(Clone, Message)]
pub(crate) struct PartitionReport {
    #[prost(message, required, tag = "1")]
    pub(crate) topic: TopicKey,
    #[prost(int32, tag = "2")]
    pub(crate) index: i32,
    #[prost(int32, tag = "3")]
    pub(crate) leader_epoch: i32,
    #[prost(int64, tag = "4")]
    pub(crate) log_start_offset: i64,
    #[prost(int64, tag = "5")]
    pub(crate) high_watermark: i64,
    /// The source's high watermark, when it was last heard.
    #[prost(int64, optional, tag = "6")]
    pub(crate) source_end: Option<i64>,
    /// The source's leader epoch, if its leader has confirmed that this log is a prefix of its own.
    #[prost(int32, optional, tag = "7")]
    pub(crate) matched_epoch: Option<i32>,
    /// Why nothing is being copied.
    #[prost(string, optional, tag = "8")]
    pub(crate) problem: Option<String>,
    /// The topic is sealing, and this partition has no open transaction in any in-sync replica.
    #[prost(bool, tag = "9")]
    pub(crate) is_sealed: bool,
}

impl PartitionReport {
    /// How many offsets are yet to be copied.
    pub(crate) fn lag(&self) -> Option<u64> {
        Some(self.source_end?.saturating_sub(self.high_watermark).max(0) as u64)
    }
}

#[derive(Clone, Message)]
pub(crate) struct SyncReport {
    /// What keeps topics, settings or group offsets from following.
    #[prost(message, repeated, tag = "1")]
    pub(crate) problems: Vec<Remark>,
    /// What is left out, and does not hold up a promotion.
    #[prost(message, repeated, tag = "2")]
    pub(crate) warnings: Vec<Remark>,
    #[prost(uint64, optional, tag = "3")]
    pub(crate) caught_up_ms_ago: Option<u64>,
    /// What a promotion, or the last refresh, is waiting for.
    #[prost(string, optional, tag = "4")]
    pub(crate) waiting_for: Option<String>,
    #[prost(uint32, tag = "5")]
    pub(crate) groups: u32,
}

#[derive(Clone, Message, Serialize)]
pub(crate) struct MirrorStatus {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(string, tag = "2")]
    pub(crate) source: String,
    #[prost(string, optional, tag = "3")]
    pub(crate) pattern: Option<String>,
    #[prost(uint64, optional, tag = "4")]
    pub(crate) throttle: Option<u64>,
    #[prost(enumeration = "Stage", tag = "5")]
    #[serde(serialize_with = "stage_by_name")]
    pub(crate) stage: i32,
    #[prost(bool, tag = "6")]
    pub(crate) paused: bool,
    #[prost(message, repeated, tag = "7")]
    pub(crate) topics: Vec<TopicStatus>,
    /// How many of the source's groups have offsets in the mirrored topics.
    #[prost(uint32, tag = "8")]
    pub(crate) groups: u32,
    /// What is not being copied, and why.
    #[prost(message, repeated, tag = "9")]
    pub(crate) problems: Vec<Remark>,
    #[prost(message, repeated, tag = "10")]
    pub(crate) warnings: Vec<Remark>,
    /// Everything that the source had this long ago is here. Only a refresh finds that out.
    #[prost(uint64, optional, tag = "11")]
    pub(crate) caught_up_ms_ago: Option<u64>,
    #[prost(string, optional, tag = "12")]
    pub(crate) waiting_for: Option<String>,
}

#[derive(Clone, Message, Serialize)]
pub(crate) struct TopicStatus {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(enumeration = "Stage", tag = "2")]
    #[serde(serialize_with = "stage_by_name")]
    pub(crate) stage: i32,
    #[prost(uint32, tag = "3")]
    pub(crate) partitions: u32,
    #[prost(uint32, tag = "4")]
    pub(crate) stopped_partitions: u32,
    /// How many offsets the partitions span here.
    #[prost(uint64, tag = "5")]
    pub(crate) copied: u64,
    /// How many more they span at the source. `None` unless that is known for every partition.
    #[prost(uint64, optional, tag = "6")]
    pub(crate) lag: Option<u64>,
    /// The admin client works this out from two replies. `None` while the lag does not shrink.
    #[prost(uint64, optional, tag = "7")]
    pub(crate) seconds_left: Option<u64>,
}

fn stage_by_name<S: Serializer>(stage: &i32, serializer: S) -> Result<S::Ok, S::Error> {
    Stage::try_from(*stage).ok().serialize(serializer)
}

#[derive(Message, Serialize)]
pub(crate) struct Preview {
    #[prost(message, repeated, tag = "1")]
    pub(crate) topics: Vec<PreviewedTopic>,
    /// What would not carry over.
    #[prost(message, repeated, tag = "2")]
    pub(crate) left_out: Vec<Remark>,
}

#[derive(Message, Serialize)]
pub(crate) struct PreviewedTopic {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(uint32, tag = "2")]
    pub(crate) partitions: u32,
    /// The source's topic was promoted from a topic of this cluster, which now becomes its copy.
    #[prost(bool, tag = "3")]
    pub(crate) exists: bool,
}

/// Asks a partition's leader to compare a part of its log with the source's.
#[derive(Clone, Message)]
pub(crate) struct CompareRequest {
    #[prost(string, tag = "1")]
    pub(crate) topic: String,
    #[prost(int32, tag = "2")]
    pub(crate) index: i32,
    #[prost(int64, tag = "3")]
    pub(crate) from: i64,
}

#[derive(Message)]
pub(crate) struct Comparison {
    /// Where the next part begins.
    #[prost(int64, tag = "1")]
    pub(crate) next: i64,
    #[prost(int64, tag = "2")]
    pub(crate) high_watermark: i64,
    #[prost(int64, tag = "3")]
    pub(crate) source_end: i64,
    /// Records that both sides have, and that are the same.
    #[prost(uint64, tag = "4")]
    pub(crate) matching: u64,
    /// Records of a compacted topic that only one side still has.
    #[prost(uint64, tag = "5")]
    pub(crate) compacted: u64,
    #[prost(string, optional, tag = "6")]
    pub(crate) difference: Option<String>,
}
