//! Fetches from one broker of the source, over one connection and one fetch session. It is a consumer
//! at `read_uncommitted`, so it gets markers and aborted batches, and only what the source has committed.
//!
//! A few replies are stored and replicated while the next is fetched. Idle partitions cost nothing.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use kafka_protocol::messages::FetchRequest;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::Assignment;
use super::replica::{Hindrance, Replica};
use crate::base::types::{Address, LeaderEpoch, Offset, PartitionId};
use crate::mirror::Context;
use crate::partition::{FetchPosition, FollowerSession};
use crate::protocol::mirror::Update;

const MAX_WAIT: Duration = Duration::from_millis(500);
/// The wait of a fetch while some partition is left out until its followers have caught up.
const SHORT_WAIT: Duration = Duration::from_millis(20);
/// How long all partitions together may hold up a fetch, while their last batches are replicated.
const REPLICATION_WAIT: Duration = Duration::from_millis(500);
const RETRY_BACKOFF: Duration = Duration::from_millis(250);
/// How many replies may be waiting for the disk and the followers when the next one is fetched.
const UNCOMMITTED_REPLIES: usize = 3;
/// One reply from each broker of the source fits into this, though each gets at least
/// [`MIN_REPLY_BYTES`].
const REPLY_MEMORY_BYTES: usize = 16 << 20;
const MIN_REPLY_BYTES: usize = 1 << 20;
const MAX_REPLY_BYTES: usize = 8 << 20;

pub(super) struct Fetcher {
    pub(super) cx: Context,
    pub(super) broker: i32,
    reply_bytes: i32,
    pub(super) is_outdated: Arc<Notify>,
    /// By the partition's id at the source.
    pub(super) replicas: BTreeMap<PartitionId, Replica>,
    /// The partitions that the next request must look at.
    unsettled: BTreeSet<PartitionId>,
    /// For each of the last replies, where it has made its partitions end.
    uncommitted: VecDeque<Vec<(PartitionId, Offset)>>,
    /// The partitions whose leader needs a new epoch, with the source's epoch that it must exceed.
    awaiting_epoch: BTreeMap<PartitionId, LeaderEpoch>,
    pub(super) out_of_range: Vec<PartitionId>,
    pub(super) diverged: Vec<(PartitionId, Offset)>,
}

pub(super) async fn run(cx: Context, assignment: Assignment, is_outdated: Arc<Notify>) {
    let Assignment { broker, address, routes, source_brokers } = assignment;
    let mut reply_bytes =
        (REPLY_MEMORY_BYTES / source_brokers).clamp(MIN_REPLY_BYTES, MAX_REPLY_BYTES);
    if cx.settings.throttle > 0 {
        // Several small replies each second keep the rate even.
        reply_bytes = reply_bytes.min(cx.settings.throttle.div_ceil(8) as usize);
    }
    let replicas = routes.into_iter().map(|it| (it.source, Replica::new(it, cx.activity.clone())));
    let mut fetcher = Fetcher {
        broker,
        reply_bytes: reply_bytes as i32,
        is_outdated,
        replicas: replicas.collect(),
        unsettled: BTreeSet::new(),
        uncommitted: VecDeque::new(),
        awaiting_epoch: BTreeMap::new(),
        out_of_range: Vec::new(),
        diverged: Vec::new(),
        cx,
    };
    loop {
        let Err(error) = fetcher.fetch_over_one_connection(&address).await;
        let problem = Arc::<str>::from(format!("cannot fetch from {address}: {error:#}"));
        for replica in fetcher.replicas.values_mut() {
            replica.note_disconnection(problem.clone());
        }
        fetcher.log_problem(None, &problem);
        fetcher.is_outdated.notify_one();
        sleep(RETRY_BACKOFF).await;
    }
}

impl Fetcher {
    async fn fetch_over_one_connection(&mut self, address: &Address) -> anyhow::Result<Infallible> {
        let source = self.cx.source().await?;
        let mut connection = source.connect(address).await?;
        let mut session = FollowerSession::default();
        loop {
            self.truncate_diverged().await?;
            self.resolve_out_of_range(&source).await?;
            if session.is_empty() {
                self.unsettled = self.replicas.keys().copied().collect();
            }
            let (positions, is_any_backlogged) = self.unsettled_positions().await;
            self.ask_for_epochs().await;
            let max_wait = if is_any_backlogged { SHORT_WAIT } else { MAX_WAIT };
            let request = FetchRequest::default()
                .with_max_wait_ms(max_wait.as_millis() as i32)
                .with_min_bytes(1)
                .with_max_bytes(self.reply_bytes);
            let request = session.fill_request(request, &positions, self.reply_bytes);
            if session.is_empty() && request.forgotten_topics_data.is_empty() {
                sleep(max_wait.min(RETRY_BACKOFF)).await;
                continue;
            }

            let sent_at = Instant::now();
            connection.send(&request).await?;
            connection.await_reply(max_wait).await?;
            let reply = connection.receive().await?;
            session.advance(reply.session_id());
            let mut bytes = 0;
            let mut ends = Vec::new();
            for (id, result) in reply.into_partitions() {
                bytes += result.as_ref().map_or(0, |reply| reply.record_bytes());
                let Some(replica) = self.replicas.get_mut(&id) else { continue };
                self.unsettled.insert(id);
                match replica.apply(&self.cx, result).await {
                    Ok(end) => ends.push((id, end)),
                    Err(hindrance) => self.handle(id, hindrance),
                }
            }
            self.pace(ends);
            self.cx.activity.copied_bytes.fetch_add(bytes as u64, Ordering::Relaxed);
            if self.cx.settings.throttle > 0 {
                self.cx.activity.throttle(bytes, self.cx.settings.throttle, sent_at).await;
            }
        }
    }

    /// Where to fetch each unsettled partition from, or `None` to leave it out. Also returns whether
    /// one is left out only until its last batches are replicated.
    async fn unsettled_positions(&mut self) -> (Vec<(PartitionId, Option<FetchPosition>)>, bool) {
        let deadline = Instant::now() + REPLICATION_WAIT;
        let mut positions = Vec::with_capacity(self.unsettled.len());
        let mut is_any_backlogged = false;
        for id in std::mem::take(&mut self.unsettled) {
            let replica = self.replicas.get_mut(&id).expect("only its own partitions are listed");
            let position = replica.position(deadline).await;
            let has_reached_start = replica.follow_log_start();
            is_any_backlogged |= replica.is_backlogged;
            if !has_reached_start || !matches!(position, Ok(Some(_))) {
                self.unsettled.insert(id);
            }
            let position = position.unwrap_or_else(|hindrance| {
                self.handle(id, hindrance);
                None
            });
            positions.push((id, position));
        }
        (positions, is_any_backlogged)
    }

    /// Has the next fetch wait for an earlier reply, so that a mirror runs no faster than its disks
    /// and its followers.
    fn pace(&mut self, ends: Vec<(PartitionId, Offset)>) {
        self.uncommitted.push_back(ends);
        let excess = self.uncommitted.len().saturating_sub(UNCOMMITTED_REPLIES);
        for (id, end) in self.uncommitted.drain(..excess).flatten() {
            self.replicas.get_mut(&id).expect("only its own partitions are listed").earlier_end =
                end;
            self.unsettled.insert(id);
        }
    }

    pub(super) fn handle(&mut self, id: PartitionId, hindrance: Hindrance) {
        let replica = self.replicas.get_mut(&id).expect("only its own partitions are listed");
        match hindrance {
            Hindrance::NeedsEpochAbove(epoch) => {
                replica.delay(RETRY_BACKOFF);
                self.awaiting_epoch.insert(id, epoch);
            }
            Hindrance::OutOfRange => self.out_of_range.push(id),
            Hindrance::Diverged(offset) => self.diverged.push((id, offset)),
            Hindrance::Moved(code) => {
                replica.stop(&format!("the source answers {code}"), RETRY_BACKOFF);
                self.is_outdated.notify_one();
            }
            Hindrance::Stopped(problem, backoff) => {
                replica.stop(&problem, backoff);
                self.log_problem(Some(id), &problem);
            }
        }
    }

    fn log_problem(&self, partition: Option<PartitionId>, problem: &str) {
        if self.cx.activity.problem_log.is_due() {
            let topic = partition.map(|id| &*self.replicas[&id].route.topic);
            let partition = partition.map(|id| id.index);
            tracing::warn!(
                mirror = self.cx.name,
                topic,
                partition,
                problem,
                "a mirror cannot copy"
            );
        }
    }

    /// The new epochs come with a view, which replaces this fetcher.
    async fn ask_for_epochs(&mut self) {
        let awaiting = std::mem::take(&mut self.awaiting_epoch);
        if awaiting.is_empty() {
            return;
        }
        let new_epochs = awaiting.iter().map(|(id, &it)| self.replicas[id].ask_for_epoch(it));
        let update = Update { new_epochs: new_epochs.collect(), ..Update::default() };
        let problem = match self.cx.update(update).await.as_deref() {
            Ok([]) => return,
            Ok([refused, ..]) => refused.message.clone(),
            Err(error) => format!("cannot get a new leader epoch: {error:#}"),
        };
        for id in awaiting.into_keys() {
            self.handle(id, Hindrance::stopped(&problem));
        }
    }
}
