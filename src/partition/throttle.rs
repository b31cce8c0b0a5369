//! Replication quotas (KIP-73): limits the rate at which replicas outside the ISR catch up.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::replica::Partition;
use crate::cluster::metadata::Image;
use crate::config::{Config, MOVE_RATE, ThrottleSide};

/// The throttles for what this broker sends as a leader, or for what it fetches as a follower.
pub(super) struct Throttles {
    side: ThrottleSide,
    /// For the replicas in a topic's `{leader,follower}.replication.throttled.replicas`.
    listed: Throttle,
    /// For the partitions that the balancer is reassigning.
    balancing: Throttle,
}

/// A token bucket of bytes. A fetch may overdraw it, and later fetches wait until it has refilled.
pub(super) struct Throttle {
    /// The name of the broker setting that gives the rate. It can change at run time.
    rate_setting: &'static str,
    config: Arc<Config>,
    bucket: Mutex<Bucket>,
}

struct Bucket {
    /// Negative while the bucket is overdrawn.
    bytes: f64,
    refilled_at: Instant,
}

impl Throttles {
    pub(super) fn new(side: ThrottleSide, config: Arc<Config>) -> Self {
        Self {
            side,
            listed: Throttle::new(side.rate_setting(), config.clone()),
            balancing: Throttle::new(MOVE_RATE, config),
        }
    }

    /// The throttle, if any, that applies to a replica of `partition` which is outside the ISR.
    pub(super) fn for_partition(&self, partition: &Partition) -> Option<&Throttle> {
        if partition.is_balancing {
            return Some(&self.balancing);
        }
        let throttled_replicas = &partition.config.throttled[self.side as usize];
        let index = partition.log.partition().index;
        throttled_replicas.contains(index, self.listed.config.node_id).then_some(&self.listed)
    }
}

impl Throttle {
    fn new(rate_setting: &'static str, config: Arc<Config>) -> Self {
        let bucket = Mutex::new(Bucket { bytes: 0.0, refilled_at: Instant::now() });
        Self { rate_setting, config, bucket }
    }

    /// Refills the bucket for the time that has passed, and says whether a fetch may go ahead.
    pub(super) fn allows_fetch(&self, image: &Image) -> bool {
        let dynamic = image.broker_setting(self.config.node_id, self.rate_setting);
        let rate = self.config.throttled_rate(self.rate_setting, dynamic);
        let mut bucket = self.bucket.lock();
        bucket.bytes = match rate {
            Some(bytes_per_second) => {
                // The bucket holds one second's worth. That is enough to make up for the time which
                // a throttled fetch spends waiting for its empty reply.
                let rate = bytes_per_second as f64;
                (bucket.bytes + rate * bucket.refilled_at.elapsed().as_secs_f64()).min(rate)
            }
            None => 0.0,
        };
        bucket.refilled_at = Instant::now();
        bucket.bytes >= 0.0
    }

    pub(super) fn charge(&self, bytes: usize) {
        self.bucket.lock().bytes -= bytes as f64;
    }
}
