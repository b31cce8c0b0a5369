//! Which of the Kafka listeners lend the HTTP listeners their users and their certificate.

use super::cluster::ClusterConfig;
use super::error::SettingError;
use super::listeners::ListenerConfig;
use super::security::{ClientAuth, SecurityConfig};
use super::table::*;
use super::values::Values;

#[derive(Debug)]
pub(crate) struct HttpSecurity {
    /// The listeners whose users can log in. If there is any, callers must log in.
    pub(crate) login_listeners: Vec<String>,
    /// The listener whose TLS settings apply.
    pub(crate) tls_listener: Option<String>,
    /// `http.cleartext.login.enable`
    pub(crate) allows_cleartext_logins: bool,
}

impl HttpSecurity {
    pub(super) fn new(
        values: &Values,
        clients: &[ListenerConfig],
        cluster: &ClusterConfig,
        security: &SecurityConfig,
    ) -> Result<Self, SettingError> {
        let of = |name: &String| &security.listeners[name];
        let mut served = Vec::from_iter(clients.iter().map(|listener| listener.name.clone()));
        if served.is_empty() {
            served.extend(security.controller_listener.clone());
        }
        let mut login_listeners = Vec::new();
        // One file may serve all nodes, and a controller has none of the brokers' listeners.
        for name in values.get(HTTP_LOGIN_LISTENER_NAMES).iter().filter(|_| cluster.is_broker) {
            let name = name.to_ascii_uppercase();
            if !served.contains(&name) || !of(&name).authenticates() {
                let why = format!("{name} is not a listener for clients that requires a login");
                return Err(SettingError::bad(HTTP_LOGIN_LISTENER_NAMES, why));
            }
            login_listeners.push(name);
        }
        if login_listeners.is_empty() {
            login_listeners.extend(served.iter().filter(|it| of(it).authenticates()).cloned());
            // A firewall often guards this one's accounts, and HTTP must not offer a way around it.
            if login_listeners.len() > 1 {
                login_listeners.retain(|name| *name != cluster.inter_broker_listener);
            }
        }

        // Only one truststore can verify clients, so a listener that needs certificates comes first.
        let rank = |name: &String| {
            let tls = of(name).tls.as_ref()?;
            let has_users = login_listeners.contains(name);
            let needs_certificates = has_users && tls.client_auth == ClientAuth::Required;
            Some((!needs_certificates, !has_users, *name == cluster.inter_broker_listener))
        };
        let with_tls = served.iter().filter(|name| rank(name).is_some());
        Ok(Self {
            tls_listener: with_tls.min_by_key(|name| rank(name)).cloned(),
            login_listeners,
            allows_cleartext_logins: values.get(HTTP_CLEARTEXT_LOGIN_ENABLE),
        })
    }
}
