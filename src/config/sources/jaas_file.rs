//! Turns the JAAS file that `java.security.auth.login.config` names into `sasl.jaas.config`
//! settings.
//!
//! As in Kafka, a listener takes the section `LISTENER.KafkaServer`, or else `KafkaServer`, for each
//! mechanism that has no `sasl.jaas.config` of its own.
//!
//! Invariant: an error quotes nothing of the file, any part of which may be a password.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, bail, ensure};
use regex::Regex;

use super::{Origin, Sources};
use crate::config::setting::split_list;

pub(super) const JAAS_FILE_PROPERTY: &str = "java.security.auth.login.config";
const SERVER_SECTION: &str = "KafkaServer";
pub(super) const PLAIN_MODULE: &str = "PlainLoginModule";
pub(super) const SCRAM_MODULE: &str = "ScramLoginModule";
/// Each mechanism in lower case, and the class of its login module without the package.
const MODULES: [(&str, &str); 5] = [
    ("plain", PLAIN_MODULE),
    ("scram-sha-256", SCRAM_MODULE),
    ("scram-sha-512", SCRAM_MODULE),
    ("oauthbearer", "OAuthBearerLoginModule"),
    ("gssapi", "Krb5LoginModule"),
];

/// A comment, a quoted text, a word, or any other single character.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?s)//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^\s{};"']+|\S"#;
    Regex::new(pattern).expect("the pattern is valid")
});

struct LoginModule {
    /// Without the package.
    class: String,
    options: String,
}

pub(super) fn jaas_setting(listener: &str, mechanism: &str) -> String {
    format!("listener.name.{listener}.{mechanism}.sasl.jaas.config").to_ascii_lowercase()
}

impl Sources {
    /// The JAAS file among the JVM's options.
    pub(super) fn named_jaas_file(&self) -> Option<String> {
        let (location, _) = self.system_property(JAAS_FILE_PROPERTY)?;
        // Java takes a URL here too, and a second `=` tells it to read no other file.
        let location = location.trim_start_matches('=');
        Some(location.strip_prefix("file:").unwrap_or(location).to_owned())
    }

    /// Reads the file only if a listener needs it.
    pub(super) fn add_jaas_file(&mut self, path: &Path) -> anyhow::Result<()> {
        let lacking = self.mechanisms_without_login_module();
        if lacking.is_empty() {
            return Ok(());
        }
        let text = self.files.read(path).context("cannot use the JAAS file")?;
        let origin = format!("the JAAS file {}", path.display());
        let (text, ..) = encoding_rs::UTF_8.decode(&text);
        let sections = parse(&text).with_context(|| format!("cannot parse {origin}"))?;
        for (listener, mechanism) in lacking {
            let own_section = format!("{listener}.{SERVER_SECTION}");
            let section = sections.get(own_section.as_str()).or(sections.get(SERVER_SECTION));
            // Without a section, the checks of the listener say what it lacks.
            let Some(section) = section else { continue };
            let config = login_config(section, &mechanism)
                .with_context(|| format!("cannot use {origin} for listener {listener}"))?;
            self.imply(
                &jaas_setting(&listener, &mechanism),
                &config,
                Origin::Other(origin.clone()),
            );
        }
        Ok(())
    }

    /// Pairs of a SASL listener and one of its mechanisms, in lower case.
    fn mechanisms_without_login_module(&self) -> Vec<(String, String)> {
        let mut lacking = Vec::new();
        for listener in self.listeners().into_iter().filter(|it| it.protocol.has_sasl) {
            let mut mechanisms = self.mechanisms_of(&listener.name);
            // A broker calls controllers with a mechanism that it need not offer itself.
            if listener.is_for_controllers {
                mechanisms.extend(self.value("sasl.mechanism.controller.protocol"));
            }
            for mechanism in mechanisms {
                if self.value(&jaas_setting(&listener.name, &mechanism)).is_none() {
                    let name = listener.name.to_ascii_lowercase();
                    lacking.push((name, mechanism.to_ascii_lowercase()));
                }
            }
        }
        lacking
    }

    pub(super) fn mechanisms_of(&self, listener: &str) -> Vec<String> {
        let own =
            format!("listener.name.{}.sasl.enabled.mechanisms", listener.to_ascii_lowercase());
        let list = self.value(&own).or(self.value("sasl.enabled.mechanisms"));
        // GSSAPI is Kafka's default.
        split_list(list.as_deref().unwrap_or("GSSAPI")).map(str::to_owned).collect()
    }
}

/// The `sasl.jaas.config` that a section gives one mechanism. It is empty if there is none.
fn login_config(section: &[LoginModule], mechanism: &str) -> anyhow::Result<String> {
    ensure!(
        section.iter().all(|module| MODULES.iter().any(|(_, class)| *class == module.class)),
        "it has a login module that is not one of Kafka's, and klamm runs no Java classes; use \
         {PLAIN_MODULE} or {SCRAM_MODULE}"
    );
    let Some((_, class)) = MODULES.into_iter().find(|(name, _)| *name == mechanism) else {
        return Ok(String::new());
    };
    // Of two modules that give an option, Kafka takes the first. Within one module the last wins.
    let modules = section.iter().rev().filter(|module| module.class == class);
    let options: Vec<_> = modules.map(|module| module.options.as_str()).collect();
    if options.is_empty() && class != PLAIN_MODULE {
        return Ok(String::new());
    }
    let config = format!("{class} required {};", options.join(" "));
    ensure!(!config.contains(char::REPLACEMENT_CHARACTER), "save it as UTF-8");
    // Java would fill in a system property. Taken as it is, the text would become a password.
    ensure!(
        !config.contains("${"),
        "klamm fills in no ${{...}} there; write the value itself, or move the module to \
         sasl.jaas.config and use config.providers"
    );
    Ok(config)
}

/// Splits `NAME { CLASS FLAG OPTIONS; ... }; ...` into sections and modules. The options are
/// parsed later, like those of any `sasl.jaas.config`.
fn parse(text: &str) -> anyhow::Result<BTreeMap<&str, Vec<LoginModule>>> {
    let is_comment = |token: &str| token.starts_with("//") || token.starts_with("/*");
    let mut tokens = TOKEN.find_iter(text).filter(|token| !is_comment(token.as_str()));
    let line_of = |token: regex::Match<'_>| text[..token.start()].matches('\n').count() + 1;
    let mut sections = BTreeMap::new();
    while let Some(name) = tokens.next() {
        if name.as_str() == ";" {
            continue;
        }
        let is_opened = tokens.next().is_some_and(|token| token.as_str() == "{");
        ensure!(is_opened, "line {} must begin a section, as in KafkaServer {{", line_of(name));
        let mut modules = Vec::new();
        let mut words: Vec<&str> = Vec::new();
        loop {
            let token = tokens.next().context("its last section has no }")?;
            match (token.as_str(), &words[..]) {
                ("}", []) => break,
                (";", [class, flag, options @ ..]) if !flag.contains('=') => {
                    let class = class.rsplit('.').next().unwrap_or_default().to_owned();
                    modules.push(LoginModule { class, options: options.join(" ") });
                    words.clear();
                }
                ("\"" | "'", _) => bail!("a quote on line {} is not closed", line_of(token)),
                ("{" | "}" | ";", _) => bail!(
                    "the login module that ends on line {} must be CLASS required NAME=\"VALUE\" \
                     ..., and end in a semicolon",
                    line_of(token)
                ),
                (word, _) => words.push(word),
            }
        }
        let is_new = sections.insert(name.as_str().trim_matches('"'), modules).is_none();
        ensure!(is_new, "the section on line {} has the name of an earlier one", line_of(name));
    }
    Ok(sections)
}
