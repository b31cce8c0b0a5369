//! Why a group refuses a request.

use crate::coordinator::runtime::CoordinatorError;
use crate::storage::SequenceError;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum GroupError {
    #[error("the group id is empty")]
    InvalidGroupId,
    #[error("there is no such group")]
    GroupNotFound,
    #[error("the id of a share group may have at most 1,024 bytes")]
    ShareIdTooLong,
    #[error("the group is a share group")]
    IsShareGroup,
    #[error("the group is not a share group")]
    NotShareGroup,
    #[error("a group of another kind has this id; stop its members, or delete it")]
    NotStreamsGroup,
    #[error("the topology cannot be used: {0}")]
    InvalidTopology(&'static str),
    #[error("{0}")]
    Invalid(&'static str),
    #[error("the broker holds too many groups")]
    TooManyGroups,
    #[error("the group is full")]
    GroupFull,
    #[error("the session timeout is outside the broker's bounds")]
    InvalidSessionTimeout,
    #[error("the member's protocols do not match the group's")]
    InconsistentProtocol,
    #[error("join again as member {0:?}")]
    MemberIdRequired(String),
    #[error("the group has no such member")]
    UnknownMember,
    #[error("the member was removed while it waited")]
    Removed,
    #[error("another member has taken over this instance id")]
    FencedInstance,
    #[error("the generation is not the group's current one")]
    IllegalGeneration,
    #[error("the group is rebalancing")]
    RebalanceInProgress,
    #[error("the offset's metadata exceeds offset.metadata.max.bytes")]
    MetadataTooLarge,
    #[error("the commit is too large")]
    CommitTooLarge,
    #[error("the group still has members")]
    GroupNotEmpty,
    #[error("the group is subscribed to the topic")]
    SubscribedToTopic,
    #[error("the group cannot change to the consumer protocol: {0}")]
    CannotUpgrade(&'static str),
    #[error("the member's epoch is not the current one; give up all partitions and join again")]
    FencedEpoch,
    #[error("the member's epoch is not the current one; try again after a heartbeat")]
    StaleEpoch,
    #[error("a member that has not left still uses this instance id")]
    InstanceInUse,
    #[error("the member joined with another instance id, or with none")]
    InstanceChanged,
    #[error("the assignor is not one of group.consumer.assignors")]
    UnknownAssignor,
    #[error("the regular expression cannot be used: {0}")]
    InvalidPattern(String),
    #[error(
        "a member on the consumer or the Streams protocol must use OffsetCommit version 9 or later"
    )]
    CommitTooOld,
    #[error(transparent)]
    Transaction(#[from] SequenceError),
    #[error(transparent)]
    Coordinator(#[from] CoordinatorError),
}
