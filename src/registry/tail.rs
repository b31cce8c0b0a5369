//! Keeps this broker's catalog up to date with the committed records of `_schemas`.
//!
//! Invariant: [`Registry::sync`] returns a catalog with every record that the leader had committed when
//! it was called. Calls that wait at the same time share one fetch.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use kafka_protocol::messages::create_topics_request::CreatableTopic;
use metrics::Gauge;
use parking_lot::RwLock;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::Registry;
use super::catalog::Catalog;
use super::record::Record;
use crate::base::internal_topics::SCHEMAS_TOPIC;
use crate::base::metrics::Metrics;
use crate::base::types::{LeaderEpoch, Offset};
use crate::cluster::metadata::Image;
use crate::partition::{Isolation, OffsetQuery, Partition, PartitionError};
use crate::protocol::batch::Batch;
use crate::protocol::extensions::PrivateApi;
use crate::protocol::registry::{Call, Request, TailReply, TailRequest};

const READ_BYTES: usize = 1 << 20;
const CALL_TIMEOUT: Duration = Duration::from_secs(2);
pub(super) const RETRY_AFTER: Duration = Duration::from_millis(50);
/// For this long a catalog may go on serving a schema by its id, after another broker has deleted it.
const MAX_AGE: Duration = Duration::from_secs(1);

pub(super) struct Tail {
    /// The latest catalog that was complete, and when that was.
    published: RwLock<Option<(Arc<Catalog>, Instant)>>,
    /// How many fetches have begun.
    rounds: AtomicU64,
    progress: Mutex<Progress>,
    versions: Gauge,
    bytes: Gauge,
}

/// A caller that gives up leaves this for the next one, so a long load is never started twice.
#[derive(Default)]
struct Progress {
    catalog: Arc<Catalog>,
    position: TailRequest,
    /// The last round that reached the end of the log.
    completed_round: u64,
}

impl Tail {
    pub(super) fn new(metrics: &Metrics) -> Self {
        Self {
            published: RwLock::default(),
            rounds: AtomicU64::new(0),
            progress: Mutex::default(),
            versions: metrics.gauge(
                "klamm_registry_versions",
                "Versions of schemas that this broker has in memory.",
                &[],
            ),
            bytes: metrics.gauge("klamm_registry_bytes", "The size of those versions.", &[]),
        }
    }

    pub(super) fn latest(&self) -> Option<Arc<Catalog>> {
        Some(self.published.read().as_ref()?.0.clone())
    }

    /// The latest catalog, unless it is older than [`MAX_AGE`].
    pub(super) fn recent(&self) -> Option<Arc<Catalog>> {
        let published = self.published.read();
        let (catalog, at) = published.as_ref()?;
        (at.elapsed() < MAX_AGE).then(|| catalog.clone())
    }

    /// Makes the latest catalog count as recent. Returns whether it had stopped being so, in which
    /// case the caller is the one to bring it up to date.
    pub(super) fn claim_refresh(&self) -> bool {
        let mut published = self.published.write();
        let outdated = published.as_mut().filter(|(_, at)| at.elapsed() >= MAX_AGE);
        outdated.map(|(_, at)| *at = Instant::now()).is_some()
    }
}

impl Registry {
    /// This waits for as long as the leader does not answer.
    pub(super) async fn sync(&self) -> Arc<Catalog> {
        let tail = &self.tail;
        let earlier_round = tail.rounds.load(Ordering::SeqCst);
        loop {
            let mut progress = tail.progress.lock().await;
            if progress.completed_round > earlier_round {
                return progress.catalog.clone();
            }
            let round = tail.rounds.fetch_add(1, Ordering::SeqCst) + 1;
            if self.catch_up(&mut progress).await.is_some() {
                progress.completed_round = round;
                tail.versions.set(progress.catalog.version_count() as f64);
                tail.bytes.set(progress.catalog.bytes() as f64);
                *tail.published.write() = Some((progress.catalog.clone(), Instant::now()));
                return progress.catalog.clone();
            }
            // The lock stays held, so that the waiting callers do not all try in turn.
            sleep(RETRY_AFTER).await;
        }
    }

    /// `None` if the leader does not answer.
    async fn catch_up(&self, progress: &mut Progress) -> Option<()> {
        let image = self.partitions.view().image.clone();
        let topic_id = image.topic(SCHEMAS_TOPIC).map(|topic| topic.id.0.as_bytes().to_vec());
        let start =
            TailRequest { topic_id: topic_id.unwrap_or_default(), ..TailRequest::default() };
        if progress.position.topic_id != start.topic_id {
            (progress.catalog, progress.position) = (Arc::default(), start.clone());
        }
        let mut end = if start.topic_id.is_empty() { 0 } else { i64::MAX };
        while progress.position.next_offset < end {
            let reply = self.fetch(&image, &progress.position).await.filter(|it| it.is_served)?;
            end = end.min(reply.high_watermark);
            let batches = Batch::from_fetch(reply.batches).ok()?;
            if reply.has_diverged {
                (progress.catalog, progress.position) = (Arc::default(), start.clone());
                continue;
            }
            let Some(last) = batches.last().map(|batch| batch.header) else { break };
            let catalog = Catalog::clone(&progress.catalog);
            progress.catalog = self.env.side_job(move || Arc::new(replay(catalog, &batches))).await;
            progress.position.next_offset = last.last_offset().next().0;
            progress.position.tombstone_horizon = reply.tombstone_horizon;
            progress.position.last_epoch = Some(last.leader_epoch().0);
        }
        Some(())
    }

    /// Like [`Self::sync`], but it first makes sure of who leads. A leader that is cut off from the
    /// cluster does not know that it is deposed, and lacks the newest schemas.
    pub(super) async fn sync_for_certain(&self) -> Arc<Catalog> {
        while self.create_topics(Vec::new()).await.is_none() {
            sleep(RETRY_AFTER).await;
        }
        self.sync().await
    }

    /// Returns once this broker's view has all that the controller had when it answered, so it is of use
    /// without any topics too. `None` if no controller answers.
    pub(super) async fn create_topics(&self, topics: Vec<CreatableTopic>) -> Option<()> {
        let created = self.controller_client.create_topics(None, topics, CALL_TIMEOUT).await;
        let (_, version) = created.ok()?;
        self.partitions.view_at(version).await.map(drop)
    }

    async fn fetch(&self, image: &Image, position: &TailRequest) -> Option<TailReply> {
        let leader = image.topic(SCHEMAS_TOPIC)?.partition(0)?.leader?;
        if leader == self.config.node_id {
            return Some(self.serve_tail(position).await);
        }
        let call = Call { request: Some(Request::Tail(position.clone())), sender: None };
        let call = (PrivateApi::Registry, &call);
        self.broker_client.call_private(image, leader, call, CALL_TIMEOUT).await.ok()
    }

    /// The leader's side.
    pub(crate) async fn serve_tail(&self, request: &TailRequest) -> TailReply {
        let view = self.partitions.view();
        let topic =
            view.image.topic(SCHEMAS_TOPIC).filter(|it| it.id.0.as_bytes()[..] == request.topic_id);
        let Some(Ok(partition)) = topic.map(|topic| view.partition(topic, 0)) else {
            return TailReply::default();
        };
        read_committed(partition, request).await.unwrap_or_default()
    }
}

async fn read_committed(
    partition: &Partition,
    request: &TailRequest,
) -> Result<TailReply, PartitionError> {
    // This fails while a new leader's high watermark may be behind that of the last one.
    let latest = partition.find_offset(OffsetQuery::Latest, Isolation::ReadUncommitted).await?;
    let high_watermark = latest.ok_or(PartitionError::OffsetNotAvailable)?.offset;
    let next = Offset(request.next_offset);
    let from = next.max(partition.log_start_offset());
    let batches = if from < high_watermark {
        partition.read(from, READ_BYTES).await?.batches
    } else {
        Vec::new()
    };

    let tombstone_horizon = partition.tombstone_horizon().0;
    let mut has_diverged = false;
    if let Some(epoch) = request.last_epoch.map(LeaderEpoch) {
        // The caller may have heard from a later leader than this one.
        let (found, end) = partition.end_of_epoch(epoch).ok_or(PartitionError::NotLeader)?;
        let is_truncated = found != epoch || end < next;
        let may_miss_tombstones = tombstone_horizon > next.0.max(request.tombstone_horizon);
        has_diverged = is_truncated || may_miss_tombstones;
    }
    let parts = batches.iter().flat_map(|batch| [&batch.header.0[..], &batch.body]);
    let batches = Vec::from_iter(parts).concat().into();
    Ok(TailReply {
        is_served: true,
        has_diverged,
        batches,
        high_watermark: high_watermark.0,
        tombstone_horizon,
    })
}

/// Anyone with Write on the topic can put anything into it, so a bad record is skipped.
fn replay(mut catalog: Catalog, batches: &[Batch]) -> Catalog {
    let mut skipped = None;
    for batch in batches.iter().filter(|batch| !batch.header.is_control()) {
        let _checked_when_appended = batch.for_each_record(|record| {
            match Record::decode(record.key.unwrap_or_default(), record.value) {
                Ok(Some(record)) => catalog.apply(record),
                Ok(None) => {}
                Err(error) => skipped = Some((batch.offset_of(&record), error)),
            }
            Ok(())
        });
    }
    if let Some((offset, error)) = skipped {
        let reason = format!("{:.200}", error.to_string());
        tracing::warn!(
            offset = offset.0,
            reason,
            "skipping records of _schemas that are not understood"
        );
    }
    catalog
}
