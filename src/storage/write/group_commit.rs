//! Group commit. The appends of every log in a directory pass through two stages: write them to the
//! journal as a frame, and then sync it and publish them. Followers may read them in between.
//!
//! Each stage takes all that has queued up while it was busy, so one sync serves many partitions.
//! One thread carries a small commit through both stages. A large one is synced while the next is
//! being written.

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;

use super::checkpoints::PendingCheckpoint;
use super::{Writer, WriterOwner};
use crate::base::types::{Offset, Timestamp};
use crate::protocol::batch::Batch;
use crate::protocol::wire::Lease;
use crate::storage::index::{AbortedTxn, Body, Entry, Position, extent_bytes, put_number};
use crate::storage::journal::{Frame, JournalTail};
use crate::storage::state::{LogEnd, LogInner};
use crate::storage::store::{Family, WriteBatch};

/// The room that a frame's changes reserve for each batch, beside an inline body.
const ENTRY_BYTES: usize = 128;
/// Writing a commit below this size costs too little to be worth a second thread.
const LARGE_COMMIT_BYTES: usize = 256 << 10;
/// A frame ends with the batch that takes it past this size. Recovery holds its changes in memory.
const FRAME_BYTES: u32 = 8 << 20;

/// A batch on its way through the writer. It has its offsets already.
pub(crate) struct Append {
    pub(crate) log: Arc<LogInner>,
    pub(crate) batch: Batch,
    pub(crate) appended_at: Timestamp,
    /// The batch comes from another replica, so no follower waits for it here.
    pub(crate) is_copy: bool,
    /// Whether the batch is synced before it counts as stored, and otherwise how soon after.
    pub(crate) sync: bool,
    pub(crate) flush_interval: Duration,
    /// Where the log ended before this batch.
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
}

/// Appends that are written, sorted by log.
pub(super) struct Commit {
    appends: Vec<Append>,
    /// The size of their batches.
    bytes: usize,
    /// How far the journal must be synced before they are published, if at all.
    sync_up_to: Option<Position>,
}

impl Writer {
    /// Queues appends. The appends of one log must be submitted in offset order.
    ///
    /// `owner` is the directory. The writer's threads keep it alive, so that it stays locked for as
    /// long as they use its store.
    pub(crate) fn submit<O: WriterOwner>(
        owner: &Arc<O>,
        appends: impl IntoIterator<Item = Append>,
    ) {
        if owner.writer().to_write.push(appends) {
            Self::on_another_thread(owner, Self::serve_writes);
        }
    }

    fn on_another_thread<O: WriterOwner>(owner: &Arc<O>, serve: fn(&Arc<O>)) {
        let moved = owner.clone();
        owner.writer().env.spawn_blocking(Box::new(move || serve(&moved)));
    }

    /// Works off the first stage's queue, for which the caller has become responsible.
    fn serve_writes<O: WriterOwner>(owner: &Arc<O>) {
        let writer = owner.writer();
        loop {
            let is_held_back = writer.backpressure.holds_back(|| {
                let owner = owner.clone();
                Box::new(move || Self::on_another_thread(&owner, Self::serve_writes))
            });
            if is_held_back {
                writer.metrics.throttled_commits.increment(1);
                return;
            }
            let appends = writer.to_write.take();
            if let Some(commit) = writer.attempt(|| writer.write_commit(appends)) {
                let is_worth_a_thread =
                    commit.sync_up_to.is_some() && commit.bytes >= LARGE_COMMIT_BYTES;
                let must_serve_syncs = writer.to_sync.push([commit]);
                if must_serve_syncs && writer.env.stands_still_during_jobs() {
                    Self::on_another_thread(owner, |owner| owner.writer().serve_syncs());
                } else if must_serve_syncs && is_worth_a_thread {
                    // Sync here, and leave later appends to another thread.
                    if writer.to_write.keep_serving() {
                        Self::on_another_thread(owner, Self::serve_writes);
                    }
                    return writer.serve_syncs();
                } else if must_serve_syncs {
                    // This stage counts as busy meanwhile, so new appends gather and wake no
                    // thread.
                    writer.serve_syncs();
                }
            }
            if !writer.to_write.keep_serving() {
                return;
            }
        }
    }

    /// Works off the second stage's queue, for which the caller has become responsible.
    fn serve_syncs(&self) {
        loop {
            let commits = self.to_sync.take();
            self.attempt(|| {
                for commit in commits {
                    // The first sync covers all of these commits.
                    if let Some(end) = commit.sync_up_to {
                        self.sync_up_to(end)?;
                    }
                    self.publish(commit);
                }
                Ok(())
            });
            if !self.to_sync.keep_serving() {
                return;
            }
        }
    }

    /// A failure or a panic halts every log, which answers whoever waits for a commit.
    fn attempt<T>(&self, work: impl FnOnce() -> io::Result<T>) -> Option<T> {
        let caught = || {
            catch_unwind(AssertUnwindSafe(work))
                .unwrap_or_else(|_| Err(io::Error::other("the writer panicked")))
        };
        self.health.attempt(caught).ok()
    }

    fn write_commit(&self, mut appends: Vec<Append>) -> io::Result<Commit> {
        // Sorting puts each log's bodies side by side, so that a consumer of a backlog reads them
        // in one call.
        if !appends.is_sorted_by_key(|append| append.log.id) {
            appends.sort_by_cached_key(|append| append.log.id);
        }
        let end = self.with_journal(|journal| {
            let mut rest = &appends[..];
            while !rest.is_empty() {
                rest = self.write_some(journal, rest)?;
            }
            for append in &mut appends {
                if let Some(checkpoint) = append.checkpoint.take() {
                    self.checkpoints.add(PendingCheckpoint {
                        log: append.log.clone(),
                        journal_end: journal.end(),
                        end: append.log_end.end,
                        checkpoint,
                    });
                }
            }
            Ok(())
        })?;

        let unsynced = appends.iter().filter(|append| !append.sync);
        if let Some(delay) = unsynced.map(|append| append.flush_interval).min() {
            self.sync_within(delay);
        }
        let bytes = appends.iter().map(|append| append.batch.size()).sum();
        self.backpressure.note_appended(bytes as u64);
        let sync_up_to = appends.iter().any(|append| append.sync).then_some(end);
        self.make_readable(&appends, sync_up_to.is_some());
        Ok(Commit { appends, bytes, sync_up_to })
    }

    /// Puts written batches into the tail cache. Followers need not wait for their sync.
    fn make_readable(&self, appends: &[Append], awaits_sync: bool) {
        self.cache(appends);
        if !awaits_sync {
            return;
        }
        for of_one_log in appends.chunk_by(|one, next| one.log.id == next.log.id) {
            if let Some(last) = of_one_log.last()
                && !last.is_copy
            {
                last.log.note_written(last.log_end.end);
            }
        }
    }

    fn cache(&self, appends: &[Append]) {
        let cached = Vec::from_iter(appends.iter().filter(|append| append.log.tail.has_readers()));
        let mut slack = slack_by_request(&cached);
        for Append { log, batch, lease, is_copy, .. } in cached {
            let mut batch = batch.clone();
            if *is_copy {
                // The body would keep a whole fetch response alive, whose size is not known here.
                batch.body = Bytes::copy_from_slice(&batch.body);
            }
            let slack = lease.as_ref().and_then(|lease| slack.remove(&Arc::as_ptr(lease)));
            self.tail_cache.insert(log, batch, slack.unwrap_or(0));
        }
    }

    /// Writes one frame, and returns the appends that did not fit into it.
    fn write_some<'a>(
        &self,
        journal: &mut JournalTail,
        appends: &'a [Append],
    ) -> io::Result<&'a [Append]> {
        let start = journal.end();
        let mut frame =
            journal.begin_frame(WriteBatch::with_capacity((appends.len() + 1) * ENTRY_BYTES));
        self.checkpoints.take_ready(self.journal.synced(), &mut frame.changes);
        let mut rest = appends;
        let mut referenced_bytes = 0;
        while let Some(append) = rest.split_off_first() {
            let Batch { header, body } = &append.batch;
            let is_inline = self.is_inline(header, body);
            append.add_to(&mut frame, is_inline);
            if !is_inline {
                referenced_bytes += extent_bytes(header);
            }
            let end = frame.end();
            if self.extents.is_full_at(end) || end.offset - start.offset >= FRAME_BYTES {
                break;
            }
        }
        let frame_bytes = u64::from(frame.end().offset - start.offset);
        self.unreferenced_bytes
            .fetch_add(frame_bytes.saturating_sub(referenced_bytes), Ordering::Relaxed);
        journal.write(frame)?;
        self.free_space.note_append(frame_bytes);
        Ok(rest)
    }

    fn publish(&self, Commit { appends, bytes, .. }: Commit) {
        self.published.fetch_add(1, Ordering::Relaxed);
        self.metrics.commits.increment(1);
        self.metrics.appended_bytes.increment(bytes as u64);

        // Each log gets one wake-up, for its last batch.
        let mut appends = appends.into_iter().peekable();
        while let Some(Append { log, log_end, .. }) = appends.next() {
            if appends.peek().is_none_or(|next| next.log.id != log.id) {
                let has_high_watermark_moved = log.note_stored(log_end);
                if has_high_watermark_moved {
                    self.save_high_watermark_soon(&log);
                }
            }
        }
    }
}

/// A cached batch keeps its whole request in memory. This returns, for each request, the bytes
/// beside its batches in `cached`: topic names, and batches that were refused, are for another
/// directory or are not cached.
fn slack_by_request(cached: &[&Append]) -> BTreeMap<*const Lease, usize> {
    let mut slack = BTreeMap::new();
    for (lease, batch) in
        cached.iter().filter_map(|append| Some((append.lease.as_ref()?, &append.batch)))
    {
        let bytes = slack.entry(Arc::as_ptr(lease)).or_insert(lease.bytes());
        *bytes = bytes.saturating_sub(batch.size());
    }
    slack
}

impl Append {
    fn add_to<'a>(&'a self, frame: &mut Frame<'a>, is_inline: bool) {
        let id = self.log.id;
        let Batch { header, body } = &self.batch;
        let body = if is_inline {
            Body::Inline(&body[..])
        } else {
            let at = frame.add_body(header, body);
            self.log.open_usage().add(id, at, header, &mut frame.changes);
            Body::InExtent(at)
        };
        let Self { appended_at, follows, .. } = *self;
        Entry { appended_at, follows, header: *header, body }.put(&mut frame.changes, id);
        if self.index_time {
            let LogEnd { end, max_timestamp, .. } = self.log_end;
            put_number(&mut frame.changes, Family::Time, id.time_key(max_timestamp), end.0 as u64);
        }
        if let Some(aborted) = self.aborted {
            aborted.put(&mut frame.changes, id);
        }
    }
}
