//! Which log has bodies where. A share is a run of one log's batches whose bodies are in one extent.
//!
//! Invariant: every entry that points into an extent lies within a share of that extent, which was
//! written together with it. A share may span other entries too, and its size is only a guide.

use std::io;
use std::ops::{ControlFlow, Range};

use prost::Message;

use super::keys::{key_suffix, state_key};
use super::{LogId, Position};
use crate::base::types::Offset;
use crate::protocol::batch::{HEADER_BYTES, Header};
use crate::storage::store::{Family, Store, WriteBatch, damaged};

#[derive(Clone, Copy, Message)]
pub(crate) struct ExtentUsage {
    #[prost(uint64, tag = "1")]
    inner: u64,
    #[prost(int64, tag = "2")]
    first: i64,
    /// `None` while more batches may follow, or if the run that wrote it crashed.
    #[prost(int64, optional, tag = "3")]
    pub(crate) end: Option<i64>,
    #[prost(uint64, tag = "4")]
    pub(crate) bytes: u64,
    /// The log's count of edits when `bytes` was last counted.
    #[prost(uint64, tag = "5")]
    pub(crate) edit_count: u64,
}

impl ExtentUsage {
    pub(crate) fn inner(&self) -> LogId {
        LogId(self.inner)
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

/// The share that is being written. The store has it without an end, so adding to it costs no write.
#[derive(Default)]
pub(crate) struct OpenUsage(Option<(Position, ExtentUsage)>);

impl OpenUsage {
    pub(crate) fn add(&mut self, id: LogId, at: Position, batch: &Header, write: &mut WriteBatch) {
        let first = batch.base_offset().0;
        // After a truncation the offsets start over.
        if self.0.is_some_and(|(open, usage)| open.extent != at.extent || usage.end > Some(first)) {
            self.close(write);
        }
        let (_, usage) = self.0.get_or_insert_with(|| {
            let usage = ExtentUsage { inner: id.0, first, end: None, bytes: 0, edit_count: 0 };
            usage.put(write, at);
            (at, usage)
        });
        usage.end = Some(batch.last_offset().next().0);
        usage.bytes += (batch.size() - HEADER_BYTES) as u64;
    }

    pub(crate) fn close(&mut self, write: &mut WriteBatch) {
        self.0.take().inspect(|(at, usage)| usage.put(write, *at));
    }

    /// The share under `at` as far as it has come, if that is this one.
    pub(crate) fn get(&self, at: Position) -> Option<ExtentUsage> {
        self.0.filter(|&(open, _)| open == at).map(|(_, usage)| usage)
    }

    /// For an extent that takes no more bodies. The store keeps the share as it has it.
    pub(crate) fn forget(&mut self, at: Position) {
        self.0.take_if(|(open, _)| *open == at);
    }
}
