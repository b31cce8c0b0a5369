//! The index of aborted transactions, which Kafka keeps in `.txnindex` files.
//!
//! Invariant: a transaction is in this index if and only if its abort marker is in the log. One
//! write batch adds or removes both.

use std::io;

use bytes::Buf;

use super::LogId;
use super::keys::key_suffix;
use crate::base::types::{Offset, ProducerId};
use crate::storage::store::{Family, WriteBatch, damaged};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct AbortedTxn {
    pub(crate) producer: ProducerId,
    /// The first offset of the transaction.
    pub(crate) first: Offset,
    /// The offset of the abort marker.
    pub(in crate::storage) marker: Offset,
    /// The last stable offset just after the marker: every transaction that began before it had
    /// ended.
    pub(in crate::storage) last_stable_offset: Offset,
}

impl AbortedTxn {
    pub(in crate::storage) fn put(&self, write: &mut WriteBatch, id: LogId) {
        let numbers =
            [self.producer.0, self.first.0, self.last_stable_offset.0].map(i64::to_be_bytes);
        write.put(Family::Txn, &id.entry_key(self.marker), &[numbers.as_flattened()]);
    }

    pub(in crate::storage) fn parse(key: &[u8], mut value: &[u8]) -> io::Result<Self> {
        let mut next = || value.try_get_i64().map_err(damaged);
        let producer = ProducerId(next()?);
        let first = Offset(next()?);
        let last_stable_offset = Offset(next()?);
        Ok(Self { producer, first, marker: Offset(key_suffix(key)? as i64), last_stable_offset })
    }
}
