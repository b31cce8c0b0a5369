//! Moves a log to another data directory while it is in use (KIP-113). Kafka calls the copy a
//! future log.
//!
//! Invariant: the catalog lists the copy as incomplete, and a restart deletes it, until it has
//! every batch and the original takes no more. It then gets the next generation, so it wins if a
//! crash leaves both.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use super::edit::EDIT_BYTES;
use crate::base::types::{LeaderEpoch, Offset};
use crate::storage::dir::EditKind;
use crate::storage::index::CatalogEntry;
use crate::storage::log::{Log, LogDir, SyncPolicy};
use crate::storage::state::{CleanupOffsets, LogError, ReadLimit};
use crate::storage::store::WriteBatch;

/// The copy has no leader, so any epoch will do for its appends.
const COPYING: LeaderEpoch = LeaderEpoch(-1);
const UNSYNCED: SyncPolicy = SyncPolicy { after_records: u64::MAX, within: Duration::ZERO };

/// A move that is under way. The original is not compacted while this exists. Otherwise the copy
/// could get a record and then miss its tombstone.
pub(crate) struct LogDirMove {
    original: Log,
    copy: Log,
    /// The original's count when the copy was last empty.
    invalidations: AtomicU32,
}

impl Drop for LogDirMove {
    fn drop(&mut self) {
        self.original.inner.end_move();
    }
}

impl LogDirMove {
    pub(crate) async fn begin(original: Log, to: &Arc<LogDir>) -> Result<Self, LogError> {
        let catalog_entry = CatalogEntry { partition: original.partition(), generation: None };
        let copy = to.add(vec![catalog_entry], None).await?.remove(0);
        copy.enter_epoch(COPYING).await;
        original.inner.begin_move();
        let invalidations = original.inner.invalidate().into();
        Ok(Self { original, copy, invalidations })
    }

    /// False once a truncation or a repair has changed batches of the original that the copy may
    /// hold. The move must then be given up.
    pub(crate) fn is_sound(&self) -> bool {
        self.original.inner.invalidations() == self.invalidations.load(Ordering::Relaxed)
    }

    pub(crate) fn copy(&self) -> &Log {
        &self.copy
    }

    /// Copies until the copy has reached the original's high watermark.
    pub(crate) async fn catch_up(&self) -> Result<(), LogError> {
        while self.copy_some(self.original.inner.high_watermark()).await? {
            if !self.copy.dir.has_room() {
                return Err(LogError::Full);
            }
        }
        Ok(())
    }

    /// Copies the next batches before `end`. Returns whether there are more.
    async fn copy_some(&self, end: Offset) -> Result<bool, LogError> {
        let original = self.original.clone();
        let from = self.copy.head_offset();
        let limit = ReadLimit::new(end, EDIT_BYTES);
        // `Log::read` would refuse once the original is closed, so read the store directly.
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
        let original = &self.original;
        let copy = &self.copy;
        original.inner.close().await?;
        // Wait for any edit that is under way, since it may still raise the log start offset.
        original.dir.edit(|_| Ok(())).await?;
        // A follower may have truncated the original just before it closed. Giving up now would
        // leave the replica offline, so the copy starts over.
        if !self.is_sound() {
            self.invalidations.store(original.inner.invalidations(), Ordering::Relaxed);
            copy.restart_at(COPYING, CleanupOffsets::default(), &[]).await?;
        }
        let stored = original.offsets();
        while self.copy_some(stored.high_watermark).await? {}

        // The copy lacks the batches that retention or compaction removed, so it takes the
        // original's producer state and leader epochs as of the high watermark.
        let source = original.clone();
        let state = original.dir.blocking(move |_| source.state_at(stored.high_watermark)).await?;
        let inherit = copy.edit(move |copy| {
            copy.dir.writer.sync()?;
            let mut head = copy.inner.head();
            head.state.inherit(state);
            let mut write = WriteBatch::default();
            copy.inner.id.put_checkpoint(&mut write, &head.state.encode());
            drop(head);
            copy.dir.writer.forget_checkpoint(copy.inner.id);
            copy.dir.writer.write(write)
        });
        inherit.await?;
        while self.copy_some(stored.log_end_offset).await? {}

        // From this edit on, the copy is the log that counts.
        let source = original.inner.clone();
        copy.limit_high_watermark(COPYING, Some(stored.high_watermark));
        let take_over = copy.edit(move |copy| {
            copy.dir.writer.sync()?;
            let mut write = WriteBatch::default();
            let id = copy.inner.id;
            let generation = source.generation().map(|generation| generation + 1);
            CatalogEntry { partition: source.partition, generation }.put(&mut write, id);
            id.put_high_watermark(&mut write, stored.high_watermark);
            if source.is_marked_unsynced() {
                copy.inner.mark_unsynced();
                id.put_unsynced_flag(&mut write);
            }
            let mut cleanup = copy.inner.cleanup_state();
            let old = source.cleanup_state();
            let dirty_bytes = stored.bytes.saturating_sub(old.cleaned_bytes);
            cleanup.cleaned_bytes = copy.offsets().bytes.saturating_sub(dirty_bytes);
            cleanup.offsets = old.offsets;
            cleanup.delete_horizons = old.delete_horizons;
            cleanup.has_holes = old.has_holes;
            copy.apply_edit(write, cleanup)?;
            copy.inner.set_generation(generation);
            Ok(())
        });
        take_over.await?;
        copy.dir.edits.request(EditKind::Retention, &copy.inner);
        original.dir.remove(std::slice::from_ref(original)).await?;
        Ok(copy.clone())
    }
}
