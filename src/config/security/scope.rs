//! Settings for one listener: `listener.name.LISTENER.x` and `listener.name.LISTENER.MECHANISM.x`.

use anyhow::ensure;

use super::{Mechanism, Secret};
use crate::config::listeners::Listeners;
use crate::config::setting::{Setting, Value, Values, is_among};

const PER_MECHANISM: &[&str] = &[
    "sasl.jaas.config",
    "sasl.oauthbearer.",
    "sasl.server.callback.handler.class",
    "connections.max.reauth.ms",
];
const PER_LISTENER: &[&str] = &[
    "ssl.",
    "sasl.enabled.mechanisms",
    "sasl.server.max.receive.size",
    "principal.builder.class",
    "max.connections",
    "max.connection.creation.rate",
];

/// Splits a prefixed name into `listener` or `listener.mechanism`, and its row.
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

/// A misspelt listener would leave the real one without the setting.
pub(super) fn check_names(values: &Values, listeners: &Listeners) -> anyhow::Result<()> {
    let mapped = values.get("listener.security.protocol.map").list();
    let known: Vec<_> = (mapped.filter_map(|pair| Some(pair.split_once(':')?.0.trim())))
        .chain(values.get("controller.listener.names").list())
        .chain(listeners.clients.iter().map(|listener| listener.name.as_str()))
        .collect();
    for (scope, setting) in values.scoped.keys() {
        let listener = scope.split('.').next().unwrap_or_default();
        ensure!(
            known.iter().any(|name| name.eq_ignore_ascii_case(listener)),
            "bad setting listener.name.{scope}.{setting}: no listener is named {listener:?}"
        );
    }
    Ok(())
}

/// The settings as one listener, and perhaps one of its mechanisms, sees them.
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

    /// The name of a setting under this scope's longest prefix.
    pub(super) fn full_name(self, name: &str) -> String {
        format!("listener.name.{}.{name}", self.prefix())
    }

    fn prefix(self) -> String {
        let mechanism = self.mechanism.map(|it| format!(".{}", it.name())).unwrap_or_default();
        format!("{}{mechanism}", self.listener).to_ascii_lowercase()
    }

    /// The value under this scope's longest prefix.
    pub(super) fn own(self, name: &'static str) -> Option<Value<'a>> {
        self.values.scoped.get(&(self.prefix(), name)).map(|text| Value(text))
    }

    pub(super) fn get(self, name: &'static str) -> Value<'a> {
        let of_listener = || Self { mechanism: None, ..self }.own(name);
        self.own(name).or_else(of_listener).unwrap_or(self.values.get(name))
    }

    pub(super) fn secret(self, name: &'static str) -> Option<Secret> {
        self.get(name).text().map(Secret::new)
    }
}
