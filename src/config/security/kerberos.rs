//! The settings of GSSAPI: the options of Java's `Krb5LoginModule`, and `sasl.kerberos.*`.

use std::path::PathBuf;
use std::time::Duration;

use super::Scope;
use super::jaas::Jaas;
use super::table::*;
use crate::config::error::{SettingError, setting_error};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Keytab {
    pub(crate) path: PathBuf,
    /// Its realm may be left out.
    pub(crate) principal: String,
}

/// For a listener that offers GSSAPI.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AcceptorConfig {
    pub(crate) keytab: Keytab,
    /// `sasl.kerberos.principal.to.local.rules`
    pub(crate) rules: Vec<String>,
}

/// For a process that logs in with GSSAPI.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct InitiatorConfig {
    pub(crate) source: KerberosSource,
    /// The first component of the servers' principals.
    pub(crate) service_name: String,
    /// The share of a ticket's lifetime after which it is renewed.
    pub(crate) renewal_factor: f64,
    /// The pause after a renewal has failed.
    pub(crate) relogin_delay: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum KerberosSource {
    Keytab(Keytab),
    /// The tickets that `kinit` has stored: in this place, or in the usual one.
    TicketCache(Option<String>),
}

const KEYTAB_OPTIONS: &str = r#"useKeyTab=true keyTab="PATH" principal="NAME/HOST@REALM""#;

fn is_on(jaas: &Jaas, option: &str) -> bool {
    jaas.get(option).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

fn keytab(jaas: &Jaas) -> Option<Keytab> {
    let path = jaas.get("keyTab").filter(|_| is_on(jaas, "useKeyTab"))?;
    let path = ["file:", "FILE:"].iter().find_map(|it| path.strip_prefix(it)).unwrap_or(path);
    Some(Keytab { path: path.into(), principal: jaas.get("principal")?.to_owned() })
}

/// A node needs a keytab, because it must be able to open tickets, and to renew its own.
fn keytab_of_node(scope: Scope<'_>, jaas: Option<&Jaas>) -> Result<Keytab, SettingError> {
    jaas.and_then(keytab).ok_or_else(|| {
        setting_error!(
            format!("GSSAPI needs a Krb5LoginModule with {KEYTAB_OPTIONS} in "),
            scope.full_name(SASL_JAAS_CONFIG)
        )
    })
}

impl AcceptorConfig {
    pub(super) fn new(scope: Scope<'_>, jaas: Option<Jaas>) -> Result<Self, SettingError> {
        let keytab = keytab_of_node(scope, jaas.as_ref()).map_err(|error| match jaas {
            Some(_) => error,
            // GSSAPI is the default, so its user may have meant another mechanism.
            None => error.and("; any other mechanism needs ").and(SASL_ENABLED_MECHANISMS),
        })?;
        Ok(Self { keytab, rules: scope.get(SASL_KERBEROS_PRINCIPAL_TO_LOCAL_RULES) })
    }
}

impl InitiatorConfig {
    pub(super) fn of_node(scope: Scope<'_>, jaas: &Jaas) -> Result<Self, SettingError> {
        let keytab = keytab_of_node(scope, Some(jaas))?;
        let own_service = keytab.principal.split(['/', '@']).next().map(str::to_owned);
        Self::new(scope, jaas, KerberosSource::Keytab(keytab), own_service)
    }

    pub(super) fn of_client(scope: Scope<'_>, jaas: &Jaas) -> Result<Self, SettingError> {
        let source = match keytab(jaas) {
            Some(keytab) => KerberosSource::Keytab(keytab),
            None if is_on(jaas, "useTicketCache") => {
                KerberosSource::TicketCache(jaas.get("ticketCache").map(str::to_owned))
            }
            None => {
                return Err(setting_error!(
                    format!("GSSAPI needs useTicketCache=true, or {KEYTAB_OPTIONS}, in "),
                    SASL_JAAS_CONFIG
                ));
            }
        };
        Self::new(scope, jaas, source, None)
    }

    fn new(
        scope: Scope<'_>,
        jaas: &Jaas,
        source: KerberosSource,
        default_service: Option<String>,
    ) -> Result<Self, SettingError> {
        let key = SASL_KERBEROS_SERVICE_NAME;
        let service_name = match (scope.get(key), jaas.get("serviceName")) {
            (Some(set), Some(option)) if set != option => {
                return Err(setting_error!(key, " differs from the JAAS option serviceName"));
            }
            (set, option) => set.or(option.map(str::to_owned)).or(default_service),
        };
        Ok(Self {
            source,
            service_name: service_name
                .ok_or_else(|| setting_error!("GSSAPI needs ", key, ", which is usually kafka"))?,
            renewal_factor: scope.get(SASL_KERBEROS_TICKET_RENEW_WINDOW_FACTOR),
            relogin_delay: scope.get(SASL_KERBEROS_MIN_TIME_BEFORE_RELOGIN),
        })
    }
}
