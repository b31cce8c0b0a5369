//! Checks each setting by itself against the table, and decides about the names that it lacks.

use anyhow::ensure;

use super::{Given, Origin, Remarks, Sources};
use crate::config::foreign::{Foreign, classify, is_java_plug_in, without_listener};
use crate::config::listeners::ListenerUse;
use crate::config::security::scoped;
use crate::config::setting::{Effect, Kind, Setting};
use crate::config::table::{LOG_DIR, LOG_DIRS, NODE_ID};
use crate::config::values::Values;

const UNDERSCORE_ADVICE: &str =
    "; in a variable, write __ for a _ in a listener's name, and ___ for a - in a mechanism's";

impl Sources {
    pub(in crate::config) fn check(mut self) -> anyhow::Result<(Values, Remarks)> {
        self.merge_broker_id()?;
        self.check_data_directory()?;
        if self.value(LOG_DIR.name()).is_some() {
            // No misspelling then: Bitnami's Helm chart writes it for the JVM's own logs.
            self.given.remove("logs.dir");
        }
        let listeners = self.listeners();
        let between_brokers = self.named_inter_broker_listener().unwrap_or("PLAINTEXT".to_owned());
        let mut values = Values::default();
        let mut remarks = Remarks { warnings: self.warnings, ..Remarks::default() };
        for (name, given) in self.given {
            let is_unused = is_unused(&name, &listeners, &between_brokers);
            let (scope, row) = scoped(&name).unzip();
            let Some(setting) = row.or(Setting::of_broker(&name)) else {
                if is_unused && is_java_plug_in(&name) {
                    remarks.without_effect.push(name);
                } else if let Err(refusal) = check_foreign(name, &given, &mut remarks) {
                    self.refusals.push(refusal);
                }
                continue;
            };
            let checked = match (&given.fault, setting.check(&given.value)) {
                (None, Ok(checked)) => checked,
                (None, Err(_)) if is_unused => {
                    remarks.without_effect.push(name);
                    continue;
                }
                (Some(why), _) => return Err(bad_value(setting, &name, &given, why)),
                (None, Err(why)) => return Err(bad_value(setting, &name, &given, &why)),
            };
            match scope {
                Some(scope) => values.scoped.insert((scope, setting.name()), checked),
                None => values.general.insert(setting.name(), checked),
            };
            if matches!(setting.effect, Effect::Inert(_)) {
                remarks.without_effect.push(name);
            }
        }
        ensure!(self.refusals.is_empty(), self.refusals.join(". Also, "));
        Ok((values, remarks))
    }

    /// `broker.id` is another name for `node.id`. Its default in Kafka is -1.
    fn merge_broker_id(&mut self) -> anyhow::Result<()> {
        let Some(alias) = self.given.remove("broker.id").filter(|alias| alias.value != "-1") else {
            return Ok(());
        };
        let differs = self.given.get(NODE_ID.name()).is_some_and(|it| it.value != alias.value);
        ensure!(!differs, "bad setting broker.id ({}): it differs from node.id", alias.origin);
        self.given.insert(NODE_ID.name().to_owned(), alias);
        Ok(())
    }

    /// `log.dirs` takes precedence over `log.dir`. But a user who sets `log.dir` in a variable or a
    /// flag expects it to replace a `log.dirs` in the file, such as that of a container image.
    /// Starting would put the data in the wrong place.
    fn check_data_directory(&self) -> anyhow::Result<()> {
        let (Some(one), Some(list)) =
            (self.given.get(LOG_DIR.name()), self.given.get(LOG_DIRS.name()))
        else {
            return Ok(());
        };
        let beats_file =
            |given: &Given| matches!(given.origin, Origin::Variable(_) | Origin::Override);
        let is_lost = !one.value.is_empty() && !list.value.is_empty() && one.value != list.value;
        ensure!(
            !(is_lost && beats_file(one) && !beats_file(list)),
            "bad setting log.dir ({}): log.dirs ({}) would beat it; set log.dirs instead",
            one.origin,
            list.origin
        );
        Ok(())
    }
}

/// Whether this is a setting of TLS or SASL, and no listener that it could apply to uses that.
fn is_unused(name: &str, listeners: &[ListenerUse], between_brokers: &str) -> bool {
    let mut with_sasl = listeners.iter().filter(|it| it.protocol.has_sasl);
    match without_listener(name) {
        "sasl.mechanism.controller.protocol" => !with_sasl.any(|it| it.is_for_controllers),
        "sasl.mechanism.inter.broker.protocol"
            if listeners.iter().any(|it| it.name.eq_ignore_ascii_case(between_brokers)) =>
        {
            !with_sasl.any(|it| it.name.eq_ignore_ascii_case(between_brokers))
        }
        name if name.starts_with("ssl.") => !listeners.iter().any(|it| it.protocol.has_tls),
        name => name.starts_with("sasl.") && with_sasl.next().is_none(),
    }
}

fn bad_value(setting: &Setting, name: &str, given: &Given, why: &str) -> anyhow::Error {
    let Given { value, origin, .. } = given;
    match setting.kind {
        Kind::Password => anyhow::anyhow!("bad setting {name} ({origin}): {why}"),
        _ => anyhow::anyhow!("bad setting {name}={value:?} ({origin}): {why}"),
    }
}

/// Notes a name that is not in the table, or returns why it stops the start. The value stays out of
/// these messages: it may be a password.
fn check_foreign(name: String, given: &Given, remarks: &mut Remarks) -> Result<(), String> {
    let origin = &given.origin;
    let is_listener_variable =
        matches!(origin, Origin::Variable(name) if name.contains("_LISTENER_NAME_"));
    match classify(&name, &given.value) {
        Foreign::Security => Err(format!(
            "cannot honour the security setting {name:?} ({origin}): klamm does not have it; \
             remove it, or write one that `klamm settings` lists{}",
            if is_listener_variable { UNDERSCORE_ADVICE } else { "" }
        )),
        Foreign::Replaced { advice } => Err(format!("cannot honour {name:?} ({origin}): {advice}")),
        Foreign::Misspelt { meant } => Err(format!(
            "unknown setting {name:?} ({origin}) is not safe to ignore; write {meant}, or remove it"
        )),
        Foreign::WithoutMeaning => {
            remarks.without_effect.push(name);
            Ok(())
        }
        Foreign::Unknown { nearest } => {
            let guess = nearest.map(|it| format!("; did you mean {it}?")).unwrap_or_default();
            remarks.unknown.push(format!("unknown setting {name:?} ({origin}) is ignored{guess}"));
            Ok(())
        }
    }
}
