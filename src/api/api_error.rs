//! An error code with its message, like Kafka's `ApiError`.

use kafka_protocol::ResponseError as Code;

use super::admin_context::AdminError;
use super::errors::{HandlerError, KafkaError};
use crate::cluster::access::Denied;
use crate::cluster::controller::{BrokerError, MirrorError, SecurityError, TokenError, TopicError};
use crate::cluster::quorum::calls;
use crate::coordinator::group::GroupError;
use crate::coordinator::share::StateError;
use crate::partition::PartitionError;
use crate::share::ShareError;

/// For an item of a request that can fail in several layers, each with its own type of error.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{1}")]
pub(super) struct ApiError(Code, String);

impl KafkaError for ApiError {
    fn kind(&self) -> Code {
        self.0
    }
}

macro_rules! from_errors {
    ($($error:ty),*) => {$(
        impl From<$error> for ApiError {
            fn from(error: $error) -> Self {
                Self(error.kind(), error.to_string())
            }
        }
    )*};
}

impl From<BrokerError> for ApiError {
    fn from(error: BrokerError) -> Self {
        AdminError::from(error).into()
    }
}

from_errors!(
    AdminError,
    Denied,
    GroupError,
    MirrorError,
    PartitionError,
    HandlerError,
    SecurityError,
    ShareError,
    StateError,
    TokenError,
    TopicError,
    calls::Refusal
);
