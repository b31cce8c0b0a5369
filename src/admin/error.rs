//! Why an operation failed, in words for an operator.

use kafka_protocol::ResponseError as Code;
use kafka_protocol::protocol::StrBytes;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Error {
    /// No broker answered. A later attempt may succeed.
    #[error("{0}")]
    Unreachable(String),
    #[error("the login failed: {0}")]
    Login(String),
    /// A broker answered with one of Kafka's error codes.
    #[error("{message}")]
    Refused { code: Code, message: String },
    #[error("{0}")]
    NotFound(String),
    /// Trying again cannot help.
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    pub(super) fn is_retriable(&self) -> bool {
        match self {
            Self::Unreachable(_) => true,
            // Kafka calls this retriable, but the same batch would be refused again.
            Self::Refused { code: Code::CorruptMessage, .. } => false,
            // The transaction before is still being ended.
            Self::Refused { code: Code::ConcurrentTransactions, .. } => true,
            Self::Refused { code, .. } => code.is_retriable(),
            _ => false,
        }
    }

    pub(crate) fn code(&self) -> Option<Code> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the request failed for lack of authorization.
    pub(crate) fn is_forbidden(&self) -> bool {
        use Code::{
            ClusterAuthorizationFailed, GroupAuthorizationFailed, TopicAuthorizationFailed,
        };
        matches!(
            self.code(),
            Some(ClusterAuthorizationFailed | GroupAuthorizationFailed | TopicAuthorizationFailed)
        )
    }
}

/// Turns an error code of a reply, and its message if it has one, into a result.
pub(crate) fn check_code(code: i16, message: Option<&StrBytes>) -> Result<()> {
    let Some(code) = Code::try_from_code(code) else { return Ok(()) };
    let message = match (code, message.filter(|message| !message.is_empty())) {
        (Code::TopicAuthorizationFailed, _) => "not authorized: no ACL allows this on the topic",
        (Code::GroupAuthorizationFailed, _) => "not authorized: no ACL allows this on the group",
        (Code::ClusterAuthorizationFailed, _) => {
            "not authorized: no ACL allows this on the cluster"
        }
        (Code::TransactionalIdAuthorizationFailed, _) => {
            "not authorized: no ACL allows this on the transactional id"
        }
        (_, Some(message)) => message.as_str(),
        (Code::GroupSubscribedToTopic, _) => {
            "a member of the group subscribes to the topic; stop it first"
        }
        (Code::TransactionalIdNotFound, _) => "no producer has used that transactional id",
        (Code::DelegationTokenAuthDisabled, _) => "the brokers have no delegation.token.secret.key",
        (Code::DelegationTokenRequestNotAllowed, _) => {
            "tokens need a login, and not one with a token"
        }
        (Code::ReplicaNotAvailable, _) => "the broker has no such replica",
        (Code::LogDirNotFound, _) => "the broker has no such data directory",
        (Code::NonEmptyGroup | Code::UnknownMemberId, _) => {
            "the group has members; stop them first"
        }
        (Code::GroupIdNotFound, _) => "the group does not exist",
        (Code::LeaderNotAvailable, _) => "a partition has no leader; see `klamm status`",
        (Code::MessageTooLarge, _) => "a record is larger than the topic's max.message.bytes",
        (Code::PolicyViolation, _) => "the topic's settings do not allow this",
        _ => &format!("the broker answered {code}"),
    };
    Err(Error::Refused { code, message: message.to_owned() })
}
