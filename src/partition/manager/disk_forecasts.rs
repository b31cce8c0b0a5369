//! Estimates when each data directory will be full.
//!
//! Free space alone would mislead: other programs may share the disk, and space comes back some time
//! after records are deleted. So a directory counts as filling only as fast as its replicas grow too.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::storage::LogDir;

/// A forecast looks back over this many intervals, which add up to `status.patience.ms`.
const INTERVALS: usize = 4;

pub(crate) struct DiskForecasts {
    dirs: Vec<Arc<LogDir>>,
    interval: Duration,
    /// Oldest first. Each has an entry for every directory.
    samples: Mutex<VecDeque<(Instant, Vec<Sample>)>>,
}

#[derive(Clone, Copy)]
struct Sample {
    room_bytes: u64,
    replica_bytes: u64,
}

impl DiskForecasts {
    pub(super) fn new(dirs: Vec<Arc<LogDir>>, patience: Duration) -> Self {
        Self { dirs, interval: patience / INTERVALS as u32, samples: Mutex::default() }
    }

    /// Takes a sample if one is due.
    pub(super) fn observe(&self) {
        if self.samples.lock().back().is_some_and(|(at, _)| at.elapsed() < self.interval) {
            return;
        }
        let sample = self.dirs.iter().map(|dir| Sample {
            room_bytes: dir.room_bytes(),
            replica_bytes: dir.logs().iter().map(|log| log.offsets().size()).sum(),
        });
        let sample = (Instant::now(), sample.collect());
        let mut samples = self.samples.lock();
        samples.push_back(sample);
        if samples.len() > INTERVALS + 1 {
            samples.pop_front();
        }
    }

    /// For each directory, in the order of `log.dirs`. `None` unless it has grown in both halves of
    /// the time, so that one burst is no trend.
    pub(crate) fn time_until_full(&self) -> Vec<Option<Duration>> {
        let samples = self.samples.lock();
        let forecast = |(index, dir): (usize, &Arc<LogDir>)| {
            let at = |position: usize| samples.get(position).map(|(at, all)| (*at, all[index]));
            let (first, middle, last) = (at(0)?, at(INTERVALS / 2)?, at(INTERVALS)?);
            let per_second =
                |bytes: u64, from: Instant, to: Instant| bytes as f64 / (to - from).as_secs_f64();
            let growth = |from: (Instant, Sample), to: (Instant, Sample)| {
                per_second(to.1.replica_bytes.saturating_sub(from.1.replica_bytes), from.0, to.0)
            };
            // Files are allocated in large pieces, so free space falls in steps.
            let taken =
                per_second(first.1.room_bytes.saturating_sub(last.1.room_bytes), first.0, last.0);
            let rate = growth(first, middle).min(growth(middle, last)).min(taken);
            Duration::try_from_secs_f64(dir.room_bytes() as f64 / rate).ok()
        };
        self.dirs.iter().enumerate().map(forecast).collect()
    }
}
