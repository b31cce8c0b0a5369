//! Where new replicas go.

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

/// Deals leaders to the brokers in turn, going on from where the last partition left off. Each
/// round pairs them with other followers, so that a broker's load spreads when it fails.
pub(super) fn place(
    image: &Image,
    disks: &DiskUsage,
    partitions: usize,
    factor: usize,
) -> Result<Vec<Vec<BrokerId>>, TopicError> {
    if factor > image.brokers.len() {
        return Err(TopicError::ReplicationFactor(image.brokers.len()));
    }
    let mut by_fitness: BTreeMap<Fitness, Vec<&Broker>> = BTreeMap::new();
    for broker in image.brokers.values() {
        by_fitness.entry(fitness(image, disks, broker)).or_default().push(broker);
    }
    let ring = match by_fitness.pop_first() {
        None | Some((Fitness::Down, _)) => return Err(TopicError::ReplicationFactor(0)),
        Some((_, fittest)) => alternate_racks(fittest),
    };
    let size = ring.len();
    let replicas = |number: usize| {
        let (leader, round) = (number % size, number / size);
        let others =
            (0..size - 1).map(|step| ring[(leader + 1 + (round + step) % (size - 1)) % size]);
        // A broker that is less fit gets a replica only where there are too few others.
        let spare = by_fitness.values().flat_map(|peers| {
            peers.iter().copied().cycle().skip(number % peers.len()).take(peers.len())
        });
        let spare = spare.take(factor.saturating_sub(size));
        spread_over_racks(ring[leader], others.chain(spare).collect(), factor)
    };
    Ok((image.partition_count..).take(partitions).map(replicas).collect())
}

fn alternate_racks(brokers: Vec<&Broker>) -> Vec<&Broker> {
    let mut seen = BTreeMap::new();
    let mut ranked: Vec<_> = brokers
        .into_iter()
        .map(|broker| {
            (*seen.entry(&broker.rack).and_modify(|rank| *rank += 1).or_insert(0), broker)
        })
        .collect();
    ranked.sort_by_key(|&(rank, broker)| (rank, &broker.rack));
    ranked.into_iter().map(|(_, broker)| broker).collect()
}

/// Takes candidates in order, but always from a rack that has the fewest replicas so far.
fn spread_over_racks<'a>(
    leader: &'a Broker,
    mut candidates: Vec<&'a Broker>,
    factor: usize,
) -> Vec<BrokerId> {
    let mut chosen = vec![leader];
    while chosen.len() < factor {
        let crowding = |&place: &usize| {
            chosen.iter().filter(|other| other.rack == candidates[place].rack).count()
        };
        let Some(best) = (0..candidates.len()).min_by_key(crowding) else { break };
        chosen.push(candidates.remove(best));
    }
    chosen.iter().map(|broker| broker.id).collect()
}
