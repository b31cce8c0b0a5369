//! Moving replicas (KIP-455). A reassignment completes by itself once its new replicas are in sync.

use super::partitions::{Chooser, Goal};
use super::{MetadataDelta, TopicError};
use crate::base::types::{BrokerId, OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::cluster::metadata::Broker;

impl MetadataDelta {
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
        self.change_partition(id, Goal::Reassign(target, Chooser::Operator));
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
        self.change_partition(id, Goal::CancelReassignment(Chooser::Operator));
        Ok(())
    }

    /// How many replicas a coordinators' topic should have, given enough brokers.
    pub(crate) fn internal_replicas(&self, topic: &str) -> Option<usize> {
        let wish: fn(&Broker) -> usize = match topic {
            OFFSETS_TOPIC => |broker| broker.offsets_replicas,
            TRANSACTIONS_TOPIC => |broker| broker.transactions_replicas,
            _ => return None,
        };
        Some(self.image.brokers.values().map(wish).max().unwrap_or(1))
    }

    /// An internal topic that began in a small cluster gains a replica with each new broker.
    pub(super) fn grow_internal_topics(&mut self, newcomer: BrokerId) {
        for name in [OFFSETS_TOPIC, TRANSACTIONS_TOPIC] {
            let Some(topic) = self.image.topic(name).cloned() else { continue };
            let wanted = self.internal_replicas(name).unwrap_or(1);
            for (id, state) in topic.partitions_by_id() {
                let mut target = state.target();
                if target.len() < wanted && !target.contains(&newcomer) {
                    target.push(newcomer);
                    self.change_partition(id, Goal::Reassign(target, Chooser::Placement));
                }
            }
        }
    }
}
