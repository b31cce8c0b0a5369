//! Checks the dynamic settings of topics, brokers, groups and client metrics subscriptions, which
//! clients set at run time.
//!
//! Each check returns the settings in their canonical form, or a message for the client.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use super::groups::{HEARTBEAT_INTERVAL, SESSION_TIMEOUT, group_settings};
use super::security::{check_stores, is_listener_security, setting_named};
use super::setting::{Kind, Setting, split_list};
use super::share::{
    DELIVERY_LIMIT, LOCK_DURATION, MAX_LOCKS, SHARE_HEARTBEAT_INTERVAL, SHARE_SESSION_TIMEOUT,
    check_texts,
};
use super::streams::{STREAMS_HEARTBEAT_INTERVAL, STREAMS_SESSION_TIMEOUT};
use super::subscriptions::{SUBSCRIPTION_SETTINGS, Subscription, SubscriptionError};
use super::table::{MAX_COMPACTION_LAG_MS, MIN_COMPACTION_LAG_MS};
use super::{CORDONED, Config, Overrides, ThrottleSide, limits};

/// A value is `None` where a client sent null.
pub(crate) type RequestedOverrides = Vec<(String, Option<String>)>;

impl Setting {
    /// Whether a broker's value can change at run time.
    pub(super) fn is_dynamic(&self) -> bool {
        self.broker.is_some_and(|name| {
            self.topic.is_some()
                || ThrottleSide::is_rate_setting(name)
                || name.starts_with("balancer.")
                || is_listener_security(name)
                || name == CORDONED
                || limits::is_connection_limit(name)
        })
    }
}

fn check_each(
    settings: RequestedOverrides,
    find: impl Fn(&str) -> Result<&'static Setting, String>,
) -> Result<Overrides, String> {
    let check = |(name, value): (String, Option<String>)| {
        let setting = find(&name)?;
        let value = value.ok_or_else(|| format!("Null value not supported for {name}"))?;
        let checked = setting.check_change(&name, &value)?;
        Ok((name, checked))
    };
    // Like Kafka, take the last value of a name that is given twice.
    BTreeMap::from_iter(settings).into_iter().map(check).collect()
}

/// `name_of` picks the name that `settings` has for a row: the topic's or the broker's.
fn check_compaction_lags(
    settings: Overrides,
    name_of: fn(&Setting) -> Option<&'static str>,
) -> Result<Overrides, String> {
    let [min, max] = [MIN_COMPACTION_LAG_MS, MAX_COMPACTION_LAG_MS].map(|key| {
        let name = name_of(key.setting())?;
        Some((name, key.read(settings.get(name)?)))
    });
    if let (Some((min_name, min_lag)), Some((max_name, max_lag))) = (min, max)
        && min_lag > max_lag
    {
        return Err(format!("{min_name} must not exceed {max_name}"));
    }
    Ok(settings)
}

/// Checks the settings of a topic.
pub(crate) fn check_overrides(settings: RequestedOverrides) -> Result<Overrides, String> {
    let find = |name: &str| {
        Setting::of_topic(name).ok_or_else(|| format!("Unknown topic config name: {name:.200}"))
    };
    check_compaction_lags(check_each(settings, find)?, |setting| setting.topic)
}

pub(crate) fn check_broker_overrides(settings: RequestedOverrides) -> Result<Overrides, String> {
    let find = |name: &str| {
        let setting = setting_named(name).filter(|setting| setting.is_dynamic());
        setting.ok_or_else(|| format!("Cannot update this config at run time: {name:.200}"))
    };
    let settings = check_each(settings, find)?;
    check_stores(&settings)?;
    limits::check(&settings)?;
    check_compaction_lags(settings, |setting| setting.broker)
}

pub(crate) fn check_subscription(
    settings: RequestedOverrides,
) -> Result<Overrides, SubscriptionError> {
    let find = |name: &str| {
        let setting = SUBSCRIPTION_SETTINGS.iter().find(|setting| setting.name() == name);
        setting.ok_or_else(|| format!("Unknown client metrics configuration: {name:.200}"))
    };
    for (name, _) in &settings {
        find(name).map_err(SubscriptionError::Request)?;
    }
    let settings = check_each(settings, find).map_err(SubscriptionError::Value)?;
    Subscription::new(&settings)?;
    Ok(settings)
}

impl Config {
    pub(crate) fn check_group_overrides(
        &self,
        settings: RequestedOverrides,
    ) -> Result<Overrides, String> {
        let find = |name: &str| {
            let setting = group_settings().find(|&(known, _)| known == name).map(|(_, row)| row);
            setting.ok_or_else(|| format!("Unknown group config name: {name:.200}"))
        };
        let settings = check_each(settings, find)?;
        let values = &self.values;
        for (interval, timeout) in [
            (HEARTBEAT_INTERVAL, SESSION_TIMEOUT),
            (SHARE_HEARTBEAT_INTERVAL, SHARE_SESSION_TIMEOUT),
            (STREAMS_HEARTBEAT_INTERVAL, STREAMS_SESSION_TIMEOUT),
        ] {
            if interval.check(values, &settings)? >= timeout.check(values, &settings)? {
                return Err("The session timeout must exceed the heartbeat interval".to_owned());
            }
        }
        LOCK_DURATION.check(values, &settings)?;
        DELIVERY_LIMIT.check(values, &settings)?;
        MAX_LOCKS.check(values, &settings)?;
        check_texts(&settings)?;
        self.groups.streams.check(&settings)?;
        Ok(settings)
    }
}

/// APPEND and SUBTRACT of IncrementalAlterConfigs: adds `items` to a list setting, or removes them.
pub(crate) fn edit_list(
    name: &str,
    current: Option<&str>,
    items: &str,
    adds: bool,
) -> Result<String, String> {
    let setting = Setting::of_topic(name)
        .or(setting_named(name))
        .filter(|setting| matches!(setting.kind, Kind::List(_) | Kind::Replicas))
        .ok_or_else(|| {
            format!("Only list settings can be appended to or subtracted from: {name:.200}")
        })?;
    let mut list: IndexSet<_> =
        split_list(current.or(setting.default).unwrap_or_default()).collect();
    let items: IndexSet<_> = split_list(items).collect();
    if adds {
        list.extend(items);
    } else {
        list.retain(|item| !items.contains(item));
    }
    Ok(Vec::from_iter(list).join(","))
}
