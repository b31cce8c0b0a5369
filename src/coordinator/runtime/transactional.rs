//! Records that a state machine writes inside a client's transaction (TxnOffsetCommit), and the
//! transaction markers that commit or abort them (WriteTxnMarkers).

use super::{Answer, Coordinator, Event, Machine, Responder, Step};
use crate::base::types::Producer;
use crate::partition::PartitionError;
use crate::protocol::batch::Marker;
use crate::storage::{DecisionPosition, SequenceError, VerificationGuard};

/// A command that is also told whether the log would accept the producer's records.
type TransactionalCommand<M> =
    Box<dyn FnOnce(&mut M, &mut Step<<M as Machine>::Record>, Result<(), SequenceError>) + Send>;

/// An event that needs a batch of its own, because the batch carries a producer's id and epoch.
pub(super) enum TransactionalEvent<M: Machine> {
    /// Writes in the producer's transaction. The command makes no records if the log would refuse
    /// them.
    Records(Producer, VerificationGuard, TransactionalCommand<M>),
    /// Ends the producer's transaction in this partition.
    Marker(Marker, Option<DecisionPosition>, Responder<Result<(), PartitionError>>),
}

impl<M: Machine> Coordinator<M> {
    /// Like [`Self::ask`], but the command's records belong to the transaction of `producer`.
    pub(crate) async fn ask_in_transaction<T, E, F>(
        &self,
        index: i32,
        producer: Producer,
        guard: VerificationGuard,
        command: F,
    ) -> Answer<Result<T, E>>
    where
        T: Send + 'static,
        E: From<SequenceError> + Send + 'static,
        F: FnOnce(&mut M, &mut Step<M::Record>) -> Result<T, E> + Send + 'static,
    {
        self.enqueue(Some(index), |responder| {
            let command: TransactionalCommand<M> = Box::new(|machine, step, may_append| {
                let reply = may_append.map_err(E::from).and_then(|()| command(machine, step));
                step.reply(responder, reply);
            });
            Event::Transactional(TransactionalEvent::Records(producer, guard, command))
        })
        .await
    }

    /// Appends a transaction marker, and has the state machine complete that transaction's records.
    pub(crate) async fn write_marker(
        &self,
        index: i32,
        marker: Marker,
        position: Option<DecisionPosition>,
    ) -> Answer<Result<(), PartitionError>> {
        self.enqueue(Some(index), |responder| {
            Event::Transactional(TransactionalEvent::Marker(marker, position, responder))
        })
        .await
    }
}

impl From<super::CoordinatorError> for PartitionError {
    fn from(_: super::CoordinatorError) -> Self {
        Self::NotLeader
    }
}
