//! The console's settings, and the choice of the listener that it calls.
//!
//! Invariant: if any client listener requires authentication, the console calls only a listener
//! that requires SASL. That listener must not require a client certificate, which the console
//! cannot present for a user.

use super::cluster::ClusterConfig;
use super::error::SettingError;
use super::listeners::ListenerConfig;
use super::security::{ClientAuth, SecurityConfig};
use super::table::*;
use super::values::Values;

#[derive(Debug)]
pub(crate) struct ConsoleConfig {
    /// An index into `Config::listeners`, or the reason why there is no console.
    pub(crate) listener: Result<usize, &'static str>,
    /// `console.origins`, in the form of an `Origin` header: lower case, and without a default
    /// port.
    pub(crate) origins: Vec<String>,
}

impl ConsoleConfig {
    pub(super) fn new(
        values: &Values,
        listeners: &[ListenerConfig],
        cluster: &ClusterConfig,
        security: &SecurityConfig,
    ) -> Result<Self, SettingError> {
        let security_of = |index: usize| &security.listeners[&listeners[index].name];
        let needs_login = (0..listeners.len()).any(|index| security_of(index).authenticates());
        let is_usable = |index: usize| {
            let tls = security_of(index).tls.as_ref();
            security_of(index).sasl.is_some() == needs_login
                && tls.is_none_or(|tls| tls.client_auth != ClientAuth::Required)
        };
        let listener = if !values.get(CONSOLE_ENABLE) {
            Err("console.enable is false")
        } else if listeners.is_empty() {
            Err("this node is only a controller; use a broker's console")
        } else if let Some(name) = values.get(CONSOLE_LISTENER_NAME) {
            let Some(index) = listeners.iter().position(|it| it.name.eq_ignore_ascii_case(&name))
            else {
                let why = format!("no listener for clients is named {name}");
                return Err(SettingError::bad(CONSOLE_LISTENER_NAME, why));
            };
            if !is_usable(index) {
                let why = format!(
                    "this broker authenticates, so {name} must use SASL and require no client \
                     certificate"
                );
                return Err(SettingError::bad(CONSOLE_LISTENER_NAME, why));
            }
            Ok(index)
        } else {
            // Without logins, prefer the inter-broker listener, on which every broker is sure to be
            // reachable. With logins, prefer another one, since that is where users have accounts.
            let is_preferred = |index: usize| {
                let is_inter_broker = listeners[index].name == cluster.inter_broker_listener;
                is_inter_broker != needs_login
            };
            let usable = (0..listeners.len()).filter(|&index| is_usable(index));
            usable.min_by_key(|&index| !is_preferred(index)).ok_or(
                "clients of this broker prove who they are by certificate, which the console \
                 cannot do for them; add a listener with SASL, or use the klamm command",
            )
        };
        let origins: Vec<_> = values
            .get(CONSOLE_ORIGINS)
            .iter()
            .map(|text| origin(text))
            .collect::<Result<_, _>>()?;
        let needs_tls = needs_login && !values.get(HTTP_CLEARTEXT_LOGIN_ENABLE);
        if needs_tls && !origins.iter().all(|origin| origin.starts_with("https://")) {
            let why = "the console asks for passwords here, so each must begin with https://";
            return Err(SettingError::bad(CONSOLE_ORIGINS, why));
        }
        Ok(Self { listener, origins })
    }
}

fn origin(text: &str) -> Result<String, SettingError> {
    let text = text.trim_end_matches('/').to_ascii_lowercase();
    let is_host = |host: &str| {
        !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c))
    };
    let default_port = match text.split_once("://") {
        Some(("http", host)) if is_host(host) => ":80",
        Some(("https", host)) if is_host(host) => ":443",
        _ => {
            let why = format!("{text:?} is not http://HOST:PORT or https://HOST");
            return Err(SettingError::bad(CONSOLE_ORIGINS, why));
        }
    };
    Ok(text.strip_suffix(default_port).unwrap_or(&text).to_owned())
}
