//! Backs a node up, running or stopped, and restores it.
//!
//! A backup holds a copy of each data directory, named by its place among them, and a manifest with
//! the checksum of every file. Invariant: the manifest is written last, and no file of a restore is
//! put in its place before all have matched it.

mod files;
mod offer;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use files::Manifest;
pub(crate) use offer::offer;

use crate::config::Config;
use crate::log::Claim;
use crate::store::{Disk, LocalDisk};

/// What a data directory must hold to open, in the order in which a restore puts it in place. No
/// broker starts on a directory that has only some of it.
const PARTS: [&str; 4] = ["klamm.properties", "extents", "raft", "db"];
const STAGE: &str = "restoring";

/// Returns the bytes copied.
pub(crate) fn back_up(config: &Config, to: &Path) -> anyhow::Result<u64> {
    ensure!(is_vacant(to), "{} is not empty", to.display());
    let lease = offer::ask(&config.log_dirs[0])?;
    let claims = if lease.is_some() { Vec::new() } else { Claim::take_used(config)? };
    let stopped = claims.iter().map(|claim| claim.path.clone()).collect();
    let sources: Vec<PathBuf> = lease.as_ref().map_or(stopped, |lease| lease.dirs.clone());

    let mut manifest = Manifest::new(config.node_id, sources.len());
    files::create_private_dir(to)?;
    for (place, source) in sources.iter().enumerate() {
        for part in PARTS.iter().filter(|part| source.join(part).exists()) {
            manifest.add(&source.join(part), to, &Path::new(&place.to_string()).join(part))?;
        }
    }
    lease.iter().try_for_each(offer::Lease::check)?;
    manifest.write(to)?;
    Ok(manifest.bytes())
}

/// Returns the bytes copied.
pub(crate) fn restore(config: &Config, from: &Path) -> anyhow::Result<u64> {
    let (manifest, dirs) = (Manifest::read(from)?, &config.log_dirs);
    ensure!(
        manifest.node == config.node_id.0,
        "the backup is of node {}, but node.id is {}",
        manifest.node,
        config.node_id
    );
    ensure!(
        manifest.directories == dirs.len(),
        "the backup has {} data directories, but log.dirs names {}",
        manifest.directories,
        dirs.len()
    );
    let mut claims = Vec::new();
    for dir in dirs {
        claims.push(Claim::take(Arc::new(LocalDisk), dir, config.node_id)?);
        ensure!(
            PARTS.iter().all(|part| !dir.join(part).exists()),
            "data directory {} is in use; move it away, or name an empty one",
            dir.display()
        );
    }
    let clear_stages = || dirs.iter().try_for_each(|dir| LocalDisk.remove_dir(&dir.join(STAGE)));
    clear_stages()?;
    let staged = (dirs.iter().enumerate())
        .try_for_each(|(place, dir)| manifest.copy_out(from, place, &dir.join(STAGE)));
    if staged.is_ok() {
        for (part, dir) in PARTS.iter().flat_map(|part| dirs.iter().map(move |dir| (part, dir))) {
            let (staged, target) = (dir.join(STAGE).join(part), dir.join(part));
            if staged.exists() {
                let renamed = LocalDisk.rename(&staged, &target);
                renamed.with_context(|| format!("cannot create {}", target.display()))?;
            }
        }
    }
    clear_stages()?;
    staged.map(|()| manifest.bytes())
}

fn is_vacant(dir: &Path) -> bool {
    fs::read_dir(dir).map_or(!dir.exists(), |mut entries| entries.next().is_none())
}
