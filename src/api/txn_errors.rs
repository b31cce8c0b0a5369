//! Kafka's code for each error of a transaction.

use kafka_protocol::ResponseError as Code;

use super::errors::KafkaError;
use crate::coordinator::CoordinatorError;
use crate::txn::TxnError;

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

/// Older versions of each API lack PRODUCER_FENCED (KIP-588).
pub(super) fn txn_code<T>(result: &Result<T, TxnError>, knows_fenced: bool) -> i16 {
    match result {
        Ok(_) => 0,
        Err(TxnError::Fenced) if !knows_fenced => Code::InvalidProducerEpoch.code(),
        Err(error) => error.code(),
    }
}
