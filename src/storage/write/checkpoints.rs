//! Checkpoints that wait to be stored.
//!
//! Invariant: a checkpoint is stored only after every batch that it covers is durable and below the
//! high watermark. Recovery can therefore trust any checkpoint that it finds, and a truncation can
//! start from it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Writer;
use crate::base::sync::Mutex;
use crate::base::types::Offset;
use crate::storage::index::{LogId, Position};
use crate::storage::state::LogInner;
use crate::storage::store::WriteBatch;

/// Only a thread that holds the journal's lock uses these.
#[derive(Default)]
pub(super) struct PendingCheckpoints(Mutex<BTreeMap<LogId, PendingCheckpoint>>);

pub(super) struct PendingCheckpoint {
    pub(super) log: Arc<LogInner>,
    /// The checkpoint may be stored once the journal is synced up to `journal_end`, and the high
    /// watermark has reached `end`.
    pub(super) journal_end: Position,
    pub(super) end: Offset,
    pub(super) checkpoint: Vec<u8>,
}

impl PendingCheckpoints {
    /// An older checkpoint that is still waiting stays. If each newer one replaced it, a busy log
    /// might never have one that is ready.
    pub(super) fn add(&self, pending: PendingCheckpoint) {
        self.0.lock().entry(pending.log.id).or_insert(pending);
    }

    /// Moves the checkpoints that may be stored now into `write`.
    pub(super) fn take_ready(&self, synced: Position, write: &mut WriteBatch) {
        let is_ready = |each: &PendingCheckpoint| {
            each.journal_end <= synced && each.end <= each.log.high_watermark()
        };
        for (id, ready) in self.0.lock().extract_if(.., |_, each| is_ready(each)) {
            id.put_checkpoint(write, &ready.checkpoint);
        }
    }
}

impl Writer {
    /// Drops a log's checkpoint that is still waiting to be stored. An edit that outdates it calls
    /// this before it writes.
    pub(crate) fn forget_checkpoint(&self, id: LogId) {
        let _none_is_being_stored = self.journal.lock();
        self.checkpoints.0.lock().remove(&id);
    }
}
