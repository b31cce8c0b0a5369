//! The server-side assignors, `range` and `uniform`. They know each member by its index in a list,
//! and return an unsorted list of partitions for each.
//!
//! Invariant: every partition of a [`Pool`] goes to exactly one of that pool's members.

#[cfg(test)]
mod tests;
mod uniform;

use std::collections::BTreeMap;

use crate::base::types::{PartitionId, TopicId};
pub(super) use uniform::{order_of_giving_up, uniform};

/// A set of topics, and members that subscribe to all of them. Within a pool, any partition can go
/// to any member.
pub(crate) struct Pool {
    /// Each topic with its number of partitions.
    pub(super) topics: Vec<(TopicId, i32)>,
    /// Member indexes, ascending. Never empty.
    pub(super) members: Vec<usize>,
}

/// Regroups subscriptions by topic. In the input, each member is in one pool. In the output, each
/// topic is in one pool, together with all its subscribers.
pub(super) fn pools(subscriptions: &[Pool]) -> Vec<Pool> {
    let mut subscribers: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (number, subscription) in subscriptions.iter().enumerate() {
        for &topic in &subscription.topics {
            subscribers.entry(topic).or_default().push(number);
        }
    }
    let mut topics_by_subscribers: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (topic, subscribers) in subscribers {
        topics_by_subscribers.entry(subscribers).or_default().push(topic);
    }
    let pools = topics_by_subscribers.into_iter().map(|(subscribers, topics)| {
        let members = subscribers.into_iter().flat_map(|number| &subscriptions[number].members);
        let mut members: Vec<_> = members.copied().collect();
        members.sort_unstable();
        Pool { topics, members }
    });
    pools.collect()
}

/// The range assignor: splits each topic into one range of partitions for each subscriber. Topics
/// with the same partition count and subscribers are split in the same way, so that a member can
/// join them by key.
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
