//! The outside world: wall clock, randomness, threads, the network and object stores.
//!
//! Invariant: no other module reaches any of those directly, so the simulation can replace them
//! all. Monotonic time is `tokio::time`, which a test can pause. Disks come in through
//! `storage::store`.

mod cloud;
#[cfg(test)]
pub(crate) mod fake;
mod log_rate_limiter;
mod lookups;
mod objects;
mod pipe;
mod rules;
mod socket;
mod system;
mod tasks;
mod threads;

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use uuid::Uuid;

use crate::base::types::{Address, Timestamp};
pub(crate) use log_rate_limiter::LogRateLimiter;
pub(crate) use objects::{ObjectStore, StoreCall};
pub(crate) use pipe::Pipe;
#[cfg(test)]
pub(crate) use rules::SWITCHED_OFF;
pub(crate) use rules::{Rule, when_testing_without};
pub(crate) use socket::{Socket, SocketWriter};
pub(crate) use system::System;
pub(crate) use tasks::Tasks;

pub(crate) type Env = Arc<dyn Environment>;
pub(crate) type Job = Box<dyn FnOnce() + Send>;

pub(crate) trait Environment: Send + Sync {
    fn wall_clock(&self) -> Timestamp;

    fn random(&self) -> u128;

    /// Runs `job` on a disk thread. It never runs inside this call.
    fn spawn_blocking(&self, job: Job);

    /// Runs `job` on a thread that the disks do not need. The simulation has only one kind of
    /// thread.
    fn spawn_side_job(&self, job: Job) {
        self.spawn_blocking(job);
    }

    /// Whether nothing else happens while a job runs, as in the simulation. A job must then leave a
    /// slow step to another job, or no task would ever see the state before that step.
    fn stands_still_during_jobs(&self) -> bool {
        false
    }

    fn host_name(&self) -> String {
        "localhost".to_owned()
    }

    /// How many files and connections the process may have open.
    fn descriptor_limit(&self) -> Option<usize> {
        None
    }

    /// The store that `url` names. This sends it no request, but may block.
    fn open_object_store(&self, _url: &str) -> anyhow::Result<Arc<dyn ObjectStore>> {
        anyhow::bail!("this environment has no object store")
    }

    fn listen(&self, address: &Address) -> io::Result<Box<dyn Listener>>;

    /// Fails with `ConnectionRefused` only where the host is up and nothing listens.
    fn connect<'a>(&'a self, address: &'a Address) -> BoxFuture<'a, io::Result<Socket>>;
}

/// Wraps every future that becomes a task. A simulation ties the task to the node that spawned it
/// here, so that it can pause or kill that node.
pub(crate) fn owned<F: Future>(task: F) -> impl Future<Output = F::Output> {
    #[cfg(test)]
    let task = fake::owned(task);
    task
}

impl dyn Environment {
    pub(crate) fn random_id(&self) -> Uuid {
        let mut bytes = self.random().to_be_bytes();
        // In Base64 an id with this bit set could begin with a dash, which tools read as a flag.
        bytes[0] &= 0x7f;
        uuid::Builder::from_random_bytes(bytes).into_uuid()
    }

    /// Starts `job` on a disk thread, and returns the wait for its result. Writes wait for these
    /// threads, so this is only for work on a data directory.
    pub(crate) fn blocking<T, F>(&self, job: F) -> impl Future<Output = T> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> T + Send + 'static,
    {
        let (job, result) = with_result(job);
        self.spawn_blocking(job);
        result
    }

    /// Like [`Self::blocking`], for any other job that computes for long or may block, such as
    /// hashing a password or reading a key file.
    pub(crate) fn side_job<T, F>(&self, job: F) -> impl Future<Output = T> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce() -> T + Send + 'static,
    {
        let (job, result) = with_result(job);
        self.spawn_side_job(job);
        result
    }
}

/// Wraps a job, and returns the wait for its result. That wait panics if the job does.
pub(crate) fn with_result<T, F>(job: F) -> (Job, impl Future<Output = T>)
where
    T: Send + 'static,
    F: FnOnce() -> T + Send + 'static,
{
    let (done, result) = oneshot::channel();
    let job = Box::new(move || drop(done.send(job())));
    (job, async { result.await.expect("a blocking job panicked") })
}

pub(crate) trait Listener: Send + Sync {
    fn local_address(&self) -> SocketAddr;

    fn accept(&self) -> BoxFuture<'_, io::Result<Socket>>;
}
