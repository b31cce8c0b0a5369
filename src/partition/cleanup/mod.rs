//! Decides what goes from the partitions that this broker leads: by retention, by compaction, or
//! because a client asks. Followers learn of it from their fetches, and do the same.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_all;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Partition, PartitionError, Role, View};
use crate::base::clock::{Clock, Time};
use crate::base::types::{Offset, TopicId};
use crate::config::Config;
use crate::storage::{CleanupOffsets, LogDir, LogError, MaintenanceConfig};

/// A broker that restarts often must still get to its first check.
const FIRST_CHECK_WITHIN: Duration = Duration::from_secs(30);
const SIZE_CHECK_EVERY: Duration = Duration::from_secs(1);
/// Keeps a pass over many partitions from running back to back.
const PAUSE_PER_PARTITION: Duration = Duration::from_micros(2);
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
/// Between two regular checks, a log may pass its size limit by this part of it.
const LIMIT_PER_EXCESS: u64 = 8;
/// A check waits for the sync of any trim in its directory. So many are made before the first of
/// their trims begins.
const STARTS_AT_ONCE: usize = 256;

/// What a regular check of retention takes from one topic, for the log.
#[derive(Default)]
struct Removal {
    partitions: usize,
    offsets: i64,
}

/// One task looks after every partition.
pub(super) async fn run(
    config: Arc<Config>,
    clock: Arc<Clock>,
    dirs: Vec<Arc<LogDir>>,
    views: watch::Receiver<Arc<View>>,
) -> anyhow::Result<()> {
    let intervals = [config.retention_check_interval, config.compaction_check_interval];
    let mut left = intervals.map(|interval| interval.min(FIRST_CHECK_WITHIN));
    let mut growth: Vec<_> = dirs.iter().map(|dir| dir.watch_growth()).collect();
    let mut last = Instant::now();
    loop {
        let deadline = last + left.into_iter().fold(SIZE_CHECK_EVERY, Duration::min);
        let _ =
            timeout_at(deadline, select_all(growth.iter_mut().map(|it| Box::pin(it.changed()))))
                .await;
        let passed = std::mem::replace(&mut last, Instant::now()).elapsed();
        let [checks_age, checks_keys] = [0, 1].map(|kind| {
            let rest = left[kind].checked_sub(passed).filter(|rest| !rest.is_zero());
            left[kind] = rest.unwrap_or(intervals[kind]);
            rest.is_none()
        });

        let view = views.borrow().clone();
        let mut starts = Vec::new();
        let mut removals = BTreeMap::<TopicId, Removal>::new();
        for partition in view.led() {
            partition.resume_deletion();
            // A fault is reported where it happens, and the next pass tries again.
            let is_due = checks_age || !partition.log.dir().has_room();
            if let Ok(Some(start)) = partition.first_retained(is_due, clock.read()).await {
                if checks_age && start > partition.log_start_offset() {
                    let removal = removals.entry(partition.log.partition().topic).or_default();
                    removal.partitions += 1;
                    removal.offsets += start.0 - partition.log_start_offset().0;
                }
                starts.push((partition, start));
            }
            if starts.len() == STARTS_AT_ONCE {
                trim(&mut starts);
            }
        }
        trim(&mut starts);
        drop(starts);
        for (topic, Removal { partitions, offsets }) in removals {
            let topic = &*view.image.topics[&topic].name;
            tracing::info!(topic, partitions, offsets, "retention deletes records");
        }
        for partition in view.led().filter(|_| checks_keys) {
            let _ = partition.compact().await;
        }
        let pause = PAUSE_PER_PARTITION * view.image.partition_count as u32;
        drop(view);
        sleep(pause.max(SHORTEST_PAUSE)).await;
    }
}

fn trim(starts: &mut Vec<(&Partition, Offset)>) {
    starts.drain(..).for_each(|(partition, start)| {
        partition.set_cleanup_target(CleanupOffsets::starting_at(start))
    });
}

impl Partition {
    /// A log forgets its goal when it moves or a read fails. No follower could join the ISR then.
    fn resume_deletion(&self) {
        let Role::Leader(leadership) = &self.role else { return };
        let start = leadership.isr().required_start();
        if start > self.log_start_offset() {
            self.set_cleanup_target(CleanupOffsets::starting_at(start));
        }
    }

    /// `None` if the log needs no look yet.
    async fn first_retained(&self, is_due: bool, now: Time) -> Result<Option<Offset>, LogError> {
        let Some(retention) = self.config.retention.filter(|it| is_due || it.bytes.is_some())
        else {
            return Ok(None);
        };
        let size = self.log.offsets().size();
        let excess = |limit: u64| (limit / LIMIT_PER_EXCESS).min(self.config.segment_bytes);
        let is_over = retention.bytes.is_some_and(|limit| size > limit + excess(limit));
        if size == 0 || !(is_due || is_over) {
            return Ok(None);
        }
        self.log.first_retained(retention, now).await.map(Some)
    }

    async fn compact(&self) -> Result<(), LogError> {
        let (Some(rules), Role::Leader(leadership)) = (self.config.compaction, &self.role) else {
            return Ok(());
        };
        let cleaned = self.log.cleanable_end(rules).await?;
        let purged = self
            .log
            .tombstone_horizon_for(rules.tombstone_age)
            .min(leadership.isr().cleaned_everywhere());
        self.set_cleanup_target(CleanupOffsets {
            log_start_offset: Offset(0),
            first_dirty_offset: cleaned,
            tombstone_horizon: purged,
        });
        Ok(())
    }

    pub(super) fn set_cleanup_target(&self, marks: CleanupOffsets) {
        let (levels, reclaim_within) = (self.config.batch_rules.levels, self.config.reclaim_within);
        self.log.set_cleanup_target(
            self.epoch,
            marks,
            MaintenanceConfig { levels, reclaim_within },
        );
    }

    /// Begins to delete the records before `offset`, or all committed ones. Returns the start that
    /// the log will have.
    pub(crate) fn delete_before(&self, offset: Option<Offset>) -> Result<Offset, PartitionError> {
        let committed = self.high_watermark()?;
        if self.config.compaction.is_some() && self.config.retention.is_none() {
            return Err(PartitionError::KeepsRecords);
        }
        let start = offset.unwrap_or(committed);
        if start < Offset(0) || start > committed {
            return Err(PartitionError::OffsetOutOfRange);
        }
        if let Role::Leader(leadership) = &self.role {
            leadership.isr().require_start(start);
        }
        self.set_cleanup_target(CleanupOffsets::starting_at(start));
        Ok(start)
    }

    /// Waits until this replica starts at `offset` or later, durably.
    pub(crate) async fn started_at(&self, offset: Offset) -> Result<(), PartitionError> {
        self.wait_until(|now| (now.cleanup.log_start_offset >= offset).then_some(Ok(()))).await
    }

    /// The same for every follower that could become the leader. Returns the lowest start.
    pub(crate) async fn followers_started_at(
        &self,
        offset: Offset,
    ) -> Result<Offset, PartitionError> {
        let Role::Leader(leadership) = &self.role else { return Err(PartitionError::NotLeader) };
        let mut starts = leadership.watch_followers_start();
        tokio::select! {
            biased;
            Err(ended) = self.wait_until(|_| None) => Err(ended),
            Ok(start) = starts.wait_for(|&start| start >= offset) => Ok(self.log_start_offset().min(*start)),
        }
    }
}
