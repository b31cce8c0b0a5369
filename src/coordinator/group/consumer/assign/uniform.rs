//! The uniform assignor: gives every member about the same number of partitions, and moves as few
//! partitions as that allows.
//!
//! It keeps what it can of the previous assignment, hands out the unassigned partitions, and then
//! moves partitions from the most loaded members to the least loaded.
//!
//! `even_targets` has a shortcut for a join, which must make the same choices as this module.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use super::Pool;
use crate::base::types::{PartitionId, TopicId};
use crate::coordinator::group::Partitions;

/// Equal subscriptions are balanced in one pass. With unequal ones, load moves from pool to pool,
/// one step in each pass. If the passes run out, the next rebalance continues from there.
const MAX_PASSES: usize = 100;

/// The partitions that each member has from one pool, in the order of [`Pool::members`]. A member
/// gives up its last partition first.
type Assignments = Vec<Vec<PartitionId>>;

/// `previous` has the last target of each member.
pub(crate) fn uniform(pools: &[Pool], previous: &[&Partitions]) -> Vec<Vec<PartitionId>> {
    // Topics with few subscribers go first, while those still have room.
    let mut pools: Vec<_> = pools.iter().collect();
    pools.sort_by_key(|pool| pool.members.len());
    let mut loads = vec![0; previous.len()];
    let (mut assignments, free) = keep_previous(&pools, previous, &mut loads);
    for ((pool, assignments), free) in pools.iter().zip(&mut assignments).zip(free) {
        assign_free(pool, assignments, free, &mut loads);
    }
    for _ in 0..MAX_PASSES {
        let each = pools.iter().zip(&mut assignments);
        if each.map(|(pool, assignments)| balance(pool, assignments, &mut loads)).sum::<usize>()
            == 0
        {
            break;
        }
    }
    let mut targets: Assignments = vec![Vec::new(); previous.len()];
    for (pool, assignments) in pools.iter().zip(assignments) {
        for (&member, assignment) in pool.members.iter().zip(assignments) {
            match &mut targets[member] {
                target if target.is_empty() => *target = assignment,
                target => target.extend(assignment),
            }
        }
    }
    targets
}

/// A member gives up the partition with the highest key first. So it loses a few partitions of
/// every topic, rather than one whole topic.
pub(crate) fn order_of_giving_up(partition: &PartitionId) -> (i32, TopicId) {
    (partition.index, partition.topic)
}

/// Leaves each member those of its previous partitions that it still subscribes to. Returns, for
/// each pool, those assignments and the partitions that are left unassigned.
fn keep_previous(
    pools: &[&Pool],
    previous: &[&Partitions],
    loads: &mut [usize],
) -> (Vec<Assignments>, Vec<Vec<PartitionId>>) {
    let mut topics = BTreeMap::new();
    for (number, pool) in pools.iter().enumerate() {
        let all_free = |&(topic, count)| (topic, (number, vec![true; count as usize]));
        topics.extend(pool.topics.iter().map(all_free));
    }
    let mut assignments =
        Vec::from_iter(pools.iter().map(|pool| vec![Vec::new(); pool.members.len()]));
    for (member, partitions) in previous.iter().enumerate() {
        for &partition in *partitions {
            if let Some((number, free)) = topics.get_mut(&partition.topic)
                && let Ok(place) = pools[*number].members.binary_search(&member)
                && free.get_mut(partition.index as usize).is_some_and(std::mem::take)
            {
                assignments[*number][place].push(partition);
                loads[member] += 1;
            }
        }
    }
    for assignment in assignments.iter_mut().flatten() {
        assignment.sort_unstable_by_key(order_of_giving_up);
    }
    let mut rest = vec![Vec::new(); pools.len()];
    for (topic, (number, free)) in topics {
        let indexes = (0..).zip(free).filter(|&(_, is_free)| is_free);
        rest[number].extend(indexes.map(|(index, _)| PartitionId { topic, index }));
    }
    (assignments, rest)
}

/// Gives each free partition to the member that has the fewest.
fn assign_free(
    pool: &Pool,
    assignments: &mut Assignments,
    free: Vec<PartitionId>,
    loads: &mut [usize],
) {
    let places = pool.members.iter().enumerate();
    let mut lightest =
        BinaryHeap::from_iter(places.map(|(place, &it)| Reverse((loads[it], place))));
    for partition in free {
        let Reverse((load, place)) = &mut *lightest.peek_mut().expect("a pool has members");
        *load += 1;
        loads[pool.members[*place]] += 1;
        assignments[*place].push(partition);
    }
}

/// Moves partitions from the most loaded member to the least loaded, while they differ by more than
/// one. Returns how many it has moved.
fn balance(pool: &Pool, assignments: &mut Assignments, loads: &mut [usize]) -> usize {
    let places = || pool.members.iter().enumerate().map(|(place, &member)| (loads[member], place));
    let givers = || places().filter(|&(_, place)| !assignments[place].is_empty());
    let helps = |most: usize, least: usize| most > least + 1;
    if !givers().max().zip(places().min()).is_some_and(|(most, least)| helps(most.0, least.0)) {
        return 0;
    }
    // Within one pass no member both gives and takes, so neither set needs the other's changes.
    let mut givers = BTreeSet::from_iter(givers());
    let mut takers = BTreeSet::from_iter(places());
    let mut moved = 0;
    while let Some(((most, giver), (least, taker))) = givers.pop_last().zip(takers.pop_first())
        && helps(most, least)
    {
        let partition = assignments[giver].pop();
        assignments[taker].extend(partition);
        loads[pool.members[giver]] -= 1;
        loads[pool.members[taker]] += 1;
        if !assignments[giver].is_empty() {
            givers.insert((most - 1, giver));
        }
        takers.insert((least + 1, taker));
        moved += 1;
    }
    moved
}
