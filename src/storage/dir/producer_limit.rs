//! Bounds the producer state of all logs in a directory together (`log.max.producers`).
//!
//! Counting takes the lock of every log, so it runs only each time that new producers amount to 5%
//! of the limit. If the count is over the limit, the producers that have been idle longest are
//! forgotten until it is 10% under. A producer with an open transaction is never forgotten.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

use crate::base::types::Timestamp;
use crate::storage::state::LogInner;

pub(crate) struct ProducerLimit {
    limit: usize,
    /// How many producers have appeared since the last count was asked for.
    new_producers: AtomicUsize,
    count_due: Notify,
}

/// What [`ProducerLimit::enforce`] did.
pub(crate) struct ForgottenProducers {
    pub(crate) count: usize,
    /// They had all been idle since before this time.
    pub(crate) idle_before: Timestamp,
}

impl ProducerLimit {
    pub(crate) fn new(limit: usize) -> Self {
        Self { limit, new_producers: AtomicUsize::new(0), count_due: Notify::new() }
    }

    pub(crate) fn note_new_producer(&self) {
        if self.new_producers.fetch_add(1, Ordering::Relaxed) >= self.limit / 20 {
            self.new_producers.store(0, Ordering::Relaxed);
            self.count_due.notify_one();
        }
    }

    pub(crate) async fn count_due(&self) {
        self.count_due.notified().await;
    }

    pub(crate) fn enforce(&self, logs: &[Arc<LogInner>]) -> Option<ForgottenProducers> {
        let total: usize = logs.iter().map(|log| log.head().state.producers.len()).sum();
        if total <= self.limit {
            return None;
        }
        let mut times = Vec::with_capacity(total);
        for log in logs {
            times.extend(log.head().state.producers.idle_since());
        }
        let count = (total - self.limit + self.limit / 10).min(times.len());
        let (_, newest_to_forget, _) = times.select_nth_unstable(count.checked_sub(1)?);
        let idle_before = Timestamp(newest_to_forget.0 + 1);
        for log in logs {
            log.head().state.producers.forget_before(idle_before);
        }
        Some(ForgottenProducers { count, idle_before })
    }
}
