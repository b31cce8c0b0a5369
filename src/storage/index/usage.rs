//! Usage records, which say which logs have bodies in an extent. Garbage collection reads them
//! instead of every entry. One record covers a range of one log's offsets in one extent.
//!
//! Invariant: every entry that points into an extent lies within a usage record of that extent,
//! which is never stored later than the entry. A record's range may include entries that point
//! elsewhere, and its size is only an estimate.

use std::io;
use std::ops::{ControlFlow, Range};

use prost::Message;

use super::keys::{key_suffix, state_key};
use super::{LogId, Position, extent_bytes};
use crate::base::types::Offset;
use crate::protocol::batch::Header;
use crate::storage::store::{Family, Store, WriteBatch, damaged};

#[derive(Clone, Copy, Message)]
pub(crate) struct ExtentUsage {
    #[prost(uint64, tag = "1")]
    log_id: u64,
    #[prost(int64, tag = "2")]
    first: i64,
    /// `None` while more batches may follow, or if the broker crashed before it closed the record.
    #[prost(int64, optional, tag = "3")]
    pub(crate) end: Option<i64>,
    #[prost(uint64, tag = "4")]
    pub(crate) bytes: u64,
    /// The log's edit count when `bytes` was last computed.
    #[prost(uint64, tag = "5")]
    pub(crate) edit_count: u64,
}

impl ExtentUsage {
    pub(crate) fn log_id(&self) -> LogId {
        LogId(self.log_id)
    }

    pub(crate) fn offsets(&self) -> Range<Offset> {
        Offset(self.first)..self.end.map_or(Offset::MAX, Offset)
    }

    pub(crate) fn put(&self, write: &mut WriteBatch, at: Position) {
        write.put(Family::State, &state_key::usage(at), &[&self.encode_to_vec()]);
    }

    pub(crate) fn all_of(
        store: &(dyn Store + 'static),
        extent: u32,
    ) -> io::Result<Vec<(Position, Self)>> {
        let mut usages = Vec::new();
        store.try_scan(Family::State, state_key::usages_of(extent).range(), |key, value| {
            let at = Position::from_number(key_suffix(key)?);
            usages.push((at, Self::decode(value).map_err(damaged)?));
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(usages)
    }
}

/// The usage record that a log is adding to. The store has that record without an end, so adding a
/// batch costs no write.
#[derive(Default)]
pub(crate) struct OpenUsage(Option<(Position, ExtentUsage)>);

impl OpenUsage {
    /// Covers a batch whose body is at `at`. If that needs a new record, it goes into `write`.
    pub(crate) fn add(&mut self, id: LogId, at: Position, batch: &Header, write: &mut WriteBatch) {
        let first = batch.base_offset().0;
        // An offset that the open record covers already means that the log was truncated.
        if self.0.is_some_and(|(open, usage)| open.extent != at.extent || usage.end > Some(first)) {
            self.close(write);
        }
        let (_, usage) = self.0.get_or_insert_with(|| {
            let usage = ExtentUsage { log_id: id.0, first, end: None, bytes: 0, edit_count: 0 };
            usage.put(write, at);
            (at, usage)
        });
        usage.end = Some(batch.last_offset().next().0);
        usage.bytes += extent_bytes(batch);
    }

    /// Stores the open record with its end and size.
    pub(crate) fn close(&mut self, write: &mut WriteBatch) {
        if let Some((at, usage)) = self.0.take() {
            usage.put(write, at);
        }
    }

    /// The open record, if its key is `at`. It is newer than the stored one.
    pub(crate) fn get(&self, at: Position) -> Option<ExtentUsage> {
        self.0.filter(|&(open, _)| open == at).map(|(_, usage)| usage)
    }

    /// Takes the open record away without storing it, if its key is `at`. Its extent must take no
    /// more bodies.
    pub(crate) fn forget(&mut self, at: Position) -> Option<ExtentUsage> {
        self.0.take_if(|(open, _)| *open == at).map(|(_, usage)| usage)
    }
}
