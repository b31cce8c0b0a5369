//! Decides which records leave the partitions that this broker leads: by retention, by compaction,
//! or through DeleteRecords.
//!
//! Nothing here removes data. Each decision becomes a cleanup target of the log, which the storage
//! layer works toward in the background. Unlike in Kafka, only the leader decides. Followers learn
//! its log start offset, first dirty offset and tombstone horizon from their fetches, and take
//! those as their own target.

mod compaction;
mod delete_records;
mod retention;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use tokio::time::{Instant, sleep, timeout_at};

use super::view::Views;
use crate::base::clock::Clock;
use crate::config::Config;
use crate::storage::LogDir;

/// The first checks come no later than this, so that a broker which restarts often still cleans up.
pub(super) const FIRST_CHECK_WITHIN: Duration = Duration::from_secs(30);
/// `retention.bytes` is checked at least this often, and sooner when a directory grows fast.
const SIZE_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The pause after each pass grows with the number of partitions, so that long passes do not run
/// back to back.
const PAUSE_PER_PARTITION: Duration = Duration::from_micros(2);
const MIN_PAUSE: Duration = Duration::from_millis(10);

/// The one task that schedules retention and compaction for all partitions.
pub(super) async fn run(
    config: Arc<Config>,
    clock: Arc<Clock>,
    dirs: Vec<Arc<LogDir>>,
    views: Views,
) -> anyhow::Result<()> {
    let mut retention_timer = Countdown::new(config.retention_check_interval);
    let mut compaction_timer = Countdown::new(config.compaction_check_interval);
    let mut dir_growth: Vec<_> = dirs.iter().map(|dir| dir.watch_growth()).collect();
    let mut last_pass = Instant::now();
    loop {
        let wait = SIZE_CHECK_INTERVAL.min(retention_timer.left).min(compaction_timer.left);
        let any_growth = select_all(dir_growth.iter_mut().map(|dir| Box::pin(dir.changed())));
        let _ = timeout_at(last_pass + wait, any_growth).await;

        let elapsed = last_pass.elapsed();
        last_pass = Instant::now();
        let is_retention_due = retention_timer.advance(elapsed);
        let is_compaction_due = compaction_timer.advance(elapsed);

        let view = views.borrow().clone();
        retention::check_all(&view, &clock, is_retention_due).await;
        if is_compaction_due {
            compaction::check_all(&view).await;
        }
        let pause = PAUSE_PER_PARTITION * view.image.partition_count as u32;
        drop(view);
        sleep(pause.max(MIN_PAUSE)).await;
    }
}

/// The time until a periodic check. It is a duration and not a deadline, because the configured
/// interval may be too long to add to an `Instant`.
struct Countdown {
    interval: Duration,
    left: Duration,
}

impl Countdown {
    fn new(interval: Duration) -> Self {
        Self { interval, left: interval.min(FIRST_CHECK_WITHIN) }
    }

    /// Returns whether the check is due, and if so starts the next interval.
    fn advance(&mut self, elapsed: Duration) -> bool {
        let is_due = elapsed >= self.left;
        self.left = if is_due { self.interval } else { self.left - elapsed };
        is_due
    }
}
