//! Makes a follower's log follow its leader's reply to a fetch.

use super::client::PartitionReply;
use super::display_range;
use crate::base::env::when_testing_without;
use crate::base::types::{LeaderEpoch, Offset};
use crate::cluster::metadata::Image;
use crate::partition::replica::Partition;
use crate::storage::{Arrivals, CleanupOffsets, LogError};

/// Starts the log again, truncates it, or appends to it, as the reply calls for.
pub(super) async fn follow_leader(
    partition: &Partition,
    image: &Image,
    reply: PartitionReply,
) -> Result<(), LogError> {
    let log = &partition.log;
    let leader_cleanup = reply.cleanup_offsets();

    // This log ends before the leader's starts, so it starts again there. Being empty, it has
    // compacted nothing yet.
    if let Some(producer_state) = reply.producer_state_at_log_start() {
        let cleanup = CleanupOffsets { first_dirty_offset: Offset(0), ..leader_cleanup };
        return log.restart_at(partition.epoch, cleanup, producer_state).await;
    }

    // The leader has removed tombstones that this replica never got, so this log may hold records
    // that nothing would ever delete. It must be copied anew. This happens to a log from an old
    // backup, and to a replica that was removed and added again while its broker was down.
    let tombstone_horizon = leader_cleanup.tombstone_horizon;
    let mut has_missed_tombstones = tombstone_horizon > log.head_offset()
        && tombstone_horizon > log.offsets().cleanup.tombstone_horizon;
    when_testing_without!(PurgeAfterEveryReplica, { has_missed_tombstones = false });
    if has_missed_tombstones {
        let cleanup = CleanupOffsets { tombstone_horizon, ..CleanupOffsets::default() };
        return log.restart_at(partition.epoch, cleanup, &[]).await;
    }

    match reply.diverging_epoch() {
        Some(diverging) => truncate(partition, image, partition.divergence(diverging)).await,
        None => append(partition, reply, leader_cleanup),
    }
}

impl Partition {
    /// Where this log and its leader's diverge, given the leader's diverging epoch and where that ends
    /// in its log. It is the end of that epoch in whichever log has less of it (KIP-101, KIP-279). Our
    /// own high watermark would be the wrong place. It lags the leader's, so truncating there could
    /// drop acknowledged records.
    pub(crate) fn divergence(&self, (epoch, leader_end): (LeaderEpoch, Offset)) -> Offset {
        self.log.end_of_epoch(epoch).1.min(leader_end)
    }
}

pub(in crate::partition) async fn truncate(
    partition: &Partition,
    image: &Image,
    new_end: Offset,
) -> Result<(), LogError> {
    let log = &partition.log;
    // After an unclean election, even committed records go. Save them for the operator first.
    if new_end < log.offsets().high_watermark {
        let saved_as = log.save_before_truncation(partition.epoch, new_end).await?;
        let id = log.partition();
        tracing::warn!(
            topic = image.topic_name(id.topic),
            partition = id.index,
            end = new_end.0,
            saved_as = %saved_as.display(),
            "the new leader lacks committed records, so this replica drops them too"
        );
    }
    // Compaction may have removed records for the sake of later ones that go now. Only a new copy
    // brings those back.
    if new_end < log.offsets().cleanup.first_dirty_offset {
        return log.restart_at(partition.epoch, CleanupOffsets::default(), &[]).await;
    }
    log.truncate(partition.epoch, new_end).await
}

/// Queues the reply's batches, and follows the leader's high watermark and cleanup offsets.
fn append(
    partition: &Partition,
    mut reply: PartitionReply,
    leader_cleanup: CleanupOffsets,
) -> Result<(), LogError> {
    let log = &partition.log;
    let batches = reply.take_batches().map_err(|_| LogError::BadCopy)?;
    let disk_space = if batches.is_empty() {
        Ok(())
    } else {
        partition.check_disk_space(batches.iter().all(|batch| batch.header.is_control()))
    };
    if disk_space.is_ok() {
        log.append_copies(batches, &reply.arrivals(), partition.epoch, partition.sync_policy())?;
    }
    // Follow the leader's offsets even on a full disk, because cleanup is what frees space.
    log.limit_high_watermark(partition.epoch, Some(reply.high_watermark()));
    partition.set_cleanup_target(leader_cleanup);
    disk_space
}

/// For a follower whose leader cannot read the next batches. If this broker has set a corrupt store
/// aside, those batches may still be readable in there, and are then appended from it.
pub(super) async fn copy_from_set_aside(partition: &Partition, image: &Image) {
    let log = &partition.log;
    let start = log.head_offset();
    let copy = async {
        let batches = log.read_set_aside().await?;
        partition.check_disk_space(false)?;
        log.append_copies(batches, &Arrivals::default(), partition.epoch, partition.sync_policy())
    };
    // A failure needs no handling: the leader's next reply brings another try.
    if let Ok(end) = copy.await
        && end > start
    {
        let id = log.partition();
        tracing::warn!(
            topic = image.topic_name(id.topic),
            partition = id.index,
            offsets = display_range(start..end),
            "the leader cannot read these records, so they are taken from the copy that was set aside"
        );
    }
}
