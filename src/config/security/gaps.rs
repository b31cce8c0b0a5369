//! Finds security settings that have no effect, so that nobody wrongly believes a node is secured.

use super::table::{ALLOW_EVERYONE_IF_NO_ACL_FOUND, SUPER_USERS};
use super::{ListenerSecurity, SecurityConfig};
use crate::config::error::{SettingError, setting_error};
use crate::config::values::Values;

type Uses = fn(&ListenerSecurity) -> bool;

/// For each protocol: the prefix of its settings, its name, and whether a listener uses it.
const PROTOCOLS: [(&str, &str, Uses); 2] =
    [("ssl.", "TLS", |it| it.tls.is_some()), ("sasl.", "SASL", |it| it.sasl.is_some())];

pub(super) fn check(
    config: &SecurityConfig,
    values: &Values,
    warnings: &mut Vec<String>,
) -> Result<(), SettingError> {
    for (prefix, protocol, uses) in PROTOCOLS {
        // `sasl.scram.initial.users` has an effect even on a controller without SASL, which creates
        // the users for the brokers' listeners.
        let is_about = |name: &str| name.starts_with(prefix) && !name.ends_with(".initial.users");
        if !config.listeners.values().any(uses)
            && let Some(name) = values.general.keys().find(|name| is_about(name))
        {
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
    if !config.has_authorizer && values.is_given(ALLOW_EVERYONE_IF_NO_ACL_FOUND) {
        warnings.push(format!(
            "{ALLOW_EVERYONE_IF_NO_ACL_FOUND} has no effect without authorizer.class.name"
        ));
    }
    check_controller(config, warnings)
}

/// A controller listener without authentication lets anyone bypass the ACLs. That stops the start,
/// unless `allow.everyone.if.no.acl.found` is set: Kafka starts in that case, so klamm only warns.
fn check_controller(
    config: &SecurityConfig,
    warnings: &mut Vec<String>,
) -> Result<(), SettingError> {
    let Some(name) = &config.controller_listener else { return Ok(()) };
    let listener = &config.listeners[name];
    let is_open = listener.usage.serves && !listener.authenticates();
    if is_open && config.has_authorizer && !config.super_users.contains("User:ANONYMOUS") {
        let gap = setting_error!(
            format!("listener {name} asks for no login, "),
            "so whoever reaches it can get around every ACL; secure it, or accept that by adding \
             User:ANONYMOUS to ",
            SUPER_USERS,
        );
        if !config.allow_everyone_if_no_acl {
            return Err(gap);
        }
        warnings.push(gap.to_string());
    }
    Ok(())
}
