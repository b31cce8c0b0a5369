//! Checks the settings that are made at run time: for topics, brokers and groups.
//!
//! Each check returns the settings in their canonical form, or a message for the client.

use indexmap::IndexSet;

use super::setting::{Kind, Setting, Value};
use super::{Config, Overrides, ThrottleSide};

/// A value is `None` where a client sent null.
pub(crate) type RequestedOverrides = Vec<(String, Option<String>)>;

/// A group's settings. The broker's have the prefix `group.`, and come with bounds.
pub(super) const OF_GROUPS: [(&str, [&str; 3]); 2] = [
    (
        "consumer.heartbeat.interval.ms",
        [
            "group.consumer.heartbeat.interval.ms",
            "group.consumer.min.heartbeat.interval.ms",
            "group.consumer.max.heartbeat.interval.ms",
        ],
    ),
    (
        "consumer.session.timeout.ms",
        [
            "group.consumer.session.timeout.ms",
            "group.consumer.min.session.timeout.ms",
            "group.consumer.max.session.timeout.ms",
        ],
    ),
];

impl Setting {
    /// Whether a broker's value can change at run time.
    pub(super) fn is_dynamic(&self) -> bool {
        self.broker.is_some_and(|name| {
            self.topic.is_some()
                || ThrottleSide::is_rate_setting(name)
                || name.starts_with("balancer.")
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
    // Like Kafka, take the last of a name that is given twice.
    std::collections::BTreeMap::from_iter(settings).into_iter().map(check).collect()
}

fn check_lags(settings: Overrides, prefix: &str) -> Result<Overrides, String> {
    let [min, max] = ["min", "max"].map(|bound| format!("{prefix}{bound}.compaction.lag.ms"));
    let lag = |name| settings.get(name).map(|value| Value(value).number::<i64>());
    match lag(&min).zip(lag(&max)) {
        Some((least, most)) if least > most => Err(format!("{min} must not exceed {max}")),
        _ => Ok(settings),
    }
}

pub(crate) fn check_overrides(settings: RequestedOverrides) -> Result<Overrides, String> {
    let find = |name: &str| {
        Setting::of_topic(name).ok_or_else(|| format!("Unknown topic config name: {name:.200}"))
    };
    check_lags(check_each(settings, find)?, "")
}

pub(crate) fn check_broker_overrides(settings: RequestedOverrides) -> Result<Overrides, String> {
    let find = |name: &str| {
        let setting = Setting::of_broker(name).filter(|setting| setting.is_dynamic());
        setting.ok_or_else(|| format!("Cannot update this config at run time: {name:.200}"))
    };
    check_lags(check_each(settings, find)?, "log.cleaner.")
}

impl Config {
    pub(crate) fn check_group_overrides(
        &self,
        settings: RequestedOverrides,
    ) -> Result<Overrides, String> {
        let find = |name: &str| {
            let row = OF_GROUPS.iter().find(|&&(own, _)| own == name);
            let setting = row.and_then(|(_, [default, ..])| Setting::of_broker(default));
            setting.ok_or_else(|| format!("Unknown group config name: {name:.200}"))
        };
        let settings = check_each(settings, find)?;
        let [heartbeat, session] = OF_GROUPS.map(|(name, broker_names)| {
            let [default, min, max] =
                broker_names.map(|name| self.values.get(name).number::<i64>());
            let value = settings.get(name).map_or(default, |value| Value(value).number());
            (min..=max)
                .contains(&value)
                .then_some(value)
                .ok_or_else(|| format!("{name} must be from {min} to {max}"))
        });
        if heartbeat? >= session? {
            return Err("The session timeout must exceed the heartbeat interval".to_owned());
        }
        Ok(settings)
    }
}

/// Adds `items` to a list setting, or takes them out of it.
pub(crate) fn edit_list(
    name: &str,
    current: Option<&str>,
    items: &str,
    adds: bool,
) -> Result<String, String> {
    let setting = Setting::of_topic(name)
        .or(Setting::of_broker(name))
        .filter(|setting| matches!(setting.kind, Kind::List(_) | Kind::Replicas))
        .ok_or_else(|| {
            format!("Only list settings can be appended to or subtracted from: {name:.200}")
        })?;
    let mut list: IndexSet<_> =
        Value(current.or(setting.default).unwrap_or_default()).list().collect();
    let items: IndexSet<_> = Value(items).list().collect();
    if adds {
        list.extend(items);
    } else {
        list.retain(|item| !items.contains(item));
    }
    Ok(Vec::from_iter(list).join(","))
}
