//! Moving replicas (KIP-455). A reassignment completes by itself once its new replicas are in sync.

use super::partitions::Goal;
use super::{Draft, TopicError};
use crate::types::{BrokerId, OFFSETS_TOPIC};

impl Draft {
    pub(crate) fn reassign(
        &mut self,
        topic: &str,
        index: i32,
        target: Vec<BrokerId>,
        may_change_factor: bool,
    ) -> Result<(), TopicError> {
        let (id, state) = self.find_partition(topic, index)?;
        self.check_replicas(&target)?;
        let factor = state.target().len();
        if !may_change_factor && target.len() != factor {
            return Err(TopicError::FactorWouldChange(factor, target.len()));
        }
        self.change_partition(id, Goal::Reassign(target));
        Ok(())
    }

    pub(crate) fn cancel_reassignment(
        &mut self,
        topic: &str,
        index: i32,
    ) -> Result<(), TopicError> {
        let (id, state) = self.find_partition(topic, index)?;
        if !state.is_reassigning() {
            return Err(TopicError::NotReassigning);
        }
        let best = [&state.isr, &state.eligible, &state.last_known]
            .into_iter()
            .find(|list| !list.is_empty());
        if best.is_some_and(|holders| holders.iter().all(|broker| state.adding.contains(broker))) {
            return Err(TopicError::Assignment(
                "only the new replicas hold all records, so the move must go on",
            ));
        }
        self.change_partition(id, Goal::CancelReassignment);
        Ok(())
    }

    /// How many replicas the offsets topic should have, given enough brokers.
    pub(crate) fn offsets_replicas(&self) -> usize {
        self.image.brokers.values().map(|broker| broker.offsets_replicas).max().unwrap_or(1)
    }

    /// An internal topic that began in a small cluster gains a replica with each new broker.
    pub(super) fn grow_internal_topics(&mut self, newcomer: BrokerId) {
        let Some(topic) = self.image.topic(OFFSETS_TOPIC).cloned() else { return };
        for (id, state) in topic.partitions_by_id() {
            let mut target = state.target();
            if target.len() < self.offsets_replicas() && !target.contains(&newcomer) {
                target.push(newcomer);
                self.change_partition(id, Goal::Reassign(target));
            }
        }
    }
}
