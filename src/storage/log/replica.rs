//! What one log keeps in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;

use super::chores::Goal;
use super::format::{Listing, ReplicaId};
use super::front::Front;
use super::shares::Sharing;
use super::summary::Summary;
use super::tail::Tail;
use super::{LogError, LogOffsets};
use crate::base::types::{LeaderEpoch, Offset, PartitionId, Timestamp};

/// A restart replays about this many entries of a log.
const BATCHES_PER_CHECKPOINT: u64 = 256;
/// A checkpoint lists every producer, so more producers make them rarer.
const BATCHES_PER_PRODUCER: u64 = 8;

pub(super) struct Replica {
    pub(super) id: ReplicaId,
    pub(super) partition: PartitionId,
    pub(super) head: Mutex<Head>,
    pub(super) stored: watch::Sender<LogOffsets>,
    pub(super) tail: Tail,
    pub(super) sharing: Mutex<Sharing>,
    /// It changes only under the directory's `editing` lock.
    pub(super) front: Mutex<Front>,
    pub(super) goal: Mutex<Goal>,
    /// Where a read last met damage.
    pub(super) wound: Mutex<Option<Offset>>,
    /// Rises when work that spans several steps must be given up.
    pub(super) upheavals: AtomicU32,
    /// How many moves to another directory are under way.
    pub(super) relocations: AtomicU32,
    pub(super) generation: Mutex<Option<u64>>,
    /// Held during a truncation, which must end before the epoch does.
    pub(super) truncating: Arc<tokio::sync::Mutex<()>>,
    pub(super) has_unsaved_mark: AtomicBool,
    pub(super) is_marked_unsynced: AtomicBool,
}

/// The appending end. It runs ahead of what is stored.
pub(super) struct Head {
    pub(super) summary: Summary,
    /// The only leader epoch whose writes are taken.
    pub(super) epoch: Option<LeaderEpoch>,
    closed: bool,
    /// How many batches the log had when it was opened with nothing to replay, if it was.
    pub(super) clean_at: Option<u64>,
    /// How many batches the log will have at its next checkpoint.
    checkpoint_due_at: u64,
    unsynced_records: u64,
}

impl Replica {
    /// `replayed` is how many of the summary's batches its stored checkpoint lacks.
    pub(super) fn new(
        id: ReplicaId,
        Listing { partition, generation }: Listing,
        summary: Summary,
        front: Front,
        replayed: u64,
        committed: Offset,
    ) -> Self {
        Self {
            id,
            partition,
            stored: watch::Sender::new(LogOffsets::new(&summary, &front, committed)),
            head: Mutex::new(Head {
                clean_at: (replayed == 0).then_some(summary.batches),
                checkpoint_due_at: summary.batches - replayed + BATCHES_PER_CHECKPOINT,
                summary,
                epoch: None,
                closed: false,
                unsynced_records: 0,
            }),
            tail: Tail::default(),
            sharing: Mutex::default(),
            front: Mutex::new(front),
            goal: Mutex::default(),
            wound: Mutex::default(),
            upheavals: AtomicU32::new(0),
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

    pub(super) fn committed(&self) -> Offset {
        self.stored.borrow().high_watermark
    }

    pub(super) fn front(&self) -> Front {
        self.front.lock().clone()
    }

    pub(super) fn set_front(&self, front: Front) {
        let shown = (front.marks, front.removed_bytes);
        *self.front.lock() = front;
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
            head.summary.end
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
    pub(super) fn rewind(&mut self, summary: Summary, checkpointed: u64) {
        self.summary = summary;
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
        (self.summary.batches >= self.checkpoint_due_at).then(|| self.checkpoint(producer_cutoff))
    }

    pub(super) fn checkpoint(&mut self, producer_cutoff: Timestamp) -> Vec<u8> {
        self.summary.producers.forget_before(producer_cutoff);
        let producers = self.summary.producers.len() as u64;
        self.checkpoint_due_at =
            self.summary.batches + BATCHES_PER_CHECKPOINT.max(BATCHES_PER_PRODUCER * producers);
        self.summary.encode()
    }
}
