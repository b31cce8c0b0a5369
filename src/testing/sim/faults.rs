//! Random faults, which may overlap. Each ends by itself, but a small clock error only with its
//! process.
//!
//! Invariant: they stay inside what klamm promises to survive. A fault that destroys data needs
//! a minimum ISR of 2, or three voters, and no second one follows until all is whole again.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::client::{Client, QUEUE};
use super::cluster::{Cluster, Death};
use super::drill::{Advertised, Backup};
use super::history::Event;
use super::layout::{CLIENT_PORT, CONTROLLER_PORT, DIRS, REPLICA_PORT, host};
use super::random::Plan;
use super::workload::Workload;
use crate::base::env::fake::{Cut, Dice, Host, Scope};
use crate::base::types::BrokerId;

const YEAR_MS: i64 = 365 * 86_400_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Crash,
    PowerLoss,
    /// Every node dies at once.
    Blackout,
    Wipe,
    Restart,
    Pause,
    /// One node is cut from all other nodes, perhaps on one port or in one direction only.
    Isolate,
    /// The same between two random sets of hosts, clients included.
    Split,
    /// A node's open connections stall, while new ones work.
    HoldBack,
    ResetConnections,
    SlowNetwork,
    SlowDisk,
    ClockJump,
    Reassign,
    ElectPreferred,
    RecreateTopic,
    DeleteRecords,
    MoveToDir,
    /// A broker's syncs fail until it is restarted.
    DiskFailure,
    /// A backup of all nodes runs beside the cluster for a while.
    RestoreDrill,
    /// A broker's disk is full for a while.
    FullDisk,
    /// The object store fails in some way for a while. Only a tiered run has this.
    Store,
}

impl Fault {
    #[rustfmt::skip]
    pub(super) const ALL: [Self; 21] = [
        Self::Crash, Self::PowerLoss, Self::Blackout, Self::Wipe, Self::Restart, Self::Pause,
        Self::Isolate, Self::Split, Self::HoldBack, Self::ResetConnections, Self::SlowNetwork,
        Self::SlowDisk, Self::ClockJump, Self::Reassign, Self::ElectPreferred, Self::RecreateTopic,
        Self::DeleteRecords, Self::MoveToDir, Self::DiskFailure, Self::RestoreDrill, Self::FullDisk,
    ];
}

pub(super) struct Faults<'a> {
    cluster: &'a Arc<Cluster>,
    plan: &'a Plan,
    workload: &'a Workload,
    operator: &'a Client,
    dice: &'a Dice,
    /// Data was destroyed, and the cluster has not been whole since.
    has_lost_data: Cell<bool>,
    /// There are machines for one copy of the cluster.
    has_drill: Cell<bool>,
}

impl<'a> Faults<'a> {
    pub(super) fn new(
        cluster: &'a Arc<Cluster>,
        plan: &'a Plan,
        workload: &'a Workload,
        operator: &'a Client,
    ) -> Self {
        let dice = &cluster.world.dice;
        Self {
            cluster,
            plan,
            workload,
            operator,
            dice,
            has_lost_data: Cell::new(false),
            has_drill: Cell::new(false),
        }
    }

    /// Returns once the last fault of the plan has ended.
    pub(super) async fn run(&self) {
        let mut at = Duration::ZERO;
        let steps = self.plan.faults.iter().map(|&fault| {
            at += self.dice.millis(0..self.dice.pick(&[30, 1000, 3000]));
            async move {
                sleep(at).await;
                self.operator.load.rush.notify_waiters();
                sleep(self.dice.millis(0..15)).await;
                self.inject(fault).await;
            }
        });
        join_all(steps).await;
    }

    async fn inject(&self, fault: Fault) {
        let (cluster, network, dice) = (self.cluster, &self.cluster.world.network, self.dice);
        let nodes = cluster.layout.nodes();
        let node = dice.pick(&nodes);
        let process = cluster.process(node);
        match fault {
            Fault::Crash => self.kill(node, Death::Crash).await,
            Fault::PowerLoss => self.cut_power(node).await,
            Fault::Wipe => self.wipe(node).await,
            Fault::Blackout => {
                let death = if self.plan.is_synced() { self.power_loss() } else { Death::Crash };
                join_all(nodes.iter().map(|&node| self.kill(node, death))).await;
            }
            Fault::Restart => {
                self.note(format!("SIGTERM for {node}"));
                cluster.stop(node).await;
                self.restart(node).await;
            }
            Fault::Pause => {
                self.note(format!("pause of {node}"));
                if let Some(process) = &process {
                    process.pause();
                }
                self.linger().await;
                if let Some(process) = &process {
                    process.resume();
                }
            }
            Fault::Isolate => {
                let others: Vec<_> = nodes.into_iter().filter(|&it| it != node).map(host).collect();
                self.separate(&[host(node)], &others, Scope::Everything).await;
            }
            Fault::Split => {
                let hosts = dice.shuffled(self.hosts());
                let (some, others) = hosts.split_at(dice.roll(1..hosts.len()));
                self.separate(some, others, Scope::Everything).await;
            }
            Fault::HoldBack => {
                self.separate(&[host(node)], &self.hosts(), Scope::DialledBefore(Instant::now()))
                    .await;
            }
            Fault::ResetConnections => {
                self.note(format!("reset of the connections of {node}"));
                network.reset_connections(host(node));
            }
            Fault::SlowNetwork => {
                self.note(format!("slow network at {node}"));
                network.set_delay(host(node), dice.millis(10..1000));
                self.linger().await;
                network.set_delay(host(node), Duration::ZERO);
            }
            Fault::SlowDisk => {
                self.note(format!("slow disk at {node}"));
                if let Some(process) = &process {
                    process.set_disk_delay(dice.millis(10..2000));
                }
                self.linger().await;
                if let Some(process) = &process {
                    process.set_disk_delay(Duration::ZERO);
                }
            }
            Fault::ClockJump => {
                self.note(format!("clock jump at {node}"));
                let Some(process) = process else { return };
                let set_error = |ms: i64| {
                    let ahead = Duration::from_millis(ms.max(0) as u64);
                    cluster.world.history.record(Event::ClockAhead(ahead));
                    process.set_clock_error(ms);
                };
                if dice.one_in(2) {
                    set_error(dice.pick(&[YEAR_MS, -YEAR_MS]));
                    self.linger().await;
                }
                set_error(dice.roll(-60..60) * 1000);
            }
            Fault::RestoreDrill => self.drill().await,
            Fault::FullDisk => {
                self.note(format!("full disk at {node}"));
                cluster.set_disk_full(node, true);
                self.linger().await;
                cluster.set_disk_full(node, false);
            }
            Fault::Store => {
                let faults = super::tiers::draw_faults(dice);
                self.note(format!("{faults:?}"));
                network.objects.set_faults(faults);
                self.linger().await;
                network.objects.set_faults(Default::default());
            }
            Fault::Reassign => self.reassign().await,
            Fault::DeleteRecords => {
                self.note("deletion of records".to_owned());
                let is_in_queue = self.plan.queue.is_some() && dice.one_in(2);
                let topic = if is_in_queue { QUEUE } else { self.plan.topics[0].name };
                self.operator.delete_records(topic).await;
            }
            Fault::MoveToDir => {
                let (topic, dir) = (dice.pick(&self.workload.topics()), dice.pick(&DIRS));
                self.note(format!("move of {topic} to {dir}"));
                join_all(
                    cluster
                        .layout
                        .brokers
                        .iter()
                        .map(|&it| self.operator.move_to_dir(it, topic, dir)),
                )
                .await;
            }
            Fault::DiskFailure => {
                self.note(format!("failed syncs at {node}"));
                cluster.fail_syncs(node);
                self.linger().await;
                self.kill(node, Death::Crash).await;
            }
            Fault::ElectPreferred => {
                self.note("preferred election".to_owned());
                self.operator.elect_preferred_leaders().await;
            }
            Fault::RecreateTopic => {
                self.note("recreation of a topic".to_owned());
                self.workload.recreate_topic(self.plan.pick_replicas(dice), self.operator).await;
            }
        }
    }

    fn note(&self, what: String) {
        self.cluster.world.history.record(Event::Fault(what));
    }

    /// Some faults end before any timeout notices them, and some outlast most.
    async fn linger(&self) {
        sleep(self.dice.millis(0..self.dice.pick(&[200, 2000, 7000]))).await;
        self.operator.load.rush.notify_waiters();
    }

    fn hosts(&self) -> Vec<Host> {
        self.cluster.layout.nodes().into_iter().map(host).chain(self.workload.hosts()).collect()
    }

    async fn separate(&self, some: &[Host], others: &[Host], scope: Scope) {
        let ports = [None, None, Some(CONTROLLER_PORT), Some(REPLICA_PORT), Some(CLIENT_PORT)];
        let (port, way) = (self.dice.pick(&ports), self.dice.pick(&["<->", "<->", "->", "<-"]));
        let mut cuts = Vec::new();
        for (&one, &other) in some.iter().flat_map(|one| others.iter().map(move |it| (one, it))) {
            let cut = |from, to| Cut { from, to, port, scope };
            cuts.extend((way != "<-").then(|| cut(one, other)));
            cuts.extend((way != "->").then(|| cut(other, one)));
        }
        let scope = if scope == Scope::Everything { "all" } else { "open" };
        self.note(format!("cut of {some:?} {way} {others:?}, {scope} connections, port {port:?}"));
        self.cluster.world.network.cut(&cuts);
        self.linger().await;
        self.cluster.world.network.mend(&cuts);
    }

    async fn kill(&self, node: BrokerId, death: Death) {
        self.note(format!("{death:?} of {node}"));
        if self.dice.one_in(3) {
            self.cluster.kill_at_sync(node, death, Duration::from_millis(20)).await;
        } else {
            self.cluster.kill(node, death);
        }
        self.restart(node).await;
    }

    /// Some starts are cut short, before the node has told anybody what it lost.
    async fn restart(&self, node: BrokerId) {
        self.linger().await;
        self.cluster.start(node);
        while self.dice.one_in(5) {
            sleep(self.dice.millis(0..40)).await;
            if self.dice.one_in(2) {
                self.cluster.stop(node).await;
            } else {
                self.cluster.kill_at_sync(node, Death::Crash, Duration::from_millis(5)).await;
            }
            self.cluster.start(node);
        }
    }

    fn power_loss(&self) -> Death {
        self.dice.pick(&[Death::PowerLoss, Death::WorstPowerLoss])
    }

    fn may_lose_records(&self, node: BrokerId) -> bool {
        self.plan.min_isr != Some(1) || !self.cluster.layout.brokers.contains(&node)
    }

    async fn cut_power(&self, node: BrokerId) {
        if self.plan.is_synced() || !self.cluster.layout.brokers.contains(&node) {
            self.kill(node, self.power_loss()).await;
        } else if self.may_lose_records(node) && !self.has_lost_data.replace(true) {
            self.kill(node, self.power_loss()).await;
            self.recover(None).await;
        } else {
            self.kill(node, Death::Crash).await;
        }
    }

    async fn wipe(&self, node: BrokerId) {
        let is_only_voter = self.cluster.layout.controllers == [node];
        let quorum = self.operator.quorum().await;
        let Some(quorum) = quorum else { return self.cut_power(node).await };
        if !self.may_lose_records(node) || is_only_voter || self.has_lost_data.replace(true) {
            return self.cut_power(node).await;
        }
        self.note(format!("wipe of {node}"));
        self.cluster.kill(node, self.dice.pick(&[Death::Crash, Death::PowerLoss]));
        self.cluster.wipe(node);
        self.restart(node).await;
        self.recover(quorum.voters.into_iter().find(|voter| voter.0 == node)).await;
    }

    /// Waits until the cluster is whole, and no longer counts on a voter that has lost its disk.
    async fn recover(&self, lost_voter: Option<(BrokerId, uuid::Uuid)>) {
        let recovered = self.operator.expect("the repair of a lost disk", async {
            loop {
                sleep(Duration::from_secs(1)).await;
                if let Some(quorum) = self.operator.quorum().await
                    && lost_voter.is_none_or(|lost| !quorum.voters.contains(&lost))
                    && self.cluster.is_whole(self.operator).await.is_ok()
                {
                    return;
                }
            }
        });
        self.has_lost_data.set(recovered.await.is_none());
    }

    async fn drill(&self) {
        if self.has_drill.replace(true) {
            return self.note("no second restore drill".to_owned());
        }
        let advertised = self.dice.pick(&[Advertised::OwnAddresses, Advertised::OriginalAddresses]);
        self.note(format!("restore drill with {advertised:?}"));
        let backup = Backup::of(self.cluster, &self.cluster.layout.nodes());
        self.linger().await;
        let _drill = backup.restore(self.cluster, advertised);
        sleep(self.dice.millis(2000..8000)).await;
        self.has_drill.set(false);
    }

    async fn reassign(&self) {
        let topic = self.dice.pick(&self.workload.topics());
        let replicas = self.plan.pick_replicas(self.dice);
        self.note(format!("move of {topic} to {replicas:?}"));
        self.operator.reassign(topic, Some(&replicas)).await;
        if self.dice.one_in(3) {
            sleep(self.dice.millis(0..self.dice.pick(&[10, 2000]))).await;
            self.operator.reassign(topic, None).await;
        }
    }
}
