//! For each safety rule, the faults that it exists for. Each scenario ends in the same way.

use std::time::Duration;

use tokio::time::sleep;

use super::stage::{A, B, C, CONTROLLER, Stage};
use crate::testing::sim::client::{Acks, NewTopic, Producer, TABLE};
use crate::testing::sim::cluster::Death::{Crash, WorstPowerLoss};
use crate::testing::sim::drill::{Advertised, Backup};

/// The controller has added C to the ISR, but A has not heard so.
pub(super) async fn write_while_an_isr_change_is_pending(stage: &Stage) {
    stage.drop_c_from_the_isr().await;
    stage.hold(CONTROLLER, &[A]);
    stage.release(C, A);
    stage.until(B, |partition| partition.isr.contains(&C)).await;
    stage.hold(A, &[C]);
    stage.settle().await;
    stage.write(A).await;
    stage.kill(&[A, B], Crash);
    stage.settle().await;
}

/// B takes over before it learns that the last record is committed. C has all the others.
pub(super) async fn follower_reaches_a_stale_high_watermark(stage: &Stage) {
    stage.drop_c_from_the_isr().await;
    stage.write(A).await;
    stage.hold(A, &[B]);
    stage.hold(B, &[C]);
    stage.kill(&[A], Crash);
    stage.until_leading(B).await;
    stage.settle().await;
    stage.kill(&[B], Crash);
    stage.settle().await;
}

/// The request to add C reaches the controller after C has lost its disk.
pub(super) async fn late_request_names_a_wiped_broker(stage: &Stage) {
    stage.drop_c_from_the_isr().await;
    stage.hold(A, &[CONTROLLER]);
    stage.release(C, A);
    stage.settle().await;
    stage.hold(C, &[A]);
    stage.kill(&[C], Crash);
    stage.cluster.wipe(C);
    stage.restart(C).await;
    stage.release(A, CONTROLLER);
    stage.settle().await;
    stage.kill(&[A, B], Crash);
    stage.settle().await;
}

/// Copies of B and C fetch a record from A that the real ones do not get.
pub(super) async fn restored_copy_follows_the_live_leader(stage: &Stage) {
    let backup = Backup::of(&stage.cluster, &[B, C, CONTROLLER]);
    let _drill = backup.restore(&stage.cluster, Advertised::OriginalAddresses);
    stage.settle().await;
    stage.hold(A, &[B, C]);
    stage.write(A).await;
    stage.kill(&[A], Crash);
    stage.settle().await;
}

/// A is alone in the ISR when a consumer reads. Then an eligible replica takes over.
pub(super) async fn read_from_the_last_replica(stage: &Stage) {
    stage.hold(A, &[B, C]);
    stage.write_with_one_ack(A).await;
    stage.until(A, |partition| partition.isr == [A]).await;
    stage.read(A).await;
    stage.kill(&[A], Crash);
    stage.settle().await;
}

/// B loses its unsynced records, and is back before it is missed.
pub(super) async fn quick_restart_after_a_power_loss(stage: &Stage) {
    stage.hold(B, &[A]);
    stage.kill(&[B], WorstPowerLoss);
    stage.restart(B).await;
    stage.kill(&[A], Crash);
    stage.settle().await;
}

/// All replicas crash with unsynced records, and only A loses them.
pub(super) async fn all_crash_and_one_log_is_cut(stage: &Stage) {
    stage.kill(&[A, B, C], Crash);
    stage.kill(&[A], WorstPowerLoss);
    stage.settle().await;
    for broker in [A, B, C] {
        stage.restart(broker).await;
    }
}

/// A and B lead in turn, and put different records at one offset.
pub(super) async fn two_leaders_write_one_offset(stage: &Stage) {
    stage.hold(A, &[B, C]);
    stage.write_with_one_ack(A).await;
    stage.kill(&[A], Crash);
    stage.until_leading(B).await;
    stage.write(B).await;
}

/// B takes over before it learns that the last record is committed, and C does not fetch from it.
pub(super) async fn ask_a_new_leader_for_the_latest_offset(stage: &Stage) {
    stage.write(A).await;
    stage.hold(A, &[B]);
    stage.hold(C, &[B]);
    stage.read(A).await;
    stage.kill(&[A], Crash);
    stage.until_leading(B).await;
    stage.read(B).await;
}

/// A write waits at A while B fills its offset. Then A follows B.
pub(super) async fn depose_a_leader_with_a_waiting_write(stage: &Stage) {
    stage.isolate(A);
    let mut connection = stage.client.connect(A).await.unwrap();
    connection.request_timeout = Duration::from_secs(20);
    let mut producer = stage.producer(Acks::All);
    let replace_a = async {
        stage.until_leading(B).await;
        stage.write(B).await;
        stage.cluster.heal();
    };
    tokio::join!(producer.queue(1).flush(&mut connection), replace_a);
}

pub(super) async fn power_loss_everywhere(stage: &Stage) {
    stage.write(A).await;
    stage.kill(&[A, B, C], WorstPowerLoss);
}

/// A sends a record to B and C, and loses power before its own sync. It is back before it is missed,
/// and puts another record at that offset.
pub(super) async fn leader_loses_a_record_that_it_has_sent(stage: &Stage) {
    stage.cluster.process(A).unwrap().set_disk_delay(Duration::from_millis(500));
    let cut_power = async {
        let end = stage.log_end_offset(B);
        while stage.log_end_offset(B) == end {
            sleep(Duration::from_millis(1)).await;
        }
        stage.kill(&[A], WorstPowerLoss);
    };
    tokio::join!(biased; stage.write(A), cut_power);
    stage.hold(B, &[A]);
    stage.hold(C, &[A]);
    stage.restart(A).await;
    stage.write_with_one_ack(A).await;
}

/// A write is committed, but its acknowledgement is lost with A.
pub(super) async fn retry_at_the_next_leader(stage: &Stage) {
    let mut producer = Producer::idempotent(&stage.client, stage.partition).await;
    stage.hold_replies(A);
    producer.queue(1).flush_to(A).await;
    stage.kill(&[A], Crash);
    stage.until_leading(B).await;
    producer.flush_to(B).await;
}

/// A truncates a write that only it had, leads again, and is sent that write once more.
pub(super) async fn retry_after_a_truncation(stage: &Stage) {
    let mut producer = Producer::idempotent(&stage.client, stage.partition).await;
    stage.isolate(A);
    producer.queue(1).flush_to(A).await;
    stage.until_leading(B).await;
    stage.write(B).await;
    stage.cluster.heal();
    stage.until(A, |partition| partition.leader == Some(B) && partition.isr.len() == 3).await;
    stage.client.elect_preferred_leaders().await;
    stage.until_leading(A).await;
    producer.flush_to(A).await;
}

/// Two voters commit a topic. One of them loses its disk, and the other is out of reach.
pub(super) async fn wiped_voter_meets_one_that_is_behind(stage: &Stage) {
    let leader = stage.client.quorum().await.unwrap().leader;
    let mut others = stage.cluster.layout.controllers.clone();
    others.retain(|&voter| voter != leader);
    let (wiped, behind) = (others[0], others[1]);
    stage.kill(&[behind], Crash);

    let topic = NewTopic { name: "late", replicas: vec![A, B, C], synced: true };
    let late = stage.client.create(&topic, &[]).await.id;
    stage.settle().await;
    Producer::plain(&stage.client, late, Acks::All).queue(1).flush_to(A).await;

    stage.kill(&[leader, wiped], Crash);
    stage.cluster.wipe(wiped);
    for voter in [wiped, behind] {
        stage.cluster.start(voter);
    }
    sleep(Duration::from_secs(10)).await;
    stage.kill(&[A, B, C], Crash);
}

/// C has the values of some keys, and is down while they are deleted and the log is compacted.
pub(super) async fn delete_keys_while_a_replica_is_away(stage: &Stage) {
    let table = NewTopic { name: TABLE, replicas: vec![A, B, C], synced: true };
    let table = stage.client.create(&table, &[]).await.id;
    stage.settle().await;
    let mut producer = Producer::plain(&stage.client, table, Acks::All);
    producer.queue(15).flush_to(A).await;
    stage.kill(&[C], Crash);
    stage.settle().await;
    producer.queue(30).flush_to(A).await;
    sleep(Duration::from_secs(10)).await;
}
