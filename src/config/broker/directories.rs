//! The settings that say where a node's data lies.

use std::path::{Path, PathBuf};

use crate::config::error::SettingError;
use crate::config::key::Key;
use crate::config::setting::split_list;
use crate::config::table::{CORDONED_LOG_DIRS, LOG_DIR, LOG_DIRS, METADATA_LOG_DIR, PROCESS_ROLES};
use crate::config::values::Values;
use crate::config::{Config, DynamicConfig};

pub(crate) const CORDONED: &str = CORDONED_LOG_DIRS.name();
const ALL_DIRS: &str = "*";

/// The fields of [`Config`] with the same names.
pub(super) struct Directories {
    pub(super) log_dirs: Vec<PathBuf>,
    pub(super) has_separate_metadata_dir: bool,
}

impl Directories {
    pub(super) fn new(values: &Values, is_controller: bool) -> Result<Self, SettingError> {
        let mut log_dirs = data_dirs(values)?;
        check_cordoned(&values.get(CORDONED_LOG_DIRS).join(","), &log_dirs)
            .map_err(|why| SettingError::bad(CORDONED_LOG_DIRS, why))?;
        let Some(metadata_dir) = values.get(METADATA_LOG_DIR).filter(|_| is_controller) else {
            return Ok(Self { log_dirs, has_separate_metadata_dir: false });
        };
        let metadata_dir = literal_path(METADATA_LOG_DIR, &metadata_dir)?;
        let is_broker = values.get(PROCESS_ROLES).iter().any(|role| role == "broker");
        let is_default = !values.is_given(LOG_DIRS) && !values.is_given(LOG_DIR);
        // A controller needs no second directory. But if the default one exists, the metadata may be
        // in it, and must not be left behind.
        if !is_broker && is_default && !log_dirs[0].exists() {
            log_dirs = vec![metadata_dir.clone()];
        }
        let has_separate_metadata_dir = !log_dirs.contains(&metadata_dir);
        log_dirs.retain(|dir| *dir != metadata_dir);
        log_dirs.insert(0, metadata_dir);
        Ok(Self { log_dirs, has_separate_metadata_dir })
    }
}

impl Config {
    /// The directories that hold partitions.
    pub(crate) fn data_dirs(&self) -> &[PathBuf] {
        &self.log_dirs[usize::from(self.has_separate_metadata_dir)..]
    }

    /// The static value of `cordoned.log.dirs`.
    pub(crate) fn cordoned_at_start(&self) -> String {
        self.values.get(CORDONED_LOG_DIRS).join(",")
    }

    /// Whether `dir` is to get no new replicas.
    pub(crate) fn is_cordoned(&self, dir: &Path, dynamic: &DynamicConfig) -> bool {
        let winner = self.broker_layers(CORDONED_LOG_DIRS.setting(), dynamic).next();
        winner.is_some_and(|layer| is_listed_as_cordoned(&layer.text, dir))
    }
}

/// Whether a value of `cordoned.log.dirs` covers `dir`.
pub(crate) fn is_listed_as_cordoned(list: &str, dir: &Path) -> bool {
    list == ALL_DIRS || split_list(list).any(|item| Path::new(item) == dir)
}

/// Checks a value of `cordoned.log.dirs`. A misspelt path would leave its directory in use.
pub(crate) fn check_cordoned(list: &str, dirs: &[impl AsRef<Path>]) -> Result<(), String> {
    let is_known = |item: &&str| dirs.iter().any(|dir| dir.as_ref() == Path::new(item));
    match split_list(list).find(|item| !is_known(item)) {
        Some(unknown) if list != ALL_DIRS => {
            Err(format!("{unknown:.200} is not in log.dirs; list some of those, or write * alone"))
        }
        _ => Ok(()),
    }
}

fn data_dirs(values: &Values) -> Result<Vec<PathBuf>, SettingError> {
    // An empty `log.dirs` probably comes from an unset variable in a template. So it falls back
    // only to a `log.dir` that the user gave, and never to the default directory.
    let falls_back =
        !values.is_given(LOG_DIRS) || (values.get(LOG_DIRS).is_empty() && values.is_given(LOG_DIR));
    let key = if falls_back { LOG_DIR } else { LOG_DIRS };
    let dirs = values.get(key);
    if dirs.is_empty() {
        return Err(SettingError::bad(key, "name at least one directory"));
    }
    dirs.iter().map(|dir| literal_path(key, dir)).collect()
}

fn literal_path<T>(key: Key<T>, dir: &str) -> Result<PathBuf, SettingError> {
    // A shell would expand or strip these. Here they would name a new, empty directory.
    if dir.starts_with(['"', '\'', '~', '$']) || dir.contains(" #") {
        let why = format!(
            "{dir:?} would be taken letter for letter; write the path without quotes, ~, $ or a \
             comment"
        );
        return Err(SettingError::bad(key, why));
    }
    Ok(PathBuf::from(dir))
}
