//! Backs a node up, running or stopped, and restores it.
//!
//! A backup holds a copy of each data directory, named by its index in `log.dirs`, and a manifest
//! with the checksum of every file. Invariant: the manifest is written last, and a directory is
//! marked as unfinished from before its first file is copied until all are durable. No node starts
//! on a marked directory, and the same command fills it again.

mod files;
mod offer;
mod snapshot;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use files::{Manifest, UnfinishedManifest};
pub(crate) use offer::offer;

use crate::base::types::BrokerId;
use crate::config::Config;
use crate::storage::dir::LockedDirectory;
use crate::storage::store::{Disk, LocalDisk};

/// What a data directory must hold to open.
const PARTS: [&str; 4] = ["klamm.properties", "extents", "raft", "db"];

/// Backs up the node of `config` into the folder `to`. Returns the size of the backup, and how much of it
/// is shared with the backup `since`.
pub(crate) fn back_up(
    config: &Config,
    to: &Path,
    since: Option<&Path>,
) -> anyhow::Result<(u64, u64)> {
    let earlier = since.map(|folder| Manifest::read(folder).map(|it| (folder, it))).transpose()?;
    if let Some((folder, Manifest { node, .. })) = &earlier {
        ensure!(
            *node == config.node_id.0,
            "{} is a backup of node {node}, but node.id is {}",
            folder.display(),
            config.node_id
        );
    }
    UnfinishedManifest::check_target(to)?;
    let lease = offer::ask(&config.log_dirs[0])?;
    let locked_dirs =
        if lease.is_some() { Vec::new() } else { LockedDirectory::take_used(config)? };
    let stopped = locked_dirs.iter().map(|locked| locked.path.clone()).collect();
    let sources: Vec<PathBuf> = lease.as_ref().map_or(stopped, |lease| lease.dirs.clone());

    let mut manifest = Manifest::new(config.node_id, sources.len());
    let unfinished = UnfinishedManifest::begin(to)?;
    for (index, source) in sources.iter().enumerate() {
        let name = PathBuf::from(index.to_string());
        let copy = LockedDirectory::lock(Arc::new(LocalDisk), &to.join(&name))?;
        begin_filling(&copy)?;
        for part in PARTS.iter().filter(|part| source.join(part).exists()) {
            manifest.add(&source.join(part), (to, &name.join(part)), earlier.as_ref())?;
        }
        copy.finish_backup().with_context(|| cannot_write(&copy))?;
    }
    if let Some(lease) = &lease {
        lease.check()?;
    }
    manifest.finish(unfinished, to)?;
    Ok((manifest.bytes(), manifest.shared_bytes))
}

/// The data directories in a backup, for reading.
pub(crate) fn directories(backup: &Path) -> anyhow::Result<Vec<LockedDirectory>> {
    let Manifest { node, directories, .. } = Manifest::read(backup)?;
    let take = |index: usize| {
        LockedDirectory::take(Arc::new(LocalDisk), &backup.join(index.to_string()), BrokerId(node))
    };
    (0..directories).map(take).collect()
}

/// Fills the data directories of `config` from a backup. Returns the bytes copied.
pub(crate) fn restore(config: &Config, from: &Path) -> anyhow::Result<u64> {
    let manifest = Manifest::read(from)?;
    let dirs = &config.log_dirs;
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
    let mut to_fill = Vec::new();
    let mut filled = Vec::new();
    for (index, dir) in dirs.iter().enumerate() {
        let locked = LockedDirectory::lock(Arc::new(LocalDisk), dir)?;
        if locked.is_unfinished() || PARTS.iter().all(|part| !dir.join(part).exists()) {
            to_fill.push((index, locked));
        } else {
            // An earlier run may have finished this directory and not the next.
            ensure!(
                locked.is_restored && manifest.is_restored_in(index, dir),
                "data directory {} is in use; move it away, or name an empty one",
                dir.display()
            );
            filled.push(locked);
        }
    }
    to_fill.iter().try_for_each(|(_, locked)| begin_filling(locked))?;
    for (index, locked) in &to_fill {
        manifest.copy_out(from, *index, &locked.path)?;
    }
    for (_, locked) in &to_fill {
        locked.finish_restore().with_context(|| cannot_write(locked))?;
    }
    Ok(manifest.bytes())
}

/// Marks a directory as unfinished, and removes what an earlier run has copied there.
fn begin_filling(locked: &LockedDirectory) -> anyhow::Result<()> {
    let begin = || {
        locked.note_unfinished()?;
        for part in PARTS.iter().map(|part| locked.path.join(part)).filter(|part| part.exists()) {
            if part.is_dir() { LocalDisk.remove_dir(&part)? } else { LocalDisk.remove(&part)? }
        }
        io::Result::Ok(())
    };
    begin().with_context(|| cannot_write(locked))
}

fn cannot_write(locked: &LockedDirectory) -> String {
    format!("cannot write to {}", locked.path.display())
}
