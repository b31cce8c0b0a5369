//! Keeps a recurring event from flooding the log.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const AT_MOST_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct LogRateLimiter(Mutex<Option<Instant>>);

impl LogRateLimiter {
    /// Whether to log the event now: true the first time, and then at most every ten seconds.
    pub(crate) fn is_due(&self) -> bool {
        let mut last = self.0.lock();
        let is_due = last.is_none_or(|at| at.elapsed() >= AT_MOST_EVERY);
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }
}
