//! The security settings in typed form, for each listener that this node serves or calls.
//!
//! Invariant: a password is held as a [`Secret`], and no message here quotes one.

mod client;
mod delegation;
mod dynamic;
mod gaps;
mod jaas;
mod kerberos;
mod limits;
mod sasl;
mod scope;
pub(super) mod table;
#[cfg(test)]
mod tests;
mod tls;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::cluster::ClusterConfig;
use super::error::SettingError;
use super::listeners::{Listeners, Protocol};
use super::table::CONTROLLER_LISTENER_NAMES;
use super::values::Values;
pub(crate) use client::{ClientProperties, INLINE_TOKEN, names_a_file};
pub(crate) use delegation::DelegationConfig;
pub(super) use dynamic::{check_stores, setting_named};
pub(crate) use dynamic::{is_listener_security, is_secret};
#[cfg(test)]
pub(crate) use kerberos::Keytab;
pub(crate) use kerberos::{AcceptorConfig, InitiatorConfig, KerberosSource};
pub(crate) use limits::{Limits, ListenerLimits};
pub(crate) use sasl::{Login, LoginConfig, Mechanism, OauthConfig, SaslConfig};
use scope::Scope;
pub(super) use scope::scoped;
use table::*;
pub(crate) use tls::{ClientAuth, KeySource, StoreFile, StoreType, TlsConfig, TrustSource};

/// A password, key or token, which `Debug` does not show.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Secret(String);

impl Secret {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub(crate) fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[hidden]")
    }
}

#[derive(Debug)]
pub(crate) struct SecurityConfig {
    pub(crate) listeners: BTreeMap<String, ListenerSecurity>,
    /// The name of the listener on which controllers are called.
    pub(crate) controller_listener: Option<String>,
    /// `sasl.scram.initial.users`
    pub(crate) initial_users: BTreeMap<String, Secret>,
    pub(crate) has_authorizer: bool,
    pub(crate) super_users: BTreeSet<String>,
    /// `allow.everyone.if.no.acl.found`
    pub(crate) allow_everyone_if_no_acl: bool,
    pub(crate) delegation: DelegationConfig,
    pub(crate) limits: Limits,
}

#[derive(Debug)]
pub(crate) struct ListenerSecurity {
    pub(crate) usage: Usage,
    pub(crate) tls: Option<TlsConfig>,
    pub(crate) sasl: Option<SaslConfig>,
    pub(crate) limits: ListenerLimits,
}

/// What this node does with a listener.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    /// Whether this node accepts connections on the listener.
    pub(crate) serves: bool,
    /// Whether this node may connect to the same listener of other nodes.
    pub(crate) calls: bool,
    /// Whether the settings name other nodes, so that this node needs credentials to call them.
    has_peers: bool,
    is_for_controllers: bool,
}

impl ListenerSecurity {
    /// Whether every client must authenticate.
    pub(crate) fn authenticates(&self) -> bool {
        self.sasl.is_some()
            || self.tls.as_ref().is_some_and(|tls| tls.client_auth == ClientAuth::Required)
    }

    fn new(scope: Scope<'_>, protocol: Protocol, usage: Usage) -> Result<Self, SettingError> {
        let tls = protocol.has_tls.then(|| TlsConfig::new(scope, protocol.has_sasl, usage));
        let sasl = protocol.has_sasl.then(|| SaslConfig::new(scope, usage));
        Ok(Self {
            usage,
            tls: tls.transpose()?,
            sasl: sasl.transpose()?,
            limits: ListenerLimits::of_listener(scope),
        })
    }
}

impl SecurityConfig {
    pub(super) fn new(
        values: &Values,
        listeners: &Listeners,
        cluster: &ClusterConfig,
        warnings: &mut Vec<String>,
    ) -> Result<Self, SettingError> {
        scope::check_names(values, listeners)?;
        let has_peers = !cluster.is_controller || cluster.bootstrap_controllers.len() > 1;
        let own_controller =
            if cluster.is_controller { listeners.controller.as_ref() } else { None };
        // Other nodes can join any controller that has a controller listener.
        let may_have_peers = has_peers || own_controller.is_some();
        let mut used = Vec::new();
        for listener in &listeners.clients {
            let calls = may_have_peers && listener.name == cluster.inter_broker_listener;
            let usage = Usage { serves: true, calls, has_peers, is_for_controllers: false };
            used.push((listener.name.clone(), listener.protocol, usage));
        }
        let controller_listener = match own_controller {
            Some(listener) => Some(listener.name.clone()),
            None if has_peers => {
                values.get(CONTROLLER_LISTENER_NAMES).first().map(|name| name.to_ascii_uppercase())
            }
            None => None,
        };
        if let Some(name) = &controller_listener {
            let serves = own_controller.is_some();
            let usage = Usage { serves, calls: true, has_peers, is_for_controllers: true };
            used.push((name.clone(), listeners.controller_protocol(values, name)?, usage));
        }

        let mut secured = BTreeMap::new();
        for (name, protocol, usage) in used {
            let scope = Scope::new(values, &name);
            let security = ListenerSecurity::new(scope, protocol, usage)
                .map_err(|why| why.after(format!("bad settings for listener {name}: ")))?;
            let asks_for_certificates = values.get(SSL_CLIENT_AUTH) != "none";
            if protocol.has_tls
                && protocol.has_sasl
                && asks_for_certificates
                && scope.own(SSL_CLIENT_AUTH).is_none()
            {
                warnings.push(format!(
                    "ssl.client.auth does not apply to the SASL_SSL listener {name}; to ask for \
                     certificates there, set listener.name.{}.ssl.client.auth",
                    name.to_ascii_lowercase()
                ));
            }
            secured.insert(name, security);
        }
        let config = Self {
            listeners: secured,
            controller_listener,
            initial_users: initial_users(values)?,
            has_authorizer: values.get(AUTHORIZER_CLASS_NAME).is_some(),
            super_users: super_users(values)?,
            allow_everyone_if_no_acl: values.get(ALLOW_EVERYONE_IF_NO_ACL_FOUND),
            delegation: DelegationConfig::new(values),
            limits: Limits::new(values)?,
        };
        gaps::check(&config, values, warnings)?;
        Ok(config)
    }
}

fn initial_users(values: &Values) -> Result<BTreeMap<String, Secret>, SettingError> {
    let mut users = BTreeMap::new();
    for item in values.get(SASL_SCRAM_INITIAL_USERS) {
        let (name, password) = item.split_once(':').unwrap_or_default();
        if name.is_empty() || password.is_empty() {
            return Err(SettingError::bad(
                SASL_SCRAM_INITIAL_USERS,
                "expected a list of NAME:PASSWORD",
            ));
        }
        users.insert(name.to_owned(), Secret::new(password));
    }
    Ok(users)
}

fn super_users(values: &Values) -> Result<BTreeSet<String>, SettingError> {
    let mut principals = BTreeSet::new();
    for name in values.get(SUPER_USERS).split(';').map(str::trim).filter(|name| !name.is_empty()) {
        // Kafka takes a list with commas for one odd name. That matters only with an authorizer.
        let has_commas = name.contains(",User:") && values.get(AUTHORIZER_CLASS_NAME).is_some();
        if !name.contains(':') || has_commas {
            let why = format!("expected User:NAME, separated by semicolons, not {name:?}");
            return Err(SettingError::bad(SUPER_USERS, why));
        }
        principals.insert(name.to_owned());
    }
    Ok(principals)
}
