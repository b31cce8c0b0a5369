//! Finds settings that look like a lock and are none.

use anyhow::ensure;

use super::{ListenerSecurity, SecurityConfig};
use crate::config::setting::Values;

type Uses = fn(&ListenerSecurity) -> bool;

const PROTOCOLS: [(&str, &str, Uses); 2] =
    [("ssl.", "TLS", |it| it.tls.is_some()), ("sasl.", "SASL", |it| it.sasl.is_some())];

pub(super) fn check(
    config: &SecurityConfig,
    values: &Values,
    warnings: &mut Vec<String>,
) -> anyhow::Result<()> {
    for (prefix, protocol, uses) in PROTOCOLS {
        // A controller creates these users for the brokers' listeners.
        let is_about = |name: &str| name.starts_with(prefix) && !name.ends_with(".initial.users");
        let unused = values.general.keys().find(|name| is_about(name));
        if let Some(name) = unused.filter(|_| !config.listeners.values().any(uses)) {
            warnings.push(format!(
                "{name} has no effect, because no listener of this node uses {protocol}"
            ));
        }
        for (scope, name) in values.scoped.keys().filter(|(_, name)| is_about(name)) {
            let listener = scope.split('.').next().unwrap_or_default().to_ascii_uppercase();
            if !config.listeners.get(&listener).is_some_and(uses) {
                warnings.push(format!(
                    "listener.name.{scope}.{name} has no effect, because this node has no \
                     listener {listener} that uses {protocol}"
                ));
            }
        }
    }
    let about_acls = "allow.everyone.if.no.acl.found";
    if !config.has_authorizer && values.general.contains_key(about_acls) {
        warnings.push(format!("{about_acls} has no effect without authorizer.class.name"));
    }
    check_controller(config, warnings)
}

/// Where Kafka would start with these settings, so does klamm.
fn check_controller(config: &SecurityConfig, warnings: &mut Vec<String>) -> anyhow::Result<()> {
    let Some(name) = &config.controller_listener else { return Ok(()) };
    let listener = &config.listeners[name];
    let is_open = listener.usage.serves && !listener.authenticates();
    if is_open && config.has_authorizer && !config.super_users.contains("User:ANONYMOUS") {
        let gap = format!(
            "listener {name} asks for no login, so whoever reaches it can get around every ACL; \
             secure it, or accept that by adding User:ANONYMOUS to super.users"
        );
        ensure!(config.allows_unlisted, gap);
        warnings.push(gap);
    }
    Ok(())
}
