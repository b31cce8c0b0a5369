//! What a fetch asks for and what it gets, free of the protocol's versions.

use tokio::time::Instant;

use crate::base::types::{BrokerId, LeaderEpoch, Offset};
use crate::partition::replica::{Isolation, PartitionError};
use crate::partition::view::TopicRef;
use crate::storage::remote::Download;
use crate::storage::{AbortedTxn, Arrivals, Chunk, CleanupOffsets, SendFile};

/// Who has sent a fetch. That decides which replicas serve it, and how far it may read.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum FetchOrigin {
    /// `rack` is `None` for a client that is too old to read from followers, and empty for one that
    /// has no `client.rack`.
    Consumer { rack: Option<String>, isolation: Isolation },
    /// A follower reads all that is written. Without a broker epoch it is still served, but
    /// its fetches count neither for the high watermark nor for the ISR.
    Follower { broker: BrokerId, broker_epoch: Option<u64> },
    /// A broker whose own copy is corrupt. Any replica serves it, up to the log end offset.
    ReplicaRepairer,
}

impl FetchOrigin {
    pub(super) fn is_follower(&self) -> bool {
        matches!(self, Self::Follower { .. })
    }

    /// The sender, if it is a follower that has given a broker epoch.
    pub(crate) fn registered_follower(&self) -> Option<BrokerId> {
        match self {
            Self::Follower { broker, broker_epoch: Some(_) } => Some(*broker),
            _ => None,
        }
    }

    pub(crate) fn isolation(&self) -> Isolation {
        match self {
            Self::Consumer { isolation, .. } => *isolation,
            Self::Follower { .. } | Self::ReplicaRepairer => Isolation::ReadUncommitted,
        }
    }
}

/// A topic as the client refers to it, and a partition's index.
pub(super) type PartitionKey = (TopicRef, i32);

/// One partition of a fetch. A fetch session keeps it from one request to the next.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PartitionFetch {
    pub(crate) topic: TopicRef,
    pub(crate) index: i32,
    pub(crate) offset: Offset,
    pub(crate) max_bytes: usize,
    /// The leader epoch that the client believes to be current.
    pub(crate) current_epoch: Option<LeaderEpoch>,
    /// The leader epoch of the record before `offset`, as the client read it.
    pub(crate) last_fetched_epoch: Option<LeaderEpoch>,
    /// The cleanup offsets of the sender's own log. `None` for a consumer.
    pub(crate) follower_cleanup: Option<CleanupOffsets>,
    /// The high watermark and the cleanup offsets that the session last sent to the client.
    pub(crate) last_sent: Option<(Offset, CleanupOffsets)>,
    /// An error that is known before any read, such as a failed authorization.
    pub(crate) error: Option<PartitionError>,
}

impl PartitionFetch {
    pub(super) fn key(&self) -> PartitionKey {
        (self.topic.clone(), self.index)
    }

    /// Whether the high watermark or the cleanup offsets differ from what the session last sent.
    pub(super) fn has_new_offsets(&self, fetched: &Fetched) -> bool {
        self.last_sent != Some((fetched.high_watermark, fetched.cleanup))
    }

    /// A follower applies cleanup offsets only up to its own high watermark. So they are sent again
    /// until its fetches show that it has reached them.
    pub(super) fn is_cleanup_behind(&self, fetched: &Fetched) -> bool {
        self.follower_cleanup.is_some_and(|own| !own.covers(fetched.cleanup))
    }

    /// Whether `result` tells the client something new, and so belongs in the reply.
    pub(super) fn is_news(&self, result: &FetchResult) -> bool {
        let Ok(fetched) = result else { return true };
        fetched.chunk.bytes > 0
            || fetched.redirect.is_some()
            || self.has_new_offsets(fetched)
            || self.is_cleanup_behind(fetched)
    }
}

/// The limits that all partitions of one fetch share.
#[derive(Clone, Copy)]
pub(crate) struct FetchLimits {
    pub(crate) min_bytes: usize,
    pub(crate) max_bytes: usize,
    /// When the reply goes out, even with less than `min_bytes`.
    pub(crate) deadline: Instant,
    pub(crate) send_file: SendFile,
}

pub(crate) type FetchResult = Result<Fetched, PartitionError>;

/// One partition of a fetch's reply.
#[derive(Debug, Default)]
pub(crate) struct Fetched {
    pub(crate) chunk: Chunk,
    pub(crate) high_watermark: Offset,
    pub(crate) last_stable_offset: Offset,
    /// The aborted transactions in `chunk`, for a `read_committed` consumer.
    pub(crate) aborted: Vec<AbortedTxn>,
    /// This log's cleanup offsets. A consumer is told only the log start offset.
    pub(crate) cleanup: CleanupOffsets,
    pub(crate) redirect: Option<FetchRedirect>,
    /// With [`FetchRedirect::BeforeLogStart`], the encoded producer state at the log start offset.
    /// The follower cannot rebuild that state, since the batches before that offset are gone.
    pub(crate) producer_state: Vec<u8>,
    /// When the batches in `chunk` first arrived, for a follower that is catching up.
    pub(crate) arrivals: Arrivals,
    /// Set in place of records that are on their way from the bucket.
    pub(crate) download: Option<Download>,
}

/// Tells a client to fetch from another offset or another broker. It comes without records.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FetchRedirect {
    /// Kafka's diverging epoch. The client has records that this log lacks, and must truncate to
    /// where this epoch ends, at this offset.
    DivergingEpoch(LeaderEpoch, Offset),
    /// Kafka's preferred read replica: a follower in the consumer's rack (KIP-392).
    PreferredReadReplica(BrokerId),
    /// The client is a follower whose log ends before this one starts. It must drop its log, and
    /// begin again at the log start offset.
    BeforeLogStart,
}
