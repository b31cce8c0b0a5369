//! Members on the consumer protocol come and go while their coordinator fails over.
//!
//! No outage lasts as long as a session, so no member may be forgotten.

mod ledger;
mod member;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::client::{Client, NewTopic, OPERATOR};
use super::cluster::{Cluster, Death};
use super::history::Event;
use super::layout::{Layout, cut_between};
use super::seeds::variable;
use super::world::{self, World};
use crate::base::env::fake::Scope;
use crate::base::types::BrokerId;
use ledger::Ledger;
use member::Member;

/// Each has one partition.
const TOPICS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const LEAST_SEEDS: u64 = 3;

async fn script(world: World) {
    let mut layout = Layout::new(&[1, 2, 3], &[1, 2, 3]);
    layout.settings = vec![
        "group.consumer.heartbeat.interval.ms=500".to_owned(),
        "group.consumer.min.heartbeat.interval.ms=500".to_owned(),
    ];
    let client = Client::new(&world, OPERATOR, &layout.brokers, Arc::default());
    let cluster = Cluster::new(world, layout);
    cluster.heal();
    if timeout(Duration::from_mins(15), play(&cluster, &client)).await.is_err() {
        cluster.world.history.record(Event::Stalled("the run does not end".to_owned()));
    }
    cluster.switch_off(&[client]);
}

async fn play(cluster: &Arc<Cluster>, client: &Client) {
    let World { dice, history, .. } = &cluster.world;
    let ledger = Arc::new(Ledger::new(history.clone()));
    let mut members: Vec<CancellationToken> = Vec::new();
    for (round, name) in TOPICS.into_iter().enumerate() {
        if cluster.become_whole(client).await.is_none() {
            return;
        }
        let replicas = cluster.layout.brokers.clone();
        client.create(&NewTopic { name, replicas, synced: true }, &[]).await;
        let coordinator = client.find_coordinator().await;
        if members.len() > 1 && dice.one_in(2) {
            members.swap_remove(dice.roll(0..members.len())).cancel();
        }
        let (member, stop) = (Member::new(round, client, dice, &ledger), CancellationToken::new());
        client.process.spawn(member.run(stop.clone()));
        members.push(stop);
        // The fault falls somewhere into the rebalance.
        sleep(dice.millis(0..dice.pick(&[20, 1500]))).await;
        disable(cluster, coordinator).await;
        sleep(dice.millis(0..6000)).await;
        cluster.heal();
    }
    let settled = async {
        while !ledger.is_shared_evenly(TOPICS.len(), members.len()) {
            sleep(Duration::from_millis(200)).await;
        }
    };
    client.expect("the members to share all partitions", settled).await;
}

/// Strikes the node that coordinates, in one of five ways.
pub(super) async fn disable(cluster: &Arc<Cluster>, node: BrokerId) {
    let World { dice, history, network } = &cluster.world;
    let fault = dice.roll(0..5);
    history.record(Event::Fault(format!("fault {fault} of the coordinator, node {node}")));
    match fault {
        0 => cluster.kill(node, Death::Crash),
        1 => cluster.kill_at_sync(node, Death::WorstPowerLoss, Duration::from_secs(1)).await,
        2 => cluster.stop(node).await,
        3 => {
            if let Some(process) = cluster.process(node) {
                process.pause();
            }
        }
        // Members still reach it, and it goes on believing that it coordinates.
        _ => {
            for other in cluster.layout.nodes().into_iter().filter(|&other| other != node) {
                let cut = |from, to| cut_between(from, to, Scope::Data);
                network.cut(&[cut(node, other), cut(other, node)]);
            }
        }
    }
}

#[test]
fn members_keep_their_partitions_through_failovers() {
    let first = variable("SIM_FROM").unwrap_or(0);
    let seeds = variable::<u64>("SIM_SEEDS").map_or(0, |seeds| seeds / 20).max(LEAST_SEEDS);
    for seed in first..first + seeds {
        let events = world::run(seed, &[], script).into_iter().map(|entry| entry.event);
        let (faults, anomalies): (Vec<_>, Vec<_>) =
            events.partition(|event| matches!(event, Event::Fault(_)));
        let replay = format!("replay: scripts/simulate --from {seed} --seeds 1");
        assert_eq!((anomalies, faults.len()), (Vec::new(), TOPICS.len()), "{replay}");
    }
}
