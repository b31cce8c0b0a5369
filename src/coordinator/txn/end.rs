//! Ends a transaction: by EndTxn, or by the abort that fences its producer.

use std::sync::Arc;

use super::{Step, Transaction, TransactionState, TransactionVersion, Transactions, TxnError};
use crate::base::env::when_testing_without;
use crate::base::types::{Producer, ProducerId};
use crate::protocol::batch::TransactionResult;

#[derive(Clone, Copy)]
pub(crate) struct EndRequest {
    pub(crate) producer: Producer,
    pub(crate) result: TransactionResult,
    pub(crate) protocol: TransactionVersion,
}

impl Transactions {
    /// EndTxn. Returns the producer id and epoch for the next transaction. See [`Self::init`] for
    /// `new_producer_id`.
    pub(crate) fn end(
        &mut self,
        step: &mut Step,
        id: &Arc<str>,
        EndRequest { producer, result, protocol }: EndRequest,
        new_producer_id: Option<ProducerId>,
    ) -> Result<Producer, TxnError> {
        let mut bumps_epoch = protocol == TransactionVersion::V2;
        when_testing_without!(EpochPerTransaction, { bumps_epoch = false });

        let (current, may_be_retry) = match self.get_unless_prepared(id)? {
            // Under version 2, a retry carries the epoch from before the bump.
            Some(current) if bumps_epoch && current.was_ended_by(producer) => (current, true),
            // Under version 1 the epoch stays the same, so any request may be a retry.
            _ => (self.owned_by(id, producer)?, !bumps_epoch),
        };
        let mut next = match current.state {
            TransactionState::Ongoing => current.clone(),
            TransactionState::Complete(earlier) if may_be_retry && earlier == result => {
                return self.repeat_end(step, id, current.clone(), new_producer_id);
            }
            // Version 2 may abort a transaction that has not begun here. The producer's first write
            // may still be in flight, and the new epoch fences that write.
            TransactionState::Empty | TransactionState::Complete(_)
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

    /// Answers a retry of EndTxn. If an abort after a timeout has used up the last epoch, the
    /// producer needs a new producer id to go on.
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

    /// Aborts the ongoing transaction of `id` under a higher epoch, which fences its producer.
    pub(super) fn fence(&mut self, step: &mut Step, id: &Arc<str>) {
        let Some(mut next) = self.ids.get(id).cloned() else { return };
        next.bump_epoch();
        self.prepare(step, id, next, TransactionResult::Abort);
    }
}

impl Transaction {
    /// Whether the last transaction was ended with a bump from the epoch of `producer`.
    fn was_ended_by(&self, producer: Producer) -> bool {
        let Some(next_epoch) = producer.epoch.checked_add(1) else { return false };
        let has_new_id = Some(producer.id) == self.previous_producer_id
            && (next_epoch, self.producer.epoch) == (i16::MAX, 0);
        match self.state {
            TransactionState::Empty | TransactionState::Ongoing => false,
            // The epoch was not bumped from this one. For example, a new producer has taken the
            // next epoch, and has kept it through a transaction under version 1.
            _ if self.last_epoch != Some(producer.epoch) => false,
            TransactionState::Complete(_) if has_new_id => true,
            _ => self.producer == Producer { epoch: next_epoch, ..producer },
        }
    }
}
