//! For each safety rule of tiered storage, the faults that it exists for.

use std::time::Duration;

use tokio::time::sleep;

use super::stage::{A, B, CONTROLLER, Stage};
use crate::base::env::fake::StoreFaults;
use crate::coordinator::txn::TransactionVersion::V2;
use crate::protocol::batch::TransactionResult::Abort;
use crate::testing::sim::cluster::Death::Crash;
use crate::testing::sim::drill::{Advertised, Backup};

/// Long enough for an unused object to be found and deleted.
const SWEEP: Duration = Duration::from_secs(10);

pub(super) async fn abort_after_an_upload_was_due(stage: &Stage) {
    let (mut producer, mut partition) = stage.transactor(V2, &[]).await;
    producer.write(&mut partition, 1).await.unwrap();
    stage.settle().await;
    producer.end(Abort).await.unwrap();
    stage.settle().await;
}

pub(super) async fn write_while_the_store_is_down(stage: &Stage) {
    let down = StoreFaults { refusals: 100, ..StoreFaults::default() };
    stage.cluster.world.network.objects.set_faults(down);
    stage.write(A).await;
    stage.settle().await;
}

pub(super) async fn outlive_the_local_retention_without_a_store(stage: &Stage) {
    write_while_the_store_is_down(stage).await;
    stage.settle().await;
}

/// B's proposal reaches the controller after A has taken its object for an orphan.
pub(super) async fn propose_a_segment_after_its_sweep(stage: &Stage) {
    stage.kill(&[A], Crash);
    stage.until_leading(B).await;
    stage.restart(A).await;
    stage.hold(B, &[CONTROLLER]);
    stage.write(B).await;
    sleep(SWEEP).await;
    stage.release(B, CONTROLLER);
    stage.settle().await;
}

/// The copy's metadata does not name what the original uploads.
pub(super) async fn run_a_copy_on_the_same_bucket(stage: &Stage) {
    let backup = Backup::of(&stage.cluster, &stage.cluster.layout.nodes());
    stage.write(A).await;
    stage.settle().await;
    let _drill = backup.restore(&stage.cluster, Advertised::OwnAddresses);
    sleep(2 * SWEEP).await;
}
