//! Copies a broker's directories as of one moment, with hard links in place of their bulk.
//!
//! Invariant: the copies hold what a crash at that moment would have left, in all directories
//! alike.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use crate::storage::log::LogDir;

/// Fills each new directory from its original, on the same file system. This blocks, and holds up
/// commits for as long as RocksDB takes to flush.
pub(super) fn snapshot(pairs: &[(Arc<LogDir>, PathBuf)]) -> io::Result<()> {
    for (dir, copy) in pairs {
        dir.check_online().map_err(io::Error::other)?;
        dir.locked_directory().stamp_copy(copy)?;
        dir.health.attempt(|| dir.store.flush())?;
    }
    // While no edit runs, no extent is deleted.
    let _no_edits: Vec<_> = pairs.iter().map(|(dir, _)| dir.edits.pause()).collect();
    let no_commits: Vec<_> = pairs.iter().map(|(dir, _)| dir.writer.hold_commits()).collect();
    pairs.iter().try_for_each(|(dir, copy)| dir.store.copy_to(&copy.join("db")))?;
    drop(no_commits);
    pairs.iter().try_for_each(|(dir, copy)| dir.extents.link_into(&copy.join("extents")))
}
