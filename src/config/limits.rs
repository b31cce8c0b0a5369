//! The limits on connections that were set at run time. They replace those in `security/limits.rs`.

use std::collections::HashMap;
use std::net::IpAddr;

use super::key::Key;
use super::security::scoped;
use super::security::table::*;
use super::setting::split_list;
use super::{DynamicConfig, ListenerLimits, Overrides};

/// The dynamic limits that apply to one listener. `None` leaves the static limit in force.
#[derive(Default)]
pub(crate) struct DynamicLimits {
    pub(crate) broker: ListenerLimits,
    pub(crate) listener: ListenerLimits,
    pub(crate) per_ip: Option<usize>,
    /// `max.connections.per.ip.overrides`
    pub(crate) per_address: Option<HashMap<IpAddr, usize>>,
}

impl DynamicLimits {
    pub(crate) fn new(dynamic: &DynamicConfig, listener: &str) -> Self {
        let text = |name: &str| dynamic.own.get(name).or(dynamic.shared.get(name));
        let number =
            |prefix: &str, key: Key<usize>| Some(key.read(text(&format!("{prefix}{key}"))?));
        let limits = |prefix: &str| ListenerLimits {
            connections: number(prefix, MAX_CONNECTIONS),
            new_per_second: number(prefix, MAX_CONNECTION_CREATION_RATE),
        };
        Self {
            broker: limits(""),
            listener: limits(&format!("listener.name.{}.", listener.to_ascii_lowercase())),
            per_ip: number("", MAX_CONNECTIONS_PER_IP),
            per_address: text(MAX_CONNECTIONS_PER_IP_OVERRIDES.name())
                .and_then(|it| per_address(it)),
        }
    }
}

pub(super) fn is_connection_limit(name: &str) -> bool {
    let numbers = [MAX_CONNECTIONS, MAX_CONNECTION_CREATION_RATE, MAX_CONNECTIONS_PER_IP];
    numbers.iter().any(|key| key.name() == name) || name == MAX_CONNECTIONS_PER_IP_OVERRIDES.name()
}

/// The listener whose prefix a setting has, in upper case.
pub(crate) fn listener_of(name: &str) -> Option<String> {
    Some(scoped(name)?.0.split('.').next()?.to_ascii_uppercase())
}

/// Checks the limits among the dynamic settings of one broker, or of all.
pub(super) fn check(settings: &Overrides) -> Result<(), String> {
    if let Some(name) = settings.keys().find(|name| name.contains(char::is_uppercase)) {
        return Err(format!("Write the listener's name in lower case: {name:.200}"));
    }
    let overrides = settings.get(MAX_CONNECTIONS_PER_IP_OVERRIDES.name());
    // Host names would need a lookup, which can fail on a broker after the change was accepted.
    let overrides = per_address(overrides.map_or("", String::as_str)).ok_or_else(|| {
        format!("At run time, {MAX_CONNECTIONS_PER_IP_OVERRIDES} takes a list of IP:COUNT")
    })?;
    if overrides.is_empty()
        && settings.get(MAX_CONNECTIONS_PER_IP.name()).is_some_and(|it| it == "0")
    {
        return Err(format!(
            "{MAX_CONNECTIONS_PER_IP}=0 would shut everyone out; set {MAX_CONNECTIONS_PER_IP_OVERRIDES} with it"
        ));
    }
    Ok(())
}

fn per_address(list: &str) -> Option<HashMap<IpAddr, usize>> {
    let parse = |item: &str| {
        let (address, count) = item.rsplit_once(':')?;
        let address: IpAddr = address.trim_matches(['[', ']']).parse().ok()?;
        Some((address.to_canonical(), count.trim().parse().ok()?))
    };
    split_list(list).map(parse).collect()
}
