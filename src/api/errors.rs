//! The Kafka error code for each of klamm's errors. Every `match` here is exhaustive, so a new
//! error cannot compile without one.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::protocol::StrBytes;

use super::admin_context::AdminError;
use super::convert::wire;
use crate::cluster::access::Denied;
use crate::cluster::controller::{BrokerError, MirrorError, SecurityError, TokenError, TopicError};
use crate::cluster::metadata::ResourceType;
use crate::cluster::quorum::{VoterError, calls};
use crate::coordinator::group::GroupError;
use crate::coordinator::runtime::CoordinatorError;
use crate::coordinator::share::StateError;
use crate::coordinator::txn::TxnError;
use crate::partition::{PartitionError, SessionError};
use crate::protocol::batch::BatchError;
use crate::share::ShareError;
use crate::storage::{LogError, SequenceError};

pub(super) trait KafkaError: std::fmt::Display {
    fn kind(&self) -> Code;

    fn code(&self) -> i16 {
        self.kind().code()
    }

    fn message(&self) -> Option<StrBytes> {
        Some(wire(self))
    }
}

pub(super) fn error_code<T>(result: &Result<T, impl KafkaError>) -> i16 {
    result.as_ref().err().map_or(0, KafkaError::code)
}

pub(super) fn error_message<T>(result: &Result<T, impl KafkaError>) -> Option<StrBytes> {
    result.as_ref().err().and_then(KafkaError::message)
}

/// Older versions of each API lack PRODUCER_FENCED (KIP-588), and get INVALID_PRODUCER_EPOCH.
pub(super) fn txn_code<T>(result: &Result<T, TxnError>, knows_fenced: bool) -> i16 {
    match result {
        Ok(_) => 0,
        Err(TxnError::Fenced) if !knows_fenced => Code::InvalidProducerEpoch.code(),
        Err(error) => error.code(),
    }
}

/// Older versions of Produce and Fetch lack KAFKA_STORAGE_ERROR (KIP-112). Their clients would
/// treat it as fatal, so they get NOT_LEADER_OR_FOLLOWER, and look for another leader.
pub(super) fn partition_code(error: &impl KafkaError, knows_storage_error: bool) -> i16 {
    match error.kind() {
        Code::KafkaStorageError if !knows_storage_error => Code::NotLeaderOrFollower.code(),
        kind => kind.code(),
    }
}

/// An error that a handler finds by itself, with its code and message.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{1}")]
pub(super) struct HandlerError(pub(super) Code, pub(super) &'static str);

impl KafkaError for HandlerError {
    fn kind(&self) -> Code {
        self.0
    }
}

impl KafkaError for BatchError {
    fn kind(&self) -> Code {
        match self {
            Self::Corrupt(_) => Code::CorruptMessage,
            Self::TooLarge { .. } | Self::ExpandsTooFar => Code::MessageTooLarge,
            Self::Records(faults) if faults.iter().any(|(_, fault)| fault.is_about_time()) => {
                Code::InvalidTimestamp
            }
            Self::Invalid(_) | Self::Records(_) => Code::InvalidRecord,
        }
    }
}

impl KafkaError for MirrorError {
    fn kind(&self) -> Code {
        match self {
            Self::Unknown(_) => Code::ResourceNotFound,
            Self::Invalid(_) => Code::InvalidRequest,
        }
    }
}

impl KafkaError for PartitionError {
    fn kind(&self) -> Code {
        match self {
            Self::Unknown => Code::UnknownTopicOrPartition,
            Self::UnknownTopicId => Code::UnknownTopicId,
            Self::Forbidden => Code::TopicAuthorizationFailed,
            Self::NotLeader | Self::Log(LogError::Closed) => Code::NotLeaderOrFollower,
            Self::FencedEpoch => Code::FencedLeaderEpoch,
            Self::UnknownEpoch => Code::UnknownLeaderEpoch,
            Self::OffsetOutOfRange => Code::OffsetOutOfRange,
            Self::OffsetNotAvailable => Code::OffsetNotAvailable,
            Self::Downloading => Code::RequestTimedOut,
            Self::CompactOnly | Self::ReadOnly => Code::PolicyViolation,
            // Every client retries this code without looking for a new leader.
            Self::NotEnoughReplicas | Self::AwaitsEarlierBatch => Code::NotEnoughReplicas,
            Self::NotEnoughReplicasAfterAppend => Code::NotEnoughReplicasAfterAppend,
            Self::Log(
                LogError::Offline | LogError::Full | LogError::Unreadable | LogError::BadCopy,
            ) => Code::KafkaStorageError,
            Self::Log(LogError::Sequence(error)) => error.kind(),
        }
    }
}

impl KafkaError for SequenceError {
    fn kind(&self) -> Code {
        match self {
            Self::StaleEpoch { .. } => Code::InvalidProducerEpoch,
            Self::OutOfOrder { .. } | Self::ReusedSequence => Code::OutOfOrderSequenceNumber,
            Self::StaleCoordinator { .. } => Code::TransactionCoordinatorFenced,
            Self::OutsideTransaction | Self::TransactionEnded => Code::InvalidTxnState,
            Self::TooManyTransactions => Code::PolicyViolation,
        }
    }
}

impl KafkaError for SessionError {
    fn kind(&self) -> Code {
        match self {
            Self::NotFound => Code::FetchSessionIdNotFound,
            Self::WrongEpoch => Code::InvalidFetchSessionEpoch,
            Self::MixedAddressing => Code::FetchSessionTopicIdError,
        }
    }
}

impl KafkaError for TopicError {
    fn kind(&self) -> Code {
        match self {
            Self::Request(_) | Self::BrokerSetting(_) => Code::InvalidRequest,
            Self::Name(_) => Code::InvalidTopicException,
            Self::Exists(_) => Code::TopicAlreadyExists,
            Self::UnknownName | Self::UnknownPartition(_) => Code::UnknownTopicOrPartition,
            Self::UnknownId => Code::UnknownTopicId,
            Self::Setting(_) => Code::InvalidConfig,
            Self::Partitions(_) => Code::InvalidPartitions,
            Self::ReplicationFactor(_) | Self::FactorWouldChange(..) => {
                Code::InvalidReplicationFactor
            }
            Self::Assignment(_) => Code::InvalidReplicaAssignment,
            Self::TooManyPartitions => Code::PolicyViolation,
            Self::Mirrored => Code::PolicyViolation,
            Self::DeletionDisabled => Code::TopicDeletionDisabled,
            Self::ElectionNotNeeded => Code::ElectionNotNeeded,
            Self::PreferredLeaderUnavailable => Code::PreferredLeaderNotAvailable,
            Self::NoReplicaAvailable => Code::EligibleLeadersNotAvailable,
            Self::NotReassigning => Code::NoReassignmentInProgress,
        }
    }
}

impl KafkaError for AdminError {
    fn kind(&self) -> Code {
        match self {
            Self::Topic(error) => error.kind(),
            Self::Broker(BrokerError::NotRegistered(_)) => Code::BrokerIdNotRegistered,
            Self::Broker(BrokerError::Running(_)) => Code::InvalidRequest,
            Self::Broker(BrokerError::StaleEpoch(_)) => Code::StaleBrokerEpoch,
            Self::Voter(VoterError::Exists(_)) => Code::DuplicateVoter,
            Self::Voter(VoterError::NotFound | VoterError::Last) => Code::VoterNotFound,
            Self::Voter(VoterError::Unreachable(..)) => Code::RequestTimedOut,
            Self::Voter(VoterError::StillVotes(_)) => Code::InvalidRequest,
            Self::Voter(VoterError::NotRegistered(_)) => Code::ControllerIdNotRegistered,
            Self::NotActive => Code::NotController,
            Self::Upgrading => Code::UnsupportedVersion,
            Self::Controller(refusal) | Self::Voter(VoterError::Refused(refusal)) => refusal.kind(),
        }
    }
}

impl KafkaError for calls::Refusal {
    fn kind(&self) -> Code {
        match self {
            Self::Unavailable => Code::RequestTimedOut,
            Self::Foreign => Code::InconsistentClusterId,
            Self::Duplicate => Code::DuplicateVoter,
            Self::Stale => Code::StaleBrokerEpoch,
            Self::Malformed => Code::InvalidRequest,
        }
    }
}

impl KafkaError for Denied {
    fn kind(&self) -> Code {
        match self.0 {
            ResourceType::Topic => Code::TopicAuthorizationFailed,
            ResourceType::Group => Code::GroupAuthorizationFailed,
            ResourceType::TransactionalId => Code::TransactionalIdAuthorizationFailed,
            ResourceType::DelegationToken | ResourceType::User => {
                Code::DelegationTokenAuthorizationFailed
            }
            ResourceType::Cluster => Code::ClusterAuthorizationFailed,
        }
    }
}

impl KafkaError for SecurityError {
    fn kind(&self) -> Code {
        match self {
            Self::Request(_) => Code::InvalidRequest,
            Self::Unacceptable(_) => Code::UnacceptableCredential,
            Self::UnknownMechanism => Code::UnsupportedSaslMechanism,
            Self::NoCredential => Code::ResourceNotFound,
            Self::RepeatedUser => Code::DuplicateResource,
            Self::TooMany(_) => Code::PolicyViolation,
        }
    }
}

impl KafkaError for TokenError {
    fn kind(&self) -> Code {
        match self {
            Self::Disabled => Code::DelegationTokenAuthDisabled,
            Self::Upgrading => Code::UnsupportedVersion,
            Self::TooLarge => Code::InvalidRequest,
            Self::TooMany => Code::PolicyViolation,
            Self::NotFound => Code::DelegationTokenNotFound,
            Self::Expired => Code::DelegationTokenExpired,
            Self::NotRenewer => Code::DelegationTokenOwnerMismatch,
        }
    }
}

impl KafkaError for GroupError {
    fn kind(&self) -> Code {
        match self {
            Self::InvalidGroupId | Self::ShareIdTooLong => Code::InvalidGroupId,
            Self::GroupNotFound
            | Self::CannotUpgrade(_)
            | Self::IsShareGroup
            | Self::NotShareGroup
            | Self::NotStreamsGroup => Code::GroupIdNotFound,
            Self::InvalidTopology(_) => Code::StreamsInvalidTopology,
            Self::Invalid(_) => Code::InvalidRequest,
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

impl KafkaError for TxnError {
    fn kind(&self) -> Code {
        match self {
            Self::EmptyId => Code::InvalidRequest,
            Self::UnknownId => Code::TransactionalIdNotFound,
            Self::TooManyIds => Code::PolicyViolation,
            Self::InvalidTimeout => Code::InvalidTransactionTimeout,
            Self::UnknownProducer => Code::InvalidProducerIdMapping,
            Self::Fenced => Code::ProducerFenced,
            Self::Concurrent => Code::ConcurrentTransactions,
            Self::WrongState => Code::InvalidTxnState,
            Self::NotAdded => Code::TransactionAbortable,
            Self::NeedsProducerId => Code::CoordinatorLoadInProgress,
            Self::Coordinator(CoordinatorError::NotCoordinator) => Code::NotCoordinator,
            Self::Coordinator(CoordinatorError::Unavailable) => Code::CoordinatorNotAvailable,
        }
    }
}

impl KafkaError for StateError {
    fn kind(&self) -> Code {
        match self {
            Self::Invalid | Self::Uninitialized => Code::InvalidRequest,
            Self::UnknownPartition => Code::UnknownTopicOrPartition,
            Self::FencedLeader => Code::FencedLeaderEpoch,
            Self::FencedState => Code::FencedStateEpoch,
            Self::TooLarge => Code::PolicyViolation,
            Self::Coordinator(CoordinatorError::NotCoordinator) => Code::NotCoordinator,
            Self::Coordinator(CoordinatorError::Unavailable) => Code::CoordinatorNotAvailable,
        }
    }
}

impl KafkaError for ShareError {
    fn kind(&self) -> Code {
        match self {
            Self::Invalid(_) | Self::BeyondAcquired => Code::InvalidRequest,
            Self::SessionNotFound => Code::ShareSessionNotFound,
            Self::WrongSessionEpoch => Code::InvalidShareSessionEpoch,
            Self::TooManySessions => Code::ShareSessionLimitReached,
            Self::NotLoaded | Self::State(StateError::UnknownPartition) => {
                Code::UnknownTopicOrPartition
            }
            Self::NotAcquired | Self::RenewDisabled => Code::InvalidRecordState,
            // A consumer did not call the share coordinator, and does not expect its codes.
            Self::State(StateError::FencedLeader | StateError::FencedState) => {
                Code::NotLeaderOrFollower
            }
            Self::State(StateError::Coordinator(_)) => Code::CoordinatorNotAvailable,
            Self::TooManyPartitions
            | Self::State(StateError::Invalid | StateError::Uninitialized | StateError::TooLarge) => {
                Code::UnknownServerError
            }
            Self::Partition(error) => error.kind(),
        }
    }
}
