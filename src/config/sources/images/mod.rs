//! What the launch scripts of Kafka's container images do beyond turning variables into settings.
//!
//! Each step here only adds settings, which are then checked like any others.

mod apache;
pub(super) mod bitnami;

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{Origin, Sources, properties};
use crate::config::table::CLUSTER_ID;

/// klamm's image sets this variable, as do Podman and systemd-nspawn.
const CONTAINER: &str = "container";

impl Sources {
    /// Adds the `server.properties` that is mounted where one of the images looks for it.
    pub(super) fn add_mounted_file(&mut self) -> anyhow::Result<()> {
        if !self.is_in_container() {
            return Ok(());
        }
        let bitnamis = self.bitnamis_mounted_dir().join("server.properties");
        if self.files.exists(&bitnamis) {
            self.add_file(&bitnamis)?;
            self.warnings.push(format!(
                "as in Bitnami's image, {} takes the place of the KAFKA_ variables",
                bitnamis.display()
            ));
            self.has_bitnamis_mounted_file = true;
            return Ok(());
        }
        let apaches = Path::new(apache::MOUNTED_FILE);
        if self.files.exists(apaches) {
            self.add_file(apaches)?;
        }
        Ok(())
    }

    pub(super) fn apply_launch_scripts(&mut self) -> anyhow::Result<()> {
        for variable in ["KAFKA_CLUSTER_ID", "KAFKA_KRAFT_CLUSTER_ID", "CLUSTER_ID"] {
            self.imply_from_variable(CLUSTER_ID.name(), variable);
        }
        self.derive_listeners();
        self.add_secret_files()?;
        self.apply_bitnamis_script()?;
        match self.bitnamis_jaas_file().or(self.named_jaas_file().map(PathBuf::from)) {
            Some(path) => self.add_jaas_file(&path),
            None => Ok(()),
        }
    }

    fn is_in_container(&self) -> bool {
        self.variable(CONTAINER).is_some()
    }

    pub(super) fn imply_from_variable(&mut self, name: &str, variable: &str) {
        if let Some(value) = self.variable(variable).map(str::to_owned) {
            self.imply(name, &value, Origin::Variable(variable.to_owned()));
        }
    }
}

/// The images write their values into a properties file, where Java then reads the backslashes.
pub(super) fn as_java_reads(value: &str) -> anyhow::Result<String> {
    properties::unescape(value).context(properties::BAD_ESCAPE)
}
