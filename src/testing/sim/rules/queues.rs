//! Scenarios for the safety rules of share groups. Where workers act at random, a fault comes several
//! times, to meet them in the act.

use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::stage::{A, B, C, CONTROLLER, Stage};
use crate::base::internal_topics::SHARE_STATE_TOPIC;
use crate::testing::sim::client::{Acks, DEAD_LETTERS, NewTopic, Producer, QUEUE, Queue};
use crate::testing::sim::cluster::Death::{Crash, WorstPowerLoss};
use crate::testing::sim::history::Verdict::{Accept, Release};

pub(super) async fn crash_with_locked_records(stage: &Stage) {
    beside_a_queue(stage, async {
        for broker in [A, B, C, A, B, C] {
            rush(stage, Duration::from_millis(300)).await;
            stage.kill(&[broker], Crash);
            stage.settle().await;
            stage.restart(broker).await;
        }
    })
    .await;
}

pub(super) async fn lose_power_after_a_redelivery(stage: &Stage) {
    let queue = create_queue_of(stage, 1).await;
    let mut session = stage.client.open_session(&queue, A).await.unwrap();
    session.settle_one(Release).await;
    stage.settle().await;
    slow_down_syncs(stage);
    session.fetch_one().await;
    stage.kill(&[A, B, C], WorstPowerLoss);
    work_off(stage, &queue).await;
}

pub(super) async fn lose_power_after_an_acknowledgement(stage: &Stage) {
    let queue = create_queue_of(stage, 2).await;
    let mut session = stage.client.open_session(&queue, A).await.unwrap();
    session.settle_one(Accept).await;
    slow_down_syncs(stage);
    session.settle_one(Accept).await;
    stage.kill(&[A, B, C], WorstPowerLoss);
    work_off(stage, &queue).await;
}

pub(super) async fn deliver_scheduled_records(stage: &Stage) {
    beside_a_queue(stage, rush(stage, Duration::from_secs(1))).await;
}

/// Only C has the dead letters.
pub(super) async fn lose_the_dead_letter_topic(stage: &Stage) {
    beside_a_queue(stage, async {
        stage.kill(&[C], Crash);
        rush(stage, Duration::from_secs(3)).await;
    })
    .await;
}

pub(super) async fn ask_a_deposed_leader_later(stage: &Stage) {
    ask_a_deposed_leader(stage, Duration::from_secs(1)).await;
}

pub(super) async fn ask_a_deposed_leader_at_once(stage: &Stage) {
    ask_a_deposed_leader(stage, Duration::ZERO).await;
}

/// A has not heard that B leads, and makes one more write. B then has the next record accepted, and
/// after the `pause` A is asked for that record too.
async fn ask_a_deposed_leader(stage: &Stage, pause: Duration) {
    let client = &stage.client;
    let queue = create_queue_of(stage, 3).await;
    let mut at_a = client.open_session(&queue, A).await.unwrap();
    at_a.settle_one(Accept).await;
    let state_partition = client.topology(B).await.unwrap().of(SHARE_STATE_TOPIC).next().unwrap();
    // Once deposed, A can write its state only if another broker is the share coordinator.
    if state_partition.leader != Some(A) {
        stage.hold(A, &[CONTROLLER]);
        stage.hold(CONTROLLER, &[A]);
        stage.until_leading(B).await;
        stage.settle().await;
        let mut at_b = client.open_session(&queue, B).await.unwrap();
        at_a.settle_one(Accept).await;
        at_b.settle_one(Accept).await;
        sleep(pause).await;
        at_a.settle_one(Accept).await;
    }
    drop(at_a);
    work_off(stage, &queue).await;
}

fn slow_down_syncs(stage: &Stage) {
    for broker in [A, B, C] {
        stage.cluster.process(broker).unwrap().set_disk_delay(Duration::from_millis(300));
    }
}

/// Heals the cluster, and has a worker finish the records that are left.
async fn work_off(stage: &Stage, queue: &Queue) {
    let client = &stage.client;
    stage.cluster.heal();
    client.load.done.cancel();
    client.process.spawn(client.clone().work(queue.clone()));
    client.expect("the queue to drain", client.drain(queue)).await;
}

/// Keeps the clients from resting for that long.
async fn rush(stage: &Stage, duration: Duration) {
    let step = Duration::from_millis(25);
    for _ in 0..duration.div_duration_f32(step) as u32 {
        stage.client.load.rush.notify_waiters();
        sleep(step).await;
    }
}

/// Broker A leads the queue, and the share group has one member.
async fn create_queue(stage: &Stage) -> Queue {
    let client = &stage.client;
    let topics = [(QUEUE, vec![A, B, C]), (DEAD_LETTERS, vec![C])];
    let topics = topics.map(|(name, replicas)| NewTopic { name, replicas, synced: true });
    client.find_coordinator().await;
    let queue = client.create_queue(&topics, false).await;
    client.process.spawn(client.clone().stay_in_group(queue.clone()));
    queue.assigned.cancelled().await;
    queue
}

async fn create_queue_of(stage: &Stage, records: u32) -> Queue {
    let queue = create_queue(stage).await;
    stage.settle().await;
    Producer::plain(&stage.client, queue.partition.id, Acks::All).queue(records).flush_to(A).await;
    queue
}

/// Runs `faults` while a queue is filled and worked on, and then drains it.
async fn beside_a_queue(stage: &Stage, faults: impl Future<Output = ()>) {
    let client = &stage.client;
    let queue = create_queue(stage).await;
    for _ in 0..3 {
        client.process.spawn(client.clone().work(queue.clone()));
    }
    let producer = Producer::idempotent(client, queue.partition.id).await.with_schedules(true);
    tokio::join!(biased; producer.run(queue.partition.clone(), CancellationToken::new()), async {
        faults.await;
        stage.cluster.heal();
        client.load.done.cancel();
    });
    work_off(stage, &queue).await;
}
