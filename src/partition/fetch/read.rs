//! Reads the partitions of one fetch, within the byte limits that they share.

use super::plan::ReadPlan;
use super::types::{FetchLimits, FetchRedirect, FetchResult, Fetched, PartitionFetch};
use crate::base::types::Offset;
use crate::partition::replica::{Isolation, PartitionError, Source};
use crate::partition::view::View;
use crate::protocol::wire::Lease;
use crate::storage::remote::{RemoteChunk, RemoteError, RemoteLog};
use crate::storage::{Arrivals, Chunk, CleanupOffsets, LogError, LogRead, ReadBudget};

/// The first batch of a reply may exceed the client's limits (KIP-74), but not the memory that the
/// fetch has leased. This one does, so nothing was read, and the fetch needs a lease of `bytes`.
pub(super) struct FirstBatchTooLarge {
    pub(super) bytes: usize,
}

/// Returns a result for each of `fetches`. `plans` has the plan for each, in the same order.
pub(super) async fn read_all(
    view: &View,
    isolation: Isolation,
    plans: &[Result<ReadPlan<'_>, PartitionError>],
    fetches: &[PartitionFetch],
    limits: FetchLimits,
    lease: &Lease,
) -> Result<Vec<FetchResult>, FirstBatchTooLarge> {
    let mut results = Vec::with_capacity(fetches.len());
    let mut pending = Vec::new();
    for (position, (plan, fetch)) in plans.iter().zip(fetches).enumerate() {
        results.push(plan.as_ref().map(|plan| without_records(plan, fetch)).map_err(|&it| it));
        if let Ok(plan) = plan
            && fetch.offset < plan.end
            && plan.redirect.is_none()
        {
            pending.push(PendingRead { position, plan, fetch });
        }
    }

    let max_bytes = limits.max_bytes.min(lease.bytes());
    let mut budget = ReadBudget::new(max_bytes, lease.bytes(), limits.send_file);
    let mut has_first_batch = false;
    // A throttled partition is read alone, since its bytes decide whether the next may be read.
    let is_plain = |read: &PendingRead| {
        read.plan.throttle.is_none() && matches!(read.plan.source, Source::Local(_))
    };
    for together in pending.chunk_by(|one, next| is_plain(one) && is_plain(next)) {
        if let Source::Remote(remote) = &together[0].plan.source {
            let result = &mut results[together[0].position];
            together[0].add_remote_records(result, remote, &mut budget, isolation);
            let chunk = result.as_ref().ok().map(|fetched| &fetched.chunk);
            if !has_first_batch && let Some(bytes) = chunk.and_then(|it| it.oversized_bytes) {
                return Err(FirstBatchTooLarge { bytes });
            }
            has_first_batch |= chunk.is_some_and(|chunk| chunk.bytes > 0);
            continue;
        }
        let throttle = together[0].plan.throttle;
        if throttle.is_some_and(|throttle| !throttle.allows_fetch(&view.image)) {
            continue;
        }
        let chunks = budget.read(together.iter().map(PendingRead::of_log).collect()).await;
        for (read, chunk) in together.iter().zip(chunks) {
            if let Ok(chunk) = &chunk {
                if !has_first_batch && let Some(bytes) = chunk.oversized_bytes {
                    return Err(FirstBatchTooLarge { bytes });
                }
                has_first_batch |= chunk.bytes > 0;
                if let Some(throttle) = throttle {
                    throttle.charge(chunk.bytes);
                }
            }
            let result = &mut results[read.position];
            let Ok(fetched) = result else { continue };
            match read.add_records(fetched, chunk, isolation).await {
                Ok(()) => {}
                // The records have left the disk, but not the log. A full chunk makes the reply go
                // out at once, so the client asks again.
                Err(PartitionError::OffsetOutOfRange)
                    if read.fetch.offset >= read.plan.partition.log_start_offset() =>
                {
                    fetched.chunk.is_full = true;
                }
                Err(error) => *result = Err(error),
            }
        }
    }
    Ok(results)
}

fn without_records(plan: &ReadPlan<'_>, fetch: &PartitionFetch) -> Fetched {
    let cleanup = plan.offsets.cleanup;
    let mut fetched = Fetched {
        high_watermark: plan.offsets.high_watermark,
        last_stable_offset: plan.last_stable_offset,
        cleanup: match fetch.follower_cleanup {
            Some(_) => cleanup,
            None => CleanupOffsets::starting_at(plan.log_start_offset),
        },
        redirect: plan.redirect,
        ..Fetched::default()
    };
    if plan.redirect == Some(FetchRedirect::BeforeLogStart) {
        fetched.producer_state = plan.partition.log.producers_before(cleanup.log_start_offset);
    }
    fetched
}

/// A partition that has records for the fetch's sender.
struct PendingRead<'a> {
    /// Where it stands among the fetch's partitions.
    position: usize,
    plan: &'a ReadPlan<'a>,
    fetch: &'a PartitionFetch,
}

impl PendingRead<'_> {
    fn from(&self) -> Offset {
        match self.plan.source {
            Source::Local(from) => from,
            Source::Remote(_) => self.fetch.offset,
        }
    }

    fn of_log(&self) -> LogRead {
        LogRead {
            log: self.plan.partition.log.clone(),
            from: self.from(),
            end: self.plan.end,
            max_bytes: self.fetch.max_bytes,
        }
    }

    /// Adds the records that are downloaded, or else the wait for them.
    fn add_remote_records(
        &self,
        result: &mut FetchResult,
        remote: &RemoteLog,
        budget: &mut ReadBudget,
        isolation: Isolation,
    ) {
        let Ok(fetched) = result else { return };
        let limit = budget.limit_of(&self.of_log());
        match self.plan.partition.try_read_remote(remote, self.fetch.offset, (limit, limit.end)) {
            Ok(RemoteChunk { chunk, aborted }) => {
                budget.spend(&chunk);
                // There is more, so the reply need not wait for `fetch.min.bytes`.
                fetched.chunk = Chunk { is_full: chunk.is_full || chunk.bytes > 0, ..chunk };
                if isolation == Isolation::ReadCommitted {
                    fetched.aborted = aborted;
                }
            }
            Err(RemoteError::Pending(download)) => fetched.download = Some(download),
            Err(error) => *result = Err(error.into()),
        }
    }

    /// Checks that what was read still holds, and adds it to `fetched` with all that belongs to it.
    async fn add_records(
        &self,
        fetched: &mut Fetched,
        chunk: Result<Chunk, LogError>,
        isolation: Isolation,
    ) -> Result<(), PartitionError> {
        let plan = self.plan;
        let from = self.from();
        plan.partition.check_read(from)?;
        let chunk = chunk?;
        if isolation == Isolation::ReadCommitted {
            let aborted = plan.partition.aborted_among(&chunk, from, plan.offsets.cleanup);
            let Some(aborted) = aborted.await? else {
                // A full chunk makes the reply go out at once, so the client asks again.
                fetched.chunk.is_full = true;
                return Ok(());
            };
            fetched.aborted = aborted;
        }
        if plan.is_catching_up {
            fetched.arrivals = arrival_times(plan, &chunk).await?;
        }
        fetched.chunk = chunk;
        Ok(())
    }
}

/// When the batches of `chunk` first arrived. A follower that copies them much later needs that, or
/// retention would take its copies to be new.
async fn arrival_times(plan: &ReadPlan<'_>, chunk: &Chunk) -> Result<Arrivals, PartitionError> {
    let (Some(first), Some(last)) = (chunk.batches.first(), chunk.batches.last()) else {
        return Ok(Arrivals::default());
    };
    let offsets = first.header.base_offset()..last.header.last_offset().next();
    Ok(plan.partition.log.arrivals(offsets).await?)
}
