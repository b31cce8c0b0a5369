//! The settings of groups and their offsets.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::Overrides;
use super::error::SettingError;
use super::key::Key;
use super::security::table::AUTHORIZER_CLASS_NAME;
use super::table::*;
use super::values::Values;

/// A setting that each group can have, and the broker settings that give its default and bounds.
pub(super) struct GroupSetting {
    pub(super) name: &'static str,
    pub(super) default: Key<Duration>,
    min: Key<Duration>,
    max: Key<Duration>,
}

pub(super) const HEARTBEAT_INTERVAL: GroupSetting = GroupSetting {
    name: "consumer.heartbeat.interval.ms",
    default: GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS,
    min: GROUP_CONSUMER_MIN_HEARTBEAT_INTERVAL_MS,
    max: GROUP_CONSUMER_MAX_HEARTBEAT_INTERVAL_MS,
};
pub(super) const SESSION_TIMEOUT: GroupSetting = GroupSetting {
    name: "consumer.session.timeout.ms",
    default: GROUP_CONSUMER_SESSION_TIMEOUT_MS,
    min: GROUP_CONSUMER_MIN_SESSION_TIMEOUT_MS,
    max: GROUP_CONSUMER_MAX_SESSION_TIMEOUT_MS,
};
pub(super) const GROUP_SETTINGS: &[GroupSetting] = &[HEARTBEAT_INTERVAL, SESSION_TIMEOUT];

impl GroupSetting {
    pub(super) fn bounds(&self, values: &Values) -> RangeInclusive<Duration> {
        values.get(self.min)..=values.get(self.max)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct GroupConfig {
    pub(crate) initial_rebalance_delay: Duration,
    pub(crate) session_timeouts: RangeInclusive<Duration>,
    pub(crate) max_members: usize,
    pub(crate) max_offset_metadata_bytes: usize,
    pub(crate) offsets_retention: Duration,
    pub(crate) retention_check_interval: Duration,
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
    /// Whether a classic group that has members may change to the consumer protocol.
    pub(crate) may_upgrade: bool,
    /// Whether a consumer group that has members may change to the classic protocol.
    pub(crate) may_downgrade: bool,
    /// Whether a regex subscription matches only the topics that its members may describe.
    pub(crate) has_authorizer: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Assignor {
    Uniform,
    Range,
}

/// A timeout or interval that each group may set for itself, within the broker's bounds.
#[derive(Clone, Debug)]
pub(crate) struct GroupTime {
    /// The name of the setting in a group's own settings.
    name: &'static str,
    pub(crate) default: Duration,
    pub(crate) bounds: RangeInclusive<Duration>,
}

impl GroupConfig {
    pub(super) fn new(values: &Values) -> Result<Self, SettingError> {
        let session_timeouts =
            values.get(GROUP_MIN_SESSION_TIMEOUT_MS)..=values.get(GROUP_MAX_SESSION_TIMEOUT_MS);
        if session_timeouts.is_empty() {
            return Err(SettingError::bad(GROUP_MIN_SESSION_TIMEOUT_MS, "it exceeds ")
                .and(GROUP_MAX_SESSION_TIMEOUT_MS));
        }
        Ok(Self {
            initial_rebalance_delay: values.get(GROUP_INITIAL_REBALANCE_DELAY_MS),
            session_timeouts,
            max_members: values.get(GROUP_MAX_SIZE),
            max_offset_metadata_bytes: values.get(OFFSET_METADATA_MAX_BYTES),
            offsets_retention: Duration::from_mins(values.get(OFFSETS_RETENTION_MINUTES)),
            retention_check_interval: values.get(OFFSETS_RETENTION_CHECK_INTERVAL_MS),
            consumer: ConsumerConfig::new(values)?,
        })
    }
}

impl ConsumerConfig {
    fn new(values: &Values) -> Result<Self, SettingError> {
        let session_timeout = GroupTime::new(values, &SESSION_TIMEOUT)?;
        let heartbeat_interval = GroupTime::new(values, &HEARTBEAT_INTERVAL)?;
        if heartbeat_interval.default >= session_timeout.default {
            return Err(SettingError::bad(HEARTBEAT_INTERVAL.default, "it must be less than ")
                .and(SESSION_TIMEOUT.default));
        }
        let named = |name: &String| {
            [Assignor::Uniform, Assignor::Range].into_iter().find(|it| it.name() == name)
        };
        let assignors: Vec<_> =
            values.get(GROUP_CONSUMER_ASSIGNORS).iter().filter_map(named).collect();
        if assignors.is_empty() {
            return Err(SettingError::bad(GROUP_CONSUMER_ASSIGNORS, "name at least one"));
        }
        let policy = values.get(GROUP_CONSUMER_MIGRATION_POLICY);
        Ok(Self {
            session_timeout,
            heartbeat_interval,
            max_members: values.get(GROUP_CONSUMER_MAX_SIZE),
            assignors,
            may_upgrade: matches!(policy.as_str(), "bidirectional" | "upgrade"),
            may_downgrade: matches!(policy.as_str(), "bidirectional" | "downgrade"),
            has_authorizer: values.get(AUTHORIZER_CLASS_NAME).is_some(),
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
    fn new(values: &Values, setting: &GroupSetting) -> Result<Self, SettingError> {
        let default = values.get(setting.default);
        let bounds = setting.bounds(values);
        if !bounds.contains(&default) {
            return Err(SettingError::bad(setting.default, "it must lie from ")
                .and(setting.min)
                .and(format!(" ({}) to ", bounds.start().as_millis()))
                .and(setting.max)
                .and(format!(" ({})", bounds.end().as_millis())));
        }
        Ok(Self { name: setting.name, default, bounds })
    }

    /// The value for a group with these settings. It is clamped, because the broker's bounds may
    /// have changed since the group's value was checked.
    pub(crate) fn of(&self, settings: Option<&Overrides>) -> Duration {
        let own = settings.and_then(|settings| settings.get(self.name)?.parse().ok());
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
