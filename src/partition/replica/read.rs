//! Reads batches from one replica, at either isolation level.
//!
//! A read takes no lock against truncation, retention or compaction. It checks afterwards that none
//! of them has made its result wrong.

use super::{Partition, PartitionError};
use crate::base::env::when_testing_without;
use crate::base::types::Offset;
use crate::storage::{AbortedTxn, Chunk, ReadLimit};

/// A consumer's `isolation.level`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Isolation {
    ReadUncommitted,
    ReadCommitted,
}

impl Isolation {
    /// The first offset that a consumer at this level may not see.
    pub(in crate::partition) fn visible_end(
        self,
        high_watermark: Offset,
        last_stable_offset: Offset,
    ) -> Offset {
        let mut end = match self {
            Self::ReadUncommitted => high_watermark,
            Self::ReadCommitted => last_stable_offset,
        };
        when_testing_without!(StopAtLastStable, { end = high_watermark });
        end
    }
}

impl Partition {
    /// Reads about `bytes` of batches below the high watermark, and at least one batch if there is
    /// any. Coordinators load their state with this.
    pub(crate) async fn read(&self, from: Offset, bytes: usize) -> Result<Chunk, PartitionError> {
        self.read_within_epoch(from, ReadLimit::new(self.high_watermark()?, bytes)).await
    }

    /// Reads batches. Fails if retention has passed `from` meanwhile, or if the leader epoch has
    /// ended, since a truncation may then have replaced the records.
    pub(in crate::partition) async fn read_within_epoch(
        &self,
        from: Offset,
        limit: ReadLimit,
    ) -> Result<Chunk, PartitionError> {
        let chunk = self.log.read(from, limit).await;
        if from < self.checked_offsets()?.cleanup.log_start_offset {
            return Err(PartitionError::OffsetOutOfRange);
        }
        Ok(chunk?)
    }

    /// Reads batches for a `read_committed` consumer, with the aborted transactions among them.
    /// `limit` must end at the last stable offset or before.
    pub(in crate::partition) async fn read_with_aborted(
        &self,
        from: Offset,
        limit: ReadLimit,
    ) -> Result<(Chunk, Vec<AbortedTxn>), PartitionError> {
        loop {
            let before = self.checked_offsets()?.cleanup;
            let chunk = self.read_within_epoch(from, limit).await?;
            let mut may_have_aborted = chunk.batches.iter().any(|it| it.header.is_transactional());
            when_testing_without!(ListAborted, { may_have_aborted = false });
            let end = match chunk.batches.last() {
                Some(last) if may_have_aborted => last.header.last_offset().next(),
                _ => return Ok((chunk, Vec::new())),
            };
            let aborted = self.log.aborted(from..end).await;

            // The batches and the list were read at different times, so the list could lack a
            // transaction whose records are in `chunk`. The log forgets an aborted transaction in
            // two cases: when the log start offset passes it, and in a later round of compaction
            // than the one that removed its records. If a round has ended meanwhile, read again.
            let after = self.checked_offsets()?.cleanup;
            if from < after.log_start_offset {
                return Err(PartitionError::OffsetOutOfRange);
            }
            if after.first_dirty_offset == before.first_dirty_offset {
                return Ok((chunk, aborted?));
            }
        }
    }
}
