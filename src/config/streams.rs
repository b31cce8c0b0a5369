//! The settings of Streams groups (KIP-1071): the broker's, and those of one group.

use std::time::Duration;

use super::Overrides;
use super::error::SettingError;
use super::groups::{Bounded, GroupSetting, check_heartbeat_default};
use super::key::{Key, SettingType};
use super::setting::Setting;
use super::table::*;
use super::values::Values;

pub(super) const STREAMS_HEARTBEAT_INTERVAL: GroupSetting<Duration> = GroupSetting {
    name: "streams.heartbeat.interval.ms",
    default: GROUP_STREAMS_HEARTBEAT_INTERVAL_MS,
    min: GROUP_STREAMS_MIN_HEARTBEAT_INTERVAL_MS,
    max: GROUP_STREAMS_MAX_HEARTBEAT_INTERVAL_MS,
};
pub(super) const STREAMS_SESSION_TIMEOUT: GroupSetting<Duration> = GroupSetting {
    name: "streams.session.timeout.ms",
    default: GROUP_STREAMS_SESSION_TIMEOUT_MS,
    min: GROUP_STREAMS_MIN_SESSION_TIMEOUT_MS,
    max: GROUP_STREAMS_MAX_SESSION_TIMEOUT_MS,
};

// A group's own name for a setting, and the broker setting that gives its default.
const STANDBY_REPLICAS: (&str, Key<usize>) =
    ("streams.num.standby.replicas", GROUP_STREAMS_NUM_STANDBY_REPLICAS);
const RACK_TAGS: (&str, Key<Vec<String>>) =
    ("streams.rack.aware.assignment.tags", GROUP_STREAMS_RACK_AWARE_ASSIGNMENT_TAGS);
const INITIAL_DELAY: (&str, Key<Duration>) =
    ("streams.initial.rebalance.delay.ms", GROUP_STREAMS_INITIAL_REBALANCE_DELAY_MS);
pub(super) const UNBOUNDED_SETTINGS: [(&str, &Setting); 4] = [
    (STANDBY_REPLICAS.0, STANDBY_REPLICAS.1.setting()),
    (RACK_TAGS.0, RACK_TAGS.1.setting()),
    (INITIAL_DELAY.0, INITIAL_DELAY.1.setting()),
    ("streams.assignor.name", GROUP_STREAMS_ASSIGNORS.setting()),
];

#[derive(Clone, Debug)]
pub(crate) struct StreamsConfig {
    pub(crate) session_timeout: Bounded<Duration>,
    pub(crate) heartbeat_interval: Bounded<Duration>,
    pub(crate) max_members: usize,
    initial_delay: Duration,
    assignment: AssignmentSettings,
    max_standby_replicas: usize,
}

/// The settings on which a group's target assignment depends.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct AssignmentSettings {
    pub(crate) standby_replicas: usize,
    /// The names of the client tags in which the copies of a task should differ.
    pub(crate) rack_tags: Vec<String>,
}

fn own_value<T: SettingType>((name, key): (&str, Key<T>), group: Option<&Overrides>) -> Option<T> {
    Some(key.read(group?.get(name)?))
}

impl StreamsConfig {
    pub(super) fn new(values: &Values) -> Result<Self, SettingError> {
        let config = Self {
            session_timeout: Bounded::new(values, &STREAMS_SESSION_TIMEOUT)?,
            heartbeat_interval: Bounded::new(values, &STREAMS_HEARTBEAT_INTERVAL)?,
            max_members: values.get(GROUP_STREAMS_MAX_SIZE),
            initial_delay: values.get(INITIAL_DELAY.1),
            assignment: AssignmentSettings {
                standby_replicas: values.get(STANDBY_REPLICAS.1),
                rack_tags: values.get(RACK_TAGS.1),
            },
            max_standby_replicas: values.get(GROUP_STREAMS_MAX_STANDBY_REPLICAS),
        };
        check_heartbeat_default(values, &STREAMS_HEARTBEAT_INTERVAL, &STREAMS_SESSION_TIMEOUT)?;
        if config.assignment.standby_replicas > config.max_standby_replicas {
            let error = SettingError::bad(STANDBY_REPLICAS.1, "it must not exceed ");
            return Err(error.and(GROUP_STREAMS_MAX_STANDBY_REPLICAS));
        }
        Ok(config)
    }

    /// Checks a group's own settings against the broker's bound.
    pub(super) fn check(&self, group: &Overrides) -> Result<(), String> {
        let max = self.max_standby_replicas;
        if own_value(STANDBY_REPLICAS, Some(group)) > Some(max) {
            return Err(format!("{} must be from 0 to {max}", STANDBY_REPLICAS.0));
        }
        Ok(())
    }

    pub(crate) fn initial_delay(&self, group: Option<&Overrides>) -> Duration {
        own_value(INITIAL_DELAY, group).unwrap_or(self.initial_delay)
    }

    pub(crate) fn assignment(&self, group: Option<&Overrides>) -> AssignmentSettings {
        let standby_replicas =
            own_value(STANDBY_REPLICAS, group).unwrap_or(self.assignment.standby_replicas);
        AssignmentSettings {
            standby_replicas: standby_replicas.min(self.max_standby_replicas),
            rack_tags: own_value(RACK_TAGS, group)
                .unwrap_or_else(|| self.assignment.rack_tags.clone()),
        }
    }
}
