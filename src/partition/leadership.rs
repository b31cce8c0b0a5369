//! Leads partitions: turns followers' fetches into the high watermark and into ISR proposals.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use super::View;
use super::isr::{Isr, Position};
use crate::base::types::{LeaderEpoch, Offset, PartitionId};
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::PartitionState;
use crate::storage::Log;

const LAG_CHECKS_PER_MAX_LAG: u32 = 10;
const LONGEST_BETWEEN_LAG_CHECKS: Duration = Duration::from_secs(1);

/// This broker's hold on one partition, for one leader epoch.
pub(super) struct Leadership {
    partition: PartitionId,
    epoch: LeaderEpoch,
    /// Where the log ended when the epoch began.
    pub(super) start: Offset,
    /// When this broker took the lead, if another replica may have had it before.
    pub(super) taken_over_at: Option<Instant>,
    state: Mutex<State>,
    followers_start: watch::Sender<Offset>,
    proposals: Arc<Proposals>,
}

/// Under one lock, since the log may move to another directory.
struct State {
    isr: Isr,
    log: Log,
}

/// The partitions with a proposal to send. Each has one at most.
#[derive(Default)]
pub(super) struct Proposals {
    waiting: Mutex<BTreeMap<PartitionId, Arc<Leadership>>>,
    news: Notify,
}

impl Leadership {
    /// `log` must have entered the epoch of `state`.
    pub(super) fn new(log: Log, state: &PartitionState, proposals: Arc<Proposals>) -> Arc<Self> {
        let (partition, epoch, start) = (log.partition(), state.leader_epoch, log.log_end_offset());
        let taken_over_at = (epoch.0 > 0 && state.replicas.len() > 1).then(Instant::now);
        let mut isr = Isr::new(partition, state, start, Instant::now());
        isr.require_start(log.log_start_offset());
        let leadership = Arc::new(Self {
            partition,
            epoch,
            start,
            taken_over_at,
            state: Mutex::new(State { isr, log }),
            followers_start: watch::Sender::default(),
            proposals,
        });
        leadership.publish(&leadership.state.lock());
        leadership
    }

    pub(super) fn isr(&self) -> MappedMutexGuard<'_, Isr> {
        MutexGuard::map(self.state.lock(), |state| &mut state.isr)
    }

    pub(super) fn watch_followers_start(&self) -> watch::Receiver<Offset> {
        self.followers_start.subscribe()
    }

    /// `log` is the same as before, or the one that has taken its place and entered the epoch.
    pub(super) fn update(&self, partition: &PartitionState, log: Log) {
        let mut state = self.state.lock();
        state.isr.update(partition, Instant::now());
        state.log = log;
        self.publish(&state);
    }

    pub(super) fn note_fetch(self: &Arc<Self>, position: &Position) {
        let mut state = self.state.lock();
        let stored = state.log.offsets();
        state.isr.note_fetch(position, stored.high_watermark, stored.log_end_offset);
        self.publish(&state);
        let State { isr, log } = &mut *state;
        if !isr.is_in_sync(position.broker)
            && isr.expand(log.offsets().high_watermark, Instant::now())
        {
            self.propose();
        }
    }

    fn check_lag(self: &Arc<Self>, max_lag: Duration, now: Instant) {
        let mut state = self.state.lock();
        let end = state.log.offsets().log_end_offset;
        state.isr.shrink(end, max_lag, now);
        self.publish(&state);
        // This also repeats a proposal that a deposed controller has swallowed.
        if state.isr.pending().is_some() {
            self.propose();
        }
    }

    fn publish(&self, State { isr, log }: &State) {
        log.limit_high_watermark(self.epoch, isr.ceiling());
        let start = isr.followers_start();
        self.followers_start.send_if_modified(|shown| std::mem::replace(shown, start) != start);
    }

    fn propose(self: &Arc<Self>) {
        self.proposals.waiting.lock().insert(self.partition, self.clone());
        self.proposals.news.notify_one();
    }
}

impl Proposals {
    /// Sends all that wait in one call, again and again. The image brings the outcomes.
    pub(super) async fn send(
        self: Arc<Self>,
        controller_client: Arc<ControllerClient>,
    ) -> anyhow::Result<()> {
        loop {
            self.news.notified().await;
            let waiting = std::mem::take(&mut *self.waiting.lock());
            let proposals: Vec<_> =
                waiting.values().filter_map(|leader| leader.isr().pending().cloned()).collect();
            let shrinking =
                proposals.iter().filter(|proposal| !proposal.removed.is_empty()).count();
            if shrinking > 0 {
                tracing::warn!(
                    partitions = shrinking,
                    "followers have fallen behind, and leave the ISR"
                );
            }
            if !proposals.is_empty() {
                controller_client.change_isr(proposals).await;
            }
        }
    }
}

/// One timer looks after every partition that this broker leads.
pub(super) async fn check_lag(
    views: watch::Receiver<Arc<View>>,
    max_lag: Duration,
) -> anyhow::Result<()> {
    loop {
        sleep((max_lag / LAG_CHECKS_PER_MAX_LAG).min(LONGEST_BETWEEN_LAG_CHECKS)).await;
        let (view, now) = (views.borrow().clone(), Instant::now());
        view.with_followers.values().for_each(|leader| leader.check_lag(max_lag, now));
    }
}
