//! A world for tests: one thread, a seed, and tokio's clock.
//!
//! Invariant: all chance in it comes from the seed, so on a paused clock a run repeats exactly.

mod connection;
mod dice;
mod network;
mod objects;
mod process;

use std::io;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

use super::{Env, Environment, Listener, Socket};
use crate::base::types::{Address, Timestamp};
pub(crate) use dice::Dice;
pub(crate) use network::{Cut, Host, Network, Scope};
pub(crate) use objects::{FakeObjects, StoreFaults};
pub(crate) use process::{Process, owned};

pub(crate) const START: Timestamp = Timestamp(1_700_000_000_000);

/// For the test of one module: it has no network, and its disk takes no time.
pub(crate) fn env(seed: u64) -> Env {
    Arc::new(Alone { started: Instant::now(), dice: Dice::new(seed) })
}

struct Alone {
    started: Instant,
    dice: Dice,
}

impl Environment for Alone {
    fn wall_clock(&self) -> Timestamp {
        Timestamp(START.0 + self.started.elapsed().as_millis() as i64)
    }

    fn random(&self) -> u128 {
        self.dice.roll(..=u128::MAX)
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
