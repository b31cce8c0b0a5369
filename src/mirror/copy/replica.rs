//! One partition of a fetcher: where it fetches from, and what it does with its part of a reply.

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError as Code;
use tokio::time::{Instant, timeout_at};

use super::Route;
use crate::base::env::when_testing_without;
use crate::base::types::{LeaderEpoch, Offset};
use crate::mirror::Context;
use crate::mirror::activity::{Activity, Progress};
use crate::partition::{FetchPosition, PartitionReply};
use crate::protocol::batch::Batch;
use crate::protocol::mirror::NewEpoch;
use crate::storage::{CleanupOffsets, LogError};

/// For a problem that may pass by itself.
const BACKOFF: Duration = Duration::from_secs(1);
/// For a problem that each try finds only after it has fetched the same records again.
const LONG_BACKOFF: Duration = Duration::from_secs(10);
/// No real log comes near this, and the arithmetic on offsets is safe below it.
const MAX_OFFSET: Offset = Offset(1 << 62);

/// Why a partition cannot simply go on.
pub(super) enum Hindrance {
    NeedsEpochAbove(LeaderEpoch),
    OutOfRange,
    /// The source has other records from this offset on, or none.
    Diverged(Offset),
    /// The source's broker may no longer lead the partition.
    Moved(Code),
    /// The problem, and when to try again.
    Stopped(String, Duration),
}

impl Hindrance {
    pub(super) fn stopped(problem: impl ToString) -> Self {
        Self::Stopped(problem.to_string(), BACKOFF)
    }
}

impl From<LogError> for Hindrance {
    fn from(error: LogError) -> Self {
        let backoff = if error == LogError::BadCopy { LONG_BACKOFF } else { BACKOFF };
        Self::Stopped(error.to_string(), backoff)
    }
}

pub(super) struct Replica {
    pub(super) route: Route,
    activity: Arc<Activity>,
    delayed_until: Option<Instant>,
    /// Where the log ended a few replies ago. Nothing more is fetched until that is committed.
    pub(super) earlier_end: Offset,
    /// The wait for that has timed out, so later fetches do not wait again.
    pub(super) is_backlogged: bool,
    source_start: Offset,
    /// Whether the copying has paused for so long that tombstones may be gone from the source. It is
    /// found out after each interruption, and cleared once the log has caught up.
    may_miss_tombstones: Option<bool>,
}

impl Replica {
    pub(super) fn new(route: Route, activity: Arc<Activity>) -> Self {
        Self {
            earlier_end: route.partition.end_and_epoch().0,
            route,
            activity,
            delayed_until: None,
            is_backlogged: false,
            source_start: Offset(0),
            may_miss_tombstones: None,
        }
    }

    pub(super) fn delay(&mut self, backoff: Duration) {
        self.delayed_until = Some(Instant::now() + backoff);
    }

    pub(super) fn stop(&mut self, problem: &str, backoff: Duration) {
        self.delay(backoff);
        self.note_disconnection(problem.into());
    }

    pub(super) fn note_disconnection(&mut self, problem: Arc<str>) {
        self.may_miss_tombstones = self.may_miss_tombstones.filter(|&may_miss| may_miss);
        self.activity.note_problem(self.route.partition.id(), problem);
    }

    pub(super) fn ask_for_epoch(&self, source_epoch: LeaderEpoch) -> NewEpoch {
        let partition = &self.route.partition;
        NewEpoch {
            topic: partition.id().topic.into(),
            index: partition.id().index,
            current_epoch: partition.epoch().0,
            source_epoch: source_epoch.0,
        }
    }

    /// `None` leaves the partition out of the next fetch.
    pub(super) async fn position(
        &mut self,
        deadline: Instant,
    ) -> Result<Option<FetchPosition>, Hindrance> {
        let was_backlogged = std::mem::take(&mut self.is_backlogged);
        if self.delayed_until.is_some_and(|until| until > Instant::now()) {
            return Ok(None);
        }
        let partition = &self.route.partition;
        if partition.has_truncated_log() {
            return Err(Hindrance::NeedsEpochAbove(self.route.source_epoch));
        }
        if partition.high_watermark().map_err(Hindrance::stopped)? < self.earlier_end {
            // This holds up the other partitions too, since the batches stay in memory till then.
            partition.await_mirrored(self.earlier_end).await?;
            partition.check_enough_replicas().map_err(Hindrance::stopped)?;
            let committed = timeout_at(deadline, partition.await_high_watermark(self.earlier_end));
            if was_backlogged || !matches!(committed.await, Ok(Ok(()))) {
                self.is_backlogged = true;
                return Ok(None);
            }
        }
        let (offset, mut last_fetched_epoch) = partition.end_and_epoch();
        when_testing_without!(MirrorByEpoch, { last_fetched_epoch = None });
        Ok(Some(FetchPosition {
            offset,
            last_fetched_epoch,
            current_leader_epoch: self.route.source_epoch,
            cleanup: CleanupOffsets::default(),
        }))
    }

    /// Has the log start where the source's does. Returns whether it is there yet.
    pub(super) fn follow_log_start(&self) -> bool {
        let partition = &self.route.partition;
        let is_there = partition.log_start_offset() >= self.source_start;
        if !is_there {
            partition.follow_log_start(self.source_start);
        }
        is_there
    }

    /// Returns where the log ends afterwards.
    pub(super) async fn apply(
        &mut self,
        cx: &Context,
        reply: Result<PartitionReply, Code>,
    ) -> Result<Offset, Hindrance> {
        let mut reply = reply.map_err(|code| match code {
            Code::OffsetOutOfRange => Hindrance::OutOfRange,
            Code::TopicAuthorizationFailed => {
                Hindrance::stopped("no ACL at the source lets the mirror read the topic")
            }
            Code::CorruptMessage | Code::UnknownServerError => {
                Hindrance::stopped(format!("the source cannot read its log, and answers {code}"))
            }
            _ => Hindrance::Moved(code),
        })?;
        let partition = self.route.partition.clone();
        if let Some(diverging) = reply.diverging_epoch() {
            self.activity.progress.lock().remove(&partition.id());
            return Err(Hindrance::Diverged(partition.divergence(diverging)));
        }

        let (mut end, _) = partition.end_and_epoch();
        self.activity.progress.lock().entry(partition.id()).or_default().source_end =
            Some(reply.high_watermark());
        let batches = reply.take_batches().map_err(|error| {
            Hindrance::Stopped(format!("at offset {end} or soon after, {error}"), LONG_BACKOFF)
        })?;
        if !batches.is_empty() {
            self.check(cx, &batches, end).await?;
            end = partition.append_mirrored(batches)?;
        }
        if end >= reply.high_watermark() {
            self.may_miss_tombstones = Some(false);
        }
        self.source_start = reply.cleanup_offsets().log_start_offset;
        let progress = Progress {
            source_end: Some(reply.high_watermark()),
            matched: Some((partition.epoch(), self.route.source_epoch)),
            problem: None,
        };
        self.activity.progress.lock().insert(partition.id(), progress);
        Ok(end)
    }

    /// Checks batches that are to follow `end`. The log itself checks their CRCs and their order.
    async fn check(
        &mut self,
        cx: &Context,
        batches: &[Batch],
        mut end: Offset,
    ) -> Result<(), Hindrance> {
        let partition = &self.route.partition;
        let mut has_holes = false;
        for Batch { header, .. } in batches {
            if header.leader_epoch() >= partition.epoch() {
                let epoch = header.leader_epoch().max(self.route.source_epoch);
                return Err(Hindrance::NeedsEpochAbove(epoch));
            }
            if header.base_offset() < Offset(0) || header.last_offset() > MAX_OFFSET {
                return Err(LogError::BadCopy.into());
            }
            has_holes |=
                header.base_offset() > end || header.record_count() < header.offset_count();
            end = header.last_offset().next();
        }
        if self.may_miss_tombstones.is_none() {
            let now = cx.broker.partitions.clock.read();
            self.may_miss_tombstones = Some(partition.may_have_missed_tombstones(now).await?);
        }
        if has_holes && self.may_miss_tombstones == Some(true) {
            let problem = "the source has compacted records that were not copied for longer than \
                           delete.retention.ms, so keys that it deleted could live on here; delete \
                           the topic here to copy it again";
            return Err(Hindrance::Stopped(problem.to_owned(), LONG_BACKOFF));
        }
        Ok(())
    }
}
