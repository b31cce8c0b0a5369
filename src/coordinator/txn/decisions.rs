//! From a decision until its markers are committed: the courier's share, and who waits for that.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::{Members, Phase, Responder, Step, Transaction, Transactions};
use crate::base::env::Rule;
use crate::protocol::batch::{Marker, TransactionResult};
use crate::storage::DecisionPosition;

/// Markers take a few milliseconds. A request that has waited this long is told to try again.
const LONGEST_WAIT: Duration = Duration::from_millis(500);
const MAX_WAITING_PER_ID: usize = 16;

type Command = Box<dyn FnOnce(&mut Transactions, &mut Step) + Send>;

#[derive(Clone, Debug)]
pub(super) struct Decision {
    pub(super) id: Arc<str>,
    pub(super) marker: Marker,
    pub(super) serial: DecisionPosition,
    pub(super) members: Members,
}

#[derive(Default)]
pub(super) struct Outbox {
    /// Each id that is decided, with the requests that wait for it.
    decided: BTreeMap<Arc<str>, (DecisionPosition, Vec<Command>)>,
    uncollected: Vec<Decision>,
    courier: Option<Responder<Vec<Decision>>>,
}

impl Outbox {
    pub(super) fn post(&mut self, step: &mut Step, id: &Arc<str>, transaction: &Transaction) {
        let (Phase::Decided(verdict), serial) = (transaction.phase, step.position) else { return };
        let marker =
            Marker { producer: transaction.producer, verdict, coordinator_epoch: serial.0.0 };
        self.decided.insert(id.clone(), (serial, Vec::new()));
        let members = transaction.members.clone();
        self.uncollected.push(Decision { id: id.clone(), marker, serial, members });
        self.hand_over(step);
    }

    /// Like any reply, this one waits until the decisions are committed.
    fn hand_over(&mut self, step: &mut Step) {
        let Some(courier) = self.courier.take_if(|_| !self.uncollected.is_empty()) else { return };
        let decisions = Ok(std::mem::take(&mut self.uncollected));
        if Rule::DecideBeforeMarkers.holds() {
            step.reply(courier, decisions);
        } else {
            courier.send_now(decisions);
        }
    }
}

impl Transactions {
    pub(super) fn decide(
        &mut self,
        step: &mut Step,
        id: &Arc<str>,
        transaction: Transaction,
        verdict: TransactionResult,
    ) {
        let decided = Transaction { phase: Phase::Decided(verdict), ..transaction };
        self.alarms.set(id, None);
        self.store(step, id, decided.clone());
        self.outbox.post(step, id, &decided);
        match verdict {
            TransactionResult::Commit => self.meters.committed.increment(1),
            TransactionResult::Abort => self.meters.aborted.increment(1),
        }
    }

    /// Answers once there are decisions that no courier has had.
    pub(super) fn collect(&mut self, step: &mut Step, courier: Responder<Vec<Decision>>) {
        self.outbox.courier = Some(courier);
        self.outbox.hand_over(step);
    }

    /// Every marker of the decision with this serial number is committed.
    pub(super) fn complete(&mut self, step: &mut Step, id: &Arc<str>, serial: DecisionPosition) {
        let is_awaited = self.outbox.decided.get(id).is_some_and(|(its, _)| *its == serial);
        let Some(known @ &Transaction { phase: Phase::Decided(verdict), .. }) =
            self.ids.get(id).filter(|_| is_awaited)
        else {
            return;
        };
        let mut next =
            Transaction { phase: Phase::Complete(verdict), members: Members::new(), ..*known };
        if let Some(id) = next.next_id.take() {
            next.switch_producer_id(id);
        }
        self.store(step, id, next);
        self.alarms.set(id, None);
        let waiting = self.outbox.decided.remove(id).map(|(_, waiting)| waiting);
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
        match self.outbox.decided.get_mut(id) {
            Some((_, waiting)) if waiting.len() < MAX_WAITING_PER_ID => {
                if waiting.is_empty() {
                    self.alarms.set(id, Some(step.now + LONGEST_WAIT));
                }
                waiting.push(Box::new(command));
            }
            _ => command(self, step),
        }
    }

    pub(super) fn stop_waiting_for(&mut self, step: &mut Step, id: &str) {
        let waiting = self.outbox.decided.get_mut(id).map(|(_, waiting)| std::mem::take(waiting));
        waiting.into_iter().flatten().for_each(|command| command(self, step));
    }
}
