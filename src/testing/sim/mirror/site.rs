//! One of the two clusters, with its operator and its clients.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::evidence::{Logs, Snapshot};
use super::{LOG, LOSSY, TOPICS};
use crate::admin::Admin;
use crate::base::env::fake::Host;
use crate::base::types::{Address, Offset};
use crate::cluster::client::ClientConfig;
use crate::coordinator::txn::TransactionVersion;
use crate::protocol::mirror::{
    ChangeKind, MirrorSettings, MirrorStatus, NewMirror, Promotion, SourceSettings, Stage,
};
use crate::testing::sim::client::{
    Acks, Client, NewTopic, OPERATOR, PATIENCE, Placement, Producer, Topology, Transactor,
};
use crate::testing::sim::cluster::Cluster;
use crate::testing::sim::history::Event;
use crate::testing::sim::layout::{CLIENT_PORT, Layout, host};
use crate::testing::sim::world::World;

const MIRROR: &str = "mirror";
const POLL_INTERVAL: Duration = Duration::from_millis(300);

/// Brokers and controllers, by id.
const SHAPES: [(&[i32], &[i32]); 4] =
    [(&[1, 2, 3], &[1, 2, 3]), (&[1, 2, 3], &[1]), (&[1, 2], &[3]), (&[1], &[1])];

/// A site takes one value from each row.
const SETTINGS: [(&str, &[&str]); 6] = [
    ("replica.lag.time.max.ms", &["1000", "10000"]),
    ("replica.fetch.max.bytes", &["300", "1048576"]),
    ("log.tail.cache.bytes", &["0", "1000000"]),
    ("log.cleaner.backoff.ms", &["700", "60000"]),
    ("log.roll.ms", &["500"]),
    ("log.cleaner.min.cleanable.ratio", &["0.05"]),
];

pub(super) struct Site {
    pub(super) cluster: Arc<Cluster>,
    pub(super) operator: Client,
    admin: Admin,
    /// One for each load so far.
    clients: Mutex<Vec<Client>>,
}

/// Producers of each kind, and a group that commits.
pub(super) struct RunningLoad {
    client: Client,
    writers: Vec<JoinHandle<()>>,
}

impl RunningLoad {
    pub(super) fn rush(&self) {
        self.client.load.rush.notify_waiters();
    }

    /// Waits until every idempotent write is acknowledged. A transaction may be left open.
    pub(super) async fn end(self, site: &Site) -> Option<()> {
        self.client.load.done.cancel();
        self.rush();
        site.operator.expect("the producers to finish", join_all(self.writers)).await.map(drop)
    }
}

impl Site {
    /// Its node ids begin after `base`.
    pub(super) fn new(world: &World, base: i32) -> Self {
        let (brokers, controllers) = world.dice.pick(&SHAPES);
        let shifted = |ids: &[i32]| Vec::from_iter(ids.iter().map(|id| base + id));
        let mut layout = Layout::new(&shifted(brokers), &shifted(controllers));
        let drawn = SETTINGS.map(|(name, values)| format!("{name}={}", world.dice.pick(values)));
        layout.settings.extend(drawn);
        // With one replica in sync, a power loss of the lossy topic's broker could reach the others.
        layout.settings.push(format!("min.insync.replicas={}", brokers.len().min(2)));
        let machine = Host(OPERATOR.0 + base as u8);
        let operator = Client::new(world, machine, &layout.brokers, Arc::default());
        let config = ClientConfig { client_id: "operator", tls: None, login: None };
        let timeout = Duration::from_secs(8);
        let admin = Admin::new(operator.process.clone(), config, addresses(&layout), timeout);
        let cluster = Cluster::new(world.clone(), layout);
        cluster.heal();
        Self { cluster, operator, admin, clients: Mutex::default() }
    }

    pub(super) async fn become_whole(&self) -> Option<Topology> {
        self.cluster.heal();
        self.cluster.become_whole(&self.operator).await
    }

    pub(super) fn switch_off(&self) {
        self.cluster.switch_off(&self.clients.lock());
    }

    pub(super) async fn create_topics(&self) -> Option<()> {
        for name in TOPICS {
            let mut replicas =
                self.cluster.world.dice.shuffled(self.cluster.layout.brokers.clone());
            replicas.truncate(if name == LOSSY { 1 } else { 3 });
            let topic = NewTopic { name, replicas, synced: name != LOSSY };
            self.operator.expect(name, self.operator.create(&topic, &[])).await?;
        }
        Some(())
    }

    async fn partitions(&self) -> Option<Vec<Placement>> {
        let mut partitions = self.become_whole().await?.partitions;
        partitions.retain(|partition| TOPICS.contains(&&*partition.topic));
        partitions.sort_by_key(|it| TOPICS.iter().position(|&name| name == it.topic));
        Some(partitions)
    }

    pub(super) async fn start_load(&self) -> Option<RunningLoad> {
        let world = &self.cluster.world;
        let partitions = self.partitions().await?;
        let machine = Host(self.operator.process.host.0 + 1 + self.clients.lock().len() as u8);
        let client = Client::new(world, machine, &self.cluster.layout.brokers, Arc::default());
        client.load.number_producers_from(u32::from(machine.0) << 16);
        self.clients.lock().push(client.clone());
        let mut writers = Vec::new();
        for partition in partitions.iter().cloned() {
            let own = client.clone();
            writers.push(client.process.spawn(async move {
                // An idempotent producer could not go on after the loss of its records.
                let producer = match &*partition.topic {
                    LOSSY => Producer::plain(&own, partition.id, Acks::Leader { binding: false }),
                    _ => Producer::idempotent(&own, partition.id).await,
                };
                producer.run(partition, CancellationToken::new()).await;
            }));
        }
        let protocol = world.dice.pick(&[TransactionVersion::V1, TransactionVersion::V2]);
        let timeout = Duration::from_secs(world.dice.pick(&[1, 6]));
        let transactor = Transactor::new(&client, "transactor", protocol, timeout);
        writers.push(client.process.spawn(transactor.run(partitions[..2].to_vec())));
        writers.push(client.process.spawn(client.clone().commit_positions(partitions[0].clone())));
        Some(RunningLoad { client, writers })
    }

    pub(super) fn rush(&self) {
        if let Some(client) = self.clients.lock().last() {
            client.load.rush.notify_waiters();
        }
    }

    pub(super) async fn try_change(&self, change: ChangeKind) -> Option<()> {
        self.admin.change_mirror(MIRROR, change).await.ok()
    }

    async fn change(&self, change: ChangeKind) -> Option<()> {
        let changed = self.operator.retry(|| self.try_change(change.clone()));
        self.operator.expect("a command for the mirror", changed).await
    }

    pub(super) async fn create_mirror(&self, source: &Self) -> Option<()> {
        let addresses = addresses(&source.cluster.layout);
        let bootstrap = Vec::from_iter(addresses.iter().map(Address::to_string)).join(",");
        let source = SourceSettings { bootstrap, ..SourceSettings::default() };
        let settings = MirrorSettings { source, ..MirrorSettings::default() };
        let id = self.cluster.world.dice.roll(1..u64::MAX);
        self.change(ChangeKind::Create(NewMirror { id, settings, ..NewMirror::default() })).await
    }

    /// Does what `klamm mirror status --wait` does.
    pub(super) async fn await_catch_up(&self) -> Option<()> {
        self.change(ChangeKind::SetThrottle(0)).await?;
        let began = Instant::now();
        let is_recent = |ago| Duration::from_millis(ago) < began.elapsed();
        self.await_status(true, |status| status.caught_up_ms_ago.is_some_and(is_recent)).await
    }

    pub(super) async fn promote(&self, is_forced: bool) -> Option<()> {
        self.change(ChangeKind::Promote(Promotion { topics: None, is_forced })).await?;
        self.await_status(false, |status| status.stage() == Stage::Promoted).await
    }

    async fn await_status(
        &self,
        refreshes: bool,
        is_done: impl Fn(&MirrorStatus) -> bool,
    ) -> Option<()> {
        let mut last = None;
        // A throttle may make a backlog last longer than anything else.
        let waited = timeout(4 * PATIENCE, async {
            while !last.as_ref().is_some_and(&is_done) {
                sleep(POLL_INTERVAL).await;
                last = self.admin.mirror(MIRROR, refreshes).await.ok();
            }
        });
        let waited = waited.await.ok();
        if waited.is_none() {
            self.cluster.world.history.record(Event::Stalled(format!("{last:?}")));
        }
        waited
    }

    /// The offset of the load's group. The outer `None` is a stall.
    pub(super) async fn committed(&self) -> Option<Option<Offset>> {
        self.operator.expect("the group's offset", self.operator.committed(LOG)).await
    }

    /// Each topic's leader's log as it is now.
    pub(super) async fn leaders_logs(&self) -> Option<Logs> {
        let mut logs = Logs::new();
        for partition in self.partitions().await? {
            let read = self.operator.retry(|| async {
                let now =
                    self.operator.topology(partition.leader?).await?.of(&partition.topic).next()?;
                Snapshot::of(&self.cluster.log(now.id, now.leader?)?, &now).await
            });
            let snapshot = self.operator.expect("a leader's log", read).await?;
            logs.insert(partition.topic, vec![snapshot]);
        }
        Some(logs)
    }

    /// Every replica's log, once all have the same end. With `awaits_timeouts`, that is after the
    /// coordinator has aborted the transactions that were left open.
    pub(super) async fn settled_logs(&self, awaits_timeouts: bool) -> Option<Logs> {
        let mut logs = Logs::new();
        for partition in self.partitions().await? {
            let read = self.operator.retry(|| async {
                let mut snapshots = Vec::new();
                for &broker in &partition.replicas {
                    let log = self.cluster.log(partition.id, broker)?;
                    let snapshot = Snapshot::of(&log, &partition).await?;
                    let is_settled = snapshot.end == log.head_offset()
                        && snapshots
                            .first()
                            .is_none_or(|first: &Snapshot| first.end == snapshot.end)
                        && !(awaits_timeouts && snapshot.has_open_transaction);
                    snapshots.push(is_settled.then_some(snapshot)?);
                }
                Some(snapshots)
            });
            let snapshots = self.operator.expect("the replicas to settle", read).await?;
            logs.insert(partition.topic, snapshots);
        }
        Some(logs)
    }
}

fn addresses(layout: &Layout) -> Vec<Address> {
    layout.brokers.iter().map(|&broker| host(broker).at(CLIENT_PORT).into()).collect()
}
