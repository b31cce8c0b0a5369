//! Why a ShareFetch or a ShareAcknowledge fails, as a whole or for one partition.

use crate::coordinator::share::StateError;
use crate::partition::PartitionError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ShareError {
    #[error("{0}")]
    Invalid(&'static str),
    #[error("the member has no share session on this broker")]
    SessionNotFound,
    #[error("the share session is in another epoch")]
    WrongSessionEpoch,
    #[error("the broker has too many share sessions; see group.share.max.share.sessions")]
    TooManySessions,
    #[error("the broker has too many partitions in use by share groups")]
    TooManyPartitions,
    #[error("the group is not fetching this partition from this broker")]
    NotLoaded,
    #[error("the member does not hold the lock on one of the records")]
    NotAcquired,
    #[error("an offset lies beyond the records that were handed out")]
    BeyondAcquired,
    #[error("share.renew.acknowledge.enable is false for the group")]
    RenewDisabled,
    #[error(transparent)]
    State(#[from] StateError),
    #[error(transparent)]
    Partition(#[from] PartitionError),
}
