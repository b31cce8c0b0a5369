//! Which partitions a transaction has. A producer writes only to those, so that its markers reach
//! all that it wrote.

use std::sync::Arc;

use super::{Members, Phase, Step, Transaction, Transactions, TxnError};
use crate::base::types::Producer;

impl Transaction {
    pub(crate) fn has(&self, topic: &str, index: i32) -> bool {
        self.members.get(topic).is_some_and(|indexes| indexes.contains(&index))
    }
}

impl Transactions {
    /// The first partition begins the transaction.
    pub(crate) fn add(
        &mut self,
        step: &mut Step,
        id: &Arc<str>,
        producer: Producer,
        members: Members,
    ) -> Result<(), TxnError> {
        let current = self.owned_by(id, producer)?;
        let is_old = |(topic, indexes): (&Arc<str>, _)| {
            current.members.get(topic).is_some_and(|old| old.is_superset(indexes))
        };
        let begins = current.phase != Phase::Ongoing;
        if !begins && members.iter().all(is_old) {
            return Ok(());
        }
        let mut next = Transaction { phase: Phase::Ongoing, ..current.clone() };
        for (topic, indexes) in members {
            next.members.entry(topic).or_default().extend(indexes);
        }
        if begins {
            next.started = Some(step.wall_clock);
            self.timers.set(id, Some(next.deadline(step)));
        }
        self.store(step, id, next);
        Ok(())
    }
}
