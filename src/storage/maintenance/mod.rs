//! Everything that changes stored batches other than an append, and a directory's background task.
//!
//! Retention and compaction happen in two parts. The partition's leader decides how far they should
//! go, and every replica passes that to [`Log::set_cleanup_target`]. The background task then
//! brings the log up to the target, one bounded edit at a time. Garbage collection frees the space
//! afterwards.

mod compaction;
mod deletion;
mod dir_move;
mod edit;
mod garbage;
mod occupancy;
mod offset_map;
mod retention;
mod scrubber;
mod store_shrinking;
mod truncation;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::base::env::Tasks;
use crate::base::types::{LeaderEpoch, Offset};
use crate::storage::dir::EditKind;
use crate::storage::log::{Log, LogDir};
use crate::storage::state::{CleanupOffsets, LogError, MaintenanceConfig};
pub(crate) use dir_move::LogDirMove;
pub(crate) use edit::EDIT_BYTES;
pub(in crate::storage) use offset_map::OffsetMap;

const LOOK_FOR_STALL_EVERY: Duration = Duration::from_secs(1);
const LOOKS_UNTIL_STALLED: u32 = 10;

impl LogDir {
    /// Starts the directory's background task. It ends when the directory goes offline.
    pub(crate) fn start(self: &Arc<Self>, tasks: &Tasks) {
        for log in self.catalog.all() {
            // The last run may have ended between raising a log start offset and deleting the
            // entries before it.
            let cleanup = log.cleanup_state();
            if cleanup.deleted_before < cleanup.offsets.log_start_offset {
                self.edits.request(EditKind::Retention, &log);
            }
        }
        let dir = self.clone();
        tasks.spawn("a data directory's background work", async move {
            let _offline = tokio::try_join!(
                biased;
                dir.sync_in_background(),
                dir.flush_in_background(),
                dir.watch_for_stalls(),
                dir.save_high_watermarks_in_background(),
                dir.measure_space_in_background(),
                dir.limit_producers_in_background(),
                dir.apply_retention_in_background(),
                dir.serve_requests(EditKind::Compaction, Log::compact),
                dir.collect_garbage_in_background(),
                dir.shrink_store_in_background(),
                dir.scrub_in_background(),
            );
            Ok(())
        });
    }

    /// Gives each log that asks for `kind` a turn, and queues it again if `turn` returns true. A
    /// log whose turn fails waits until it asks again.
    pub(super) async fn serve_requests<F: Future<Output = Result<bool, LogError>>>(
        self: &Arc<Self>,
        kind: EditKind,
        turn: impl Fn(Log) -> F,
    ) -> Result<(), LogError> {
        loop {
            for log in self.handles(self.edits.next_requests(kind, 1).await) {
                if turn(log.clone()).await == Ok(true) {
                    self.edits.request(kind, &log.inner);
                }
            }
            self.check_online()?;
        }
    }

    /// Syncs unsynced appends when they are due, beside the writer rather than in its way.
    async fn sync_in_background(self: &Arc<Self>) -> Result<(), LogError> {
        loop {
            self.writer.sync_due().await;
            self.blocking(|dir| dir.writer.sync()).await?;
        }
    }

    async fn flush_in_background(self: &Arc<Self>) -> Result<(), LogError> {
        loop {
            self.writer.flush_due().await;
            self.blocking(|dir| dir.writer.flush()).await?;
        }
    }

    /// A disk that hangs reports no error, so only the time shows it.
    async fn watch_for_stalls(&self) -> Result<(), LogError> {
        let mut last_progress = None;
        let mut looks_without_progress = 0;
        loop {
            sleep(LOOK_FOR_STALL_EVERY).await;
            let progress = self.writer.progress();
            let is_stuck = progress.is_some() && progress == last_progress;
            looks_without_progress = if is_stuck { looks_without_progress + 1 } else { 0 };
            last_progress = progress;
            self.health.set_stalled(looks_without_progress >= LOOKS_UNTIL_STALLED);
        }
    }

    async fn save_high_watermarks_in_background(self: &Arc<Self>) -> Result<(), LogError> {
        loop {
            self.writer.high_watermarks_due().await;
            self.edit_unless_closed(|dir| dir.writer.save_high_watermarks(&dir.catalog)).await?;
        }
    }

    async fn measure_space_in_background(self: &Arc<Self>) -> Result<(), LogError> {
        loop {
            match self.space().await {
                Ok(space) => self.note_space(space),
                Err(error) if error.kind() == io::ErrorKind::Unsupported => return Ok(()),
                Err(error) => self.health.go_offline(&error),
            }
            let limit_compactions = self.blocking(|dir| {
                // One of the store's own compactions can run beside the one that shrinks it.
                let needed = 2 * dir.store.compaction_bytes();
                dir.store.allow_compactions(dir.free_space.has_reserve_for(needed));
                Ok(())
            });
            limit_compactions.await?;
            self.free_space.measurement_due().await;
        }
    }

    async fn limit_producers_in_background(self: &Arc<Self>) -> Result<(), LogError> {
        loop {
            self.producer_limit.count_due().await;
            let dir = self.clone();
            self.env.blocking(move || dir.limit_producers()).await;
        }
    }

    fn limit_producers(&self) {
        let Some(forgotten) = self.producer_limit.enforce(&self.catalog.all()) else { return };
        // Forgetting producers that had expired anyway deserves no warning.
        if forgotten.idle_before > self.producer_cutoff(self.clock.read()) {
            let dir = self.path().display();
            tracing::warn!(%dir, forgotten = forgotten.count, "more producers than log.max.producers; the quietest are forgotten");
        }
    }
}

impl Log {
    /// Asks for retention and compaction up to `asked`, as far as this replica can go yet: neither
    /// passes its high watermark. The call is ignored if `epoch` is over.
    pub(crate) fn set_cleanup_target(
        &self,
        epoch: LeaderEpoch,
        asked: CleanupOffsets,
        config: MaintenanceConfig,
    ) {
        self.inner.update_cleanup_target(|target| {
            let now = self.offsets();
            if now.cleanup.covers(asked) || now.epoch != Some(epoch) {
                return;
            }
            // A replica that is catching up does not compact until it can go the whole way.
            // Otherwise it would compact the same records again after each fetch.
            let first_dirty_offset = if asked.first_dirty_offset <= self.compaction_limit() {
                asked.first_dirty_offset
            } else {
                Offset(0)
            };
            let compacted_to = first_dirty_offset.max(now.cleanup.first_dirty_offset);
            target.config = config;
            target.offsets = target.offsets.join(CleanupOffsets {
                log_start_offset: asked.log_start_offset.min(now.high_watermark),
                first_dirty_offset,
                tombstone_horizon: asked.tombstone_horizon.min(compacted_to),
            });

            if target.offsets.log_start_offset > now.cleanup.log_start_offset {
                self.dir.edits.request(EditKind::Retention, &self.inner);
            }
            if target.offsets.first_dirty_offset > now.cleanup.first_dirty_offset
                || target.offsets.tombstone_horizon > now.cleanup.tombstone_horizon
            {
                self.dir.edits.request(EditKind::Compaction, &self.inner);
            }
        });
    }
}
