//! Reads for share groups, which want a number of records and not of bytes.

use std::ops::Range;

use super::{Isolation, Partition, PartitionError, Source};
use crate::base::types::Offset;
use crate::protocol::batch::Batch;
use crate::storage::remote::RemoteChunk;
use crate::storage::{AbortedTxn, AbortedTxns, Chunk, ReadLimit};

/// The batches that hold a range of offsets.
#[derive(Default)]
pub(crate) struct RangeRead {
    /// Each with whether it is for consumers: neither a transaction marker nor, if the read was
    /// `read_committed`, aborted.
    pub(crate) batches: Vec<(Batch, bool)>,
    /// The log has no other batch between the start of the range and here.
    pub(crate) end: Offset,
    /// The size of the first batch, if the limit kept even that one out.
    pub(crate) oversized_bytes: Option<usize>,
}

fn end_of(chunk: &Chunk) -> Option<Offset> {
    chunk.batches.last().map(|last| last.header.last_offset().next())
}

impl Partition {
    /// The offsets that a consumer at this level may read.
    pub(crate) fn readable(&self, isolation: Isolation) -> Result<Range<Offset>, PartitionError> {
        let offsets = self.checked_offsets()?;
        let high_watermark = offsets.high_watermark;
        let stable = match isolation {
            Isolation::ReadCommitted => self.last_stable_offset().min(high_watermark),
            Isolation::ReadUncommitted => high_watermark,
        };
        Ok(self.log_start_offset()..isolation.visible_end(high_watermark, stable))
    }

    /// The log end offset, including appends that are still queued.
    pub(crate) fn head_offset(&self) -> Offset {
        self.log.head_offset()
    }

    /// Waits until the log start offset and the high watermark are other than `known`.
    pub(crate) async fn await_change(&self, known: Range<Offset>) -> Result<(), PartitionError> {
        let mut images = self.tier.controller_client.watch_image();
        let has_changed = |high_watermark| known != (self.log_start_offset()..high_watermark);
        // A tiered partition's log start offset is in the metadata.
        while !has_changed(self.high_watermark()?) {
            tokio::select! {
                biased;
                changed = self.wait_until(|now| has_changed(now.high_watermark).then_some(Ok(()))) => return changed,
                Ok(()) = images.changed(), if self.tiering().is_some() => {}
            }
        }
        Ok(())
    }

    /// Like [`Self::try_read_range`], but it waits for the bucket.
    pub(crate) async fn read_range(
        &self,
        offsets: Range<Offset>,
        isolation: Isolation,
        limits: (usize, usize),
    ) -> Result<RangeRead, PartitionError> {
        loop {
            match self.try_read_range(offsets.clone(), isolation, limits).await {
                Err(PartitionError::Downloading) => self.await_download().await,
                outcome => return outcome,
            }
        }
    }

    /// Reads the batches that hold `offsets`, up to `bytes`. The first batch may have up to
    /// `first_batch_bytes`.
    pub(crate) async fn try_read_range(
        &self,
        offsets: Range<Offset>,
        isolation: Isolation,
        (bytes, first_batch_bytes): (usize, usize),
    ) -> Result<RangeRead, PartitionError> {
        loop {
            let visible_end = self.readable(isolation)?.end;
            let end = offsets.end.min(visible_end);
            let limit = ReadLimit { first_batch_bytes, ..ReadLimit::new(end, bytes) };
            let read = match self.source_of(offsets.start)? {
                Source::Local(from) => {
                    self.read_local_range(from, limit, visible_end, isolation).await
                }
                Source::Remote(remote) => {
                    let limit = ReadLimit { end: visible_end, ..limit };
                    let RemoteChunk { chunk, aborted } =
                        self.try_read_remote(&remote, offsets.start, (limit, end))?;
                    let end = end_of(&chunk).unwrap_or(offsets.start);
                    Ok(Some((chunk, end, aborted)))
                }
            };
            let (chunk, end, mut aborted) = match read {
                Ok(Some(read)) => read,
                Ok(None) | Err(PartitionError::OffsetOutOfRange) => continue,
                Err(error) => return Err(error),
            };
            aborted.retain(|_| isolation == Isolation::ReadCommitted);
            let aborted = AbortedTxns::new(&aborted);
            let batches = chunk.batches.into_iter().map(|batch| {
                let is_for_consumers = batch.header.record_count() > 0
                    && !batch.header.is_control()
                    && !aborted.cover(&batch.header);
                (batch, is_for_consumers)
            });
            let oversized_bytes = chunk.oversized_bytes;
            return Ok(RangeRead { batches: batches.collect(), end, oversized_bytes });
        }
    }

    /// What [`Self::read_through`] gives, and the aborted transactions among those batches. `None`
    /// means that they must be read again.
    async fn read_local_range(
        &self,
        from: Offset,
        limit: ReadLimit,
        visible_end: Offset,
        isolation: Isolation,
    ) -> Result<Option<(Chunk, Offset, Vec<AbortedTxn>)>, PartitionError> {
        let cleanup = self.check_read(from)?;
        let read = self.read_through(from, limit, visible_end).await;
        self.check_read(from)?;
        let (chunk, end) = read?;
        let aborted = match isolation {
            Isolation::ReadCommitted => self.aborted_among(&chunk, from, cleanup).await?,
            Isolation::ReadUncommitted => Some(Vec::new()),
        };
        Ok(aborted.map(|aborted| (chunk, end, aborted)))
    }

    /// A read leaves out the batch that crosses its limit's end. This adds it. Also returns the
    /// offset up to which nothing is left out.
    async fn read_through(
        &self,
        from: Offset,
        limit: ReadLimit,
        visible_end: Offset,
    ) -> Result<(Chunk, Offset), PartitionError> {
        let mut chunk = self.log.read(from, limit).await?;
        let next = end_of(&chunk).unwrap_or(from);
        if chunk.is_full || next >= limit.end {
            return Ok((chunk, next));
        }
        let first_batch_bytes = match chunk.bytes {
            0 => limit.bytes.max(limit.first_batch_bytes),
            taken => limit.bytes.saturating_sub(taken),
        };
        let one_batch = ReadLimit { end: visible_end, bytes: 0, first_batch_bytes, ..limit };
        let last = self.log.read(next, one_batch).await?;
        // With neither a batch nor a lack of room, compaction has left nothing up to the end.
        let end = end_of(&last).unwrap_or(if last.is_full { next } else { visible_end });
        if chunk.batches.is_empty() {
            return Ok((last, end));
        }
        chunk.batches.extend(last.batches);
        Ok((chunk, end))
    }
}
