//! Transactions in one partition: opening and ending them, and reading only what they committed.

use super::{Partition, PartitionError};
use crate::base::env::Rule;
use crate::base::types::{LeaderEpoch, Offset, Producer, Timestamp};
use crate::protocol::batch::Marker;
use crate::storage::{
    AbortedTxn, AppendOrigin, Chunk, DecisionPosition, ProducerDescription, ReadLimit,
    SequenceError, VerificationGuard,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Isolation {
    ReadUncommitted,
    ReadCommitted,
}

impl Isolation {
    /// Where a consumer's view ends.
    pub(super) fn end(self, high_watermark: Offset, last_stable: Offset) -> Offset {
        match self {
            Self::ReadCommitted if Rule::StopAtLastStable.holds() => last_stable,
            _ => high_watermark,
        }
    }
}

impl Partition {
    /// Where the log ends, unless `producer` has a transaction open here. Only then may its batch
    /// be appended without a word from its coordinator.
    pub(crate) fn end_unless_open(&self, producer: Producer) -> Option<Offset> {
        (!self.log.is_open(producer)).then(|| self.log.log_end_offset())
    }

    /// Whether a later coordinator than that of `epoch` has ended a transaction of `producer` here.
    pub(crate) fn knows_successor_of(&self, epoch: LeaderEpoch, producer: Producer) -> bool {
        self.log.coordinator_epoch(producer.id) > Some(epoch.0)
            && Rule::DistrustDeposedCoordinator.holds()
    }

    pub(crate) fn check_writer(
        &self,
        producer: Producer,
        clearance: VerificationGuard,
    ) -> Result<(), SequenceError> {
        self.log.check_writer(producer, clearance)
    }

    /// Queues a marker. Returns the offset that must be committed for it to hold.
    pub(crate) fn append_marker(
        &self,
        marker: Marker,
        serial: Option<DecisionPosition>,
        now: Timestamp,
    ) -> Result<Offset, PartitionError> {
        self.check_enough_replicas()?;
        Ok(self.append(marker.to_batch(now), AppendOrigin::Marker(serial), None)?.end)
    }

    pub(crate) fn producers(&self) -> Result<Vec<ProducerDescription>, PartitionError> {
        self.progress().map(|_| self.log.producers())
    }

    /// Reads stable batches, and the aborted transactions among them.
    pub(super) async fn read_stable(
        &self,
        from: Offset,
        limit: ReadLimit,
    ) -> Result<(Chunk, Vec<AbortedTxn>), PartitionError> {
        loop {
            let cleaned = self.progress()?.cleanup.first_dirty_offset;
            let chunk = self.read_within_epoch(from, limit).await?;
            let is_transactional = chunk.batches.iter().any(|it| it.header.is_transactional());
            let Some(last) =
                chunk.batches.last().filter(|_| is_transactional && Rule::ListAborted.holds())
            else {
                return Ok((chunk, Vec::new()));
            };
            let aborted = self.log.aborted(from..last.header.last_offset().next()).await;
            // An abort leaves the list only when the start has passed it, or in a later round of
            // compaction than the one that took its records.
            match self.progress()?.cleanup {
                now if from < now.log_start_offset => return Err(PartitionError::OffsetOutOfRange),
                now if now.first_dirty_offset == cleaned => return Ok((chunk, aborted?)),
                _ => {}
            }
        }
    }
}
