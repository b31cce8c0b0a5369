//! Fetches from other replicas the batches that are damaged here, whatever this broker's role. A
//! follower also takes from its own old copy the batches that are damaged on its leader.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic, ReplicaState};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::sleep;

use super::follower::FETCH_VERSION;
use super::{Partition, View, read_cleanup_offsets};
use crate::base::env::Env;
use crate::base::types::{Address, Offset, PartitionId};
use crate::cluster::client::Connection;
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::BrokerState;
use crate::config::Config;
use crate::protocol::batch::Batch;
use crate::protocol::extensions::REPAIR_TAG;
use crate::storage::{Arrivals, Log, LogDir, LogError, RepairBatches};

const FETCH_BYTES: i32 = 4 << 20;
const PATIENCE: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const MOST_REMEMBERED_REPORTS: usize = 10_000;

pub(super) struct ReplicaRepairer {
    env: Env,
    config: Arc<Config>,
    views: watch::Receiver<Arc<View>>,
    controller_client: Arc<ControllerClient>,
    /// The damage that could not be mended and has been reported, and whether as a loss.
    reported: Mutex<BTreeMap<PartitionId, (Offset, bool)>>,
}

impl ReplicaRepairer {
    pub(super) fn new(
        env: Env,
        config: Arc<Config>,
        views: watch::Receiver<Arc<View>>,
        controller_client: Arc<ControllerClient>,
    ) -> Self {
        Self { env, config, views, controller_client, reported: Mutex::default() }
    }

    pub(super) async fn run(self, dir: Arc<LogDir>) -> anyhow::Result<()> {
        let _offline = dir.serve_corrupt_logs(|log| self.treat(log)).await;
        Ok(())
    }

    /// Returns whether to come back to this log.
    async fn treat(&self, log: Log) -> Result<bool, LogError> {
        let (id, image) = (log.partition(), self.views.borrow().image.clone());
        let (Some(state), Some(wound)) = (image.partition(id), log.find_corrupt_range().await?)
        else {
            return Ok(false);
        };
        let (topic, own) = (&*image.topics[&id.topic].name, self.config.node_id);
        let mut others: Vec<_> = state.replicas.iter().filter(|&&it| it != own).collect();
        others.sort_by_key(|other| !state.isr.contains(other));
        let mut is_lacked = false;
        let mut answers = 0;
        let registered = others.iter().filter_map(|other| image.brokers.get(other));
        for broker in registered.filter(|broker| broker.status != BrokerState::Fenced) {
            let Some(address) = broker.address(&self.config.cluster.inter_broker_listener) else {
                continue;
            };
            let Ok(answer) = self.fetch(&address, id, wound.start).await else { continue };
            answers += 1;
            let Some(spare) = answer else { continue };
            is_lacked |= spare.batches.is_empty() && state.isr.contains(&broker.id);
            let end = log.repair(wound.start, spare).await?;
            if end > wound.start {
                tracing::warn!(
                    topic,
                    partition = id.index,
                    offsets = show(wound.start..end),
                    from = %broker.id,
                    "damaged records are replaced from another replica"
                );
                return Ok(true);
            }
        }
        let is_lost = answers == others.len() && wound.start < log.offsets().high_watermark;
        if self.is_news(id, wound.start, is_lost) {
            tracing::error!(
                topic,
                partition = id.index,
                offsets = show(wound.clone()),
                "records are damaged, and no other replica gives them; see `klamm storage repair --help`"
            );
            if is_lost {
                self.controller_client.report_losses([id]);
            }
        }
        // Followers could never get past it, and a leader cannot take back what it has appended.
        if is_lacked && state.leader == Some(own) && wound.start >= log.offsets().high_watermark {
            log.dir().note_damage(format!("{topic}-{} at offset {}", id.index, wound.start));
        }
        sleep(RETRY_AFTER).await;
        Ok(!others.is_empty())
    }

    fn is_news(&self, id: PartitionId, offset: Offset, is_lost: bool) -> bool {
        let mut reported = self.reported.lock();
        if reported.len() >= MOST_REMEMBERED_REPORTS {
            reported.clear();
        }
        reported.insert(id, (offset, is_lost)) != Some((offset, is_lost))
    }

    /// `None` if that replica cannot read its own copy. An error may pass.
    async fn fetch(
        &self,
        at: &Address,
        id: PartitionId,
        from: Offset,
    ) -> io::Result<Option<RepairBatches>> {
        let partition = FetchPartition::default()
            .with_partition(id.index)
            .with_fetch_offset(from.0)
            .with_partition_max_bytes(FETCH_BYTES);
        let topic =
            FetchTopic::default().with_topic_id(id.topic.0).with_partitions(vec![partition]);
        let request = FetchRequest::default()
            .with_replica_state(
                ReplicaState::default().with_replica_id(self.config.node_id.0.into()),
            )
            .with_topics(vec![topic])
            .with_unknown_tagged_field(REPAIR_TAG, Bytes::new());
        let mut connection = Connection::open(&self.env, at).await?;
        connection.speak_for(&self.views.borrow().image, self.config.node_id);
        connection.send(&request, FETCH_VERSION, PATIENCE).await?;
        let reply = connection.receive::<FetchRequest>(FETCH_VERSION, PATIENCE).await?;
        let mut found = reply.responses.into_iter().flat_map(|topic| topic.partitions);
        let data = match found.next() {
            Some(data) if data.error_code == 0 => data,
            Some(data) if data.error_code == ResponseError::KafkaStorageError.code() => {
                return Ok(None);
            }
            _ => return Err(io::Error::other("the replica cannot answer now")),
        };
        let batches = Batch::from_fetch(data.records.unwrap_or_default());
        Ok(Some(RepairBatches {
            batches: batches.map_err(io::Error::other)?,
            marks: read_cleanup_offsets(data.log_start_offset, &data.unknown_tagged_fields),
            committed: Offset(data.high_watermark),
        }))
    }
}

impl Partition {
    /// For a follower whose leader cannot read the next batches.
    pub(super) async fn copy_from_set_aside(&self) {
        let (partition, start) = (self.log.partition(), self.log.log_end_offset());
        let copied = async {
            let batches = self.log.read_set_aside().await?;
            self.check_room(false)?;
            self.log.append_copies(batches, &Arrivals::default(), self.epoch, self.sync_policy())
        };
        // After a failure, the leader's next answer brings another try.
        if let Ok(end) = copied.await
            && end > start
        {
            tracing::warn!(
                %partition,
                offsets = show(start..end),
                "the leader cannot read these records, so they are taken from the copy that was set aside"
            );
        }
    }
}

fn show(offsets: Range<Offset>) -> String {
    format!("{}-{}", offsets.start, offsets.end.0 - 1)
}
