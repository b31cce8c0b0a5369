//! Copies a broker's directories as of one moment, with hard links in place of their bulk.
//!
//! Invariant: the copies hold what a crash at that moment would have left, in all directories
//! alike.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::storage::dir::STORE;
use crate::storage::log::LogDir;

/// Fills each new directory from its original, on the same file system. This blocks, and holds up
/// commits for as long as RocksDB takes to flush.
pub(super) fn snapshot(pairs: &[(Arc<LogDir>, PathBuf)]) -> io::Result<()> {
    for (dir, copy) in pairs {
        dir.check_online().map_err(io::Error::other)?;
        dir.locked_directory().stamp_copy(copy)?;
        dir.writer.flush()?;
    }
    // While no edit runs, no extent is deleted.
    let _no_edits: Vec<_> = pairs.iter().map(|(dir, _)| dir.edits.pause()).collect();
    // The copies share their extents' files with the originals, so those must take no more frames.
    let no_commits = pairs.iter().map(|(dir, _)| dir.writer.seal_and_hold());
    let no_commits = no_commits.collect::<io::Result<Vec<_>>>()?;
    let mut extents = Vec::new();
    for (dir, copy) in pairs {
        dir.store.copy_to(&copy.join(STORE))?;
        extents.push(dir.extents.list()?);
    }
    drop(no_commits);
    for ((dir, copy), extents) in pairs.iter().zip(extents) {
        dir.extents.link_into(copy, &extents)?;
    }
    Ok(())
}
