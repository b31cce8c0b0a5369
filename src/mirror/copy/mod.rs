//! Copies the mirrored partitions that this broker leads. This file finds each one's leader at the
//! source, and runs one `fetcher` for each of those brokers. `replica` applies the replies, and
//! `truncation` deals with a log that does not fit the source's.

mod fetcher;
mod replica;
mod truncation;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::Context;
use super::source::Layout;
use super::supervise::supervise;
use crate::base::types::{Address, LeaderEpoch, PartitionId};
use crate::partition::{Partition, View, ViewWatch};

/// The least time between two looks at the partitions, since each may restart fetchers.
const MIN_INTERVAL: Duration = Duration::from_millis(100);
/// How soon the source is asked again about partitions that have no leader there.
const RETRY_BACKOFF: Duration = Duration::from_millis(500);
/// How soon it is asked again otherwise. A deposed leader may not know that it is one.
const REFRESH_INTERVAL: Duration = Duration::from_secs(10);
/// Each partition of this broker adds this to both, as it does to the source's reply.
const BACKOFF_PER_PARTITION: Duration = Duration::from_micros(200);

/// What one fetcher does.
#[derive(Clone, PartialEq)]
struct Assignment {
    broker: i32,
    address: Address,
    routes: Vec<Route>,
    /// How many fetchers share the memory for replies.
    source_brokers: usize,
}

/// A partition that this broker leads, and where its batches come from.
#[derive(Clone)]
struct Route {
    partition: Partition,
    topic: Arc<str>,
    /// The partition's id at the source.
    source: PartitionId,
    source_epoch: LeaderEpoch,
}

impl PartialEq for Route {
    fn eq(&self, other: &Self) -> bool {
        self.partition.is_same_as(&other.partition) && self.source_epoch == other.source_epoch
    }
}

struct Router {
    cx: Context,
    views: ViewWatch,
    /// A fetcher has found the layout to be out of date.
    is_outdated: Arc<Notify>,
    layout: Layout,
    /// When to ask the source next. `None` while this broker leads none of the partitions.
    ask_at: Option<Instant>,
    routed_at: Option<Instant>,
}

pub(super) async fn run(cx: Context) {
    cx.activity.reset_throttle();
    let is_outdated = Arc::new(Notify::new());
    let router = Router {
        views: cx.broker.partitions.watch_views(),
        cx: cx.clone(),
        is_outdated: is_outdated.clone(),
        layout: Layout::default(),
        ask_at: None,
        routed_at: None,
    };
    let assignments =
        stream::unfold(router, |mut router| async { Some((router.next().await?, router)) });
    supervise(assignments, |it| fetcher::run(cx.clone(), it, is_outdated.clone())).await;
}

impl Router {
    /// Waits for a reason to look again, and returns an assignment for each broker of the source.
    async fn next(&mut self) -> Option<BTreeMap<i32, Assignment>> {
        if let Some(routed_at) = self.routed_at {
            sleep_until(routed_at + MIN_INTERVAL).await;
        }
        let mut must_ask = tokio::select! {
            biased;
            () = self.is_outdated.notified() => true,
            () = sleep_until(self.ask_at.unwrap_or_else(Instant::now)), if self.ask_at.is_some() => true,
            view = self.views.next() => view.map(|_| false)?,
        };
        let view = self.cx.broker.partitions.view();
        must_ask |= !self.assign(&view).1.is_empty();
        let failure = if must_ask { self.ask_source(&view).await.err() } else { None };
        let failure = failure.map(|error| format!("cannot ask the source: {error:#}").into());

        let (assignments, unrouted) = self.assign(&view);
        let routed = assignments.values().flat_map(|it| &it.routes).map(|it| it.partition.id());
        let led = BTreeSet::from_iter(routed.chain(unrouted.iter().map(|&(id, _)| id)));
        self.cx.activity.progress.lock().retain(|id, _| led.contains(id));
        for &(id, reason) in &unrouted {
            self.cx.activity.note_problem(id, failure.clone().unwrap_or_else(|| reason.into()));
        }
        if must_ask || self.ask_at.is_none() {
            let pause = if unrouted.is_empty() { REFRESH_INTERVAL } else { RETRY_BACKOFF };
            let pause = pause + BACKOFF_PER_PARTITION * led.len() as u32;
            self.ask_at = (!led.is_empty()).then(|| Instant::now() + pause);
        }
        self.routed_at = Some(Instant::now());
        Some(assignments)
    }

    async fn ask_source(&mut self, view: &View) -> anyhow::Result<()> {
        let own_id = Some(self.cx.broker.config.node_id);
        let topics = view.image.topics_of(self.cx.id).filter(|(topic, _)| {
            topic.follows_source() && topic.partitions.iter().any(|it| it.leader == own_id)
        });
        let names = topics.map(|(topic, _)| &*topic.name).collect();
        let mut layout = self.cx.source().await?.layout(Some(names)).await?;
        // A broker whose metadata lags may name a deposed leader, whose log must not be taken for the
        // partition's.
        for (name, topic) in &mut layout.topics {
            let known = self.layout.topics.get(name).filter(|known| known.id == topic.id);
            let known = known.into_iter().flat_map(|known| &known.leaders);
            for (leader, &known) in topic.leaders.iter_mut().zip(known) {
                if leader.epoch < known.epoch {
                    *leader = known;
                }
            }
        }
        self.layout = layout;
        Ok(())
    }

    /// Also returns the partitions that cannot be fetched, each with the reason.
    fn assign(&self, view: &View) -> (BTreeMap<i32, Assignment>, Vec<(PartitionId, &'static str)>) {
        let mut assignments = BTreeMap::new();
        let mut unrouted = Vec::new();
        for (topic, origin) in view.image.topics_of(self.cx.id).filter(|it| it.0.follows_source()) {
            let original = self.layout.original_of(topic, origin);
            for (id, _) in topic.partitions_by_id() {
                let Ok(partition) = view.partition(topic, id.index) else { continue };
                let found = original.and_then(|original| {
                    let (broker, epoch) = original.leader_of(id.index)?;
                    let address = self.layout.brokers.get(&broker);
                    Ok((broker, epoch, address.ok_or("its leader at the source is down")?))
                });
                let (broker, source_epoch, address) = match found {
                    Ok(found) => found,
                    Err(reason) => {
                        unrouted.push((id, reason));
                        continue;
                    }
                };
                let assignment = assignments.entry(broker).or_insert_with(|| Assignment {
                    broker,
                    address: address.clone(),
                    routes: Vec::new(),
                    source_brokers: self.layout.brokers.len(),
                });
                assignment.routes.push(Route {
                    partition: partition.clone(),
                    topic: topic.name.clone(),
                    source: origin.lineage.source_topic.partition(id.index),
                    source_epoch,
                });
            }
        }
        (assignments, unrouted)
    }
}
