//! The script that a seed draws: a cluster, its settings, its topics and its faults.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use super::client::{Client, DEAD_LETTERS, NewTopic, OPERATOR, QUEUE, TABLE};
use super::cluster::{Cluster, Death};
use super::faults::{Fault, Faults};
use super::history::Event;
use super::layout::{DIRS, Layout, NEVER_SYNC};
use super::seeds::variable;
use super::tiers;
use super::workload::Workload;
use super::world::World;
use crate::base::env::fake::Dice;
use crate::base::types::BrokerId;

/// Brokers and controllers, by id.
const SHAPES: [(&[i32], &[i32]); 8] = [
    (&[1, 2, 3], &[1, 2, 3]),
    (&[1, 2, 3], &[1, 2, 3]),
    (&[1, 2, 3], &[4]),
    (&[1, 2, 3], &[3, 4, 5]),
    (&[1, 2, 3, 4], &[1, 2, 3]),
    (&[1, 2, 3, 4], &[5]),
    (&[1, 2], &[3, 4, 5]),
    (&[1, 2, 3, 4, 5], &[1, 2, 3, 4, 5]),
];

/// A run takes one value from each row.
const SETTINGS: [(&str, &[&str]); 10] = [
    ("broker.session.timeout.ms", &["1000", "1500", "3000"]),
    ("replica.lag.time.max.ms", &["1000", "3000", "10000"]),
    ("replica.fetch.max.bytes", &["300", "1048576", "1048576"]),
    ("leader.imbalance.check.interval.seconds", &["1", "10"]),
    ("auto.leader.rebalance.enable", &["true", "false"]),
    ("controlled.shutdown.enable", &["true", "true", "true", "false"]),
    ("log.extent.threshold.bytes", &["-1", "0", "400"]),
    ("log.extent.bytes", &["16384", "16384", "67108864"]),
    ("log.scrubber.interval.ms", &["2000", "86400000"]),
    ("log.tail.cache.bytes", &["0", "4000", "1000000"]),
];

const BALANCER: [(&str, &[&str]); 7] = [
    ("balancer.enable", &["true"]),
    ("balancer.override.manual", &["true"]),
    ("balancer.delay.ms", &["0", "2000"]),
    ("balancer.rebuild.after.ms", &["0", "1500", "-1"]),
    ("balancer.throttled.rate", &["100000", "52428800"]),
    ("balancer.min.gap.bytes", &["500", "10737418240"]),
    ("balancer.min.gap.bytes.per.second", &["100", "10485760"]),
];

/// A producer runs for each. Two with one id keep fencing each other.
const TRANSACTIONAL_IDS: [&[&str]; 4] = [&[], &["a"], &["a", "b"], &["a", "a"]];

/// One run in this many has a queue, unless `SIM_QUEUE_ONE_IN` is set.
const QUEUE_ONE_IN: u32 = 4;

/// The same for tiered topics, and `SIM_TIERED_ONE_IN`.
const TIERED_ONE_IN: u32 = 4;

#[derive(Debug)]
pub(super) struct Plan {
    pub(super) layout: Layout,
    /// `None` leaves it unset.
    pub(super) min_isr: Option<usize>,
    pub(super) topics: Vec<NewTopic>,
    pub(super) transactional_ids: &'static [&'static str],
    /// The topic of a share group, and that of its dead letters.
    pub(super) queue: Option<[NewTopic; 2]>,
    pub(super) faults: Vec<Fault>,
    /// The balancer runs, and a broker leaves and joins again beside the faults.
    pub(super) balances: bool,
}

impl Plan {
    fn draw(dice: &Dice) -> Self {
        let (brokers, controllers) = dice.pick(&SHAPES);
        let mut layout = Layout::new(brokers, controllers);
        // Two brokers cannot have the three replicas that make the default 2.
        let by_default = if brokers.len() >= 3 { None } else { Some(2) };
        let min_isr = dice.pick(&[Some(1), Some(2), by_default]);
        let drawn = SETTINGS.map(|(name, values)| format!("{name}={}", dice.pick(values)));
        layout.settings.extend(drawn);
        layout.settings.extend(min_isr.map(|value| format!("min.insync.replicas={value}")));

        let transactional_ids = dice.pick(&TRANSACTIONAL_IDS);
        let (topics, faults, balances) = (Vec::new(), Vec::new(), dice.one_in(3));
        let mut plan =
            Self { layout, min_isr, transactional_ids, topics, queue: None, faults, balances };
        if balances {
            let drawn = BALANCER.map(|(name, values)| format!("{name}={}", dice.pick(values)));
            plan.layout.settings.extend(drawn);
        }
        let synced = dice.pick(&[[true, true], [true, true], [true, false], [false, false]]);
        plan.layout.compacts = dice.one_in(2);
        let second = if plan.layout.compacts { TABLE } else { "second" };
        for (name, synced) in ["first", second].into_iter().zip(synced) {
            plan.topics.push(NewTopic { name, replicas: plan.pick_replicas(dice), synced });
        }
        if synced == [false, false] {
            plan.layout.settings.push(format!("log.flush.interval.messages={NEVER_SYNC}"));
        }
        // A few kinds at a time meet each other far more often than all kinds at once would.
        let kinds = &dice.shuffled(Fault::ALL.into())[..dice.roll(2..=8)];
        let count = if dice.one_in(20) { 0 } else { dice.roll(4..=14) };
        plan.faults = (0..count).map(|_| dice.pick(kinds)).collect();
        if plan.faults.contains(&Fault::MoveToDir) || dice.one_in(4) {
            plan.layout.settings.push(format!("log.dirs={}", DIRS.join(",")));
        }
        if dice.one_in(variable("SIM_QUEUE_ONE_IN").unwrap_or(QUEUE_ONE_IN)) {
            let synced = plan.is_synced();
            let topic = |name| NewTopic { name, replicas: plan.pick_replicas(dice), synced };
            plan.queue = Some([QUEUE, DEAD_LETTERS].map(topic));
        }
        if dice.one_in(variable("SIM_TIERED_ONE_IN").unwrap_or(TIERED_ONE_IN)) {
            plan.add_tiers(dice);
        }
        plan
    }

    fn add_tiers(&mut self, dice: &Dice) {
        let drawn =
            tiers::DRAWN_SETTINGS.map(|(name, values)| format!("{name}={}", dice.pick(values)));
        self.layout.settings.extend(tiers::SETTINGS.map(str::to_owned).into_iter().chain(drawn));
        // A copy of a cluster is noticed in time only if the original is up for one in twelve
        // intervals. No drill lasts for twelve of these.
        if self.faults.contains(&Fault::RestoreDrill) {
            self.layout.settings.push("remote.log.upload.interval.ms=1000".to_owned());
        }
        for _ in 0..self.faults.len().div_ceil(3) {
            self.faults.insert(dice.roll(0..=self.faults.len()), Fault::Store);
        }
    }

    pub(super) fn is_synced(&self) -> bool {
        self.topics.iter().all(|topic| topic.synced)
    }

    pub(super) fn pick_replicas(&self, dice: &Dice) -> Vec<BrokerId> {
        let brokers = dice.shuffled(self.layout.brokers.clone());
        let count = if self.min_isr.is_some() { dice.pick(&[2, 3, 3, 3]) } else { 3 };
        brokers.into_iter().take(count).collect()
    }
}

pub(super) async fn script(world: World) {
    let plan = Plan::draw(&world.dice);
    tracing::info!("{plan:?}");
    world.history.record(Event::Planned { faults: plan.faults.len() });
    let operator = Client::new(&world, OPERATOR, &plan.layout.brokers, Arc::default());
    let cluster = Cluster::new(world, plan.layout.clone());
    operator.load.is_tiered.store(cluster.is_tiered(), Ordering::Relaxed);
    let workload = Workload::new(&cluster, &plan, &operator.load);

    form(&cluster).await;
    if cluster.become_whole(&operator).await.is_some()
        && operator.expect("the topics", workload.start(&plan, &operator)).await.is_some()
    {
        if plan.faults.contains(&Fault::RecreateTopic) {
            workload.recreate_topic(plan.pick_replicas(&cluster.world.dice), &operator).await;
        }
        operator.load.rush.notify_waiters();
        sleep(Duration::from_millis(if plan.faults.is_empty() { 10_000 } else { 500 })).await;
        let faults = Faults::new(&cluster, &plan, &workload, &operator);
        tokio::join!(biased; faults.run(), cluster.retire_a_broker(&plan, &operator));
        cluster.heal();
        if plan.queue.is_some() {
            cluster.set_clocks_right();
        }
        workload.finish(&operator).await;
        if plan.balances {
            operator.expect("the balancer to level out", cluster.level_out(&operator)).await;
        }
        cluster.collect_evidence(&operator).await;
    }
    cluster.switch_off(&[&workload.clients[..], &[operator]].concat());
}

/// Nodes come up in any order, and some lose power while the cluster forms.
async fn form(cluster: &Arc<Cluster>) {
    let dice = &cluster.world.dice;
    let starts = cluster.layout.nodes().into_iter().map(|node| async move {
        sleep(dice.millis(0..dice.pick(&[5, 500]))).await;
        cluster.start(node);
        if dice.one_in(10) {
            sleep(dice.millis(0..dice.pick(&[30, 600]))).await;
            cluster.kill_at_sync(node, Death::PowerLoss, Duration::from_millis(100)).await;
            cluster.start(node);
        }
    });
    join_all(starts).await;
}
