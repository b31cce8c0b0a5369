//! Moves a log to another directory while it is in use.
//!
//! Invariant: the copy is listed as incomplete, and a start drops it, until it has every batch and
//! the original takes no more. It then gets the next generation, so it wins if a crash leaves both.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::chores::STEP_BYTES;
use super::format::{Listing, state};
use super::front::CleanupOffsets;
use super::{Log, LogDir, LogError, ReadLimit, SyncPolicy};
use crate::base::types::{LeaderEpoch, Offset};
use crate::storage::store::{Family, WriteBatch};

/// The copy has no leader, so any epoch will do for its appends.
const COPYING: LeaderEpoch = LeaderEpoch(-1);
const UNSYNCED: SyncPolicy = SyncPolicy { after_records: u64::MAX, within: Duration::ZERO };

/// The original is not compacted while this exists, or the copy could get a record and then miss
/// its tombstone.
pub(crate) struct LogDirMove {
    original: Log,
    copy: Log,
    upheavals: u32,
}

impl Drop for LogDirMove {
    fn drop(&mut self) {
        self.original.replica.relocations.fetch_sub(1, Ordering::AcqRel);
    }
}

impl LogDirMove {
    pub(crate) async fn begin(original: Log, to: &Arc<LogDir>) -> Result<Self, LogError> {
        let listing = Listing { partition: original.partition(), generation: None };
        let copy = to.add(vec![listing], None).await?.remove(0);
        copy.enter_epoch(COPYING).await;
        original.replica.relocations.fetch_add(1, Ordering::AcqRel);
        let upheavals = original.replica.upheavals.fetch_add(1, Ordering::AcqRel) + 1;
        Ok(Self { original, copy, upheavals })
    }

    /// False once the original has lost committed batches, which the copy may hold.
    pub(crate) fn is_sound(&self) -> bool {
        self.original.replica.upheavals.load(Ordering::Acquire) == self.upheavals
    }

    pub(crate) fn copy(&self) -> &Log {
        &self.copy
    }

    /// Copies until the copy has caught up with the committed batches.
    pub(crate) async fn catch_up(&self) -> Result<(), LogError> {
        while self.copy_some(self.original.replica.committed()).await? {
            if !self.copy.dir.has_room() {
                return Err(LogError::Full);
            }
        }
        Ok(())
    }

    /// Returns whether there is more before `end`.
    async fn copy_some(&self, end: Offset) -> Result<bool, LogError> {
        let (original, from) = (self.original.clone(), self.copy.log_end_offset());
        let limit = ReadLimit::new(end, STEP_BYTES);
        // A closed log takes no reads in the usual way.
        let read = self.original.dir.env.blocking(move || {
            let chunk = original.read_stored(from, limit)?;
            let read_to =
                chunk.batches.last().map_or(from, |last| last.header.last_offset().next());
            io::Result::Ok((chunk, original.stored_arrivals(from..read_to)?))
        });
        let (chunk, arrivals) = read.await.map_err(|_| LogError::Unreadable)?;
        if !self.is_sound() {
            return Err(LogError::BadCopy);
        }
        let start = self.original.log_start_offset();
        if from < start {
            self.copy.restart_at(COPYING, CleanupOffsets::starting_at(start), &[]).await?;
            return Ok(true);
        }
        let copied = self.copy.append_copies(chunk.batches, &arrivals, COPYING, UNSYNCED)?;
        self.copy.await_stored(copied).await?;
        Ok(chunk.is_full)
    }

    /// Closes the original, copies the rest, and removes it. After a failure neither log may be
    /// used: the next start finds out which of them counts.
    pub(crate) async fn finish(&self) -> Result<Log, LogError> {
        let (original, copy) = (&self.original, &self.copy);
        original.replica.close().await?;
        // A step that is under way may still move the start.
        original.dir.blocking(|dir| Ok(*dir.editing.lock())).await?;
        let stored = original.offsets();
        while self.copy_some(stored.high_watermark).await? {}

        let source = original.clone();
        let summary =
            original.dir.blocking(move |_| source.summary_at(stored.high_watermark)).await?;
        let inherit = copy.edit(move |copy| {
            copy.dir.sync_all()?;
            let mut head = copy.replica.head.lock();
            head.summary.inherit(summary);
            let mut write = WriteBatch::default();
            copy.replica.id.put_checkpoint(&mut write, &head.summary.encode());
            drop(head);
            copy.dir.durability.forget_checkpoint(copy.replica.id);
            copy.dir.attempt(|| copy.dir.store.write(&write))
        });
        inherit.await?;
        while self.copy_some(stored.log_end_offset).await? {}

        let source = original.replica.clone();
        copy.limit_high_watermark(COPYING, Some(stored.high_watermark));
        let take_over = copy.edit(move |copy| {
            copy.dir.sync_all()?;
            let (mut write, id) = (WriteBatch::default(), copy.replica.id);
            let generation = source.generation.lock().map(|generation| generation + 1);
            Listing { partition: source.partition, generation }.put(&mut write, id);
            id.put_commit_mark(&mut write, stored.high_watermark);
            if source.is_marked_unsynced.load(Ordering::Acquire) {
                copy.replica.is_marked_unsynced.store(true, Ordering::Release);
                write.put(Family::State, &state::unsynced_mark(id), &[]);
            }
            let (mut front, old) = (copy.replica.front(), source.front());
            let dirty_bytes = stored.bytes.saturating_sub(old.settled_bytes);
            front.settled_bytes = copy.offsets().bytes.saturating_sub(dirty_bytes);
            (front.marks, front.graves, front.has_holes) = (old.marks, old.graves, old.has_holes);
            copy.finish_step(write, front)?;
            *copy.replica.generation.lock() = generation;
            Ok(())
        });
        take_over.await?;
        copy.dir.to_trim.push(&copy.replica);
        original.dir.remove(std::slice::from_ref(original)).await?;
        Ok(copy.clone())
    }
}
