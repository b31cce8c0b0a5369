//! What one log keeps in memory.

mod cleanup;
mod log_state;
mod offsets;
mod producers;
mod tail;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use crate::base::types::{LeaderEpoch, Offset, PartitionId, Timestamp};
use crate::storage::index::{CatalogEntry, LogId, OpenUsage};
use crate::storage::log::LogError;
use crate::storage::maintenance::CleanupTarget;
pub(crate) use cleanup::{CleanupOffsets, CleanupState};
pub(crate) use log_state::LogState;
pub(crate) use offsets::{LogEnd, LogOffsets, UnsavedMarks};
pub(crate) use producers::{
    AppendOrigin, DecisionPosition, ProducerDescription, ProducerStates, SequenceError,
    VerificationGuard,
};
use tail::Tail;
pub(crate) use tail::TailCache;

/// A restart replays about this many entries of a log.
const BATCHES_PER_CHECKPOINT: u64 = 256;
/// A checkpoint lists every producer, so more producers make them rarer.
const BATCHES_PER_PRODUCER: u64 = 8;

pub(crate) struct LogInner {
    pub(super) id: LogId,
    pub(super) partition: PartitionId,
    pub(super) head: Mutex<Head>,
    pub(super) stored: watch::Sender<LogOffsets>,
    pub(super) tail: Tail,
    pub(super) open_usage: Mutex<OpenUsage>,
    /// It changes only under the directory's `editing` lock.
    pub(super) cleanup: Mutex<CleanupState>,
    pub(super) target: Mutex<CleanupTarget>,
    /// Where a read last met damage.
    pub(super) corrupt_offset: Mutex<Option<Offset>>,
    /// Rises when work that spans several steps must be given up.
    pub(super) invalidations: AtomicU32,
    /// How many moves to another directory are under way.
    pub(super) relocations: AtomicU32,
    pub(super) generation: Mutex<Option<u64>>,
    /// Held during a truncation, which must end before the epoch does.
    pub(super) truncating: Arc<tokio::sync::Mutex<()>>,
    pub(super) has_unsaved_mark: AtomicBool,
    pub(super) is_marked_unsynced: AtomicBool,
}

/// The appending end. It runs ahead of what is stored.
pub(crate) struct Head {
    pub(super) state: LogState,
    /// The only leader epoch whose writes are taken.
    pub(super) epoch: Option<LeaderEpoch>,
    closed: bool,
    /// How many batches the log had when it was opened with nothing to replay, if it was.
    pub(super) clean_at: Option<u64>,
    /// How many batches the log will have at its next checkpoint.
    checkpoint_due_at: u64,
    unsynced_records: u64,
}

impl LogInner {
    /// `replayed` is how many of the summary's batches its stored checkpoint lacks.
    pub(super) fn new(
        id: LogId,
        CatalogEntry { partition, generation }: CatalogEntry,
        state: LogState,
        cleanup: CleanupState,
        replayed: u64,
        high_watermark: Offset,
    ) -> Self {
        Self {
            id,
            partition,
            stored: watch::Sender::new(LogOffsets::new(&state, &cleanup, high_watermark)),
            head: Mutex::new(Head {
                clean_at: (replayed == 0).then_some(state.batches),
                checkpoint_due_at: state.batches - replayed + BATCHES_PER_CHECKPOINT,
                state,
                epoch: None,
                closed: false,
                unsynced_records: 0,
            }),
            tail: Tail::default(),
            open_usage: Mutex::default(),
            cleanup: Mutex::new(cleanup),
            target: Mutex::default(),
            corrupt_offset: Mutex::default(),
            invalidations: AtomicU32::new(0),
            relocations: AtomicU32::new(0),
            generation: Mutex::new(generation),
            truncating: Arc::default(),
            has_unsaved_mark: AtomicBool::new(false),
            is_marked_unsynced: AtomicBool::new(false),
        }
    }

    /// The head, for a writer of `epoch`.
    pub(super) fn head_in(&self, epoch: LeaderEpoch) -> Result<MutexGuard<'_, Head>, LogError> {
        let head = self.head.lock();
        if head.closed || head.epoch != Some(epoch) { Err(LogError::Closed) } else { Ok(head) }
    }

    pub(super) fn high_watermark(&self) -> Offset {
        self.stored.borrow().high_watermark
    }

    pub(super) fn cleanup_state(&self) -> CleanupState {
        self.cleanup.lock().clone()
    }

    pub(super) fn set_cleanup_state(&self, cleanup: CleanupState) {
        let shown = (cleanup.offsets, cleanup.removed_bytes);
        *self.cleanup.lock() = cleanup;
        self.stored.send_modify(|stored| (stored.cleanup, stored.removed_bytes) = shown);
    }

    pub(super) async fn await_stored(&self, end: Offset) -> Result<(), LogError> {
        self.wait_until(|now| now.log_end_offset >= end).await
    }

    pub(super) async fn wait_until(
        &self,
        holds: impl Fn(&LogOffsets) -> bool,
    ) -> Result<(), LogError> {
        let mut stored = self.stored.subscribe();
        let settled = stored.wait_for(|now| holds(now) || now.fault.is_some()).await;
        let now = *settled.expect("`self` holds the sender");
        now.fault.filter(|_| !holds(&now)).map_or(Ok(()), Err)
    }

    /// Refuses further appends, waits for those that are queued, and wakes whoever still waits.
    pub(super) async fn close(&self) -> Result<(), LogError> {
        let _turn = self.truncating.lock().await;
        let end = {
            let mut head = self.head.lock();
            head.closed = true;
            head.state.end
        };
        let drained = self.await_stored(end).await;
        self.halt(LogError::Closed);
        drained
    }

    pub(super) fn halt(&self, fault: LogError) {
        self.stored.send_modify(|progress| progress.fault = progress.fault.or(Some(fault)));
    }
}

impl Head {
    /// Goes back to `summary`, whose stored checkpoint has `checkpointed` batches.
    pub(super) fn rewind(&mut self, state: LogState, checkpointed: u64) {
        self.state = state;
        self.clean_at = None;
        self.checkpoint_due_at = checkpointed + BATCHES_PER_CHECKPOINT;
    }

    /// Counts an append's records, and says whether it must be synced.
    pub(super) fn count_unsynced(&mut self, records: u64, limit: u64) -> bool {
        self.unsynced_records += records;
        let sync = self.unsynced_records >= limit;
        if sync {
            self.unsynced_records = 0;
        }
        sync
    }

    pub(super) fn has_unsynced_records(&self) -> bool {
        self.unsynced_records > 0
    }

    pub(super) fn checkpoint_if_due(&mut self, producer_cutoff: Timestamp) -> Option<Vec<u8>> {
        (self.state.batches >= self.checkpoint_due_at).then(|| self.checkpoint(producer_cutoff))
    }

    pub(super) fn checkpoint(&mut self, producer_cutoff: Timestamp) -> Vec<u8> {
        self.state.producers.forget_before(producer_cutoff);
        let producers = self.state.producers.len() as u64;
        self.checkpoint_due_at =
            self.state.batches + BATCHES_PER_CHECKPOINT.max(BATCHES_PER_PRODUCER * producers);
        self.state.encode()
    }
}
