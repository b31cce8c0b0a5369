//! Recovery: replays the journal into the store, and then rebuilds every log's state from its
//! checkpoint and the entries after it.
//!
//! Where appends were not synced, a power cut can leave an entry whose body never reached the disk.
//! Such a log is truncated at that entry. This loses no synced batch, since a sync covers
//! everything before it.
//!
//! A directory of format 1 needs no other migration than this. RocksDB replays its own write-ahead
//! log one last time, and the old entries and extents stay as they are. Until the new version is
//! written to `klamm.properties`, all that recovery stores is valid in format 1 too.

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use crate::base::types::Offset;
use crate::storage::extent::Extents;
use crate::storage::index::{
    Body, CatalogEntry, Entry, JournalPosition, LogId, Position, follows_unsynced_in_format_1,
    key_suffix, load_number, make_spares, state_key,
};
use crate::storage::journal::{OnDamage, Replayed, replay, sync_leftovers};
use crate::storage::state::{CleanupState, Head, LogInner, LogState};
use crate::storage::store::{Family, Store, WriteBatch, damaged};

pub(super) struct Recovered {
    pub(super) logs: BTreeMap<LogId, Arc<LogInner>>,
    /// Bodies before this position were known to be on disk.
    pub(super) synced: Position,
    /// The caller must make these changes durable before anything is appended.
    pub(super) repairs: WriteBatch,
}

struct Recovery<'a> {
    store: &'a (dyn Store + 'static),
    extents: &'a Extents,
    synced: Position,
    accept_loss: bool,
    repairs: WriteBatch,
}

pub(super) fn recover(
    store: &(dyn Store + 'static),
    extents: &Extents,
    is_format_1: bool,
    accept_loss: bool,
) -> io::Result<Recovered> {
    let mut repairs = WriteBatch::default();
    // A migration that was cut short may have left a position, and format 1 may have run since.
    let position = if is_format_1 { None } else { JournalPosition::load(store)? };
    let synced = match position {
        Some(position) => {
            sync_leftovers(extents, position.synced)?;
            let on_damage = if accept_loss { OnDamage::Stop } else { OnDamage::Fail };
            let Replayed { synced, damage } = replay(extents, store, position, on_damage)?;
            if let Some(error) = damage {
                tracing::warn!(%error, "all that was written after the damage is dropped, as log.recovery.accept.loss allows");
            }
            synced
        }
        None => {
            let synced = Position::from_number(load_number(store, state_key::synced_position())?);
            sync_leftovers(extents, synced)?;
            make_spares(store, &mut repairs)?;
            synced
        }
    };
    Recovery { store, extents, synced, accept_loss, repairs }.run()
}

impl Recovery<'_> {
    fn run(mut self) -> io::Result<Recovered> {
        let mut logs = BTreeMap::new();
        self.store.try_scan(Family::State, state_key::catalog().range(), |key, value| {
            let id = LogId(key_suffix(key)?);
            let catalog_entry = CatalogEntry::parse(value)?;
            if catalog_entry.generation.is_some() {
                logs.insert(id, Arc::new(self.recover(id, catalog_entry)?));
            } else {
                // This is the incomplete copy of a move between directories that was cut short.
                id.delete_log(&mut self.repairs, Some(Offset(0)));
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(Recovered { logs, synced: self.synced, repairs: self.repairs })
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
            let has_gap = entry.follows != state.end;
            if has_gap && !follows_unsynced_in_format_1(value) && !self.accept_loss {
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
            state.delete_later_entries(&mut self.repairs, id);
        }
        let high_watermark = saved_high_watermark.min(state.end);
        if high_watermark < saved_high_watermark {
            id.put_high_watermark(&mut self.repairs, high_watermark);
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
            Body::InExtent(at) if at >= self.synced && !at.is_rewrite() => {
                self.extents.reader().is_intact(entry)
            }
            _ => Ok(true),
        }
    }
}
