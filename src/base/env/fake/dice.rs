//! Seeded chance. Clones share one sequence.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rand::distr::uniform::{SampleRange, SampleUniform};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

#[derive(Clone)]
pub(crate) struct Dice(Arc<Mutex<StdRng>>);

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(StdRng::seed_from_u64(seed))))
    }

    pub(crate) fn roll<T: SampleUniform>(&self, range: impl SampleRange<T>) -> T {
        self.0.lock().random_range(range)
    }

    pub(crate) fn one_in(&self, times: u32) -> bool {
        self.roll(0..times) == 0
    }

    pub(crate) fn millis(&self, range: impl SampleRange<u64>) -> Duration {
        Duration::from_millis(self.roll(range))
    }

    pub(crate) fn pick<T: Clone>(&self, items: &[T]) -> T {
        items[self.roll(0..items.len())].clone()
    }

    pub(crate) fn shuffled<T>(&self, mut items: Vec<T>) -> Vec<T> {
        items.shuffle(&mut *self.0.lock());
        items
    }

    /// A generator of its own, for code that takes one.
    pub(crate) fn fork(&self) -> StdRng {
        StdRng::from_rng(&mut *self.0.lock())
    }
}
