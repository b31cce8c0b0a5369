//! Group commit. The appends of every log in a directory pass through three stages in order.
//!
//! Each stage takes all that has queued up while it was busy, so one sync serves many partitions,
//! and the stages of successive commits overlap. When nothing else waits, one thread carries a
//! commit through all three, which saves two hand-overs.

mod durability;
mod stage_queue;

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::base::types::{Offset, Timestamp};
use crate::protocol::batch::{Batch, Header};
use crate::protocol::wire::Lease;
use crate::storage::index::{Body, Entry, Position, put_number};
use crate::storage::log::{AbortedTxn, LogDir};
use crate::storage::state::{LogEnd, LogInner};
use crate::storage::store::{Family, WriteBatch};
pub(crate) use durability::Durability;
pub(crate) use stage_queue::StageQueue;

/// The room that a write reserves for each batch, beside an inline body: [`Entry::store_bytes`],
/// rounded up for the index entries and shares that go with a few.
const ENTRY_BYTES: usize = 100;
/// Writing a batch below this size costs less than waking a thread.
const SMALL_BATCH_BYTES: usize = 4 << 10;

pub(crate) struct Append {
    pub(super) inner: Arc<LogInner>,
    pub(super) batch: Batch,
    pub(super) appended_at: Timestamp,
    /// Whether the batch is synced before it counts as stored, and otherwise how soon after.
    pub(super) sync: bool,
    pub(super) sync_within: Duration,
    pub(super) follows_unsynced: bool,
    pub(super) follows: Offset,
    pub(super) log_end: LogEnd,
    pub(super) index_time: bool,
    pub(super) aborted: Option<AbortedTxn>,
    pub(super) checkpoint: Option<Vec<u8>>,
    /// Accounts for the request that the batch is a slice of. Holding it bounds the lanes.
    pub(super) lease: Option<Arc<Lease>>,
    /// Set by the first stage: where the body went, and where the extents ended after its commit.
    pub(super) body_at: Option<Position>,
    pub(super) extents_end: Position,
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

impl LogDir {
    pub(super) fn submit(self: &Arc<Self>, append: Append) {
        if self.queues[Stage::WriteBodies as usize].push([append]) {
            self.serve_elsewhere(Stage::WriteBodies);
        }
    }

    fn serve_elsewhere(self: &Arc<Self>, stage: Stage) {
        let dir = self.clone();
        self.env.spawn_blocking(Box::new(move || dir.serve(stage)));
    }

    fn serve(self: &Arc<Self>, mut stage: Stage) {
        loop {
            let mut commit = self.queues[stage as usize].take();
            let syncs = commit.iter().any(|append| append.sync);
            let is_light = !syncs && commit.iter().all(|it| it.batch.size() < SMALL_BATCH_BYTES);
            let work = AssertUnwindSafe(|| self.work(stage, &mut commit, syncs));
            // A failure halts every log, which answers whoever waits for this commit.
            let done = self.attempt(|| {
                catch_unwind(work).unwrap_or_else(|_| Err(io::Error::other("the writer panicked")))
            });

            let mut next = stage
                .next()
                .filter(|&next| done.is_ok() && self.queues[next as usize].push(commit));
            // This stage counts as served meanwhile, so new appends gather and wake no other thread.
            if let Some(next) = next.take_if(|_| is_light) {
                self.serve(next);
            }
            match (next, self.queues[stage as usize].has_more()) {
                (None, false) => return,
                (None, true) => {}
                (Some(next), false) => stage = next,
                (Some(next), true) if syncs => self.serve_elsewhere(next),
                (Some(next), true) => self.serve(next),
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
        // A log's bodies then lie side by side, and a backlog read takes them in one call.
        commit.sort_by_cached_key(|append| append.inner.id);
        self.durability.unindexed.fetch_add(commit.len(), Ordering::SeqCst);
        let batches = commit.iter().map(|Append { batch, .. }| (&batch.header, &batch.body[..]));
        let positions = self.place_bodies(batches)?;
        let end = self.extents.end();
        for (append, position) in commit.iter_mut().zip(positions) {
            (append.body_at, append.extents_end) = (position, end);
        }
        Ok(())
    }

    /// Writes bodies to an extent if they are enough for that. `None` is for one that stays inline.
    pub(super) fn place_bodies<'a>(
        &self,
        batches: impl Iterator<Item = (&'a Header, &'a [u8])> + Clone,
    ) -> io::Result<Vec<Option<Position>>> {
        // A replay reads markers from their entries.
        let batches =
            batches.map(|(header, body)| (header, if header.is_control() { &[] } else { body }));
        let bytes: usize = batches.clone().map(|(_, body)| body.len()).sum();
        let is_bulk = self.settings.extent_threshold_bytes.is_some_and(|least| bytes >= least);
        let goes_out = |(_, body): &(&Header, &[u8])| is_bulk && !body.is_empty();
        let mut positions = self.extents.append(batches.clone().filter(goes_out))?.into_iter();
        if is_bulk && self.extents.has_unsynced_full_extent() {
            self.sync_within(Duration::ZERO);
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
        commit.iter().for_each(|append| append.add_entries(&mut write));
        self.write_commit(write, &mut commit)?;
        if syncs {
            self.sync_store()?;
        }
        if let Some(delay) =
            commit.iter().filter(|append| !append.sync).map(|append| append.sync_within).min()
        {
            self.sync_within(delay);
        }
        self.metrics.commits.increment(1);
        let bytes = commit.iter().map(|append| append.batch.size() as u64).sum();
        self.metrics.appended_bytes.increment(bytes);

        // Each log gets all its batches first and one wake-up afterwards.
        commit.sort_by_cached_key(|append| append.inner.id);
        let mut slack = slack_by_request(&commit);
        let mut commit = commit.into_iter().peekable();
        while let Some(Append { inner, batch, log_end, lease, .. }) = commit.next() {
            let slack = lease.and_then(|lease| slack.remove(&Arc::as_ptr(&lease)));
            self.tail_cache.insert(&inner, batch, slack.unwrap_or(0));
            if commit.peek().is_none_or(|next| next.inner.id != inner.id) {
                inner.stored.send_modify(|stored| stored.move_to(log_end));
            }
        }
        self.disk_watch.note_append(bytes);
        Ok(())
    }
}

/// A cached batch keeps its whole request alive. This gives the bytes of each request beside its
/// batches in this commit: names, refused batches, and batches for other directories.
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
        let id = self.inner.id;
        let body = self.body_at.map_or(Body::Inline(&self.batch.body[..]), Body::InExtent);
        let Self { appended_at, follows_unsynced, follows, .. } = *self;
        Entry { appended_at, follows_unsynced, follows, header: self.batch.header, body }
            .put(write, id);
        if self.index_time {
            let LogEnd { end, max_timestamp, .. } = self.log_end;
            put_number(write, Family::Time, id.time_key(max_timestamp), end.0 as u64);
        }
        self.aborted.inspect(|aborted| aborted.put(write, id));
        if let Some(at) = self.body_at {
            self.inner.open_usage.lock().add(id, at, &self.batch.header, write);
        }
    }
}
