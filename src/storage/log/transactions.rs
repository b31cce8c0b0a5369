//! What a log knows of transactions: the last stable offset, the aborted transactions, and the
//! state of each producer.

use std::collections::BTreeMap;
use std::io;
use std::ops::{ControlFlow, Range};

use super::Log;
use crate::base::types::{Offset, Producer, ProducerId};
use crate::protocol::batch::{Batch, Header};
use crate::storage::index::AbortedTxn;
use crate::storage::state::{LogError, ProducerDescription, SequenceError, VerificationGuard};
use crate::storage::store::Family;

/// Aborted transactions. The key is the producer and the marker's offset, and the value the first
/// offset.
pub(crate) struct AbortedTxns(BTreeMap<(ProducerId, Offset), Offset>);

impl AbortedTxns {
    pub(crate) fn new(all: &[AbortedTxn]) -> Self {
        Self(all.iter().map(|it| ((it.producer, it.marker), it.first)).collect())
    }

    /// Whether the batch belongs to one of these transactions.
    pub(crate) fn cover(&self, header: &Header) -> bool {
        if !header.is_transactional() {
            return false;
        }
        let Some(sender) = header.producer() else { return false };
        let offset = header.last_offset();
        let next = self.0.range((sender.id, offset.next())..=(sender.id, Offset::MAX)).next();
        next.is_some_and(|(_, &first)| first <= offset)
    }
}

impl Log {
    /// The last stable offset: every transaction with a record before it has a marker below the
    /// high watermark.
    pub(crate) fn last_stable_offset(&self) -> Offset {
        let state = &mut self.inner.head().state;
        let stored = self.offsets();
        let firsts =
            [state.producers.first_open(), state.unreplicated_txns.first_at(stored.high_watermark)];
        let first = firsts.into_iter().flatten().fold(stored.high_watermark, Offset::min);
        first.max(stored.cleanup.log_start_offset)
    }

    /// The aborted transactions that overlap `offsets`, which must not pass the last stable offset.
    pub(crate) async fn aborted(
        &self,
        offsets: Range<Offset>,
    ) -> Result<Vec<AbortedTxn>, LogError> {
        if !self.has_abort_from(offsets.start) {
            return Ok(Vec::new());
        }
        self.on_disk(|log| log.find_aborted(offsets)).await
    }

    pub(in crate::storage) fn has_abort_from(&self, offset: Offset) -> bool {
        self.inner.head().state.last_abort >= Some(offset)
    }

    /// The aborted transactions that a run of batches may belong to.
    pub(in crate::storage) fn aborts_among<'a>(
        &self,
        batches: impl Iterator<Item = &'a Batch>,
    ) -> io::Result<AbortedTxns> {
        let mut offsets =
            batches.filter(|it| it.header.is_transactional()).map(|it| it.header.last_offset());
        let Some(first) = offsets.next() else { return Ok(AbortedTxns(BTreeMap::new())) };
        let found = self.find_aborted(first..offsets.last().unwrap_or(first).next())?;
        Ok(AbortedTxns::new(&found))
    }

    fn find_aborted(&self, offsets: Range<Offset>) -> io::Result<Vec<AbortedTxn>> {
        let id = self.inner.id;
        let mut found = Vec::new();
        self.dir.store.try_scan(
            Family::Txn,
            id.keys_from(offsets.start).range(),
            |key, value| {
                let aborted = AbortedTxn::parse(key, value)?;
                if aborted.first < offsets.end {
                    found.push(aborted);
                }
                let is_last = aborted.last_stable_offset >= offsets.end;
                Ok(if is_last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            },
        )?;
        Ok(found)
    }

    /// Whether the producer has an open transaction here, in this epoch.
    pub(crate) fn is_open(&self, producer: Producer) -> bool {
        self.inner.head().state.producers.is_open(producer)
    }

    /// The coordinator epoch of the producer's last marker.
    pub(crate) fn coordinator_epoch(&self, producer: ProducerId) -> Option<i32> {
        self.inner.head().state.producers.coordinator_epoch(producer)
    }

    /// Whether an append to the transaction of `producer` would be taken now.
    pub(crate) fn check_writer(
        &self,
        producer: Producer,
        guard: VerificationGuard,
    ) -> Result<(), SequenceError> {
        self.inner.head().state.producers.check_writer(producer, guard)
    }

    pub(crate) fn producers(&self) -> Vec<ProducerDescription> {
        let forget_before = self.dir.producer_cutoff(self.dir.clock.read());
        self.inner.head().state.producers.describe(forget_before)
    }
}
