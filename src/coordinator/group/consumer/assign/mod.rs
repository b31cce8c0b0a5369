//! The assignors. They know members by number, and give each a list of partitions in no order.
//!
//! Invariant: every partition of a pool goes to exactly one of its members.

#[cfg(test)]
mod tests;
mod uniform;

use std::collections::BTreeMap;

use crate::base::types::{PartitionId, TopicId};
pub(super) use uniform::uniform;

/// Topics, each with its number of partitions, and members that all subscribe to all of them.
pub(crate) struct Pool {
    pub(super) topics: Vec<(TopicId, i32)>,
    /// In rising order, and never empty.
    pub(super) members: Vec<usize>,
}

/// Turns pools that share no member into pools that share no topic.
pub(super) fn pools(subscriptions: &[Pool]) -> Vec<Pool> {
    let mut readers: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (number, subscription) in subscriptions.iter().enumerate() {
        subscription
            .topics
            .iter()
            .for_each(|&topic| readers.entry(topic).or_default().push(number));
    }
    let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
    readers.into_iter().for_each(|(topic, readers)| alike.entry(readers).or_default().push(topic));
    let pools = alike.into_iter().map(|(readers, topics)| {
        let members = readers.into_iter().flat_map(|number| &subscriptions[number].members);
        let mut members: Vec<_> = members.copied().collect();
        members.sort_unstable();
        Pool { topics, members }
    });
    pools.collect()
}

/// Cuts each topic into one run for each subscriber. Topics with the same size and subscribers
/// are cut alike, so that a member can join them by key.
pub(super) fn range(pools: &[Pool], members: usize) -> Vec<Vec<PartitionId>> {
    let mut targets = vec![Vec::new(); members];
    for pool in pools {
        for &(topic, count) in &pool.topics {
            let mut rest = (0..count).map(|index| PartitionId { topic, index });
            for (served, &member) in pool.members.iter().enumerate().take(count as usize) {
                let size = rest.len().div_ceil(pool.members.len() - served);
                targets[member].extend(rest.by_ref().take(size));
            }
        }
    }
    targets
}
