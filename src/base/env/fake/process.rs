//! A simulated process: the tasks that it spawned, and the world as they see it.
//!
//! Invariant: no task of a paused or ended process is polled. As under `kill -9`, the tasks of an
//! ended one run no destructor while the simulation lasts.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::sync::{Arc, Once, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::{Dice, Host, Network, START};
use crate::base::env::{Environment, Listener, ObjectStore, Socket};
use crate::base::types::{Address, Timestamp};

/// The clock moves only while every task waits, so a busy loop would hang the simulation.
const MOST_POLLS_AT_ONE_INSTANT: u32 = 100_000;

thread_local! {
    static CURRENT: RefCell<Option<Arc<Process>>> = const { RefCell::new(None) };
}

pub(crate) struct Process {
    pub(crate) host: Host,
    pub(crate) dice: Dice,
    network: Arc<Network>,
    me: Weak<Self>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    ended: bool,
    /// While the process is paused: the tasks that would have run.
    parked: Option<Vec<Waker>>,
    defect: Option<String>,
    polls: u32,
    last_counted_at: Option<Instant>,
    clock_error_ms: i64,
    disk_delay_ms: u64,
}

/// Ties a task to the process whose task is spawning it, if any is.
pub(crate) fn owned<F: Future>(task: F) -> impl Future<Output = F::Output> {
    run_in(Process::current(), task)
}

fn run_in<F: Future>(owner: Option<Arc<Process>>, task: F) -> impl Future<Output = F::Output> {
    struct Restore(Option<Arc<Process>>);
    impl Drop for Restore {
        fn drop(&mut self) {
            CURRENT.set(self.0.take());
        }
    }

    let mut task = Box::pin(task);
    poll_fn(move |cx| {
        if owner.as_ref().is_some_and(|owner| !owner.may_run(cx)) {
            return Poll::Pending;
        }
        let _restore = Restore(CURRENT.replace(owner.clone()));
        task.as_mut().poll(cx)
    })
}

impl Process {
    /// A host runs one process at a time.
    pub(crate) fn start(network: &Arc<Network>, host: Host) -> Arc<Self> {
        notice_panics();
        network.power_on(host);
        let (network, dice) = (network.clone(), network.dice.clone());
        Arc::new_cyclic(|me| Self { host, dice, network, me: me.clone(), state: Mutex::default() })
    }

    /// The process whose task is being polled.
    pub(crate) fn current() -> Option<Arc<Self>> {
        CURRENT.try_with(|current| current.borrow().clone()).ok().flatten()
    }

    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        tokio::spawn(run_in(self.me.upgrade(), task))
    }

    pub(crate) fn pause(&self) {
        self.state.lock().parked.get_or_insert_default();
    }

    pub(crate) fn resume(&self) {
        let parked = self.state.lock().parked.take().unwrap_or_default();
        self.dice.shuffled(parked).into_iter().for_each(Waker::wake);
    }

    /// Ends the process and leaves its sockets to the caller. Returns false if it had ended.
    pub(crate) fn end(&self) -> bool {
        let was_running = !std::mem::replace(&mut self.state.lock().ended, true);
        self.state.lock().parked = None;
        was_running
    }

    /// Its first panic or busy loop, even if the process has swallowed it.
    pub(crate) fn defect(&self) -> Option<String> {
        self.state.lock().defect.clone()
    }

    pub(crate) fn set_clock_error(&self, ms: i64) {
        self.state.lock().clock_error_ms = ms;
    }

    /// Makes each blocking job wait up to this much longer.
    pub(crate) fn set_disk_delay(&self, delay: Duration) {
        self.state.lock().disk_delay_ms = delay.as_millis() as u64;
    }

    fn may_run(&self, cx: &Context<'_>) -> bool {
        let mut state = self.state.lock();
        if let Some(parked) = &mut state.parked {
            parked.push(cx.waker().clone());
            return false;
        }
        state.polls += 1;
        if state.polls.is_multiple_of(MOST_POLLS_AT_ONE_INSTANT)
            && state.last_counted_at.replace(Instant::now()) == state.last_counted_at
        {
            state.defect.get_or_insert("a task loops without waiting".to_owned());
            state.ended = true;
        }
        !state.ended
    }
}

fn notice_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| match Process::current() {
            Some(process) => drop(process.state.lock().defect.get_or_insert(panic.to_string())),
            None => usual(panic),
        }));
    });
}

impl Environment for Process {
    fn wall_clock(&self) -> Timestamp {
        let elapsed = self.network.started.elapsed().as_millis() as i64;
        Timestamp(START.0 + elapsed + self.state.lock().clock_error_ms)
    }

    fn random(&self) -> u128 {
        self.dice.roll(..=u128::MAX)
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        let usual = if self.dice.one_in(500) { 200 } else { 2 };
        let delay = self.dice.millis(..=usual + self.state.lock().disk_delay_ms);
        self.spawn(async move {
            if !delay.is_zero() {
                tokio::time::sleep(delay).await;
            }
            job();
        });
    }

    fn stands_still_during_jobs(&self) -> bool {
        true
    }

    fn open_object_store(&self, _: &str) -> anyhow::Result<Arc<dyn ObjectStore>> {
        Ok(Arc::new(self.network.objects.clone()))
    }

    fn listen(&self, address: &Address) -> io::Result<Box<dyn Listener>> {
        self.network.listen(self.host, address.port)
    }

    fn connect<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, io::Result<Socket>> {
        Box::pin(self.network.connect(self.host, address))
    }
}
