//! The end of a log at which appends get their offsets. It runs ahead of what is stored.

use super::log_state::LogState;
use crate::base::types::{LeaderEpoch, Timestamp};

/// How often a log is checkpointed. A restart replays about this many entries of each log.
const BATCHES_PER_CHECKPOINT: u64 = 256;
/// A checkpoint lists every producer. To bound its cost per batch, a log with many producers waits
/// this many batches for each of them.
const BATCHES_PER_PRODUCER: u64 = 8;

pub(crate) struct Head {
    /// The state after every batch that has been queued, whether it is stored yet or not.
    pub(crate) state: LogState,
    /// The only leader epoch whose writes are accepted.
    epoch: Option<LeaderEpoch>,
    is_closed: bool,
    /// The batch count at opening, if the stored checkpoint covered the whole log then.
    checkpointed_at_open: Option<u64>,
    /// The batch count at which the next checkpoint is due.
    checkpoint_due_at: u64,
    unsynced_records: u64,
}

impl Head {
    /// `replayed` is how many of the state's batches its stored checkpoint lacks.
    pub(crate) fn new(state: LogState, replayed: u64) -> Self {
        Self {
            checkpointed_at_open: (replayed == 0).then_some(state.batches),
            checkpoint_due_at: state.batches - replayed + BATCHES_PER_CHECKPOINT,
            state,
            epoch: None,
            is_closed: false,
            unsynced_records: 0,
        }
    }

    pub(super) fn accepts_writes_in(&self, epoch: LeaderEpoch) -> bool {
        !self.is_closed && self.epoch == Some(epoch)
    }

    pub(super) fn set_epoch(&mut self, epoch: LeaderEpoch) {
        self.epoch = Some(epoch);
        self.state.forget_producers_if_promoted(epoch);
    }

    pub(super) fn refuse_writes(&mut self) {
        self.is_closed = true;
    }

    /// Goes back to `state`, whose stored checkpoint covers `checkpointed` batches.
    pub(super) fn reset(&mut self, state: LogState, checkpointed: u64) {
        self.state = state;
        self.checkpointed_at_open = None;
        self.checkpoint_due_at = checkpointed + BATCHES_PER_CHECKPOINT;
    }

    /// Counts an append's records, and returns whether the append must be synced.
    pub(crate) fn count_unsynced(&mut self, records: u64, limit: u64) -> bool {
        self.unsynced_records += records;
        let sync = self.unsynced_records >= limit;
        if sync {
            self.unsynced_records = 0;
        }
        sync
    }

    /// Whether the checkpoint that the log was opened from still covers all of it.
    pub(crate) fn is_checkpoint_current(&self) -> bool {
        self.checkpointed_at_open == Some(self.state.batches)
    }

    pub(crate) fn checkpoint_if_due(&mut self, producer_cutoff: Timestamp) -> Option<Vec<u8>> {
        if self.state.batches < self.checkpoint_due_at {
            return None;
        }
        Some(self.checkpoint(producer_cutoff))
    }

    /// Forgets expired producers, schedules the next checkpoint, and returns the bytes of this one.
    pub(crate) fn checkpoint(&mut self, producer_cutoff: Timestamp) -> Vec<u8> {
        self.state.producers.forget_before(producer_cutoff);
        let producers = self.state.producers.len() as u64;
        self.checkpoint_due_at =
            self.state.batches + BATCHES_PER_CHECKPOINT.max(BATCHES_PER_PRODUCER * producers);
        self.state.encode()
    }

    #[cfg(test)]
    pub(crate) fn checkpointed_at_open(&self) -> Option<u64> {
        self.checkpointed_at_open
    }
}
