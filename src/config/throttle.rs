//! The settings that slow a reassignment down (KIP-73).

use std::collections::BTreeSet;

use super::Config;
use super::setting::Value;
use crate::base::types::BrokerId;

#[derive(Clone, Copy, Debug)]
pub(crate) enum ThrottleSide {
    Leader,
    Follower,
}

impl ThrottleSide {
    pub(crate) fn rate_setting(self) -> &'static str {
        match self {
            Self::Leader => "leader.replication.throttled.rate",
            Self::Follower => "follower.replication.throttled.rate",
        }
    }

    pub(super) fn is_rate_setting(name: &str) -> bool {
        [Self::Leader, Self::Follower].iter().any(|side| side.rate_setting() == name)
    }
}

#[derive(Debug, Default)]
pub(crate) struct ThrottledReplicas {
    all: bool,
    listed: BTreeSet<(i32, BrokerId)>,
}

impl ThrottledReplicas {
    pub(super) fn parse(text: &str) -> Option<Self> {
        if text == "*" {
            return Some(Self { all: true, ..Self::default() });
        }
        let pair = |item: &str| {
            let (partition, broker) = item.split_once(':')?;
            let number = |text: &str| text.parse().ok().filter(|_| !text.starts_with(['-', '+']));
            Some((number(partition)?, BrokerId(number(broker)?)))
        };
        Some(Self { all: false, listed: Value(text).list().map(pair).collect::<Option<_>>()? })
    }

    pub(crate) fn contains(&self, partition: i32, broker: BrokerId) -> bool {
        self.all || self.listed.contains(&(partition, broker))
    }
}

impl Config {
    /// Bytes per second. `dynamic` is the value that was set at run time.
    pub(crate) fn throttled_rate(&self, setting: &str, dynamic: Option<&str>) -> Option<u64> {
        dynamic.or(self.values.get(setting).text()).map(|rate| Value(rate).number())
    }
}
