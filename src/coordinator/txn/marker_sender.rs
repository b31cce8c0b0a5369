//! Sends the markers of each decided transaction to the leaders of its partitions, and retries
//! until all of them are committed. Kafka's counterpart is `TransactionMarkerChannelManager`.
//!
//! One task runs for each partition of `__transaction_state` that this broker leads. It polls that
//! partition's state machine for decisions. The poll also keeps the state machine loaded, so that
//! transactions time out even if no client calls.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use kafka_protocol::ResponseError as Code;
use tokio::time::{Instant, sleep};

use super::decisions::Decision;
use super::marker_writer::{self, MarkerTarget, MarkerWriter};
use super::{Transactions, TxnError};
use crate::base::env::Tasks;
use crate::base::internal_topics::TRANSACTIONS_TOPIC;
use crate::base::types::BrokerId;
use crate::cluster::client::BrokerClient;
use crate::cluster::metadata::Image;
use crate::coordinator::runtime::Coordinator;
use crate::partition::PartitionError;
use crate::storage::{LogError, SequenceError};

const WRITE_TXN_MARKERS_VERSION: i16 = 1;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const MIN_RELOAD_BACKOFF: Duration = Duration::from_millis(100);
/// While the log accepts no records, a state machine stops at its first transaction timeout. The
/// backoff keeps this task from reloading it in a tight loop.
const MAX_RELOAD_BACKOFF: Duration = Duration::from_secs(3);
const WARN_AFTER: Duration = Duration::from_secs(60);
const MIN_RETRY_BACKOFF: Duration = Duration::from_millis(10);
const MAX_RETRY_BACKOFF: Duration = Duration::from_millis(500);

pub(crate) struct MarkerSender {
    pub(crate) node: BrokerId,
    pub(crate) transactions: Arc<Coordinator<Transactions>>,
    pub(crate) writer: MarkerWriter,
    /// The marker sender has connections of its own. Calls made on behalf of producers wait for
    /// markers, so in a shared pool they could occupy every connection that the markers need.
    pub(crate) broker_client: BrokerClient,
}

impl MarkerSender {
    /// Starts a task for each partition of `__transaction_state`, when this broker first leads it.
    pub(crate) fn start(self, tasks: &Tasks) {
        let sender = Arc::new(self);
        let spawner = tasks.clone();
        tasks.spawn("the marker senders' dispatcher", async move {
            let mut version = 0;
            let mut started = BTreeSet::new();
            while let Some(view) = sender.writer.partitions.view_at(version).await {
                version = view.image.version + 1;
                for index in sender.transactions.led_partitions() {
                    if started.insert(index) {
                        spawner.spawn("a marker sender", sender.clone().run(index));
                    }
                }
            }
            Ok(())
        });
    }

    /// Serves partition `index` whenever this broker leads it.
    async fn run(self: Arc<Self>, index: i32) -> anyhow::Result<()> {
        let mut version = 0;
        let mut backoff = MIN_RELOAD_BACKOFF;
        while let Some(view) = self.writer.partitions.view_at(version).await {
            let leads = view.leader_by_name(TRANSACTIONS_TOPIC, index, None).is_ok();
            // A leader tries again after its backoff. Any other broker waits for new metadata.
            version = if leads { view.image.version } else { view.image.version + 1 };
            drop(view);
            if leads {
                let began = Instant::now();
                let _stopped = self.serve(index).await;
                if began.elapsed() > MAX_RELOAD_BACKOFF {
                    backoff = MIN_RELOAD_BACKOFF;
                }
                sleep(backoff).await;
                backoff = (backoff * 2).min(MAX_RELOAD_BACKOFF);
            }
        }
        Ok(())
    }

    /// Delivers decisions until the state machine is dropped. Unfinished deliveries are dropped
    /// too: the next state machine finds their decisions in the log, and queues them again.
    async fn serve(&self, index: i32) -> Result<(), TxnError> {
        let mut deliveries = FuturesUnordered::new();
        loop {
            let poll = async {
                self.transactions.submit(index, Transactions::poll_decisions).await.result().await
            };
            let mut poll = std::pin::pin!(poll);
            let decisions = loop {
                tokio::select! {
                    biased;
                    decisions = &mut poll => break decisions?,
                    Some(()) = deliveries.next() => {}
                }
            };
            deliveries.extend(decisions.into_iter().map(|it| self.deliver(index, it)));
        }
    }

    /// Writes all markers of one decision, and then reports that to the state machine.
    async fn deliver(&self, index: i32, decision: Decision) {
        let targets = decision.partitions.iter().flat_map(|(topic, indexes)| {
            indexes.iter().map(|&index| MarkerTarget {
                topic: topic.clone(),
                index,
                leader_epoch: None,
            })
        });
        let mut remaining: Vec<_> = targets.collect();
        let mut backoff = MIN_RETRY_BACKOFF;
        let mut warn_at = Some(Instant::now() + WARN_AFTER);
        loop {
            remaining = self.try_once(&decision, remaining).await;
            let Some(MarkerTarget { topic, index: partition, .. }) = remaining.first() else {
                break;
            };
            if warn_at.take_if(|at| *at <= Instant::now()).is_some() {
                let id = &*decision.id;
                let topic = &**topic;
                tracing::warn!(
                    ?id,
                    topic,
                    partition,
                    "a partition does not take a transaction's marker"
                );
            }
            sleep(backoff).await;
            backoff = (backoff * 2).min(MAX_RETRY_BACKOFF);
        }
        let Decision { id, position, .. } = decision;
        self.transactions
            .ask(index, move |machine, step| machine.complete(step, &id, position))
            .await;
    }

    /// Asks each leader once. Returns the partitions that still lack the marker, sorted by topic. A
    /// deleted topic needs no marker.
    async fn try_once(&self, decision: &Decision, targets: Vec<MarkerTarget>) -> Vec<MarkerTarget> {
        let image = self.writer.partitions.view().image.clone();
        let mut by_leader: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for target in targets {
            if let Some(state) =
                image.topic(&target.topic).and_then(|it| it.partition(target.index))
            {
                let leader_epoch = Some(state.leader_epoch);
                by_leader
                    .entry(state.leader)
                    .or_default()
                    .push(MarkerTarget { leader_epoch, ..target });
            }
        }
        let attempts = by_leader.into_iter().map(async |(leader, targets)| match leader {
            Some(leader) if leader == self.node => self.write_locally(decision, targets).await,
            Some(leader) => tokio::select! {
                biased;
                remaining = self.write_remotely(&image, leader, decision, &targets) => remaining,
                () = self.until_leader_changes(&image, &targets[0]) => targets,
            },
            None => targets,
        });
        let mut remaining: Vec<_> = join_all(attempts).await.into_iter().flatten().collect();
        remaining.sort_by(|one, other| one.topic.cmp(&other.topic));
        remaining
    }

    /// Returns when `target` has a new leader epoch, so that a call to a dead leader need not time
    /// out.
    async fn until_leader_changes(&self, image: &Image, target: &MarkerTarget) {
        let mut version = image.version;
        while let Some(view) = self.writer.partitions.view_at(version + 1).await {
            let state = view.image.topic(&target.topic).and_then(|it| it.partition(target.index));
            if state.map(|state| state.leader_epoch) != target.leader_epoch {
                return;
            }
            version = view.image.version;
        }
    }

    /// Writes the marker to partitions that this broker leads, and returns those that failed. A
    /// stale producer epoch counts as done: a partition that has seen a later epoch has no open
    /// transaction from this one.
    async fn write_locally(
        &self,
        decision: &Decision,
        targets: Vec<MarkerTarget>,
    ) -> Vec<MarkerTarget> {
        let mut writes = Vec::new();
        for target in &targets {
            writes.push(self.writer.write(target, decision.marker, Some(decision.position)).await);
        }
        let mut remaining = Vec::new();
        for (target, write) in targets.into_iter().zip(writes) {
            match write.await {
                Ok(())
                | Err(PartitionError::Log(LogError::Sequence(SequenceError::StaleEpoch {
                    ..
                }))) => {}
                Err(_) => remaining.push(target),
            }
        }
        remaining
    }

    /// Like [`Self::write_locally`], by a WriteTxnMarkers request to another broker.
    async fn write_remotely(
        &self,
        image: &Image,
        leader: BrokerId,
        decision: &Decision,
        targets: &[MarkerTarget],
    ) -> Vec<MarkerTarget> {
        let request = marker_writer::request(decision.marker, decision.position, targets);
        let response = self
            .broker_client
            .call(image, leader, (&request, WRITE_TXN_MARKERS_VERSION), REQUEST_TIMEOUT)
            .await;
        let markers = response.unwrap_or_default().markers;
        let final_codes = [0, Code::InvalidProducerEpoch.code()];
        let mut done = BTreeSet::new();
        for topic in markers.iter().flat_map(|marker| &marker.topics) {
            let answers = topic.partitions.iter().filter(|it| final_codes.contains(&it.error_code));
            done.extend(answers.map(|answer| (topic.name.as_str(), answer.partition_index)));
        }
        targets.iter().filter(|it| !done.contains(&(&it.topic, it.index))).cloned().collect()
    }
}
