//! What one log keeps in memory. Nothing here knows the directory that the log is in.
//!
//! A log has two ends. The [`Head`] is where appends get their offsets, before they are stored.
//! [`LogOffsets`] follows once the writer has stored them, and is what readers see.

mod chunk;
mod cleanup;
mod error;
mod head;
mod log_state;
mod offsets;
mod producers;
mod tail;
mod unreplicated;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use tokio::sync::{OwnedMutexGuard, watch};

use crate::base::env::when_testing_without;
use crate::base::sync::{Mutex, MutexGuard};
use crate::base::types::{LeaderEpoch, Offset, PartitionId, Timestamp};
use crate::storage::index::{CatalogEntry, LogId, OpenUsage};
pub(crate) use chunk::{Chunk, ReadLimit, SendFile};
pub(crate) use cleanup::{
    CleanupOffsets, CleanupState, CleanupTarget, MaintenanceConfig, add_delete_horizon,
};
pub(crate) use error::LogError;
pub(crate) use head::Head;
pub(crate) use log_state::LogState;
pub(crate) use offsets::{LogEnd, LogOffsets};
pub(crate) use producers::{
    AppendOrigin, DecisionPosition, ProducerDescription, ProducerStates, SequenceError,
    VerificationGuard,
};
use tail::Tail;
pub(crate) use tail::TailCache;

/// Damage at further places of one log is forgotten until a read or the scrubber meets it again.
const MAX_CORRUPT_OFFSETS: usize = 1024;

/// The offsets that a batch was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Appended {
    pub(crate) base: Offset,
    pub(crate) end: Offset,
    pub(crate) max_timestamp: Timestamp,
    /// The batch is a retry, and these are the offsets of its first copy.
    pub(crate) is_repeat: bool,
}

/// The state that all handles of one log share.
///
/// Invariant: the published log end offset never passes the head's end, and only [`Self::rewind`]
/// lowers either. The cleanup state changes only within an edit.
pub(crate) struct LogInner {
    pub(super) id: LogId,
    pub(super) partition: PartitionId,
    /// For log lines. The store has only the topic's id, so this is unset during recovery.
    pub(super) topic_name: OnceLock<Arc<str>>,
    pub(super) tail: Tail,
    head: Mutex<Head>,
    offsets: watch::Sender<LogOffsets>,
    open_usage: Mutex<OpenUsage>,
    cleanup: Mutex<CleanupState>,
    cleanup_target: Mutex<CleanupTarget>,
    /// Where reads have met corrupt batches, in the order in which they are to be repaired.
    corrupt_offsets: Mutex<VecDeque<Offset>>,
    invalidations: AtomicU32,
    /// How many moves to another directory are under way.
    moves: AtomicU32,
    generation: Mutex<Option<u64>>,
    /// Held during a truncation, which must end before its leader epoch does or the log closes.
    truncation: Arc<tokio::sync::Mutex<()>>,
    is_high_watermark_unsaved: AtomicBool,
    is_marked_unsynced: AtomicBool,
}

impl LogInner {
    pub(super) fn new(
        id: LogId,
        CatalogEntry { partition, generation }: CatalogEntry,
        head: Head,
        cleanup: CleanupState,
        high_watermark: Offset,
    ) -> Self {
        Self {
            id,
            partition,
            topic_name: OnceLock::new(),
            tail: Tail::default(),
            offsets: watch::Sender::new(LogOffsets::new(&head.state, &cleanup, high_watermark)),
            head: Mutex::new(head),
            open_usage: Mutex::default(),
            cleanup: Mutex::new(cleanup),
            cleanup_target: Mutex::default(),
            corrupt_offsets: Mutex::default(),
            invalidations: AtomicU32::new(0),
            moves: AtomicU32::new(0),
            generation: Mutex::new(generation),
            truncation: Arc::default(),
            is_high_watermark_unsaved: AtomicBool::new(false),
            is_marked_unsynced: AtomicBool::new(false),
        }
    }

    pub(super) fn empty(id: LogId, catalog_entry: CatalogEntry) -> Self {
        let head = Head::new(LogState::empty_at(Offset(0)), 0);
        Self::new(id, catalog_entry, head, CleanupState::default(), Offset(0))
    }

    pub(super) fn head(&self) -> MutexGuard<'_, Head> {
        self.head.lock()
    }

    /// The head, unless the log is closed or `epoch` is not its leader epoch.
    pub(super) fn head_in(&self, epoch: LeaderEpoch) -> Result<MutexGuard<'_, Head>, LogError> {
        let head = self.head.lock();
        if head.accepts_writes_in(epoch) { Ok(head) } else { Err(LogError::Closed) }
    }

    pub(super) fn open_usage(&self) -> MutexGuard<'_, OpenUsage> {
        self.open_usage.lock()
    }

    /// See [`CatalogEntry::generation`].
    pub(super) fn generation(&self) -> Option<u64> {
        *self.generation.lock()
    }

    pub(super) fn set_generation(&self, generation: Option<u64>) {
        *self.generation.lock() = generation;
    }

    pub(super) fn is_marked_unsynced(&self) -> bool {
        self.is_marked_unsynced.load(Ordering::Acquire)
    }

    /// Returns true if the log was not marked before. The caller must then store the flag.
    pub(super) fn mark_unsynced(&self) -> bool {
        !self.is_marked_unsynced.swap(true, Ordering::AcqRel)
    }
}

/// The published offsets.
impl LogInner {
    pub(super) fn offsets(&self) -> LogOffsets {
        *self.offsets.borrow()
    }

    pub(super) fn watch_offsets(&self) -> watch::Receiver<LogOffsets> {
        self.offsets.subscribe()
    }

    pub(super) fn log_start_offset(&self) -> Offset {
        self.offsets.borrow().cleanup.log_start_offset
    }

    pub(super) fn high_watermark(&self) -> Offset {
        self.offsets.borrow().high_watermark
    }

    /// Lets followers read the batches before `end`, which are written but not synced yet. Watchers
    /// are not woken if the ISR has no follower.
    pub(super) fn note_written(&self, end: Offset) {
        self.offsets.send_if_modified(|offsets| {
            offsets.written_end_offset = end;
            offsets.may_wait_for_followers()
        });
    }

    /// Publishes batches that the writer has stored, and wakes whoever waits for them. Returns
    /// whether the high watermark has moved.
    pub(super) fn note_stored(&self, log_end: LogEnd) -> bool {
        let mut has_moved = false;
        self.offsets.send_modify(|offsets| {
            debug_assert!(
                log_end.end >= offsets.log_end_offset,
                "batches were stored out of order"
            );
            let earlier = offsets.high_watermark;
            offsets.set_log_end(log_end);
            has_moved = offsets.high_watermark != earlier;
        });
        has_moved
    }

    /// Waits until the log is stored up to `end`. Fails if it closes or goes offline before that.
    pub(super) async fn await_stored(&self, end: Offset) -> Result<(), LogError> {
        let mut offsets = self.offsets.subscribe();
        let settled = offsets.wait_for(|now| now.log_end_offset >= end || now.fault.is_some());
        let now = *settled.await.expect("`self` holds the sender");
        match now.fault {
            Some(fault) if now.log_end_offset < end => Err(fault),
            _ => Ok(()),
        }
    }

    pub(super) async fn enter_epoch(&self, epoch: LeaderEpoch) {
        let _no_truncation = self.truncation.lock().await;
        self.head.lock().set_epoch(epoch);
        self.offsets.send_modify(|offsets| {
            offsets.epoch = Some(epoch);
            offsets.high_watermark_limit = Some(offsets.high_watermark);
        });
    }

    /// Sets the limit, unless `epoch` is over. Returns whether the high watermark has moved, or its
    /// limit has changed between `Some` and `None`. Only then are watchers woken.
    pub(super) fn limit_high_watermark(&self, epoch: LeaderEpoch, limit: Option<Offset>) -> bool {
        self.offsets.send_if_modified(|offsets| {
            if offsets.epoch != Some(epoch) {
                return false;
            }
            let earlier = *offsets;
            offsets.high_watermark_limit = limit;
            offsets.update_high_watermark();
            limit.is_some() != earlier.high_watermark_limit.is_some()
                || offsets.high_watermark != earlier.high_watermark
        })
    }

    /// Notes that the stored high watermark is behind. Returns false if that was noted already.
    pub(super) fn mark_high_watermark_unsaved(&self) -> bool {
        !self.is_high_watermark_unsaved.swap(true, Ordering::AcqRel)
    }

    /// The high watermark, for a caller that will store it.
    pub(super) fn take_unsaved_high_watermark(&self) -> Offset {
        self.is_high_watermark_unsaved.store(false, Ordering::Release);
        self.high_watermark()
    }

    /// Refuses further appends, waits for those that are queued, and wakes whoever still waits.
    pub(super) async fn close(&self) -> Result<(), LogError> {
        let _no_truncation = self.truncation.lock().await;
        let end = {
            let mut head = self.head.lock();
            head.refuse_writes();
            head.state.end
        };
        let drained = self.await_stored(end).await;
        self.halt(LogError::Closed);
        drained
    }

    /// Tells every waiter that nothing more will be stored. The first fault stays.
    pub(super) fn halt(&self, fault: LogError) {
        self.offsets.send_modify(|offsets| offsets.fault = offsets.fault.or(Some(fault)));
    }
}

/// What edits read and change.
impl LogInner {
    pub(super) fn cleanup_state(&self) -> CleanupState {
        self.cleanup.lock().clone()
    }

    /// Reads a part of the cleanup state without copying all of it. `read` must take no lock.
    pub(super) fn with_cleanup_state<T>(&self, read: impl FnOnce(&CleanupState) -> T) -> T {
        read(&self.cleanup.lock())
    }

    /// Publishes a cleanup state that is durable.
    pub(super) fn set_cleanup_state(&self, cleanup: CleanupState) {
        debug_assert!(
            cleanup.deleted_before <= cleanup.offsets.log_start_offset,
            "entries from the log start offset on were deleted"
        );
        self.cleanup.lock().clone_from(&cleanup);
        self.offsets.send_modify(|offsets| offsets.set_cleanup(&cleanup));
    }

    pub(super) fn cleanup_target(&self) -> CleanupTarget {
        *self.cleanup_target.lock()
    }

    /// No truncation can reset the target while `update` runs, so a target that `update` derives
    /// from the log's offsets cannot outlive them.
    pub(super) fn update_cleanup_target(&self, update: impl FnOnce(&mut CleanupTarget)) {
        update(&mut self.cleanup_target.lock());
    }

    /// The leader epoch does not change, and the log does not close, until the result is dropped.
    pub(super) async fn begin_truncation(&self) -> OwnedMutexGuard<()> {
        self.truncation.clone().lock_owned().await
    }

    /// Publishes a truncation that is durable. The stored checkpoint of `state` covers
    /// `checkpointed` batches.
    pub(super) fn rewind(
        &self,
        mut state: LogState,
        checkpointed: u64,
        high_watermark: Offset,
        cleanup: CleanupState,
    ) {
        assert!(self.truncation.try_lock().is_err(), "a log is rewound outside a truncation");
        let mut target = self.cleanup_target.lock();
        target.offsets = CleanupOffsets::default();
        let log_end = state.log_end();
        let mut head = self.head.lock();
        when_testing_without!(RewindProducerState, {
            std::mem::swap(&mut state.producers, &mut head.state.producers);
        });
        head.reset(state, checkpointed);
        self.offsets.send_modify(|offsets| {
            offsets.set_cleanup(&cleanup);
            offsets.high_watermark_limit = Some(high_watermark);
            offsets.written_end_offset = log_end.end;
            offsets.set_log_end(log_end);
        });
        *self.cleanup.lock() = cleanup;
    }

    /// How often [`Self::invalidate`] was called. Work that spans several edits, which is a round
    /// of compaction or a move, notes this when it begins and gives up if it changes.
    pub(super) fn invalidations(&self) -> u32 {
        self.invalidations.load(Ordering::Acquire)
    }

    /// Makes such work give up, since what it has read of the log may no longer hold. Returns the
    /// new count.
    pub(super) fn invalidate(&self) -> u32 {
        self.invalidations.fetch_add(1, Ordering::AcqRel) + 1
    }

    pub(super) fn begin_move(&self) {
        self.moves.fetch_add(1, Ordering::AcqRel);
    }

    pub(super) fn end_move(&self) {
        let under_way = self.moves.fetch_sub(1, Ordering::AcqRel);
        debug_assert!(under_way > 0, "a move ended that never began");
    }

    pub(super) fn is_being_moved(&self) -> bool {
        self.moves.load(Ordering::Acquire) > 0
    }

    pub(super) fn take_corrupt_offset(&self) -> Option<Offset> {
        self.corrupt_offsets.lock().pop_front()
    }

    pub(super) fn note_corrupt_offset(&self, offset: Offset) {
        let mut offsets = self.corrupt_offsets.lock();
        if offsets.len() < MAX_CORRUPT_OFFSETS && !offsets.contains(&offset) {
            offsets.push_back(offset);
        }
    }
}
