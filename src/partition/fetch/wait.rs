//! The wait of a fetch that has found less than `fetch.min.bytes`.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::log_watch::LogChange;
use super::session::SessionPartitions;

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

/// Waits until the watched logs may have gained `missing_bytes` between them, or until one of them
/// fails or enters another leader epoch. Any other change brings a follower's `deadline` forward.
pub(super) async fn for_more_data(
    partitions: &mut SessionPartitions,
    missing_bytes: usize,
    is_behind_open_transaction: bool,
    deadline: &mut Instant,
) -> Wakeup {
    let mut appended_bytes = 0;
    loop {
        let Ok((key, LogChange { before, watch })) =
            timeout_at(*deadline, partitions.next_change()).await
        else {
            return Wakeup::Deadline;
        };
        let after = watch.known;
        appended_bytes += after.bytes.saturating_sub(before.bytes);
        // The size of two kinds of records is not known without reading them: those that a follower
        // may read before they are synced, and those that become visible to a consumer only now.
        let has_records_of_unknown_size = if watch.is_follower {
            after.written_end_offset > after.log_end_offset
        } else {
            before.high_watermark < before.log_end_offset || is_behind_open_transaction
        };
        let may_have_enough = appended_bytes >= missing_bytes as u64 || has_records_of_unknown_size;
        if may_have_enough || after.fault.is_some() || after.epoch != before.epoch {
            return Wakeup::LogsChanged;
        }
        if watch.is_follower {
            reply_soon(deadline);
        }
        partitions.watch(key, || watch);
    }
}
