//! How soon a machine that falls silent is replaced, with the default timeouts.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::client::{Client, NewTopic, OPERATOR};
use super::cluster::Cluster;
use super::layout::{Layout, cut_between};
use super::world::{self, World};
use crate::base::env::fake::Scope;
use crate::base::types::BrokerId;

const NODES: [i32; 3] = [1, 2, 3];
const TOPIC: &str = "topic";

/// Three combined nodes, and a partition on all of them that `leader` leads.
async fn form_cluster(world: World, leader: BrokerId) -> (Arc<Cluster>, Client) {
    let layout = Layout::new(&NODES, &NODES);
    let mut replicas = layout.brokers.clone();
    replicas.sort_by_key(|&broker| broker != leader);
    let client = Client::new(&world, OPERATOR, &layout.brokers, Arc::default());
    let cluster = Cluster::new(world, layout);
    cluster.heal();
    cluster.become_whole(&client).await.expect("the cluster forms");
    client.create(&NewTopic { name: TOPIC, replicas, synced: true }, &[]).await;
    sleep(cluster.world.dice.millis(2000..3000)).await;
    (cluster, client)
}

/// With `Scope::Everything` connections to the machine hang, and with `Scope::Data` its responses.
/// One of the three nodes also leads Raft.
#[test]
fn a_silent_leader_is_replaced_in_little_over_two_seconds_and_nobody_else_is_fenced() {
    for (seed, scope) in (0..8).zip([Scope::Everything, Scope::Data].into_iter().cycle()) {
        for silent in NODES.map(BrokerId) {
            world::run(seed, &[], async |world| {
                let (cluster, client) = form_cluster(world, silent).await;
                let others =
                    Vec::from_iter(NODES.map(BrokerId).into_iter().filter(|&it| it != silent));
                for &other in &others {
                    let cuts =
                        [cut_between(silent, other, scope), cut_between(other, silent, scope)];
                    cluster.world.network.cut(&cuts);
                }
                let partition = async || client.topology(others[0]).await?.of(TOPIC).next();

                sleep(Duration::from_millis(2200)).await;
                let failed_over = partition().await.unwrap();
                assert_eq!(failed_over.isr, others, "seed {seed}, broker {silent}");
                assert_eq!(failed_over.leader, Some(others[0]), "seed {seed}, broker {silent}");
                sleep(Duration::from_secs(5)).await;
                assert_eq!(partition().await, Some(failed_over), "seed {seed}, broker {silent}");
                cluster.switch_off(&[client]);
            });
        }
    }
}
