//! InitProducerId: gives a transactional id to a new producer, or a new epoch to its current one
//! (KIP-360).

use std::sync::Arc;
use std::time::Duration;

use super::{
    MAX_ID_BYTES, MAX_IDS, Step, TopicPartitions, Transaction, TransactionState, Transactions,
    TxnError,
};
use crate::base::types::{Producer, ProducerId};

#[derive(Clone, Copy)]
pub(crate) struct InitRequest {
    pub(crate) timeout: Duration,
    /// The id and epoch of a producer that recovers from an error. `None` from a new producer.
    pub(crate) current: Option<Producer>,
}

impl Transactions {
    /// Returns the producer id and epoch that now own `id`.
    ///
    /// `new_producer_id` is an unused producer id. Most requests need none, so the caller first
    /// passes `None`, and calls again with one after [`TxnError::NeedsProducerId`].
    pub(crate) fn init(
        &mut self,
        step: &mut Step,
        id: &Arc<str>,
        InitRequest { timeout, current: expected }: InitRequest,
        new_producer_id: Option<ProducerId>,
    ) -> Result<Producer, TxnError> {
        let fresh = Transaction {
            producer: Producer { id: new_producer_id.unwrap_or_default(), epoch: 0 },
            last_epoch: None,
            previous_producer_id: None,
            next_producer_id: None,
            timeout,
            state: TransactionState::Empty,
            partitions: TopicPartitions::new(),
            started: None,
            updated: step.wall_clock,
        };
        let next = match self.get_unless_prepared(id)? {
            None if self.ids.len() >= MAX_IDS || self.id_bytes >= MAX_ID_BYTES => {
                return Err(TxnError::TooManyIds);
            }
            None if new_producer_id.is_none() => return Err(TxnError::NeedsProducerId),
            None => fresh,
            Some(current) if expected.is_some_and(|it| !current.has_producer_id_of(it)) => {
                return Err(TxnError::Fenced);
            }
            // Abort the old producer's transaction first. The client retries when that is done.
            Some(Transaction { state: TransactionState::Ongoing, .. }) => {
                self.fence(step, id);
                return Err(TxnError::Concurrent);
            }
            Some(current) => current.successor(fresh, expected, new_producer_id)?,
        };
        let producer = next.producer;
        self.store(step, id, next);
        Ok(producer)
    }
}

impl Transaction {
    /// Whether `producer` has the current producer id, or the previous one at the end of its
    /// epochs.
    fn has_producer_id_of(&self, producer: Producer) -> bool {
        producer.id == self.producer.id
            || (Some(producer.id) == self.previous_producer_id && producer.epoch >= i16::MAX - 1)
    }

    /// The state after InitProducerId, for an id that is already known. A retry of the last bump
    /// gets the same epoch again.
    fn successor(
        &self,
        fresh: Self,
        expected: Option<Producer>,
        new_producer_id: Option<ProducerId>,
    ) -> Result<Self, TxnError> {
        let last_epoch = expected.map(|producer| producer.epoch);
        let is_bump = last_epoch.is_none_or(|epoch| epoch == self.producer.epoch);
        if !is_bump && last_epoch != self.last_epoch {
            return Err(TxnError::Fenced);
        }
        let epoch = self.producer.epoch.saturating_add(is_bump.into());
        if epoch == i16::MAX {
            // The epochs have run out. `fresh` has the new producer id, at epoch 0.
            if new_producer_id.is_none() {
                return Err(TxnError::NeedsProducerId);
            }
            return Ok(Self { last_epoch, previous_producer_id: Some(self.producer.id), ..fresh });
        }
        let producer = Producer { epoch, ..self.producer };
        Ok(Self { producer, last_epoch, previous_producer_id: self.previous_producer_id, ..fresh })
    }
}
