//! The settings of the balancer, which moves replicas and leaders between brokers.

use std::time::Duration;

use super::key::{Key, SettingType};
use super::table::*;
use super::{Config, Overrides};

pub(crate) const DRAIN: &str = BALANCER_DRAIN.name();
pub(crate) const MOVE_RATE: &str = BALANCER_THROTTLED_RATE.name();

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BalancerConfig {
    pub(crate) is_enabled: bool,
    pub(crate) delay: Duration,
    /// `None` never rebuilds the replicas of a broker that is down.
    pub(crate) rebuild_after: Option<Duration>,
    pub(crate) moves_per_broker: usize,
    pub(crate) overrides_manual: bool,
    pub(crate) min_gap_bytes: i64,
    pub(crate) min_gap_bytes_per_second: i64,
}

impl BalancerConfig {
    /// The settings behind the fields.
    pub(crate) const NAMES: [&str; 7] = [
        BALANCER_ENABLE.name(),
        BALANCER_DELAY_MS.name(),
        BALANCER_REBUILD_AFTER_MS.name(),
        BALANCER_MAX_MOVES_PER_BROKER.name(),
        BALANCER_OVERRIDE_MANUAL.name(),
        BALANCER_MIN_GAP_BYTES.name(),
        BALANCER_MIN_GAP_BYTES_PER_SECOND.name(),
    ];
}

impl Config {
    /// `shared` holds the dynamic settings for all brokers.
    pub(crate) fn balancer(&self, shared: Option<&Overrides>) -> BalancerConfig {
        BalancerConfig {
            is_enabled: self.shared_or_static(shared, BALANCER_ENABLE),
            delay: self.shared_or_static(shared, BALANCER_DELAY_MS),
            rebuild_after: self.shared_or_static(shared, BALANCER_REBUILD_AFTER_MS),
            moves_per_broker: self.shared_or_static(shared, BALANCER_MAX_MOVES_PER_BROKER),
            overrides_manual: self.shared_or_static(shared, BALANCER_OVERRIDE_MANUAL),
            min_gap_bytes: self.shared_or_static(shared, BALANCER_MIN_GAP_BYTES),
            min_gap_bytes_per_second: self
                .shared_or_static(shared, BALANCER_MIN_GAP_BYTES_PER_SECOND),
        }
    }

    fn shared_or_static<T: SettingType>(&self, shared: Option<&Overrides>, key: Key<T>) -> T {
        match shared.and_then(|shared| shared.get(key.name())) {
            Some(text) => key.read(text),
            None => self.values.get(key),
        }
    }
}
