//! Reads the partitions of one fetch, within the byte limits that they share.

use super::plan::ReadPlan;
use super::types::{FetchLimits, FetchRedirect, FetchResult, Fetched, PartitionFetch};
use crate::partition::replica::{Isolation, PartitionError};
use crate::partition::view::View;
use crate::protocol::wire::Lease;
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
    let are_unthrottled = |one: &PendingRead, next: &PendingRead| {
        one.plan.throttle.is_none() && next.plan.throttle.is_none()
    };
    for together in pending.chunk_by(are_unthrottled) {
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
            if let Ok(fetched) = result
                && let Err(error) = read.add_records(fetched, chunk, isolation).await
            {
                *result = Err(error);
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
            None => CleanupOffsets::starting_at(cleanup.log_start_offset),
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
    fn of_log(&self) -> LogRead {
        LogRead {
            log: self.plan.partition.log.clone(),
            from: self.fetch.offset,
            end: self.plan.end,
            max_bytes: self.fetch.max_bytes,
        }
    }

    /// Checks that what was read still holds, and adds it to `fetched` with all that belongs to it.
    async fn add_records(
        &self,
        fetched: &mut Fetched,
        chunk: Result<Chunk, LogError>,
        isolation: Isolation,
    ) -> Result<(), PartitionError> {
        let Self { plan, fetch, .. } = self;
        plan.partition.check_read(fetch.offset)?;
        let chunk = chunk?;
        if isolation == Isolation::ReadCommitted {
            let aborted = plan.partition.aborted_among(&chunk, fetch.offset, plan.offsets.cleanup);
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
