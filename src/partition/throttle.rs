//! Holds the traffic of replicas that are catching up to a rate (KIP-73).

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Partition;
use crate::config::{Config, Side};
use crate::metadata::Image;

/// One direction of one broker. A fetch may overdraw the balance, and the next ones wait it out.
pub(super) struct Throttle {
    side: Side,
    config: Arc<Config>,
    /// In bytes, and when it was last brought up to date.
    balance: Mutex<(f64, Instant)>,
}

impl Throttle {
    pub(super) fn new(side: Side, config: Arc<Config>) -> Self {
        Self { side, config, balance: Mutex::new((0.0, Instant::now())) }
    }

    pub(super) fn covers(&self, partition: &Partition) -> bool {
        partition.config.throttled[self.side as usize]
            .contains(partition.log.partition().index, self.config.node_id)
    }

    pub(super) fn is_open(&self, image: &Image) -> bool {
        let dynamic = image.broker_setting(self.config.node_id, self.side.rate_setting());
        let rate = self.config.throttled_rate(self.side, dynamic).map(|rate| rate as f64);
        let (balance, updated) = &mut *self.balance.lock();
        // A second's worth can be saved up, which spans the wait of a fetch that got nothing.
        *balance =
            rate.map_or(0.0, |rate| (*balance + rate * updated.elapsed().as_secs_f64()).min(rate));
        *updated = Instant::now();
        *balance >= 0.0
    }

    pub(super) fn charge(&self, bytes: usize) {
        self.balance.lock().0 -= bytes as f64;
    }
}
