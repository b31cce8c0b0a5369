//! Which log has bodies where. A share is a run of one log's batches whose bodies are in one extent.
//!
//! Invariant: every entry that points into an extent lies within a share of that extent, which was
//! written together with it. A share may span other entries too, and its size is only a guide.

use std::io;
use std::ops::{ControlFlow, Range};

use prost::Message;

use super::format::{self, Position, ReplicaId, state};
use crate::base::types::Offset;
use crate::protocol::batch::{HEADER_BYTES, Header};
use crate::storage::store::{Family, Store, WriteBatch, damaged};

#[derive(Clone, Copy, Message)]
pub(super) struct Share {
    #[prost(uint64, tag = "1")]
    replica: u64,
    #[prost(int64, tag = "2")]
    first: i64,
    /// `None` while more batches may follow, or if the run that wrote it crashed.
    #[prost(int64, optional, tag = "3")]
    pub(super) end: Option<i64>,
    #[prost(uint64, tag = "4")]
    pub(super) bytes: u64,
    /// The log's count of edits when `bytes` was last counted.
    #[prost(uint64, tag = "5")]
    pub(super) edits: u64,
}

impl Share {
    pub(super) fn replica(&self) -> ReplicaId {
        ReplicaId(self.replica)
    }

    pub(super) fn offsets(&self) -> Range<Offset> {
        Offset(self.first)..self.end.map_or(Offset::MAX, Offset)
    }

    pub(super) fn put(&self, write: &mut WriteBatch, at: Position) {
        write.put(Family::State, &state::share(at), &[&self.encode_to_vec()]);
    }

    pub(super) fn all_of(
        store: &(dyn Store + 'static),
        extent: u32,
    ) -> io::Result<Vec<(Position, Self)>> {
        let mut shares = Vec::new();
        store.try_scan(Family::State, state::shares_of(extent).range(), |key, value| {
            let at = Position::from_number(format::key_suffix(key)?);
            shares.push((at, Self::decode(value).map_err(damaged)?));
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(shares)
    }
}

/// The share that is being written. The store has it without an end, so adding to it costs no write.
#[derive(Default)]
pub(super) struct Sharing(Option<(Position, Share)>);

impl Sharing {
    pub(super) fn add(
        &mut self,
        id: ReplicaId,
        at: Position,
        batch: &Header,
        write: &mut WriteBatch,
    ) {
        let first = batch.base_offset().0;
        // After a truncation the offsets start over.
        if self.0.is_some_and(|(open, share)| open.extent != at.extent || share.end > Some(first)) {
            self.close(write);
        }
        let (_, share) = self.0.get_or_insert_with(|| {
            let share = Share { replica: id.0, first, end: None, bytes: 0, edits: 0 };
            share.put(write, at);
            (at, share)
        });
        share.end = Some(batch.last_offset().next().0);
        share.bytes += (batch.size() - HEADER_BYTES) as u64;
    }

    pub(super) fn close(&mut self, write: &mut WriteBatch) {
        self.0.take().inspect(|(at, share)| share.put(write, *at));
    }

    /// The share under `at` as far as it has come, if that is this one.
    pub(super) fn get(&self, at: Position) -> Option<Share> {
        self.0.filter(|&(open, _)| open == at).map(|(_, share)| share)
    }

    /// For an extent that takes no more bodies. The store keeps the share as it has it.
    pub(super) fn forget(&mut self, at: Position) {
        self.0.take_if(|(open, _)| *open == at);
    }
}
