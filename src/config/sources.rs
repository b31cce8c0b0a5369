//! Gathers settings from a properties file, the environment and flags. A later one wins.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use java_properties::{LineContent, PropertiesIter};

use super::foreign::{Foreign, classify};
use super::security::scoped;
use super::setting::{Effect, Kind, Setting, Values};

/// These configure the launch scripts and the JVM of Apache Kafka, not its broker.
const LAUNCHER_VARIABLES: &[&str] =
    &["_OPTS", "_HOME", "_VERSION", "_DEBUG", "_JARS", "_CLUSTER_ID"];
const LAUNCHER_PREFIXES: &[&str] = &["JMX_", "LOG4J_", "TOOLS_"];

#[derive(Default)]
pub(crate) struct Sources {
    given: BTreeMap<String, Given>,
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
        // Java reads these files as Latin-1, but editors write UTF-8, or whatever a BOM says.
        let guess = if str::from_utf8(bytes).is_ok() {
            encoding_rs::UTF_8
        } else {
            encoding_rs::WINDOWS_1252
        };
        let (text, ..) = guess.decode(bytes);
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
            let line = line.map_err(|error| anyhow!("cannot parse {file}: {error}"))?;
            let origin = format!("{file} line {}", line.line_number());
            if let LineContent::KVPair(name, value) = line.consume_content() {
                self.set(&name, &value, origin);
            }
        }
        Ok(())
    }

    /// Maps `KAFKA_LOG_DIRS` to `log.dirs`, as Kafka's container image does. `KLAMM_` wins.
    pub(crate) fn add_environment(&mut self, variables: &[(String, String)]) {
        for prefix in ["KAFKA_", "KLAMM_"] {
            for (variable, value) in variables {
                let Some(rest) = variable.strip_prefix(prefix) else { continue };
                if LAUNCHER_VARIABLES.iter().any(|suffix| variable.ends_with(suffix))
                    || LAUNCHER_PREFIXES.iter().any(|prefix| rest.starts_with(prefix))
                {
                    continue;
                }
                let name =
                    rest.to_lowercase().replace('_', ".").replace("...", "-").replace("..", "_");
                self.set(&name, unquote(value.trim()), format!("${variable}"));
            }
        }
    }

    pub(crate) fn add_override(&mut self, assignment: &str) -> anyhow::Result<()> {
        self.add_assignment(assignment, "--override")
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
        self.given.insert(name.to_owned(), Given { value: value.trim().to_owned(), origin });
    }

    /// The values by name, unchecked.
    pub(super) fn into_pairs(self) -> BTreeMap<String, String> {
        self.given.into_iter().map(|(name, given)| (name, given.value)).collect()
    }

    pub(super) fn origins(&self) -> Origins {
        Origins(self.given.iter().map(|(name, it)| (name.clone(), it.origin.clone())).collect())
    }

    pub(super) fn check(mut self) -> anyhow::Result<(Values, Remarks)> {
        if let Some(alias) = self.given.remove("broker.id") {
            let origin = alias.origin.clone();
            let differs = self.given.get("node.id").is_some_and(|given| given.value != alias.value);
            ensure!(!differs, "bad setting broker.id ({origin}): it differs from node.id");
            self.given.insert("node.id".to_owned(), alias);
        }
        let (mut values, mut remarks) = (Values::default(), Remarks::default());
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
                Foreign::Security => bail!(
                    "cannot honour the security setting {name:?} ({origin}): klamm does not have it; `klamm settings` lists those that it has"
                ),
                Foreign::WithoutMeaning => remarks.without_effect.push(name),
                Foreign::Unknown { nearest } => remarks.unknown.push(format!(
                    "unknown setting {name:?} ({origin}) is ignored; did you mean {nearest}?"
                )),
            }
        }
        Ok((values, remarks))
    }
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

/// Env files and compose lists pass quotes on as part of the value.
fn unquote(value: &str) -> &str {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(value)
}
