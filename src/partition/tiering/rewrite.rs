//! Decides which segments are written again, for one of three reasons.
//!
//! - Their topic is compacted, and a round is due.
//! - They are small, as a trickling partition's are. Merging them bounds the metadata, and the
//!   requests that a consumer causes.
//! - Their object should go: it is mostly unused, or it is in another cluster's folder.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::RemoteLogManager;
use super::packer::{LARGE_SEGMENT_BYTES, Packer};
use crate::base::clock::Time;
use crate::base::types::Offset;
use crate::cluster::metadata::{KEPT_SNAPSHOTS, RemoteLogChange, Tiers};
use crate::config::Compaction;
use crate::partition::replica::Partition;
use crate::storage::remote::{ObjectId, RemoteError, RemoteLog, Segment, Work};

/// This many small segments in a row are merged.
const MIN_MERGED: usize = 8;
/// Merging makes the older records wait for the newer ones to expire. A merged segment spans at
/// most this part of `retention.ms`.
const MAX_SPAN_DIVISOR: u32 = 4;
/// An object with any unused bytes goes after this many upload intervals, which is a day by default.
/// Otherwise a deleted topic's records could stay for as long as their neighbours'.
const MAX_PASSES_WITH_UNUSED_BYTES: usize = 24 * KEPT_SNAPSHOTS;

/// For how many passes each object has had unused bytes.
type Sparse = BTreeMap<ObjectId, usize>;

impl RemoteLogManager {
    pub(super) async fn rewrite_in_background(self: Arc<Self>) -> anyhow::Result<()> {
        let interval = self.settings.upload_interval;
        let mut sparse = Sparse::new();
        let mut unwanted = BTreeSet::new();
        let mut next_survey = Instant::now();
        loop {
            sleep(self.config.compaction_check_interval.min(interval)).await;
            if Instant::now() >= next_survey {
                next_survey = Instant::now() + interval;
                let tiers = self.tier.controller_client.image().tiers.clone();
                let survey = self.env.side_job(move || unwanted_objects(&tiers, &sparse));
                (unwanted, sparse) = survey.await;
            }
            let outcome = self.rewrite_pass(&unwanted).await;
            self.bucket.report(Work::Rewrite, outcome.err().map(|error| format!("{error:#}")));
        }
    }

    async fn rewrite_pass(&self, unwanted: &BTreeSet<ObjectId>) -> anyhow::Result<()> {
        let controller_client = &self.tier.controller_client;
        let mut packer = Packer::new(self);
        let mut rounds = Vec::new();
        for partition in self.led_partitions() {
            let Some(remote) = partition.remote_log() else { continue };
            match self.rewrite_partition(&partition, &remote, unwanted, &mut packer).await {
                Ok(outcome) => rounds.extend(outcome.map(|change| partition.proposal(change))),
                // The bucket has reported that, and it must not stop the other partitions.
                Err(error) if matches!(error.downcast_ref(), Some(RemoteError::Damaged)) => {}
                Err(error) => return Err(error),
            }
        }
        // A round counts only if all its segments do. Otherwise an old value could outlive its
        // tombstone.
        let refused = packer.finish().await?;
        rounds.retain(|round| !refused.contains(&round.change.partition.into()));
        if !rounds.is_empty() {
            controller_client.propose_tiers(rounds).await;
        }
        Ok(())
    }

    /// If that was a round of compaction, this returns the change that ends it.
    async fn rewrite_partition(
        &self,
        partition: &Partition,
        remote: &RemoteLog,
        unwanted: &BTreeSet<ObjectId>,
        packer: &mut Packer<'_>,
    ) -> anyhow::Result<Option<RemoteLogChange>> {
        let clock = self.tier.controller_client.clock();
        let round = match partition.due_compaction(remote, clock.read()) {
            Some(bounds) => {
                let levels = partition.config.batch_rules.levels;
                let round =
                    self.bucket.begin_round(remote, bounds, self.config.key_map_bytes, levels);
                Some(Arc::new(round.await?))
            }
            None => None,
        };
        let limits = partition.merge_limits();
        let groups = match &round {
            Some(round) => limits.split(remote.overlapping(round.swept.clone())),
            None => limits.groups_to_rewrite(&remote.segments, unwanted),
        };
        for group in groups {
            let object = packer.object_for(bytes_of(group)).await?;
            let segment = self.bucket.rewrite(remote, group, round.as_ref(), object).await?;
            packer.add(partition, segment, group);
        }
        Ok(round.map(|round| RemoteLogChange {
            compaction: Some(round.outcome(&remote.compaction, clock.read().stamp)),
            ..RemoteLogChange::starting_at(partition.log.partition(), Offset(0))
        }))
    }
}

/// The objects whose segments should move, and the next state of `sparse`.
fn unwanted_objects(tiers: &Tiers, sparse: &Sparse) -> (BTreeSet<ObjectId>, Sparse) {
    let mut sizes = BTreeMap::<ObjectId, (u64, u64)>::new();
    for segment in tiers.segments() {
        sizes.entry(segment.object).or_insert((0, segment.object_bytes)).0 +=
            segment.stored_bytes();
    }
    let own_folder = tiers.folder.as_ref().map(|state| state.folder());
    let mut unwanted = BTreeSet::new();
    let mut next = Sparse::new();
    for (object, (used, total)) in sizes {
        let passes = sparse.get(&object).map_or(1, |passes| passes + 1);
        if used < total {
            next.insert(object, passes);
        }
        // Other leaders may be about to merge their segments of it, so give them a pass.
        let is_wasteful = used < total / 2 && passes > 1;
        if is_wasteful
            || passes > MAX_PASSES_WITH_UNUSED_BYTES
            || Some(object.folder()) != own_folder
        {
            unwanted.insert(object);
        }
    }
    (unwanted, next)
}

fn bytes_of(segments: &[Arc<Segment>]) -> u64 {
    segments.iter().map(|segment| segment.bytes).sum()
}

/// How much may become one segment.
struct MergeLimits {
    bytes: u64,
    span: Option<Duration>,
}

impl MergeLimits {
    /// Splits `segments` into the longest runs that these limits allow.
    fn split<'a>(&self, mut segments: &'a [Arc<Segment>]) -> Vec<&'a [Arc<Segment>]> {
        let mut groups = Vec::new();
        while let Some(first) = segments.first() {
            let mut bytes = 0;
            let fitting = segments.iter().take_while(|segment| {
                bytes += segment.bytes;
                bytes <= self.bytes
                    && self.span.is_none_or(|span| segment.time().minus(span) <= first.time())
            });
            let (group, rest) = segments.split_at(fitting.count().max(1));
            groups.push(group);
            segments = rest;
        }
        groups
    }

    fn groups_to_rewrite<'a>(
        &self,
        segments: &'a [Arc<Segment>],
        unwanted: &BTreeSet<ObjectId>,
    ) -> Vec<&'a [Arc<Segment>]> {
        let is_small = |segment: &Arc<Segment>| segment.bytes < LARGE_SEGMENT_BYTES;
        let is_unwanted = |segment: &Arc<Segment>| unwanted.contains(&segment.object);
        let mut groups = Vec::new();
        for run in segments.chunk_by(|one, next| is_small(one) && is_small(next)) {
            for group in self.split(run) {
                let (kept, merged) = group.split_at(merge_start(group));
                let moved = kept.chunk_by(|one, next| is_unwanted(one) == is_unwanted(next));
                groups.extend(moved.filter(|run| is_unwanted(&run[0])));
                groups.extend((!merged.is_empty()).then_some(merged));
            }
        }
        groups
    }
}

/// Where the segments begin that are worth merging into one. The first of them must at least double
/// by it, so a record is copied only a few times however slowly its partition grows.
fn merge_start(group: &[Arc<Segment>]) -> usize {
    let mut rest = bytes_of(group);
    let candidates = &group[..(group.len() + 1).saturating_sub(MIN_MERGED)];
    let start = candidates.iter().position(|first| {
        rest -= first.bytes;
        first.bytes <= rest
    });
    start.unwrap_or(group.len())
}

impl Partition {
    fn merge_limits(&self) -> MergeLimits {
        let age = self.config.retention.and_then(|retention| retention.age);
        MergeLimits { bytes: self.max_segment_bytes(), span: age.map(|age| age / MAX_SPAN_DIVISOR) }
    }

    /// If a round is due: how far it should compact, and its tombstone horizon.
    fn due_compaction(&self, remote: &RemoteLog, now: Time) -> Option<(Offset, Offset)> {
        let settings = self.config.compaction.filter(|_| self.config.is_cleaned)?;
        let state = &remote.compaction;
        let dirty =
            state.first_dirty_offset().max(remote.start)..self.remote_cleanable_end(remote)?;
        let end = cleanable_end(remote, dirty.clone(), settings, now);
        let horizon = state.tombstones_compacted_by(now.cutoff(settings.delete_retention));
        (end > dirty.start || horizon > state.tombstone_horizon()).then_some((end, horizon))
    }

    /// A record is compacted in the bucket only once no replica's disk has an older value of its key.
    /// `delete.retention.ms` then counts from a time at which neither tier serves a deleted value.
    fn remote_cleanable_end(&self, remote: &RemoteLog) -> Option<Offset> {
        let local = self.log.offsets().cleanup;
        let on_followers = self.leadership()?.isr().compacted_on_all_followers();
        let end = local.first_dirty_offset.min(on_followers).max(local.log_start_offset);
        Some(end.min(remote.end()))
    }
}

/// How far into `dirty` the topic's settings want the remote tier compacted now.
fn cleanable_end(
    remote: &RemoteLog,
    mut dirty: Range<Offset>,
    settings: Compaction,
    now: Time,
) -> Offset {
    let segments = remote.overlapping(dirty.clone());
    if !settings.min_lag.is_zero()
        && let Some(young) = segments.iter().find(|it| it.time() >= now.cutoff(settings.min_lag))
    {
        dirty.end = young.offsets().start;
    }
    let bytes_in = |offsets: &Range<Offset>| -> u64 {
        remote.overlapping(offsets.clone()).iter().map(|it| it.bytes_in(offsets)).sum()
    };
    let ratio = bytes_in(&dirty) as f64 / bytes_in(&(remote.start..dirty.end)).max(1) as f64;
    let is_overdue =
        segments.first().is_some_and(|it| it.lag_time() < now.cutoff(settings.max_lag));
    if is_overdue || ratio >= settings.min_dirty_ratio {
        dirty.end.max(dirty.start)
    } else {
        dirty.start
    }
}
