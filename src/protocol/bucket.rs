//! The messages of `PrivateApi::Bucket`, by which operators look at tiered storage and restore from it.
//!
//! They are Protocol Buffers, and the bucket stores [`GroupOffsets`]. Add fields, and never reuse a
//! tag.

use prost::{Message, Oneof};
use serde::Serialize;

#[derive(Clone, Message)]
pub(crate) struct Call {
    #[prost(oneof = "Request", tags = "1, 2, 3, 4, 5")]
    pub(crate) request: Option<Request>,
}

#[derive(Clone, Oneof)]
pub(crate) enum Request {
    /// The value says whether the reply should have the topics.
    #[prost(bool, tag = "1")]
    Status(bool),
    /// The broker uploads what its partitions and its groups have.
    #[prost(message, tag = "2")]
    Upload(()),
    /// The broker writes a snapshot of the metadata. With `true`, it does so only if there is none.
    #[prost(bool, tag = "3")]
    Snapshot(bool),
    #[prost(message, tag = "4")]
    ListBackups(()),
    #[prost(message, tag = "5")]
    Restore(RestoreRequest),
}

#[derive(Clone, Message)]
pub(crate) struct RestoreRequest {
    /// Without one, it is the only backup that can be meant.
    #[prost(string, optional, tag = "1")]
    pub(crate) backup: Option<String>,
    /// Without one, all topics and the cluster's settings are restored.
    #[prost(string, optional, tag = "2")]
    pub(crate) topic: Option<String>,
    #[prost(string, optional, tag = "3")]
    pub(crate) new_name: Option<String>,
}

/// A reply has an error, or else the field that belongs to its request.
#[derive(Message)]
pub(crate) struct Reply {
    /// One of Kafka's error codes.
    #[prost(int32, tag = "1")]
    pub(crate) error_code: i32,
    #[prost(string, tag = "2")]
    pub(crate) error_message: String,
    #[prost(message, optional, tag = "3")]
    pub(crate) status: Option<BrokerStatus>,
    #[prost(message, repeated, tag = "4")]
    pub(crate) backups: Vec<Backup>,
    #[prost(message, optional, tag = "5")]
    pub(crate) restored: Option<Restored>,
}

#[derive(Clone, Message, Serialize)]
pub(crate) struct BrokerStatus {
    #[prost(int32, tag = "1")]
    pub(crate) broker: i32,
    /// `None` if the broker has no bucket.
    #[prost(string, optional, tag = "2")]
    pub(crate) url: Option<String>,
    /// The name of this cluster's folder in the bucket.
    #[prost(string, optional, tag = "3")]
    pub(crate) backup: Option<String>,
    /// About how much its partitions have yet to upload.
    #[prost(uint64, tag = "4")]
    pub(crate) pending_bytes: u64,
    /// For how long the oldest of that has waited.
    #[prost(uint64, tag = "5")]
    pub(crate) pending_ms: u64,
    #[prost(message, repeated, tag = "6")]
    pub(crate) faults: Vec<Fault>,
    /// All tiered topics of the cluster.
    #[prost(message, repeated, tag = "7")]
    #[serde(skip)]
    pub(crate) topics: Vec<TieredTopic>,
}

#[derive(Clone, Message, Serialize)]
pub(crate) struct Fault {
    /// `upload`, `read`, `rewrite`, `backup`, or `damage`.
    #[prost(string, tag = "1")]
    pub(crate) kind: String,
    #[prost(string, tag = "2")]
    pub(crate) cause: String,
}

#[derive(Clone, Message, Serialize)]
pub(crate) struct TieredTopic {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    /// The size of its batches in the bucket.
    #[prost(uint64, tag = "2")]
    pub(crate) bytes: u64,
    /// How much of that is still in the backup that it was restored from.
    #[prost(uint64, tag = "3")]
    pub(crate) borrowed_bytes: u64,
    #[prost(message, repeated, tag = "4")]
    pub(crate) partitions: Vec<TieredPartition>,
}

/// The offsets that the bucket has. `end` is not one of them.
#[derive(Clone, Copy, Message, Serialize)]
pub(crate) struct TieredPartition {
    #[prost(int32, tag = "1")]
    pub(crate) partition: i32,
    #[prost(int64, tag = "2")]
    pub(crate) start: i64,
    #[prost(int64, tag = "3")]
    pub(crate) end: i64,
}

/// One cluster's folder, as its latest snapshot shows it.
#[derive(Clone, Message, Serialize)]
pub(crate) struct Backup {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(string, tag = "2")]
    pub(crate) cluster_id: String,
    /// In milliseconds since 1970.
    #[prost(int64, tag = "3")]
    pub(crate) time: i64,
    /// It is the folder of the cluster that was asked.
    #[prost(bool, tag = "4")]
    pub(crate) is_own: bool,
    #[prost(uint64, tag = "5")]
    pub(crate) topics: u64,
    #[prost(uint64, tag = "6")]
    pub(crate) bytes: u64,
}

#[derive(Message, Serialize)]
pub(crate) struct Restored {
    #[prost(message, required, tag = "1")]
    pub(crate) backup: Backup,
    /// The topics that have come back with records.
    #[prost(message, repeated, tag = "2")]
    pub(crate) topics: Vec<TieredTopic>,
    /// The topics that were not tiered, and so have come back with their settings alone.
    #[prost(string, repeated, tag = "3")]
    pub(crate) empty_topics: Vec<String>,
    /// For the caller to commit, since the coordinators are on other brokers.
    #[prost(message, repeated, tag = "4")]
    pub(crate) groups: Vec<GroupOffsets>,
    /// What could not be restored, and why.
    #[prost(string, repeated, tag = "5")]
    pub(crate) problems: Vec<String>,
}

#[derive(Clone, PartialEq, Message, Serialize)]
pub(crate) struct GroupOffsets {
    #[prost(string, tag = "1")]
    pub(crate) group: String,
    /// Its offsets are then the start offsets of its share partitions.
    #[prost(bool, tag = "2")]
    pub(crate) is_share_group: bool,
    #[prost(message, repeated, tag = "3")]
    pub(crate) offsets: Vec<GroupOffset>,
}

#[derive(Clone, PartialEq, Message, Serialize)]
pub(crate) struct GroupOffset {
    /// The bucket has the topic's id here, and a reply its name.
    #[prost(string, tag = "1")]
    pub(crate) topic: String,
    #[prost(int32, tag = "2")]
    pub(crate) partition: i32,
    #[prost(int64, tag = "3")]
    pub(crate) offset: i64,
    #[prost(string, tag = "4")]
    pub(crate) metadata: String,
}
