//! Meets a full disk before it happens: below a floor of free space, the directory takes no records.
//!
//! What is left below the floor is for the work that frees space, which writes too.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::watch;

use super::alarm::Alarm;
use crate::base::env::LogRateLimiter;
use crate::storage::log::{LogDir, LogError};
use crate::storage::store::Space;

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Retention by size is checked, and free space looked at, after this much was written.
const BYTES_PER_GROWTH: u64 = 8 << 20;
/// The part of the floor that even chores and offset commits leave alone.
const FLOOR_PER_RESERVE: i64 = 4;
/// A full directory needs this part of the floor on top to open again, so that it does not flutter.
const FLOOR_PER_MARGIN: i64 = 16;

pub(crate) struct DiskWatch {
    /// What the last look found, less what was appended since.
    usable_bytes: AtomicI64,
    /// What `usable_bytes` must exceed for more records.
    needed_bytes: AtomicI64,
    appended_bytes: AtomicU64,
    growth: watch::Sender<()>,
    alarm: Alarm,
    /// For reports of work that waits for room.
    pub(crate) refusals: LogRateLimiter,
}

impl DiskWatch {
    pub(crate) fn new() -> Self {
        Self {
            usable_bytes: AtomicI64::new(i64::MAX),
            needed_bytes: AtomicI64::new(0),
            appended_bytes: AtomicU64::new(0),
            growth: watch::Sender::new(()),
            alarm: Alarm::default(),
            refusals: LogRateLimiter::default(),
        }
    }

    pub(crate) fn note_append(&self, bytes: u64) {
        let before = self.usable_bytes.fetch_sub(bytes as i64, Ordering::Relaxed);
        let earlier = self.appended_bytes.fetch_add(bytes, Ordering::Relaxed);
        let has_grown = earlier / BYTES_PER_GROWTH != (earlier + bytes) / BYTES_PER_GROWTH;
        if has_grown {
            self.growth.send_replace(());
        }
        let needed = self.needed_bytes.load(Ordering::Relaxed);
        if has_grown || (before > needed && before - bytes as i64 <= needed) {
            self.look_again();
        }
    }

    pub(crate) fn look_again(&self) {
        self.alarm.set_within(Duration::ZERO);
    }
}

impl LogDir {
    pub(crate) async fn space(&self) -> io::Result<Space> {
        let (disk, path) = (self.locked.disk.clone(), self.locked.path.clone());
        self.env.blocking(move || disk.space(&path)).await
    }

    /// Changes whenever some megabytes were appended.
    pub(crate) fn watch_growth(&self) -> watch::Receiver<()> {
        self.disk_watch.growth.subscribe()
    }

    /// Whether producers' records may be appended.
    pub(crate) fn has_room(&self) -> bool {
        self.usable_bytes() > self.disk_watch.needed_bytes.load(Ordering::Relaxed)
    }

    /// How many more bytes of records the directory takes.
    pub(crate) fn room_bytes(&self) -> u64 {
        let needed = self.disk_watch.needed_bytes.load(Ordering::Relaxed);
        self.usable_bytes().saturating_sub(needed).max(0) as u64
    }

    /// Whether there is room for the writes that keep the broker going.
    pub(crate) fn has_reserve(&self) -> bool {
        self.can_take(0)
    }

    pub(in crate::storage) fn can_take(&self, bytes: u64) -> bool {
        self.usable_bytes().saturating_sub_unsigned(bytes)
            > self.settings.min_free_bytes / FLOOR_PER_RESERVE
    }

    fn usable_bytes(&self) -> i64 {
        self.disk_watch.usable_bytes.load(Ordering::Relaxed)
    }

    /// Takes in a look at the disk, and reports a change.
    pub(in crate::storage) fn note_space(&self, space: Space) {
        let (floor, watch) = (self.settings.min_free_bytes, &self.disk_watch);
        let usable = i64::try_from(space.usable_bytes).unwrap_or(i64::MAX);
        let was_full = watch.needed_bytes.load(Ordering::Relaxed) > floor;
        let with_margin = floor.saturating_add(floor / FLOOR_PER_MARGIN + 1);
        let is_full = usable <= if was_full { with_margin } else { floor };
        watch.usable_bytes.store(usable, Ordering::Relaxed);
        watch.needed_bytes.store(if is_full { with_margin } else { floor }, Ordering::Relaxed);
        self.metrics.free_bytes.set(usable as f64);
        self.metrics.capacity_bytes.set(space.total_bytes as f64);
        self.metrics.full.set(u8::from(is_full));

        let (dir, free_mib) = (self.path().display(), usable >> 20);
        if is_full && !was_full {
            tracing::error!(
                %dir,
                free_mib,
                "the data directory is nearly full, and takes no records; free space, lower retention \
                 or delete topics, and writes resume by themselves"
            );
            self.note_garbage(0, 0, Duration::ZERO);
        } else if was_full && !is_full {
            tracing::info!(%dir, free_mib, "the data directory has room again");
        }
    }

    pub(in crate::storage) async fn watch_space(self: Arc<Self>) -> Result<(), LogError> {
        loop {
            match self.space().await {
                Ok(space) => self.note_space(space),
                Err(error) if error.kind() == io::ErrorKind::Unsupported => return Ok(()),
                Err(error) => self.go_offline(&error),
            }
            self.check_online()?;
            self.disk_watch.alarm.set_within(LOOK_EVERY);
            self.disk_watch.alarm.rung().await;
        }
    }
}
