//! The settings of groups and their offsets.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::ensure;

use super::Overrides;
use super::setting::Values;

#[derive(Clone, Debug)]
pub(crate) struct GroupConfig {
    pub(crate) initial_rebalance_delay: Duration,
    pub(crate) session_timeouts: RangeInclusive<Duration>,
    pub(crate) max_members: usize,
    pub(crate) max_offset_metadata_bytes: usize,
    pub(crate) offsets_retention: Duration,
    pub(crate) retention_check_interval: Duration,
    pub(crate) offset_value_version: i16,
    pub(crate) consumer: ConsumerConfig,
}

/// For groups on the consumer protocol (KIP-848).
#[derive(Clone, Debug)]
pub(crate) struct ConsumerConfig {
    pub(crate) session_timeout: GroupTime,
    pub(crate) heartbeat_interval: GroupTime,
    pub(crate) max_members: usize,
    /// Never empty. The first is the default.
    pub(crate) assignors: Vec<Assignor>,
    /// Whether a group with members may leave the classic protocol, and return to it.
    pub(crate) may_upgrade: bool,
    pub(crate) may_downgrade: bool,
    /// Whether a regular expression matches only the topics that its members may describe.
    pub(crate) heeds_acls: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Assignor {
    Uniform,
    Range,
}

/// A time that each group may set for itself, within the broker's bounds.
#[derive(Clone, Debug)]
pub(crate) struct GroupTime {
    /// Its name among a group's settings.
    key: String,
    pub(crate) default: Duration,
    pub(crate) bounds: RangeInclusive<Duration>,
}

impl GroupConfig {
    pub(super) fn new(values: &Values) -> anyhow::Result<Self> {
        let get = |name| values.get(name);
        let session_timeouts = get("group.min.session.timeout.ms").millis()
            ..=get("group.max.session.timeout.ms").millis();
        ensure!(
            !session_timeouts.is_empty(),
            "bad setting group.min.session.timeout.ms: it exceeds group.max.session.timeout.ms"
        );
        Ok(Self {
            initial_rebalance_delay: get("group.initial.rebalance.delay.ms").millis(),
            session_timeouts,
            max_members: get("group.max.size").number(),
            max_offset_metadata_bytes: get("offset.metadata.max.bytes").number(),
            offsets_retention: Duration::from_mins(get("offsets.retention.minutes").number()),
            retention_check_interval: get("offsets.retention.check.interval.ms").millis(),
            offset_value_version: get("offsets.topic.value.version").number(),
            consumer: ConsumerConfig::new(values)?,
        })
    }
}

impl ConsumerConfig {
    fn new(values: &Values) -> anyhow::Result<Self> {
        let session_timeout = GroupTime::new(values, "session.timeout.ms")?;
        let heartbeat_interval = GroupTime::new(values, "heartbeat.interval.ms")?;
        ensure!(
            heartbeat_interval.default < session_timeout.default,
            "bad setting group.consumer.heartbeat.interval.ms: it must be less than \
             group.consumer.session.timeout.ms"
        );
        let named =
            |name| [Assignor::Uniform, Assignor::Range].into_iter().find(|it| it.name() == name);
        let assignors: Vec<_> =
            values.get("group.consumer.assignors").list().filter_map(named).collect();
        ensure!(!assignors.is_empty(), "bad setting group.consumer.assignors: name at least one");
        let policy = values.get("group.consumer.migration.policy").text();
        Ok(Self {
            session_timeout,
            heartbeat_interval,
            max_members: values.get("group.consumer.max.size").number(),
            assignors,
            may_upgrade: matches!(policy, Some("bidirectional" | "upgrade")),
            may_downgrade: matches!(policy, Some("bidirectional" | "downgrade")),
            heeds_acls: values.get("authorizer.class.name").text().is_some(),
        })
    }
}

impl Assignor {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
        }
    }
}

impl GroupTime {
    fn new(values: &Values, name: &str) -> anyhow::Result<Self> {
        let [default, min, max] = ["", "min.", "max."]
            .map(|bound| values.get(&format!("group.consumer.{bound}{name}")).millis());
        ensure!(
            (min..=max).contains(&default),
            "bad setting group.consumer.{name}: it must lie from group.consumer.min.{name} ({}) \
             to group.consumer.max.{name} ({})",
            min.as_millis(),
            max.as_millis()
        );
        Ok(Self { key: format!("consumer.{name}"), default, bounds: min..=max })
    }

    /// The value for a group with these settings. The bounds may have moved since they were made.
    pub(crate) fn of(&self, settings: Option<&Overrides>) -> Duration {
        let own = settings.and_then(|settings| settings.get(&self.key)?.parse().ok());
        own.map_or(self.default, Duration::from_millis)
            .clamp(*self.bounds.start(), *self.bounds.end())
    }
}

#[cfg(test)]
mod tests {
    use crate::config::Config;

    #[test]
    fn settings_that_contradict_each_other_are_refused_by_name() {
        for settings in [
            &["group.consumer.session.timeout.ms=44999"][..],
            &["group.consumer.session.timeout.ms=60001"],
            &["group.consumer.heartbeat.interval.ms=4999"],
            &["group.consumer.max.heartbeat.interval.ms=4999"],
            &["group.consumer.session.timeout.ms=5000", "group.consumer.min.session.timeout.ms=1"],
            &["group.consumer.assignors="],
        ] {
            let error = format!("{:#}", Config::with(settings).err().unwrap());
            assert!(error.contains(settings[0].split_once('=').unwrap().0), "{error}");
        }
    }
}
