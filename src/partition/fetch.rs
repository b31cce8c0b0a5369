//! Reads many partitions under shared limits, and waits while they have too little.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::{Partition, PartitionError, TopicRef, View};
use crate::log::{Chunk, Progress, ReadLimit};
use crate::types::{LeaderEpoch, Offset};
use crate::wire::{Lease, Pool};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Wanted {
    pub(crate) topic: TopicRef,
    pub(crate) index: i32,
    pub(crate) offset: Offset,
    pub(crate) max_bytes: usize,
    /// The leader epoch that the client believes to be current.
    pub(crate) current_epoch: Option<LeaderEpoch>,
    /// The epoch of the record before `offset`, as the client read it.
    pub(crate) last_fetched_epoch: Option<LeaderEpoch>,
}

#[derive(Clone, Copy)]
pub(crate) struct FetchLimits {
    pub(crate) min_bytes: usize,
    pub(crate) max_bytes: usize,
    pub(crate) deadline: Instant,
}

#[derive(Debug, Default)]
pub(crate) struct Fetched {
    pub(crate) chunk: Chunk,
    pub(crate) high_watermark: Offset,
    pub(crate) log_start: Offset,
    /// The client has read records that this log does not have. It must go back to here.
    pub(crate) diverges_at: Option<(LeaderEpoch, Offset)>,
}

/// A partition that passed its checks, and how far it was stored when it was read.
struct Source<'a> {
    partition: &'a Partition,
    seen: Progress,
    diverges_at: Option<(LeaderEpoch, Offset)>,
}

/// Returns a result for each of `wanted`, in order, and the lease that covers their records.
pub(crate) async fn fetch(
    view: &View,
    wanted: &[Wanted],
    limits: FetchLimits,
    pool: &Pool,
) -> (Vec<Result<Fetched, PartitionError>>, Lease) {
    let mut may_wait = true;
    loop {
        let sources: Vec<_> = wanted.iter().map(|wanted| check(view, wanted)).collect();
        let (results, lease) = read(&sources, wanted, limits.max_bytes, pool).await;

        // Like Kafka, wait for the known partitions even if others are unknown.
        let is_urgent = |result: &Result<Fetched, PartitionError>| match result {
            Ok(fetched) => fetched.chunk.is_full || fetched.diverges_at.is_some(),
            Err(error) => {
                !matches!(error, PartitionError::Unknown | PartitionError::UnknownTopicId)
            }
        };
        let bytes: usize = results.iter().flatten().map(|fetched| fetched.chunk.bytes).sum();
        let is_done = bytes >= limits.min_bytes
            || results.iter().any(is_urgent)
            || results.iter().all(Result::is_err);
        if is_done || !may_wait || Instant::now() >= limits.deadline {
            return (results, lease);
        }
        drop((results, lease));
        let growth = grow_by(&sources, limits.min_bytes - bytes);
        may_wait = timeout_at(limits.deadline, growth).await.is_ok();
    }
}

fn check<'a>(view: &'a View, wanted: &Wanted) -> Result<Source<'a>, PartitionError> {
    let partition = view
        .partition(view.topic(&wanted.topic)?, wanted.index)?
        .check_epoch(wanted.current_epoch)?;
    let seen = partition.log.stored();
    if let Some(fault) = seen.fault {
        return Err(fault.into());
    }
    let mut diverges_at = None;
    if let Some(last_epoch) = wanted.last_fetched_epoch {
        let (epoch, end) =
            partition.end_of_epoch(last_epoch).ok_or(PartitionError::OffsetOutOfRange)?;
        diverges_at = (epoch < last_epoch || end < wanted.offset).then_some((epoch, end));
    }
    // Offsets between the high watermark and the log's end are in range, but give nothing yet.
    let is_past_end = wanted.offset > seen.end && wanted.offset > partition.log.end();
    if wanted.offset < partition.log_start() || (is_past_end && diverges_at.is_none()) {
        return Err(PartitionError::OffsetOutOfRange);
    }
    Ok(Source { partition, seen, diverges_at })
}

async fn read(
    sources: &[Result<Source<'_>, PartitionError>],
    wanted: &[Wanted],
    max_bytes: usize,
    pool: &Pool,
) -> (Vec<Result<Fetched, PartitionError>>, Lease) {
    let mut lease = pool.take_share(max_bytes);
    let leased = lease.bytes();

    let mut total = 0;
    let mut results = Vec::with_capacity(wanted.len());
    for (source, wanted) in sources.iter().zip(wanted) {
        let result = async {
            let source = source.as_ref().map_err(|&error| error)?;
            let Source { partition, seen, diverges_at } = *source;
            let mut chunk = Chunk::default();
            if diverges_at.is_none() {
                let bytes = wanted.max_bytes.min(leased.saturating_sub(total));
                let limit = ReadLimit { end: seen.end, bytes, at_least_one: total == 0 };
                chunk = partition.log.read(wanted.offset, limit).await?;
                total += chunk.bytes;
            }
            Ok(Fetched {
                chunk,
                high_watermark: seen.end,
                log_start: partition.log_start(),
                diverges_at,
            })
        };
        results.push(result.await);
    }
    if total > leased {
        // A first batch may exceed every limit. Holding a share while waiting for more could
        // deadlock, so the lease starts over.
        lease = Lease::default();
        pool.grow(&mut lease, total).await;
    }
    lease.shrink_to(total);
    (results, lease)
}

/// Waits until the logs have gained `bytes` between them, or one of them has failed.
async fn grow_by(sources: &[Result<Source<'_>, PartitionError>], bytes: usize) {
    let change = async |mut stored: watch::Receiver<Progress>, seen: Progress| {
        let now = stored.wait_for(|now| *now != seen).await.map(|now| *now);
        (stored, seen, now)
    };
    let mut changes: FuturesUnordered<_> = sources
        .iter()
        .flatten()
        .map(|source| change(source.partition.log.watch_stored(), source.seen))
        .collect();
    let mut gained = 0;
    while let Some((stored, seen, Ok(now))) = changes.next().await {
        gained += now.bytes - seen.bytes;
        if gained >= bytes as u64 || now.fault.is_some() {
            return;
        }
        changes.push(change(stored, now));
    }
}
