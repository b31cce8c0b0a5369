//! Gathers settings from a properties file, the environment and flags. A later one wins.

mod properties;
mod variables;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};

use super::foreign::{Foreign, classify, misspelling};
use super::security::scoped;
use super::setting::{Effect, Kind, Setting, Values};
use properties::Entry;
use variables::{BITNAMI_PREFIX, KAFKA_PREFIXES, OWN_PREFIX};

const OVERRIDE: &str = "--override";
const UNDERSCORES: &str =
    "; in a variable, write __ for a _ in a listener's name, and ___ for a - in a mechanism's";

#[derive(Default)]
pub(crate) struct Sources {
    given: BTreeMap<String, Given>,
    /// Reasons to stop the start, which are told all at once.
    refusals: Vec<String>,
    warnings: Vec<String>,
}

struct Given {
    value: String,
    /// Where the user can find it.
    origin: String,
}

/// What the user should hear about settings that did not stop the start.
#[derive(Debug, Default)]
pub(crate) struct Remarks {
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
            self.set(&name, &value, format!("{file} line {line}"));
        }
        Ok(())
    }

    /// Takes the variables of Kafka's container images, and `KLAMM_*`, which beat those.
    pub(crate) fn add_environment(&mut self, variables: &[(String, String)]) {
        self.add_variables(variables, &KAFKA_PREFIXES);
        self.add_variables(variables, &[OWN_PREFIX]);
        for (variable, value) in variables {
            if let Some(meant) = variables::with_prefix_corrected(variable) {
                self.refusals.push(format!("${variable} sets nothing; write {meant}, or unset it"));
            }
            // Kafka too reads the file only for SASL listeners, and those fail to start without it.
            if variables::names_jaas_file(variable, value) {
                self.warnings.push(format!(
                    "the JAAS file in ${variable} is not read; give its login modules in \
                     listener.name.NAME.MECHANISM.sasl.jaas.config"
                ));
            }
        }
    }

    /// None of `prefixes` beats another.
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
            self.set(&name, value, format!("${variable}"));
        }
    }

    pub(crate) fn add_override(&mut self, assignment: &str) -> anyhow::Result<()> {
        self.add_assignment(assignment, OVERRIDE)
    }

    pub(crate) fn add_assignment(&mut self, assignment: &str, origin: &str) -> anyhow::Result<()> {
        let Some((name, value)) = assignment.split_once('=') else {
            bail!("{origin} takes NAME=VALUE, not {assignment:?}");
        };
        self.set(name, value, origin.to_owned());
        Ok(())
    }

    fn set(&mut self, name: &str, value: &str, origin: String) {
        let name = name.trim();
        // This is checked here, since a later value for `name` would hide it.
        if let Some(swallowed) = misspelling::swallowed_by(name, value) {
            self.refusals.push(format!(
                "bad setting {name:?} ({origin}): {swallowed} is inside its value; put that at the \
                 start of a line, and end the line before without a backslash"
            ));
        }
        self.given.insert(name.to_owned(), Given { value: value.trim().to_owned(), origin });
    }

    /// A value that is not empty, unchecked.
    pub(super) fn value(&self, name: &str) -> Option<String> {
        let given = self.given.get(name)?;
        (!given.value.is_empty()).then(|| given.value.clone())
    }

    pub(super) fn is_from_bitnamis_variable(&self, name: &str) -> bool {
        let variable = self.given.get(name).and_then(|given| given.origin.strip_prefix('$'));
        variable.is_some_and(|variable| variable.starts_with(BITNAMI_PREFIX))
    }

    /// The values by name, unchecked.
    pub(super) fn into_pairs(self) -> BTreeMap<String, String> {
        self.given.into_iter().map(|(name, given)| (name, given.value)).collect()
    }

    pub(super) fn origins(&self) -> Origins {
        Origins(self.given.iter().map(|(name, it)| (name.clone(), it.origin.clone())).collect())
    }

    /// `log.dirs` beats `log.dir`, but a variable is expected to beat the file, such as an image's.
    fn check_data_directory(&self) -> anyhow::Result<()> {
        let (Some(one), Some(list)) = (self.given.get("log.dir"), self.given.get("log.dirs"))
        else {
            return Ok(());
        };
        let beats_file = |given: &Given| given.origin.starts_with('$') || given.origin == OVERRIDE;
        let is_lost = !one.value.is_empty() && !list.value.is_empty() && one.value != list.value;
        ensure!(
            !(is_lost && beats_file(one) && !beats_file(list)),
            "bad setting log.dir ({}): log.dirs ({}) would beat it; set log.dirs instead",
            one.origin,
            list.origin
        );
        Ok(())
    }

    pub(super) fn check(mut self) -> anyhow::Result<(Values, Remarks)> {
        if let Some(alias) = self.given.remove("broker.id") {
            let origin = alias.origin.clone();
            let differs = self.given.get("node.id").is_some_and(|given| given.value != alias.value);
            ensure!(!differs, "bad setting broker.id ({origin}): it differs from node.id");
            self.given.insert("node.id".to_owned(), alias);
        }
        self.check_data_directory()?;
        let mut values = Values::default();
        let mut remarks = Remarks { warnings: self.warnings, ..Remarks::default() };
        ensure!(self.refusals.is_empty(), self.refusals.join(". Also, "));
        for (name, Given { value, origin }) in self.given {
            let (scope, row) = scoped(&name).unzip();
            if let Some(setting @ Setting { broker: Some(general), .. }) =
                row.or(Setting::of_broker(&name))
            {
                let checked = match value.contains("${") {
                    true => Err("klamm has no config providers to fill in ${...}".to_owned()),
                    false => setting.check(&value),
                };
                let checked = checked.map_err(|why| match setting.kind {
                    Kind::Password => anyhow!("bad setting {name} ({origin}): {why}"),
                    _ => anyhow!("bad setting {name}={value:?} ({origin}): {why}"),
                })?;
                match scope {
                    Some(scope) => values.scoped.insert((scope, general), checked),
                    None => values.general.insert(general, checked),
                };
                if matches!(setting.effect, Effect::Inert(_)) {
                    remarks.without_effect.push(name);
                }
                continue;
            }
            // The value stays out of these messages: it may be a password.
            match classify(&name, &value) {
                Foreign::Security => self.refusals.push(format!(
                    "cannot honour the security setting {name:?} ({origin}): klamm does not have it; `klamm settings` lists those that it has{}",
                    if origin.contains("_LISTENER_NAME_") { UNDERSCORES } else { "" }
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

/// Whether `next` is no setting, but a piece of the value of `entry` that a line break cut off.
fn is_rest_of(entry: &Entry, next: &Entry) -> bool {
    let Entry { name, value, .. } = next;
    if name.starts_with(',') {
        return true;
    }
    // Other formats write comments and sections so.
    if name.starts_with([';', '[']) || name.starts_with("//") {
        return false;
    }
    let is_known = scoped(name).is_some()
        || Setting::of_broker(name).is_some()
        || misspelling::is_critical(name)
        || matches!(classify(name, value), Foreign::WithoutMeaning);
    misspelling::is_unfinished(&entry.name, &entry.value) && !next.has_equals_sign && !is_known
}

/// Where each setting was given.
pub(super) struct Origins(BTreeMap<String, String>);

impl Origins {
    /// Adds that to the first setting that an error names, of those that were given.
    ///
    /// This reads the message, since a check may span several settings and cannot tell which of
    /// them the user wrote. So a check need only spell out their full names.
    pub(super) fn locate(&self, error: anyhow::Error) -> anyhow::Error {
        let mut text = format!("{error:#}");
        let is_in_name = |c: char| c.is_alphanumeric() || ".-_".contains(c);
        let mut end = 0;
        let found = text.split_inclusive(|c| !is_in_name(c)).find_map(|piece| {
            let (start, name) = (end, piece.trim_end_matches(|c| !is_in_name(c)));
            end += piece.len();
            Some((start + name.len(), self.0.get(name)?))
        });
        if let Some((at, origin)) = found {
            text.insert_str(at, &format!(" ({origin})"));
        }
        anyhow!(text)
    }
}
