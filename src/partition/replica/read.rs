//! Reads batches from one replica, at either isolation level.
//!
//! A read takes no lock against truncation, retention or compaction. It checks afterwards that none
//! of them has made its result wrong.

use super::{Partition, PartitionError, Source};
use crate::base::env::when_testing_without;
use crate::base::types::Offset;
use crate::storage::remote::RemoteRead;
use crate::storage::{AbortedTxn, Chunk, CleanupOffsets, ReadLimit};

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
        loop {
            let limit = ReadLimit::new(self.high_watermark()?, bytes);
            let local_from = match self.source_of(from)? {
                Source::Local(offset) => offset,
                Source::Remote(remote) => {
                    let prefetch_to = Some(self.local_log_start_offset());
                    let read = RemoteRead { from, limit, wanted_end: limit.end, prefetch_to };
                    return Ok(self.tier.bucket()?.read(&remote, read).await?.chunk);
                }
            };
            let chunk = self.log.read(local_from, limit).await;
            match self.check_read(local_from) {
                Err(PartitionError::OffsetOutOfRange) => {}
                checked => return checked.and(Ok(chunk?)),
            }
        }
    }

    /// Compaction may have dropped the tombstones before this offset.
    pub(crate) fn tombstone_horizon(&self) -> Offset {
        self.log.offsets().cleanup.tombstone_horizon
    }

    /// For after a read from disk. Fails if the leader epoch has ended, since a truncation may then
    /// have replaced the records. Also fails if `from` has left the disk meanwhile, and the caller
    /// should then look for it in the remote tier.
    pub(in crate::partition) fn check_read(
        &self,
        from: Offset,
    ) -> Result<CleanupOffsets, PartitionError> {
        let cleanup = self.checked_offsets()?.cleanup;
        if from < cleanup.log_start_offset {
            return Err(PartitionError::OffsetOutOfRange);
        }
        Ok(cleanup)
    }

    /// The aborted transactions among batches that end at the last stable offset or before.
    /// `before` are the log's cleanup offsets from before they were read. `None` means that they
    /// must be read again.
    pub(in crate::partition) async fn aborted_among(
        &self,
        chunk: &Chunk,
        from: Offset,
        before: CleanupOffsets,
    ) -> Result<Option<Vec<AbortedTxn>>, PartitionError> {
        let mut may_have_aborted = chunk.batches.iter().any(|it| it.header.is_transactional());
        when_testing_without!(ListAborted, { may_have_aborted = false });
        let end = match chunk.batches.last() {
            Some(last) if may_have_aborted => last.header.last_offset().next(),
            _ => return Ok(Some(Vec::new())),
        };
        let aborted = self.log.aborted(from..end).await;

        // The batches and the list were read at different times, so the list could lack a
        // transaction whose records are in `chunk`. The log forgets an aborted transaction in two
        // cases: when the log start offset passes it, and in a later round of compaction than the
        // one that removed its records.
        let after = self.check_read(from)?;
        if after.first_dirty_offset != before.first_dirty_offset {
            return Ok(None);
        }
        Ok(Some(aborted?))
    }
}
