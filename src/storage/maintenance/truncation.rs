//! Cuts off the end of a log, and rewinds everything that follows from its entries.

use std::io;
use std::time::Duration;

use crate::base::types::{LeaderEpoch, Offset};
use crate::storage::log::Log;
use crate::storage::state::{CleanupOffsets, CleanupState, LogError, LogState, ProducerStates};
use crate::storage::store::WriteBatch;

const RECLAIM_WITHIN: Duration = Duration::from_secs(60);

impl Log {
    /// Removes every batch that reaches `offset` or further, durably. The caller must not append
    /// meanwhile.
    pub(crate) async fn truncate(
        &self,
        epoch: LeaderEpoch,
        offset: Offset,
    ) -> Result<(), LogError> {
        self.reshape(epoch, move |log| match log.offsets() {
            now if offset >= now.log_end_offset => Ok(()),
            now if offset < now.cleanup.log_start_offset => {
                log.empty(CleanupOffsets::starting_at(offset), ProducerStates::default())
            }
            _ => log.cut(offset),
        })
        .await
    }

    /// Removes every batch, durably. The log then ends at its start, and knows only the `producers`
    /// that another replica's [`Self::producers_before`] gave. The caller must not append meanwhile.
    pub(crate) async fn restart_at(
        &self,
        epoch: LeaderEpoch,
        offsets: CleanupOffsets,
        producers: &[u8],
    ) -> Result<(), LogError> {
        let producers = ProducerStates::decode(producers).ok_or(LogError::BadCopy)?;
        self.reshape(epoch, move |log| log.empty(offsets, producers)).await
    }

    /// What the log remembers of the batches before `offset`, which a copy from there on lacks.
    pub(crate) fn producers_before(&self, offset: Offset) -> Vec<u8> {
        self.inner.head().state.producers.encode_before(offset)
    }

    async fn reshape(
        &self,
        epoch: LeaderEpoch,
        change: impl FnOnce(&Self) -> io::Result<()> + Send + 'static,
    ) -> Result<(), LogError> {
        let truncation = self.inner.begin_truncation().await;
        let end = self.inner.head_in(epoch)?.state.end;
        self.await_stored(end).await?;
        let log = self.clone();
        let change = self.dir.blocking(move |dir| {
            let _truncation = truncation;
            let _edit = dir.edits.begin();
            let _no_other_checkpoint = dir.writer.hold_checkpoints();
            change(&log)
        });
        change.await
    }

    fn cut(&self, offset: Offset) -> io::Result<()> {
        let (store, id) = (&*self.dir.store, self.inner.id);
        let (mut write, mut cleanup) = (WriteBatch::default(), self.inner.cleanup_state());
        let mut state = LogState::load(store, id)?;
        let mut checkpointed = state.batches;
        if state.end <= offset {
            state.replay(store, id, offset)?;
        } else {
            // A checkpoint covers committed records only, so just an unclean election cuts below it.
            let last_abort = state.last_abort;
            state = LogState::empty_at(cleanup.deleted_before);
            state.replay(store, id, offset)?;
            // The replay misses an abort whose records are trimmed or compacted away.
            state.last_abort = last_abort.map(|marker| marker.min(state.end));
            if state.end <= cleanup.offsets.log_start_offset {
                return self.empty(
                    CleanupOffsets::starting_at(cleanup.offsets.log_start_offset),
                    ProducerStates::default(),
                );
            }
            id.put_checkpoint(&mut write, &state.encode());
            checkpointed = state.batches;
            let CleanupOffsets { first_dirty_offset, tombstone_horizon, .. } = &mut cleanup.offsets;
            (*first_dirty_offset, *tombstone_horizon) =
                (state.end.min(*first_dirty_offset), state.end.min(*tombstone_horizon));
            cleanup.delete_horizons.iter_mut().for_each(|(end, _)| *end = state.end.min(*end));
            (cleanup.removed_bytes, cleanup.cleaned_bytes) = (0, 0);
        }
        state.delete_later_entries(&mut write, id);
        let high_watermark = self.inner.high_watermark().min(state.end);
        self.replace(write, state, checkpointed, high_watermark, cleanup)
    }

    fn empty(&self, offsets: CleanupOffsets, producers: ProducerStates) -> io::Result<()> {
        let (id, earlier, mut write) =
            (self.inner.id, self.inner.cleanup_state(), WriteBatch::default());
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
        self.replace(write, state, 0, offsets.log_start_offset, cleanup)
    }

    fn replace(
        &self,
        mut write: WriteBatch,
        state: LogState,
        checkpointed: u64,
        high_watermark: Offset,
        mut cleanup: CleanupState,
    ) -> io::Result<()> {
        let (inner, earlier) = (&self.inner, self.offsets());
        self.dir.writer.forget_checkpoint(inner.id);
        cleanup.edit_count += 1;
        cleanup.put(&mut write, inner.id);
        inner.id.put_high_watermark(&mut write, high_watermark);
        self.dir.store.write_synced(&write)?;

        inner.tail.clear();
        if high_watermark < earlier.high_watermark {
            inner.invalidate();
        }
        inner.rewind(state, checkpointed, high_watermark, cleanup);
        let dead_bytes = earlier.size().saturating_sub(self.offsets().size());
        self.dir.note_garbage(dead_bytes, dead_bytes, RECLAIM_WITHIN);
        Ok(())
    }
}
