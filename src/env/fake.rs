//! A world for tests: one thread, a seed, and tokio's clock.

use std::io;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio::time::Instant;

use super::{Env, Environment, Listener, Socket};
use crate::types::{Address, Timestamp};

pub(crate) const START: Timestamp = Timestamp(1_700_000_000_000);

struct Fake {
    started: Instant,
    random: Mutex<StdRng>,
}

pub(crate) fn env(seed: u64) -> Env {
    Arc::new(Fake { started: Instant::now(), random: Mutex::new(StdRng::seed_from_u64(seed)) })
}

impl Environment for Fake {
    fn wall_clock(&self) -> Timestamp {
        Timestamp(START.0 + self.started.elapsed().as_millis() as i64)
    }

    fn random(&self) -> u128 {
        self.random.lock().random()
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        tokio::spawn(async move { job() });
    }

    fn listen(&self, _: &Address) -> io::Result<Box<dyn Listener>> {
        Err(io::Error::new(io::ErrorKind::Unsupported, "this world has no network"))
    }

    fn connect<'a>(&'a self, _: &'a Address) -> BoxFuture<'a, io::Result<Socket>> {
        Box::pin(async { Err(io::ErrorKind::ConnectionRefused.into()) })
    }
}
