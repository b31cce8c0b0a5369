//! The settings that say where a node's data lies.

use std::path::PathBuf;

use crate::config::error::SettingError;
use crate::config::table::{LOG_DIR, LOG_DIRS};
use crate::config::values::Values;

pub(super) fn log_dirs(values: &Values) -> Result<Vec<PathBuf>, SettingError> {
    // An empty `log.dirs` probably comes from an unset variable in a template. So it falls back
    // only to a `log.dir` that the user gave, and never to the default directory.
    let falls_back =
        !values.is_given(LOG_DIRS) || (values.get(LOG_DIRS).is_empty() && values.is_given(LOG_DIR));
    let key = if falls_back { LOG_DIR } else { LOG_DIRS };
    let mut dirs = Vec::new();
    for dir in values.get(key) {
        // A shell would expand or strip these. Here they would name a new, empty directory.
        let has_shell_syntax = dir.starts_with(['"', '\'', '~', '$']) || dir.contains(" #");
        if has_shell_syntax {
            let why = format!(
                "{dir:?} would be taken letter for letter; write the path without quotes, ~, $ or \
                 a comment"
            );
            return Err(SettingError::bad(key, why));
        }
        dirs.push(PathBuf::from(dir));
    }
    if dirs.is_empty() {
        return Err(SettingError::bad(key, "name at least one directory"));
    }
    Ok(dirs)
}
