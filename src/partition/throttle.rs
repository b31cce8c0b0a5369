//! Holds the traffic of replicas that are catching up to a rate (KIP-73).

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::Partition;
use crate::cluster::metadata::Image;
use crate::config::{Config, MOVE_RATE, ThrottleSide};

/// One direction of one broker.
pub(super) struct Throttles {
    side: ThrottleSide,
    /// For the replicas that their topic's settings list.
    listed: Throttle,
    balancing: Throttle,
}

/// A fetch may overdraw the balance, and the next ones wait it out.
pub(super) struct Throttle {
    setting: &'static str,
    config: Arc<Config>,
    /// In bytes, and when it was last brought up to date.
    balance: Mutex<(f64, Instant)>,
}

impl Throttles {
    pub(super) fn new(side: ThrottleSide, config: Arc<Config>) -> Self {
        let [listed, balancing] = [side.rate_setting(), MOVE_RATE].map(|setting| Throttle {
            setting,
            config: config.clone(),
            balance: Mutex::new((0.0, Instant::now())),
        });
        Self { side, listed, balancing }
    }

    /// The one for a replica of `partition` that is not in sync.
    pub(super) fn of(&self, partition: &Partition) -> Option<&Throttle> {
        let listed = &partition.config.throttled[self.side as usize];
        if partition.is_balancing {
            Some(&self.balancing)
        } else {
            let index = partition.log.partition().index;
            listed.contains(index, self.listed.config.node_id).then_some(&self.listed)
        }
    }
}

impl Throttle {
    pub(super) fn is_open(&self, image: &Image) -> bool {
        let dynamic = image.broker_setting(self.config.node_id, self.setting);
        let rate = self.config.throttled_rate(self.setting, dynamic).map(|rate| rate as f64);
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
