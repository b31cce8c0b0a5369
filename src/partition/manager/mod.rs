//! Follows the metadata: gives each partition its log and its role, then publishes a view.

mod roles;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::ensure;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use imbl::OrdMap;
use tokio::sync::{mpsc, watch};

use super::disks::DiskReporter;
use super::follower::Fetcher;
use super::leader::{self, Proposals};
use super::logs::Logs;
use super::mend::ReplicaRepairer;
use super::moves::{Moves, Order};
use super::throttle::Throttles;
use super::{PartitionError, View, upkeep};
use crate::base::clock::Clock;
use crate::base::env::{Env, Tasks};
use crate::base::types::{BrokerId, PartitionId, TopicId};
use crate::cluster::controller::LogEnd;
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::{Image, Topic};
use crate::config::{Config, ThrottleSide};
use crate::storage::LogDir;

#[derive(Clone)]
pub(crate) struct PartitionManager {
    pub(crate) clock: Arc<Clock>,
    pub(super) config: Arc<Config>,
    pub(super) views: watch::Receiver<Arc<View>>,
    /// For what this broker sends as a leader.
    pub(super) throttles: Arc<Throttles>,
    pub(super) orders: mpsc::Sender<Order>,
}

impl PartitionManager {
    /// The link's image must show this broker's registration, under `broker_epoch`. Logs that it
    /// does not give to this broker are removed.
    pub(crate) async fn start(
        env: Env,
        config: Arc<Config>,
        dirs: Vec<Arc<LogDir>>,
        controller_client: Arc<ControllerClient>,
        broker_epoch: u64,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        let (moves, orders, inbox) = Moves::new(tasks.clone());
        let mut images = controller_client.watch_image();
        let image = images.borrow_and_update().clone();
        let (publisher, views) = watch::channel(Arc::default());
        let mut manager = Manager {
            logs: Logs::adopt(dirs.clone(), &image, config.node_id).await?,
            throttles: Arc::new(Throttles::new(ThrottleSide::Follower, config.clone())),
            env,
            config: config.clone(),
            broker_epoch,
            controller_client: controller_client.clone(),
            tasks: tasks.clone(),
            publisher,
            view: View::default(),
            proposals: Arc::default(),
            fetchers: BTreeSet::new(),
            log_ends: OrdMap::new(),
            offline: BTreeSet::new(),
            moves,
        };
        manager.follow(image, Revisit::Nothing).await?;

        let reporter = DiskReporter {
            config: config.clone(),
            broker_epoch,
            dirs: dirs.clone(),
            views: views.clone(),
        };
        tasks.spawn("the reports on disks", reporter.run(controller_client.clone()));
        tasks.spawn("the ISR proposals", manager.proposals.clone().send(controller_client.clone()));
        tasks.spawn(
            "the watch on followers",
            leader::check_lag(views.clone(), config.cluster.max_replica_lag),
        );
        tasks.spawn(
            "retention and compaction",
            upkeep::run(
                config.clone(),
                controller_client.clock().clone(),
                dirs.clone(),
                views.clone(),
            ),
        );
        for dir in &dirs {
            let mender = ReplicaRepairer::new(
                manager.env.clone(),
                config.clone(),
                views.clone(),
                controller_client.clone(),
            );
            tasks.spawn("the mending of damaged records", mender.run(dir.clone()));
        }
        tasks.spawn("the partition manager", manager.run(images, dirs, inbox));
        let throttles = Arc::new(Throttles::new(ThrottleSide::Leader, config.clone()));
        Ok(Self { clock: controller_client.clock().clone(), throttles, config, views, orders })
    }

    pub(crate) fn view(&self) -> Arc<View> {
        self.views.borrow().clone()
    }

    /// Waits until the view is of `version` or later. `None` means that the broker is stopping.
    pub(crate) async fn view_at(&self, version: u64) -> Option<Arc<View>> {
        self.views
            .clone()
            .wait_for(|view| view.image.version >= version)
            .await
            .ok()
            .map(|view| view.clone())
    }
}

struct Manager {
    env: Env,
    config: Arc<Config>,
    broker_epoch: u64,
    controller_client: Arc<ControllerClient>,
    tasks: Tasks,
    logs: Logs,
    publisher: watch::Sender<Arc<View>>,
    /// The next one to publish.
    view: View,
    proposals: Arc<Proposals>,
    /// For what this broker fetches as a follower.
    throttles: Arc<Throttles>,
    /// The brokers that have a fetcher, which idles while they lead nothing of ours.
    fetchers: BTreeSet<BrokerId>,
    /// For the partitions that wait for recovery.
    log_ends: OrdMap<PartitionId, LogEnd>,
    /// The replicas without a usable log that the controller has yet to hear of.
    offline: BTreeSet<PartitionId>,
    moves: Moves,
}

/// What must be looked at again although its metadata is the same.
#[derive(Clone, Copy, PartialEq)]
enum Revisit {
    Nothing,
    Topic(TopicId),
    All,
}

impl Manager {
    async fn run(
        mut self,
        mut images: watch::Receiver<Arc<Image>>,
        dirs: Vec<Arc<LogDir>>,
        mut orders: mpsc::Receiver<Order>,
    ) -> anyhow::Result<()> {
        let mut failures: FuturesUnordered<_> = dirs.iter().map(|dir| dir.failure()).collect();
        loop {
            let revisit = tokio::select! {
                biased;
                Some(()) = failures.next() => Revisit::All,
                changed = images.changed() => changed.map(|()| Revisit::Nothing)?,
                Some(order) = orders.recv() => self.obey(order).await,
            };
            let image = images.borrow_and_update().clone();
            self.follow(image, revisit).await?;
        }
    }

    async fn obey(&mut self, order: Order) -> Revisit {
        match order {
            Order::Begin(id, dir, reply) => {
                let _gone = reply.send(match self.logs.get(id) {
                    Some(log) => self.moves.begin(log, &dir).await.map_err(Into::into),
                    None => Err(PartitionError::NotLeader),
                });
                Revisit::Nothing
            }
            Order::End(relocation, outcome) => {
                let topic = relocation.copy().partition().topic;
                self.moves
                    .end(relocation, outcome)
                    .await
                    .into_iter()
                    .for_each(|log| self.logs.replace(log));
                Revisit::Topic(topic)
            }
        }
    }

    async fn follow(&mut self, image: Arc<Image>, mut revisit: Revisit) -> anyhow::Result<()> {
        let own = self.config.node_id;
        ensure!(
            image.brokers.get(&own).is_some_and(|broker| broker.epoch == self.broker_epoch),
            "while this broker was out of reach, node.id {own} was unregistered or taken by another process"
        );
        let old = std::mem::replace(&mut self.view.image, image.clone());
        let dynamic = image.dynamic_settings(own);
        if dynamic != old.dynamic_settings(own) {
            revisit = Revisit::All;
        }
        let is_revisited = |topic| revisit == Revisit::All || revisit == Revisit::Topic(topic);
        let is_changed = |topic: &&Arc<Topic>| {
            is_revisited(topic.id)
                || old.topics.get(&topic.id).is_none_or(|old| !Arc::ptr_eq(old, topic))
        };
        let changed = image.topics.values().filter(is_changed);
        let changed: Vec<_> = changed
            .map(|topic| (topic, Arc::new(self.config.for_topic(&topic.overrides, &dynamic))))
            .collect();

        let mut unwanted = Vec::new();
        for topic in old.topics.values().filter(|topic| !image.topics.contains_key(&topic.id)) {
            self.view.partitions.remove(&topic.id);
            self.view.traffic.remove(&topic.id);
            self.view.deleted_topics += 1;
            for (id, state) in topic.partitions_by_id() {
                self.unlist(id, state);
                unwanted.push(id);
            }
        }
        let (mut wanted, mut unsynced) = (Vec::new(), Vec::new());
        for (topic, config) in &changed {
            for (id, state) in topic.partitions_by_id() {
                if !state.replicas.contains(&own) {
                    unwanted.push(id);
                    continue;
                }
                wanted.push(id);
                unsynced.extend((config.sync_after_records > 1).then_some(id));
            }
        }
        self.logs.create(wanted, image.version).await;
        self.logs.mark_unsynced(unsynced).await;

        for (topic, config) in changed {
            let earlier = old.topics.get(&topic.id);
            let has_same_settings = !is_revisited(topic.id)
                && earlier.is_some_and(|earlier| earlier.overrides == topic.overrides);
            let mut partitions = Vec::with_capacity(topic.partitions.len());
            for (id, state) in topic.partitions_by_id() {
                let (earlier, current) = (
                    earlier.and_then(|topic| topic.partition(id.index)),
                    self.view.slot(id).cloned(),
                );
                partitions.push(match current {
                    Some(current) if has_same_settings && earlier == Some(state) => current,
                    current => {
                        earlier.inspect(|earlier| self.unlist(id, earlier));
                        let led = earlier.filter(|_| state.leader == Some(own));
                        led.inspect(|earlier| self.view.isr_counters.note(earlier, state));
                        self.assume(id, state, &config, current.and_then(Result::ok)).await
                    }
                });
            }
            self.view.partitions.insert(topic.id, partitions.into());
        }
        for &id in &unwanted {
            self.moves.cancel(id).await;
            self.offline.remove(&id);
        }
        self.logs.remove(unwanted).await;

        self.publisher.send_replace(Arc::new(self.view.clone()));
        self.controller_client.report_log_ends(self.log_ends.values().copied().collect());
        self.offline.retain(|id| !image.brokers[&own].offline.contains(id));
        self.controller_client.report_offline(self.offline.iter().copied());
        self.start_fetchers();
        Ok(())
    }

    fn start_fetchers(&mut self) {
        for &leader in self.view.following.keys().filter(|&&leader| self.fetchers.insert(leader)) {
            let fetcher = Fetcher {
                env: self.env.clone(),
                config: self.config.clone(),
                broker_epoch: self.broker_epoch,
                leader,
                views: self.publisher.subscribe(),
                throttles: self.throttles.clone(),
                resting: Default::default(),
            };
            self.tasks.spawn("a follower's fetcher", fetcher.run());
        }
    }
}
