//! Tracks each transaction from PrepareCommit or PrepareAbort until its markers are committed: the
//! decisions that the marker sender has yet to take, and the requests that wait for those markers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Responder, Step, TopicPartitions, Transaction, TransactionState, Transactions};
use crate::base::env::when_testing_without;
use crate::protocol::batch::{Marker, TransactionResult};
use crate::storage::DecisionPosition;

/// How long a request waits for the markers of the previous transaction before it is refused with
/// CONCURRENT_TRANSACTIONS. Markers usually take a few milliseconds.
const MAX_WAIT: Duration = Duration::from_millis(500);
const MAX_WAITING_PER_ID: usize = 16;

type Command = Box<dyn FnOnce(&mut Transactions, &mut Step) + Send>;

/// A transaction in PrepareCommit or PrepareAbort, as the marker sender needs it.
#[derive(Clone, Debug)]
pub(super) struct Decision {
    pub(super) id: Arc<str>,
    pub(super) marker: Marker,
    /// Tells this decision from any other, so that a late copy of its marker is recognised.
    pub(super) position: DecisionPosition,
    pub(super) partitions: TopicPartitions,
}

#[derive(Default)]
pub(super) struct PendingDecisions {
    /// Every transactional id that is in PrepareCommit or PrepareAbort.
    by_id: BTreeMap<Arc<str>, Pending>,
    /// The decisions that the marker sender has not taken yet.
    unsent: Vec<Decision>,
    /// The marker sender's request for more decisions, while there are none.
    marker_sender: Option<Responder<Vec<Decision>>>,
}

struct Pending {
    position: DecisionPosition,
    /// Requests for this transactional id, which run when the markers are committed.
    waiting: Vec<Command>,
}

impl PendingDecisions {
    /// Queues the markers of a transaction that is in PrepareCommit or PrepareAbort.
    pub(super) fn enqueue(&mut self, step: &mut Step, id: &Arc<str>, transaction: &Transaction) {
        let TransactionState::Prepare(result) = transaction.state else { return };
        let position = step.position;
        let marker =
            Marker { producer: transaction.producer, result, coordinator_epoch: position.0.0 };
        self.by_id.insert(id.clone(), Pending { position, waiting: Vec::new() });
        let partitions = transaction.partitions.clone();
        self.unsent.push(Decision { id: id.clone(), marker, position, partitions });
        self.hand_over(step);
    }

    /// Gives the unsent decisions to the marker sender, if it is asking. They travel as a reply,
    /// which the driver holds until their records are committed. So no marker is ever written for
    /// a decision that a failover could undo.
    fn hand_over(&mut self, step: &mut Step) {
        if self.unsent.is_empty() {
            return;
        }
        let Some(marker_sender) = self.marker_sender.take() else { return };
        let decisions = Ok(std::mem::take(&mut self.unsent));
        when_testing_without!(DecideBeforeMarkers, { return marker_sender.send_now(decisions) });
        step.reply(marker_sender, decisions);
    }
}

impl Transactions {
    /// Moves the transaction to PrepareCommit or PrepareAbort, and queues its markers.
    pub(super) fn prepare(
        &mut self,
        step: &mut Step,
        id: &Arc<str>,
        transaction: Transaction,
        result: TransactionResult,
    ) {
        let decided = Transaction { state: TransactionState::Prepare(result), ..transaction };
        self.timers.set(id, None);
        self.store(step, id, decided.clone());
        self.decisions.enqueue(step, id, &decided);
        match result {
            TransactionResult::Commit => self.meters.committed.increment(1),
            TransactionResult::Abort => self.meters.aborted.increment(1),
        }
    }

    /// The marker sender's long poll. It is answered when there are decisions that it has not had.
    pub(super) fn poll_decisions(
        &mut self,
        step: &mut Step,
        marker_sender: Responder<Vec<Decision>>,
    ) {
        self.decisions.marker_sender = Some(marker_sender);
        self.decisions.hand_over(step);
    }

    /// Moves the transaction to CompleteCommit or CompleteAbort. The marker sender calls this when
    /// every marker of the decision at `position` is committed.
    pub(super) fn complete(&mut self, step: &mut Step, id: &Arc<str>, position: DecisionPosition) {
        // The report may be about an earlier decision, or one from before a reload.
        if self.decisions.by_id.get(id).is_none_or(|pending| pending.position != position) {
            return;
        }
        let Some(current) = self.ids.get(id) else { return };
        let TransactionState::Prepare(result) = current.state else { return };
        let mut next = Transaction {
            state: TransactionState::Complete(result),
            partitions: TopicPartitions::new(),
            ..*current
        };
        if let Some(producer_id) = next.next_producer_id.take() {
            next.switch_producer_id(producer_id);
        }
        self.store(step, id, next);
        self.timers.set(id, None);
        if let Some(pending) = self.decisions.by_id.remove(id) {
            for command in pending.waiting {
                command(self, step);
            }
        }
    }

    /// Runs `command` once the previous transaction of `id` is complete, or after [`MAX_WAIT`].
    /// Waiting here spares a busy producer the backoff after CONCURRENT_TRANSACTIONS. It also lets
    /// the command's record share an fsync with the record that completes the transaction.
    pub(crate) fn when_complete(
        &mut self,
        step: &mut Step,
        id: &Arc<str>,
        command: impl FnOnce(&mut Self, &mut Step) + Send + 'static,
    ) {
        match self.decisions.by_id.get_mut(id) {
            Some(Pending { waiting, .. }) if waiting.len() < MAX_WAITING_PER_ID => {
                if waiting.is_empty() {
                    self.timers.set(id, Some(step.now + MAX_WAIT));
                }
                waiting.push(Box::new(command));
            }
            _ => command(self, step),
        }
    }

    /// Runs the requests that have waited too long for the markers of `id`.
    pub(super) fn run_waiting_commands(&mut self, step: &mut Step, id: &str) {
        let Some(pending) = self.decisions.by_id.get_mut(id) else { return };
        for command in std::mem::take(&mut pending.waiting) {
            command(self, step);
        }
    }
}
