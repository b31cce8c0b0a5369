//! Leads partitions: turns followers' fetches into the high watermark and into ISR proposals.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep};

use super::View;
use super::isr::{Isr, Position};
use crate::link::Link;
use crate::log::Log;
use crate::metadata::PartitionState;
use crate::types::{LeaderEpoch, Offset, PartitionId};

const LAG_CHECKS_PER_MAX_LAG: u32 = 10;
const LONGEST_BETWEEN_LAG_CHECKS: Duration = Duration::from_secs(1);

/// This broker's hold on one partition, for one leader epoch.
pub(super) struct Leadership {
    log: Log,
    epoch: LeaderEpoch,
    /// Where the log ended when the epoch began.
    pub(super) start: Offset,
    isr: Mutex<Isr>,
    proposals: Arc<Proposals>,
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
        let (epoch, start) = (state.leader_epoch, log.end());
        let isr = Isr::new(log.partition(), state, start, Instant::now());
        log.allow_commit(epoch, isr.ceiling());
        Arc::new(Self { log, epoch, start, isr: Mutex::new(isr), proposals })
    }

    pub(super) fn isr(&self) -> MutexGuard<'_, Isr> {
        self.isr.lock()
    }

    pub(super) fn update(&self, state: &PartitionState) {
        let mut isr = self.isr();
        isr.update(state, Instant::now());
        self.log.allow_commit(self.epoch, isr.ceiling());
    }

    pub(super) fn note_fetch(self: &Arc<Self>, position: &Position) {
        let (mut isr, stored) = (self.isr(), self.log.stored());
        isr.note_fetch(position, stored.committed, stored.end);
        self.log.allow_commit(self.epoch, isr.ceiling());
        if !isr.is_in_sync(position.broker)
            && isr.expand(self.log.stored().committed, Instant::now())
        {
            self.propose();
        }
    }

    fn check_lag(self: &Arc<Self>, max_lag: Duration, now: Instant) {
        let mut isr = self.isr();
        isr.shrink(self.log.stored().end, max_lag, now);
        self.log.allow_commit(self.epoch, isr.ceiling());
        // This also repeats a proposal that a deposed controller has swallowed.
        if isr.pending().is_some() {
            self.propose();
        }
    }

    fn propose(self: &Arc<Self>) {
        self.proposals.waiting.lock().insert(self.log.partition(), self.clone());
        self.proposals.news.notify_one();
    }
}

impl Proposals {
    /// Sends all that wait in one call, again and again. The image brings the outcomes.
    pub(super) async fn send(self: Arc<Self>, link: Arc<Link>) -> anyhow::Result<()> {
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
                link.change_isr(proposals).await;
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
