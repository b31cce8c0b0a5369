//! The machines of a cluster, and all that can be done to one: start, stop, pause, kill, wipe.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::watch;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::history::Event;
use super::layout::{Layout, host};
use super::world::World;
use crate::base::env::fake::Process;
use crate::base::types::BrokerId;
use crate::cluster::metadata::Image;
use crate::config::Config;
use crate::node::Node;
use crate::storage::LogDir;
use crate::storage::store::memory::MemoryDisk;

/// How a process ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Death {
    /// The kernel lives on: it closes the sockets, and keeps unsynced writes.
    Crash,
    /// Peers hear nothing, and a random part of the unsynced writes is lost.
    PowerLoss,
    /// The same, and all unsynced writes are lost.
    WorstPowerLoss,
}

pub(super) struct Cluster {
    pub(super) world: World,
    pub(super) layout: Layout,
    machines: Mutex<BTreeMap<BrokerId, Machine>>,
}

struct Machine {
    config: Arc<Config>,
    disk: Arc<MemoryDisk>,
    running: Option<Running>,
}

struct Running {
    process: Arc<Process>,
    terminate: CancellationToken,
    /// Set once the node is ready.
    dirs: Option<Vec<Arc<LogDir>>>,
    images: Option<watch::Receiver<Arc<Image>>>,
}

impl Cluster {
    /// No node runs yet.
    pub(super) fn new(world: World, layout: Layout) -> Arc<Self> {
        let machine = |node| {
            let config = Arc::new(layout.config(node));
            (node, Machine { config, disk: Arc::default(), running: None })
        };
        let machines = Mutex::new(layout.nodes().into_iter().map(machine).collect());
        Arc::new(Self { world, layout, machines })
    }

    fn machine(&self, node: BrokerId) -> MappedMutexGuard<'_, Machine> {
        MutexGuard::map(self.machines.lock(), |machines| machines.get_mut(&node).unwrap())
    }

    pub(super) fn process(&self, node: BrokerId) -> Option<Arc<Process>> {
        Some(self.machine(node).running.as_ref()?.process.clone())
    }

    /// `None` unless the node is ready.
    pub(super) fn dirs(&self, node: BrokerId) -> Option<Vec<Arc<LogDir>>> {
        self.machine(node).running.as_ref()?.dirs.clone()
    }

    /// `None` unless the node is a broker, and ready.
    pub(super) fn image(&self, node: BrokerId) -> Option<Arc<Image>> {
        Some(self.machine(node).running.as_ref()?.images.as_ref()?.borrow().clone())
    }

    /// Starts the node's process, unless it has one, and does not wait for it.
    pub(super) fn start(self: &Arc<Self>, node: BrokerId) {
        let mut machine = self.machine(node);
        if machine.running.is_some() {
            return;
        }
        tracing::info!("starting node {node}");
        let process = Process::start(&self.world.network, host(node));
        let terminate = CancellationToken::new();
        let (cluster, disk, config) = (self.clone(), machine.disk.clone(), machine.config.clone());
        machine.running = Some(Running {
            process: process.clone(),
            terminate: terminate.clone(),
            dirs: None,
            images: None,
        });
        process.clone().spawn(async move {
            let outcome = match Node::start(process, disk, config, terminate.clone()).await {
                Ok(started) => cluster.serve(node, started, terminate).await,
                Err(_) if terminate.is_cancelled() => Ok(()),
                Err(error) => Err(error),
            };
            if let Err(error) = outcome
                && !cluster.machine(node).disk.syncs.fail.load(Ordering::Relaxed)
            {
                cluster.world.history.record(Event::Failed(format!("node {node}: {error:#}")));
            }
            cluster.kill(node, Death::Crash);
        });
    }

    async fn serve(&self, id: BrokerId, node: Node, stop: CancellationToken) -> anyhow::Result<()> {
        if let Some(running) = &mut self.machine(id).running {
            running.dirs = Some(node.dirs.clone());
            running.images = node.watch_image();
        }
        let outcome = stop.run_until_cancelled(node.failure()).await.map_or(Ok(()), Err);
        outcome.and(node.stop().await)
    }

    /// Sends SIGTERM, and waits for the process to end.
    pub(super) async fn stop(&self, node: BrokerId) {
        let Some(process) = self.process(node) else { return };
        if let Some(running) = &self.machine(node).running {
            running.terminate.cancel();
        }
        for _ in 0..1200 {
            sleep(Duration::from_millis(50)).await;
            if !self.process(node).is_some_and(|current| Arc::ptr_eq(&current, &process)) {
                return;
            }
        }
        self.world.history.record(Event::Stalled(format!("node {node} does not stop")));
        self.kill(node, Death::Crash);
    }

    /// A machine without a process can still lose power.
    pub(super) fn kill(&self, node: BrokerId, death: Death) {
        let World { network, history, dice } = &self.world;
        let mut machine = self.machine(node);
        if let Some(Running { process, .. }) = machine.running.take() {
            tracing::info!("node {node} ends: {death:?}");
            process.end();
            if let Some(defect) = process.defect() {
                history.record(Event::Failed(format!("node {node}: {defect}")));
            }
        }
        machine.disk = Arc::new(match death {
            Death::Crash => machine.disk.after_crash(),
            Death::PowerLoss => machine.disk.after_power_loss(&mut dice.fork()),
            Death::WorstPowerLoss => machine.disk.only_synced(),
        });
        match death {
            Death::Crash => network.close_sockets(host(node)),
            Death::PowerLoss | Death::WorstPowerLoss => network.power_off(host(node)),
        }
    }

    /// Kills the node between a write and its sync, or after `patience` if it syncs nothing.
    pub(super) async fn kill_at_sync(
        self: &Arc<Self>,
        node: BrokerId,
        death: Death,
        patience: Duration,
    ) {
        let (cluster, syncs) = (Arc::downgrade(self), self.machine(node).disk.syncs.clone());
        *syncs.before_next.lock() = Some(Box::new(move || {
            if let Some(cluster) = cluster.upgrade() {
                cluster.kill(node, death);
            }
        }));
        sleep(patience).await;
        let missed = syncs.before_next.lock().take();
        if let Some(kill) = missed {
            kill();
        }
    }

    /// It lasts until the process ends, which may be the outcome.
    pub(super) fn fail_syncs(&self, node: BrokerId) {
        self.machine(node).disk.syncs.fail.store(true, Ordering::Relaxed);
    }

    /// It lasts until the process ends, at most.
    pub(super) fn set_disk_full(&self, node: BrokerId, is_full: bool) {
        self.machine(node).disk.is_full.store(is_full, Ordering::Relaxed);
    }

    /// A backup of the node's disk as it is now.
    pub(super) fn back_up(&self, node: BrokerId) -> MemoryDisk {
        self.machine(node).disk.after_crash()
    }

    /// Gives a machine that is down a new disk.
    pub(super) fn wipe(&self, node: BrokerId) {
        let mut machine = self.machine(node);
        assert!(machine.running.is_none());
        machine.disk = Arc::default();
    }
}
