//! The write path: it makes appends durable, and then publishes them.
//!
//! The rest of the storage engine writes only through [`Writer`]. Appends go in through `submit`,
//! and all other changes of the store through `write` and `write_synced`.
//!
//! Invariant: a log's end offset passes a batch only after its entry is in the store and, if the
//! append asked for a sync, after its frame is durable.

mod backpressure;
mod checkpoints;
mod group_commit;
mod high_watermarks;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use crate::base::env::Env;
use crate::protocol::batch::Header;
use crate::storage::dir::{Alarm, DirMetrics, DirSettings, FreeSpace, Garbage, Health, WorkQueue};
use crate::storage::extent::Extents;
use crate::storage::index::{Body, Entry, LogId, OpenUsage, Position};
use crate::storage::journal::{Journal, JournalTail, Rewrites};
use crate::storage::state::TailCache;
use crate::storage::store::WriteBatch;
use backpressure::Backpressure;
pub(crate) use backpressure::Reclaiming;
use checkpoints::PendingCheckpoints;
pub(crate) use group_commit::Append;
use group_commit::Commit;
use high_watermarks::UnsavedHighWatermarks;

/// Recovery must check every body that was written since the last sync. This bounds that work,
/// whatever `flush.ms` says.
const LONGEST_UNSYNCED: Duration = Duration::from_secs(30);
/// The store is flushed each time the journal has grown by this many extents, which bounds what
/// recovery must replay.
const EXTENTS_PER_FLUSH: u32 = 4;

pub(crate) struct Writer {
    env: Env,
    extents: Arc<Extents>,
    journal: Journal,
    rewrites: Rewrites,
    health: Arc<Health>,
    free_space: Arc<FreeSpace>,
    garbage: Arc<Garbage>,
    metrics: Arc<DirMetrics>,
    extent_threshold_bytes: Option<usize>,
    /// The two stages of a group commit. The memory leases of the requests bound both queues.
    to_write: WorkQueue<Append>,
    to_sync: WorkQueue<Commit>,
    /// How many commits have been published, by which a stall shows.
    published: AtomicU64,
    /// The bytes in the journal's current extent that no entry points to, such as inline bodies.
    unreferenced_bytes: AtomicU64,
    backpressure: Backpressure,
    checkpoints: PendingCheckpoints,
    unsaved_high_watermarks: UnsavedHighWatermarks,
    background_sync: Alarm,
    background_flush: Alarm,
    tail_cache: TailCache,
}

/// The components of a directory that its writer works with.
pub(crate) struct WriterParts {
    pub(super) env: Env,
    pub(super) extents: Arc<Extents>,
    pub(super) journal: Journal,
    pub(super) rewrites: Rewrites,
    pub(super) health: Arc<Health>,
    pub(super) free_space: Arc<FreeSpace>,
    pub(super) garbage: Arc<Garbage>,
    pub(super) metrics: Arc<DirMetrics>,
}

/// What contains a writer, and must stay alive while the writer's threads run.
pub(crate) trait WriterOwner: Send + Sync + 'static {
    fn writer(&self) -> &Writer;
}

impl Writer {
    pub(super) fn new(parts: WriterParts, settings: &DirSettings) -> Self {
        let WriterParts { env, extents, journal, rewrites, health, free_space, garbage, metrics } =
            parts;
        Self {
            env,
            extents,
            journal,
            rewrites,
            health,
            free_space,
            garbage,
            metrics,
            extent_threshold_bytes: settings.extent_threshold_bytes,
            to_write: WorkQueue::default(),
            to_sync: WorkQueue::default(),
            published: AtomicU64::new(0),
            unreferenced_bytes: AtomicU64::new(0),
            backpressure: Backpressure::default(),
            checkpoints: PendingCheckpoints::default(),
            unsaved_high_watermarks: UnsavedHighWatermarks::default(),
            background_sync: Alarm::default(),
            background_flush: Alarm::default(),
            tail_cache: TailCache::new(settings.tail_cache_bytes),
        }
    }

    /// The disk space that is allocated already for later appends.
    pub(super) fn unused_reserve_bytes(&self) -> u64 {
        self.journal.unused_reserve_bytes()
    }

    /// `None` while no append waits. Otherwise a number that changes with each commit.
    pub(super) fn progress(&self) -> Option<u64> {
        let is_busy = self.to_write.is_served() || self.to_sync.is_served();
        is_busy.then(|| self.published.load(Ordering::Relaxed))
    }

    /// Whether a batch's body goes into its entry. A marker's always does, because recovery reads
    /// it from there.
    fn is_inline(&self, header: &Header, body: &[u8]) -> bool {
        header.is_control()
            || body.is_empty()
            || self.extent_threshold_bytes.is_none_or(|least| header.size() < least)
    }

    /// Runs `action` at the journal's end, unless the directory is offline. Returns the new end.
    fn with_journal(
        &self,
        action: impl FnOnce(&mut JournalTail) -> io::Result<()>,
    ) -> io::Result<Position> {
        let mut journal = self.journal.lock();
        let extent = journal.end().extent;
        // A failure is noted before the lock is released, so that no frame follows a torn one.
        self.health.attempt(|| action(&mut journal))?;
        let end = journal.end();
        drop(journal);
        if end.extent > extent {
            self.note_new_extent(end.extent);
        }
        Ok(end)
    }

    fn note_new_extent(&self, extent: u32) {
        self.sync_within(Duration::ZERO);
        if extent >= self.journal.flushed().extent + EXTENTS_PER_FLUSH {
            self.background_flush.set_within(Duration::ZERO);
        }
        let dead_bytes = self.unreferenced_bytes.swap(0, Ordering::Relaxed);
        self.garbage.note(dead_bytes, 0, Duration::MAX, !self.free_space.has_room());
    }

    /// Changes the store. The changes survive a crash, and become durable with the next sync.
    pub(super) fn write(&self, changes: WriteBatch) -> io::Result<()> {
        self.with_journal(|journal| self.write_frame(journal, changes)).map(drop)
    }

    pub(super) fn write_synced(&self, changes: WriteBatch) -> io::Result<()> {
        let end = self.with_journal(|journal| self.write_frame(journal, changes))?;
        self.sync_up_to(end)
    }

    fn write_frame(&self, journal: &mut JournalTail, changes: WriteBatch) -> io::Result<()> {
        self.unreferenced_bytes.fetch_add(changes.as_bytes().len() as u64, Ordering::Relaxed);
        journal.write(journal.begin_frame(changes))
    }

    /// Adds new versions of entries to `write`. Each comes with its body inline. A body that
    /// belongs in an extent is first stored in a rewrite extent, durably.
    pub(super) fn rewrite(
        &self,
        entries: &[(LogId, Entry<Bytes>)],
        write: &mut WriteBatch,
    ) -> io::Result<()> {
        let changes = self.health.attempt(|| {
            self.rewrites.write(|frame| {
                for of_one_log in entries.chunk_by(|(one, _), (next, _)| one == next) {
                    let mut usage = OpenUsage::default();
                    for (id, entry) in of_one_log {
                        match &entry.body {
                            Body::Inline(body) if !self.is_inline(&entry.header, body) => {
                                let at = frame.add_body(&entry.header, body);
                                entry.with_body(Body::InExtent(at)).put(&mut frame.changes, *id);
                                usage.add(*id, at, &entry.header, &mut frame.changes);
                            }
                            _ => entry.borrowed().put(write, *id),
                        }
                    }
                    usage.close(&mut frame.changes);
                }
            })
        })?;
        write.append(&changes);
        Ok(())
    }
}

/// Syncs and flushes.
impl Writer {
    /// Makes all that has been written durable.
    pub(super) fn sync(&self) -> io::Result<()> {
        self.sync_up_to(self.journal.end())
    }

    fn sync_up_to(&self, end: Position) -> io::Result<()> {
        self.journal.sync(end, |sync| {
            let started = Instant::now();
            self.health.attempt(sync)?;
            self.metrics.journal_sync.record(started.elapsed());
            Ok(())
        })
    }

    fn sync_within(&self, delay: Duration) {
        self.background_sync.set_within(delay.min(LONGEST_UNSYNCED));
    }

    /// Waits until unsynced writes are due for [`Self::sync`].
    pub(super) async fn sync_due(&self) {
        self.background_sync.rung().await;
    }

    /// Makes the store's own files hold all that has been written, so that recovery needs none of
    /// the frames so far.
    pub(super) fn flush(&self) -> io::Result<()> {
        let end = self.journal.end();
        self.sync_up_to(end)?;
        let started = Instant::now();
        self.health.attempt(|| self.journal.flush(end))?;
        self.metrics.store_flush.record(started.elapsed());
        Ok(())
    }

    /// Waits until the journal has grown enough for [`Self::flush`].
    pub(super) async fn flush_due(&self) {
        self.background_flush.rung().await;
    }
}

/// What garbage collection and backups need to know of extents.
impl Writer {
    /// Whether more bodies may go to `extent`. If not, the store has the entry of every body in it.
    pub(super) fn is_open(&self, extent: u32) -> bool {
        if Position::start_of(extent).is_rewrite() {
            self.rewrites.is_open(extent)
        } else {
            extent >= self.journal.end().extent
        }
    }

    /// How much of an open extent is written at most. The rest of its file is only reserved.
    pub(super) fn written_bytes(&self, extent: u32) -> u64 {
        let end = self.journal.end();
        if end.extent == extent { end.offset.into() } else { u64::MAX }
    }

    /// Makes sure that `extent` takes no more bodies.
    pub(super) fn seal(&self, extent: u32) -> io::Result<()> {
        self.rewrites.seal(extent);
        self.with_journal(|journal| journal.seal(extent)).map(drop)
    }

    /// Whether recovery would replay frames of `extent`. [`Self::flush`] ends that for a sealed
    /// one.
    pub(super) fn is_needed_for_recovery(&self, extent: u32) -> bool {
        !Position::start_of(extent).is_rewrite() && extent >= self.journal.flushed().extent
    }

    /// Seals the journal's current extent. Nothing more is written until the result is dropped.
    pub(super) fn seal_and_hold(&self) -> io::Result<JournalTail<'_>> {
        let mut journal = self.journal.lock();
        let current = journal.end().extent;
        self.health.attempt(|| journal.seal(current))?;
        Ok(journal)
    }
}
