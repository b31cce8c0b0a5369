//! Advances log start offsets by `retention.ms` and `retention.bytes`. For a tiered partition it
//! applies `local.retention.*` instead, and only to records that are uploaded.

use std::collections::BTreeMap;

use crate::base::clock::{Clock, Time};
use crate::base::env::when_testing_without;
use crate::base::types::{Offset, TopicId};
use crate::config::Retention;
use crate::partition::replica::Partition;
use crate::partition::view::View;
use crate::storage::{CleanupOffsets, LogError};

/// Finding a log's new start waits for the fsync of any deletion in the same directory. So this
/// many partitions are checked before the first of their deletions begins.
const PARTITIONS_PER_BATCH: usize = 256;

/// What a scheduled check deletes from one topic, for the log line.
#[derive(Default)]
struct Deleted {
    partitions: usize,
    offsets: i64,
}

/// Checks the partitions that this broker leads. Between scheduled checks, it looks only at the
/// logs that are well over their size limit, or on a full disk.
pub(super) async fn check_all(view: &View, clock: &Clock, is_scheduled: bool) {
    let mut new_starts = Vec::new();
    let mut deleted_by_topic = BTreeMap::<TopicId, Deleted>::new();
    // A mirrored log starts where its source does.
    for partition in view.led_partitions().filter(|partition| !partition.is_read_only) {
        partition.resume_delete_records();
        let is_due = is_scheduled || !partition.log.dir().has_room();
        // The storage layer reports its own errors, and the next pass tries again.
        let Ok(Some(start)) = first_retained_offset(partition, is_due, clock.read()).await else {
            continue;
        };
        let old_start = partition.local_log_start_offset();
        if is_scheduled && start > old_start && !partition.is_tiered() {
            let deleted = deleted_by_topic.entry(partition.log.partition().topic).or_default();
            deleted.partitions += 1;
            deleted.offsets += start.0 - old_start.0;
        }
        new_starts.push((partition, start));
        if new_starts.len() == PARTITIONS_PER_BATCH {
            begin_deletions(&mut new_starts);
        }
    }
    begin_deletions(&mut new_starts);
    for (topic, Deleted { partitions, offsets }) in deleted_by_topic {
        let topic = &*view.image.topics[&topic].name;
        tracing::info!(topic, partitions, offsets, "retention deletes records");
    }
}

fn begin_deletions(new_starts: &mut Vec<(&Partition, Offset)>) {
    for (partition, start) in new_starts.drain(..) {
        partition.set_cleanup_target(CleanupOffsets::starting_at(start));
    }
}

/// Where retention wants the local log to start. `None` if the log needs no check now.
async fn first_retained_offset(
    partition: &Partition,
    is_due: bool,
    now: Time,
) -> Result<Option<Offset>, LogError> {
    // A tiered partition's log start offset comes from the metadata, and `tiering/` raises it.
    let remote_start = partition.remote_log().map(|remote| remote.start);
    let remote_start = remote_start.filter(|&start| start > partition.local_log_start_offset());
    let Some((retention, end)) = local_retention(partition) else { return Ok(remote_start) };
    let is_well_over = |limit: u64| partition.size() > limit + size_slack(partition, limit);
    let needs_check = is_due || retention.bytes.is_some_and(is_well_over);
    if !needs_check || partition.size() == 0 || end <= partition.local_log_start_offset() {
        return Ok(remote_start);
    }
    Ok(remote_start.max(Some(partition.log.first_retained(retention, now, end).await?)))
}

/// The limits for the records on disk, and the offset up to which they may delete.
fn local_retention(partition: &Partition) -> Option<(Retention, Offset)> {
    if !partition.is_tiered() {
        let retention = partition.config.retention.filter(|_| partition.config.is_cleaned)?;
        return Some((retention, Offset::MAX));
    }
    // While uploads are switched off, the disk keeps all that it has.
    let tiering = partition.uploading()?;
    let mut end = partition.remote_end();
    when_testing_without!(ListBeforeDeleting, { end = Offset::MAX });
    Some((tiering.local_retention, end))
}

/// By how much a log may exceed its `retention.bytes` between two scheduled checks: an eighth of
/// that limit, or `segment.bytes` if that is less.
fn size_slack(partition: &Partition, retention_bytes: u64) -> u64 {
    (retention_bytes / 8).min(partition.config.segment_bytes)
}
