//! Races that random seeds meet too seldom. Each runs with one side later and later.

use std::time::Duration;

use tokio::time::sleep;

use super::stage::{A, C, Setup, Stage, TOPIC, USUAL};
use crate::testing::sim::check::check;
use crate::testing::sim::client::Acks;
use crate::testing::sim::layout::DIRS;
use crate::testing::sim::world;

#[test]
fn a_follower_joins_after_records_were_deleted_during_a_move_between_directories() {
    for late_ms in 0..4 {
        let history = world::run(late_ms, &[], async |world| {
            let stage = Stage::new(world, Setup { has_two_dirs: true, ..USUAL }).await;
            for dir in DIRS.iter().cycle().take(4) {
                stage.producer(Acks::All).queue(40).flush_to(A).await;
                let delete = async {
                    sleep(Duration::from_millis(late_ms)).await;
                    stage.client.delete_records(TOPIC).await;
                };
                tokio::join!(biased; stage.client.move_to_dir(A, TOPIC, dir), delete);
                stage.settle().await;
                stage.drop_c_from_the_isr().await;
                stage.release(C, A);
                stage.until(A, |partition| partition.isr.contains(&C)).await;
            }
            stage.end().await;
        });
        assert_eq!(check(&history).0, [].into(), "{late_ms} ms late");
    }
}
