//! `/insyncz`: whether a restarted node has caught up, so that a rolling restart may continue.

use crate::base::types::BrokerId;
use crate::cluster::metadata::{BrokerState, Image, PartitionState};
use crate::server::http::metrics::Scraper;

/// For a node that is ready: what it has yet to catch up with, if anything.
pub(super) fn why_not_in_sync(node: &Scraper) -> Option<String> {
    let controller_client = node.controller_client.get()?;
    // Without a controller the image may be out of date.
    if !controller_client.has_active_controller() {
        return Some("no controller is active".to_owned());
    }
    let image = controller_client.image();
    if let Some(quorum) = node.quorum.get()
        && quorum.image().version < image.version
    {
        return Some("this controller lacks some of the metadata".to_owned());
    }
    if !node.config.cluster.is_broker {
        return None;
    }
    let broker = node.config.node_id;
    if image.status(broker) != BrokerState::Active {
        return Some("this broker is fenced".to_owned());
    }
    describe_lagging_replicas(&image, broker)
}

fn describe_lagging_replicas(image: &Image, broker: BrokerId) -> Option<String> {
    let mut lagging = image.partitions().filter(|(_, state)| is_catching_up(state, broker));
    let (first, _) = lagging.next()?;
    let topic = &image.topics[&first.topic].name;
    Some(format!("replicas not in sync: {}, such as {topic}-{}", 1 + lagging.count(), first.index))
}

/// Whether a rolling restart should wait for this broker's replica to join the ISR. It does not
/// wait for a partition without a leader, since that wait might never end. Nor does it wait for a
/// replica that a reassignment is adding, since the partition still has all its old replicas.
fn is_catching_up(state: &PartitionState, broker: BrokerId) -> bool {
    state.leader.is_some()
        && state.replicas.contains(&broker)
        && !state.adding.contains(&broker)
        && !state.isr.contains(&broker)
}

#[test]
fn only_a_replica_that_can_and_must_catch_up_counts() {
    let [leader, lagging, added, other] = [1, 2, 3, 4].map(BrokerId);
    let mut state = PartitionState {
        leader: Some(leader),
        replicas: vec![leader, lagging, added],
        adding: vec![added],
        isr: vec![leader],
        ..PartitionState::default()
    };
    let counted = [leader, lagging, added, other].map(|broker| is_catching_up(&state, broker));
    assert_eq!(counted, [false, true, false, false]);
    state.leader = None;
    assert!(!is_catching_up(&state, lagging));
}
