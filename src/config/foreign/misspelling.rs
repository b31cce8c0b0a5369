//! Recognises typing mistakes that would make a node ignore a critical setting.
//!
//! A setting is *critical* if a node without it could be open to anyone, form a cluster of its
//! own, use another directory, or delete records that it should keep.

use crate::config::security::table::SECURITY;
use crate::config::setting::Setting;
use crate::config::table::all_settings;

/// The critical settings besides those of the security table.
const CRITICAL: &[&str] = &[
    "node.id",
    "broker.id",
    "process.roles",
    "controller.quorum.voters",
    "controller.quorum.bootstrap.servers",
    "controller.listener.names",
    "zookeeper.connect",
    "listeners",
    "listener.security.protocol.map",
    "inter.broker.listener.name",
    "console.enable",
    "create.topic.policy.class.name",
    "alter.config.policy.class.name",
    "log.dirs",
    "log.dir",
    "metadata.log.dir",
    "cordoned.log.dirs",
    "log.cleaner.enable",
    "log.retention.ms",
    "log.retention.minutes",
    "log.retention.hours",
    "log.cleanup.policy",
    "delete.topic.enable",
];

fn critical() -> impl Iterator<Item = &'static str> {
    CRITICAL.iter().copied().chain(SECURITY.iter().filter_map(|setting| setting.broker))
}

pub(in crate::config) fn is_critical(name: &str) -> bool {
    critical().any(|known| known == name)
}

/// The critical setting that an unknown name is a misspelling of.
pub(in crate::config) fn meant_by(name: &str, value: &str) -> Option<&'static str> {
    if is_critical(name) {
        return None;
    }
    if let Some(for_brokers) = Setting::of_topic(name).and_then(|setting| setting.broker) {
        return is_critical(for_brokers).then_some(for_brokers);
    }
    // `log dirs=/data` is parsed as the name `log` and the value `dirs=/data`.
    let rejoined = value.split_once('=').map(|(rest, _)| format!("{name}{rest}"));
    let meant = nearest_critical(name).or_else(|| nearest_critical(&rejoined?))?;
    // `KAFKA_NODE_IP` is one letter away from `node.id`, but holds no number.
    let is_id = meant.ends_with(".id");
    if is_id && value.parse::<i32>().is_err() && !value.contains('=') {
        return None;
    }
    Some(meant)
}

fn nearest_critical(name: &str) -> Option<&'static str> {
    let written = letters(name);
    // Strip the prefixes of variables: someone may write one in a file, or double it in a variable.
    let prefixes = ["kafka", "klamm", "cfg", "cgf", "config"];
    let written = prefixes.iter().fold(written.as_str(), |rest, it| rest.trim_start_matches(it));
    let distances = critical().map(|it| (strsim::damerau_levenshtein(written, &letters(it)), it));
    let (distance, nearest) = distances.min()?;
    let max_typos = match letters(nearest).len() {
        ..9 => 1,
        9..20 => 2,
        _ => 3,
    };
    (distance <= max_typos).then_some(nearest)
}

/// A name in lower case and without punctuation.
fn letters(name: &str) -> String {
    name.chars().filter(char::is_ascii_alphanumeric).map(|c| c.to_ascii_lowercase()).collect()
}

/// The setting whose line has become part of this value, through a stray backslash, a missing line
/// break or a word such as `export` before it.
pub(in crate::config) fn swallowed_by(name: &str, value: &str) -> Option<&'static str> {
    if !value.contains('=') {
        return None;
    }
    let mut value = value;
    if name.ends_with("sasl.jaas.config") {
        // A login module's options end with a semicolon, and some are named like settings.
        value = value.rsplit_once(';').map_or("", |(_options, rest)| rest);
    }
    let value = value.to_lowercase().replace('_', ".").replace(char::is_whitespace, "");
    let names = all_settings().filter_map(|setting| setting.broker).chain(CRITICAL.iter().copied());
    names.filter(|name| value.contains(&format!("{name}="))).max_by_key(|name| name.len())
}

/// Whether a critical setting's value looks as if more of it should follow.
pub(in crate::config) fn is_unfinished(name: &str, value: &str) -> bool {
    let value = value.trim();
    is_critical(name) && (value.is_empty() || value.ends_with(','))
}
