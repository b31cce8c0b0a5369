//! Reads many partitions under shared limits, and waits while they have too little.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::source::{FetchOrigin, Source};
use super::{Isolation, PartitionError, PartitionManager, TopicRef, View};
use crate::base::types::{BrokerId, LeaderEpoch, Offset};
use crate::protocol::wire::{Lease, Pool};
use crate::storage::{
    AbortedTxn, Arrivals, Chunk, CleanupOffsets, LogOffsets, ReadLimit, SendFile,
};

/// A new high watermark waits this long for records to travel with to a follower.
const HIGH_WATERMARK_LINGER: Duration = Duration::from_millis(10);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PartitionFetch {
    pub(crate) topic: TopicRef,
    pub(crate) index: i32,
    pub(crate) offset: Offset,
    pub(crate) max_bytes: usize,
    /// The leader epoch that the client believes to be current.
    pub(crate) current_epoch: Option<LeaderEpoch>,
    /// The epoch of the record before `offset`, as the client read it.
    pub(crate) last_fetched_epoch: Option<LeaderEpoch>,
    /// A follower's own marks.
    pub(crate) held: Option<CleanupOffsets>,
    /// The high watermark and the marks that the client last heard in its session.
    pub(crate) reported: Option<(Offset, CleanupOffsets)>,
    /// The answer, if that is settled before any read.
    pub(crate) refusal: Option<PartitionError>,
}

#[derive(Clone, Copy)]
pub(crate) struct FetchLimits {
    pub(crate) min_bytes: usize,
    pub(crate) max_bytes: usize,
    pub(crate) deadline: Instant,
    pub(crate) send_file: SendFile,
}

#[derive(Debug, Default)]
pub(crate) struct Fetched {
    pub(crate) chunk: Chunk,
    pub(crate) high_watermark: Offset,
    pub(crate) last_stable: Offset,
    /// For a `read_committed` consumer.
    pub(crate) aborted: Vec<AbortedTxn>,
    /// Consumers learn only the start.
    pub(crate) marks: CleanupOffsets,
    pub(crate) detour: Option<FetchRedirect>,
    /// With [`FetchRedirect::StartsLater`]: what the follower must know of the batches that it misses.
    pub(crate) producers: Vec<u8>,
    /// For a follower that is catching up.
    pub(crate) arrivals: Arrivals,
}

/// Why a client gets no records here.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum FetchRedirect {
    /// It has read records that this log does not have, and must go back to here.
    Diverges(LeaderEpoch, Offset),
    /// This follower is in its rack (KIP-392).
    Nearer(BrokerId),
    /// It is a follower that ends before this log starts.
    StartsLater,
}

type Results = Vec<Result<Fetched, PartitionError>>;

/// A first batch may exceed every limit but the lease. This one is unread, and has so many bytes.
struct NeedsLease(usize);

impl PartitionManager {
    /// Returns a result for each of `wanted`, in order, and the lease that covers their records.
    pub(crate) async fn fetch(
        &self,
        reader: &FetchOrigin,
        wanted: &[PartitionFetch],
        limits: FetchLimits,
        pool: &Pool,
    ) -> (Results, Lease) {
        let is_follower = matches!(reader, FetchOrigin::Follower { .. });
        let (mut deadline, mut may_wait, mut granted) = (limits.deadline, true, None);
        loop {
            let view = self.view();
            let sources: Vec<_> =
                wanted.iter().map(|wanted| self.source(&view, reader, wanted)).collect();
            let mut lease = granted.take().unwrap_or_else(|| pool.take_share(limits.max_bytes));
            let read = self.read(&view, reader.isolation(), &sources, wanted, limits, &lease);
            let results = match read.await {
                Ok(results) => results,
                // Holding a share while waiting for more could deadlock.
                Err(NeedsLease(bytes)) => {
                    drop((lease, sources));
                    drop(view);
                    granted = Some(pool.take(bytes).await);
                    continue;
                }
            };
            let bytes: usize = results.iter().flatten().map(|fetched| fetched.chunk.bytes).sum();
            lease.shrink_to(bytes);

            // Like Kafka, wait for the known partitions even if others are unknown. A follower
            // waits out every error, since most last only until its metadata and ours agree.
            let is_urgent = |result: &Result<Fetched, PartitionError>| match result {
                Ok(fetched) => fetched.chunk.is_full || fetched.detour.is_some(),
                Err(error) => {
                    !is_follower
                        && !matches!(
                            error,
                            PartitionError::Unknown
                                | PartitionError::UnknownTopicId
                                | PartitionError::Forbidden
                        )
                }
            };
            let errors = results.iter().filter(|result| result.is_err()).count();
            let is_done = bytes >= limits.min_bytes
                || results.iter().any(is_urgent)
                || (errors == results.len() && !is_follower);
            if is_done || !may_wait || Instant::now() >= deadline {
                for (source, result) in sources.iter().zip(&results) {
                    if let (Ok(source), Ok(fetched)) = (source, result) {
                        source.partition.traffic.note_fetch(&fetched.chunk, is_follower);
                    }
                }
                return (results, lease);
            }
            let has_moved = |(result, wanted): (&Result<Fetched, _>, &PartitionFetch)| {
                result.as_ref().ok().zip(wanted.reported).is_some_and(|(fetched, heard)| {
                    (fetched.high_watermark, fetched.marks) != heard
                })
            };
            if is_follower && results.iter().zip(wanted).any(has_moved) {
                deadline = deadline.min(Instant::now() + HIGH_WATERMARK_LINGER);
            }
            drop((results, lease));
            tokio::select! {
                biased;
                has_grown = grow_by(&sources, limits.min_bytes - bytes, is_follower, &mut deadline) => may_wait = has_grown,
                Some(_) = self.view_at(view.image.version + 1), if errors > 0 => {}
            }
        }
    }

    async fn read(
        &self,
        view: &View,
        isolation: Isolation,
        sources: &[Result<Source<'_>, PartitionError>],
        wanted: &[PartitionFetch],
        FetchLimits { max_bytes, send_file, .. }: FetchLimits,
        lease: &Lease,
    ) -> Result<Results, NeedsLease> {
        let max_bytes = max_bytes.min(lease.bytes());
        let mut total = 0;
        let mut results = Vec::with_capacity(wanted.len());
        for (source, wanted) in sources.iter().zip(wanted) {
            let result = async {
                let source = source.as_ref().map_err(|&error| error)?;
                let Source { partition, seen, last_stable, end, detour, throttle, .. } = *source;
                let (mut chunk, mut aborted) = (Chunk::default(), Vec::new());
                if wanted.offset < end
                    && detour.is_none()
                    && throttle.is_none_or(|throttle| throttle.is_open(&view.image))
                {
                    let bytes = wanted.max_bytes.min(max_bytes.saturating_sub(total));
                    // Even an empty lease must learn the size of the first batch.
                    let first_batch_bytes = if total == 0 { lease.bytes().max(1) } else { 0 };
                    let limit = ReadLimit { end, bytes, first_batch_bytes, send_file };
                    match isolation {
                        Isolation::ReadCommitted => {
                            (chunk, aborted) = partition.read_stable(wanted.offset, limit).await?
                        }
                        Isolation::ReadUncommitted => {
                            chunk = partition.read_within_epoch(wanted.offset, limit).await?
                        }
                    }
                    total += chunk.bytes;
                    if let Some(throttle) = throttle {
                        throttle.charge(chunk.bytes);
                    }
                }
                Ok(Fetched {
                    arrivals: source.arrivals(&chunk).await?,
                    chunk,
                    high_watermark: seen.high_watermark,
                    last_stable,
                    aborted,
                    marks: match wanted.held {
                        Some(_) => seen.cleanup,
                        None => CleanupOffsets::starting_at(seen.cleanup.log_start_offset),
                    },
                    detour,
                    producers: match detour {
                        Some(FetchRedirect::StartsLater) => {
                            partition.log.producers_before(seen.cleanup.log_start_offset)
                        }
                        _ => Vec::new(),
                    },
                })
            };
            let result: Result<Fetched, PartitionError> = result.await;
            if total == 0
                && let Ok(fetched) = &result
                && let Some(bytes) = fetched.chunk.oversized_bytes
            {
                return Err(NeedsLease(bytes));
            }
            results.push(result);
        }
        Ok(results)
    }
}

/// Waits until the logs may have gained `bytes` between them, or one has failed or changed hands.
/// Returns false if the deadline came first.
async fn grow_by(
    sources: &[Result<Source<'_>, PartitionError>],
    bytes: usize,
    is_follower: bool,
    deadline: &mut Instant,
) -> bool {
    let change = async |mut stored: watch::Receiver<LogOffsets>, seen: LogOffsets| {
        let has_news = |now: &LogOffsets| {
            (now.high_watermark, now.epoch, now.fault)
                != (seen.high_watermark, seen.epoch, seen.fault)
                || (is_follower
                    && (now.log_end_offset, now.cleanup) != (seen.log_end_offset, seen.cleanup))
        };
        let now = stored.wait_for(has_news).await.map_or(seen, |now| *now);
        (stored, seen, now)
    };
    let mut changes: FuturesUnordered<_> = sources
        .iter()
        .flatten()
        .map(|source| change(source.partition.log.watch_offsets(), source.seen))
        .collect();
    let is_held_back =
        sources.iter().flatten().any(|source| source.end < source.seen.high_watermark);
    let mut gained = 0;
    loop {
        let next = async {
            match changes.next().await {
                Some(change) => change,
                None => std::future::pending().await,
            }
        };
        let Ok((stored, seen, now)) = timeout_at(*deadline, next).await else { return false };
        gained += now.bytes.saturating_sub(seen.bytes);
        // The size of what was stored before and becomes visible only now is not known.
        let is_unmeasured =
            !is_follower && (seen.high_watermark < seen.log_end_offset || is_held_back);
        if gained >= bytes as u64 || is_unmeasured || now.fault.is_some() || now.epoch != seen.epoch
        {
            return true;
        }
        if is_follower {
            *deadline = (Instant::now() + HIGH_WATERMARK_LINGER).min(*deadline);
        }
        changes.push(change(stored, now));
    }
}
