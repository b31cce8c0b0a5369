//! The messages that change something: an operator's commands, and what brokers copy from the source.

use std::collections::BTreeMap;
use std::fmt;

use prost::{Message, Oneof};

use super::{Lineage, TopicKey};

#[derive(Clone, PartialEq, Message)]
pub(crate) struct MirrorSettings {
    #[prost(message, required, tag = "1")]
    pub(crate) source: SourceSettings,
    /// A Java regular expression for the whole of a topic's name. `None` selects every topic.
    #[prost(string, optional, tag = "2")]
    pub(crate) topics: Option<String>,
    /// Bytes per second for each broker, or 0 for no limit.
    #[prost(uint64, tag = "3")]
    pub(crate) throttle: u64,
    #[prost(bool, tag = "4")]
    pub(crate) skips_groups: bool,
    #[prost(bool, tag = "5")]
    pub(crate) skips_acls: bool,
    #[prost(bool, tag = "6")]
    pub(crate) skips_quotas: bool,
}

/// These two change only together. Otherwise a user who may not read the password could have it sent
/// to another address.
#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub(crate) struct SourceSettings {
    /// `HOST:PORT` of one or more brokers, separated by commas.
    #[prost(string, tag = "1")]
    pub(crate) bootstrap: String,
    /// Kafka's client properties for TLS and SASL. They are secret.
    #[prost(btree_map = "string, string", tag = "2")]
    pub(crate) properties: BTreeMap<String, String>,
}

impl fmt::Debug for SourceSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceSettings").field("bootstrap", &self.bootstrap).finish_non_exhaustive()
    }
}

/// An operator's command.
#[derive(Clone, Message)]
pub(crate) struct Change {
    #[prost(oneof = "ChangeKind", tags = "1, 2, 3, 4, 5, 6, 7")]
    pub(crate) kind: Option<ChangeKind>,
}

#[derive(Clone, Oneof)]
pub(crate) enum ChangeKind {
    #[prost(message, tag = "1")]
    Create(NewMirror),
    #[prost(message, tag = "2")]
    SetSource(SourceSettings),
    #[prost(uint64, tag = "3")]
    SetThrottle(u64),
    #[prost(message, tag = "4")]
    Pause(()),
    /// This also calls off a promotion that is still waiting.
    #[prost(message, tag = "5")]
    Resume(()),
    #[prost(message, tag = "6")]
    Promote(Promotion),
    /// Whether to delete the topics that are not promoted, too.
    #[prost(bool, tag = "7")]
    Delete(bool),
}

#[derive(Clone, Message)]
pub(crate) struct NewMirror {
    /// Random. It makes a retry harmless, and tells the mirror from an earlier one of its name.
    #[prost(fixed64, tag = "1")]
    pub(crate) id: u64,
    #[prost(message, required, tag = "2")]
    pub(crate) settings: MirrorSettings,
    /// The broker fills this in, once it has reached the source.
    #[prost(string, tag = "3")]
    pub(crate) source_cluster: String,
}

#[derive(Clone, Message)]
pub(crate) struct Promotion {
    /// A pattern as in [`MirrorSettings::topics`]. `None` promotes the whole mirror.
    #[prost(string, optional, tag = "1")]
    pub(crate) topics: Option<String>,
    #[prost(bool, tag = "2")]
    pub(crate) is_forced: bool,
}

/// What a broker asks the controller to record. Any of it may arrive late, or twice.
#[derive(Clone, Message)]
pub(crate) struct Update {
    #[prost(fixed64, tag = "1")]
    pub(crate) mirror_id: u64,
    #[prost(message, repeated, tag = "2")]
    pub(crate) topics: Vec<SourceTopic>,
    #[prost(message, repeated, tag = "3")]
    pub(crate) new_epochs: Vec<NewEpoch>,
    /// Offsets that the source has deleted before they were copied.
    #[prost(message, repeated, tag = "4")]
    pub(crate) gaps: Vec<OffsetRange>,
    /// The source's ACLs and quotas, as encoded `Changes` of the metadata.
    #[prost(bytes, optional, tag = "5")]
    pub(crate) security: Option<Vec<u8>>,
    /// Nothing is missing from these draining topics.
    #[prost(message, optional, tag = "6")]
    pub(crate) drained: Option<Drained>,
    /// No transaction is open in these sealing topics.
    #[prost(message, repeated, tag = "7")]
    pub(crate) sealed: Vec<TopicEpochs>,
    /// Offsets that are about to be truncated, because the source has other records there.
    #[prost(message, repeated, tag = "8")]
    pub(crate) truncations: Vec<OffsetRange>,
}

/// A topic as the source has it.
#[derive(Clone, Message)]
pub(crate) struct SourceTopic {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(message, required, tag = "2")]
    pub(crate) id: TopicKey,
    /// Known only if the source is klamm, and the topic was a mirror's there.
    #[prost(message, optional, tag = "3")]
    pub(crate) lineage: Option<Lineage>,
    /// One for each partition.
    #[prost(int32, repeated, tag = "4")]
    pub(crate) leader_epochs: Vec<i32>,
    /// The settings that the copy is to have.
    #[prost(btree_map = "string, string", tag = "5")]
    pub(crate) settings: BTreeMap<String, String>,
    /// The broker's `default.replication.factor`, if that is set.
    #[prost(int32, optional, tag = "6")]
    pub(crate) replication_factor: Option<i32>,
}

/// A leader needs a new leader epoch before it can copy more.
#[derive(Clone, Message)]
pub(crate) struct NewEpoch {
    #[prost(message, required, tag = "1")]
    pub(crate) topic: TopicKey,
    #[prost(int32, tag = "2")]
    pub(crate) index: i32,
    #[prost(int32, tag = "3")]
    pub(crate) current_epoch: i32,
    /// The source's leader epoch, which the new one must exceed.
    #[prost(int32, tag = "4")]
    pub(crate) source_epoch: i32,
}

/// Some offsets of one partition.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct OffsetRange {
    #[prost(message, required, tag = "1")]
    pub(crate) topic: TopicKey,
    #[prost(int32, tag = "2")]
    pub(crate) index: i32,
    #[prost(int64, tag = "3")]
    pub(crate) start: i64,
    #[prost(int64, tag = "4")]
    pub(crate) end: i64,
}

#[derive(Clone, Message)]
pub(crate) struct Drained {
    #[prost(message, repeated, tag = "1")]
    pub(crate) topics: Vec<TopicKey>,
    /// The source has no other topic that the mirror selects.
    #[prost(bool, tag = "2")]
    pub(crate) is_whole_mirror: bool,
}

/// The leader epoch in which each of a topic's partitions was looked at.
#[derive(Clone, Message)]
pub(crate) struct TopicEpochs {
    #[prost(message, required, tag = "1")]
    pub(crate) topic: TopicKey,
    #[prost(int32, repeated, tag = "2")]
    pub(crate) leader_epochs: Vec<i32>,
}

#[derive(Clone, Message)]
pub(crate) struct CopiedOffsets {
    #[prost(message, repeated, tag = "1")]
    pub(crate) groups: Vec<GroupOffsets>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct GroupOffsets {
    #[prost(string, tag = "1")]
    pub(crate) group: String,
    #[prost(message, repeated, tag = "2")]
    pub(crate) offsets: Vec<CopiedOffset>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct CopiedOffset {
    /// The id of the copy.
    #[prost(message, required, tag = "1")]
    pub(crate) topic: TopicKey,
    #[prost(int32, tag = "2")]
    pub(crate) index: i32,
    #[prost(int64, tag = "3")]
    pub(crate) offset: i64,
    #[prost(int32, optional, tag = "4")]
    pub(crate) leader_epoch: Option<i32>,
    #[prost(string, tag = "5")]
    pub(crate) metadata: String,
}
