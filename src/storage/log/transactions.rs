//! What a `read_committed` reader must know: how far all is decided, and what was aborted.
//!
//! Invariant: an aborted transaction is listed if and only if its marker is in the log. One write
//! batch adds or removes both.

use std::collections::BTreeMap;
use std::io;
use std::ops::{ControlFlow, Range};

use super::Log;
use crate::base::types::{Offset, Producer, ProducerId};
use crate::protocol::batch::{Batch, Header};
use crate::storage::index::AbortedTxn;
use crate::storage::state::{LogError, ProducerDescription, SequenceError, VerificationGuard};
use crate::storage::store::Family;

/// Aborted transactions, by producer and marker, each with its first offset.
pub(crate) struct AbortedTxns(BTreeMap<(ProducerId, Offset), Offset>);

impl AbortedTxns {
    pub(crate) fn cover(&self, header: &Header) -> bool {
        let Some(sender) = header.producer().filter(|_| header.is_transactional()) else {
            return false;
        };
        let offset = header.last_offset();
        let next = self.0.range((sender.id, offset.next())..=(sender.id, Offset::MAX)).next();
        next.is_some_and(|(_, &first)| first <= offset)
    }
}

impl Log {
    /// The last stable offset: every transaction with a record before it has a committed marker.
    pub(crate) fn last_stable(&self) -> Offset {
        let state = &mut self.inner.head().state;
        let stored = self.offsets();
        let firsts =
            [state.producers.first_open(), state.unreplicated_txns.first_at(stored.high_watermark)];
        let first = firsts.into_iter().flatten().fold(stored.high_watermark, Offset::min);
        first.max(stored.cleanup.log_start_offset)
    }

    /// The aborted transactions that reach into `offsets`, which must be stable.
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
        Ok(AbortedTxns(found.iter().map(|it| ((it.producer, it.marker), it.first)).collect()))
    }

    fn find_aborted(&self, offsets: Range<Offset>) -> io::Result<Vec<AbortedTxn>> {
        let (id, mut found) = (self.inner.id, Vec::new());
        self.dir.store.try_scan(
            Family::Txn,
            id.keys_from(offsets.start).range(),
            |key, value| {
                let aborted = AbortedTxn::parse(key, value)?;
                found.extend((aborted.first < offsets.end).then_some(aborted));
                let is_last = aborted.stable >= offsets.end;
                Ok(if is_last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            },
        )?;
        Ok(found)
    }

    pub(crate) fn is_open(&self, producer: Producer) -> bool {
        self.inner.head().state.producers.is_open(producer)
    }

    /// That of the producer's last marker.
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
