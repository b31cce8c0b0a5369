//! The limits on connections.

use std::time::Duration;

use super::Scope;
use super::table::*;
use crate::config::error::SettingError;
use crate::config::values::Values;

/// The broker-wide limits. `None` means no limit.
#[derive(Debug)]
pub(crate) struct Limits {
    pub(crate) broker: ListenerLimits,
    pub(crate) per_ip: Option<usize>,
    /// `max.connections.per.ip.overrides`, by host name or address.
    pub(crate) per_host: Vec<(String, usize)>,
    pub(crate) login_timeout: Duration,
    /// `connection.failed.authentication.delay.ms`
    pub(crate) refusal_delay: Duration,
    /// How much unused `controller_mutation_rate` quota a client may accumulate.
    pub(crate) mutation_burst: Duration,
}

/// `max.connections` and `max.connection.creation.rate`. `None` means no limit.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ListenerLimits {
    pub(crate) connections: Option<usize>,
    pub(crate) new_per_second: Option<usize>,
}

/// Kafka writes "no limit" as the largest 32-bit number.
fn limit(value: usize) -> Option<usize> {
    (value < i32::MAX as usize).then_some(value)
}

impl ListenerLimits {
    pub(super) fn of_listener(scope: Scope<'_>) -> Self {
        Self {
            connections: scope.own(MAX_CONNECTIONS).and_then(limit),
            new_per_second: scope.own(MAX_CONNECTION_CREATION_RATE).and_then(limit),
        }
    }
}

impl Limits {
    pub(super) fn new(values: &Values) -> Result<Self, SettingError> {
        let per_host = values.get(MAX_CONNECTIONS_PER_IP_OVERRIDES).into_iter().map(|item| {
            let parsed = item.rsplit_once(':').and_then(|(host, count)| {
                Some((host.trim_matches(['[', ']']).to_owned(), count.trim().parse().ok()?))
            });
            parsed.ok_or_else(|| {
                let why = format!("{item:?} is not HOST:COUNT");
                SettingError::bad(MAX_CONNECTIONS_PER_IP_OVERRIDES, why)
            })
        });
        Ok(Self {
            broker: ListenerLimits {
                connections: limit(values.get(MAX_CONNECTIONS)),
                new_per_second: limit(values.get(MAX_CONNECTION_CREATION_RATE)),
            },
            per_ip: limit(values.get(MAX_CONNECTIONS_PER_IP)),
            per_host: per_host.collect::<Result<_, _>>()?,
            login_timeout: values.get(CONNECTIONS_LOGIN_TIMEOUT_MS),
            refusal_delay: values.get(CONNECTION_FAILED_AUTHENTICATION_DELAY_MS),
            mutation_burst: Duration::from_secs(values.get(CONTROLLER_QUOTA_WINDOW_NUM)),
        })
    }
}
