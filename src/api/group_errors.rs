//! Kafka's code for each error of a group.

use kafka_protocol::ResponseError as Code;

use super::errors::KafkaError;
use crate::coordinator::CoordinatorError;
use crate::group::GroupError;

impl KafkaError for GroupError {
    fn kind(&self) -> Code {
        match self {
            Self::InvalidGroupId => Code::InvalidGroupId,
            Self::GroupNotFound | Self::CannotUpgrade(_) => Code::GroupIdNotFound,
            Self::TooManyGroups => Code::PolicyViolation,
            Self::GroupFull => Code::GroupMaxSizeReached,
            Self::InvalidSessionTimeout => Code::InvalidSessionTimeout,
            Self::InconsistentProtocol => Code::InconsistentGroupProtocol,
            Self::MemberIdRequired(_) => Code::MemberIdRequired,
            Self::UnknownMember | Self::Removed => Code::UnknownMemberId,
            Self::FencedInstance => Code::FencedInstanceId,
            Self::IllegalGeneration => Code::IllegalGeneration,
            Self::RebalanceInProgress => Code::RebalanceInProgress,
            Self::MetadataTooLarge => Code::OffsetMetadataTooLarge,
            Self::CommitTooLarge => Code::InvalidCommitOffsetSize,
            Self::GroupNotEmpty => Code::NonEmptyGroup,
            Self::SubscribedToTopic => Code::GroupSubscribedToTopic,
            Self::FencedEpoch => Code::FencedMemberEpoch,
            Self::StaleEpoch => Code::StaleMemberEpoch,
            Self::InstanceInUse => Code::UnreleasedInstanceId,
            Self::InstanceChanged => Code::InvalidRequest,
            Self::UnknownAssignor => Code::UnsupportedAssignor,
            Self::InvalidPattern(_) => Code::InvalidRegularExpression,
            Self::CommitTooOld => Code::UnsupportedVersion,
            Self::Transaction(error) => error.kind(),
            Self::Coordinator(CoordinatorError::NotCoordinator) => Code::NotCoordinator,
            Self::Coordinator(CoordinatorError::Unavailable) => Code::CoordinatorNotAvailable,
        }
    }
}
