//! Gathers settings from a properties file, the environment and flags. A later source wins.
//!
//! Once all are in, `providers` fills in placeholders, `images` adds what the launch scripts of
//! Kafka's container images would, and `check` holds each setting against the table.

mod check;
mod files;
mod images;
mod jaas_file;
mod jvm;
mod properties;
mod providers;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use anyhow::{anyhow, bail};

use super::foreign::{Foreign, classify, misspelling};
use super::listeners::{self, ListenerUse};
use super::security::scoped;
use super::setting::Setting;
use super::table::{
    CONTROLLER_LISTENER_NAMES, INTER_BROKER_LISTENER_NAME, LISTENER_SECURITY_PROTOCOL_MAP,
    LISTENERS,
};
use super::values::Values;
use files::Files;
pub(crate) use jvm::system_property;
use properties::Entry;
use variables::{KAFKA_PREFIXES, OWN_PREFIX};

/// The settings as the user wrote them, not yet checked.
#[derive(Default)]
pub(crate) struct Sources {
    given: BTreeMap<String, Given>,
    environment: BTreeMap<String, String>,
    files: Files,
    /// Bitnami's image turns no variable into a setting if a `server.properties` is mounted.
    has_bitnamis_mounted_file: bool,
    /// Reasons not to start. They are collected, so that the user can fix them all at once.
    refusals: Vec<String>,
    warnings: Vec<String>,
}

struct Given {
    value: String,
    origin: Origin,
    /// Why the value cannot be used. That stops the start only if klamm has the setting.
    fault: Option<String>,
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
    /// Sources that see only these files.
    #[cfg(test)]
    pub(crate) fn with_files(files: &[(&str, &[u8])]) -> Self {
        let files = files.iter().map(|&(path, content)| (path.into(), content.to_vec()));
        Self { files: Files::InMemory(files.collect()), ..Self::default() }
    }

    pub(crate) fn add_file(&mut self, path: &Path) -> anyhow::Result<()> {
        let bytes = self.files.read(path)?;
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
        self.environment = variables.iter().cloned().collect();
        if let Err(error) = self.resolve_bitnamis_variables().and_then(|()| self.add_mounted_file())
        {
            self.refusals.push(format!("{error:#}"));
        }
        if !self.has_bitnamis_mounted_file {
            self.add_variables(&KAFKA_PREFIXES);
        }
        self.add_variables(&[OWN_PREFIX]);
        for (variable, _) in variables {
            if let Some(meant) = variables::with_prefix_corrected(variable) {
                self.refusals.push(format!("${variable} sets nothing; write {meant}, or unset it"));
            }
        }
        self.warn_of_javas_security_properties();
    }

    /// No prefix in `prefixes` takes precedence, so two variables for one setting must agree.
    fn add_variables(&mut self, prefixes: &[&str]) {
        let mut added = BTreeSet::new();
        for (variable, value) in &self.environment.clone() {
            let Some(name) = variables::setting_name(variable, value, prefixes) else { continue };
            let value = variables::unquote(value.trim());
            let read = if variables::is_undecodable(value) {
                Err(anyhow!("it is not valid UTF-8"))
            } else if variable.starts_with(OWN_PREFIX) {
                Ok(value.to_owned())
            } else {
                images::as_java_reads(value)
            };
            let value = read.as_deref().unwrap_or(value);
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
            let given = self.set(&name, value, Origin::Variable(variable.clone()));
            given.fault = read.err().map(|why| why.to_string());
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

    fn set(&mut self, name: &str, value: &str, origin: Origin) -> &mut Given {
        let name = name.trim();
        // Check for a swallowed line now, because a later value for `name` replaces this one.
        if let Some(swallowed) = misspelling::swallowed_by(name, value) {
            self.refusals.push(format!(
                "bad setting {name:?} ({origin}): {swallowed} is inside its value; put that at the \
                 start of a line, and end the line before without a backslash"
            ));
        }
        let given = Given { value: value.trim().to_owned(), origin, fault: None };
        self.given.entry(name.to_owned()).insert_entry(given).into_mut()
    }

    /// Sets a value that follows from others, unless the setting has one.
    fn imply(&mut self, name: &str, value: &str, origin: Origin) {
        if !value.is_empty() && self.value(name).is_none() {
            let given = Given { value: value.trim().to_owned(), origin, fault: None };
            self.given.insert(name.to_owned(), given);
        }
    }

    /// Fills in placeholders, and adds the settings that follow from the others.
    pub(super) fn complete(&mut self) -> anyhow::Result<()> {
        anyhow::ensure!(self.refusals.is_empty(), self.refusals.join(". Also, "));
        self.fill_in_placeholders();
        self.apply_launch_scripts()
    }

    /// The value of an environment variable. `None` if it is unset or empty.
    fn variable(&self, name: &str) -> Option<&str> {
        let value = variables::unquote(self.environment.get(name)?.trim());
        (!value.is_empty()).then_some(value)
    }

    /// The listeners that the node serves or calls, as far as the unchecked settings tell.
    fn listeners(&self) -> Vec<ListenerUse> {
        let mut values = Values::default();
        for key in [LISTENERS, LISTENER_SECURITY_PROTOCOL_MAP, CONTROLLER_LISTENER_NAMES] {
            values.general.extend(self.value(key.name()).map(|value| (key.name(), value)));
        }
        // The mistakes in these settings are reported later.
        listeners::in_use(&values).unwrap_or_default()
    }

    fn named_inter_broker_listener(&self) -> Option<String> {
        let named = self.value(INTER_BROKER_LISTENER_NAME.name());
        named.or(self.value("security.inter.broker.protocol"))
    }

    /// The unchecked value of a setting. `None` if it is unset or empty.
    pub(super) fn value(&self, name: &str) -> Option<String> {
        let given = self.given.get(name)?;
        (!given.value.is_empty()).then(|| given.value.clone())
    }

    /// The values by name, unchecked.
    pub(crate) fn into_pairs(self) -> BTreeMap<String, String> {
        self.given.into_iter().map(|(name, given)| (name, given.value)).collect()
    }

    pub(super) fn origins(&self) -> BTreeMap<String, Origin> {
        self.given.iter().map(|(name, given)| (name.clone(), given.origin.clone())).collect()
    }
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
