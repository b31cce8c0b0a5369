//! The limits on connections.

use std::time::Duration;

use anyhow::Context;

use super::Scope;
use crate::config::setting::{Value, Values};

/// `None` is no limit, here and below.
#[derive(Debug)]
pub(crate) struct Limits {
    pub(crate) broker: ListenerLimits,
    pub(crate) per_ip: Option<usize>,
    /// By host name or address.
    pub(crate) per_host: Vec<(String, usize)>,
    pub(crate) login_timeout: Duration,
    pub(crate) refusal_delay: Duration,
    /// How much of its quota on mutations a client may save up.
    pub(crate) mutation_burst: Duration,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ListenerLimits {
    pub(crate) connections: Option<usize>,
    pub(crate) new_per_second: Option<usize>,
}

fn limit(value: Value<'_>) -> Option<usize> {
    Some(value.number()).filter(|&limit| limit < i32::MAX as usize)
}

impl ListenerLimits {
    pub(super) fn of_listener(scope: Scope<'_>) -> Self {
        Self {
            connections: scope.own("max.connections").and_then(limit),
            new_per_second: scope.own("max.connection.creation.rate").and_then(limit),
        }
    }
}

impl Limits {
    pub(super) fn new(values: &Values) -> anyhow::Result<Self> {
        let get = |name| values.get(name);
        let per_host = get("max.connections.per.ip.overrides").list().map(|item| {
            let parsed = item.rsplit_once(':').and_then(|(host, count)| {
                Some((host.trim_matches(['[', ']']).to_owned(), count.trim().parse().ok()?))
            });
            parsed.with_context(|| {
                format!("bad setting max.connections.per.ip.overrides: {item:?} is not HOST:COUNT")
            })
        });
        Ok(Self {
            broker: ListenerLimits {
                connections: limit(get("max.connections")),
                new_per_second: limit(get("max.connection.creation.rate")),
            },
            per_ip: limit(get("max.connections.per.ip")),
            per_host: per_host.collect::<Result<_, _>>()?,
            login_timeout: get("connections.login.timeout.ms").millis(),
            refusal_delay: get("connection.failed.authentication.delay.ms").millis(),
            mutation_burst: Duration::from_secs(get("controller.quota.window.num").number()),
        })
    }
}
