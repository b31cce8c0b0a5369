//! Joins the four listener settings into the list of sockets to open.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow, bail, ensure};

use super::setting::Values;
use crate::base::types::Address;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ListenerConfig {
    pub(crate) name: String,
    pub(super) protocol: Protocol,
    pub(crate) bind: Address,
    /// `None` advertises the address that each client reached.
    pub(crate) advertised: Option<Address>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Protocol {
    pub(super) has_tls: bool,
    pub(super) has_sasl: bool,
}

impl Protocol {
    pub(super) const NAMES: &str = "PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL";

    /// `name` is in upper case.
    pub(super) fn named(name: &str) -> Option<Self> {
        let (has_tls, has_sasl) = match name {
            "PLAINTEXT" => (false, false),
            "SSL" => (true, false),
            "SASL_PLAINTEXT" => (false, true),
            "SASL_SSL" => (true, true),
            _ => return None,
        };
        Some(Self { has_tls, has_sasl })
    }
}

#[derive(Default)]
pub(super) struct Listeners {
    pub(super) clients: Vec<ListenerConfig>,
    /// For Raft, and for brokers' calls to the controller. Of several, the first is used.
    pub(super) controller: Option<ListenerConfig>,
}

pub(super) fn resolve(values: &Values) -> anyhow::Result<Listeners> {
    let for_controller = |name: &str| {
        values.get("controller.listener.names").list().any(|each| each.eq_ignore_ascii_case(name))
    };
    let bound = parse(values, "listeners")?;
    let advertised = parse(values, "advertised.listeners")?;
    for (name, address) in advertised.iter().filter(|(name, _)| !for_controller(name)) {
        ensure!(
            bound.iter().any(|(bound, _)| bound == name),
            "bad setting advertised.listeners: {name} is not in listeners"
        );
        ensure!(
            address.host.is_empty() || !address.is_wildcard(),
            "bad setting advertised.listeners: clients cannot connect to {address}; name a host or unset it"
        );
    }

    let mut listeners = Listeners::default();
    for (name, bind) in bound {
        let protocol = match protocol(values, &name)? {
            Some(protocol) => protocol,
            None if for_controller(&name) => Protocol::default(),
            None => bail!(
                "listener {name} has no protocol; add {name}:PLAINTEXT, or another protocol, to listener.security.protocol.map"
            ),
        };
        let advertised =
            advertised.iter().find(|(each, _)| *each == name).map(|(_, address)| address.clone());
        let listener = ListenerConfig { name, protocol, bind, advertised };
        if for_controller(&listener.name) {
            listeners.controller.get_or_insert(listener);
        } else {
            listeners.clients.push(listener);
        }
    }
    Ok(listeners)
}

impl Listeners {
    /// As in Kafka, a controller listener is plaintext by default only while all others are.
    pub(super) fn controller_protocol(
        &self,
        values: &Values,
        name: &str,
    ) -> anyhow::Result<Protocol> {
        // A secured name that no client listener has may be a misspelling of this one.
        let mapped = protocol_map(values)?;
        let mut custom = mapped.iter().filter(|(name, _)| Protocol::named(name).is_none());
        let all_are_plain = self.clients.iter().all(|other| other.protocol == Protocol::default())
            && custom.all(|(_, protocol)| *protocol == Protocol::default());
        protocol(values, name)?.or(all_are_plain.then(Protocol::default)).with_context(|| {
            format!("listener {name} has no protocol; add it to listener.security.protocol.map")
        })
    }
}

fn protocol(values: &Values, listener: &str) -> anyhow::Result<Option<Protocol>> {
    Ok(protocol_map(values)?.get(&listener.to_ascii_uppercase()).copied())
}

/// The protocols by listener name, in upper case.
fn protocol_map(values: &Values) -> anyhow::Result<BTreeMap<String, Protocol>> {
    const BAD: &str = "bad setting listener.security.protocol.map";
    let mut map = BTreeMap::new();
    for pair in values.get("listener.security.protocol.map").list() {
        let pair = pair.to_ascii_uppercase();
        let Some((listener, name)) = pair.split_once(':') else {
            bail!("{BAD}: {pair:?} is not NAME:PROTOCOL");
        };
        let (listener, name) = (listener.trim(), name.trim());
        let protocol = Protocol::named(name)
            .with_context(|| format!("{BAD}: {name:?} is not {}", Protocol::NAMES))?;
        let earlier = map.insert(listener.to_owned(), protocol);
        ensure!(earlier.is_none_or(|it| it == protocol), "{BAD}: {listener} has two protocols");
    }
    Ok(map)
}

fn parse(values: &Values, setting: &str) -> anyhow::Result<Vec<(String, Address)>> {
    let mut parsed: Vec<(String, Address)> = Vec::new();
    for item in values.get(setting).list() {
        let is_name = |name: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
        };
        let (name, address) = item
            .split_once("://")
            .filter(|(name, _)| is_name(name))
            .with_context(|| format!("bad setting {setting}: {item:?} is not NAME://HOST:PORT"))?;
        let name = name.to_ascii_uppercase();
        ensure!(
            parsed.iter().all(|(other, _)| *other != name),
            "bad setting {setting}: {name} appears twice"
        );
        parsed
            .push((name, address.parse().map_err(|why| anyhow!("bad setting {setting}: {why}"))?));
    }
    Ok(parsed)
}
