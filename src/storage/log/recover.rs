//! Recovery: rebuilds every log of a directory from its checkpoint and the entries after it.
//!
//! Where appends were not synced, a power cut can leave an entry whose body never reached the disk.
//! Such a log is truncated at that entry. This loses no synced batch, since a sync covers
//! everything before it.

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use crate::base::types::Offset;
use crate::storage::extent::Extents;
use crate::storage::index::{Body, CatalogEntry, Entry, LogId, Position, key_suffix, state_key};
use crate::storage::state::{CleanupState, Head, LogInner, LogState};
use crate::storage::store::{Family, Store, WriteBatch, damaged};

pub(crate) struct Recovery<'a> {
    pub(crate) store: &'a (dyn Store + 'static),
    pub(crate) extents: &'a Extents,
    /// Bodies before this position are known to be on disk.
    pub(crate) synced: Position,
    pub(crate) accept_loss: bool,
    /// Collects the truncations. The caller must make them durable before anything is appended.
    pub(super) repairs: &'a mut WriteBatch,
}

impl Recovery<'_> {
    pub(crate) fn run(mut self) -> io::Result<BTreeMap<LogId, Arc<LogInner>>> {
        let mut logs = BTreeMap::new();
        self.store.try_scan(Family::State, state_key::catalog().range(), |key, value| {
            let id = LogId(key_suffix(key)?);
            let catalog_entry = CatalogEntry::parse(value)?;
            if catalog_entry.generation.is_some() {
                logs.insert(id, Arc::new(self.recover(id, catalog_entry)?));
            } else {
                // This is the incomplete copy of a move between directories that was cut short.
                id.delete_log(self.repairs, Some(Offset(0)));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(logs)
    }

    fn recover(&mut self, id: LogId, catalog_entry: CatalogEntry) -> io::Result<LogInner> {
        let partition = catalog_entry.partition;
        let cleanup = CleanupState::load(self.store, id)?;
        let mut state = LogState::load(self.store, id)?;
        let checkpointed = state.batches;
        let saved_high_watermark = id.load_high_watermark(self.store)?.max(state.end);

        let mut is_torn = false;
        self.store.try_scan(Family::Log, id.keys_from(state.end).range(), |_, value| {
            let entry = Entry::parse(value)?;
            // RocksDB's older WAL file can lose its unsynced tail while a newer one survives. A gap
            // after an unsynced batch is therefore normal, and a gap after a synced one is damage.
            let has_gap = entry.follows != state.end;
            if has_gap && !entry.follows_unsynced && !self.accept_loss {
                return Err(damaged(format!("partition {partition} lacks offset {}", state.end)));
            }
            is_torn = has_gap || !self.has_its_body(&entry)?;
            if is_torn {
                return Ok(ControlFlow::Break(()));
            }
            state.apply(&entry.header, entry.marker(), entry.appended_at);
            Ok(ControlFlow::Continue(()))
        })?;

        if is_torn {
            tracing::warn!(%partition, end = state.end.0, "unsynced records did not survive; the log is cut");
            state.delete_later_entries(self.repairs, id);
        }
        let high_watermark = saved_high_watermark.min(state.end);
        if high_watermark < saved_high_watermark {
            id.put_high_watermark(self.repairs, high_watermark);
        }
        let replayed = state.batches - checkpointed;
        let inner =
            LogInner::new(id, catalog_entry, Head::new(state, replayed), cleanup, high_watermark);
        if self.store.get(Family::State, &state_key::unsynced_flag(id))?.is_some() {
            inner.mark_unsynced();
        }
        Ok(inner)
    }

    fn has_its_body(&self, entry: &Entry<&[u8]>) -> io::Result<bool> {
        match entry.body {
            Body::InExtent(at) if at >= self.synced => self.extents.reader().is_intact(entry),
            _ => Ok(true),
        }
    }
}
