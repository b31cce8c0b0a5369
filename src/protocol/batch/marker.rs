//! The control batches that end a transaction in a partition (KIP-98).

use bytes::Buf;

use super::{Batch, BatchBuilder, Header, Record};
use crate::base::types::{Producer, Timestamp};

const VERSION: [u8; 2] = [0, 0];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransactionResult {
    Abort = 0,
    Commit = 1,
}

impl TransactionResult {
    pub(crate) fn from_wire(commits: bool) -> Self {
        if commits { Self::Commit } else { Self::Abort }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Marker {
    pub(crate) producer: Producer,
    pub(crate) result: TransactionResult,
    /// The leader epoch of the coordinator's partition.
    pub(crate) coordinator_epoch: i32,
}

impl Marker {
    pub(crate) fn to_batch(self, now: Timestamp) -> Batch {
        let key = [VERSION, (self.result as i16).to_be_bytes()].concat();
        let value = [&VERSION[..], &self.coordinator_epoch.to_be_bytes()].concat();
        let mut builder = BatchBuilder::default();
        builder.push(now, Some(&key), Some(&value));
        let mut batch = builder.finish().expect("it has a record");
        batch.header.set_control();
        batch.in_transaction_of(self.producer, -1)
    }

    /// `None` unless the batch is a control batch with a marker.
    pub(crate) fn parse(header: &Header, mut body: &[u8]) -> Option<Self> {
        if !header.is_control() {
            return None;
        }
        let producer = header.producer()?;
        let record = Record::parse(&mut body, header).ok()?;
        let mut key = record.key?.get(2..)?;
        let mut value = record.value?.get(2..)?;
        let commits = key.try_get_i16().ok()? == TransactionResult::Commit as i16;
        let result = TransactionResult::from_wire(commits);
        Some(Self { producer, result, coordinator_epoch: value.try_get_i32().ok()? })
    }
}

impl Batch {
    pub(crate) fn marker(&self) -> Option<Marker> {
        Marker::parse(&self.header, &self.body)
    }

    pub(crate) fn in_transaction_of(mut self, producer: Producer, base_sequence: i32) -> Self {
        self.header.set_producer(producer, base_sequence);
        self.header.set_transactional(true);
        self.seal();
        self
    }

    /// The same batch without its transactional flag, so that it needs no marker.
    pub(crate) fn out_of_transaction(mut self) -> Self {
        self.header.set_transactional(false);
        self.seal();
        self
    }
}
