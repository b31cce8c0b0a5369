//! Works out the sockets to open, from `listeners`, `advertised.listeners`,
//! `listener.security.protocol.map` and `controller.listener.names`.

use std::collections::{BTreeMap, BTreeSet};

use super::error::{SettingError, setting_error};
use super::key::Key;
use super::table::*;
use super::values::Values;
use crate::base::types::Address;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ListenerConfig {
    pub(crate) name: String,
    pub(super) protocol: Protocol,
    pub(crate) bind: Address,
    /// `None` advertises the address that each client connected to.
    pub(crate) advertised: Option<Address>,
}

/// A security protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Protocol {
    pub(super) has_tls: bool,
    pub(super) has_sasl: bool,
}

impl Protocol {
    pub(super) const PLAINTEXT: Self = Self { has_tls: false, has_sasl: false };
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

    pub(super) fn name(self) -> &'static str {
        match (self.has_tls, self.has_sasl) {
            (false, false) => "PLAINTEXT",
            (true, false) => "SSL",
            (false, true) => "SASL_PLAINTEXT",
            (true, true) => "SASL_SSL",
        }
    }
}

#[derive(Default)]
pub(super) struct Listeners {
    pub(super) clients: Vec<ListenerConfig>,
    /// For Raft, and for brokers' calls to the controller. If several are named, the first is used.
    pub(super) controller: Option<ListenerConfig>,
}

/// A listener that a node serves, or that it calls on controllers.
pub(super) struct ListenerUse {
    /// In upper case.
    pub(super) name: String,
    pub(super) protocol: Protocol,
    pub(super) is_for_controllers: bool,
}

/// Leaves out listeners that have no protocol.
pub(super) fn in_use(values: &Values) -> Result<Vec<ListenerUse>, SettingError> {
    let protocols = protocol_map(values)?;
    let controller_names = values.get(CONTROLLER_LISTENER_NAMES);
    let controller_names =
        BTreeSet::from_iter(controller_names.iter().map(|it| it.to_ascii_uppercase()));
    let mut names = controller_names.clone();
    names.extend(parse(values, LISTENERS)?.into_iter().map(|(name, _)| name));
    let with_protocol = |name: String| {
        let is_for_controllers = controller_names.contains(&name);
        Some(ListenerUse { protocol: *protocols.get(&name)?, is_for_controllers, name })
    };
    Ok(names.into_iter().filter_map(with_protocol).collect())
}

pub(super) fn resolve(values: &Values) -> Result<Listeners, SettingError> {
    let controller_names = values.get(CONTROLLER_LISTENER_NAMES);
    let is_for_controller =
        |name: &str| controller_names.iter().any(|each| each.eq_ignore_ascii_case(name));
    let bound = parse(values, LISTENERS)?;
    let advertised = parse(values, ADVERTISED_LISTENERS)?;
    for (name, address) in advertised.iter().filter(|(name, _)| !is_for_controller(name)) {
        if !bound.iter().any(|(bound, _)| bound == name) {
            return Err(SettingError::bad(
                ADVERTISED_LISTENERS,
                format!("{name} is not in listeners"),
            ));
        }
        if !address.host.is_empty() && address.is_wildcard() {
            let why = format!("clients cannot connect to {address}; name a host or unset it");
            return Err(SettingError::bad(ADVERTISED_LISTENERS, why));
        }
    }

    let mut listeners = Listeners::default();
    for (name, bind) in bound {
        let protocol = match protocol_map(values)?.get(&name) {
            Some(&protocol) => protocol,
            None if is_for_controller(&name) => Protocol::PLAINTEXT,
            None => {
                return Err(setting_error!(
                    format!("listener {name} has no protocol; add {name}:PLAINTEXT, "),
                    "or another protocol, to ",
                    LISTENER_SECURITY_PROTOCOL_MAP,
                ));
            }
        };
        let advertised =
            advertised.iter().find(|(each, _)| *each == name).map(|(_, address)| address.clone());
        let listener = ListenerConfig { name, protocol, bind, advertised };
        if is_for_controller(&listener.name) {
            listeners.controller.get_or_insert(listener);
        } else {
            listeners.clients.push(listener);
        }
    }
    Ok(listeners)
}

impl Listeners {
    /// The protocol of the controller listener `name`. As in Kafka, it defaults to PLAINTEXT only
    /// if all other listeners are PLAINTEXT too.
    pub(super) fn controller_protocol(
        &self,
        values: &Values,
        name: &str,
    ) -> Result<Protocol, SettingError> {
        let protocols = protocol_map(values)?;
        if let Some(&protocol) = protocols.get(&name.to_ascii_uppercase()) {
            return Ok(protocol);
        }
        // Names in the map that no listener has count too. A secured one may be a misspelling of
        // the controller listener's name.
        let mut custom = protocols.iter().filter(|(name, _)| Protocol::named(name).is_none());
        let all_are_plaintext =
            self.clients.iter().all(|other| other.protocol == Protocol::PLAINTEXT)
                && custom.all(|(_, protocol)| *protocol == Protocol::PLAINTEXT);
        if !all_are_plaintext {
            let why = format!("listener {name} has no protocol; add it to ");
            return Err(setting_error!(why, LISTENER_SECURITY_PROTOCOL_MAP));
        }
        Ok(Protocol::PLAINTEXT)
    }
}

/// The protocols by listener name, in upper case.
fn protocol_map(values: &Values) -> Result<BTreeMap<String, Protocol>, SettingError> {
    let bad = |why: String| SettingError::bad(LISTENER_SECURITY_PROTOCOL_MAP, why);
    let mut map = BTreeMap::new();
    for pair in values.get(LISTENER_SECURITY_PROTOCOL_MAP) {
        let pair = pair.to_ascii_uppercase();
        let Some((listener, name)) = pair.split_once(':') else {
            return Err(bad(format!("{pair:?} is not NAME:PROTOCOL")));
        };
        let (listener, name) = (listener.trim(), name.trim());
        let Some(protocol) = Protocol::named(name) else {
            return Err(bad(format!("{name:?} is not {}", Protocol::NAMES)));
        };
        let earlier = map.insert(listener.to_owned(), protocol);
        if earlier.is_some_and(|earlier| earlier != protocol) {
            return Err(bad(format!("{listener} has two protocols")));
        }
    }
    Ok(map)
}

/// Reads a list of `NAME://HOST:PORT`. The names are returned in upper case.
fn parse(values: &Values, key: Key<Vec<String>>) -> Result<Vec<(String, Address)>, SettingError> {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
    };
    let mut parsed: Vec<(String, Address)> = Vec::new();
    for item in values.get(key) {
        let Some((name, address)) = item.split_once("://").filter(|(name, _)| is_name(name)) else {
            return Err(SettingError::bad(key, format!("{item:?} is not NAME://HOST:PORT")));
        };
        let name = name.to_ascii_uppercase();
        if parsed.iter().any(|(other, _)| *other == name) {
            return Err(SettingError::bad(key, format!("{name} appears twice")));
        }
        let address =
            address.parse::<Address>().map_err(|why| SettingError::bad(key, why.to_string()))?;
        parsed.push((name, address));
    }
    Ok(parsed)
}
