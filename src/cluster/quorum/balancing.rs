//! Runs the balancer on the active controller, and gives it the time.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Quorum;
use super::calls::Refusal;
use crate::base::types::BrokerId;
use crate::cluster::controller::DiskUsage;
use crate::cluster::controller::balance::{Balancer, Circumstances, Move, Report};
use crate::cluster::metadata::{BrokerState, FullReplicas, Image};
use crate::config::BalancerConfig;

const INTERVAL: Duration = Duration::from_millis(500);
/// Where space is tight, more may come free without any change in the image.
const PLAN_AGAIN_AFTER: Duration = Duration::from_secs(10);
/// A broker that has been full receives no move for this many times `balancer.delay.ms`.
const DELAYS_AFTER_FULL: u32 = 10;

/// Since when each broker has had its epoch and status. A new controller counts from its own start.
#[derive(Default)]
pub(super) struct Roll {
    since: BTreeMap<BrokerId, ((u64, BrokerState), Instant)>,
    last_full: BTreeMap<BrokerId, Instant>,
}

impl Roll {
    /// Notes the brokers that have changed, and tells what follows from how long ago each did.
    fn update(&mut self, image: &Image, config: &BalancerConfig) -> Circumstances {
        let brokers = image.brokers.values().map(|broker| {
            let state = (broker.epoch, broker.status);
            let known = self.since.get(&broker.id).filter(|(earlier, _)| *earlier == state);
            (broker.id, known.copied().unwrap_or((state, Instant::now())))
        });
        self.since = brokers.collect();
        for broker in image.brokers.values().filter(|broker| broker.full != FullReplicas::default())
        {
            self.last_full.insert(broker.id, Instant::now());
        }
        self.last_full
            .retain(|_, at| at.elapsed() < config.delay.saturating_mul(DELAYS_AFTER_FULL));
        let dead = self.since.iter().filter(|(_, ((_, status), since))| {
            *status == BrokerState::Fenced
                && config.rebuild_after.is_some_and(|it| since.elapsed() >= it)
        });
        Circumstances {
            dead: dead.map(|(&broker, _)| broker).collect(),
            recently_full: self.last_full.keys().copied().collect(),
            is_calm: self.since.values().all(|(_, since)| since.elapsed() >= config.delay),
        }
    }
}

/// All that a plan follows from.
struct Facts {
    image: Arc<Image>,
    config: BalancerConfig,
    circumstances: Circumstances,
    disks: DiskUsage,
}

impl Quorum {
    pub(super) async fn balance(&self) -> Result<Infallible, Refusal> {
        *self.roll.lock() = Roll::default();
        let mut planned_for = None;
        let mut plan_again_at = None;
        loop {
            sleep(INTERVAL).await;
            let facts = self.facts();
            let key = Some((facts.image.version, facts.circumstances.clone()));
            let is_current =
                key == planned_for && plan_again_at.is_none_or(|at| Instant::now() < at);
            if is_current || !facts.disks.is_complete(&facts.image) {
                continue;
            }
            planned_for = key;
            plan_again_at = facts.disks.is_tight().then(|| Instant::now() + PLAN_AGAIN_AFTER);
            let moves_per_broker = facts.config.moves_per_broker;
            let plan = self.consult(facts, |balancer| balancer.due()).await;
            if !plan.is_empty() {
                let started = self.propose(|delta| delta.start_moves(plan, moves_per_broker));
                started.await?.iter().for_each(|it| self.log_move(it));
            }
        }
    }

    pub(crate) async fn balance_report(&self) -> Report {
        self.consult(self.facts(), |balancer| balancer.report()).await
    }

    pub(super) async fn stuck_drains(&self) -> BTreeMap<i32, u32> {
        self.consult(self.facts(), |balancer| balancer.stuck_drains()).await
    }

    fn facts(&self) -> Facts {
        let image = self.image();
        let config = self.config.balancer(image.broker_settings.get(&None));
        let circumstances = self.roll.lock().update(&image, &config);
        Facts { image, config, circumstances, disks: self.disks.lock().clone() }
    }

    /// A plan goes through every partition, which must not hold up heartbeats.
    async fn consult<T: Send + 'static>(&self, facts: Facts, ask: fn(&Balancer) -> T) -> T {
        let Facts { image, config, circumstances, disks } = facts;
        let job = move || {
            ask(&Balancer { image: &image, config, circumstances: &circumstances, disks: &disks })
        };
        self.env.side_job(job).await
    }

    fn log_move(&self, Move { partition, from, to, reason, .. }: &Move) {
        let topic = self.image().topics.get(&partition.topic).map(|topic| topic.name.to_string());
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
