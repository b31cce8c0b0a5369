//! The settings of groups and their offsets.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::Overrides;
use super::error::SettingError;
use super::key::{Key, SettingType};
use super::security::table::AUTHORIZER_CLASS_NAME;
use super::setting::Setting;
use super::share::{
    DELIVERY_LIMIT, GROUP_ONLY_SETTINGS, LOCK_DURATION, MAX_LOCKS, SHARE_HEARTBEAT_INTERVAL,
    SHARE_SESSION_TIMEOUT, ShareConfig,
};
use super::streams::{
    STREAMS_HEARTBEAT_INTERVAL, STREAMS_SESSION_TIMEOUT, StreamsConfig, UNBOUNDED_SETTINGS,
};
use super::table::*;
use super::values::Values;

/// A number that each group can set, and the broker settings that give its default and bounds.
pub(super) struct GroupSetting<T> {
    pub(super) name: &'static str,
    pub(super) default: Key<T>,
    pub(super) min: Key<T>,
    pub(super) max: Key<T>,
}

/// The type of a [`GroupSetting`].
pub(crate) trait Quantity: Copy + Ord {
    fn from_number(number: u64) -> Self;

    fn number(self) -> u128;
}

impl Quantity for Duration {
    fn from_number(millis: u64) -> Self {
        Self::from_millis(millis)
    }

    fn number(self) -> u128 {
        self.as_millis()
    }
}

impl Quantity for usize {
    fn from_number(count: u64) -> Self {
        count as Self
    }

    fn number(self) -> u128 {
        self as u128
    }
}

pub(super) const HEARTBEAT_INTERVAL: GroupSetting<Duration> = GroupSetting {
    name: "consumer.heartbeat.interval.ms",
    default: GROUP_CONSUMER_HEARTBEAT_INTERVAL_MS,
    min: GROUP_CONSUMER_MIN_HEARTBEAT_INTERVAL_MS,
    max: GROUP_CONSUMER_MAX_HEARTBEAT_INTERVAL_MS,
};
pub(super) const SESSION_TIMEOUT: GroupSetting<Duration> = GroupSetting {
    name: "consumer.session.timeout.ms",
    default: GROUP_CONSUMER_SESSION_TIMEOUT_MS,
    min: GROUP_CONSUMER_MIN_SESSION_TIMEOUT_MS,
    max: GROUP_CONSUMER_MAX_SESSION_TIMEOUT_MS,
};

/// Every setting that a group can have: its name, and the row that checks it and has its default.
pub(super) fn group_settings() -> impl Iterator<Item = (&'static str, &'static Setting)> {
    let times = [
        HEARTBEAT_INTERVAL,
        SESSION_TIMEOUT,
        SHARE_HEARTBEAT_INTERVAL,
        SHARE_SESSION_TIMEOUT,
        LOCK_DURATION,
        STREAMS_HEARTBEAT_INTERVAL,
        STREAMS_SESSION_TIMEOUT,
    ];
    let times = times.map(|it| (it.name, it.default.setting()));
    let counts = [DELIVERY_LIMIT, MAX_LOCKS].map(|it| (it.name, it.default.setting()));
    let intervals = [
        ("consumer.assignment.interval.ms", GROUP_CONSUMER_ASSIGNMENT_INTERVAL_MS.setting()),
        ("share.assignment.interval.ms", GROUP_SHARE_ASSIGNMENT_INTERVAL_MS.setting()),
        ("streams.assignment.interval.ms", GROUP_STREAMS_ASSIGNMENT_INTERVAL_MS.setting()),
    ];
    let group_only = GROUP_ONLY_SETTINGS.iter().map(|row| (row.name(), row));
    times.into_iter().chain(counts).chain(UNBOUNDED_SETTINGS).chain(intervals).chain(group_only)
}

impl<T: Quantity + SettingType> GroupSetting<T> {
    fn bounds(&self, values: &Values) -> RangeInclusive<T> {
        values.get(self.min)..=values.get(self.max)
    }

    /// The value for a group with these settings, or a message if it is out of bounds.
    pub(super) fn check(&self, values: &Values, settings: &Overrides) -> Result<T, String> {
        let value = match settings.get(self.name) {
            Some(text) => self.default.read(text),
            None => values.get(self.default),
        };
        let bounds = self.bounds(values);
        if !bounds.contains(&value) {
            let [min, max] = [bounds.start(), bounds.end()].map(|bound| bound.number());
            return Err(format!("{} must be from {min} to {max}", self.name));
        }
        Ok(value)
    }
}

pub(super) fn check_heartbeat_default(
    values: &Values,
    interval: &GroupSetting<Duration>,
    timeout: &GroupSetting<Duration>,
) -> Result<(), SettingError> {
    if values.get(interval.default) >= values.get(timeout.default) {
        let error = SettingError::bad(interval.default, "it must be less than ");
        return Err(error.and(timeout.default));
    }
    Ok(())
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
    pub(crate) share: ShareConfig,
    pub(crate) streams: StreamsConfig,
}

/// For groups on the consumer protocol (KIP-848).
#[derive(Clone, Debug)]
pub(crate) struct ConsumerConfig {
    pub(crate) session_timeout: Bounded<Duration>,
    pub(crate) heartbeat_interval: Bounded<Duration>,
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

/// A number that each group may set for itself, within the broker's bounds.
#[derive(Clone, Debug)]
pub(crate) struct Bounded<T> {
    /// The name of the setting in a group's own settings.
    name: &'static str,
    pub(crate) default: T,
    pub(crate) bounds: RangeInclusive<T>,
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
            share: ShareConfig::new(values)?,
            streams: StreamsConfig::new(values)?,
        })
    }
}

impl ConsumerConfig {
    fn new(values: &Values) -> Result<Self, SettingError> {
        let session_timeout = Bounded::new(values, &SESSION_TIMEOUT)?;
        let heartbeat_interval = Bounded::new(values, &HEARTBEAT_INTERVAL)?;
        check_heartbeat_default(values, &HEARTBEAT_INTERVAL, &SESSION_TIMEOUT)?;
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

impl<T: Quantity> Bounded<T> {
    pub(super) fn new(values: &Values, setting: &GroupSetting<T>) -> Result<Self, SettingError>
    where
        T: SettingType,
    {
        let default = values.get(setting.default);
        let bounds = setting.bounds(values);
        if !bounds.contains(&default) {
            return Err(SettingError::bad(setting.default, "it must lie from ")
                .and(setting.min)
                .and(format!(" ({}) to ", bounds.start().number()))
                .and(setting.max)
                .and(format!(" ({})", bounds.end().number())));
        }
        Ok(Self { name: setting.name, default, bounds })
    }

    /// The value for a group with these settings. It is clamped, because the broker's bounds may
    /// have changed since the group's value was checked.
    pub(crate) fn of(&self, settings: Option<&Overrides>) -> T {
        let own = settings.and_then(|settings| settings.get(self.name)?.parse().ok());
        own.map_or(self.default, T::from_number).clamp(*self.bounds.start(), *self.bounds.end())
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
            &["group.share.delivery.count.limit=11"],
            &["group.streams.num.standby.replicas=3"],
            &["group.share.record.lock.duration.ms=14999"],
            &["group.share.session.timeout.ms=5000", "group.share.min.session.timeout.ms=1"],
        ] {
            let error = format!("{:#}", Config::with(settings).err().unwrap());
            assert!(error.contains(settings[0].split_once('=').unwrap().0), "{error}");
        }
    }
}
