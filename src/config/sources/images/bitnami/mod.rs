//! The launch script of Bitnami's image, which has variables of its own for TLS and for logins.
//!
//! As in that image, a setting that the user gives beats the one that the script would write.

mod logins;
mod tls;

use std::path::{Path, PathBuf};

use anyhow::Context;

use crate::config::setting::split_list;
use crate::config::sources::variables::BITNAMI_PREFIX;
use crate::config::sources::{Origin, Sources};
use crate::config::table::*;

const DEFAULT_MOUNTED_DIR: &str = "/bitnami/kafka/config";
/// The script copies the mounted directory into this one, where users may also mount files.
const CONFIG_DIR: &str = "/opt/bitnami/kafka/config";

/// The script's variables. The value of each may also come from the file in `NAME_FILE`.
#[rustfmt::skip]
const VARIABLES: &[&str] = &[
    "KAFKA_CERTIFICATE_PASSWORD", "KAFKA_CLIENT_PASSWORDS", "KAFKA_CLIENT_USERS",
    "KAFKA_CONTROLLER_PASSWORD", "KAFKA_CONTROLLER_USER", "KAFKA_INITIAL_CONTROLLERS",
    "KAFKA_INTER_BROKER_PASSWORD", "KAFKA_INTER_BROKER_USER", "KAFKA_KRAFT_CLUSTER_ID",
    "KAFKA_MOUNTED_CONF_DIR", "KAFKA_TLS_CLIENT_AUTH", "KAFKA_TLS_TRUSTSTORE_FILE", "KAFKA_TLS_TYPE",
];
/// These choose between KRaft and ZooKeeper, say how storage is formatted, or configure the image's
/// tools.
#[rustfmt::skip]
const IRRELEVANT: &[&str] = &[
    "KAFKA_CLIENT_LISTENER", "KAFKA_CLIENT_LISTENER_NAME", "KAFKA_CLIENT_SASL_MECHANISM",
    "KAFKA_CLIENT_SASL_MECHANISMS", "KAFKA_ENABLE_KRAFT", "KAFKA_SKIP_KRAFT_STORAGE_INIT",
    BOOTSTRAP_SCRAM_USERS,
];
/// With this, the script creates the SCRAM users also for a mounted `server.properties`.
const BOOTSTRAP_SCRAM_USERS: &str = "KAFKA_KRAFT_BOOTSTRAP_SCRAM_USERS";
/// Other variables that may come from the file in `NAME_FILE`.
const ALSO_FROM_FILES: [&str; 3] =
    ["KAFKA_CFG_SASL_ENABLED_MECHANISMS", "KAFKA_CLUSTER_ID", "KAFKA_OPTS"];
/// Old names, and those that replace them.
const RENAMED: [(&str, &str); 5] = [
    ("KAFKA_BROKER_PASSWORD", "KAFKA_CLIENT_PASSWORDS"),
    ("KAFKA_BROKER_USER", "KAFKA_CLIENT_USERS"),
    ("KAFKA_LOGS_DIRS", "KAFKA_CFG_LOG_DIRS"),
    ("KAFKA_MAX_MESSAGE_BYTES", "KAFKA_CFG_MESSAGE_MAX_BYTES"),
    ("KAFKA_SEGMENT_BYTES", "KAFKA_CFG_LOG_SEGMENT_BYTES"),
];

pub(in crate::config::sources) fn is_for_launcher(variable: &str) -> bool {
    VARIABLES.contains(&variable)
        || IRRELEVANT.contains(&variable)
        || tls::listener_with_client_auth(variable).is_some()
}

impl Sources {
    /// Gives the variables their current names, and reads those that are in files.
    pub(in crate::config::sources) fn resolve_bitnamis_variables(&mut self) -> anyhow::Result<()> {
        if self.environment.keys().any(|variable| variable.starts_with(BITNAMI_PREFIX)) {
            for (old, new) in RENAMED {
                if let Some(value) = self.environment.remove(old) {
                    self.environment.insert(new.to_owned(), value);
                }
            }
        }
        self.drop_overruled_variables();
        for variable in VARIABLES.iter().chain(&ALSO_FROM_FILES) {
            let indirect = format!("{variable}_FILE");
            if let Some(path) = self.variable(&indirect) {
                let text = self.files.read_text(Path::new(path));
                let text = text.with_context(|| format!("cannot use ${indirect}"))?;
                self.environment.insert((*variable).to_owned(), text);
            }
            self.environment.remove(&indirect);
        }
        Ok(())
    }

    /// An environment that was moved to the image of Apache or Confluent may have kept some
    /// `KAFKA_CFG_` variables, which those images ignore. The `KAFKA_` variable then counts.
    fn drop_overruled_variables(&mut self) {
        if self.variable("KAFKA_PROCESS_ROLES").is_none() || self.is_for_bitnami() {
            return;
        }
        for (variable, value) in self.environment.clone() {
            let Some(rest) = variable.strip_prefix(BITNAMI_PREFIX) else { continue };
            if self.environment.get(&format!("KAFKA_{rest}")).is_some_and(|other| *other != value) {
                self.environment.remove(&variable);
                self.warnings
                    .push(format!("${variable} has no effect, because $KAFKA_{rest} is set"));
            }
        }
    }

    /// Bitnami's Helm chart mounts the file straight into the directory that Kafka reads.
    pub(super) fn bitnamis_mounted_settings(&self) -> Option<PathBuf> {
        let dirs = [self.bitnamis_mounted_dir(), CONFIG_DIR.into()];
        dirs.map(|dir| dir.join("server.properties")).into_iter().find(|it| self.files.exists(it))
    }

    pub(super) fn apply_bitnamis_script(&mut self) -> anyhow::Result<()> {
        self.imply_initial_controllers();
        if self.has_bitnamis_mounted_file {
            let creates_users =
                matches!(self.variable(BOOTSTRAP_SCRAM_USERS), Some("true" | "yes"));
            return if creates_users { self.imply_bitnamis_scram_users() } else { Ok(()) };
        }
        if !self.is_for_bitnami() {
            return Ok(());
        }
        self.imply_bitnamis_tls()?;
        self.imply_bitnamis_logins()
    }

    /// The script's defaults must not apply to the other images, whose users sometimes leave a
    /// stray `KAFKA_CFG_` variable behind.
    fn is_for_bitnami(&self) -> bool {
        let essential = ["LISTENERS", "LISTENER_SECURITY_PROTOCOL_MAP", "PROCESS_ROLES"];
        essential.iter().any(|it| self.variable(&format!("{BITNAMI_PREFIX}{it}")).is_some())
            || self.environment.keys().any(|variable| {
                is_for_launcher(variable)
                    && !IRRELEVANT.contains(&variable.as_str())
                    && variable != "KAFKA_KRAFT_CLUSTER_ID"
                    && self.variable(variable).is_some()
            })
    }

    /// Each entry is `ID@HOST:PORT:DIRECTORY`. klamm gives a directory its id by itself.
    fn imply_initial_controllers(&mut self) {
        const VARIABLE: &str = "KAFKA_INITIAL_CONTROLLERS";
        let Some(list) = self.variable(VARIABLE) else { return };
        let voters = split_list(list).map(|it| it.rsplit_once(':').map_or(it, |(voter, _)| voter));
        let voters = Vec::from_iter(voters).join(",");
        self.imply(CONTROLLER_QUORUM_VOTERS.name(), &voters, Origin::Variable(VARIABLE.to_owned()));
    }

    pub(super) fn bitnamis_mounted_dir(&self) -> PathBuf {
        self.variable("KAFKA_MOUNTED_CONF_DIR").unwrap_or(DEFAULT_MOUNTED_DIR).into()
    }

    pub(super) fn bitnamis_jaas_file(&self) -> Option<PathBuf> {
        self.bitnamis_file("kafka_jaas.conf")
            .filter(|_| self.is_for_bitnami() || self.has_bitnamis_mounted_file)
    }

    fn bitnamis_file(&self, name: &str) -> Option<PathBuf> {
        let dirs = [self.bitnamis_mounted_dir(), CONFIG_DIR.into()];
        dirs.into_iter().map(|dir| dir.join(name)).find(|path| self.files.exists(path))
    }

    fn warn_if_set(&mut self, variables: &[&str], why: &str) {
        if let Some(variable) = variables.iter().find(|it| self.variable(it).is_some()) {
            self.warnings.push(format!("${variable} has no effect, because {why}"));
        }
    }
}

fn image_default() -> Origin {
    Origin::Other("the default of Bitnami's image".to_owned())
}
