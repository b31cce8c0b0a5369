//! The task that owns the edits of a directory. An edit is any change of stored batches other than
//! an append: retention, compaction, garbage collection, truncation, repair, and the deletion of a
//! log.
//!
//! Invariant: only this task edits, one edit at a time and in the order of their requests. What an
//! edit changes in a log is durable before it ends, so edits never see each other half done. Long
//! work is cut into edits of bounded size, so that a follower's truncation never waits for all of
//! it.

use std::collections::{BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, ThreadId};

use tokio::sync::Notify;

use super::work_queue::WorkQueue;
use crate::base::env::{Env, Job, with_result};
use crate::base::sync::Mutex;
use crate::storage::index::LogId;
use crate::storage::state::LogInner;

pub(crate) struct Edits {
    env: Env,
    /// Each caller waits for its edit before it asks for the next, which bounds this queue.
    waiting: WorkQueue<Job>,
    /// The disk thread on which the task is running an edit.
    editor: Mutex<Option<ThreadId>>,
    is_directory_closed: AtomicBool,
    /// Held within an edit, from when the store has its changes until the logs show their new
    /// sizes.
    resizing: Mutex<()>,
    queues: [LogQueue; 3],
}

/// The edits for which a log waits in a queue. Each kind has its own, so that a long compaction
/// does not delay retention by more than one edit at a time.
#[derive(Clone, Copy)]
pub(crate) enum EditKind {
    Retention,
    Compaction,
    Repair,
}

impl Edits {
    pub(crate) fn new(env: Env) -> Arc<Self> {
        Arc::new(Self {
            env,
            waiting: WorkQueue::default(),
            editor: Mutex::default(),
            is_directory_closed: AtomicBool::new(false),
            resizing: Mutex::default(),
            queues: Default::default(),
        })
    }

    /// Gives the task an edit, and returns the wait for its result. The edit runs even if nobody
    /// waits.
    pub(crate) fn run<T, F>(self: &Arc<Self>, edit: F) -> impl Future<Output = T> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> T + Send + 'static,
    {
        let (job, result) = with_result(edit);
        if self.waiting.push([job]) {
            let edits = self.clone();
            self.env.spawn_blocking(Box::new(move || edits.serve()));
        }
        result
    }

    fn serve(&self) {
        loop {
            *self.editor.lock() = Some(thread::current().id());
            for edit in self.waiting.take() {
                let _passed_on_to_its_caller = catch_unwind(AssertUnwindSafe(edit));
            }
            *self.editor.lock() = None;
            if !self.waiting.keep_serving() {
                return;
            }
        }
    }

    /// Waits for the edits that were asked for so far, and lets no other run until the result is
    /// dropped. This blocks.
    pub(crate) fn pause(self: &Arc<Self>) -> impl Sized + use<> {
        let (tell_paused, paused) = mpsc::channel::<()>();
        let (tell_resumed, resumed) = mpsc::channel::<()>();
        drop(self.run(move || {
            drop(tell_paused);
            let _sender_is_dropped = resumed.recv();
        }));
        let _sender_is_dropped = paused.recv();
        tell_resumed
    }

    /// For an edit: tells later ones that the directory is stopping cleanly, and that they must not
    /// write.
    pub(crate) fn close_directory(&self) {
        self.is_directory_closed.store(true, Ordering::Release);
    }

    /// An edit of a log need not ask, since the log closes before its directory.
    pub(crate) fn is_directory_closed(&self) -> bool {
        self.is_directory_closed.load(Ordering::Acquire)
    }

    /// For an edit that changes the sizes of logs: `publish` writes to the store, and then updates
    /// the logs in memory.
    pub(crate) fn resize<T>(&self, publish: impl FnOnce() -> T) -> T {
        let editor = *self.editor.lock();
        assert!(editor == Some(thread::current().id()), "a log is changed outside an edit");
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
