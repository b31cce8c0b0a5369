//! What the launch scripts of Kafka's container images do beyond turning variables into settings.
//!
//! Each step here only adds settings, which are then checked like any others.

mod apache;
pub(super) mod bitnami;

use std::path::{Path, PathBuf};

use anyhow::Context;

use super::{Origin, Sources, properties};
use crate::config::table::{CLUSTER_ID, LOG_DIR, LOG_DIRS};

/// klamm's image sets this variable, as do Podman and systemd-nspawn.
const CONTAINER: &str = "container";

impl Sources {
    /// Adds the `server.properties` that is mounted where one of the images looks for it.
    pub(super) fn add_mounted_file(&mut self) -> anyhow::Result<()> {
        if !self.is_in_container() {
            return Ok(());
        }
        if let Some(bitnamis) = self.bitnamis_mounted_settings() {
            self.add_in_place_of_images_file(&bitnamis)?;
            self.warnings.push(format!(
                "as in Bitnami's image, {} takes the place of the KAFKA_ variables",
                bitnamis.display()
            ));
            self.has_bitnamis_mounted_file = true;
            return Ok(());
        }
        let apaches = Path::new(apache::MOUNTED_FILE);
        if self.files.exists(apaches) {
            self.add_in_place_of_images_file(apaches)?;
        }
        Ok(())
    }

    /// The `log.dirs` of klamm's image applies only if the user names no directory. It would otherwise
    /// beat a `log.dir` in the mounted file, or a variable that the file replaces, and hide the data.
    fn add_in_place_of_images_file(&mut self, path: &Path) -> anyhow::Result<()> {
        let images_own = self.given.remove_entry(LOG_DIRS.name());
        self.add_file(path)?;
        if self.value(LOG_DIR.name()).is_some() {
            return Ok(());
        }
        for variable in ["KAFKA_CFG_LOG_DIRS", "KAFKA_LOG_DIRS"] {
            self.imply_from_variable(LOG_DIRS.name(), variable);
        }
        if let Some((name, given)) = images_own {
            self.given.entry(name).or_insert(given);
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

    fn imply_from_variable(&mut self, name: &str, variable: &str) {
        if let Some(value) = self.variable(variable).map(str::to_owned) {
            self.imply(name, &value, Origin::Variable(variable.to_owned()));
        }
    }
}

/// The images write their values into a properties file, where Java then reads the backslashes.
pub(super) fn as_java_reads(value: &str) -> anyhow::Result<String> {
    properties::unescape(value).context(properties::BAD_ESCAPE)
}
