//! The settings that say where a node's data lies.

use std::path::PathBuf;

use anyhow::ensure;

use crate::config::setting::Values;

pub(super) fn log_dirs(values: &Values) -> anyhow::Result<Vec<PathBuf>> {
    let is_given = |name| values.general.contains_key(name);
    // An empty log.dirs alone is more likely a template's unset variable than a wish for the default.
    let falls_back =
        !is_given("log.dirs") || (values.get("log.dirs").text().is_none() && is_given("log.dir"));
    let setting = if falls_back { "log.dir" } else { "log.dirs" };
    let mut dirs = Vec::new();
    for dir in values.get(setting).list() {
        // A shell would resolve these. Here they would name a new, empty directory.
        let is_for_shell = dir.starts_with(['"', '\'', '~', '$']) || dir.contains(" #");
        ensure!(
            !is_for_shell,
            "bad setting {setting}: {dir:?} would be taken letter for letter; write the path \
             without quotes, ~, $ or a comment"
        );
        dirs.push(PathBuf::from(dir));
    }
    ensure!(!dirs.is_empty(), "bad setting {setting}: name at least one directory");
    Ok(dirs)
}
