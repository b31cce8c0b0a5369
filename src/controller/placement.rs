//! Where new replicas go.

use std::collections::BTreeMap;

use super::TopicError;
use crate::metadata::{Broker, Image, Status};
use crate::types::BrokerId;

/// Deals leaders to the brokers in turn, going on from where the last partition left off. Each
/// round pairs them with other followers, so that a broker's load spreads when it fails.
pub(super) fn place(
    image: &Image,
    partitions: usize,
    factor: usize,
) -> Result<Vec<Vec<BrokerId>>, TopicError> {
    let is_up = |broker: &&Broker| broker.status == Status::Active;
    let is_staying = |broker: &&Broker| is_up(broker) && !image.is_draining(broker.id);
    let has_staying = image.brokers.values().any(|broker| is_staying(&broker));
    let (active, absent): (Vec<_>, Vec<_>) =
        image.brokers.values().partition(|it| if has_staying { is_staying(it) } else { is_up(it) });
    if factor > image.brokers.len() {
        return Err(TopicError::ReplicationFactor(image.brokers.len()));
    } else if active.is_empty() {
        return Err(TopicError::ReplicationFactor(0));
    }
    let ring = alternate_racks(active);
    let size = ring.len();
    let replicas = |number: usize| {
        let (leader, round) = (number % size, number / size);
        let others =
            (0..size - 1).map(|step| ring[(leader + 1 + (round + step) % (size - 1)) % size]);
        // A broker that is down or draining gets a replica only where there are too few others.
        let spare = absent.iter().copied().cycle().skip(number % absent.len().max(1));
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
