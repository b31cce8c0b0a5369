//! Transactions in one partition: the checks before a transaction's first append (KIP-890), and the
//! marker that ends it.

use super::{Partition, PartitionError};
use crate::base::env::when_testing_without;
use crate::base::types::{LeaderEpoch, Offset, Producer, Timestamp};
use crate::protocol::batch::Marker;
use crate::storage::{
    AppendOrigin, DecisionPosition, ProducerDescription, SequenceError, VerificationGuard,
};

impl Partition {
    /// `None` if `producer` has a transaction open here, so that its batches need no verification.
    ///
    /// Otherwise its coordinator must verify the transaction first, and this returns the log end
    /// offset. A marker of the producer at that offset or later voids the verification.
    pub(crate) fn verification_start_offset(&self, producer: Producer) -> Option<Offset> {
        if self.log.is_open(producer) {
            return None;
        }
        Some(self.log.head_offset())
    }

    /// Whether the last marker of `producer` here came from a later coordinator than the one with
    /// `coordinator_epoch`. That one has then been replaced, and its verification is worthless.
    pub(crate) fn has_seen_later_coordinator(
        &self,
        coordinator_epoch: LeaderEpoch,
        producer: Producer,
    ) -> bool {
        let mut is_replaced = self.log.coordinator_epoch(producer.id) > Some(coordinator_epoch.0);
        when_testing_without!(DistrustDeposedCoordinator, { is_replaced = false });
        is_replaced
    }

    /// Checks that the log would now accept an append to the transaction of `producer`.
    pub(crate) fn check_writer(
        &self,
        producer: Producer,
        guard: VerificationGuard,
    ) -> Result<(), SequenceError> {
        self.log.check_writer(producer, guard)
    }

    /// Queues a transaction marker. Returns the offset that the high watermark must reach before
    /// the marker counts as written.
    pub(crate) fn append_marker(
        &self,
        marker: Marker,
        decision: Option<DecisionPosition>,
        now: Timestamp,
    ) -> Result<Offset, PartitionError> {
        // A mirrored log has only the source's transactions. A producer of this cluster has written
        // nothing to it, and must still be able to end its own.
        if self.is_read_only {
            return Ok(Offset(0));
        }
        self.check_enough_replicas()?;
        let appended = self.append(marker.to_batch(now), AppendOrigin::Marker(decision), None)?;
        Ok(appended.end)
    }

    /// The producers that the log has state for, as DescribeProducers lists them.
    pub(crate) fn producers(&self) -> Result<Vec<ProducerDescription>, PartitionError> {
        self.checked_offsets()?;
        Ok(self.log.producers())
    }
}
