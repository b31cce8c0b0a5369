//! Raises the log start offsets of tiered partitions by `retention.ms` and `retention.bytes`.
//!
//! The new offset goes into the metadata first, and `cleanup/` then has the local log follow it. It
//! needs no request to the store.

use std::sync::Arc;

use tokio::time::sleep;

use super::RemoteLogManager;
use crate::base::clock::Time;
use crate::base::types::{Offset, Timestamp};
use crate::cluster::metadata::RemoteLogChange;
use crate::partition::cleanup::FIRST_CHECK_WITHIN;
use crate::partition::replica::Partition;
use crate::storage::LogError;

const PROPOSALS_PER_CALL: usize = 10_000;

impl RemoteLogManager {
    pub(super) async fn retain_in_background(self: Arc<Self>) -> anyhow::Result<()> {
        let controller_client = &self.tier.controller_client;
        sleep(self.config.retention_check_interval.min(FIRST_CHECK_WITHIN)).await;
        loop {
            for partitions in self.led_partitions().chunks(PROPOSALS_PER_CALL) {
                let mut proposals = Vec::new();
                for partition in partitions {
                    // The storage layer reports its own errors, and the next pass tries again.
                    if let Ok(start) =
                        partition.first_retained(controller_client.clock().read()).await
                        && start > partition.log_start_offset()
                    {
                        let change = RemoteLogChange::starting_at(partition.log.partition(), start);
                        proposals.push(partition.proposal(change));
                    }
                }
                if !proposals.is_empty() {
                    tracing::info!(
                        partitions = proposals.len(),
                        "retention deletes tiered records"
                    );
                    controller_client.propose_tiers(proposals).await;
                }
            }
            sleep(self.config.retention_check_interval).await;
        }
    }
}

impl Partition {
    /// Records that are only in the bucket go by whole segments, as in Kafka.
    async fn first_retained(&self, now: Time) -> Result<Offset, LogError> {
        let Some(retention) = self.config.retention.filter(|_| self.config.is_cleaned) else {
            return Ok(Offset(0));
        };
        let local_start = self.local_log_start_offset();
        let remote = self.remote_log().unwrap_or_default();
        let remote_only = remote.start..local_start;
        let segments = remote.overlapping(remote_only.clone());
        let oldest = retention.age.map_or(Timestamp(i64::MIN), |age| now.cutoff(age));
        let mut size =
            self.size() + segments.iter().map(|it| it.bytes_in(&remote_only)).sum::<u64>();
        let mut start = remote.start;
        for segment in segments.iter().filter(|_| !remote_only.is_empty()) {
            size -= segment.bytes_in(&remote_only);
            let is_excess = retention.bytes.is_some_and(|limit| size >= limit);
            if segment.time() >= oldest && !is_excess {
                return Ok(start);
            }
            start = segment.offsets().end.min(local_start);
        }
        let retained = self.log.first_retained(retention, now, Offset::MAX).await?;
        // The local start may have risen meanwhile, over records that are to stay in the bucket.
        Ok(if self.local_log_start_offset() == local_start { retained } else { start })
    }
}
