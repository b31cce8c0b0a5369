//! The wait of a fetch that has found less than `fetch.min.bytes`.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::plan::ReadPlan;
use crate::partition::replica::PartitionError;
use crate::storage::LogOffsets;

/// A follower should soon hear of a new high watermark or new cleanup offsets. The reply waits this
/// long for records to go with them, which saves a round trip on a busy partition.
const HIGH_WATERMARK_LINGER: Duration = Duration::from_millis(10);

#[derive(PartialEq, Eq)]
pub(super) enum Wakeup {
    /// Another read may find enough, or an error to report.
    LogsChanged,
    Deadline,
}

/// Brings a follower's deadline forward, because there are new offsets to tell it of.
pub(super) fn reply_soon(deadline: &mut Instant) {
    *deadline = (*deadline).min(Instant::now() + HIGH_WATERMARK_LINGER);
}

/// Waits until the logs may have gained `missing_bytes` between them, or until one of them fails or
/// enters another leader epoch.
pub(super) async fn for_more_data(
    plans: &[Result<ReadPlan<'_>, PartitionError>],
    missing_bytes: usize,
    is_follower: bool,
    deadline: &mut Instant,
) -> Wakeup {
    let plans = || plans.iter().flatten();
    let mut changes: FuturesUnordered<_> = plans()
        .map(|plan| next_change(plan.partition.log.watch_offsets(), plan.offsets, is_follower))
        .collect();
    let is_behind_open_transaction = plans().any(|plan| plan.end < plan.offsets.high_watermark);
    let mut appended_bytes = 0;
    loop {
        let next = async {
            match changes.next().await {
                Some(change) => change,
                // Every partition has an error, so there is no log to watch.
                None => std::future::pending().await,
            }
        };
        let Ok(Change { updates, before, after }) = timeout_at(*deadline, next).await else {
            return Wakeup::Deadline;
        };
        appended_bytes += after.bytes.saturating_sub(before.bytes);
        // A consumer may also gain records that were stored earlier, and become visible only now.
        // Their size is not known without reading them.
        let had_hidden_records =
            before.high_watermark < before.log_end_offset || is_behind_open_transaction;
        let may_have_enough =
            appended_bytes >= missing_bytes as u64 || (had_hidden_records && !is_follower);
        if may_have_enough || after.fault.is_some() || after.epoch != before.epoch {
            return Wakeup::LogsChanged;
        }
        if is_follower {
            reply_soon(deadline);
        }
        changes.push(next_change(updates, after, is_follower));
    }
}

/// A change of one log's offsets, with the channel on which to wait for the next.
struct Change {
    updates: watch::Receiver<LogOffsets>,
    before: LogOffsets,
    after: LogOffsets,
}

/// Waits until a log's offsets differ from `before` in a way that matters to the fetch's sender.
async fn next_change(
    mut updates: watch::Receiver<LogOffsets>,
    before: LogOffsets,
    is_follower: bool,
) -> Change {
    let matters = |now: &LogOffsets| {
        let matters_to_all = now.high_watermark != before.high_watermark
            || now.epoch != before.epoch
            || now.fault != before.fault;
        let matters_to_followers =
            now.log_end_offset != before.log_end_offset || now.cleanup != before.cleanup;
        matters_to_all || (is_follower && matters_to_followers)
    };
    let after = updates.wait_for(matters).await.map_or(before, |now| *now);
    Change { updates, before, after }
}
