//! Kafka's config providers (KIP-297), which fill in `${ALIAS:KEY}` and `${ALIAS:PATH:KEY}` from
//! the environment, from a properties file, or from the files of a directory.
//!
//! Kafka leaves a placeholder that it cannot fill as it is, which can make its text a password.
//! Here that stops the start, if the setting has an effect.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use regex::Regex;

use super::files::MAX_FILE_BYTES;
use super::{Sources, properties, variables};
use crate::config::setting::split_list;

const PROVIDERS: &str = "config.providers";
/// The system property that lists the provider classes which may be used.
const ALLOWED_CLASSES: &str = "org.apache.kafka.automatic.config.providers";
const PACKAGE: &str = "org.apache.kafka.common.config.provider.";
/// Strimzi had this class before Kafka took it over.
const STRIMZIS_ENV_PROVIDER: &str = "io.strimzi.kafka.EnvVarConfigProvider";

enum Provider {
    Environment { allowed_names: Regex },
    File(AllowedPaths),
    Directory(AllowedPaths),
}

/// The parameter `allowed.paths`, without symbolic links. An empty list allows every path.
struct AllowedPaths(Vec<PathBuf>);

impl Sources {
    /// Fills in the placeholders of every value, and then drops the providers' own settings.
    pub(super) fn fill_in_placeholders(&mut self) {
        let aliases = self.value(PROVIDERS).unwrap_or_default();
        // A provider that cannot be set up stops the start only if a setting uses it.
        let providers: BTreeMap<_, _> =
            split_list(&aliases).map(|alias| (alias, self.provider(alias))).collect();
        self.given.retain(|name, _| !name.starts_with(PROVIDERS));
        let mut given = std::mem::take(&mut self.given);
        for each in given.values_mut() {
            match self.fill_in(&each.value, &providers) {
                Ok(value) => each.value = value.trim().to_owned(),
                Err(why) => each.fault = Some(format!("{why:#}")),
            }
        }
        self.given = given;
    }

    fn provider(&self, alias: &str) -> anyhow::Result<Provider> {
        let prefix = format!("{PROVIDERS}.{alias}");
        let class = self.value(&format!("{prefix}.class"));
        let class = class.with_context(|| format!("{prefix}.class is not set"))?;
        if let Some((allowed, variable)) = self.system_property(ALLOWED_CLASSES) {
            ensure!(
                split_list(&allowed).any(|it| it == class),
                "{class:?} is not allowed; add it to {ALLOWED_CLASSES} in ${variable}"
            );
        }
        let paths = || self.allowed_paths(&format!("{prefix}.param.allowed.paths"));
        match class.strip_prefix(PACKAGE).unwrap_or(&class) {
            "FileConfigProvider" => Ok(Provider::File(paths()?)),
            "DirectoryConfigProvider" => Ok(Provider::Directory(paths()?)),
            "EnvVarConfigProvider" | STRIMZIS_ENV_PROVIDER => {
                let name = format!("{prefix}.param.allowlist.pattern");
                let pattern = self.given.get(&name).map_or(".*", |given| &given.value);
                let allowed_names = Regex::new(&format!("^(?:{pattern})$")).map_err(|_| {
                    anyhow!("{name} must be a regular expression without look-around")
                })?;
                Ok(Provider::Environment { allowed_names })
            }
            _ => bail!(
                "klamm runs no Java classes, such as {class:?}; set {prefix}.class to \
                 {PACKAGE}EnvVarConfigProvider, FileConfigProvider or DirectoryConfigProvider"
            ),
        }
    }

    fn allowed_paths(&self, name: &str) -> anyhow::Result<AllowedPaths> {
        let list = self.value(name).unwrap_or_default();
        let real_path = |text: &str| {
            let path = Some(Path::new(text)).filter(|path| path.is_absolute());
            path.and_then(|path| self.files.real_path(path))
                .with_context(|| format!("{text:?} in {name} must be an absolute path that exists"))
        };
        split_list(&list).map(real_path).collect::<Result<_, _>>().map(AllowedPaths)
    }

    /// What a provider returns is not searched for placeholders again.
    fn fill_in(
        &self,
        mut text: &str,
        providers: &BTreeMap<&str, anyhow::Result<Provider>>,
    ) -> anyhow::Result<String> {
        let mut filled = String::new();
        while let Some((before, rest)) = text.split_once("${")
            && let Some((placeholder, after)) = rest.split_once('}')
        {
            let (alias, reference) = placeholder.split_once(':').unwrap_or_default();
            // Text that names no provider may be part of a password, so it is not quoted.
            let provider = providers.get(alias).with_context(|| {
                format!(
                    "no config providers in {PROVIDERS} match its ${{...}}; write ${{ALIAS:KEY}}, \
                     and list the alias there"
                )
            })?;
            let provider = provider.as_ref().map_err(|why| anyhow!("{why:#}"))?;
            let (path, key) = reference.split_once(':').unwrap_or(("", reference));
            filled.push_str(before);
            filled.push_str(&self.look_up(provider, Path::new(path), key)?);
            ensure!(filled.len() <= MAX_FILE_BYTES as usize, "it is too long");
            text = after;
        }
        Ok(filled + text)
    }

    fn look_up(&self, provider: &Provider, path: &Path, key: &str) -> anyhow::Result<String> {
        match provider {
            Provider::Environment { allowed_names } => {
                ensure!(path == Path::new(""), "a variable has no path; write ${{ALIAS:NAME}}");
                ensure!(
                    allowed_names.is_match(key),
                    "{key:?} does not match its provider's allowlist.pattern"
                );
                let value = self.environment.get(key);
                let value = value.with_context(|| format!("the variable {key:?} is not set"))?;
                ensure!(
                    !variables::is_undecodable(value),
                    "the variable {key:?} is not valid UTF-8"
                );
                Ok(value.clone())
            }
            Provider::File(allowed) => {
                let entries = properties::parse(&self.files.read(&self.allowed(allowed, path)?)?)
                    .with_context(|| format!("cannot parse {}", path.display()))?;
                let entry = entries.into_iter().rfind(|entry| entry.name == key);
                Ok(entry.with_context(|| format!("{} has no {key:?}", path.display()))?.value)
            }
            Provider::Directory(allowed) => {
                ensure!(!key.contains('/'), "{key:?} must be the name of a file in the directory");
                self.files.read_text(&self.allowed(allowed, path)?.join(key))
            }
        }
    }

    fn allowed(
        &self,
        AllowedPaths(allowed): &AllowedPaths,
        path: &Path,
    ) -> anyhow::Result<PathBuf> {
        ensure!(path != Path::new(""), "its provider needs a path; write ${{ALIAS:PATH:KEY}}");
        if allowed.is_empty() {
            return Ok(path.to_owned());
        }
        let real_path = self.files.real_path(path);
        real_path.filter(|real| allowed.iter().any(|it| real.starts_with(it))).with_context(|| {
            format!("{} is missing, or outside its provider's allowed.paths", path.display())
        })
    }
}
