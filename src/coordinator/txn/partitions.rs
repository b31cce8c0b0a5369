//! AddPartitionsToTxn and AddOffsetsToTxn. A producer may write only to partitions that were added
//! to its transaction, so that the markers reach everything that it wrote.

use std::sync::Arc;

use super::{Step, TopicPartitions, Transaction, TransactionState, Transactions, TxnError};
use crate::base::types::Producer;

impl Transaction {
    pub(crate) fn has(&self, topic: &str, index: i32) -> bool {
        self.partitions.get(topic).is_some_and(|indexes| indexes.contains(&index))
    }
}

impl Transactions {
    /// Adds partitions to the transaction of `id`. Adding the first one begins the transaction.
    pub(crate) fn add(
        &mut self,
        step: &mut Step,
        id: &Arc<str>,
        producer: Producer,
        partitions: TopicPartitions,
    ) -> Result<(), TxnError> {
        let current = self.owned_by(id, producer)?;
        let is_added = |(topic, indexes): (&Arc<str>, _)| {
            current.partitions.get(topic).is_some_and(|added| added.is_superset(indexes))
        };
        let begins = current.state != TransactionState::Ongoing;
        if !begins && partitions.iter().all(is_added) {
            return Ok(());
        }
        let mut next = Transaction { state: TransactionState::Ongoing, ..current.clone() };
        for (topic, indexes) in partitions {
            next.partitions.entry(topic).or_default().extend(indexes);
        }
        if begins {
            next.started = Some(step.wall_clock);
            self.timers.set(id, Some(next.deadline(step)));
        }
        self.store(step, id, next);
        Ok(())
    }
}
