//! The task of a loaded share partition. It reads the group's progress, and then runs one loop for
//! each thing that happens without a request.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::deliveries::{Deliveries, entries_of};
use super::partition::{LEADER_LEASE, SharePartition, Status};
use super::{ShareError, SharePartitions};
use crate::base::env::{LogRateLimiter, when_testing_without};
use crate::base::types::{LeaderEpoch, Offset};
use crate::config::OffsetReset;
use crate::coordinator::share::{Read, StateError, Write};
use crate::partition::{Isolation, OffsetQuery, PartitionError};

const RETRY_BACKOFF: Duration = Duration::from_millis(100);
/// How often the driver checks whether it is still needed.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(30);
/// The size of one read in a scan for scheduled records.
const SCAN_BYTES: usize = 1 << 20;

/// A loop runs until the share partition ends.
pub(super) type Ending = Result<Infallible, ShareError>;

pub(super) struct Driver<'a> {
    pub(super) all: &'a SharePartitions,
    pub(super) shared: &'a Arc<SharePartition>,
    pub(super) warnings: LogRateLimiter,
}

pub(super) async fn run(
    all: Arc<SharePartitions>,
    shared: Arc<SharePartition>,
) -> anyhow::Result<()> {
    let driver = Driver { all: &all, shared: &shared, warnings: LogRateLimiter::default() };
    let Err(end) = tokio::select! {
        biased;
        end = driver.follow_log() => end,
        end = driver.unload_when_idle() => end,
        end = driver.serve() => end,
    };
    driver.unload_if(|| true);
    shared.status.send_modify(|status| status.end = Some(end));
    shared.ended.cancel();
    Ok(())
}

impl Driver<'_> {
    async fn serve(&self) -> Ending {
        let state_epoch = loop {
            match self.load().await {
                Err(
                    ShareError::State(StateError::Coordinator(_))
                    | ShareError::Partition(PartitionError::OffsetNotAvailable),
                ) => sleep(RETRY_BACKOFF).await,
                loaded => break loaded?,
            }
        };
        tokio::select! {
            biased;
            end = self.store_changes(state_epoch) => end,
            end = self.run_timers() => end,
            end = self.follow_settings() => end,
            end = self.write_dead_letters() => end,
            end = self.scan_for_scheduled() => end,
            end = self.follow_downloads() => end,
        }
    }

    /// Returns the state epoch.
    async fn load(&self) -> Result<i32, ShareError> {
        let SharePartition { key, partition, .. } = &**self.shared;
        let read = Read { leader_epoch: partition.epoch() };
        let (state_epoch, progress) = self.all.states.call(key, read).await?;
        // The read has fenced earlier leaders, but one of them may still hold its lease. The extra
        // quarter allows for a slower clock on that broker.
        let mut had_earlier_leader = partition.epoch() > LeaderEpoch(0);
        when_testing_without!(WaitOutLease, { had_earlier_leader = false });
        if had_earlier_leader {
            sleep(LEADER_LEASE + LEADER_LEASE / 4).await;
        }
        self.all.last_sequence.fetch_max(progress.sequence(), Ordering::Relaxed);
        let image = self.all.partitions.view().image.clone();
        let settings = self.all.config.groups.share.delivery(image.group_settings.get(&*key.group));
        let start = match progress.start_offset {
            Some(start) => start,
            None => self.first_offset(settings.offset_reset).await?,
        };
        let bounds = (start, partition.head_offset());
        let mut deliveries = Deliveries::load(&progress, bounds, settings, self.shared.now());
        deliveries.truncate(partition.log_start_offset());
        self.shared.set_loaded(deliveries, self.all.partitions.watch_views());
        Ok(state_epoch)
    }

    async fn first_offset(&self, reset: OffsetReset) -> Result<Offset, PartitionError> {
        let partition = &self.shared.partition;
        let query = match reset {
            OffsetReset::Earliest => OffsetQuery::Earliest,
            OffsetReset::Latest => OffsetQuery::Latest,
            OffsetReset::ByDuration(age) => OffsetQuery::Time(self.all.env.wall_clock().minus(age)),
        };
        // If no record is young enough, the group starts at the end as it was before the search.
        let end = partition.high_watermark()?;
        let found = partition.find_offset(query, Isolation::ReadUncommitted).await?;
        Ok(found.map_or(end, |found| found.offset))
    }

    /// One write is under way at a time, and holds all changes that were made before it began. The
    /// first comes before any record is handed out. It fixes the start offset, so that a later leader
    /// does not apply `share.auto.offset.reset` again and skip records.
    async fn store_changes(&self, state_epoch: i32) -> Ending {
        let SharePartition { key, partition, status, .. } = &**self.shared;
        loop {
            let Status { stored, lease_end, .. } = *status.borrow();
            let now = Instant::now();
            let changed = self.shared.inspect(|deliveries| {
                (stored != Some(deliveries.version)).then(|| {
                    let sequence = self.all.last_sequence.fetch_add(1, Ordering::Relaxed);
                    (deliveries.version, deliveries.progress(sequence.wrapping_add(1)))
                })
            });
            let Some((version, progress)) = changed? else {
                // A fetch under the lease asks for no write, so look for changes when the lease ends.
                let asked = self.shared.must_store.notified();
                match lease_end.filter(|&end| end > now) {
                    Some(end) => drop(timeout_at(end, asked).await),
                    None => asked.await,
                }
                continue;
            };
            let write = Write { state_epoch, leader_epoch: partition.epoch(), progress };
            match self.all.states.call(key, write).await {
                Ok(()) => status.send_modify(|status| {
                    status.stored = Some(version);
                    status.lease_end = Some(now + LEADER_LEASE);
                    status.is_stalled = false;
                }),
                // The state has been deleted.
                Err(StateError::Uninitialized) => return Err(StateError::FencedState.into()),
                Err(end @ (StateError::FencedLeader | StateError::FencedState)) => {
                    return Err(end.into());
                }
                Err(_) => {
                    status.send_modify(|status| status.is_stalled = true);
                    sleep(RETRY_BACKOFF).await;
                }
            }
        }
    }

    async fn run_timers(&self) -> Ending {
        self.shared.wake();
        loop {
            let earlier = self.shared.has_earlier_deadline.notified();
            match self.shared.expire()? {
                Some(wakeup) => tokio::select! {
                    biased;
                    () = earlier => {}
                    () = sleep_until(wakeup) => {}
                },
                None => earlier.await,
            }
        }
    }

    /// Wakes a fetch when there are new records, and ends with the leader epoch.
    async fn follow_log(&self) -> Ending {
        let partition = &self.shared.partition;
        let mut log_start = Offset(0);
        loop {
            let known = partition.readable(Isolation::ReadUncommitted)?;
            let _not_loaded = self.shared.update(|deliveries, _| deliveries.truncate(known.start));
            if std::mem::replace(&mut log_start, known.start) != known.start {
                self.shared.must_store.notify_one();
            }
            partition.await_change(known).await?;
        }
    }

    /// A change of the group's settings can make records available.
    async fn follow_settings(&self) -> Ending {
        let mut version = self.all.partitions.view().image.version;
        loop {
            self.shared.wake();
            let view = self.all.partitions.view_at(version + 1).await;
            version = view.ok_or(PartitionError::NotLeader)?.image.version;
        }
    }

    /// Wakes a fetch when records that are only in the bucket may have arrived.
    async fn follow_downloads(&self) -> Ending {
        loop {
            self.shared.awaits_download.notified().await;
            self.shared.partition.await_download().await;
            self.shared.is_downloading.store(false, Ordering::Relaxed);
            self.shared.wake();
        }
    }

    async fn scan_for_scheduled(&self) -> Ending {
        loop {
            let Some(offsets) = self.shared.inspect(Deliveries::offsets_to_scan)? else {
                self.shared.must_scan.notified().await;
                continue;
            };
            let limits = (SCAN_BYTES, usize::MAX);
            let read = self.shared.partition.read_range(
                offsets.clone(),
                Isolation::ReadUncommitted,
                limits,
            );
            match read.await {
                Ok(read) if read.end > offsets.start => {
                    let scanned = offsets.start..read.end;
                    let entries = self.all.env.side_job(move || {
                        Vec::from_iter(read.batches.iter().flat_map(|(batch, _)| entries_of(batch)))
                    });
                    let entries = entries.await;
                    self.shared
                        .update(|deliveries, _| deliveries.note_scanned(scanned, &entries))?;
                }
                // A new leader's high watermark is not there yet, retention has come first, or the
                // records await repair.
                _ => sleep(RETRY_BACKOFF).await,
            }
        }
    }

    async fn unload_when_idle(&self) -> Ending {
        loop {
            sleep(IDLE_CHECK_INTERVAL).await;
            if self.unload_if(|| self.shared.is_idle()) {
                return Err(ShareError::NotLoaded);
            }
            // A request whose connection has closed may have left a change unstored.
            self.shared.must_store.notify_one();
        }
    }

    /// No session can take hold of the share partition between `is_due` and its removal.
    fn unload_if(&self, is_due: impl FnOnce() -> bool) -> bool {
        let mut loaded = self.all.loaded.lock();
        let is_due = is_due();
        if is_due && loaded.get(&self.shared.key).is_some_and(|it| Arc::ptr_eq(it, self.shared)) {
            loaded.remove(&self.shared.key);
        }
        is_due
    }
}
