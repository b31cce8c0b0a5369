//! Syncs, and the two things that depend on them: the synced position of the extents, and
//! checkpoints.
//!
//! Invariant: a checkpoint is stored only after every batch that it covers is durable and below the
//! high watermark. Recovery can therefore trust any checkpoint that it finds, and a truncation can
//! start from it.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Writer;
use super::group_commit::Append;
use crate::base::types::Offset;
use crate::storage::dir::Alarm;
use crate::storage::index::{LogId, Position, put_number, state_key};
use crate::storage::state::LogInner;
use crate::storage::store::{Family, WriteBatch};

/// Recovery must check every body that was written since the last sync. This bounds that work,
/// whatever `flush.ms` says.
const LONGEST_UNSYNCED: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Durability {
    ledger: Mutex<Ledger>,
    /// Held during a sync of the extents.
    extent_sync: Mutex<()>,
    /// Held during a sync of the store. It also keeps checkpoints, stored high watermarks and
    /// truncations from overtaking each other.
    store_sync: Mutex<()>,
    background_sync: Alarm,
    /// How many appends may have their body in an extent, and no entry yet.
    unindexed: AtomicUsize,
}

/// What the store has been told. Its lock is held while a group commit writes its entries.
#[derive(Default)]
struct Ledger {
    /// The synced position that the store holds.
    recorded: Position,
    /// Every body before this position has its entry in the store.
    indexed: Position,
    /// Checkpoints whose entries are written, but not yet known to be durable and below the high
    /// watermark.
    waiting: BTreeMap<LogId, PendingCheckpoint>,
}

struct PendingCheckpoint {
    log: Arc<LogInner>,
    /// The checkpoint may be stored once the extents are synced up to `extents_end`, and the high
    /// watermark has reached `end`.
    extents_end: Position,
    end: Offset,
    checkpoint: Vec<u8>,
}

impl Durability {
    pub(super) fn note_unindexed(&self, appends: usize) {
        self.unindexed.fetch_add(appends, Ordering::SeqCst);
    }
}

impl Writer {
    pub(super) fn sync_extents(&self) -> io::Result<()> {
        let _turn = self.durability.extent_sync.lock();
        let started = Instant::now();
        if self.health.attempt(|| self.extents.sync())? {
            self.metrics.extent_sync.record(started.elapsed());
        }
        Ok(())
    }

    /// Writes a commit's entries together with the synced position, so that recovery never doubts
    /// an entry that was acknowledged as synced.
    pub(super) fn write_commit(
        &self,
        mut write: WriteBatch,
        commit: &mut [Append],
    ) -> io::Result<()> {
        let mut ledger = self.durability.ledger.lock();
        let synced = self.extents.synced();
        if ledger.recorded != synced {
            ledger.recorded = synced;
            put_number(&mut write, Family::State, state_key::synced_position(), synced.to_number());
        }
        if !write.is_empty() {
            self.store.write(&write)?;
        }
        let unindexed = self.durability.unindexed.fetch_sub(commit.len(), Ordering::SeqCst);
        debug_assert!(unindexed >= commit.len(), "an append skipped the first stage");
        for append in commit {
            ledger.indexed = ledger.indexed.max(append.extents_end);
            if let Some(checkpoint) = append.checkpoint.take() {
                // Keep an older checkpoint that is still waiting. If each newer one replaced it, a
                // busy log might never have one that is ready.
                ledger.waiting.entry(append.log.id).or_insert_with(|| PendingCheckpoint {
                    log: append.log.clone(),
                    extents_end: append.extents_end,
                    end: append.log_end.end,
                    checkpoint,
                });
            }
        }
        Ok(())
    }

    /// Syncs the store, and then writes the checkpoints that this has made safe.
    pub(crate) fn sync_store(&self) -> io::Result<()> {
        let _turn = self.durability.store_sync.lock();
        let ready: Vec<_> = {
            let Ledger { recorded, waiting, .. } = &mut *self.durability.ledger.lock();
            let is_ready = |each: &PendingCheckpoint| {
                each.extents_end <= *recorded && each.end <= each.log.high_watermark()
            };
            waiting.extract_if(.., |_, each| is_ready(each)).collect()
        };
        let started = Instant::now();
        self.health.attempt(|| self.store.sync())?;
        self.metrics.wal_sync.record(started.elapsed());
        if ready.is_empty() {
            return Ok(());
        }
        // A log must not be removed between the check and the write, or its checkpoint would stay.
        let written = self.catalog.while_unchanged(|logs| {
            let mut write = WriteBatch::default();
            for (id, waiting) in &ready {
                if logs.contains_key(id) {
                    id.put_checkpoint(&mut write, &waiting.checkpoint);
                }
            }
            self.store.write(&write)
        });
        self.health.attempt(|| written)
    }

    /// Makes every batch that has its entry durable.
    pub(crate) fn sync_all(&self) -> io::Result<()> {
        self.sync_extents()?;
        self.health.attempt(|| self.write_commit(WriteBatch::default(), &mut []))?;
        self.sync_store()
    }

    /// The first extent that may hold a body whose entry is not written yet. Garbage collection
    /// must leave it and all later ones alone.
    pub(crate) fn first_open_extent(&self) -> u32 {
        let newest = self.extents.end().extent;
        match self.durability.unindexed.load(Ordering::SeqCst) {
            0 => newest,
            _ => self.durability.ledger.lock().indexed.extent.max(self.extents.first_of_this_run()),
        }
    }

    pub(super) fn flush_interval(&self, delay: Duration) {
        self.durability.background_sync.set_within(delay.min(LONGEST_UNSYNCED));
    }

    /// Waits until unsynced writes are due for [`Self::sync_all`].
    pub(crate) async fn sync_due(&self) {
        self.durability.background_sync.rung().await;
    }

    /// No batch gets its entry until the result is dropped.
    pub(crate) fn hold_commits(&self) -> impl Sized {
        self.durability.ledger.lock()
    }

    /// The writer stores no checkpoint and no high watermark until the result is dropped. An edit
    /// that stores its own holds this, so that an older one cannot overwrite them.
    pub(crate) fn hold_checkpoints(&self) -> impl Sized {
        self.durability.store_sync.lock()
    }

    /// Drops a log's checkpoint that is still waiting to be stored, since an edit has outdated it.
    pub(crate) fn forget_checkpoint(&self, id: LogId) {
        self.durability.ledger.lock().waiting.remove(&id);
    }
}
