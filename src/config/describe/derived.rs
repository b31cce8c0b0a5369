//! The values in effect of broker settings that the user left unset, where the table has no default
//! for them.

use crate::config::security::table::*;
use crate::config::setting::{Kind, Setting};
use crate::config::table::*;
use crate::config::{Config, DynamicConfig, Layer, ListenerSecurity};

const DEFAULT_PRINCIPAL_BUILDER: &str =
    "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder";

impl Config {
    /// The sources of a broker setting's value. If there is none, the value that follows from the
    /// other settings stands in as the default.
    pub(super) fn layers_in_effect<'a>(
        &'a self,
        setting: &'static Setting,
        dynamic: &'a DynamicConfig,
    ) -> impl Iterator<Item = Layer<'a>> {
        let mut layers: Vec<_> = self.broker_layers(setting, dynamic).collect();
        if layers.is_empty() {
            layers
                .extend(self.derived(setting).map(|text| Layer::by_default(setting.name(), text)));
        }
        if setting.name() == BROKER_HEARTBEAT_INTERVAL_MS.name() {
            layers[0].text = self.cluster.heartbeat_interval.as_millis().to_string().into();
        }
        layers.into_iter()
    }

    fn derived(&self, setting: &Setting) -> Option<String> {
        let name = setting.name();
        let between_brokers = &self.cluster.inter_broker_listener;
        let mechanism_on = |listener: Option<&ListenerSecurity>| {
            let login = listener.and_then(|it| it.sasl.as_ref()?.own.as_ref());
            login.map_or("", |login| login.mechanism().name()).to_owned()
        };
        let value = if name == LOG_DIRS.name() {
            Vec::from_iter(self.data_dirs().iter().map(|dir| dir.to_string_lossy())).join(",")
        } else if name == INTER_BROKER_LISTENER_NAME.name() {
            between_brokers.clone()
        } else if name == SECURITY_INTER_BROKER_PROTOCOL.name() {
            let listener = self.listeners.iter().find(|it| it.name == *between_brokers)?;
            listener.protocol.name().to_owned()
        } else if name == CONSOLE_LISTENER_NAME.name() {
            self.listeners[self.console.listener.ok()?].name.clone()
        } else if name == SASL_MECHANISM_INTER_BROKER_PROTOCOL.name() {
            mechanism_on(self.security.listeners.get(between_brokers))
        } else if name == SASL_MECHANISM_CONTROLLER_PROTOCOL.name() {
            let listener = self.security.controller_listener.as_ref();
            mechanism_on(listener.and_then(|name| self.security.listeners.get(name)))
        } else if name == PRINCIPAL_BUILDER_CLASS.name() {
            DEFAULT_PRINCIPAL_BUILDER.to_owned()
        } else if [SSL_KEYSTORE_TYPE.name(), SSL_TRUSTSTORE_TYPE.name()].contains(&name) {
            // In Java too, this type stands for a format that is told from the content.
            "JKS".to_owned()
        } else if name == AUTHORIZER_CLASS_NAME.name()
            || (matches!(setting.kind, Kind::List(_)) && name != ADVERTISED_LISTENERS.name())
        {
            String::new()
        } else {
            return None;
        };
        Some(value)
    }
}
