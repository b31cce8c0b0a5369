//! Chooses the replicas of new partitions, by rack and by the brokers' fitness.

use std::collections::BTreeMap;

use super::{DiskUsage, TopicError};
use crate::base::types::BrokerId;
use crate::cluster::metadata::{Broker, BrokerState, Image};

/// How well a broker suits new replicas, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fitness {
    Fit,
    /// An average partition would leave its disk nearly full.
    ShortOfSpace,
    Draining,
    Full,
    Down,
}

fn fitness(image: &Image, disks: &DiskUsage, broker: &Broker) -> Fitness {
    if broker.status != BrokerState::Active {
        Fitness::Down
    } else if broker.full.everywhere {
        Fitness::Full
    } else if image.is_draining(broker.id) {
        Fitness::Draining
    } else if disks.spare_bytes(broker.id) <= disks.average_size(image) {
        Fitness::ShortOfSpace
    } else {
        Fitness::Fit
    }
}

/// Returns the replicas for each of `partitions` new partitions.
///
/// The fittest brokers form a ring, and take turns as the preferred leader. The turns go on from
/// where the cluster's last partition left off. In each round, a leader gets different followers,
/// so that its load spreads over several brokers when it fails.
pub(super) fn place(
    image: &Image,
    disks: &DiskUsage,
    partitions: usize,
    replication_factor: usize,
) -> Result<Vec<Vec<BrokerId>>, TopicError> {
    let is_open = |broker: &&Broker| !disks.is_cordoned(image, broker.id);
    let brokers: Vec<_> = image.brokers.values().filter(is_open).collect();
    if replication_factor > brokers.len() {
        return Err(TopicError::ReplicationFactor(brokers.len()));
    }
    let mut by_fitness: BTreeMap<Fitness, Vec<&Broker>> = BTreeMap::new();
    for broker in brokers {
        by_fitness.entry(fitness(image, disks, broker)).or_default().push(broker);
    }
    let ring = match by_fitness.pop_first() {
        None | Some((Fitness::Down, _)) => return Err(TopicError::ReplicationFactor(0)),
        Some((_, fittest)) => alternate_racks(fittest),
    };
    let size = ring.len();
    let replicas = |number: usize| {
        let leader = number % size;
        let round = number / size;
        let others =
            (0..size - 1).map(|step| ring[(leader + 1 + (round + step) % (size - 1)) % size]);
        // A broker that is less fit gets a replica only if the ring is too small.
        let fallbacks = by_fitness.values().flat_map(|peers| {
            peers.iter().copied().cycle().skip(number % peers.len()).take(peers.len())
        });
        let fallbacks = fallbacks.take(replication_factor.saturating_sub(size));
        spread_over_racks(ring[leader], others.chain(fallbacks).collect(), replication_factor)
    };
    Ok((image.partition_count..).take(partitions).map(replicas).collect())
}

/// Orders brokers so that neighbours differ in rack: the first of each rack, then the second of
/// each.
fn alternate_racks(brokers: Vec<&Broker>) -> Vec<&Broker> {
    let mut count_by_rack: BTreeMap<_, usize> = BTreeMap::new();
    let mut ranked = Vec::new();
    for broker in brokers {
        let count = count_by_rack.entry(&broker.rack).or_default();
        ranked.push((*count, broker));
        *count += 1;
    }
    ranked.sort_by_key(|&(rank, broker)| (rank, &broker.rack));
    ranked.into_iter().map(|(_, broker)| broker).collect()
}

/// Takes candidates in order, but always from a rack that has the fewest replicas so far.
fn spread_over_racks<'a>(
    leader: &'a Broker,
    mut candidates: Vec<&'a Broker>,
    replication_factor: usize,
) -> Vec<BrokerId> {
    let mut chosen = vec![leader];
    while chosen.len() < replication_factor {
        let replicas_in_rack = |&index: &usize| {
            chosen.iter().filter(|other| other.rack == candidates[index].rack).count()
        };
        let Some(best) = (0..candidates.len()).min_by_key(replicas_in_rack) else { break };
        chosen.push(candidates.remove(best));
    }
    chosen.iter().map(|broker| broker.id).collect()
}
