//! The security settings in typed form, for each listener that this node serves or calls.
//!
//! Invariant: a password is held as a [`Secret`], and no message here quotes one.

mod client;
mod gaps;
mod jaas;
mod limits;
mod sasl;
mod scope;
mod table;
#[cfg(test)]
mod tests;
mod tls;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Context, ensure};

use super::cluster::ClusterConfig;
use super::listeners::{Listeners, Protocol};
use super::setting::Values;
pub(crate) use client::ClientProperties;
pub(crate) use limits::{Limits, ListenerLimits};
pub(crate) use sasl::{Login, Mechanism, OauthConfig, SaslConfig};
use scope::Scope;
pub(super) use scope::scoped;
pub(super) use table::SECURITY;
pub(crate) use tls::{ClientAuth, KeySource, StoreFile, StoreType, TlsConfig, TrustSource};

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
    pub(crate) initial_users: BTreeMap<String, Secret>,
    pub(crate) has_authorizer: bool,
    pub(crate) super_users: BTreeSet<String>,
    pub(crate) allows_unlisted: bool,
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
    pub(crate) serves: bool,
    /// Whether it may call other nodes there.
    pub(crate) calls: bool,
    /// Whether it is sure to.
    has_peers: bool,
    is_for_controllers: bool,
}

impl ListenerSecurity {
    /// Whether every caller must prove who it is.
    pub(crate) fn authenticates(&self) -> bool {
        self.sasl.is_some()
            || self.tls.as_ref().is_some_and(|tls| tls.client_auth == ClientAuth::Required)
    }

    fn new(scope: Scope<'_>, protocol: Protocol, usage: Usage) -> anyhow::Result<Self> {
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
    ) -> anyhow::Result<Self> {
        scope::check_names(values, listeners)?;
        let has_peers = !cluster.is_controller || cluster.bootstrap_controllers.len() > 1;
        let own_controller = listeners.controller.as_ref().filter(|_| cluster.is_controller);
        let may_have_peers = has_peers || own_controller.is_some();
        let mut used = Vec::new();
        for listener in &listeners.clients {
            let calls = may_have_peers && listener.name == cluster.inter_broker_listener;
            let usage = Usage { serves: true, calls, has_peers, is_for_controllers: false };
            used.push((listener.name.clone(), listener.protocol, usage));
        }
        let first_named = values.get("controller.listener.names").list().next();
        let controller_listener = (own_controller.map(|listener| listener.name.clone()))
            .or(first_named.filter(|_| may_have_peers).map(str::to_ascii_uppercase));
        if let Some(name) = &controller_listener {
            let serves = own_controller.is_some();
            let usage = Usage { serves, calls: true, has_peers, is_for_controllers: true };
            used.push((name.clone(), listeners.controller_protocol(values, name)?, usage));
        }

        let mut secured = BTreeMap::new();
        for (name, protocol, usage) in used {
            let scope = Scope::new(values, &name);
            let security = ListenerSecurity::new(scope, protocol, usage)
                .map_err(|why| anyhow::anyhow!("bad settings for listener {name}: {why:#}"))?;
            let asks_for_certificates = values.get("ssl.client.auth").0 != "none";
            if protocol.has_tls
                && protocol.has_sasl
                && asks_for_certificates
                && scope.own("ssl.client.auth").is_none()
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
            has_authorizer: values.get("authorizer.class.name").text().is_some(),
            super_users: super_users(values)?,
            allows_unlisted: values.get("allow.everyone.if.no.acl.found").flag(),
            limits: Limits::new(values)?,
        };
        gaps::check(&config, values, warnings)?;
        Ok(config)
    }
}

fn initial_users(values: &Values) -> anyhow::Result<BTreeMap<String, Secret>> {
    let parse = |item: &str| {
        let (name, password) = item
            .split_once(':')
            .filter(|(name, password)| !name.is_empty() && !password.is_empty())
            .context("bad setting sasl.scram.initial.users: expected a list of NAME:PASSWORD")?;
        Ok((name.to_owned(), Secret::new(password)))
    };
    values.get("sasl.scram.initial.users").list().map(parse).collect()
}

fn super_users(values: &Values) -> anyhow::Result<BTreeSet<String>> {
    let names = values.get("super.users").0.split(';').map(str::trim);
    let check = |name: &str| {
        ensure!(
            name.contains(':') && !name.contains(",User:"),
            "bad setting super.users: expected User:NAME, separated by semicolons, not {name:?}"
        );
        Ok(name.to_owned())
    };
    names.filter(|name| !name.is_empty()).map(check).collect()
}
