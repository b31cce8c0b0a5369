//! Why the transaction coordinator refuses a request.

use crate::coordinator::runtime::CoordinatorError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum TxnError {
    #[error("the transactional id is empty")]
    EmptyId,
    #[error("there is no such transactional id")]
    UnknownId,
    #[error("the broker holds too many transactional ids")]
    TooManyIds,
    #[error("the timeout must be above 0, and at most transaction.max.timeout.ms")]
    InvalidTimeout,
    #[error("the producer id does not belong to the transactional id")]
    UnknownProducer,
    #[error("a newer producer has the transactional id, or its transaction has timed out")]
    Fenced,
    #[error("the last transaction is still ending; try again")]
    Concurrent,
    #[error("the transaction is not in a state that allows this")]
    WrongState,
    #[error("the partition was not added to the transaction")]
    NotAdded,
    /// The handler then gets an unused producer id from the controller, and repeats the command.
    #[error("no producer id is at hand; try again")]
    NeedsProducerId,
    #[error(transparent)]
    Coordinator(#[from] CoordinatorError),
}
