//! Aborts transactions that exceed their timeout, and deletes transactional ids that have expired.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::record::Record;
use super::{Step, Transaction, TransactionState, Transactions};

/// One step handles this many ids at most, so that its batch stays small and requests are served in
/// between.
const IDS_PER_STEP: usize = 100;
const SWEEP_PAUSE: Duration = Duration::from_millis(1);

/// At most one deadline for each transactional id. While the id is Ongoing, that is its transaction
/// timeout. While it is in PrepareCommit or PrepareAbort, that is when its waiting requests give
/// up.
#[derive(Default)]
pub(super) struct Timers {
    by_id: BTreeMap<Arc<str>, Instant>,
    by_time: BTreeSet<(Instant, Arc<str>)>,
    /// While a retention sweep is under way: when it continues, and with which id.
    sweep: Option<(Instant, Arc<str>)>,
}

impl Timers {
    /// Replaces the deadline of `id`, or cancels it.
    pub(super) fn set(&mut self, id: &Arc<str>, at: Option<Instant>) {
        if let Some(earlier) = self.by_id.remove(id) {
            self.by_time.remove(&(earlier, id.clone()));
        }
        if let Some(at) = at {
            self.by_id.insert(id.clone(), at);
            self.by_time.insert((at, id.clone()));
        }
    }

    pub(super) fn begin_sweep(&mut self, now: Instant) {
        self.sweep.get_or_insert_with(|| (now, "".into()));
    }

    pub(super) fn next(&self) -> Option<Instant> {
        self.by_time.first().into_iter().chain(&self.sweep).map(|&(at, _)| at).min()
    }
}

impl Transaction {
    /// When the transaction times out. Its start may have been stamped by an earlier coordinator
    /// whose clock was ahead of ours, so the wait is never longer than one timeout.
    pub(super) fn deadline(&self, step: &Step) -> Instant {
        let age = self.started.map_or(0, |started| step.wall_clock.0.saturating_sub(started.0));
        step.now + self.timeout.saturating_sub(Duration::from_millis(age.max(0) as u64))
    }
}

impl Transactions {
    pub(super) fn expire_timers(&mut self, step: &mut Step) {
        let due = self.timers.by_time.iter().take_while(|(at, _)| *at <= step.now);
        for id in due.take(IDS_PER_STEP).map(|(_, id)| id.clone()).collect::<Vec<_>>() {
            self.timers.set(&id, None);
            match self.ids.get(&id).map(|current| current.state) {
                Some(TransactionState::Ongoing) => {
                    self.meters.timeouts.increment(1);
                    self.fence(step, &id);
                }
                _ => self.run_waiting_commands(step, &id),
            }
        }
        self.continue_sweep(step);
    }

    /// Deletes the next few ids that have been idle for `transactional.id.expiration.ms`.
    fn continue_sweep(&mut self, step: &mut Step) {
        let Some((_, from)) = self.timers.sweep.take_if(|(at, _)| *at <= step.now) else { return };
        let Some(now) = step.trusted_clock else { return };
        let oldest = now.minus(self.config.id_expiry);
        let mut rest = self.ids.range((Bound::Included(from), Bound::Unbounded));
        for (id, current) in rest.by_ref().take(IDS_PER_STEP) {
            if matches!(current.state, TransactionState::Empty | TransactionState::Complete(_))
                && current.updated <= oldest
            {
                step.records.push(Record { id: id.clone(), transaction: None });
            }
        }
        self.timers.sweep = rest.next().map(|(id, _)| (step.now + SWEEP_PAUSE, id.clone()));
    }
}
