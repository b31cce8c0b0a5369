//! Background work on stored batches: who is waiting for it, and what every step of it has in common.
//!
//! Invariant: a step holds the directory's `editing` lock, is bounded in size, and is synced before
//! it ends. Steps therefore never see each other half done, and a truncation waits for one at most.

use std::collections::VecDeque;
use std::collections::btree_map::{BTreeMap, Entry::Vacant};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::format::{Body, Entry, ReplicaId};
use super::front::{CleanupOffsets, Front};
use super::replica::Replica;
use super::shares::Sharing;
use super::summary::Summary;
use super::{Log, LogDir, LogError};
use crate::base::types::{LeaderEpoch, Offset};
use crate::protocol::batch::CompressionLevels;
use crate::storage::store::WriteBatch;

/// The most batch bytes that one step reads or writes.
pub(super) const STEP_BYTES: usize = 4 << 20;

/// What a topic's settings say about how its chores are done.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MaintenanceConfig {
    pub(crate) levels: CompressionLevels,
    /// How soon the space of what was removed is looked for.
    pub(crate) reclaim_within: Duration,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Goal {
    pub(super) marks: CleanupOffsets,
    pub(super) rules: MaintenanceConfig,
}

/// The logs that are behind their goal, each once, in the order in which they fell behind.
#[derive(Default)]
pub(super) struct Queue {
    waiting: Mutex<Waiting>,
    news: Notify,
}

#[derive(Default)]
struct Waiting {
    order: VecDeque<ReplicaId>,
    replicas: BTreeMap<ReplicaId, Arc<Replica>>,
}

impl Queue {
    pub(super) fn push(&self, replica: &Arc<Replica>) {
        let Waiting { order, replicas } = &mut *self.waiting.lock();
        if let Vacant(place) = replicas.entry(replica.id) {
            place.insert(replica.clone());
            order.push_back(replica.id);
            self.news.notify_one();
        }
    }

    fn pop(&self) -> Option<Arc<Replica>> {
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
            let next = || self.pop().map(|replica| Log { dir: dir.clone(), replica });
            let logs: Vec<_> = std::iter::from_fn(next).take(most).collect();
            if logs.is_empty() {
                self.news.notified().await;
                continue;
            }
            turn(logs).await.iter().for_each(|log| self.push(&log.replica));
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
            let is_behind = Summary::load(&*self.store, log.replica.id)?.end < end;
            io::Result::Ok(is_behind.then(|| log.replica.committed()))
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
            self.durability.forget_checkpoint(log.replica.id);
            let mut summary = log.summary_at(end)?;
            summary.producers.forget_before(self.producer_cutoff(self.clock.read()));
            summary.forget_epochs_before(log.log_start_offset());
            log.replica.id.put_checkpoint(&mut write, &summary.encode());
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
        fronts: Vec<(&Log, Front)>,
    ) -> io::Result<()> {
        if fronts.is_empty() {
            return Ok(());
        }
        fronts.iter().for_each(|(log, front)| front.put(&mut write, log.replica.id));
        let _resizing = self.resizing.lock();
        self.attempt(|| self.write_commit(write, &mut []))?;
        self.sync_store()?;
        fronts.into_iter().for_each(|(log, front)| log.replica.set_front(front));
        Ok(())
    }
}

impl Log {
    /// Has the log's marks brought up to these in the background, as far as it is committed.
    pub(crate) fn set_cleanup_target(
        &self,
        epoch: LeaderEpoch,
        marks: CleanupOffsets,
        rules: MaintenanceConfig,
    ) {
        let mut goal = self.replica.goal.lock();
        let now = self.offsets();
        if now.cleanup.covers(marks) || now.epoch != Some(epoch) {
            return;
        }
        // A replica that is catching up would otherwise compact the same records again and again.
        let cleaned = Some(marks.first_dirty_offset)
            .filter(|&it| it <= self.decided_end())
            .unwrap_or_default();
        let start = marks.log_start_offset.min(now.high_watermark);
        let purged = marks.tombstone_horizon.min(cleaned.max(now.cleanup.first_dirty_offset));
        *goal = Goal {
            marks: goal.marks.join(CleanupOffsets {
                log_start_offset: start,
                first_dirty_offset: cleaned,
                tombstone_horizon: purged,
            }),
            rules,
        };
        if goal.marks.log_start_offset > now.cleanup.log_start_offset {
            self.dir.to_trim.push(&self.replica);
        }
        if !now.cleanup.covers(CleanupOffsets { log_start_offset: Offset(0), ..goal.marks }) {
            self.dir.to_compact.push(&self.replica);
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
    pub(super) fn summary_at(&self, end: Offset) -> io::Result<Summary> {
        let mut summary = Summary::load(&*self.dir.store, self.replica.id)?;
        summary.replay(&*self.dir.store, self.replica.id, end)?;
        Ok(summary)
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
        let mut sharing = Sharing::default();
        for ((entry, (_, bytes)), at) in entries.iter().zip(bodies).zip(positions) {
            entry
                .with_body(at.map_or(Body::Inline(bytes), Body::InExtent))
                .put(write, self.replica.id);
            at.inspect(|&at| sharing.add(self.replica.id, at, &entry.header, write));
        }
        sharing.close(write);
        Ok(())
    }

    pub(super) fn finish_step(&self, write: WriteBatch, front: Front) -> io::Result<()> {
        self.dir.finish_steps(write, vec![(self, front)])
    }
}
