//! Everything that klamm adds to Kafka's protocol: six private API keys, and tagged fields.
//!
//! Kafka numbers its own tags from 0 in each structure, and readers skip tags that they do not
//! know. klamm's begin at 10,000. A number has a meaning only in the structure that its entry
//! names, and it is never reused there.

/// klamm's own APIs. Their bodies are Protocol Buffers. Controllers serve the first two, and brokers
/// the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PrivateApi {
    Raft = 10_000,
    Controller = 10_001,
    Mirror = 10_002,
    Bucket = 10_003,
    Registry = 10_004,
    Activity = 10_005,
}

impl PrivateApi {
    /// The API of the request in `frame`, unless it is one of Kafka's.
    pub(crate) fn of(frame: &[u8]) -> Option<Self> {
        let key = i16::from_be_bytes(*frame.first_chunk()?);
        [Self::Raft, Self::Controller, Self::Mirror, Self::Bucket, Self::Registry, Self::Activity]
            .into_iter()
            .find(|&api| api as i16 == key)
    }
}

/// The header of a request between brokers: the sender's id, broker epoch and incarnation.
pub(crate) const CALLER_TAG: i32 = 10_000;

/// A Fetch request, empty: the sender's own copy is corrupt, so a follower serves the fetch too.
pub(crate) const REPAIR_TAG: i32 = 10_000;
/// A partition in a follower's Fetch, and in the reply: the first dirty offset and the tombstone
/// horizon.
pub(crate) const CLEANUP_TAG: i32 = 10_000;
/// A partition in the reply to a follower that ends before the log start offset: the producer state
/// at that offset.
pub(crate) const PRODUCERS_TAG: i32 = 10_001;
/// A partition in the reply to a follower that is catching up: when its batches first arrived.
pub(crate) const ARRIVALS_TAG: i32 = 10_002;

/// In a Metadata request this is empty, and asks for the `Lineage` of each topic that is or was a
/// mirror's. The reply has that in those topics, and the empty tag to show that the broker
/// serves the private APIs for brokers.
pub(crate) const LINEAGE_TAG: i32 = 10_000;

/// A ListOffsets request and its reply: committed offsets, and the lag that the leader measures.
pub(crate) const LAG_TAG: i32 = 10_000;
/// A ListOffsets request, empty, and each partition in its reply: `PartitionDetails`.
pub(crate) const DETAILS_TAG: i32 = 10_001;
/// Like `LAG_TAG`, from a client. It gets the lag of the topics that it may describe.
pub(crate) const CLIENT_LAG_TAG: i32 = 10_002;

/// A partition in the reply to DescribeShareGroupOffsets or ReadShareGroupStateSummary: a
/// `QueueReport`.
pub(crate) const QUEUE_TAG: i32 = 10_000;

/// A marker in WriteTxnMarkers: where its decision lies in the coordinator's log, and each
/// partition's leader epoch. With these, a delayed copy of the marker does nothing.
pub(crate) const DECISION_TAG: i32 = 10_000;

/// A ListPartitionReassignments request, empty, and its reply: the balancer's report.
pub(crate) const REPORT_TAG: i32 = 10_000;
/// A DescribeQuorum request, empty, and its reply: the faults that only the controller knows of.
pub(crate) const HEALTH_TAG: i32 = 10_000;
/// A directory in a DescribeLogDirs reply, empty: its writes are stalled.
pub(crate) const STALLED_TAG: i32 = 10_000;
/// An ElectLeaders request: acknowledges the losses that the metadata showed at this version.
pub(crate) const ACKNOWLEDGE_TAG: i32 = 10_000;

/// A committed offset in `__consumer_offsets`: when it expires, if its commit set that.
pub(crate) const EXPIRY_TAG: u64 = 10_000;
/// A committed offset in `__consumer_offsets`, empty: a mirror has copied it from its source.
pub(crate) const MIRRORED_TAG: u64 = 10_001;
/// A consumer or Streams group's epoch in `__consumer_offsets`: when its last member left.
pub(crate) const EMPTIED_AT_TAG: u64 = 10_000;
/// A transaction in `__transaction_state`: the producer's epoch before the current one.
pub(crate) const LAST_EPOCH_TAG: u64 = 10_000;
/// A share group's topics in `__consumer_offsets`: the latest state epoch that it has given out.
/// Also a partition in DeleteShareGroupState: the state is kept if its epoch is above this one.
pub(crate) const STATE_EPOCH_TAG: u64 = 10_000;
/// A snapshot in `__share_group_state`, and a partition in WriteShareGroupState and in the reply to
/// ReadShareGroupState: the number of the leader's write, the scheduled records that wait, and counts.
pub(crate) const CHECKPOINT_TAG: u64 = 10_000;
