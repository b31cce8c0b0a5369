//! Group commit. The appends of every log in a directory pass through three stages in order: write
//! the bodies to an extent, sync the extent, then write the entries to the store and sync that.
//!
//! Each stage takes all that has queued up while it was busy, so one sync serves many partitions,
//! and the stages of successive commits overlap. When nothing else waits, one thread carries a
//! commit through all three, which saves two hand-overs.

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::{Writer, WriterOwner};
use crate::base::types::{Offset, Timestamp};
use crate::protocol::batch::{Batch, Header};
use crate::protocol::wire::Lease;
use crate::storage::index::{AbortedTxn, Body, Entry, Position, put_number};
use crate::storage::state::{LogEnd, LogInner};
use crate::storage::store::{Family, WriteBatch};

/// The room that a write batch reserves for each record batch, beside an inline body:
/// [`Entry::store_bytes`], rounded up for the index entries and usage records that a few of them
/// need.
const ENTRY_BYTES: usize = 100;
/// Writing a batch below this size costs less than waking a thread.
const SMALL_BATCH_BYTES: usize = 4 << 10;

/// A batch on its way through the writer. It has its offsets already.
pub(crate) struct Append {
    pub(crate) log: Arc<LogInner>,
    pub(crate) batch: Batch,
    pub(crate) appended_at: Timestamp,
    /// Whether the batch is synced before it counts as stored, and otherwise how soon after.
    pub(crate) sync: bool,
    pub(crate) flush_interval: Duration,
    /// Whether the previous batch was unsynced. Recovery reads this from the [`Entry`].
    pub(crate) follows_unsynced: bool,
    /// Where the log ended before this batch. Recovery reads this from the [`Entry`] too.
    pub(crate) follows: Offset,
    /// Where the log ends with this batch.
    pub(crate) log_end: LogEnd,
    /// Whether the batch gets an entry in the time index.
    pub(crate) index_time: bool,
    pub(crate) aborted: Option<AbortedTxn>,
    /// The log's state after this batch, if a checkpoint is due.
    pub(crate) checkpoint: Option<Vec<u8>>,
    /// Accounts for the memory of the request that the batch is a slice of. Holding it until the
    /// batch is stored bounds the queues.
    pub(crate) lease: Option<Arc<Lease>>,
    /// Set by the first stage: where the body went, and where the extents ended after its commit.
    pub(crate) body_at: Option<Position>,
    pub(crate) extents_end: Position,
}

#[derive(Clone, Copy)]
enum Stage {
    WriteBodies,
    SyncBodies,
    WriteEntries,
}

impl Stage {
    fn next(self) -> Option<Self> {
        match self {
            Self::WriteBodies => Some(Self::SyncBodies),
            Self::SyncBodies => Some(Self::WriteEntries),
            Self::WriteEntries => None,
        }
    }
}

impl Writer {
    /// Queues an append. The appends of one log must be submitted in offset order.
    ///
    /// `owner` is the directory. The writer's threads keep it alive, so that it stays locked for as
    /// long as they use its store.
    pub(crate) fn submit(owner: &Arc<impl WriterOwner>, append: Append) {
        if owner.writer().queues[Stage::WriteBodies as usize].push([append]) {
            Self::serve_on_another_thread(owner, Stage::WriteBodies);
        }
    }

    fn serve_on_another_thread(owner: &Arc<impl WriterOwner>, stage: Stage) {
        let moved = owner.clone();
        owner.writer().env.spawn_blocking(Box::new(move || Self::serve(&moved, stage)));
    }

    /// Works off a stage's queue, for which the caller has become responsible.
    fn serve(owner: &Arc<impl WriterOwner>, mut stage: Stage) {
        let writer = owner.writer();
        loop {
            let mut commit = writer.queues[stage as usize].take();
            let syncs = commit.iter().any(|append| append.sync);
            let is_light = !syncs && commit.iter().all(|it| it.batch.size() < SMALL_BATCH_BYTES);
            let work = AssertUnwindSafe(|| writer.work(stage, &mut commit, syncs));
            // A failure halts every log, which answers whoever waits for this commit.
            let done = writer.health.attempt(|| {
                catch_unwind(work).unwrap_or_else(|_| Err(io::Error::other("the writer panicked")))
            });

            // Pass the commit on. If the next stage was idle, this thread must see to it.
            let mut unserved = None;
            if let Some(next) = stage.next()
                && done.is_ok()
                && writer.queues[next as usize].push(commit)
            {
                if is_light {
                    // This stage counts as busy meanwhile, so new appends gather and wake no
                    // thread.
                    Self::serve(owner, next);
                } else {
                    unserved = Some(next);
                }
            }
            // Two stages may now have work. If only one has, this thread serves it. If both have,
            // the next stage gets another thread when it has a sync to wait for, and otherwise runs
            // here first.
            match (unserved, writer.queues[stage as usize].has_more()) {
                (None, false) => return,
                (None, true) => {}
                (Some(next), false) => stage = next,
                (Some(next), true) if syncs => Self::serve_on_another_thread(owner, next),
                (Some(next), true) => Self::serve(owner, next),
            }
        }
    }

    fn work(&self, stage: Stage, commit: &mut Vec<Append>, syncs: bool) -> io::Result<()> {
        match stage {
            Stage::WriteBodies => self.write_bodies(commit),
            Stage::SyncBodies if syncs => self.sync_extents(),
            Stage::SyncBodies => Ok(()),
            Stage::WriteEntries => self.write_entries(std::mem::take(commit), syncs),
        }
    }

    fn write_bodies(&self, commit: &mut [Append]) -> io::Result<()> {
        // Sorting puts each log's bodies side by side, so that a consumer of a backlog reads them
        // in one call.
        commit.sort_by_cached_key(|append| append.log.id);
        self.durability.note_unindexed(commit.len());
        let batches = commit.iter().map(|Append { batch, .. }| (&batch.header, &batch.body[..]));
        let positions = self.place_bodies(batches)?;
        let end = self.extents.end();
        for (append, position) in commit.iter_mut().zip(positions) {
            append.body_at = position;
            append.extents_end = end;
        }
        Ok(())
    }

    /// Writes the bodies to an extent if together they reach the threshold. Returns the position of
    /// each, or `None` for one that stays inline.
    pub(super) fn place_bodies<'a>(
        &self,
        batches: impl Iterator<Item = (&'a Header, &'a [u8])> + Clone,
    ) -> io::Result<Vec<Option<Position>>> {
        // Markers stay inline, because recovery reads them from their entries.
        let batches =
            batches.map(|(header, body)| (header, if header.is_control() { &[] } else { body }));
        let bytes: usize = batches.clone().map(|(_, body)| body.len()).sum();
        let is_bulk = self.extent_threshold_bytes.is_some_and(|least| bytes >= least);
        let goes_out = |(_, body): &(&Header, &[u8])| is_bulk && !body.is_empty();
        let mut positions = self.extents.append(batches.clone().filter(goes_out))?.into_iter();
        if is_bulk && self.extents.has_unsynced_full_extent() {
            self.flush_interval(Duration::ZERO);
        }
        Ok(batches.map(|batch| goes_out(&batch).then(|| positions.next()).flatten()).collect())
    }

    fn write_entries(&self, mut commit: Vec<Append>, syncs: bool) -> io::Result<()> {
        let inline = commit.iter().filter(|append| append.body_at.is_none());
        let inline_bytes: usize = inline.map(|append| append.batch.body.len()).sum();
        let mut write = WriteBatch::with_capacity(
            commit.len() + 1,
            inline_bytes + (commit.len() + 1) * ENTRY_BYTES,
        );
        for append in &commit {
            append.add_entries(&mut write);
        }
        self.write_commit(write, &mut commit)?;
        if syncs {
            self.sync_store()?;
        }
        if let Some(delay) =
            commit.iter().filter(|append| !append.sync).map(|append| append.flush_interval).min()
        {
            self.flush_interval(delay);
        }
        self.metrics.commits.increment(1);
        let bytes = commit.iter().map(|append| append.batch.size() as u64).sum();
        self.metrics.appended_bytes.increment(bytes);

        // Each log gets all its batches first and one wake-up afterwards.
        commit.sort_by_cached_key(|append| append.log.id);
        let mut slack = slack_by_request(&commit);
        let mut commit = commit.into_iter().peekable();
        while let Some(Append { log, batch, log_end, lease, .. }) = commit.next() {
            let slack = lease.and_then(|lease| slack.remove(&Arc::as_ptr(&lease)));
            self.tail_cache.insert(&log, batch, slack.unwrap_or(0));
            if commit.peek().is_none_or(|next| next.log.id != log.id) {
                log.note_stored(log_end);
            }
        }
        self.free_space.note_append(bytes);
        Ok(())
    }
}

/// A cached batch keeps its whole request in memory. This returns, for each request, the bytes
/// beside its batches in this commit: topic names, refused batches, and batches for other
/// directories.
fn slack_by_request(commit: &[Append]) -> BTreeMap<*const Lease, usize> {
    let mut slack = BTreeMap::new();
    for (lease, batch) in
        commit.iter().filter_map(|append| Some((append.lease.as_ref()?, &append.batch)))
    {
        let bytes = slack.entry(Arc::as_ptr(lease)).or_insert(lease.bytes());
        *bytes = bytes.saturating_sub(batch.size());
    }
    slack
}

impl Append {
    fn add_entries(&self, write: &mut WriteBatch) {
        let id = self.log.id;
        let body = self.body_at.map_or(Body::Inline(&self.batch.body[..]), Body::InExtent);
        let Self { appended_at, follows_unsynced, follows, .. } = *self;
        Entry { appended_at, follows_unsynced, follows, header: self.batch.header, body }
            .put(write, id);
        if self.index_time {
            let LogEnd { end, max_timestamp, .. } = self.log_end;
            put_number(write, Family::Time, id.time_key(max_timestamp), end.0 as u64);
        }
        if let Some(aborted) = self.aborted {
            aborted.put(write, id);
        }
        if let Some(at) = self.body_at {
            self.log.open_usage().add(id, at, &self.batch.header, write);
        }
    }
}
