//! InitProducerId: gives a transactional id to a new producer, or a new epoch to its current one
//! (KIP-360).

use std::sync::Arc;
use std::time::Duration;

use super::{MAX_ID_BYTES, MAX_IDS, Members, Phase, Step, Transaction, Transactions, TxnError};
use crate::base::types::{Producer, ProducerId};

#[derive(Clone, Copy)]
pub(crate) struct InitRequest {
    pub(crate) timeout: Duration,
    /// From a producer that wants to go on after an error.
    pub(crate) current: Option<Producer>,
}

impl Transactions {
    /// `spare` is an unused id, which the caller brings once it has been asked for one.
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
            phase: Phase::Empty,
            members: Members::new(),
            started: None,
            updated: step.wall_clock,
        };
        let next = match self.get_unless_prepared(id)? {
            None if self.ids.len() >= MAX_IDS || self.id_bytes >= MAX_ID_BYTES => {
                return Err(TxnError::TooManyIds);
            }
            None => new_producer_id.map(|_| fresh).ok_or(TxnError::NeedsProducerId)?,
            Some(current) if expected.is_some_and(|it| !current.has_producer_id_of(it)) => {
                return Err(TxnError::Fenced);
            }
            Some(Transaction { phase: Phase::Ongoing, .. }) => {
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
    fn has_producer_id_of(&self, producer: Producer) -> bool {
        producer.id == self.producer.id
            || (Some(producer.id) == self.previous_producer_id && producer.epoch >= i16::MAX - 1)
    }

    /// The state after InitProducerId. A retry of the last bump keeps its epoch.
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
            new_producer_id.ok_or(TxnError::NeedsProducerId)?;
            return Ok(Self { last_epoch, previous_producer_id: Some(self.producer.id), ..fresh });
        }
        let producer = Producer { epoch, ..self.producer };
        Ok(Self { producer, last_epoch, previous_producer_id: self.previous_producer_id, ..fresh })
    }
}
