//! Settings for one listener: `listener.name.LISTENER.x` and `listener.name.LISTENER.MECHANISM.x`.

use super::Mechanism;
use crate::config::error::{SettingError, SettingName};
use crate::config::key::{Key, SettingType};
use crate::config::listeners::Listeners;
use crate::config::setting::{Setting, is_among};
use crate::config::table::{CONTROLLER_LISTENER_NAMES, LISTENER_SECURITY_PROTOCOL_MAP};
use crate::config::values::Values;

/// The settings that can be given for a listener, or for one of its SASL mechanisms.
const PER_MECHANISM: &[&str] = &[
    "sasl.jaas.config",
    "sasl.kerberos.",
    "sasl.oauthbearer.",
    "sasl.server.callback.handler.class",
    "connections.max.reauth.ms",
];
/// The settings that can be given for a listener, but not for a mechanism.
const PER_LISTENER: &[&str] = &[
    "ssl.",
    "sasl.enabled.mechanisms",
    "sasl.server.max.receive.size",
    "principal.builder.class",
    "max.connections",
    "max.connection.creation.rate",
];

/// Splits a name with a listener's prefix into its scope (`listener` or `listener.mechanism`) and
/// its setting. `None` if there is no such setting, or it cannot be given for that scope.
pub(in crate::config) fn scoped(name: &str) -> Option<(String, &'static Setting)> {
    let (listener, rest) = name.strip_prefix("listener.name.")?.split_once('.')?;
    let (scope, setting) = match rest.split_once('.') {
        Some((mechanism, setting))
            if Mechanism::named(&mechanism.to_ascii_uppercase()).is_some() =>
        {
            is_among(setting, PER_MECHANISM)
                .then(|| (format!("{listener}.{mechanism}"), setting))?
        }
        _ => (is_among(rest, PER_LISTENER) || is_among(rest, PER_MECHANISM))
            .then(|| (listener.to_owned(), rest))?,
    };
    Some((scope.to_ascii_lowercase(), Setting::of_broker(setting)?))
}

/// Refuses a prefix that names no listener. It is probably misspelt, which would leave the real
/// listener without the setting.
pub(super) fn check_names(values: &Values, listeners: &Listeners) -> Result<(), SettingError> {
    let mut known = values.get(CONTROLLER_LISTENER_NAMES);
    known.extend(listeners.clients.iter().map(|listener| listener.name.clone()));
    for pair in values.get(LISTENER_SECURITY_PROTOCOL_MAP) {
        if let Some((listener, _)) = pair.split_once(':') {
            known.push(listener.trim().to_owned());
        }
    }
    for (scope, setting) in values.scoped.keys() {
        let listener = scope.split('.').next().unwrap_or_default();
        if !known.iter().any(|name| name.eq_ignore_ascii_case(listener)) {
            let name = SettingName(format!("listener.name.{scope}.{setting}"));
            return Err(SettingError::bad(name, format!("no listener is named {listener:?}")));
        }
    }
    Ok(())
}

/// The settings that apply to one listener, or to one SASL mechanism of a listener.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    values: &'a Values,
    listener: &'a str,
    mechanism: Option<Mechanism>,
}

impl<'a> Scope<'a> {
    pub(super) fn new(values: &'a Values, listener: &'a str) -> Self {
        Self { values, listener, mechanism: None }
    }

    pub(super) fn of(self, mechanism: Mechanism) -> Self {
        Self { mechanism: Some(mechanism), ..self }
    }

    /// The name of a setting with this scope's full prefix.
    pub(super) fn full_name<T>(self, key: Key<T>) -> SettingName {
        SettingName(format!("listener.name.{}.{key}", self.prefix()))
    }

    fn prefix(self) -> String {
        let mechanism = self.mechanism.map(|it| format!(".{}", it.name())).unwrap_or_default();
        format!("{}{mechanism}", self.listener).to_ascii_lowercase()
    }

    /// The value that was given with this scope's full prefix, if any.
    pub(super) fn own<T: SettingType>(self, key: Key<T>) -> Option<T> {
        self.values.scoped.get(&(self.prefix(), key.name())).map(|text| key.read(text))
    }

    /// The most specific value: the mechanism's, the listener's, or the one without a prefix.
    pub(super) fn get<T: SettingType>(self, key: Key<T>) -> T {
        let of_listener = || Self { mechanism: None, ..self }.own(key);
        self.own(key).or_else(of_listener).unwrap_or_else(|| self.values.get(key))
    }
}
