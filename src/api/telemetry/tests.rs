use std::time::Duration;

use bytes::Bytes;
use imbl::OrdMap;
use tokio::time::advance;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::instances::{ClientInstances, MAX_INSTANCES, MAX_PAYLOAD_BYTES};
use super::selection::Client;
use crate::base::types::ClientInstanceId;

#[derive(Default)]
struct Broker {
    instances: ClientInstances,
    closed: CancellationToken,
}

impl Broker {
    fn push(&self, id: usize, principal: &str, interval_seconds: u64, payload: &Bytes) {
        let client = Client {
            instance_id: ClientInstanceId(Uuid::from_u128(id as u128)),
            client_id: "client",
            principal,
            software: None,
            source: ([127, 0, 0, 1], 1).into(),
            closed: &self.closed,
        };
        let subscriptions = self.instances.subscriptions(&OrdMap::new());
        let interval = Duration::from_secs(interval_seconds);
        self.instances.pace(&client, &subscriptions, interval, |_| ());
        self.instances.store(&client, payload.clone(), 1);
    }

    fn payload_sizes(&self) -> Vec<usize> {
        self.instances.reports().iter().map(|report| report.payload.len()).collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_push_is_shown_for_three_intervals_and_a_minute_after_its_client_has_gone() {
    let broker = Broker::default();
    broker.push(1, "alice", 1, &"1".into());
    broker.push(2, "alice", 30, &"22".into());
    broker.push(3, "alice", 300, &"333".into());
    advance(Duration::from_secs(59)).await;
    assert_eq!(broker.payload_sizes(), [1, 2, 3]);
    advance(Duration::from_secs(2)).await;
    assert_eq!(broker.payload_sizes(), [2, 3]);
    advance(Duration::from_secs(30)).await;
    broker.push(4, "alice", 300, &"4444".into());
    assert_eq!(broker.payload_sizes(), [3, 4]);
    broker.closed.cancel();
    assert_eq!(broker.payload_sizes(), [4]);
}

#[tokio::test(start_paused = true)]
async fn a_user_cannot_replace_the_push_of_another() {
    let broker = Broker::default();
    broker.push(1, "alice", 1, &"1".into());
    broker.push(1, "bob", 1, &"22".into());
    broker.push(1, "bob", 1, &"333".into());
    assert_eq!(broker.payload_sizes(), [1, 3]);
}

#[tokio::test(start_paused = true)]
async fn instances_and_payloads_are_bounded_and_their_room_comes_back() {
    let broker = Broker::default();
    let payload = Bytes::from(vec![0; 1 << 20]);
    for id in 0..2 * MAX_INSTANCES {
        broker.push(id, "alice", 1, &payload);
    }
    let sizes = broker.payload_sizes();
    assert_eq!((sizes.len(), sizes.iter().sum()), (MAX_INSTANCES, MAX_PAYLOAD_BYTES));
    advance(Duration::from_mins(1)).await;
    broker.push(0, "alice", 1, &payload);
    assert_eq!(broker.payload_sizes(), [payload.len()]);
}
