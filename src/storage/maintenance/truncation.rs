//! Truncates a log, and rewinds everything that follows from its entries: producer state, leader
//! epochs, the indexes and the high watermark.

use std::io;
use std::time::Duration;

use crate::base::types::{LeaderEpoch, Offset};
use crate::storage::log::Log;
use crate::storage::state::{CleanupOffsets, CleanupState, LogError, LogState, ProducerStates};
use crate::storage::store::WriteBatch;

/// How soon garbage collection looks for the space of truncated batches.
const COLLECT_WITHIN: Duration = Duration::from_secs(60);

impl Log {
    /// Removes every batch that reaches `offset` or further, durably. The caller must not append
    /// meanwhile.
    pub(crate) async fn truncate(
        &self,
        epoch: LeaderEpoch,
        offset: Offset,
    ) -> Result<(), LogError> {
        self.truncation_edit(epoch, move |log| match log.offsets() {
            now if offset >= now.log_end_offset => Ok(()),
            now if offset < now.cleanup.log_start_offset => {
                log.truncate_fully(CleanupOffsets::starting_at(offset), ProducerStates::default())
            }
            _ => log.truncate_to(offset),
        })
        .await
    }

    /// Removes every batch, durably, like Kafka's `truncateFullyAndStartAt`. The log then ends at
    /// its new log start offset, and knows only the `producers` that another replica's
    /// [`Self::producers_before`] gave. The caller must not append meanwhile.
    pub(crate) async fn restart_at(
        &self,
        epoch: LeaderEpoch,
        offsets: CleanupOffsets,
        producers: &[u8],
    ) -> Result<(), LogError> {
        let producers = ProducerStates::decode(producers).ok_or(LogError::BadCopy)?;
        self.truncation_edit(epoch, move |log| log.truncate_fully(offsets, producers)).await
    }

    /// The producer state of the batches before `offset`, which a replica that starts there cannot
    /// rebuild.
    pub(crate) fn producers_before(&self, offset: Offset) -> Vec<u8> {
        self.inner.head().state.producers.encode_before(offset)
    }

    /// Waits until the queued appends are stored, and runs `change` as an edit. Any failure, even
    /// of a read, takes the directory offline.
    async fn truncation_edit(
        &self,
        epoch: LeaderEpoch,
        change: impl FnOnce(&Self) -> io::Result<()> + Send + 'static,
    ) -> Result<(), LogError> {
        let truncation = self.inner.begin_truncation().await;
        let end = self.inner.head_in(epoch)?.state.end;
        self.await_stored(end).await?;
        let log = self.clone();
        let change = self.dir.edit(move |_| {
            let _truncation = truncation;
            change(&log)
        });
        change.await
    }

    fn truncate_to(&self, offset: Offset) -> io::Result<()> {
        let store = &*self.dir.store;
        let id = self.inner.id;
        let mut write = WriteBatch::default();
        let mut cleanup = self.inner.cleanup_state();
        let mut state = LogState::load(store, id)?;
        let mut checkpointed = state.batches;
        if state.end <= offset {
            state.replay(store, id, offset)?;
        } else {
            // Only an unclean election truncates below the checkpoint, which never passes the high
            // watermark. Rebuild the state from the log's first entry.
            let last_abort = state.last_abort;
            state = LogState::empty_at(cleanup.deleted_before);
            state.replay(store, id, offset)?;
            // The replay misses an abort whose records retention or compaction has removed.
            state.last_abort = last_abort.map(|marker| marker.min(state.end));
            if state.end <= cleanup.offsets.log_start_offset {
                return self.truncate_fully(
                    CleanupOffsets::starting_at(cleanup.offsets.log_start_offset),
                    ProducerStates::default(),
                );
            }
            id.put_checkpoint(&mut write, &state.encode());
            checkpointed = state.batches;
            cleanup.lower_first_dirty_offset(state.end);
            // The rebuilt state counts only the batches that still exist.
            cleanup.removed_bytes = 0;
            cleanup.cleaned_bytes = 0;
        }
        state.delete_later_entries(&mut write, id);
        let high_watermark = self.inner.high_watermark().min(state.end);
        self.apply_truncation(write, state, checkpointed, high_watermark, cleanup)
    }

    fn truncate_fully(&self, offsets: CleanupOffsets, producers: ProducerStates) -> io::Result<()> {
        let id = self.inner.id;
        let earlier = self.inner.cleanup_state();
        let mut write = WriteBatch::default();
        if self.offsets().size() > 0 {
            id.delete_entries(&mut write, earlier.deleted_before);
        }
        let mut state = LogState::empty_at(offsets.log_start_offset);
        state.producers = producers;
        id.put_checkpoint(&mut write, &state.encode());
        let cleanup = CleanupState {
            offsets,
            deleted_before: offsets.log_start_offset,
            edit_count: earlier.edit_count,
            ..CleanupState::default()
        };
        self.inner.invalidate();
        self.apply_truncation(write, state, 0, offsets.log_start_offset, cleanup)
    }

    /// Stores a truncation durably, and then publishes it. The stored checkpoint of `state` covers
    /// `checkpointed` batches.
    fn apply_truncation(
        &self,
        mut write: WriteBatch,
        state: LogState,
        checkpointed: u64,
        high_watermark: Offset,
        mut cleanup: CleanupState,
    ) -> io::Result<()> {
        let inner = &self.inner;
        let earlier = self.offsets();
        self.dir.writer.forget_checkpoint(inner.id);
        cleanup.edit_count += 1;
        cleanup.put(&mut write, inner.id);
        inner.id.put_high_watermark(&mut write, high_watermark);
        self.dir.writer.write_synced(write)?;

        inner.tail.clear();
        if high_watermark < earlier.high_watermark {
            inner.invalidate();
        }
        inner.rewind(state, checkpointed, high_watermark, cleanup);
        let dead_bytes = earlier.size().saturating_sub(self.offsets().size());
        self.dir.note_garbage(dead_bytes, dead_bytes, COLLECT_WITHIN);
        Ok(())
    }
}
