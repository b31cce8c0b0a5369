//! Background work on stored batches: who is waiting for it, and what every step of it has in common.
//!
//! Invariant: a step holds the directory's `editing` lock, is bounded in size, and is synced before
//! it ends. Steps therefore never see each other half done, and a truncation waits for one at most.

mod compaction;
mod dir_move;
mod garbage;
mod retention;
mod truncation;

use std::collections::btree_map::Entry::Vacant;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::base::types::{LeaderEpoch, Offset};
use crate::protocol::batch::CompressionLevels;
use crate::storage::index::{Body, Entry, LogId, OpenUsage};
use crate::storage::log::{Log, LogDir, LogError};
use crate::storage::state::{CleanupOffsets, CleanupState, LogInner, LogState};
use crate::storage::store::WriteBatch;
pub(crate) use dir_move::LogDirMove;
pub(crate) use garbage::Garbage;
pub(crate) use truncation::delete_after;

/// The most batch bytes that one step reads or writes.
pub(crate) const EDIT_BYTES: usize = 4 << 20;

/// What a topic's settings say about how its chores are done.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MaintenanceConfig {
    pub(crate) levels: CompressionLevels,
    /// How soon the space of what was removed is looked for.
    pub(crate) reclaim_within: Duration,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct CleanupTarget {
    pub(super) offsets: CleanupOffsets,
    pub(super) rules: MaintenanceConfig,
}

/// The logs that are behind their goal, each once, in the order in which they fell behind.
#[derive(Default)]
pub(crate) struct LogQueue {
    waiting: Mutex<Waiting>,
    news: Notify,
}

#[derive(Default)]
struct Waiting {
    order: VecDeque<LogId>,
    replicas: BTreeMap<LogId, Arc<LogInner>>,
}

impl LogQueue {
    pub(super) fn push(&self, inner: &Arc<LogInner>) {
        let Waiting { order, replicas } = &mut *self.waiting.lock();
        if let Vacant(place) = replicas.entry(inner.id) {
            place.insert(inner.clone());
            order.push_back(inner.id);
            self.news.notify_one();
        }
    }

    fn pop(&self) -> Option<Arc<LogInner>> {
        let Waiting { order, replicas } = &mut *self.waiting.lock();
        replicas.remove(&order.pop_front()?)
    }

    /// Gives each log a turn, and another while `turn` says that it has more to do. One that fails
    /// waits until it is asked again.
    pub(super) async fn serve<F: Future<Output = Result<bool, LogError>>>(
        &self,
        dir: &Arc<LogDir>,
        turn: impl Fn(Log) -> F,
    ) -> Result<(), LogError> {
        let turn = |mut logs: Vec<Log>| {
            let has_more = turn(logs[0].clone());
            async move {
                logs.truncate(usize::from(has_more.await == Ok(true)));
                logs
            }
        };
        self.serve_together(dir, 1, turn).await
    }

    /// The same for up to `most` logs in a turn, which returns those that have more to do.
    pub(super) async fn serve_together<F: Future<Output = Vec<Log>>>(
        &self,
        dir: &Arc<LogDir>,
        most: usize,
        turn: impl Fn(Vec<Log>) -> F,
    ) -> Result<(), LogError> {
        loop {
            let next = || self.pop().map(|inner| Log { dir: dir.clone(), inner });
            let logs: Vec<_> = std::iter::from_fn(next).take(most).collect();
            if logs.is_empty() {
                self.news.notified().await;
                continue;
            }
            turn(logs).await.iter().for_each(|log| self.push(&log.inner));
            dir.check_online()?;
        }
    }
}

impl LogDir {
    /// Makes each log's stored checkpoint cover its committed batches before an offset, so that they
    /// may change. A log that cannot be read fails alone.
    pub(super) fn checkpoint_all(
        &self,
        wanted: &[(&Log, Offset)],
    ) -> io::Result<Vec<io::Result<()>>> {
        let next_end = |&(log, end): &(&Log, Offset)| {
            let is_behind = LogState::load(&*self.store, log.inner.id)?.end < end;
            io::Result::Ok(is_behind.then(|| log.inner.high_watermark()))
        };
        let ends: Vec<_> = wanted.iter().map(next_end).collect();
        if ends.iter().flatten().all(Option::is_none) {
            return Ok(ends.into_iter().map(|end| end.map(drop)).collect());
        }
        self.sync_all()?;
        let _no_checkpoint = self.durability.store_sync.lock();
        let mut write = WriteBatch::default();
        let outcomes = wanted.iter().zip(ends).map(|((log, _), end)| {
            let Some(end) = end? else { return Ok(()) };
            self.durability.forget_checkpoint(log.inner.id);
            let mut state = log.state_at(end)?;
            state.producers.forget_before(self.producer_cutoff(self.clock.read()));
            state.forget_epochs_before(log.log_start_offset());
            log.inner.id.put_checkpoint(&mut write, &state.encode());
            Ok(())
        });
        let outcomes = outcomes.collect();
        self.attempt(|| self.store.write_synced(&write))?;
        Ok(outcomes)
    }

    /// Ends a step: stores `write` and the fronts durably, and only then shows the new marks.
    pub(super) fn finish_steps(
        &self,
        mut write: WriteBatch,
        cleanups: Vec<(&Log, CleanupState)>,
    ) -> io::Result<()> {
        if cleanups.is_empty() {
            return Ok(());
        }
        cleanups.iter().for_each(|(log, cleanup)| cleanup.put(&mut write, log.inner.id));
        let _resizing = self.resizing.lock();
        self.attempt(|| self.write_commit(write, &mut []))?;
        self.sync_store()?;
        cleanups.into_iter().for_each(|(log, cleanup)| log.inner.set_cleanup_state(cleanup));
        Ok(())
    }
}

impl Log {
    /// Has the log's marks brought up to these in the background, as far as it is committed.
    pub(crate) fn set_cleanup_target(
        &self,
        epoch: LeaderEpoch,
        offsets: CleanupOffsets,
        rules: MaintenanceConfig,
    ) {
        let mut target = self.inner.target.lock();
        let now = self.offsets();
        if now.cleanup.covers(offsets) || now.epoch != Some(epoch) {
            return;
        }
        // A replica that is catching up would otherwise compact the same records again and again.
        let first_dirty_offset = Some(offsets.first_dirty_offset)
            .filter(|&it| it <= self.decided_end())
            .unwrap_or_default();
        let start = offsets.log_start_offset.min(now.high_watermark);
        let tombstone_horizon =
            offsets.tombstone_horizon.min(first_dirty_offset.max(now.cleanup.first_dirty_offset));
        *target = CleanupTarget {
            offsets: target.offsets.join(CleanupOffsets {
                log_start_offset: start,
                first_dirty_offset,
                tombstone_horizon,
            }),
            rules,
        };
        if target.offsets.log_start_offset > now.cleanup.log_start_offset {
            self.dir.to_trim.push(&self.inner);
        }
        if !now.cleanup.covers(CleanupOffsets { log_start_offset: Offset(0), ..target.offsets }) {
            self.dir.to_compact.push(&self.inner);
        }
    }

    /// Runs one step. A failed write takes the directory offline, and a failed read does not.
    pub(super) async fn edit<T: Send + 'static>(
        &self,
        step: impl FnOnce(&Log) -> io::Result<T> + Send + 'static,
    ) -> Result<T, LogError> {
        let step = self.on_disk(|log| {
            let _turn = log.dir.editing.lock();
            log.offsets().fault.map_or_else(|| step(log).map(Ok), |fault| Ok(Err(fault)))
        });
        step.await?
    }

    pub(super) fn checkpoint_through(&self, end: Offset) -> io::Result<()> {
        self.dir.checkpoint_all(&[(self, end)])?.into_iter().collect()
    }

    /// The summary as it was when the log ended at `end`, unless the checkpoint is past that.
    pub(super) fn state_at(&self, end: Offset) -> io::Result<LogState> {
        let mut state = LogState::load(&*self.dir.store, self.inner.id)?;
        state.replay(&*self.dir.store, self.inner.id, end)?;
        Ok(state)
    }

    /// Writes the given entries anew, with their bodies wherever a commit would put them.
    pub(super) fn rewrite(
        &self,
        entries: &[Entry<Bytes>],
        write: &mut WriteBatch,
    ) -> io::Result<()> {
        let bodies = entries.iter().map(|entry| match &entry.body {
            Body::Inline(bytes) => (&entry.header, &bytes[..]),
            Body::InExtent(_) => unreachable!("the caller has read each body"),
        });
        let positions = self.dir.attempt(|| self.dir.place_bodies(bodies.clone()))?;
        if positions.iter().any(Option::is_some) {
            self.dir.sync_extents()?;
        }
        let mut open_usage = OpenUsage::default();
        for ((entry, (_, bytes)), at) in entries.iter().zip(bodies).zip(positions) {
            entry
                .with_body(at.map_or(Body::Inline(bytes), Body::InExtent))
                .put(write, self.inner.id);
            at.inspect(|&at| open_usage.add(self.inner.id, at, &entry.header, write));
        }
        open_usage.close(write);
        Ok(())
    }

    pub(super) fn finish_step(&self, write: WriteBatch, cleanup: CleanupState) -> io::Result<()> {
        self.dir.finish_steps(write, vec![(self, cleanup)])
    }
}
