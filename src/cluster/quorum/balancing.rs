//! Runs the balancer on the active controller. The balancer itself is pure, so its timers are here.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Quorum;
use super::calls::Refusal;
use crate::base::types::{BrokerId, PartitionId};
use crate::cluster::controller::DiskUsage;
use crate::cluster::controller::balance::{Balancer, BrokerTimers, Move, Reason, Report};
use crate::cluster::metadata::{BrokerState, FullReplicas, Image};
use crate::config::BalancerConfig;

const INTERVAL: Duration = Duration::from_millis(500);
/// While disk space is tight or partitions are large, the balancer plans again this often, since space
/// and sizes change without any change in the image.
const PLAN_AGAIN_AFTER: Duration = Duration::from_secs(10);
/// A broker that has been full receives no move for this many times `balancer.delay.ms`.
const DELAYS_AFTER_FULL: u32 = 10;
/// A partition that has moved for its bytes or its traffic stays for this many: an hour by default.
const DELAYS_AFTER_SWAP: u32 = 120;
/// Traffic is sampled once in each `balancer.delay.ms`, and averaged over about this many samples.
const TRAFFIC_SAMPLES: u64 = 10;
/// A partition with fewer bytes for each second counts as idle.
const MIN_TRAFFIC: u64 = 100;

/// When things last happened to each broker. A new controller counts from its own start.
#[derive(Default)]
pub(super) struct BrokerHistory {
    last_change: BTreeMap<BrokerId, LastChange>,
    last_full: BTreeMap<BrokerId, Instant>,
    last_swap: BTreeMap<PartitionId, Instant>,
    /// The average is kept here, since a leader's own starts anew at each change of leader.
    traffic: Arc<BTreeMap<PartitionId, u64>>,
    sampled_at: Option<Instant>,
}

/// A broker has had this epoch and state since `at`.
#[derive(Clone, Copy)]
struct LastChange {
    epoch: u64,
    state: BrokerState,
    at: Instant,
}

impl BrokerHistory {
    fn sample_traffic(&mut self, image: &Image, disks: &DiskUsage, config: &BalancerConfig) {
        if self.sampled_at.is_some_and(|at| at.elapsed() < config.delay.max(INTERVAL)) {
            return;
        }
        self.sampled_at = Some(Instant::now());
        let faded = self.traffic.iter().map(|(&id, &rate)| (id, rate - rate / TRAFFIC_SAMPLES));
        let mut traffic = BTreeMap::from_iter(faded);
        for (id, rate) in disks.traffic(image) {
            *traffic.entry(id).or_default() += rate / TRAFFIC_SAMPLES;
        }
        traffic.retain(|_, rate| *rate >= MIN_TRAFFIC);
        self.traffic = Arc::new(traffic);
    }

    /// Records what has changed in `image`, and returns the state of the balancer's timers.
    fn update(&mut self, image: &Image, config: &BalancerConfig) -> BrokerTimers {
        self.last_change.retain(|id, last| {
            let broker = image.brokers.get(id);
            broker.is_some_and(|broker| broker.epoch == last.epoch && broker.status == last.state)
        });
        for broker in image.brokers.values() {
            let change =
                LastChange { epoch: broker.epoch, state: broker.status, at: Instant::now() };
            self.last_change.entry(broker.id).or_insert(change);
            if broker.full != FullReplicas::default() {
                self.last_full.insert(broker.id, Instant::now());
            }
        }
        self.last_full
            .retain(|_, at| at.elapsed() < config.delay.saturating_mul(DELAYS_AFTER_FULL));
        self.last_swap
            .retain(|_, at| at.elapsed() < config.delay.saturating_mul(DELAYS_AFTER_SWAP));

        let dead = self.last_change.iter().filter(|(_, last)| {
            last.state == BrokerState::Fenced
                && config.rebuild_after.is_some_and(|limit| last.at.elapsed() >= limit)
        });
        BrokerTimers {
            dead: dead.map(|(&broker, _)| broker).collect(),
            recently_full: self.last_full.keys().copied().collect(),
            recently_swapped: self.last_swap.keys().copied().collect(),
            traffic: self.traffic.clone(),
            is_stable: self.last_change.values().all(|last| last.at.elapsed() >= config.delay),
        }
    }
}

/// Everything that a plan depends on.
struct PlanInputs {
    image: Arc<Image>,
    config: BalancerConfig,
    timers: BrokerTimers,
    disks: DiskUsage,
}

impl Quorum {
    pub(super) async fn run_balancer(&self) -> Result<Infallible, Refusal> {
        *self.broker_history.lock() = BrokerHistory::default();
        let mut planned_for = None;
        let mut plan_again_at = None;
        loop {
            sleep(INTERVAL).await;
            let inputs = self.plan_inputs();
            let key = Some((inputs.image.version, inputs.timers.clone()));
            let is_current =
                key == planned_for && plan_again_at.is_none_or(|at| Instant::now() < at);
            if is_current || !inputs.disks.is_complete(&inputs.image) {
                continue;
            }
            planned_for = key;
            let may_be_uneven = inputs.image.brokers.len() > 1
                && inputs.disks.total_bytes() >= inputs.config.min_gap_bytes as u64;
            plan_again_at = (inputs.disks.is_tight() || may_be_uneven)
                .then(|| Instant::now() + PLAN_AGAIN_AFTER);
            let moves_per_broker = inputs.config.moves_per_broker;
            let plan = self.ask_balancer(inputs, |balancer| balancer.due_moves()).await;
            if !plan.is_empty() {
                let started = self.propose(|delta| delta.start_moves(plan, moves_per_broker));
                for started in started.await? {
                    self.log_move(&started);
                    if matches!(started.reason, Reason::Bytes | Reason::Traffic) {
                        self.broker_history
                            .lock()
                            .last_swap
                            .insert(started.partition, Instant::now());
                    }
                }
            }
        }
    }

    pub(crate) async fn balance_report(&self) -> Report {
        self.ask_balancer(self.plan_inputs(), |balancer| balancer.report()).await
    }

    pub(super) async fn stuck_drains(&self) -> BTreeMap<i32, u32> {
        self.ask_balancer(self.plan_inputs(), |balancer| balancer.stuck_drains()).await
    }

    fn plan_inputs(&self) -> PlanInputs {
        let image = self.image();
        let config = self.config.balancer(image.broker_settings.get(&None));
        let disks = self.disks.lock().clone();
        let mut history = self.broker_history.lock();
        // A single broker has nothing to even out, and need not plan again for each sample.
        if image.brokers.len() > 1 {
            history.sample_traffic(&image, &disks, &config);
        }
        PlanInputs { timers: history.update(&image, &config), image, config, disks }
    }

    /// Planning visits every partition, so it runs on another thread, where it cannot delay
    /// heartbeats.
    async fn ask_balancer<T: Send + 'static>(
        &self,
        inputs: PlanInputs,
        ask: fn(&Balancer) -> T,
    ) -> T {
        let PlanInputs { image, config, timers, disks } = inputs;
        let job = move || ask(&Balancer { image: &image, config, timers: &timers, disks: &disks });
        self.env.side_job(job).await
    }

    fn log_move(&self, Move { partition, from, to, reason, .. }: &Move) {
        let topic = self.image().topic_name(partition.topic);
        let [from, to] = [from, to].map(|list| Vec::from_iter(list.iter().map(|broker| broker.0)));
        tracing::info!(
            topic,
            partition = partition.index,
            ?from,
            ?to,
            ?reason,
            "the balancer moves a partition"
        );
    }
}
