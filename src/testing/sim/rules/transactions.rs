//! For each safety rule of transactions, the faults that it exists for.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::stage::{A, B, C, CONTROLLER, Stage, TOPIC};
use crate::base::env::fake::Scope;
use crate::base::internal_topics::{OFFSETS_TOPIC, TRANSACTIONS_TOPIC};
use crate::base::types::{BrokerId, Offset};
use crate::coordinator::txn::TransactionVersion::{self, V1, V2};
use crate::protocol::batch::TransactionResult::{self, Abort, Commit};
use crate::testing::sim::client::{NewTopic, Placement, TABLE, Transactor};
use crate::testing::sim::cluster::Death::Crash;

const ID: &str = "id";

impl Stage {
    /// A producer in its first transaction, and the partition to write to. C is its coordinator,
    /// and B that of its group.
    pub(super) async fn transactor(
        &self,
        protocol: TransactionVersion,
        followers: &[BrokerId],
    ) -> (Transactor, Placement) {
        let mut producer = Transactor::new(&self.client, ID, protocol, Duration::from_secs(30));
        self.client.find_coordinator().await;
        producer.init(false).await.unwrap();
        self.client.reassign(OFFSETS_TOPIC, Some(&[B])).await;
        self.client.reassign(TRANSACTIONS_TOPIC, Some(&[&[C], followers].concat())).await;
        self.settle().await;
        self.client.elect_preferred_leaders().await;
        self.settle().await;
        producer.coordinator = Some(C);
        producer.begin();
        let partition = self.seen_by(A).await.unwrap();
        producer.add(&partition).await.unwrap();
        (producer, partition)
    }

    /// What [`Self::hold`] has held up stays so, and later connections overtake it.
    fn release_later_connections(&self, from: BrokerId, to: BrokerId) {
        self.cut(from, to, Scope::DialledBefore(Instant::now()));
        self.release(from, to);
    }
}

async fn transact(
    producer: &mut Transactor,
    partition: &mut Placement,
    count: u32,
    result: TransactionResult,
) {
    producer.begin();
    producer.write(partition, count).await.unwrap();
    producer.end(result).await.unwrap();
}

pub(super) async fn read_an_open_transaction(stage: &Stage) {
    let (mut producer, mut partition) = stage.transactor(V2, &[]).await;
    producer.write(&mut partition, 1).await.unwrap();
    let connection = &mut stage.client.connect(A).await.unwrap();
    stage.client.fetch_stable(connection, &partition, Offset(0)).await.unwrap();
    producer.end(Commit).await.unwrap();
}

pub(super) async fn abort_a_write(stage: &Stage) {
    let (mut producer, mut partition) = stage.transactor(V2, &[]).await;
    transact(&mut producer, &mut partition, 1, Abort).await;
}

pub(super) async fn abort_an_offset(stage: &Stage) {
    let (mut producer, _) = stage.transactor(V2, &[]).await;
    producer.stage_offset(TOPIC).await.unwrap();
    producer.end(Abort).await.unwrap();
    stage.client.fetch_final_stable_offset(ID, TOPIC).await;
}

/// A and C drop an aborted transaction that B never had. A committed one takes its offsets.
pub(super) async fn truncate_an_abort(stage: &Stage) {
    let (mut producer, mut partition) = stage.transactor(V2, &[]).await;
    stage.cut(A, B, Scope::Everything);
    for _ in 0..3 {
        stage.write_with_one_ack(A).await;
    }
    let write = producer.write(&mut partition, 1);
    assert!(tokio::time::timeout(Duration::from_secs(1), write).await.is_err());
    producer.end(Abort).await.unwrap();
    stage.settle().await;
    stage.kill(&[A], Crash);
    stage.until_leading(B).await;
    stage.settle().await;
    producer.begin();
    for _ in 0..6 {
        producer.write(&mut partition, 1).await.unwrap();
    }
    producer.end(Commit).await.unwrap();
    transact(&mut producer, &mut partition, 1, Abort).await;
}

pub(super) async fn write_after_the_abort(stage: &Stage) {
    let (mut producer, mut partition) = stage.transactor(V1, &[]).await;
    producer.end(Abort).await.unwrap();
    stage.settle().await;
    producer.write(&mut partition, 1).await;
}

/// The coordinator has confirmed a write, but its marker gets to A first.
pub(super) async fn abort_during_the_check(stage: &Stage) {
    let (mut producer, mut partition) = stage.transactor(V1, &[]).await;
    let mut writer = producer.clone();
    stage.hold(C, &[A]);
    let abort = async {
        sleep(Duration::from_millis(500)).await;
        stage.release_later_connections(C, A);
        producer.end(Abort).await.unwrap();
        sleep(Duration::from_millis(500)).await;
        stage.cluster.heal();
    };
    tokio::join!(writer.write(&mut partition, 1), abort);
}

/// B has taken over as the coordinator and aborted, but neither A nor C has heard of the change.
pub(super) async fn check_with_a_deposed_coordinator(stage: &Stage) {
    let (mut producer, mut partition) = stage.transactor(V1, &[B]).await;
    stage.hold(CONTROLLER, &[A, C]);
    for _ in 0..6 {
        stage.client.reassign(TRANSACTIONS_TOPIC, Some(&[B])).await;
    }
    producer.coordinator = Some(B);
    producer.end(Abort).await.unwrap();
    stage.settle().await;
    producer.write(&mut partition, 1).await;
}

pub(super) async fn late_commit_meets_the_next_transaction(stage: &Stage) {
    let (mut producer, mut partition) = stage.transactor(V2, &[]).await;
    producer.write(&mut partition, 1).await.unwrap();
    let first_try = producer.end_request(Commit);
    producer.end(Commit).await.unwrap();
    stage.settle().await;
    producer.begin();
    producer.write(&mut partition, 1).await.unwrap();
    producer.deliver_late(&first_try).await;
    producer.end(Abort).await;
}

/// The marker's first request is held up, and its retry passes.
pub(super) async fn late_marker_meets_the_next_transaction(stage: &Stage) {
    let (mut producer, mut partition) = stage.transactor(V2, &[]).await;
    producer.write(&mut partition, 1).await.unwrap();
    stage.hold(C, &[A]);
    producer.end(Commit).await.unwrap();
    stage.settle().await;
    stage.release_later_connections(C, A);
    sleep(Duration::from_secs(10)).await;
    producer.begin();
    producer.write(&mut partition, 1).await.unwrap();
    stage.cluster.heal();
    stage.settle().await;
    producer.end(Abort).await.unwrap();
}

/// The coordinator dies before its follower has the decision, which is to commit.
pub(super) async fn lose_a_decision(stage: &Stage) {
    let (mut producer, mut partition) = stage.transactor(V2, &[B]).await;
    producer.write(&mut partition, 1).await.unwrap();
    producer.stage_offset(TOPIC).await.unwrap();
    stage.cut(C, B, Scope::Everything);
    assert!(tokio::time::timeout(Duration::from_secs(1), producer.end(Commit)).await.is_err());
    stage.kill(&[C], Crash);
    stage.settle().await;
    stage.cluster.heal();
    stage.client.fetch_final_stable_offset(ID, TOPIC).await;
}

pub(super) async fn kill_a_coordinator_between_markers(stage: &Stage) {
    let (mut producer, mut partition) = stage.transactor(V2, &[B]).await;
    producer.write(&mut partition, 1).await.unwrap();
    producer.stage_offset(TOPIC).await.unwrap();
    stage.cut(C, A, Scope::Everything);
    producer.end(Commit).await.unwrap();
    stage.settle().await;
    stage.kill(&[C], Crash);
    stage.client.fetch_final_stable_offset(ID, TOPIC).await;
}

/// An aborted transaction has the keys of a committed one.
pub(super) async fn compact_around_an_abort(stage: &Stage) {
    let (mut producer, _) = stage.transactor(V2, &[]).await;
    let table = NewTopic { name: TABLE, replicas: vec![A, B, C], synced: true };
    let mut table = stage.client.create(&table, &[]).await;
    stage.settle().await;
    transact(&mut producer, &mut table, 3, Commit).await;
    producer.begin();
    producer.write(&mut table, 6).await.unwrap();
    sleep(Duration::from_secs(5)).await;
    producer.end(Abort).await.unwrap();
    sleep(Duration::from_secs(5)).await;
}
