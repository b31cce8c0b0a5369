//! Why a request to a partition fails. The API layer gives each variant its Kafka error code.

use crate::storage::LogError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum PartitionError {
    #[error("there is no such topic or partition")]
    Unknown,
    #[error("there is no topic with this id")]
    UnknownTopicId,
    #[error("the caller may not read the topic")]
    Forbidden,
    #[error("this broker does not lead the partition")]
    NotLeader,
    #[error("the request's leader epoch is older than the broker's")]
    FencedEpoch,
    #[error("the request's leader epoch is newer than the broker's")]
    UnknownEpoch,
    #[error("the offset is outside the log")]
    OffsetOutOfRange,
    #[error("the leader is new, and does not know the latest offset yet")]
    OffsetNotAvailable,
    #[error("the topic's cleanup.policy does not allow deleting records")]
    CompactOnly,
    #[error("the topic is a mirror's, and is read-only until `klamm mirror promote`")]
    ReadOnly,
    #[error("fewer replicas are in sync than min.insync.replicas asks for")]
    NotEnoughReplicas,
    #[error(
        "the records were written, but fewer replicas are in sync now than min.insync.replicas asks for"
    )]
    NotEnoughReplicasAfterAppend,
    #[error("the leader is new, and has yet to get an earlier batch of this producer")]
    AwaitsEarlierBatch,
    #[error("the records are being read from the bucket, which has not answered yet")]
    Downloading,
    #[error(transparent)]
    Log(#[from] LogError),
}

impl PartitionError {
    /// Whether the caller should look for the partition's leader again.
    pub(crate) fn means_another_leader(self) -> bool {
        matches!(self, Self::NotLeader | Self::FencedEpoch | Self::Log(LogError::Closed))
    }
}
