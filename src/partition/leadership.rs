//! Leads a partition: turns its followers' fetches into the high watermark and into ISR proposals,
//! which are klamm's form of Kafka's AlterPartition.
//!
//! Lock order: a leadership's state comes first, then the queue of proposals or the log's own
//! locks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::isr::{FollowerFetch, Isr};
use crate::base::rate::Rates;
use crate::base::types::{LeaderEpoch, Offset, PartitionId};
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::PartitionState;
use crate::storage::Log;

/// About how far back a partition's rates look. A short burst must not make it count as hot.
const TRAFFIC_SECONDS: u32 = 30;

/// The state that this broker keeps while it leads one partition, for one leader epoch.
pub(super) struct Leadership {
    partition: PartitionId,
    epoch: LeaderEpoch,
    /// Where the log ended when the epoch began.
    pub(super) epoch_start_offset: Offset,
    /// When this broker became the leader, if another replica may have led before it.
    pub(super) taken_over_at: Option<Instant>,
    /// Set once the leader of a mirrored partition has truncated its own log.
    pub(super) has_truncated_log: AtomicBool,
    /// The bytes that are produced, and those that consumers fetch.
    pub(super) traffic: Mutex<Rates<2, TRAFFIC_SECONDS>>,
    state: Mutex<State>,
    /// Publishes [`Isr::followers_log_start`], for which DeleteRecords waits.
    followers_log_start: watch::Sender<Offset>,
    proposals: Arc<IsrProposals>,
}

/// The log shares the ISR's lock, because a move to another directory replaces it within an epoch.
/// The high watermark limit must always go to the log that is current.
struct State {
    isr: Isr,
    log: Log,
}

impl Leadership {
    /// `log` must have entered the leader epoch of `state`.
    pub(super) fn new(log: Log, state: &PartitionState, proposals: Arc<IsrProposals>) -> Arc<Self> {
        let partition = log.partition();
        let epoch_start_offset = log.head_offset();
        let may_follow_another_leader = state.leader_epoch.0 > 0 && state.replicas.len() > 1;
        let mut isr = Isr::new(partition, state, epoch_start_offset, Instant::now());
        isr.require_log_start(log.log_start_offset());
        let leadership = Arc::new(Self {
            partition,
            epoch: state.leader_epoch,
            epoch_start_offset,
            taken_over_at: may_follow_another_leader.then(Instant::now),
            has_truncated_log: AtomicBool::new(false),
            traffic: Mutex::new(Rates::new(Instant::now())),
            state: Mutex::new(State { isr, log }),
            followers_log_start: watch::Sender::default(),
            proposals,
        });
        leadership.publish(&leadership.state.lock());
        leadership
    }

    pub(super) fn isr(&self) -> MappedMutexGuard<'_, Isr> {
        MutexGuard::map(self.state.lock(), |state| &mut state.isr)
    }

    pub(super) fn watch_followers_log_start(&self) -> watch::Receiver<Offset> {
        self.followers_log_start.subscribe()
    }

    /// Takes in a new state of the partition within the same leader epoch. `log` is the same as
    /// before, or its copy in another directory, which must have entered the epoch.
    pub(super) fn update(&self, partition: &PartitionState, log: Log) {
        let mut state = self.state.lock();
        state.isr.update(partition, Instant::now());
        state.log = log;
        self.publish(&state);
    }

    /// Records a follower's progress. That may raise the high watermark, and may propose the
    /// follower for the ISR.
    pub(super) fn record_fetch(self: &Arc<Self>, fetch: &FollowerFetch) {
        let mut state = self.state.lock();
        let offsets = state.log.offsets();
        state.isr.record_fetch(fetch, offsets.high_watermark, offsets.log_end_offset);
        self.publish(&state);
        if state.isr.is_in_sync(fetch.broker) {
            return;
        }
        // Read the high watermark again: only now does it wait for a follower that is joining.
        let high_watermark = state.log.offsets().high_watermark;
        if state.isr.maybe_expand(high_watermark, Instant::now()) {
            self.queue_proposal();
        }
    }

    /// Proposes to remove from the ISR the followers that are more than `max_lag` behind.
    pub(super) fn maybe_shrink_isr(self: &Arc<Self>, max_lag: Duration, now: Instant) {
        let mut state = self.state.lock();
        let log_end_offset = state.log.offsets().log_end_offset;
        state.isr.maybe_shrink(log_end_offset, max_lag, now);
        self.publish(&state);
        // This also sends an older proposal again, in case a controller lost it in a failover.
        if state.isr.pending_proposal().is_some() {
            self.queue_proposal();
        }
    }

    /// Passes on what follows from the ISR's state. Every change of that state ends here.
    fn publish(&self, State { isr, log }: &State) {
        log.limit_high_watermark(self.epoch, isr.high_watermark_limit());
        let start = isr.followers_log_start();
        self.followers_log_start.send_if_modified(|published| {
            let has_changed = *published != start;
            *published = start;
            has_changed
        });
    }

    fn queue_proposal(self: &Arc<Self>) {
        self.proposals.queued.lock().insert(self.partition, self.clone());
        self.proposals.has_queued.notify_one();
    }
}

/// The partitions that have an ISR proposal to send to the controller. Each has one at most.
#[derive(Default)]
pub(super) struct IsrProposals {
    queued: Mutex<BTreeMap<PartitionId, Arc<Leadership>>>,
    has_queued: Notify,
}

impl IsrProposals {
    /// Sends all queued proposals in one call, again and again. The outcome of a proposal is not in
    /// the reply: it arrives with a later metadata image.
    pub(super) async fn run(
        self: Arc<Self>,
        controller_client: Arc<ControllerClient>,
    ) -> anyhow::Result<()> {
        loop {
            self.has_queued.notified().await;
            let queued = std::mem::take(&mut *self.queued.lock());
            let proposals: Vec<_> = queued
                .values()
                .filter_map(|leadership| leadership.isr().pending_proposal().cloned())
                .collect();
            let shrinking =
                proposals.iter().filter(|proposal| !proposal.removed.is_empty()).count();
            if shrinking > 0 {
                tracing::warn!(
                    partitions = shrinking,
                    "followers have fallen behind, and leave the ISR"
                );
            }
            if !proposals.is_empty() {
                controller_client.alter_partition(proposals).await;
            }
        }
    }
}
