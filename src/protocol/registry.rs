//! The messages of `PrivateApi::Registry`. With them, klamm's tools reach the schema registry over
//! their Kafka connection, and brokers reach the leader of its topic.

use bytes::Bytes;
use prost::Message;

#[derive(Message)]
pub(crate) struct Call {
    #[prost(oneof = "Request", tags = "1, 2")]
    pub(crate) request: Option<Request>,
    /// If a broker forwards a client's request to the leader: the encoded `Sender`.
    #[prost(bytes = "bytes", optional, tag = "3")]
    pub(crate) sender: Option<Bytes>,
}

#[derive(prost::Oneof)]
pub(crate) enum Request {
    /// Answered with a [`RestReply`].
    #[prost(message, tag = "1")]
    Rest(RestRequest),
    /// Answered with a [`TailReply`]. Only brokers may send this.
    #[prost(message, tag = "2")]
    Tail(TailRequest),
}

/// A request of the REST API, as it would come over HTTP.
#[derive(Clone, Message)]
pub(crate) struct RestRequest {
    #[prost(string, tag = "1")]
    pub(crate) method: String,
    /// The path with its query, such as `/subjects?deleted=true`.
    #[prost(string, tag = "2")]
    pub(crate) target: String,
    #[prost(bytes = "bytes", tag = "3")]
    pub(crate) body: Bytes,
}

#[derive(Message)]
pub(crate) struct RestReply {
    /// HTTP's status code.
    #[prost(uint32, tag = "1")]
    pub(crate) status: u32,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) body: Bytes,
}

/// Asks the leader for the committed records that follow those which a broker has.
#[derive(Clone, Message)]
pub(crate) struct TailRequest {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) topic_id: Vec<u8>,
    #[prost(int64, tag = "2")]
    pub(crate) next_offset: i64,
    /// The leader epoch of the batch before `next_offset`.
    #[prost(int32, optional, tag = "3")]
    pub(crate) last_epoch: Option<i32>,
    /// That of the last reply.
    #[prost(int64, tag = "4")]
    pub(crate) tombstone_horizon: i64,
}

#[derive(Message)]
pub(crate) struct TailReply {
    /// False if the broker does not lead the topic, or cannot yet tell how much is committed.
    #[prost(bool, tag = "1")]
    pub(crate) is_served: bool,
    /// What the caller has is not the beginning of this log, so it must start again.
    #[prost(bool, tag = "2")]
    pub(crate) has_diverged: bool,
    /// Whole batches, as in a Fetch reply.
    #[prost(bytes = "bytes", tag = "3")]
    pub(crate) batches: Bytes,
    #[prost(int64, tag = "4")]
    pub(crate) high_watermark: i64,
    /// Compaction may have dropped the tombstones before this offset.
    #[prost(int64, tag = "5")]
    pub(crate) tombstone_horizon: i64,
}
