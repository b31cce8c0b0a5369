//! Partition reassignments (KIP-455). One completes by itself once its new replicas are in sync.

use super::partitions::{AssignedBy, PartitionChange};
use super::{MetadataDelta, TopicError};
use crate::base::internal_topics::{
    CoordinatorType, INTERNAL_TOPICS, InternalTopic, OFFSETS_TOPIC, SCHEMAS_TOPIC,
};
use crate::base::types::BrokerId;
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
        self.check_not_cordoned(target.iter().filter(|broker| !state.replicas.contains(broker)))?;
        let factor = state.target().len();
        if !may_change_factor && target.len() != factor {
            return Err(TopicError::FactorWouldChange(factor, target.len()));
        }
        self.change_partition(id, PartitionChange::Reassign(target, AssignedBy::Operator));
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
        // Cancelling deletes the new replicas, so some old one must be among those with most
        // records.
        let most_complete = [&state.isr, &state.eligible, &state.last_known]
            .into_iter()
            .find(|brokers| !brokers.is_empty());
        if most_complete.is_some_and(|brokers| brokers.iter().all(|id| state.adding.contains(id))) {
            return Err(TopicError::Assignment(
                "only the new replicas hold all records, so the move must go on",
            ));
        }
        self.change_partition(id, PartitionChange::CancelReassignment(AssignedBy::Operator));
        Ok(())
    }

    /// The replication factor that a coordinator's internal topic should have, given enough
    /// brokers: the highest in any broker's settings. `None` for any other topic.
    pub(crate) fn internal_replicas(&self, topic: &str) -> Option<usize> {
        // The schema registry's topic has as many replicas as that of the groups' offsets.
        let topic = if topic == SCHEMAS_TOPIC { OFFSETS_TOPIC } else { topic };
        let setting: fn(&Broker) -> usize = match InternalTopic::named(topic)?.coordinator {
            CoordinatorType::Group => |broker| broker.offsets_replicas,
            CoordinatorType::Transaction => |broker| broker.transactions_replicas,
            CoordinatorType::Share => {
                |broker| broker.share_replicas.unwrap_or(broker.offsets_replicas)
            }
        };
        Some(self.image.brokers.values().map(setting).max().unwrap_or(1))
    }

    /// An internal topic that was created in a small cluster gains a replica on each new broker,
    /// until it has its configured replication factor.
    pub(super) fn grow_internal_topics(&mut self, newcomer: BrokerId) {
        if self.disks.is_cordoned(&self.image, newcomer) {
            return;
        }
        for name in INTERNAL_TOPICS.iter().map(|topic| topic.name).chain([SCHEMAS_TOPIC]) {
            let Some(topic) = self.image.topic(name).cloned() else { continue };
            let Some(replication_factor) = self.internal_replicas(name) else { continue };
            for (id, state) in topic.partitions_by_id() {
                let mut target = state.target();
                if target.len() < replication_factor && !target.contains(&newcomer) {
                    target.push(newcomer);
                    self.change_partition(
                        id,
                        PartitionChange::Reassign(target, AssignedBy::Placement),
                    );
                }
            }
        }
    }
}
