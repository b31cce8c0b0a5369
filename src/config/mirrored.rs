//! Which settings of a source's topic a mirror gives to its copy.

use super::table::*;
use super::{Config, DynamicConfig, Overrides, check_overrides};

/// These decide which records a topic takes and keeps. They are copied even where the source's topic
/// only inherits them from its brokers, or this cluster's defaults could delete records that the
/// source would keep.
const ABOUT_RECORDS: [&str; 11] = [
    CLEANUP_POLICY.topic_name(),
    RETENTION_MS.topic_name(),
    RETENTION_BYTES.topic_name(),
    DELETE_RETENTION_MS.topic_name(),
    MIN_COMPACTION_LAG_MS.topic_name(),
    MAX_COMPACTION_LAG_MS.topic_name(),
    MAX_MESSAGE_BYTES.topic_name(),
    COMPRESSION_TYPE.topic_name(),
    MESSAGE_TIMESTAMP_TYPE.topic_name(),
    MESSAGE_TIMESTAMP_BEFORE_MAX_MS.topic_name(),
    MESSAGE_TIMESTAMP_AFTER_MAX_MS.topic_name(),
];

/// Whether a topic's setting is about replication, syncing or tiers. Each cluster decides on those
/// for itself, so a mirror leaves them alone.
pub(crate) fn stays_local(name: &str) -> bool {
    let prefixes = ["flush.", "remote.", "local.retention.", "min.insync.", "unclean.leader."];
    prefixes.iter().any(|prefix| name.starts_with(prefix)) || name.ends_with(".throttled.replicas")
}

/// One entry of the source's reply to DescribeConfigs.
pub(crate) struct SourceSetting<'a> {
    pub(crate) name: &'a str,
    pub(crate) value: &'a str,
    pub(crate) is_set_on_topic: bool,
}

/// Turns the settings of a source's topics into those of their copies.
pub(crate) struct MirroredSettings {
    /// What a topic of this cluster inherits.
    defaults: Overrides,
}

impl MirroredSettings {
    pub(crate) fn new(config: &Config, dynamic: &DynamicConfig) -> Self {
        let none = Overrides::new();
        let described = config.describe_topic(&none, dynamic).into_iter();
        let defaults = described
            .filter_map(|it| Some((it.name.to_string(), it.layers.first()?.value().to_string())));
        Self { defaults: defaults.collect() }
    }

    /// Returns the copy's settings, and the names of those that are left out.
    pub(crate) fn for_copy<'a>(
        &self,
        settings: impl Iterator<Item = SourceSetting<'a>>,
    ) -> (Overrides, Vec<&'a str>) {
        let mut copied = Overrides::new();
        let mut left_out = Vec::new();
        for SourceSetting { name, value, is_set_on_topic } in settings {
            let differs = self.defaults.get(name).is_none_or(|default| default != value);
            if !(is_set_on_topic || differs && ABOUT_RECORDS.contains(&name)) {
                continue;
            }
            match check_overrides(vec![(name.to_owned(), Some(value.to_owned()))]) {
                Ok(checked) if !stays_local(name) => copied.extend(checked),
                _ if differs => left_out.push(name),
                _ => {}
            }
        }
        (copied, left_out)
    }
}

#[test]
fn a_copy_gets_what_decides_about_its_records_and_nothing_about_replication() {
    let config = Config::with(&["log.retention.hours=1"]).unwrap();
    let source = [
        ("retention.ms", "604800000", false),
        ("retention.bytes", "-1", false),
        ("segment.bytes", "2000000", false),
        ("segment.ms", "5000", true),
        ("cleanup.policy", "delete", true),
        ("min.insync.replicas", "3", true),
        ("flush.messages", "9223372036854775807", false),
        ("confluent.tier.enable", "true", true),
    ];
    let source =
        source.map(|(name, value, is_set_on_topic)| SourceSetting { name, value, is_set_on_topic });
    let settings = MirroredSettings::new(&config, &DynamicConfig::default());
    let (copied, left_out) = settings.for_copy(source.into_iter());
    let copied = Vec::from_iter(copied.iter().map(|(name, value)| format!("{name}={value}")));
    assert_eq!(copied, ["cleanup.policy=delete", "retention.ms=604800000", "segment.ms=5000"]);
    assert_eq!(left_out, ["min.insync.replicas", "confluent.tier.enable"]);
}
