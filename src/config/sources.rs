//! Gathers settings from a properties file, the environment and flags. A later source wins.

mod properties;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};

use super::foreign::{Foreign, classify, misspelling};
use super::security::scoped;
use super::setting::{Effect, Kind, Setting};
use super::table::{LOG_DIR, LOG_DIRS, NODE_ID};
use super::values::Values;
use properties::Entry;
use variables::{BITNAMI_PREFIX, KAFKA_PREFIXES, OWN_PREFIX};

const UNDERSCORE_ADVICE: &str =
    "; in a variable, write __ for a _ in a listener's name, and ___ for a - in a mechanism's";

/// The settings as the user wrote them, not yet checked.
#[derive(Default)]
pub(crate) struct Sources {
    given: BTreeMap<String, Given>,
    /// Reasons not to start. They are collected, so that the user can fix them all at once.
    refusals: Vec<String>,
    warnings: Vec<String>,
}

struct Given {
    value: String,
    origin: Origin,
}

/// Where a setting was given. Messages show it, so that the user can find the setting.
#[derive(Clone)]
pub(super) enum Origin {
    File {
        file: String,
        line: usize,
    },
    Variable(String),
    /// The flag `--override`.
    Override,
    /// Another flag, or a default that a command supplies. The caller names it.
    Other(String),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File { file, line } => write!(f, "{file} line {line}"),
            Self::Variable(variable) => write!(f, "${variable}"),
            Self::Override => f.write_str("--override"),
            Self::Other(name) => f.write_str(name),
        }
    }
}

/// What to log about settings that did not stop the start.
#[derive(Debug, Default)]
pub(crate) struct Remarks {
    /// The names of Kafka settings that were given and have no effect in klamm.
    pub(crate) without_effect: Vec<String>,
    /// A sentence for each name that neither klamm nor Kafka has.
    pub(crate) unknown: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

impl Sources {
    pub(crate) fn add_file(&mut self, path: &Path) -> anyhow::Result<()> {
        let bytes =
            std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        self.add_properties(&bytes, &path.display().to_string())
    }

    pub(crate) fn add_properties(&mut self, bytes: &[u8], file: &str) -> anyhow::Result<()> {
        let entries =
            properties::parse(bytes).map_err(|why| anyhow!("cannot parse {file}: {why}"))?;
        for (entry, next) in entries.iter().zip(entries.iter().skip(1)) {
            if is_rest_of(entry, next) {
                self.refusals.push(format!(
                    "bad setting {} ({file} line {}): its value seems to go on in line {}; join \
                     the lines, or end the first with a backslash",
                    entry.name, entry.line, next.line
                ));
            }
        }
        for Entry { name, value, line, .. } in entries {
            self.set(&name, &value, Origin::File { file: file.to_owned(), line });
        }
        Ok(())
    }

    /// Takes the variables of Kafka's container images, and `KLAMM_*`, which take precedence.
    pub(crate) fn add_environment(&mut self, variables: &[(String, String)]) {
        self.add_variables(variables, &KAFKA_PREFIXES);
        self.add_variables(variables, &[OWN_PREFIX]);
        for (variable, value) in variables {
            if let Some(meant) = variables::with_prefix_corrected(variable) {
                self.refusals.push(format!("${variable} sets nothing; write {meant}, or unset it"));
            }
            // A warning is enough. A JAAS file matters only to SASL listeners, and a listener that
            // needs its login modules refuses to start without them.
            if variables::names_jaas_file(variable, value) {
                self.warnings.push(format!(
                    "the JAAS file in ${variable} is not read; give its login modules in \
                     listener.name.NAME.MECHANISM.sasl.jaas.config"
                ));
            }
        }
    }

    /// No prefix in `prefixes` takes precedence, so two variables for one setting must agree.
    fn add_variables(&mut self, variables: &[(String, String)], prefixes: &[&str]) {
        let mut added = BTreeSet::new();
        for (variable, value) in variables {
            let Some(name) = variables::setting_name(variable, value, prefixes) else { continue };
            let value = variables::unquote(value.trim());
            let is_repeated = !added.insert(name.clone());
            if let Some(earlier) = self.given.get(&name)
                && earlier.value != value
            {
                // Compose and Helm turn a variable that nobody defined into an empty one.
                let erases = value.is_empty() && misspelling::is_critical(&name);
                if is_repeated || erases {
                    self.refusals.push(format!(
                        "bad setting {name} (${variable}): it {} the value from {}; remove one of them",
                        if erases { "is empty, and would erase" } else { "contradicts" },
                        earlier.origin
                    ));
                }
            }
            self.set(&name, value, Origin::Variable(variable.clone()));
        }
    }

    pub(crate) fn add_override(&mut self, assignment: &str) -> anyhow::Result<()> {
        self.assign(assignment, Origin::Override)
    }

    /// Adds `NAME=VALUE`. Messages say that it was given in `origin`.
    pub(crate) fn add_assignment(&mut self, assignment: &str, origin: &str) -> anyhow::Result<()> {
        self.assign(assignment, Origin::Other(origin.to_owned()))
    }

    fn assign(&mut self, assignment: &str, origin: Origin) -> anyhow::Result<()> {
        let Some((name, value)) = assignment.split_once('=') else {
            bail!("{origin} takes NAME=VALUE, not {assignment:?}");
        };
        self.set(name, value, origin);
        Ok(())
    }

    fn set(&mut self, name: &str, value: &str, origin: Origin) {
        let name = name.trim();
        // Check for a swallowed line now, because a later value for `name` replaces this one.
        if let Some(swallowed) = misspelling::swallowed_by(name, value) {
            self.refusals.push(format!(
                "bad setting {name:?} ({origin}): {swallowed} is inside its value; put that at the \
                 start of a line, and end the line before without a backslash"
            ));
        }
        self.given.insert(name.to_owned(), Given { value: value.trim().to_owned(), origin });
    }

    /// The unchecked value of a setting. `None` if it is unset or empty.
    pub(super) fn value(&self, name: &str) -> Option<String> {
        let given = self.given.get(name)?;
        (!given.value.is_empty()).then(|| given.value.clone())
    }

    pub(super) fn is_from_bitnamis_variable(&self, name: &str) -> bool {
        let origin = self.given.get(name).map(|given| &given.origin);
        matches!(origin, Some(Origin::Variable(variable)) if variable.starts_with(BITNAMI_PREFIX))
    }

    /// The values by name, unchecked.
    pub(super) fn into_pairs(self) -> BTreeMap<String, String> {
        self.given.into_iter().map(|(name, given)| (name, given.value)).collect()
    }

    pub(super) fn origins(&self) -> BTreeMap<String, Origin> {
        self.given.iter().map(|(name, given)| (name.clone(), given.origin.clone())).collect()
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

    /// Checks each setting by itself against the table.
    pub(super) fn check(mut self) -> anyhow::Result<(Values, Remarks)> {
        if let Some(alias) = self.given.remove("broker.id") {
            let origin = alias.origin.clone();
            let differs =
                self.given.get(NODE_ID.name()).is_some_and(|given| given.value != alias.value);
            ensure!(!differs, "bad setting broker.id ({origin}): it differs from node.id");
            self.given.insert(NODE_ID.name().to_owned(), alias);
        }
        self.check_data_directory()?;
        let mut values = Values::default();
        let mut remarks = Remarks { warnings: self.warnings, ..Remarks::default() };
        ensure!(self.refusals.is_empty(), self.refusals.join(". Also, "));
        for (name, Given { value, origin }) in self.given {
            let (scope, row) = scoped(&name).unzip();
            if let Some(setting) = row.or(Setting::of_broker(&name)) {
                let checked = check_value(setting, &name, &value, &origin)?;
                match scope {
                    Some(scope) => values.scoped.insert((scope, setting.name()), checked),
                    None => values.general.insert(setting.name(), checked),
                };
                if matches!(setting.effect, Effect::Inert(_)) {
                    remarks.without_effect.push(name);
                }
                continue;
            }
            let is_listener_variable =
                matches!(&origin, Origin::Variable(name) if name.contains("_LISTENER_NAME_"));
            // The value stays out of these messages: it may be a password.
            match classify(&name, &value) {
                Foreign::Security => self.refusals.push(format!(
                    "cannot honour the security setting {name:?} ({origin}): klamm does not have it; `klamm settings` lists those that it has{}",
                    if is_listener_variable { UNDERSCORE_ADVICE } else { "" }
                )),
                Foreign::Replaced { advice } => {
                    self.refusals.push(format!("cannot honour {name:?} ({origin}): {advice}"));
                }
                Foreign::Misspelt { meant } => self.refusals.push(format!(
                    "unknown setting {name:?} ({origin}) is not safe to ignore; write {meant}, or remove it"
                )),
                Foreign::WithoutMeaning => remarks.without_effect.push(name),
                Foreign::Unknown { nearest } => remarks.unknown.push(format!(
                    "unknown setting {name:?} ({origin}) is ignored; did you mean {nearest}?"
                )),
            }
        }
        ensure!(self.refusals.is_empty(), self.refusals.join(". Also, "));
        Ok((values, remarks))
    }
}

/// Returns the canonical form of `value`.
fn check_value(
    setting: &Setting,
    name: &str,
    value: &str,
    origin: &Origin,
) -> anyhow::Result<String> {
    // The bytes of a variable that are not UTF-8 arrive as replacement characters.
    let is_undecodable =
        matches!(origin, Origin::Variable(_)) && value.contains(char::REPLACEMENT_CHARACTER);
    let checked = if is_undecodable {
        Err("it is not valid UTF-8".to_owned())
    } else if value.contains("${") {
        Err("klamm has no config providers to fill in ${...}".to_owned())
    } else {
        setting.check(value)
    };
    checked.map_err(|why| match setting.kind {
        Kind::Password => anyhow!("bad setting {name} ({origin}): {why}"),
        _ => anyhow!("bad setting {name}={value:?} ({origin}): {why}"),
    })
}

/// Whether `next` is not a setting, but the rest of the value of `entry`, cut off by a line break.
fn is_rest_of(entry: &Entry, next: &Entry) -> bool {
    let Entry { name, value, .. } = next;
    if name.starts_with(',') {
        return true;
    }
    // These begin comments and sections in other file formats.
    if name.starts_with([';', '[']) || name.starts_with("//") {
        return false;
    }
    let is_known = scoped(name).is_some()
        || Setting::of_broker(name).is_some()
        || misspelling::is_critical(name)
        || matches!(classify(name, value), Foreign::WithoutMeaning);
    misspelling::is_unfinished(&entry.name, &entry.value) && !next.has_equals_sign && !is_known
}
