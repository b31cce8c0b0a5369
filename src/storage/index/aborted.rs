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
    pub(crate) first: Offset,
    pub(in crate::storage) marker: Offset,
    /// Every transaction that began before this offset had ended by `marker`.
    pub(in crate::storage) stable: Offset,
}

impl AbortedTxn {
    pub(in crate::storage) fn put(&self, write: &mut WriteBatch, id: LogId) {
        let numbers = [self.producer.0, self.first.0, self.stable.0].map(i64::to_be_bytes);
        write.put(Family::Txn, &id.entry_key(self.marker), &[numbers.as_flattened()]);
    }

    pub(in crate::storage) fn parse(key: &[u8], mut value: &[u8]) -> io::Result<Self> {
        let mut next = || value.try_get_i64().map_err(damaged);
        let (producer, first, stable) = (ProducerId(next()?), Offset(next()?), Offset(next()?));
        Ok(Self { producer, first, marker: Offset(key_suffix(key)? as i64), stable })
    }
}
