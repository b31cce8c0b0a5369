//! Reads the partitions of one fetch in turn, within the byte limits that they share.

use super::plan::ReadPlan;
use super::types::{FetchLimits, FetchRedirect, FetchResult, Fetched, PartitionFetch};
use crate::partition::replica::{Isolation, PartitionError};
use crate::partition::view::View;
use crate::protocol::wire::Lease;
use crate::storage::{AbortedTxn, Arrivals, Chunk, CleanupOffsets, ReadLimit, SendFile};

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
    let mut reader = Reader {
        view,
        isolation,
        send_file: limits.send_file,
        leased_bytes: lease.bytes(),
        max_bytes: limits.max_bytes.min(lease.bytes()),
        bytes_read: 0,
    };
    let mut results = Vec::with_capacity(fetches.len());
    for (plan, fetch) in plans.iter().zip(fetches) {
        let result = match plan {
            Ok(plan) => reader.read_partition(plan, fetch).await,
            Err(error) => Err(*error),
        };
        if reader.bytes_read == 0
            && let Ok(fetched) = &result
            && let Some(bytes) = fetched.chunk.oversized_bytes
        {
            return Err(FirstBatchTooLarge { bytes });
        }
        results.push(result);
    }
    Ok(results)
}

/// One pass over the partitions of a fetch.
struct Reader<'a> {
    view: &'a View,
    isolation: Isolation,
    send_file: SendFile,
    leased_bytes: usize,
    max_bytes: usize,
    bytes_read: usize,
}

impl Reader<'_> {
    async fn read_partition(&mut self, plan: &ReadPlan<'_>, fetch: &PartitionFetch) -> FetchResult {
        let log = &plan.partition.log;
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
            fetched.producer_state = log.producers_before(cleanup.log_start_offset);
        }
        let should_read = fetch.offset < plan.end
            && plan.redirect.is_none()
            && plan.throttle.is_none_or(|throttle| throttle.allows_fetch(&self.view.image));
        if should_read {
            (fetched.chunk, fetched.aborted) = self.read_batches(plan, fetch).await?;
            if plan.is_catching_up {
                fetched.arrivals = arrival_times(plan, &fetched.chunk).await?;
            }
        }
        Ok(fetched)
    }

    async fn read_batches(
        &mut self,
        plan: &ReadPlan<'_>,
        fetch: &PartitionFetch,
    ) -> Result<(Chunk, Vec<AbortedTxn>), PartitionError> {
        // Only the first batch of the whole reply may exceed the byte limits. Zero switches that
        // off, so an empty lease counts as one byte: the read must still report the batch's size.
        let first_batch_bytes = if self.bytes_read == 0 { self.leased_bytes.max(1) } else { 0 };
        let limit = ReadLimit {
            end: plan.end,
            bytes: fetch.max_bytes.min(self.max_bytes.saturating_sub(self.bytes_read)),
            first_batch_bytes,
            send_file: self.send_file,
        };
        let partition = plan.partition;
        let (chunk, aborted) = match self.isolation {
            Isolation::ReadCommitted => partition.read_with_aborted(fetch.offset, limit).await?,
            Isolation::ReadUncommitted => {
                (partition.read_within_epoch(fetch.offset, limit).await?, Vec::new())
            }
        };
        self.bytes_read += chunk.bytes;
        if let Some(throttle) = plan.throttle {
            throttle.charge(chunk.bytes);
        }
        Ok((chunk, aborted))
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
