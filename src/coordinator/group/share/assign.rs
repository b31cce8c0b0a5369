//! The assignor of share groups, which Kafka names `simple`.
//!
//! Every subscriber of a topic gets at least one of its partitions, and all partitions of a topic
//! get the same number of members. Moving a partition costs nothing, since a member keeps its
//! locks, so the result does not depend on the previous assignment.

use std::collections::BTreeMap;

use super::ShareGroup;
use crate::base::types::PartitionId;
use crate::coordinator::group::Partitions;

impl ShareGroup {
    /// The target assignment, by member id.
    pub(super) fn assign(&self) -> BTreeMap<&String, Partitions> {
        let mut targets =
            BTreeMap::from_iter(self.members.keys().map(|id| (id, Partitions::new())));
        // Carrying this from topic to topic spreads the partitions that are left over.
        let mut turn = 0;
        for (&topic, state) in &self.state_topics().initialized {
            let subscribers = self.members.iter().filter(|(_, it)| it.topics.contains(&state.name));
            let subscribers = Vec::from_iter(subscribers.map(|(id, _)| id));
            for &index in &state.indexes {
                for _ in 0..subscribers.len().div_ceil(state.indexes.len()) {
                    let member_id = subscribers[turn % subscribers.len()];
                    targets.entry(member_id).or_default().insert(PartitionId { topic, index });
                    turn += 1;
                }
            }
        }
        targets
    }

    /// Whether the targets hold exactly the initialized partitions of the subscribed topics.
    pub(super) fn are_targets_complete(&self) -> bool {
        let assigned: Partitions = self.modern.targets().values().flatten().copied().collect();
        let topics = self.state_topics().initialized.iter();
        let subscribed = topics.filter(|(_, state)| self.subscribed.of(&state.name) > 0);
        subscribed.flat_map(|(&topic, state)| state.partitions(topic)).eq(assigned)
    }
}
