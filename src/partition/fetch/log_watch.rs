//! Watches many logs at once for changes that matter to the sender of a fetch. Waiting costs
//! nothing for the logs that stand still.

use futures_util::future::{AbortHandle, Abortable, BoxFuture, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::watch;

use super::types::PartitionKey;
use crate::storage::LogOffsets;

/// A wait for one log's offsets to differ from `known`.
pub(super) struct LogWatch {
    pub(super) updates: watch::Receiver<LogOffsets>,
    pub(super) known: LogOffsets,
    pub(super) is_follower: bool,
}

pub(super) struct LogChange {
    pub(super) before: LogOffsets,
    /// Knows the offsets after the change, and would wait for the next.
    pub(super) watch: LogWatch,
}

fn differ(before: &LogOffsets, now: &LogOffsets, is_follower: bool) -> bool {
    now.high_watermark != before.high_watermark
        || now.epoch != before.epoch
        || now.fault != before.fault
        || now.cleanup != before.cleanup
        || (is_follower && now.written_end_offset != before.written_end_offset)
}

#[derive(Default)]
pub(super) struct LogWatches(
    FuturesUnordered<Abortable<BoxFuture<'static, (PartitionKey, LogChange)>>>,
);

/// Dropping this ends a watch.
pub(super) struct WatchHandle(AbortHandle);

impl Drop for WatchHandle {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl LogWatches {
    pub(super) fn add(&mut self, key: PartitionKey, mut watch: LogWatch) -> WatchHandle {
        // Each idle partition keeps this future, so it holds the offsets only once.
        let wait = async move {
            let has_changed = |now: &LogOffsets| differ(&watch.known, now, watch.is_follower);
            let after = watch.updates.wait_for(has_changed).await.map_or(watch.known, |now| *now);
            let before = std::mem::replace(&mut watch.known, after);
            (key, LogChange { before, watch })
        };
        let (change, handle) = abortable(wait.boxed());
        self.0.push(change);
        WatchHandle(handle)
    }

    /// The next change, which ends its watch. Without any watch, this waits for ever.
    pub(super) async fn next(&mut self) -> (PartitionKey, LogChange) {
        loop {
            match self.0.next().await {
                Some(Ok(change)) => return change,
                Some(Err(_aborted)) => {}
                None => std::future::pending().await,
            }
        }
    }
}
