//! The security settings that change at run time. They are set for one broker, and apply to its
//! listeners for clients and for other brokers. The controller listener keeps those from the start,
//! so a mistake cannot cut a broker off from the place where it is corrected.

use super::scope::Scope;
use super::{ListenerSecurity, scoped};
use crate::config::listeners::Protocol;
use crate::config::setting::{Kind, Setting, is_among};
use crate::config::{Config, Overrides};

/// As in Kafka, these are set for one listener at a time. An entry that ends in a dot is a prefix.
const STORES: &[&str] = &["ssl.keystore.", "ssl.truststore.", "ssl.key.password"];
/// The others that Kafka takes at run time.
const OTHERS: &[&str] = &[
    "principal.builder.class",
    "sasl.enabled.mechanisms",
    "sasl.jaas.config",
    "sasl.kerberos.",
    "sasl.mechanism.inter.broker.protocol",
    "ssl.cipher.suites",
    "ssl.client.auth",
    "ssl.enabled.protocols",
    "ssl.endpoint.identification.algorithm",
    "ssl.protocol",
];

/// The row for a broker setting, with or without a listener's prefix.
pub(in crate::config) fn setting_named(name: &str) -> Option<&'static Setting> {
    Setting::of_broker(name).or_else(|| Some(scoped(name)?.1))
}

pub(crate) fn is_listener_security(name: &str) -> bool {
    setting_named(name).is_some_and(|it| is_among(it.name(), STORES) || is_among(it.name(), OTHERS))
}

/// Whether the value of this broker setting must never be shown.
pub(crate) fn is_secret(name: &str) -> bool {
    setting_named(name).is_some_and(|setting| matches!(setting.kind, Kind::Password))
}

pub(in crate::config) fn check_stores(settings: &Overrides) -> Result<(), String> {
    match settings.keys().find(|name| is_among(name, STORES)) {
        Some(name) => Err(format!("At run time, write listener.name.LISTENER.{name}")),
        None => Ok(()),
    }
}

impl Config {
    /// The security of one of this broker's listeners, given the broker's own dynamic settings.
    pub(crate) fn security_with(
        &self,
        listener: &str,
        dynamic: &Overrides,
    ) -> anyhow::Result<ListenerSecurity> {
        let mut values = self.values.clone();
        for (name, value) in dynamic.iter().filter(|(name, _)| is_listener_security(name)) {
            if let Some((scope, setting)) = scoped(name) {
                values.scoped.insert((scope, setting.name()), value.clone());
            } else if let Some(setting) = Setting::of_broker(name) {
                values.general.insert(setting.name(), value.clone());
            }
        }
        let at_start = &self.security.listeners[listener];
        let protocol =
            Protocol { has_tls: at_start.tls.is_some(), has_sasl: at_start.sasl.is_some() };
        ListenerSecurity::new(Scope::new(&values, listener), protocol, at_start.usage)
            .map_err(|why| anyhow::anyhow!("{why}"))
    }
}
