//! Tracks the free space of a directory's disk, so that a full disk refuses producers instead of
//! failing a write.
//!
//! At or below `log.dir.min.free.bytes`, called the floor here, the directory accepts no records
//! from producers. The space below the floor is a reserve. Offset commits and compactions may use
//! three quarters of it, and garbage collection nearly all, since it must copy before it can free.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::watch;

use super::alarm::Alarm;
use super::metrics::DirMetrics;
use crate::base::env::LogRateLimiter;
use crate::storage::store::Space;

const MEASURE_EVERY: Duration = Duration::from_secs(1);
/// Each time that this much has been appended, free space is measured and retention by size
/// checked.
const GROWTH_STEP_BYTES: u64 = 8 << 20;

/// Left for the frames that record the freeing of space.
const LAST_BYTES: i64 = 16 << 20;

pub(crate) struct FreeSpace {
    path: PathBuf,
    floor_bytes: i64,
    metrics: Arc<DirMetrics>,
    /// The last measurement, less what was appended since.
    usable_bytes: AtomicI64,
    /// What `usable_bytes` must exceed for more records: the floor, plus a margin while full.
    needed_bytes: AtomicI64,
    appended_bytes: AtomicU64,
    growth: watch::Sender<()>,
    next_measurement: Alarm,
    refusal_reports: LogRateLimiter,
}

impl FreeSpace {
    pub(crate) fn new(path: PathBuf, floor_bytes: i64, metrics: Arc<DirMetrics>) -> Self {
        Self {
            path,
            floor_bytes,
            metrics,
            usable_bytes: AtomicI64::new(i64::MAX),
            needed_bytes: AtomicI64::new(0),
            appended_bytes: AtomicU64::new(0),
            growth: watch::Sender::new(()),
            next_measurement: Alarm::default(),
            refusal_reports: LogRateLimiter::default(),
        }
    }

    pub(crate) fn has_room(&self) -> bool {
        self.usable_bytes() > self.needed_bytes()
    }

    pub(crate) fn room_bytes(&self) -> u64 {
        self.usable_bytes().saturating_sub(self.needed_bytes()).max(0) as u64
    }

    /// Whether the broker's own work may write `bytes`, which must leave a quarter of the floor
    /// free.
    pub(crate) fn has_reserve_for(&self, bytes: u64) -> bool {
        self.usable_bytes().saturating_sub_unsigned(bytes) > self.floor_bytes / 4
    }

    /// Whether work that will free space may first write `bytes`. It may use nearly all that is
    /// left.
    pub(crate) fn can_write(&self, bytes: u64) -> bool {
        self.usable_bytes().saturating_sub_unsigned(bytes) > LAST_BYTES.min(self.floor_bytes / 4)
    }

    fn usable_bytes(&self) -> i64 {
        self.usable_bytes.load(Ordering::Relaxed)
    }

    fn needed_bytes(&self) -> i64 {
        self.needed_bytes.load(Ordering::Relaxed)
    }

    pub(crate) fn watch_growth(&self) -> watch::Receiver<()> {
        self.growth.subscribe()
    }

    /// Whether work that waits for room should say so in the broker's log now.
    pub(crate) fn is_refusal_report_due(&self) -> bool {
        self.refusal_reports.is_due()
    }

    pub(crate) fn note_append(&self, bytes: u64) {
        let usable_before = self.usable_bytes.fetch_sub(bytes as i64, Ordering::Relaxed);
        let appended_before = self.appended_bytes.fetch_add(bytes, Ordering::Relaxed);
        let has_grown =
            appended_before / GROWTH_STEP_BYTES != (appended_before + bytes) / GROWTH_STEP_BYTES;
        if has_grown {
            self.growth.send_replace(());
        }
        let needed = self.needed_bytes();
        let has_filled = usable_before > needed && usable_before - bytes as i64 <= needed;
        if has_grown || has_filled {
            self.measure_soon();
        }
    }

    pub(crate) fn measure_soon(&self) {
        self.next_measurement.set_within(Duration::ZERO);
    }

    pub(crate) async fn measurement_due(&self) {
        self.next_measurement.set_within(MEASURE_EVERY);
        self.next_measurement.rung().await;
    }

    /// Takes in a measurement, and logs a change. Returns true if the directory has just become
    /// full.
    pub(crate) fn note_measurement(&self, space: Space) -> bool {
        let floor = self.floor_bytes;
        let usable = i64::try_from(space.usable_bytes).unwrap_or(i64::MAX);
        let was_full = self.needed_bytes() > floor;
        // A full directory opens again only a sixteenth above the floor, so that it does not flap.
        // That also holds if only the estimate has reached the floor, since a producer may have
        // been refused already.
        let with_margin = floor.saturating_add(floor / 16 + 1);
        let is_full = usable <= if self.has_room() { floor } else { with_margin };
        self.usable_bytes.store(usable, Ordering::Relaxed);
        self.needed_bytes.store(if is_full { with_margin } else { floor }, Ordering::Relaxed);
        self.metrics.free_bytes.set(usable as f64);
        self.metrics.capacity_bytes.set(space.total_bytes as f64);
        self.metrics.full.set(u8::from(is_full));

        let dir = self.path.display();
        let free_mib = usable >> 20;
        if is_full && !was_full {
            tracing::error!(
                %dir,
                free_mib,
                "the data directory is nearly full, and takes no records; free space, lower retention \
                 or delete topics, and writes resume by themselves"
            );
        } else if was_full && !is_full {
            tracing::info!(%dir, free_mib, "the data directory has room again");
        }
        is_full && !was_full
    }
}
