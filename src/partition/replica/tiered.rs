//! A partition as the sum of its two tiers.
//!
//! ```text
//!   log start        local start      remote end        log end
//!       |================|================|
//!       |  remote tier   |================|================|
//!       |<-- read from ->|<-------- read from disk ------->|
//!          the bucket
//! ```
//!
//! What the storage layer and the followers call the log start offset is the *local start* here.
//!
//! Invariant: the local start passes the remote end only once the log start offset has. So whoever
//! needs both reads the local start first, and then finds every earlier record in the remote tier.

use std::sync::Arc;
use std::time::Duration;

use super::{Partition, PartitionError};
use crate::base::types::{LeaderEpoch, Offset, Timestamp};
use crate::cluster::controller::TierProposal;
use crate::cluster::metadata::RemoteLogChange;
use crate::config::Tiering;
use crate::storage::remote::{Download, RemoteChunk, RemoteError, RemoteLog, RemoteRead};
use crate::storage::{LogError, ReadLimit, TimestampAndOffset};

/// Where the first record from some offset on is to be read.
pub(in crate::partition) enum Source {
    /// The offset is the one that was asked for, or the local start if no tier has a record before it.
    Local(Offset),
    Remote(Arc<RemoteLog>),
}

impl From<RemoteError> for PartitionError {
    fn from(error: RemoteError) -> Self {
        match error {
            RemoteError::Pending(_) => Self::Downloading,
            RemoteError::Damaged => LogError::Unreadable.into(),
        }
    }
}

impl Partition {
    /// The first offset that a client can read, in either tier.
    pub(crate) fn log_start_offset(&self) -> Offset {
        let local_start = self.local_log_start_offset();
        match self.remote_log() {
            Some(remote) if !remote.segments.is_empty() => remote.start,
            Some(remote) => remote.start.max(local_start),
            None => local_start,
        }
    }

    pub(in crate::partition) fn local_log_start_offset(&self) -> Offset {
        self.log.log_start_offset()
    }

    pub(in crate::partition) fn remote_log(&self) -> Option<Arc<RemoteLog>> {
        self.tier.log(self.log.partition())
    }

    /// A deleted topic's remote tier goes a moment before its replicas stop. They must not answer
    /// meanwhile as if its records had expired. Call this after reading the remote tier.
    pub(super) fn check_not_deleted(&self) -> Result<(), PartitionError> {
        let topic = self.log.partition().topic;
        if self.is_tiered() && !self.tier.controller_client.has_topic(topic) {
            return Err(PartitionError::NotLeader);
        }
        Ok(())
    }

    /// The first offset that is not uploaded, or deleted.
    pub(in crate::partition) fn remote_end(&self) -> Offset {
        self.remote_log().map_or(Offset(0), |remote| remote.end())
    }

    /// The topic's settings for tiered storage, if they apply. A mirror's topic waits for its
    /// promotion, because its source may yet truncate records that are committed here.
    pub(in crate::partition) fn tiering(&self) -> Option<Tiering> {
        self.config.tiering.filter(|_| !self.is_read_only)
    }

    pub(crate) fn is_tiered(&self) -> bool {
        self.tiering().is_some()
    }

    /// Like [`Self::tiering`], but only if new records are to be uploaded.
    pub(in crate::partition) fn uploading(&self) -> Option<Tiering> {
        self.tiering().filter(|tiering| !tiering.is_copy_disabled)
    }

    pub(in crate::partition) fn source_of(&self, offset: Offset) -> Result<Source, PartitionError> {
        let local_start = self.local_log_start_offset();
        match self.remote_log() {
            Some(remote) if offset < remote.start => Err(PartitionError::OffsetOutOfRange),
            _ if offset >= local_start => Ok(Source::Local(offset)),
            Some(remote) if offset < remote.end() => Ok(Source::Remote(remote)),
            // A quorum that was recovered from an old voter has forgotten the latest uploads.
            Some(remote) if !remote.segments.is_empty() && self.leadership().is_some() => {
                Ok(Source::Local(local_start))
            }
            _ => self.check_not_deleted().and(Err(PartitionError::OffsetOutOfRange)),
        }
    }

    /// Reads from the remote tier without waiting for the store. No batch is read that begins at
    /// `wanted_end` or later.
    pub(in crate::partition) fn try_read_remote(
        &self,
        remote: &RemoteLog,
        from: Offset,
        (limit, wanted_end): (ReadLimit, Offset),
    ) -> Result<RemoteChunk, RemoteError> {
        let bucket = self.tier.bucket().map_err(|_| RemoteError::Damaged)?;
        let prefetch_to = Some(self.local_log_start_offset());
        bucket.try_read(remote, RemoteRead { from, limit, wanted_end, prefetch_to })
    }

    /// Completes when a read that has failed with `Downloading` may be worth another try.
    pub(crate) async fn await_download(&self) {
        match self.tier.bucket().map(|bucket| bucket.next_download()) {
            Ok(download) => Download::progress(download).await,
            Err(_) => tokio::time::sleep(Duration::from_secs(1)).await,
        }
    }

    /// The first record before `end` whose time is `target` or later. With `None` as the target, it
    /// is the first that has the greatest time.
    pub(super) async fn find_in_both_tiers(
        &self,
        target: Option<Timestamp>,
        end: Offset,
    ) -> Result<Option<TimestampAndOffset>, PartitionError> {
        let local = match target {
            Some(target) => self.log.find_by_time(target, end).await?,
            None => self.log.find_latest(end).await?,
        };
        // This comes second, so that it covers whatever has left the disk during the first search.
        let local_start = self.local_log_start_offset();
        let Some(remote) = self.remote_log().filter(|remote| !remote.segments.is_empty()) else {
            return Ok(local);
        };
        if remote.start >= local_start {
            // The local log may not have caught up with a deletion yet.
            let is_deleted = local.is_some_and(|found| found.offset < remote.start);
            return if is_deleted { Err(PartitionError::OffsetNotAvailable) } else { Ok(local) };
        }
        let bucket = self.tier.bucket()?;
        let target = match target {
            Some(target) => target,
            None => {
                let latest = bucket.max_timestamp(&remote).await?;
                local.map_or(latest, |found| found.timestamp.max(latest))
            }
        };
        let earlier =
            bucket.find_by_time(&remote, target, remote.start..local_start.min(end)).await?;
        Ok(earlier.filter(|found| found.offset < end).or(local))
    }

    /// The leader epoch in which the record at `offset` was written.
    pub(super) fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        self.remote_log().and_then(|remote| remote.epoch_at(offset)).or(self.log.epoch_at(offset))
    }

    pub(in crate::partition) fn proposal(&self, change: RemoteLogChange) -> TierProposal {
        TierProposal { leader_epoch: self.epoch.0, change, replaces: Vec::new() }
    }
}
