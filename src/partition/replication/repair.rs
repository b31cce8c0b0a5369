//! Replaces batches that are corrupt on this broker with copies from other replicas. A leader does
//! this as well as a follower.
//!
//! The storage layer notices the corruption, and decides whether a copy may stand in for a batch.
//! This module finds the copies, and reports when there are none.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::FetchTopic;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::client::{ReplicaFetchClient, partition_request};
use super::display_range;
use crate::base::types::{BrokerId, Offset, PartitionId};
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::BrokerState;
use crate::partition::view::Views;
use crate::protocol::extensions::REPAIR_TAG;
use crate::storage::{Damage, Log, LogDir, LogError, RepairBatches};

const FETCH_BYTES: i32 = 4 << 20;
const STALL_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY_BACKOFF: Duration = Duration::from_secs(1);
/// With this many reports remembered, all are forgotten. That only repeats them.
const MAX_REMEMBERED_REPORTS: usize = 10_000;

/// Repairs the logs of one data directory.
pub(in crate::partition) struct ReplicaRepairer {
    client: ReplicaFetchClient,
    own_id: BrokerId,
    views: Views,
    controller_client: Arc<ControllerClient>,
    /// What has been reported, so that retries do not repeat it.
    reports: Mutex<BTreeSet<(PartitionId, FailureReport)>>,
}

/// A corrupt range that could not be repaired.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FailureReport {
    start: Offset,
    /// The records were committed, and every other replica has answered without giving them.
    is_lost: bool,
}

impl ReplicaRepairer {
    pub(in crate::partition) fn new(
        client: ReplicaFetchClient,
        own_id: BrokerId,
        views: Views,
        controller_client: Arc<ControllerClient>,
    ) -> Self {
        Self { client, own_id, views, controller_client, reports: Mutex::default() }
    }

    /// Runs until the directory goes offline.
    pub(in crate::partition) async fn run(self, dir: Arc<LogDir>) -> anyhow::Result<()> {
        let _offline = dir.serve_corrupt_logs(|log| self.repair_next_range(log)).await;
        Ok(())
    }

    /// Tries to repair the log's next corrupt range. Returns whether to come back to this log.
    async fn repair_next_range(&self, log: Log) -> Result<bool, LogError> {
        let id = log.partition();
        let image = self.views.borrow().image.clone();
        let Some(corrupt) = log.find_corrupt_range().await? else { return Ok(false) };
        let Some(state) = image.partition(id) else { return Ok(false) };
        let topic = &*image.topics[&id.topic].name;

        // Ask the replicas in the ISR first.
        let mut peers: Vec<_> =
            state.replicas.iter().copied().filter(|&replica| replica != self.own_id).collect();
        peers.sort_by_key(|peer| !state.isr.contains(peer));
        let mut answers = 0;
        let mut is_missing_in_isr = false;
        for &peer in &peers {
            if image.brokers.get(&peer).is_none_or(|broker| broker.status == BrokerState::Fenced) {
                continue;
            }
            let Ok(answer) = self.fetch_copy(peer, id, corrupt.start).await else { continue };
            answers += 1;
            let Some(copy) = answer else { continue };
            is_missing_in_isr |= copy.batches.is_empty() && state.isr.contains(&peer);
            let repaired_end = log.repair(corrupt.start, copy).await?;
            if repaired_end > corrupt.start {
                tracing::warn!(
                    topic,
                    partition = id.index,
                    offsets = display_range(corrupt.start..repaired_end),
                    from = %peer,
                    "damaged records are replaced from another replica"
                );
                return Ok(true);
            }
        }

        let is_committed = corrupt.start < log.offsets().high_watermark;
        let is_lost = is_committed && answers == peers.len();
        let is_new = self.is_new_report(id, FailureReport { start: corrupt.start, is_lost });
        if is_new {
            tracing::error!(
                topic,
                partition = id.index,
                offsets = display_range(corrupt.clone()),
                "records are damaged, and no other replica gives them; see `klamm storage repair --help`"
            );
            if is_lost {
                self.controller_client.report_losses([id]);
            }
        }
        // The batch became corrupt on the leader before its followers had copied it. They can never
        // fetch past it, and a leader cannot take back an append, so the partition is stuck.
        // Marking the directory as damaged makes this broker start again without it, and give up
        // the lead.
        if is_missing_in_isr && !is_committed && state.leader == Some(self.own_id) {
            let cause = format!("{} at offset {}", image.partition_name(id), corrupt.start);
            log.dir().note_damage(Damage::Logs(cause));
        }
        if !is_new {
            sleep(RETRY_BACKOFF).await;
        }
        // Without other replicas, only go on to report the log's further corrupt ranges.
        Ok(is_new || !peers.is_empty())
    }

    /// Remembers `report`, and says whether it is new.
    fn is_new_report(&self, id: PartitionId, report: FailureReport) -> bool {
        let mut reports = self.reports.lock();
        if reports.len() >= MAX_REMEMBERED_REPORTS {
            reports.clear();
        }
        reports.insert((id, report))
    }

    /// Fetches the batches at `from` from another replica. `None` means that the replica cannot
    /// read its own copy either. An error means that a later try may succeed.
    async fn fetch_copy(
        &self,
        peer: BrokerId,
        id: PartitionId,
        from: Offset,
    ) -> io::Result<Option<RepairBatches>> {
        let partitions = vec![partition_request(id.index, from, FETCH_BYTES)];
        let topic = FetchTopic::default().with_topic_id(id.topic.0).with_partitions(partitions);
        let request = self
            .client
            .empty_request(None)
            .with_topics(vec![topic])
            .with_unknown_tagged_field(REPAIR_TAG, Bytes::new());

        let image = self.views.borrow().image.clone();
        let mut connection = self.client.connect(&image, peer, STALL_TIMEOUT).await?;
        connection.send(&request).await?;
        let mut reply = match connection.receive().await?.into_partitions().next() {
            Some((_, Ok(reply))) => reply,
            Some((_, Err(ResponseError::KafkaStorageError))) => return Ok(None),
            _ => return Err(io::Error::other("the replica cannot answer now")),
        };
        Ok(Some(RepairBatches {
            batches: reply.take_batches().map_err(io::Error::other)?,
            cleanup_offsets: reply.cleanup_offsets(),
            high_watermark: reply.high_watermark(),
        }))
    }
}
