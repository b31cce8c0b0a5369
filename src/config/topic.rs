//! A topic's settings: its own overrides, then the broker's settings, then the defaults.

use std::collections::BTreeMap;
use std::time::Duration;

use indexmap::IndexSet;

use super::setting::{Effect, Kind, Setting, Value};
use super::{Config, ThrottledReplicas};
use crate::batch::{BatchRules, Codec, TimestampType};

/// The settings given for one topic, by name. Each has passed [`check_overrides`].
pub(crate) type Overrides = BTreeMap<String, String>;

/// The longest value that every version of DescribeConfigs can carry.
const MAX_VALUE_BYTES: usize = i16::MAX as usize;

#[derive(Debug)]
pub(crate) struct TopicConfig {
    pub(crate) batch_rules: BatchRules,
    pub(crate) sync_after_records: u64,
    pub(crate) sync_within: Duration,
    /// By [`super::Side`].
    pub(crate) throttled: [ThrottledReplicas; 2],
}

impl Config {
    pub(crate) fn for_topic(&self, overrides: &Overrides) -> TopicConfig {
        let get = |name: &str| {
            let setting = Setting::of_topic(name).expect("the settings table has this name");
            let given = overrides.get(name).map(String::as_str).or(self.values.given(setting));
            Value(given.or(setting.default).unwrap_or_default())
        };
        TopicConfig {
            batch_rules: BatchRules {
                max_bytes: get("max.message.bytes").number(),
                codec: Codec::from_name(get("compression.type").0),
                needs_keys: get("cleanup.policy").list().any(|policy| policy == "compact"),
                timestamp_type: match get("message.timestamp.type").0 {
                    "LogAppendTime" => TimestampType::LogAppendTime,
                    _ => TimestampType::CreateTime,
                },
                max_past_ms: get("message.timestamp.before.max.ms").number(),
                max_future_ms: get("message.timestamp.after.max.ms").number(),
            },
            sync_after_records: get("flush.messages").number(),
            sync_within: get("flush.ms").millis(),
            throttled: [
                "leader.replication.throttled.replicas",
                "follower.replication.throttled.replicas",
            ]
            .map(|name| ThrottledReplicas::parse(get(name).0).unwrap_or_default()),
        }
    }
}

/// Returns the settings in their canonical form, or a message for the client.
pub(crate) fn check_overrides(
    settings: Vec<(String, Option<String>)>,
) -> Result<Overrides, String> {
    let mut overrides = Overrides::new();
    for (name, value) in BTreeMap::from_iter(settings) {
        let checked = check_override(&name, value.as_deref())?;
        overrides.insert(name, checked);
    }
    let lag = |name| overrides.get(name).map(|value| Value(value).number::<i64>());
    if let (Some(min), Some(max)) = (lag("min.compaction.lag.ms"), lag("max.compaction.lag.ms"))
        && min > max
    {
        return Err("min.compaction.lag.ms must not exceed max.compaction.lag.ms".to_owned());
    }
    Ok(overrides)
}

fn check_override(name: &str, value: Option<&str>) -> Result<String, String> {
    let setting =
        Setting::of_topic(name).ok_or_else(|| format!("Unknown topic config name: {name:.200}"))?;
    let value =
        value.ok_or_else(|| format!("Null value not supported for topic configs: {name}"))?;
    let checked = if value.len() > MAX_VALUE_BYTES {
        Err("it is too long".to_owned())
    } else {
        setting.check(value)
    };
    checked.map_err(|why| format!("Invalid value {value:.200} for configuration {name}: {why}"))
}

/// Adds `items` to a topic's list setting, or takes them out of it.
pub(crate) fn edit_list(
    name: &str,
    current: Option<&str>,
    items: &str,
    adds: bool,
) -> Result<String, String> {
    let setting = Setting::of_topic(name)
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

/// The overrides that have no effect, each with the reason.
pub(crate) fn inert_overrides(overrides: &Overrides) -> impl Iterator<Item = (&str, &'static str)> {
    overrides.keys().filter_map(|name| match Setting::of_topic(name)?.effect {
        Effect::Inert(reason) => Some((name.as_str(), reason)),
        _ => None,
    })
}
