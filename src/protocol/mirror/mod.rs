//! The messages of `PrivateApi::Mirror`, by which operators manage mirrors and brokers run them.
//!
//! They are Protocol Buffers, and the metadata stores some of them. Add fields, and never reuse a
//! tag.

mod changes;
mod reports;

use prost::{Enumeration, Message, Oneof};
use serde::Serialize;
use uuid::Uuid;

use crate::base::types::{PartitionId, TopicId};
pub(crate) use changes::*;
pub(crate) use reports::*;

#[derive(Clone, Message)]
pub(crate) struct Call {
    /// The mirror's name. It is empty to ask for the status of all mirrors.
    #[prost(string, tag = "1")]
    pub(crate) mirror: String,
    #[prost(oneof = "Request", tags = "2, 3, 4, 5, 6, 7, 8")]
    pub(crate) request: Option<Request>,
}

#[derive(Clone, Oneof)]
pub(crate) enum Request {
    #[prost(message, tag = "2")]
    Status(ReportRequest),
    /// Says what a mirror with these settings would copy, and changes nothing.
    #[prost(message, tag = "3")]
    Preview(MirrorSettings),
    #[prost(message, tag = "4")]
    Change(Change),
    #[prost(message, tag = "5")]
    Compare(CompareRequest),
    /// Between brokers: the part of the status that one broker knows.
    #[prost(message, tag = "6")]
    BrokerReport(ReportRequest),
    /// Between brokers: offsets of the source's groups, for their coordinator.
    #[prost(message, tag = "7")]
    CopyOffsets(CopiedOffsets),
    /// From a broker to the controller.
    #[prost(message, tag = "8")]
    Update(Update),
}

/// A reply has an error, or else the field that belongs to its request.
#[derive(Message)]
pub(crate) struct Reply {
    /// One of Kafka's error codes.
    #[prost(int32, tag = "1")]
    pub(crate) error_code: i32,
    #[prost(string, tag = "2")]
    pub(crate) error_message: String,
    #[prost(message, repeated, tag = "3")]
    pub(crate) statuses: Vec<MirrorStatus>,
    #[prost(message, optional, tag = "4")]
    pub(crate) preview: Option<Preview>,
    #[prost(message, optional, tag = "5")]
    pub(crate) comparison: Option<Comparison>,
    #[prost(message, optional, tag = "6")]
    pub(crate) report: Option<BrokerReport>,
    /// The topics, ACLs or quotas of an [`Update`] that the controller has refused.
    #[prost(message, repeated, tag = "7")]
    pub(crate) refused: Vec<Remark>,
}

/// How far a topic has come on its way from a copy to a topic of its own. A whole mirror has a stage
/// too, which is never `Sealing`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Enumeration, Serialize)]
#[serde(rename_all = "lowercase")]
#[repr(i32)]
pub(crate) enum Stage {
    Following = 0,
    /// It is promoted as soon as the source is quiet and nothing is missing.
    Draining = 1,
    /// Nothing more is copied, and the leaders abort the open transactions.
    Sealing = 2,
    /// The topic takes writes.
    Promoted = 3,
}

/// Where a topic's records come from. Metadata tells this to a mirror that reads the topic.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Lineage {
    /// The id of the topic that this one is, or was, a copy of.
    #[prost(message, required, tag = "1")]
    pub(crate) source_topic: TopicKey,
    /// How often the topic and its ancestors were promoted. Of two topics that have been copies of
    /// each other, the one with the higher count was promoted last.
    #[prost(uint32, tag = "2")]
    pub(crate) promotions: u32,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct TopicKey {
    #[prost(fixed64, tag = "1")]
    high: u64,
    #[prost(fixed64, tag = "2")]
    low: u64,
}

impl From<TopicId> for TopicKey {
    fn from(id: TopicId) -> Self {
        let (high, low) = id.0.as_u64_pair();
        Self { high, low }
    }
}

impl TopicKey {
    pub(crate) fn id(self) -> TopicId {
        TopicId(Uuid::from_u64_pair(self.high, self.low))
    }

    pub(crate) fn partition(self, index: i32) -> PartitionId {
        PartitionId { topic: self.id(), index }
    }
}

/// Something that an operator should know about a topic, or about another subject.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Message, Serialize)]
pub(crate) struct Remark {
    #[prost(string, tag = "1")]
    pub(crate) subject: String,
    #[prost(string, tag = "2")]
    pub(crate) message: String,
}

impl Remark {
    pub(crate) fn new(subject: impl ToString, message: impl ToString) -> Self {
        Self { subject: subject.to_string(), message: message.to_string() }
    }
}
