//! Orders the edits of a directory. An edit is any change of stored batches other than an append:
//! retention, compaction, garbage collection, truncation, repair, and the deletion of a log.
//!
//! Invariant: every edit runs within [`Edits::begin`], so one runs at a time, and what it changes
//! in a log is durable before it ends. Edits therefore never see each other half done. Long work is
//! cut into edits of bounded size, so that a follower's truncation never waits for all of it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use crate::storage::index::LogId;
use crate::storage::state::LogInner;

#[derive(Default)]
pub(crate) struct Edits {
    /// Held for the whole of an edit.
    turn: Mutex<Turn>,
    /// Held within an edit, from when the store has its changes until the logs show their new sizes.
    resizing: Mutex<()>,
    queues: [LogQueue; 3],
}

#[derive(Default)]
struct Turn {
    is_directory_closed: bool,
}

/// The edit that is under way. It ends when this is dropped.
#[must_use]
pub(crate) struct Edit<'a>(MutexGuard<'a, Turn>);

/// The edits for which a log waits in a queue. Each kind has its own, so that a long compaction does
/// not delay retention by more than one edit at a time.
#[derive(Clone, Copy)]
pub(crate) enum EditKind {
    Retention,
    Compaction,
    Repair,
}

impl Edits {
    /// Waits for the edit that is under way, and begins the next. This blocks.
    pub(crate) fn begin(&self) -> Edit<'_> {
        Edit(self.turn.lock())
    }

    /// For an edit that changes the sizes of logs: `publish` writes to the store, and then updates the
    /// logs in memory.
    pub(crate) fn resize<T>(&self, publish: impl FnOnce() -> T) -> T {
        assert!(self.turn.is_locked(), "a log is changed outside an edit");
        let _resizing = self.resizing.lock();
        publish()
    }

    /// Until the result is dropped, no [`Self::resize`] is half done. This does not wait for edits
    /// that keep all sizes, such as garbage collection's moves of live bytes.
    pub(crate) fn hold_sizes(&self) -> impl Sized {
        self.resizing.lock()
    }

    /// Queues a log for an edit, unless it is in that queue already.
    pub(crate) fn request(&self, kind: EditKind, log: &Arc<LogInner>) {
        self.queues[kind as usize].push(log);
    }

    /// Waits for requests of one kind, and takes the oldest, up to `most`.
    pub(crate) async fn next_requests(&self, kind: EditKind, most: usize) -> Vec<Arc<LogInner>> {
        let queue = &self.queues[kind as usize];
        loop {
            let logs: Vec<_> = std::iter::from_fn(|| queue.pop()).take(most).collect();
            if !logs.is_empty() {
                return logs;
            }
            queue.has_logs.notified().await;
        }
    }
}

impl Edit<'_> {
    /// Tells later edits that the directory is stopping cleanly, and that they must not write.
    pub(crate) fn close_directory(mut self) {
        self.0.is_directory_closed = true;
    }

    /// An edit of a log need not ask, since the log closes before its directory.
    pub(crate) fn is_directory_closed(&self) -> bool {
        self.0.is_directory_closed
    }
}

/// Logs in the order of their requests, each at most once.
#[derive(Default)]
struct LogQueue {
    waiting: Mutex<Waiting>,
    has_logs: Notify,
}

#[derive(Default)]
struct Waiting {
    order: VecDeque<Arc<LogInner>>,
    ids: BTreeSet<LogId>,
}

impl LogQueue {
    fn push(&self, log: &Arc<LogInner>) {
        let mut waiting = self.waiting.lock();
        if waiting.ids.insert(log.id) {
            waiting.order.push_back(log.clone());
            self.has_logs.notify_one();
        }
    }

    fn pop(&self) -> Option<Arc<LogInner>> {
        let mut waiting = self.waiting.lock();
        let log = waiting.order.pop_front()?;
        waiting.ids.remove(&log.id);
        Some(log)
    }
}
