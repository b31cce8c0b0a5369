//! What one broker remembers about one mirror while it runs. None of it is stored.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use super::source::Source;
use crate::base::env::LogRateLimiter;
use crate::base::types::{LeaderEpoch, Offset, PartitionId};
use crate::protocol::mirror::{SourceSettings, SyncReport};

#[derive(Default)]
pub(super) struct Activity {
    /// For the partitions that this broker leads.
    pub(super) progress: Mutex<BTreeMap<PartitionId, Progress>>,
    pub(super) copied_bytes: AtomicU64,
    /// Counts only while this broker runs the sync.
    pub(super) sync: Mutex<SyncState>,
    /// Asks the sync for a thorough round.
    pub(super) refresh: Notify,
    /// The client of the source, and the settings that it was made from.
    pub(super) source: Mutex<Option<(SourceSettings, Arc<Source>)>>,
    pub(super) problem_log: LogRateLimiter,
    throttled_until: Mutex<Option<Instant>>,
}

#[derive(Clone, Default)]
pub(super) struct Progress {
    /// The source's high watermark.
    pub(super) source_end: Option<Offset>,
    /// This leader's epoch and the source's, as of the last reply that found no divergence.
    pub(super) matched: Option<(LeaderEpoch, LeaderEpoch)>,
    pub(super) problem: Option<Arc<str>>,
}

#[derive(Default)]
pub(super) struct SyncState {
    /// `None` until the first round has ended.
    pub(super) report: Option<SyncReport>,
    /// When the last thorough round began that found nothing missing.
    pub(super) caught_up_at: Option<Instant>,
}

impl Activity {
    pub(super) fn note_problem(&self, partition: PartitionId, problem: Arc<str>) {
        let mut all = self.progress.lock();
        let progress = all.entry(partition).or_default();
        progress.matched = None;
        progress.problem = Some(problem);
    }

    /// Waits for as long as `bytes` take at `rate`, after what the mirror's other fetchers have read.
    pub(super) async fn throttle(&self, bytes: usize, rate: u64, fetch_began: Instant) {
        let until = {
            let mut until = self.throttled_until.lock();
            let from = until.map_or(fetch_began, |until| until.max(fetch_began));
            *until.insert(from + Duration::from_secs_f64(bytes as f64 / rate as f64))
        };
        sleep_until(until).await;
    }

    /// Forgets what is owed under an earlier rate.
    pub(super) fn reset_throttle(&self) {
        *self.throttled_until.lock() = None;
    }
}
