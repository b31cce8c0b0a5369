//! Cuts off the end of a log, and rewinds everything that follows from its entries.

use std::io;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::format::{Keys, ReplicaId};
use super::front::{CleanupOffsets, Front};
use super::producers::Producers;
use super::summary::Summary;
use super::{Log, LogError};
use crate::base::env::Rule;
use crate::base::types::{LeaderEpoch, Offset};
use crate::storage::store::{Family, WriteBatch};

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
                log.empty(CleanupOffsets::starting_at(offset), Producers::default())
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
        marks: CleanupOffsets,
        producers: &[u8],
    ) -> Result<(), LogError> {
        let producers = Producers::decode(producers).ok_or(LogError::BadCopy)?;
        self.reshape(epoch, move |log| log.empty(marks, producers)).await
    }

    /// What the log remembers of the batches before `offset`, which a copy from there on lacks.
    pub(crate) fn producers_before(&self, offset: Offset) -> Vec<u8> {
        self.replica.head.lock().summary.producers.encode_before(offset)
    }

    async fn reshape(
        &self,
        epoch: LeaderEpoch,
        change: impl FnOnce(&Self) -> io::Result<()> + Send + 'static,
    ) -> Result<(), LogError> {
        let turn = self.replica.truncating.clone().lock_owned().await;
        let end = self.replica.head_in(epoch)?.summary.end;
        self.await_stored(end).await?;
        let log = self.clone();
        let change = self.dir.blocking(move |dir| {
            let _turns = (turn, dir.editing.lock(), dir.durability.store_sync.lock());
            change(&log)
        });
        change.await
    }

    fn cut(&self, offset: Offset) -> io::Result<()> {
        let (store, id) = (&*self.dir.store, self.replica.id);
        let (mut write, mut front) = (WriteBatch::default(), self.replica.front());
        let mut summary = Summary::load(store, id)?;
        let mut checkpointed = summary.batches;
        if summary.end <= offset {
            summary.replay(store, id, offset)?;
        } else {
            // A checkpoint covers committed records only, so just an unclean election cuts below it.
            let last_abort = summary.last_abort;
            summary = Summary::empty_at(front.dropped);
            summary.replay(store, id, offset)?;
            // The replay misses an abort whose records are trimmed or compacted away.
            summary.last_abort = last_abort.map(|marker| marker.min(summary.end));
            if summary.end <= front.marks.log_start_offset {
                return self.empty(
                    CleanupOffsets::starting_at(front.marks.log_start_offset),
                    Producers::default(),
                );
            }
            id.put_checkpoint(&mut write, &summary.encode());
            checkpointed = summary.batches;
            let CleanupOffsets { first_dirty_offset: cleaned, tombstone_horizon: purged, .. } =
                &mut front.marks;
            (*cleaned, *purged) = (summary.end.min(*cleaned), summary.end.min(*purged));
            front.graves.iter_mut().for_each(|(end, _)| *end = summary.end.min(*end));
            (front.removed_bytes, front.settled_bytes) = (0, 0);
        }
        delete_after(&mut write, id, &summary);
        let committed = self.replica.committed().min(summary.end);
        self.replace(write, summary, checkpointed, committed, front)
    }

    fn empty(&self, marks: CleanupOffsets, producers: Producers) -> io::Result<()> {
        let (id, earlier, mut write) =
            (self.replica.id, self.replica.front(), WriteBatch::default());
        if self.offsets().size() > 0 {
            id.delete_entries(&mut write, earlier.dropped);
        }
        let mut summary = Summary::empty_at(marks.log_start_offset);
        summary.producers = producers;
        id.put_checkpoint(&mut write, &summary.encode());
        let front = Front {
            marks,
            dropped: marks.log_start_offset,
            edits: earlier.edits,
            ..Front::default()
        };
        self.replica.upheavals.fetch_add(1, Ordering::AcqRel);
        self.replace(write, summary, 0, marks.log_start_offset, front)
    }

    fn replace(
        &self,
        mut write: WriteBatch,
        mut summary: Summary,
        checkpointed: u64,
        committed: Offset,
        mut front: Front,
    ) -> io::Result<()> {
        let (replica, earlier) = (&self.replica, self.offsets());
        self.dir.durability.forget_checkpoint(replica.id);
        front.edits += 1;
        front.put(&mut write, replica.id);
        replica.id.put_commit_mark(&mut write, committed);
        self.dir.store.write_synced(&write)?;

        replica.tail.clear();
        if committed < earlier.high_watermark {
            replica.upheavals.fetch_add(1, Ordering::AcqRel);
        }
        let mut goal = replica.goal.lock();
        goal.marks = CleanupOffsets::default();
        let reach = summary.reach();
        let mut head = replica.head.lock();
        if !Rule::RewindProducerState.holds() {
            std::mem::swap(&mut summary.producers, &mut head.summary.producers);
        }
        head.rewind(summary, checkpointed);
        replica.stored.send_modify(|stored| {
            (stored.cleanup, stored.removed_bytes) = (front.marks, front.removed_bytes);
            stored.high_watermark_limit = Some(committed);
            stored.move_to(reach);
        });
        *replica.front.lock() = front;
        let dead_bytes = earlier.size().saturating_sub(self.offsets().size());
        self.dir.note_garbage(dead_bytes, dead_bytes, RECLAIM_WITHIN);
        Ok(())
    }
}

/// Deletes the entries that `summary` does not cover.
pub(super) fn delete_after(write: &mut WriteBatch, id: ReplicaId, summary: &Summary) {
    let entries = id.keys_from(summary.end);
    write.delete_range(Family::Log, entries.range());
    if Rule::RewindAborted.holds() {
        write.delete_range(Family::Txn, entries.range());
    }
    write.delete_range(Family::Time, Keys(id.time_key(summary.max_timestamp), id.keys().1).range());
}
