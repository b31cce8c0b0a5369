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

impl LogWatch {
    async fn changed(mut self) -> LogChange {
        let before = self.known;
        let matters = |now: &LogOffsets| {
            now.high_watermark != before.high_watermark
                || now.epoch != before.epoch
                || now.fault != before.fault
                || now.cleanup != before.cleanup
                || (self.is_follower && now.written_end_offset != before.written_end_offset)
        };
        self.known = self.updates.wait_for(matters).await.map_or(before, |now| *now);
        LogChange { before, watch: self }
    }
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
    pub(super) fn add(&mut self, key: PartitionKey, watch: LogWatch) -> WatchHandle {
        let (change, handle) = abortable(watch.changed().map(|change| (key, change)).boxed());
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
