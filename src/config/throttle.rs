//! The settings that slow a reassignment down (KIP-73).

use std::collections::BTreeSet;

use super::setting::{Setting, Value};
use super::{Config, Overrides};
use crate::types::BrokerId;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Side {
    Leader,
    Follower,
}

impl Side {
    pub(crate) fn rate_setting(self) -> &'static str {
        match self {
            Self::Leader => "leader.replication.throttled.rate",
            Self::Follower => "follower.replication.throttled.rate",
        }
    }

    /// These are the broker settings that can change at run time.
    pub(crate) fn is_rate_setting(name: &str) -> bool {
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
            Some((partition.parse().ok()?, BrokerId(broker.parse().ok()?)))
        };
        Some(Self { all: false, listed: Value(text).list().map(pair).collect::<Option<_>>()? })
    }

    pub(crate) fn contains(&self, partition: i32, broker: BrokerId) -> bool {
        self.all || self.listed.contains(&(partition, broker))
    }
}

impl Config {
    /// Bytes per second. `dynamic` is the value that was set at run time.
    pub(crate) fn throttled_rate(&self, side: Side, dynamic: Option<&str>) -> Option<u64> {
        dynamic.or(self.values.get(side.rate_setting()).text()).map(|rate| Value(rate).number())
    }
}

/// Returns a broker's run-time settings in their canonical form, or a message for the client.
pub(crate) fn check_broker_overrides(
    settings: Vec<(String, Option<String>)>,
) -> Result<Overrides, String> {
    let check = |(name, value): (String, Option<String>)| {
        let setting = Setting::of_broker(&name).filter(|_| Side::is_rate_setting(&name));
        let setting =
            setting.ok_or_else(|| format!("Cannot update this config at run time: {name:.200}"))?;
        let value = value.unwrap_or_default();
        let checked = setting
            .check(&value)
            .map_err(|why| format!("Invalid value {value:.200} for configuration {name}: {why}"))?;
        Ok((name, checked))
    };
    settings.into_iter().map(check).collect()
}
