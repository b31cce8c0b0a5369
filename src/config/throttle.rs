//! The settings of replication throttles, which slow a reassignment down (KIP-73).

use std::collections::BTreeSet;

use super::Config;
use super::setting::split_list;
use super::table::*;
use crate::base::types::BrokerId;

#[derive(Clone, Copy, Debug)]
pub(crate) enum ThrottleSide {
    Leader,
    Follower,
}

impl ThrottleSide {
    pub(crate) fn rate_setting(self) -> &'static str {
        match self {
            Self::Leader => LEADER_REPLICATION_THROTTLED_RATE.name(),
            Self::Follower => FOLLOWER_REPLICATION_THROTTLED_RATE.name(),
        }
    }

    pub(super) fn is_rate_setting(name: &str) -> bool {
        [Self::Leader, Self::Follower].iter().any(|side| side.rate_setting() == name)
    }
}

/// The value of `leader.replication.throttled.replicas`, or of its twin for followers.
#[derive(Debug, Default)]
pub(crate) struct ThrottledReplicas {
    all: bool,
    listed: BTreeSet<(i32, BrokerId)>,
}

impl ThrottledReplicas {
    pub(super) fn from_text(text: &str) -> Option<Self> {
        if text == "*" {
            return Some(Self { all: true, ..Self::default() });
        }
        let pair = |item: &str| {
            let (partition, broker) = item.split_once(':')?;
            if partition.starts_with(['-', '+']) || broker.starts_with(['-', '+']) {
                return None;
            }
            Some((partition.parse().ok()?, BrokerId(broker.parse().ok()?)))
        };
        Some(Self { all: false, listed: split_list(text).map(pair).collect::<Option<_>>()? })
    }

    pub(crate) fn contains(&self, partition: i32, broker: BrokerId) -> bool {
        self.all || self.listed.contains(&(partition, broker))
    }
}

impl Config {
    /// The bytes per second of the throttle that is named `setting`, or `None` if it is not set.
    /// `dynamic` is the value that was set at run time.
    pub(crate) fn throttled_rate(&self, setting: &str, dynamic: Option<&str>) -> Option<u64> {
        let throttles = [
            LEADER_REPLICATION_THROTTLED_RATE,
            FOLLOWER_REPLICATION_THROTTLED_RATE,
            BALANCER_THROTTLED_RATE,
        ];
        let key = throttles.into_iter().find(|key| key.name() == setting)?;
        match dynamic {
            Some(text) => key.read(text),
            None => self.values.get(key),
        }
    }
}
