//! What a written scenario plays on: one partition on the brokers A, B and C, which A leads.
//!
//! `min.insync.replicas` is 2 by default. The controllers are nodes of their own, so any broker may
//! die.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::sleep;

use crate::base::env::fake::{Cut, Scope};
use crate::base::types::{BrokerId, Offset, PartitionId};
use crate::testing::sim::client::{Acks, Client, NewTopic, OPERATOR, Placement, Producer};
use crate::testing::sim::cluster::{Cluster, Death};
use crate::testing::sim::layout::{DIRS, Layout, cut_between, host};
use crate::testing::sim::tiers;
use crate::testing::sim::world::World;

pub(super) const A: BrokerId = BrokerId(1);
pub(super) const B: BrokerId = BrokerId(2);
pub(super) const C: BrokerId = BrokerId(3);
pub(super) const CONTROLLER: BrokerId = BrokerId(4);

pub(super) const TOPIC: &str = "topic";
/// Longer than any scenario. A crash is noticed anyway, by its closed connection.
const NO_TIMEOUT_MS: u32 = 60_000;

#[derive(Clone, Copy)]
pub(super) struct Setup {
    pub(super) controllers: &'static [i32],
    pub(super) synced: bool,
    pub(super) compacts: bool,
    pub(super) has_two_dirs: bool,
    /// Records leave the disks as soon as they are uploaded.
    pub(super) is_tiered: bool,
    /// Whether the controller fences a broker that has fallen silent.
    pub(super) notices_silence: bool,
    /// Whether a leader drops a follower that lags.
    pub(super) notices_lag: bool,
}

pub(super) const USUAL: Setup = Setup {
    controllers: &[CONTROLLER.0],
    synced: true,
    compacts: false,
    has_two_dirs: false,
    is_tiered: false,
    notices_silence: false,
    notices_lag: false,
};

pub(super) struct Stage {
    pub(super) cluster: Arc<Cluster>,
    pub(super) client: Client,
    pub(super) partition: PartitionId,
}

impl Stage {
    /// Every replica holds one record when this returns, and knows that it is committed.
    pub(super) async fn new(world: World, setup: Setup) -> Self {
        let mut layout = Layout::new(&[A.0, B.0, C.0], setup.controllers);
        layout.compacts = setup.compacts;
        let limit = |notices| if notices { 1000 } else { NO_TIMEOUT_MS };
        layout.settings = vec![
            "auto.leader.rebalance.enable=false".to_owned(),
            format!("broker.session.timeout.ms={}", limit(setup.notices_silence)),
            format!("replica.lag.time.max.ms={}", limit(setup.notices_lag)),
        ];
        layout.settings.extend(setup.has_two_dirs.then(|| format!("log.dirs={}", DIRS.join(","))));
        if setup.is_tiered {
            let eager = ["remote.log.upload.interval.ms=200", "log.local.retention.ms=0"];
            layout.settings.extend(tiers::SETTINGS.into_iter().chain(eager).map(str::to_owned));
        }
        let client = Client::new(&world, OPERATOR, &layout.brokers, Arc::default());
        client.load.is_tiered.store(setup.is_tiered, Ordering::Relaxed);
        let cluster = Cluster::new(world, layout);
        cluster.heal();
        cluster.become_whole(&client).await.expect("the cluster forms");
        let topic = NewTopic { name: TOPIC, replicas: vec![A, B, C], synced: setup.synced };
        let partition = client.create(&topic, &[]).await.id;
        let stage = Self { cluster, client, partition };
        stage.settle().await;
        stage.write(A).await;
        stage.settle().await;
        stage
    }

    /// Heals, writes once more so that a lost record leaves a trace, and collects the evidence.
    pub(super) async fn end(self) {
        self.cluster.heal();
        if let Some(whole) = self.cluster.become_whole(&self.client).await {
            for leader in whole.of(TOPIC).filter_map(|partition| partition.leader) {
                self.write(leader).await;
            }
        }
        self.cluster.collect_evidence(&self.client).await;
        self.cluster.switch_off(&[self.client]);
    }

    /// Gives elections and fetches time to happen.
    pub(super) async fn settle(&self) {
        sleep(Duration::from_secs(2)).await;
    }

    /// Waits until `broker` shows the partition so. A scenario that gets stuck here is broken.
    pub(super) async fn until(&self, broker: BrokerId, holds: impl Fn(&Placement) -> bool) {
        for _ in 0..1000 {
            if self.seen_by(broker).await.is_some_and(|partition| holds(&partition)) {
                return;
            }
            sleep(Duration::from_millis(20)).await;
        }
        panic!("the scenario is stuck at {:?}", self.seen_by(broker).await);
    }

    pub(super) async fn until_leading(&self, broker: BrokerId) {
        self.until(broker, |partition| partition.leader == Some(broker)).await;
    }

    pub(super) async fn seen_by(&self, broker: BrokerId) -> Option<Placement> {
        self.client.topology(broker).await?.of(TOPIC).next()
    }

    /// Where the log of a running broker ends.
    pub(super) fn log_end_offset(&self, broker: BrokerId) -> Offset {
        self.cluster.log(self.partition, broker).unwrap().offsets().log_end_offset
    }

    pub(super) fn producer(&self, acks: Acks) -> Producer {
        Producer::plain(&self.client, self.partition, acks)
    }

    /// Tries to write one record with acks=all.
    pub(super) async fn write(&self, broker: BrokerId) {
        self.producer(Acks::All).queue(1).flush_to(broker).await;
    }

    pub(super) async fn write_with_one_ack(&self, broker: BrokerId) {
        self.producer(Acks::Leader { binding: false }).queue(1).flush_to(broker).await;
    }

    /// Asks for the latest offset, and reads all that can be read.
    pub(super) async fn read(&self, broker: BrokerId) {
        let partition = self.seen_by(broker).await.unwrap();
        let connection = &mut self.client.connect(broker).await.unwrap();
        self.client.latest(connection, &partition).await;
        self.client.fetch(connection, &partition, Offset(0)).await;
    }

    pub(super) fn cut(&self, from: BrokerId, to: BrokerId, scope: Scope) {
        self.cluster.world.network.cut(&[cut_between(from, to, scope)]);
    }

    /// Holds up all data from one node to others. Connections can still be made.
    pub(super) fn hold(&self, from: BrokerId, to: &[BrokerId]) {
        to.iter().for_each(|&to| self.cut(from, to, Scope::Data));
    }

    pub(super) fn hold_replies(&self, from: BrokerId) {
        let cut = Cut { from: host(from), to: OPERATOR, port: None, scope: Scope::Data };
        self.cluster.world.network.cut(&[cut]);
    }

    pub(super) fn release(&self, from: BrokerId, to: BrokerId) {
        self.cluster.world.network.mend(&[cut_between(from, to, Scope::Data)]);
    }

    pub(super) fn isolate(&self, node: BrokerId) {
        for other in self.cluster.layout.nodes() {
            self.hold(node, &[other]);
            self.hold(other, &[node]);
        }
    }

    pub(super) fn kill(&self, nodes: &[BrokerId], death: Death) {
        nodes.iter().for_each(|&node| self.cluster.kill(node, death));
    }

    pub(super) async fn restart(&self, node: BrokerId) {
        self.cluster.start(node);
        self.settle().await;
    }

    /// Leaves C running and with all records so far, but outside the ISR and unheard by A.
    pub(super) async fn drop_c_from_the_isr(&self) {
        self.kill(&[C], Death::Crash);
        self.until(A, |partition| partition.isr == [A, B]).await;
        self.hold(C, &[A]);
        self.restart(C).await;
    }
}
