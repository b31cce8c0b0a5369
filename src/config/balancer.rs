//! The settings of self-balancing.

use std::time::Duration;

use super::setting::Value;
use super::{Config, Overrides};

pub(crate) const DRAIN: &str = "balancer.drain";
pub(crate) const MOVE_RATE: &str = "balancer.throttled.rate";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BalancerConfig {
    pub(crate) is_enabled: bool,
    pub(crate) delay: Duration,
    pub(crate) rebuild_after: Option<Duration>,
    pub(crate) moves_per_broker: usize,
    pub(crate) overrides_manual: bool,
}

impl BalancerConfig {
    pub(crate) const NAMES: [&str; 5] = [
        "balancer.enable",
        "balancer.delay.ms",
        "balancer.rebuild.after.ms",
        "balancer.max.moves.per.broker",
        "balancer.override.manual",
    ];
}

impl Config {
    /// `shared` are the run-time settings for all brokers.
    pub(crate) fn balancer(&self, shared: Option<&Overrides>) -> BalancerConfig {
        let [enable, delay, rebuild_after, moves, overrides] = BalancerConfig::NAMES.map(|name| {
            shared.and_then(|all| all.get(name)).map_or(self.values.get(name), |text| Value(text))
        });
        BalancerConfig {
            is_enabled: enable.flag(),
            delay: delay.millis(),
            rebuild_after: (rebuild_after.number::<i64>() >= 0).then(|| rebuild_after.millis()),
            moves_per_broker: moves.number(),
            overrides_manual: overrides.flag(),
        }
    }
}
