//! The settings of share groups (KIP-932): the broker's, and those of one group.

use std::time::Duration;

use super::Overrides;
use super::error::SettingError;
use super::groups::{Bounded, GroupSetting, check_heartbeat_default};
use super::key::settings;
use super::setting::Kind::{Bool, Int, OneOf, Text};
use super::setting::broker;
use super::table::*;
use super::values::Values;

pub(super) const SHARE_HEARTBEAT_INTERVAL: GroupSetting<Duration> = GroupSetting {
    name: "share.heartbeat.interval.ms",
    default: GROUP_SHARE_HEARTBEAT_INTERVAL_MS,
    min: GROUP_SHARE_MIN_HEARTBEAT_INTERVAL_MS,
    max: GROUP_SHARE_MAX_HEARTBEAT_INTERVAL_MS,
};
pub(super) const SHARE_SESSION_TIMEOUT: GroupSetting<Duration> = GroupSetting {
    name: "share.session.timeout.ms",
    default: GROUP_SHARE_SESSION_TIMEOUT_MS,
    min: GROUP_SHARE_MIN_SESSION_TIMEOUT_MS,
    max: GROUP_SHARE_MAX_SESSION_TIMEOUT_MS,
};
pub(super) const LOCK_DURATION: GroupSetting<Duration> = GroupSetting {
    name: "share.record.lock.duration.ms",
    default: GROUP_SHARE_RECORD_LOCK_DURATION_MS,
    min: GROUP_SHARE_MIN_RECORD_LOCK_DURATION_MS,
    max: GROUP_SHARE_MAX_RECORD_LOCK_DURATION_MS,
};
pub(super) const DELIVERY_LIMIT: GroupSetting<usize> = GroupSetting {
    name: "share.delivery.count.limit",
    default: GROUP_SHARE_DELIVERY_COUNT_LIMIT,
    min: GROUP_SHARE_MIN_DELIVERY_COUNT_LIMIT,
    max: GROUP_SHARE_MAX_DELIVERY_COUNT_LIMIT,
};
pub(super) const MAX_LOCKS: GroupSetting<usize> = GroupSetting {
    name: "share.partition.max.record.locks",
    default: GROUP_SHARE_PARTITION_MAX_RECORD_LOCKS,
    min: GROUP_SHARE_MIN_PARTITION_MAX_RECORD_LOCKS,
    max: GROUP_SHARE_MAX_PARTITION_MAX_RECORD_LOCKS,
};

// The settings of a group for which no broker setting gives the default.
settings! {
    static GROUP_ONLY_SETTINGS;

    AUTO_OFFSET_RESET: String = broker("share.auto.offset.reset", Text, "latest",
        "Where the group starts in a topic that it has not read before: `latest`, `earliest`, or `by_duration:` and an ISO 8601 duration such as `PT1H`.");
    ISOLATION_LEVEL: String = broker("share.isolation.level", OneOf(&["read_committed", "read_uncommitted"]), "read_uncommitted",
        "With `read_committed`, the records of a transaction are delivered only once it has committed.");
    RENEW_ENABLE: bool = broker("share.renew.acknowledge.enable", Bool, "true",
        "Whether a consumer may renew the lock on a record.");
    DEAD_LETTER_TOPIC: Option<String> = broker("errors.deadletterqueue.topic.name", Text, "",
        "The topic that gets a dead letter for each record that is rejected or reaches the delivery limit.");
    DEAD_LETTER_COPY: bool = broker("errors.deadletterqueue.copy.record.enable", Bool, "false",
        "Whether a dead letter has the key and the value of its record.");
    RETRY_BACKOFF_MS: Duration = broker("share.retry.backoff.ms", Int(0), "0",
        "How long a record waits after its first failed delivery. The wait doubles with each further one.");
    RETRY_BACKOFF_MAX_MS: Duration = broker("share.retry.backoff.max.ms", Int(0), "300000",
        "The longest that a record waits after a failed delivery.");
    SCHEDULED_DELIVERY: bool = broker("share.scheduled.delivery.enable", Bool, "false",
        "Whether a record with the header `klamm.deliver.at` waits until that time.");
}

#[derive(Clone, Debug)]
pub(crate) struct ShareConfig {
    pub(crate) session_timeout: Bounded<Duration>,
    pub(crate) heartbeat_interval: Bounded<Duration>,
    lock_duration: Bounded<Duration>,
    delivery_limit: Bounded<usize>,
    max_locks: Bounded<usize>,
    pub(crate) max_members: usize,
    pub(crate) max_sessions: usize,
    pub(crate) dead_letter_prefix: String,
    pub(crate) creates_dead_letter_topics: bool,
    /// These three are the settings with which `__share_group_state` is created.
    pub(crate) state_partitions: i32,
    pub(crate) state_replicas: usize,
    pub(crate) state_min_isr: Option<String>,
}

/// How the records of one share group are delivered.
#[derive(Clone, Debug)]
pub(crate) struct DeliverySettings {
    pub(crate) lock_duration: Duration,
    pub(crate) delivery_limit: i16,
    pub(crate) max_locks: usize,
    pub(crate) offset_reset: OffsetReset,
    pub(crate) is_read_committed: bool,
    pub(crate) may_renew: bool,
    pub(crate) dead_letter_topic: Option<String>,
    pub(crate) copies_dead_letters: bool,
    pub(crate) is_scheduled: bool,
    first_backoff: Duration,
    max_backoff: Duration,
}

/// `share.auto.offset.reset`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OffsetReset {
    Earliest,
    Latest,
    /// The first record that is no older than this.
    ByDuration(Duration),
}

impl ShareConfig {
    pub(super) fn new(values: &Values) -> Result<Self, SettingError> {
        let config = Self {
            session_timeout: Bounded::new(values, &SHARE_SESSION_TIMEOUT)?,
            heartbeat_interval: Bounded::new(values, &SHARE_HEARTBEAT_INTERVAL)?,
            lock_duration: Bounded::new(values, &LOCK_DURATION)?,
            delivery_limit: Bounded::new(values, &DELIVERY_LIMIT)?,
            max_locks: Bounded::new(values, &MAX_LOCKS)?,
            max_members: values.get(GROUP_SHARE_MAX_SIZE),
            max_sessions: values.get(GROUP_SHARE_MAX_SHARE_SESSIONS),
            dead_letter_prefix: values.get(ERRORS_DEADLETTERQUEUE_TOPIC_NAME_PREFIX),
            creates_dead_letter_topics: values
                .get(ERRORS_DEADLETTERQUEUE_AUTO_CREATE_TOPICS_ENABLE),
            state_partitions: values.get(SHARE_COORDINATOR_STATE_TOPIC_NUM_PARTITIONS),
            state_replicas: values.get(SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR),
            state_min_isr: values
                .get(SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR)
                .map(|count| count.to_string()),
        };
        check_heartbeat_default(values, &SHARE_HEARTBEAT_INTERVAL, &SHARE_SESSION_TIMEOUT)?;
        Ok(config)
    }

    /// `overrides` are the group's own settings, if it has any.
    pub(crate) fn delivery(&self, overrides: Option<&Overrides>) -> DeliverySettings {
        static NONE: Overrides = Overrides::new();
        let own = overrides.unwrap_or(&NONE);
        let offset_reset = OffsetReset::parse(&AUTO_OFFSET_RESET.read_in(own));
        DeliverySettings {
            lock_duration: self.lock_duration.of(overrides),
            delivery_limit: self.delivery_limit.of(overrides) as i16,
            max_locks: self.max_locks.of(overrides),
            offset_reset: offset_reset.unwrap_or(OffsetReset::Latest),
            is_read_committed: ISOLATION_LEVEL.read_in(own) == "read_committed",
            may_renew: RENEW_ENABLE.read_in(own),
            dead_letter_topic: DEAD_LETTER_TOPIC.read_in(own),
            copies_dead_letters: DEAD_LETTER_COPY.read_in(own),
            is_scheduled: SCHEDULED_DELIVERY.read_in(own),
            first_backoff: RETRY_BACKOFF_MS.read_in(own),
            max_backoff: RETRY_BACKOFF_MAX_MS.read_in(own),
        }
    }
}

impl DeliverySettings {
    /// How long a record waits once this many of its deliveries have failed.
    pub(crate) fn backoff(&self, failures: i16) -> Duration {
        let Ok(doublings) = u32::try_from(i32::from(failures) - 1) else { return Duration::ZERO };
        self.first_backoff.saturating_mul(2u32.saturating_pow(doublings)).min(self.max_backoff)
    }
}

impl OffsetReset {
    fn parse(text: &str) -> Option<Self> {
        match text {
            "earliest" => Some(Self::Earliest),
            "latest" => Some(Self::Latest),
            _ => iso_duration(text.strip_prefix("by_duration:")?).map(Self::ByDuration),
        }
    }
}

/// Parses `PnDTnHnMn.nS`, in which any part may be left out.
fn iso_duration(text: &str) -> Option<Duration> {
    let text = text.to_ascii_uppercase();
    let parts = text.strip_prefix('P').filter(|parts| parts.ends_with(['D', 'H', 'M', 'S']))?;
    let (date, time) = parts.split_once('T').unwrap_or((parts, ""));
    let sum = |mut rest: &str, units: &[(char, f64)]| {
        let mut seconds = 0.0;
        for &(letter, unit) in units {
            let Some((number, after)) = rest.split_once(letter) else { continue };
            let is_allowed = |c: char| c.is_ascii_digit() || (c == '.' && letter == 'S');
            seconds +=
                unit * number.parse::<f64>().ok().filter(|_| number.chars().all(is_allowed))?;
            rest = after;
        }
        rest.is_empty().then_some(seconds)
    };
    let days = sum(date, &[('D', 86_400.0)])?;
    Duration::try_from_secs_f64(days + sum(time, &[('H', 3600.0), ('M', 60.0), ('S', 1.0)])?).ok()
}

/// Checks the texts among a group's settings, which the table lets through.
pub(super) fn check_texts(settings: &Overrides) -> Result<(), String> {
    if OffsetReset::parse(&AUTO_OFFSET_RESET.read_in(settings)).is_none() {
        return Err(format!(
            "{AUTO_OFFSET_RESET} must be earliest, latest, or a duration such as by_duration:PT1H"
        ));
    }
    if DEAD_LETTER_TOPIC.read_in(settings).is_some_and(|name| name.starts_with("__")) {
        return Err(format!("{DEAD_LETTER_TOPIC} must not begin with two underscores"));
    }
    Ok(())
}

/// Whether the settings of a group are for a share group or a Streams group.
pub(crate) fn needs_all_group_kinds(group: &Overrides) -> bool {
    group.keys().any(|name| !name.starts_with("consumer."))
}

/// Whether the settings of a topic let share groups write their dead letters to it.
pub(crate) fn takes_dead_letters(topic: &Overrides) -> bool {
    ERRORS_DEADLETTERQUEUE_GROUP_ENABLE.read_in(topic)
}

#[test]
fn durations_are_read_as_iso_8601() {
    for (text, millis) in [("PT1H", 3_600_000), ("p1dt2m", 86_520_000), ("PT0.5S", 500)] {
        assert_eq!(iso_duration(text), Some(Duration::from_millis(millis)), "{text}");
    }
    for text in ["", "P", "PT", "P1DT", "P1H", "PT-1H", "-PT1H", "PT1.5H", "PT1S1H", "PT1E9S"] {
        assert_eq!(iso_duration(text), None, "{text}");
    }
}
