//! The launch script of Apache's image. Confluent's does the same.

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::as_java_reads;
use crate::base::types::Address;
use crate::config::setting::split_list;
use crate::config::sources::files::normalize;
use crate::config::sources::{Given, Origin, Sources};
use crate::config::table::{ADVERTISED_LISTENERS, LISTENERS};

pub(super) const MOUNTED_FILE: &str = "/mnt/shared/config/server.properties";
const SECRETS_DIR: &str = "/etc/kafka/secrets";
const ADVERTISED_VARIABLE: &str = "KAFKA_ADVERTISED_LISTENERS";
/// Kafka's default, which the file in klamm's image repeats.
const DEFAULT_LISTENERS: &str = "PLAINTEXT://:9092";

/// The names of files in [`SECRETS_DIR`], and the setting that gets the path or the content of each.
const SECRET_FILES: [(&str, &str); 5] = [
    ("ssl.keystore.filename", "ssl.keystore.location"),
    ("ssl.keystore.credentials", "ssl.keystore.password"),
    ("ssl.key.credentials", "ssl.key.password"),
    ("ssl.truststore.filename", "ssl.truststore.location"),
    ("ssl.truststore.credentials", "ssl.truststore.password"),
];

impl Sources {
    /// Without `listeners`, the image listens on the advertised ports of every interface.
    pub(super) fn derive_listeners(&mut self) {
        let Some(advertised) = self.given.get(ADVERTISED_LISTENERS.name()) else { return };
        let is_from_variable = matches!(&advertised.origin, Origin::Variable(variable) if variable == ADVERTISED_VARIABLE);
        let is_open = self.given.get(LISTENERS.name()).is_none_or(|given| {
            given.value.is_empty()
                || (matches!(given.origin, Origin::File { .. }) && given.value == DEFAULT_LISTENERS)
        });
        if !is_from_variable || !is_open {
            return;
        }
        let derive = |item: &str| {
            let (name, address) = item.split_once("://")?;
            let mut address: Address = address.parse().ok()?;
            // A published port reaches a container on another interface than loopback. Outside of
            // one, a broker that advertises loopback is not meant for other hosts.
            if self.is_in_container() || !address.is_loopback() {
                address.host.clear();
            }
            Some(format!("{name}://{address}"))
        };
        // A malformed item gets its message from the check of `advertised.listeners`.
        let derived: Option<Vec<_>> = split_list(&advertised.value).map(derive).collect();
        if let Some(derived) = derived.filter(|list| !list.is_empty()) {
            self.set(LISTENERS.name(), &derived.join(","), advertised.origin.clone());
        }
    }

    /// Replaces `ssl.keystore.filename` and its like, with or without a listener's prefix.
    pub(super) fn add_secret_files(&mut self) -> anyhow::Result<()> {
        for (suffix, target) in SECRET_FILES {
            let named = self.given.extract_if(.., |name, _| name.ends_with(suffix));
            for (name, given) in Vec::from_iter(named) {
                let prefix = name.strip_suffix(suffix).unwrap_or_default();
                self.add_secret_file(&format!("{prefix}{target}"), &given)
                    .with_context(|| format!("bad setting {name} ({})", given.origin))?;
            }
        }
        Ok(())
    }

    fn add_secret_file(&mut self, target: &str, file_name: &Given) -> anyhow::Result<()> {
        let is_decisive = self.image_would_set(target);
        if file_name.value.is_empty() || (!is_decisive && self.value(target).is_some()) {
            return Ok(());
        }
        let path = secret_path(&file_name.value);
        // A password that was put in place of its file's name must not reach the log.
        let exists = self.files.exists(&path);
        let missing = format!("{SECRETS_DIR} has no such file; mount it there, or set {target}");
        if !exists && !is_decisive {
            self.warnings.push(format!("{} has no effect: {missing}", file_name.origin));
            return Ok(());
        }
        anyhow::ensure!(exists, missing);
        let value = if target.ends_with(".location") {
            path.display().to_string()
        } else {
            as_java_reads(&self.files.read_text(&path)?)?
        };
        self.set(target, &value, file_name.origin.clone());
        Ok(())
    }

    /// Where the image sets a setting, it overwrites the user's own value. Elsewhere it ignores the
    /// file, which is then used only to fill a gap.
    fn image_would_set(&self, target: &str) -> bool {
        let advertises_tls =
            self.variable(ADVERTISED_VARIABLE).is_some_and(|it| it.contains("SSL://"));
        let asks_clients = self.value("ssl.client.auth").is_some_and(|it| it != "none");
        advertises_tls
            && target.starts_with("ssl.")
            && (asks_clients || !target.starts_with("ssl.truststore."))
    }
}

/// The script joins the two as text, so even a name that begins with a slash lies in the directory.
fn secret_path(file_name: &str) -> PathBuf {
    normalize(Path::new(&format!("{SECRETS_DIR}/{file_name}")))
}
