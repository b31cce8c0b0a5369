//! Copies every partition that one other broker leads, over one fetch session.
//!
//! Invariant: a fetch names only offsets that are stored, since the leader counts them as such.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use kafka_protocol::messages::fetch_request::ReplicaState;
use kafka_protocol::messages::fetch_response::PartitionData;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::follower_session::{Place, Session};
use super::throttle::{Throttle, Throttles};
use super::view::Followed;
use super::{Partition, Role, View, read_cleanup_offsets};
use crate::base::env::{Env, Rule};
use crate::base::types::{BrokerId, LeaderEpoch, Offset, PartitionId, TopicId};
use crate::cluster::client::Connection;
use crate::config::Config;
use crate::protocol::batch::Batch;
use crate::protocol::extensions::{ARRIVALS_TAG, PRODUCERS_TAG};
use crate::storage::{Arrivals, CleanupOffsets, LogError};

/// The first that carries the broker epoch is 15 (KIP-903).
pub(super) const FETCH_VERSION: i16 = 15;
const PATIENCE: Duration = Duration::from_secs(5);
const RETRY_AFTER: Duration = Duration::from_millis(100);
const RETRY_BAD_COPY_AFTER: Duration = Duration::from_secs(5);
const RETRY_FULL_AFTER: Duration = Duration::from_secs(1);
/// A fetch that lacks a new partition is dropped, unless its reply begins this soon.
const LAST_CHANCE: Duration = Duration::from_millis(10);

pub(super) struct Fetcher {
    pub(super) env: Env,
    pub(super) config: Arc<Config>,
    pub(super) broker_epoch: u64,
    pub(super) leader: BrokerId,
    pub(super) views: watch::Receiver<Arc<View>>,
    pub(super) throttles: Arc<Throttles>,
    /// Partitions that are left out until the given time.
    pub(super) resting: BTreeMap<PartitionId, Instant>,
}

impl Fetcher {
    pub(super) async fn run(mut self) -> anyhow::Result<()> {
        let mut was_reachable = true;
        loop {
            let leader = self.leader;
            self.views.wait_for(|view| view.following.contains_key(&leader)).await?;
            match self.follow(&mut was_reachable).await {
                Ok(()) => {}
                Err(error) => {
                    if std::mem::take(&mut was_reachable) {
                        tracing::info!(%leader, %error, "cannot fetch from a leader; trying again");
                    }
                    let _ = timeout(RETRY_AFTER, self.views.changed()).await;
                }
            }
        }
    }

    /// Fetches over one connection, until it fails or is better replaced.
    async fn follow(&mut self, is_reachable: &mut bool) -> io::Result<()> {
        let listener = &self.config.cluster.inter_broker_listener;
        let address = self
            .views
            .borrow()
            .image
            .brokers
            .get(&self.leader)
            .and_then(|broker| broker.address(listener));
        let address = address
            .ok_or_else(|| io::Error::other(format!("it has no listener named {listener}")))?;
        let mut connection = Connection::open(&self.env, &address).await?;
        connection.speak_for(&self.views.borrow().image, self.config.node_id);
        let mut session = Session::default();
        let wait = self.config.cluster.replica_fetch_wait;
        loop {
            let view = self.views.borrow_and_update().clone();
            let Some(followed) = view.following.get(&self.leader) else { return Ok(()) };
            let places = self.places(&view, followed).await;
            if places.is_empty() {
                // No request goes out to say that these partitions have left the session.
                session = Session::default();
                let _ = timeout(wait, self.views.changed()).await;
                continue;
            }
            let request = session.request(
                self.blank_request(),
                places,
                self.config.cluster.replica_fetch_bytes,
            );
            connection.send(&request, FETCH_VERSION, PATIENCE).await?;
            tokio::select! {
                biased;
                began = timeout(wait + PATIENCE, connection.readable()) => began?,
                () = self.outdated(followed) => return Ok(()),
            }
            let response = connection.receive::<FetchRequest>(FETCH_VERSION, PATIENCE).await?;
            session.advance(&response)?;
            *is_reachable = true;
            for topic in response.responses {
                for data in topic.partitions {
                    let id =
                        PartitionId { topic: TopicId(topic.topic_id), index: data.partition_index };
                    // The leader holds back a reply that has only errors, so these cause no spin.
                    let Some(partition) = followed.get(&id) else { continue };
                    if data.error_code == 0 {
                        self.copy(partition, data).await;
                    } else if data.error_code == ResponseError::KafkaStorageError.code() {
                        partition.copy_from_set_aside().await;
                    }
                }
            }
        }
    }

    fn blank_request(&self) -> FetchRequest {
        let replica = ReplicaState::default()
            .with_replica_id(self.config.node_id.0.into())
            .with_replica_epoch(self.broker_epoch as i64);
        FetchRequest::default()
            .with_replica_state(replica)
            .with_max_wait_ms(self.config.cluster.replica_fetch_wait.as_millis() as i32)
            .with_min_bytes(1)
            .with_max_bytes(self.config.cluster.replica_response_bytes)
    }

    /// Where to fetch each partition from, once what was copied before is stored.
    async fn places(&mut self, view: &View, followed: &Followed) -> Vec<(PartitionId, Place)> {
        self.resting.retain(|_, until| *until > Instant::now());
        let mut places = Vec::with_capacity(followed.len());
        for (&id, partition) in followed {
            if self.resting.contains_key(&id)
                || self.throttle(partition).is_some_and(|throttle| !throttle.is_open(&view.image))
            {
                continue;
            }
            let (offset, last_epoch) = partition.log.end_and_epoch();
            let stored = partition.log.offsets();
            if stored.fault.is_none()
                && (stored.log_end_offset >= offset
                    || partition.log.await_stored(offset).await.is_ok())
            {
                let last_epoch = last_epoch.filter(|_| Rule::TruncateByEpoch.holds());
                let (leader_epoch, marks) = (partition.epoch, stored.cleanup);
                places.push((id, Place { offset, last_epoch, leader_epoch, marks }));
            }
        }
        places
    }

    fn throttle(&self, partition: &Partition) -> Option<&Throttle> {
        let is_behind = matches!(partition.role, Role::Follower { is_in_sync: false });
        self.throttles.of(partition).filter(|_| is_behind)
    }

    /// Completes when a fetch for `asked` would hold up a partition or an epoch that it lacks.
    async fn outdated(&mut self, asked: &Followed) {
        let is_new = |(id, now): (&PartitionId, &Partition)| {
            asked.get(id).is_none_or(|old| old.epoch != now.epoch)
        };
        let leader = self.leader;
        let has_news = |view: &Arc<View>| {
            view.following
                .get(&leader)
                .is_none_or(|now| !now.ptr_eq(asked) && now.iter().any(is_new))
        };
        let _ = self.views.wait_for(has_news).await;
        sleep(LAST_CHANCE).await;
    }

    async fn copy(&mut self, partition: &Partition, data: PartitionData) {
        if let Some(throttle) = self.throttle(partition) {
            throttle.charge(data.records.as_ref().map_or(0, |records| records.len()));
        }
        let id = partition.log.partition();
        let rest = match partition.copy(data).await {
            Err(LogError::Full | LogError::Unreadable) => RETRY_FULL_AFTER,
            Err(error @ LogError::BadCopy) => {
                tracing::error!(partition = %id, leader = %self.leader, "{error}");
                RETRY_BAD_COPY_AFTER
            }
            // The log may have moved. Leaving the session has the leader repeat what was missed.
            Err(LogError::Closed) => RETRY_AFTER,
            // Every other error ends with the directory.
            _ => return,
        };
        self.resting.insert(id, Instant::now() + rest);
    }
}

impl Partition {
    async fn copy(&self, data: PartitionData) -> Result<(), LogError> {
        let marks = read_cleanup_offsets(data.log_start_offset, &data.unknown_tagged_fields);
        let (end, own) = (self.log.log_end_offset(), self.log.offsets().cleanup);
        if let Some(producers) = data.unknown_tagged_fields.get(&PRODUCERS_TAG) {
            let marks = CleanupOffsets { first_dirty_offset: Offset(0), ..marks };
            return self.log.restart_at(self.epoch, marks, producers).await;
        }
        // It may hold records whose tombstones it will never get. This befalls an old backup, and a
        // replica that was dropped and added again while it was away.
        if marks.tombstone_horizon > end.max(own.tombstone_horizon)
            && Rule::PurgeAfterEveryReplica.holds()
        {
            let marks = CleanupOffsets {
                tombstone_horizon: marks.tombstone_horizon,
                ..CleanupOffsets::default()
            };
            return self.log.restart_at(self.epoch, marks, &[]).await;
        }
        if let Some(epoch) = LeaderEpoch::from_wire(data.diverging_epoch.epoch) {
            // Our high watermark lags the leader's, so cutting there could drop acknowledged
            // records. Cut where the two logs diverge (KIP-101, KIP-279).
            let cut =
                self.log.end_of_epoch(epoch).1.min(Offset(data.diverging_epoch.end_offset.max(0)));
            if cut < self.log.offsets().high_watermark {
                let (partition, end) = (self.log.partition(), cut.0);
                let saved = self.log.save_before_truncation(self.epoch, cut).await?;
                tracing::warn!(%partition, end, saved_as = %saved.display(), "the new leader lacks committed records, so this replica drops them too");
            }
            return self.log.truncate(self.epoch, cut).await;
        }
        let batches =
            Batch::from_fetch(data.records.unwrap_or_default()).map_err(|_| LogError::BadCopy)?;
        // Even with no room for records, follow the marks: that is what makes room.
        let are_markers = batches.iter().all(|batch| batch.header.is_control());
        let room = if batches.is_empty() { Ok(()) } else { self.check_room(are_markers) };
        if room.is_ok() {
            let arrivals = data.unknown_tagged_fields.get(&ARRIVALS_TAG);
            let arrivals = arrivals.map(|bytes| Arrivals::decode(bytes)).unwrap_or_default();
            self.log.append_copies(batches, &arrivals, self.epoch, self.sync_policy())?;
        }
        self.log.limit_high_watermark(self.epoch, Some(Offset(data.high_watermark)));
        self.set_cleanup_target(marks);
        room
    }
}
