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
        InitRequest { timeout, current }: InitRequest,
        spare: Option<ProducerId>,
    ) -> Result<Producer, TxnError> {
        let fresh = Transaction {
            producer: Producer { id: spare.unwrap_or_default(), epoch: 0 },
            last_epoch: None,
            previous_id: None,
            next_id: None,
            timeout,
            phase: Phase::Empty,
            members: Members::new(),
            started: None,
            updated: step.wall_clock,
        };
        let next = match self.settled(id)? {
            None if self.ids.len() >= MAX_IDS || self.id_bytes >= MAX_ID_BYTES => {
                return Err(TxnError::TooManyIds);
            }
            None => spare.map(|_| fresh).ok_or(TxnError::NeedsProducerId)?,
            Some(known) if current.is_some_and(|it| !known.has_producer_id_of(it)) => {
                return Err(TxnError::Fenced);
            }
            Some(Transaction { phase: Phase::Ongoing, .. }) => {
                self.fence(step, id);
                return Err(TxnError::Concurrent);
            }
            Some(known) => known.successor(fresh, current, spare)?,
        };
        let producer = next.producer;
        self.store(step, id, next);
        Ok(producer)
    }
}

impl Transaction {
    fn has_producer_id_of(&self, producer: Producer) -> bool {
        producer.id == self.producer.id
            || (Some(producer.id) == self.previous_id && producer.epoch >= i16::MAX - 1)
    }

    /// The state after InitProducerId. A retry of the last bump keeps its epoch.
    fn successor(
        &self,
        fresh: Self,
        current: Option<Producer>,
        spare: Option<ProducerId>,
    ) -> Result<Self, TxnError> {
        let last_epoch = current.map(|producer| producer.epoch);
        let is_bump = last_epoch.is_none_or(|epoch| epoch == self.producer.epoch);
        if !is_bump && last_epoch != self.last_epoch {
            return Err(TxnError::Fenced);
        }
        let epoch = self.producer.epoch.saturating_add(is_bump.into());
        if epoch == i16::MAX {
            spare.ok_or(TxnError::NeedsProducerId)?;
            return Ok(Self { last_epoch, previous_id: Some(self.producer.id), ..fresh });
        }
        let producer = Producer { epoch, ..self.producer };
        Ok(Self { producer, last_epoch, previous_id: self.previous_id, ..fresh })
    }
}
