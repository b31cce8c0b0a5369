//! Rebuilds every log of a directory from its checkpoint and the entries after it.
//!
//! Where syncs were off, a power cut can leave an entry whose body never reached the disk. Such a
//! log is cut at that entry. No synced batch is lost by this, since a sync covers all before it.

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::catalog::erase;
use super::extents::Extents;
use super::format::{self, Body, Entry, Listing, Position, ReplicaId, state};
use super::front::Front;
use super::replica::Replica;
use super::summary::Summary;
use super::truncate::delete_after;
use crate::base::types::Offset;
use crate::storage::store::{Family, Store, WriteBatch, damaged};

pub(super) struct Recovery<'a> {
    pub(super) store: &'a (dyn Store + 'static),
    pub(super) extents: &'a Extents,
    /// Bodies before this position are known to be on disk.
    pub(super) synced: Position,
    pub(super) accept_loss: bool,
    /// The cuts. They must be durable before anything is appended.
    pub(super) repairs: &'a mut WriteBatch,
}

impl Recovery<'_> {
    pub(super) fn run(mut self) -> io::Result<BTreeMap<ReplicaId, Arc<Replica>>> {
        let mut replicas = BTreeMap::new();
        self.store.try_scan(Family::State, state::replicas().range(), |key, value| {
            let id = ReplicaId(format::key_suffix(key)?);
            match Listing::parse(value)? {
                Listing { generation: None, .. } => erase(self.repairs, id, Some(Offset(0))),
                listing => drop(replicas.insert(id, Arc::new(self.recover(id, listing)?))),
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(replicas)
    }

    fn recover(&mut self, id: ReplicaId, listing: Listing) -> io::Result<Replica> {
        let (partition, front) = (listing.partition, Front::load(self.store, id)?);
        let mut summary = Summary::load(self.store, id)?;
        let checkpointed = summary.batches;
        let mark = id.load_commit_mark(self.store)?.max(summary.end);

        let mut is_torn = false;
        self.store.try_scan(Family::Log, id.keys_from(summary.end).range(), |_, value| {
            let entry = Entry::parse(value)?;
            // An older WAL file can lose its unsynced tail while a newer one survives.
            let has_gap = entry.follows != summary.end;
            if has_gap && !entry.follows_unsynced && !self.accept_loss {
                return Err(damaged(format!("partition {partition} lacks offset {}", summary.end)));
            }
            is_torn = has_gap || !self.has_its_body(&entry)?;
            if is_torn {
                return Ok(ControlFlow::Break(()));
            }
            summary.apply(&entry.header, entry.marker(), entry.appended_at);
            Ok(ControlFlow::Continue(()))
        })?;

        if is_torn {
            tracing::warn!(%partition, end = summary.end.0, "unsynced records did not survive; the log is cut");
            delete_after(self.repairs, id, &summary);
        }
        let committed = mark.min(summary.end);
        if committed < mark {
            id.put_commit_mark(self.repairs, committed);
        }
        let replayed = summary.batches - checkpointed;
        let mut replica = Replica::new(id, listing, summary, front, replayed, committed);
        *replica.is_marked_unsynced.get_mut() =
            self.store.get(Family::State, &state::unsynced_mark(id))?.is_some();
        Ok(replica)
    }

    fn has_its_body(&self, entry: &Entry<&[u8]>) -> io::Result<bool> {
        match entry.body {
            Body::InExtent(at) if at >= self.synced => self.extents.reader().is_intact(entry),
            _ => Ok(true),
        }
    }
}
