//! EndTxn, and the abort that fences a producer.

use std::sync::Arc;

use super::{Phase, Step, Transaction, TransactionVersion, Transactions, TxnError};
use crate::base::env::Rule;
use crate::base::types::{Producer, ProducerId};
use crate::protocol::batch::TransactionResult;

#[derive(Clone, Copy)]
pub(crate) struct EndRequest {
    pub(crate) producer: Producer,
    pub(crate) verdict: TransactionResult,
    pub(crate) protocol: TransactionVersion,
}

impl Transactions {
    /// Returns who the producer is in its next transaction. `spare` is as for [`Self::init`].
    pub(crate) fn end(
        &mut self,
        step: &mut Step,
        id: &Arc<str>,
        EndRequest { producer, verdict: result, protocol }: EndRequest,
        new_producer_id: Option<ProducerId>,
    ) -> Result<Producer, TxnError> {
        let bumps_epoch = protocol == TransactionVersion::V2 && Rule::EpochPerTransaction.holds();
        // Under the first protocol nothing tells a retry from a call for the next transaction.
        let retried = self
            .get_unless_prepared(id)?
            .filter(|current| bumps_epoch && current.was_ended_by(producer));
        let current = retried.map_or_else(|| self.owned_by(id, producer), Ok)?;
        let may_be_retry = retried.is_some() || !bumps_epoch;
        let mut next = match current.phase {
            Phase::Ongoing => current.clone(),
            Phase::Complete(earlier) if may_be_retry && earlier == result => {
                return self.repeat_end(step, id, current.clone(), new_producer_id);
            }
            // Its first write may still be on its way, and the new epoch shuts that out.
            Phase::Empty | Phase::Complete(_)
                if !may_be_retry && result == TransactionResult::Abort =>
            {
                Transaction { started: Some(step.wall_clock), ..current.clone() }
            }
            _ => return Err(TxnError::WrongState),
        };
        if bumps_epoch {
            if next.is_exhausted() {
                next.next_producer_id = Some(new_producer_id.ok_or(TxnError::NeedsProducerId)?);
            }
            next.bump_epoch();
        }
        let successor = next.next_producer_id.map_or(next.producer, |id| Producer { id, epoch: 0 });
        self.prepare(step, id, next, result);
        Ok(successor)
    }

    /// A timeout may have used up the last epoch.
    fn repeat_end(
        &mut self,
        step: &mut Step,
        id: &Arc<str>,
        mut current: Transaction,
        new_producer_id: Option<ProducerId>,
    ) -> Result<Producer, TxnError> {
        if current.producer.epoch == i16::MAX {
            current.switch_producer_id(new_producer_id.ok_or(TxnError::NeedsProducerId)?);
            self.store(step, id, current.clone());
        }
        Ok(current.producer)
    }

    /// Aborts the ongoing transaction of `id` under a new epoch.
    pub(super) fn fence(&mut self, step: &mut Step, id: &Arc<str>) {
        let Some(mut next) = self.ids.get(id).cloned() else { return };
        next.bump_epoch();
        self.prepare(step, id, next, TransactionResult::Abort);
    }
}

impl Transaction {
    /// Whether the transaction that ended last was that of `producer`, under the second protocol.
    fn was_ended_by(&self, producer: Producer) -> bool {
        let Some(next_epoch) = producer.epoch.checked_add(1) else { return false };
        let has_new_id = Some(producer.id) == self.previous_producer_id
            && (next_epoch, self.producer.epoch) == (i16::MAX, 0);
        match self.phase {
            Phase::Empty | Phase::Ongoing => false,
            // A new producer has taken that epoch, and keeps it under the first protocol.
            _ if self.last_epoch != Some(producer.epoch) => false,
            Phase::Complete(_) if has_new_id => true,
            _ => self.producer == Producer { epoch: next_epoch, ..producer },
        }
    }
}
