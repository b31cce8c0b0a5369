//! Bounds the producers that the logs of a directory remember between them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

use crate::base::types::Timestamp;
use crate::storage::log::{LogDir, LogError};

/// They are counted whenever this part of the limit has newly come, and twice as many go at a time.
const LIMIT_PER_COUNT: usize = 20;

#[derive(Default)]
pub(crate) struct ProducerLimit {
    newcomers: AtomicUsize,
    has_grown: Notify,
}

impl LogDir {
    pub(in crate::storage) fn note_new_producer(&self) {
        let (newcomers, step) =
            (&self.crowd.newcomers, self.settings.max_producers / LIMIT_PER_COUNT);
        if newcomers.fetch_add(1, Ordering::Relaxed) >= step {
            newcomers.store(0, Ordering::Relaxed);
            self.crowd.has_grown.notify_one();
        }
    }

    pub(in crate::storage) async fn bound_producers(self: Arc<Self>) -> Result<(), LogError> {
        loop {
            self.crowd.has_grown.notified().await;
            let dir = self.clone();
            self.env.blocking(move || dir.forget_longest_idle()).await;
        }
    }

    fn forget_longest_idle(self: &Arc<Self>) {
        let (logs, limit) = (self.logs(), self.settings.max_producers);
        let heads = || logs.iter().map(|log| log.inner.head.lock());
        let count: usize = heads().map(|head| head.state.producers.len()).sum();
        if count <= limit {
            return;
        }
        let mut times = Vec::with_capacity(count);
        heads().for_each(|head| times.extend(head.state.producers.idle_since()));
        let excess = (count - limit + 2 * limit / LIMIT_PER_COUNT).min(times.len());
        let Some(last) = excess.checked_sub(1) else { return };
        let cutoff = Timestamp(times.select_nth_unstable(last).1.0 + 1);
        heads().for_each(|mut head| head.state.producers.forget_before(cutoff));
        // Those that have expired were due to go.
        if cutoff > self.producer_cutoff(self.clock.read()) {
            let dir = self.path().display();
            tracing::warn!(%dir, forgotten = excess, "more producers than log.max.producers; the quietest are forgotten");
        }
    }
}
