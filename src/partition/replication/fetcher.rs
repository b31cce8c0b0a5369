//! The replica fetcher: copies every partition that one other broker leads, over one connection and
//! one fetch session.
//!
//! Invariant: a fetch offset is sent only once everything before it is stored, since the leader
//! raises the high watermark on the strength of it.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::FetchRequest;
use tokio::time::{Instant, sleep, timeout};

use super::apply;
use super::client::{FetchReply, PartitionReply, ReplicaFetchClient};
use super::session::{FetchPosition, FollowerSession};
use crate::base::env::when_testing_without;
use crate::base::types::{BrokerId, PartitionId};
use crate::cluster::metadata::Image;
use crate::config::Config;
use crate::partition::replica::{Partition, Role};
use crate::partition::throttle::{Throttle, Throttles};
use crate::partition::view::{FollowedPartitions, View, Views};
use crate::storage::LogError;

/// The connection is given up if the leader moves no byte for this long, beyond a fetch's own wait.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY_BACKOFF: Duration = Duration::from_millis(100);
/// For a partition whose fetched batches were corrupt, or did not continue its log.
const BAD_COPY_BACKOFF: Duration = Duration::from_secs(5);
/// For a partition whose disk is full, or whose own log could not be read.
const DISK_BACKOFF: Duration = Duration::from_secs(1);
/// When a new partition is to be followed, the fetch in flight gets this long for its reply to
/// begin. After that the connection is replaced, so that the new partition need not wait.
const OUTDATED_FETCH_GRACE: Duration = Duration::from_millis(10);

pub(in crate::partition) struct ReplicaFetcher {
    client: ReplicaFetchClient,
    config: Arc<Config>,
    broker_epoch: u64,
    leader: BrokerId,
    views: Views,
    throttles: Arc<Throttles>,
    /// Partitions that have had an error, and are left out of fetches until the given time.
    delayed_until: BTreeMap<PartitionId, Instant>,
    /// The partitions whose position may differ from what the leader's session holds: those of the
    /// last reply, and those that are left out or throttled. The next request looks at no others.
    unsettled: BTreeSet<PartitionId>,
    /// A failure has been logged, and no fetch has succeeded since.
    has_logged_failure: bool,
}

impl ReplicaFetcher {
    pub(in crate::partition) fn new(
        client: ReplicaFetchClient,
        config: Arc<Config>,
        broker_epoch: u64,
        leader: BrokerId,
        views: Views,
        throttles: Arc<Throttles>,
    ) -> Self {
        Self {
            client,
            config,
            broker_epoch,
            leader,
            views,
            throttles,
            delayed_until: BTreeMap::new(),
            unsettled: BTreeSet::new(),
            has_logged_failure: false,
        }
    }

    /// Runs until the broker stops. It idles while the leader has no partition that this broker
    /// follows.
    pub(in crate::partition) async fn run(mut self) -> anyhow::Result<()> {
        let leader = self.leader;
        loop {
            self.views.wait_for(|view| view.followed_by_leader.contains_key(&leader)).await?;
            if let Err(error) = self.fetch_over_one_connection().await {
                if !self.has_logged_failure {
                    self.has_logged_failure = true;
                    tracing::info!(%leader, %error, "cannot fetch from a leader; trying again");
                }
                let _ = timeout(RETRY_BACKOFF, self.views.changed()).await;
            }
        }
    }

    /// Returns without an error when there is nothing left to follow, or when a new connection is
    /// quicker than waiting for the fetch in flight.
    async fn fetch_over_one_connection(&mut self) -> io::Result<()> {
        let image = self.views.borrow().image.clone();
        let mut connection = self.client.connect(&image, self.leader, STALL_TIMEOUT).await?;
        drop(image);
        let mut session = FollowerSession::default();
        let mut last_followed = FollowedPartitions::new();
        let max_wait = self.config.cluster.replica_fetch_wait;
        let partition_max_bytes = self.config.cluster.replica_fetch_bytes;
        loop {
            let view = self.views.borrow_and_update().clone();
            let Some(followed) = view.followed_by_leader.get(&self.leader) else { return Ok(()) };
            if session.is_empty() || !followed.ptr_eq(&last_followed) {
                self.unsettled = followed.keys().copied().chain(session.partitions()).collect();
                last_followed = followed.clone();
            }
            let positions = self.unsettled_positions(&view.image, followed).await;
            let request = session.fill_request(self.request(), &positions, partition_max_bytes);
            if session.is_empty() {
                // No request tells the leader that these partitions have left the session, so the
                // next request must open a new one.
                session = FollowerSession::default();
                let _ = timeout(max_wait, self.views.changed()).await;
                continue;
            }
            connection.send(&request).await?;
            tokio::select! {
                biased;
                began = connection.await_reply(max_wait) => began?,
                () = self.until_outdated(followed) => return Ok(()),
            }
            let reply = connection.receive().await?;
            session.advance(reply.session_id());
            self.has_logged_failure = false;
            self.apply_reply(&view.image, followed, reply).await;
        }
    }

    /// A request that names no partitions yet.
    fn request(&self) -> FetchRequest {
        self.client
            .empty_request(Some(self.broker_epoch))
            .with_max_wait_ms(self.config.cluster.replica_fetch_wait.as_millis() as i32)
            .with_min_bytes(1)
            .with_max_bytes(self.config.cluster.replica_response_bytes)
    }

    /// Where to fetch each unsettled partition from, or `None` to leave it out.
    async fn unsettled_positions(
        &mut self,
        image: &Image,
        followed: &FollowedPartitions,
    ) -> Vec<(PartitionId, Option<FetchPosition>)> {
        self.delayed_until.retain(|_, until| *until > Instant::now());
        let mut positions = Vec::with_capacity(self.unsettled.len());
        for id in std::mem::take(&mut self.unsettled) {
            let Some(partition) = followed.get(&id) else {
                positions.push((id, None));
                continue;
            };
            let position = self.position(image, partition).await;
            // A throttle is shared, so the bytes of one partition can close it for all others.
            if position.is_none() || self.throttle(partition).is_some() {
                self.unsettled.insert(id);
            }
            positions.push((id, position));
        }
        positions
    }

    /// Waits until the batches of the last reply are stored. `None` for a partition that is
    /// delayed, throttled or offline.
    async fn position(&self, image: &Image, partition: &Partition) -> Option<FetchPosition> {
        if self.delayed_until.contains_key(&partition.log.partition())
            || self.throttle(partition).is_some_and(|throttle| !throttle.allows_fetch(image))
        {
            return None;
        }
        let (offset, mut last_fetched_epoch) = partition.log.end_and_epoch();
        when_testing_without!(TruncateByEpoch, { last_fetched_epoch = None });
        let stored = partition.log.offsets();
        if stored.fault.is_some() {
            return None;
        }
        if stored.log_end_offset < offset {
            partition.log.await_stored(offset).await.ok()?;
        }
        Some(FetchPosition {
            offset,
            last_fetched_epoch,
            current_leader_epoch: partition.epoch,
            cleanup: stored.cleanup,
        })
    }

    /// A replica in the ISR is never throttled, since that would slow down producers.
    fn throttle(&self, partition: &Partition) -> Option<&Throttle> {
        match partition.role {
            Role::Follower { is_in_sync: false } => self.throttles.for_partition(partition),
            _ => None,
        }
    }

    /// Completes when the fetch in flight, which is for `requested`, holds up a partition or a
    /// leader epoch that it does not cover. It also completes when nothing is left to follow.
    async fn until_outdated(&mut self, requested: &FollowedPartitions) {
        let is_new = |(id, current): (&PartitionId, &Partition)| {
            requested.get(id).is_none_or(|old| old.epoch != current.epoch)
        };
        let leader = self.leader;
        let is_outdated = |view: &Arc<View>| match view.followed_by_leader.get(&leader) {
            Some(current) => !current.ptr_eq(requested) && current.iter().any(is_new),
            None => true,
        };
        let _ = self.views.wait_for(is_outdated).await;
        sleep(OUTDATED_FETCH_GRACE).await;
    }

    async fn apply_reply(
        &mut self,
        image: &Image,
        followed: &FollowedPartitions,
        reply: FetchReply,
    ) {
        for (id, result) in reply.into_partitions() {
            let Some(partition) = followed.get(&id) else { continue };
            self.unsettled.insert(id);
            match result {
                Ok(reply) => self.apply_partition(image, partition, reply).await,
                Err(ResponseError::KafkaStorageError) => {
                    apply::copy_from_set_aside(partition, image).await;
                }
                // The next fetch asks again. That needs no backoff, because the leader holds back
                // a follower's reply that has only errors.
                Err(_) => {}
            }
        }
    }

    async fn apply_partition(
        &mut self,
        image: &Image,
        partition: &Partition,
        reply: PartitionReply,
    ) {
        if let Some(throttle) = self.throttle(partition) {
            throttle.charge(reply.record_bytes());
        }
        let Err(error) = apply::follow_leader(partition, image, reply).await else { return };
        let id = partition.log.partition();
        let backoff = match error {
            LogError::Full | LogError::Unreadable => DISK_BACKOFF,
            LogError::BadCopy => {
                let topic = image.topic_name(id.topic);
                tracing::error!(topic, partition = id.index, leader = %self.leader, "{error}");
                BAD_COPY_BACKOFF
            }
            // The log may have moved to another directory. The delay takes the partition out of the
            // session, so that on its return the leader sends again what this reply held.
            LogError::Closed => RETRY_BACKOFF,
            // Any other error takes the whole directory offline, and the manager deals with that.
            _ => return,
        };
        self.delayed_until.insert(id, Instant::now() + backoff);
    }
}
