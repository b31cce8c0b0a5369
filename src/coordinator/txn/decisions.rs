//! From a decision until its markers are committed: the courier's share, and who waits for that.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Members, Phase, Responder, Step, Transaction, Transactions};
use crate::base::env::Rule;
use crate::protocol::batch::{Marker, TransactionResult};
use crate::storage::DecisionPosition;

/// Markers take a few milliseconds. A request that has waited this long is told to try again.
const MAX_WAIT: Duration = Duration::from_millis(500);
const MAX_WAITING_PER_ID: usize = 16;

type Command = Box<dyn FnOnce(&mut Transactions, &mut Step) + Send>;

#[derive(Clone, Debug)]
pub(super) struct Decision {
    pub(super) id: Arc<str>,
    pub(super) marker: Marker,
    pub(super) decision_position: DecisionPosition,
    pub(super) members: Members,
}

#[derive(Default)]
pub(super) struct PendingDecisions {
    /// Each id that is decided, with the requests that wait for it.
    decided: BTreeMap<Arc<str>, (DecisionPosition, Vec<Command>)>,
    unsent: Vec<Decision>,
    marker_sender: Option<Responder<Vec<Decision>>>,
}

impl PendingDecisions {
    pub(super) fn enqueue(&mut self, step: &mut Step, id: &Arc<str>, transaction: &Transaction) {
        let (Phase::Decided(result), decision_position) = (transaction.phase, step.position) else {
            return;
        };
        let marker = Marker {
            producer: transaction.producer,
            verdict: result,
            coordinator_epoch: decision_position.0.0,
        };
        self.decided.insert(id.clone(), (decision_position, Vec::new()));
        let members = transaction.members.clone();
        self.unsent.push(Decision { id: id.clone(), marker, decision_position, members });
        self.hand_over(step);
    }

    /// Like any reply, this one waits until the decisions are committed.
    fn hand_over(&mut self, step: &mut Step) {
        let Some(marker_sender) = self.marker_sender.take_if(|_| !self.unsent.is_empty()) else {
            return;
        };
        let decisions = Ok(std::mem::take(&mut self.unsent));
        if Rule::DecideBeforeMarkers.holds() {
            step.reply(marker_sender, decisions);
        } else {
            marker_sender.send_now(decisions);
        }
    }
}

impl Transactions {
    pub(super) fn prepare(
        &mut self,
        step: &mut Step,
        id: &Arc<str>,
        transaction: Transaction,
        result: TransactionResult,
    ) {
        let decided = Transaction { phase: Phase::Decided(result), ..transaction };
        self.timers.set(id, None);
        self.store(step, id, decided.clone());
        self.decisions.enqueue(step, id, &decided);
        match result {
            TransactionResult::Commit => self.meters.committed.increment(1),
            TransactionResult::Abort => self.meters.aborted.increment(1),
        }
    }

    /// Answers once there are decisions that no courier has had.
    pub(super) fn poll_decisions(
        &mut self,
        step: &mut Step,
        marker_sender: Responder<Vec<Decision>>,
    ) {
        self.decisions.marker_sender = Some(marker_sender);
        self.decisions.hand_over(step);
    }

    /// Every marker of the decision with this serial number is committed.
    pub(super) fn complete(
        &mut self,
        step: &mut Step,
        id: &Arc<str>,
        decision_position: DecisionPosition,
    ) {
        let is_awaited =
            self.decisions.decided.get(id).is_some_and(|(its, _)| *its == decision_position);
        let Some(current @ &Transaction { phase: Phase::Decided(result), .. }) =
            self.ids.get(id).filter(|_| is_awaited)
        else {
            return;
        };
        let mut next =
            Transaction { phase: Phase::Complete(result), members: Members::new(), ..*current };
        if let Some(id) = next.next_producer_id.take() {
            next.switch_producer_id(id);
        }
        self.store(step, id, next);
        self.timers.set(id, None);
        let waiting = self.decisions.decided.remove(id).map(|(_, waiting)| waiting);
        waiting.into_iter().flatten().for_each(|command| command(self, step));
    }

    /// Runs `command` once the last transaction of `id` is complete, or after a short wait. That
    /// spares a busy producer the pause before a retry, and lets two records share a sync.
    pub(crate) fn when_settled(
        &mut self,
        step: &mut Step,
        id: &Arc<str>,
        command: impl FnOnce(&mut Self, &mut Step) + Send + 'static,
    ) {
        match self.decisions.decided.get_mut(id) {
            Some((_, waiting)) if waiting.len() < MAX_WAITING_PER_ID => {
                if waiting.is_empty() {
                    self.timers.set(id, Some(step.now + MAX_WAIT));
                }
                waiting.push(Box::new(command));
            }
            _ => command(self, step),
        }
    }

    pub(super) fn run_waiting_commands(&mut self, step: &mut Step, id: &str) {
        let waiting =
            self.decisions.decided.get_mut(id).map(|(_, waiting)| std::mem::take(waiting));
        waiting.into_iter().flatten().for_each(|command| command(self, step));
    }
}
