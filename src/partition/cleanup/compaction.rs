//! Decides how far compacted topics are compacted, and which of their tombstones may go.

use crate::base::types::Offset;
use crate::partition::replica::Partition;
use crate::partition::view::View;
use crate::storage::{CleanupOffsets, LogError};

/// Checks the partitions that this broker leads.
pub(super) async fn check_all(view: &View) {
    for partition in view.led_partitions() {
        // The storage layer reports its own errors, and the next pass tries again.
        let _ = check(partition).await;
    }
}

async fn check(partition: &Partition) -> Result<(), LogError> {
    let Some(compaction) = partition.config.compaction.filter(|_| partition.config.is_cleaned)
    else {
        return Ok(());
    };
    let Some(leadership) = partition.leadership() else { return Ok(()) };
    let mut first_dirty_offset = partition.log.cleanable_end(compaction).await?;
    // A tombstone may go once it is older than `delete.retention.ms`, and every follower has
    // applied it. Otherwise a follower that returns could bring the deleted key back.
    let old_enough = partition.log.tombstone_horizon_for(compaction.delete_retention);
    let applied_everywhere = leadership.isr().compacted_on_all_followers();
    let mut tombstone_horizon = old_enough.min(applied_everywhere);
    // A backup must not lack a key whose newer value is not uploaded yet.
    if partition.uploading().is_some() {
        first_dirty_offset = first_dirty_offset.min(partition.remote_end());
    }
    // A consumer may have read a deleted value from the bucket, and come here for its tombstone.
    let remote = partition.remote_log().unwrap_or_default();
    if partition.uploading().is_some() || !remote.segments.is_empty() {
        tombstone_horizon = tombstone_horizon.min(remote.compaction.tombstone_horizon());
    }
    partition.set_cleanup_target(CleanupOffsets {
        log_start_offset: Offset(0),
        first_dirty_offset,
        tombstone_horizon,
    });
    Ok(())
}
