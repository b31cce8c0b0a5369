//! One type for any error: its code and its message.

use kafka_protocol::ResponseError as Code;

use super::admin_context::AdminError;
use super::errors::{KafkaError, Refusal};
use crate::cluster::access::Denied;
use crate::cluster::controller::{BrokerError, SecurityError, TopicError};
use crate::cluster::quorum::calls;
use crate::coordinator::group::GroupError;
use crate::partition::PartitionError;

/// For an item that can fail in several layers.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{1}")]
pub(super) struct Fault(Code, String);

impl KafkaError for Fault {
    fn kind(&self) -> Code {
        self.0
    }
}

macro_rules! faults {
    ($($error:ty),*) => {$(
        impl From<$error> for Fault {
            fn from(error: $error) -> Self {
                Self(error.kind(), error.to_string())
            }
        }
    )*};
}

impl From<BrokerError> for Fault {
    fn from(error: BrokerError) -> Self {
        AdminError::from(error).into()
    }
}

faults!(
    AdminError,
    Denied,
    GroupError,
    PartitionError,
    Refusal,
    SecurityError,
    TopicError,
    calls::Refusal
);
