//! Copies records from the disk to the bucket.
//!
//! Invariant: only records below the last stable offset are uploaded. No clean election can take
//! those back, and the outcome of each one's transaction is known.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::RemoteLogManager;
use super::packer::{LARGE_SEGMENT_BYTES, Packer};
use crate::base::env::when_testing_without;
use crate::base::types::{Offset, PartitionId, Timestamp};
use crate::config::Tiering;
use crate::partition::replica::{Partition, PartitionError};
use crate::storage::remote::{Folder, ObjectWriter, Segment, SegmentWriter, Work};
use crate::storage::{LogError, ReadLimit};

/// A partition with this much to upload does not wait for the interval. In one pass it gets no new
/// segment after this much, so that a backlog does not keep the others waiting.
const UPLOAD_BYTES: u64 = 256 << 20;
/// Reads of this size leave a disk thread free often enough for the writes.
const READ_BYTES: usize = 1 << 20;

/// What the partitions that a broker leads have yet to upload.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backlog {
    /// An estimate. After a start it is too high, until each partition has caught up once.
    pub(crate) bytes: u64,
    /// When the partition that has waited longest last had nothing to upload.
    pub(crate) since: Option<Instant>,
}

#[derive(Default)]
pub(super) struct Uploader {
    progress: BTreeMap<PartitionId, Progress>,
    next_full_pass: Option<Instant>,
    /// The folder that this broker has seen in its own store.
    confirmed_folder: Option<Folder>,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    /// The log's count of appended bytes when its uploads last caught up.
    uploaded_bytes: u64,
    waiting_since: Option<Instant>,
    /// Its next records are damaged on disk.
    is_unreadable: bool,
}

/// A partition that has records to upload.
struct Waiting {
    partition: Partition,
    tiering: Tiering,
    bytes: u64,
    since: Instant,
}

#[derive(Debug, thiserror::Error)]
enum CopyError {
    /// Only this partition is affected.
    #[error(transparent)]
    Log(#[from] PartitionError),
    #[error(transparent)]
    Store(#[from] io::Error),
}

impl RemoteLogManager {
    pub(super) async fn upload_in_background(self: Arc<Self>) -> anyhow::Result<()> {
        loop {
            let outcome = self.upload_pass(false).await;
            if !matches!(outcome, Ok(true)) {
                sleep(self.settings.task_interval).await;
            }
        }
    }

    /// Uploads all that is committed now, as far as `remote.copy.lag.*` allows.
    pub(crate) async fn upload_all(&self) -> io::Result<()> {
        while self.upload_pass(true).await? {}
        self.bucket
            .faults()
            .remove(&Work::Upload)
            .map_or(Ok(()), |cause| Err(io::Error::other(cause)))
    }

    /// Returns whether a partition that was due has more to upload.
    async fn upload_pass(&self, takes_all: bool) -> io::Result<bool> {
        let mut uploader = self.uploader.lock().await;
        let now = Instant::now();
        let mut waiting = self.find_waiting(&mut uploader);
        let next_full_pass =
            *uploader.next_full_pass.get_or_insert(now + self.settings.upload_interval);
        // All trickling partitions go at the same time, so that they can share objects.
        let is_full_pass = takes_all || now >= next_full_pass;
        waiting.retain(|it| is_full_pass || it.is_due(now));
        let has_work = !waiting.is_empty();
        let outcome = self.upload(&mut uploader, waiting).await;
        if is_full_pass && matches!(outcome, Ok(false)) {
            uploader.next_full_pass = Some(now + self.settings.upload_interval);
        }
        if has_work {
            // The backlog has changed.
            self.find_waiting(&mut uploader);
        }
        // A pass with nothing due says nothing about the store, unless nothing waits at all.
        if has_work || self.backlog().since.is_none() {
            let fault = match &outcome {
                Ok(_) => self.describe_damage(&uploader),
                Err(error) => Some(error.to_string()),
            };
            self.bucket.report(Work::Upload, fault);
        }
        outcome
    }

    /// Names a partition whose uploads are held up by damaged records, if there is one.
    fn describe_damage(&self, uploader: &Uploader) -> Option<String> {
        let (&id, _) = uploader.progress.iter().find(|(_, progress)| progress.is_unreadable)?;
        let name = self.tier.controller_client.image().partition_name(id);
        Some(format!("the disk has damaged records of {name}"))
    }

    fn find_waiting(&self, uploader: &mut Uploader) -> Vec<Waiting> {
        let earlier = std::mem::take(&mut uploader.progress);
        let mut waiting = Vec::new();
        for partition in self.led_partitions() {
            let Some(tiering) = partition.uploading() else { continue };
            let id = partition.log.partition();
            let offsets = partition.log.offsets();
            let mut progress = earlier.get(&id).copied().unwrap_or_default();
            if partition.uploadable().is_empty() {
                progress.waiting_since = None;
                progress.is_unreadable = false;
                if partition.remote_end() >= offsets.log_end_offset {
                    progress.uploaded_bytes = offsets.bytes;
                }
            } else {
                let since = *progress.waiting_since.get_or_insert_with(Instant::now);
                // A truncation or a move to another directory can lower the log's count.
                let bytes = offsets.bytes.checked_sub(progress.uploaded_bytes).unwrap_or(u64::MAX);
                waiting.push(Waiting {
                    partition,
                    tiering,
                    bytes: bytes.min(offsets.size()),
                    since,
                });
            }
            uploader.progress.insert(id, progress);
        }
        *self.backlog.lock() = Backlog {
            bytes: waiting.iter().map(|it| it.bytes).sum(),
            since: waiting.iter().map(|it| it.since).min(),
        };
        waiting
    }

    async fn upload(&self, uploader: &mut Uploader, mut due: Vec<Waiting>) -> io::Result<bool> {
        if due.is_empty() {
            return Ok(false);
        }
        self.confirm_folder(uploader).await?;
        // A large segment ends the object before it, so the small ones go side by side.
        due.sort_by_key(|it| it.bytes >= LARGE_SEGMENT_BYTES);
        let began = Instant::now();
        let mut packer = Packer::new(self);
        let mut finished = Vec::new();
        let mut unfinished = Vec::new();
        for Waiting { partition, tiering, bytes, .. } in due {
            let id = partition.log.partition();
            let uploaded_bytes = partition.log.offsets().bytes;
            match self.upload_partition(&partition, tiering, bytes, &mut packer).await {
                Ok(true) => finished.push((id, uploaded_bytes)),
                Ok(false) => unfinished.push(id),
                Err(CopyError::Store(error)) => return Err(error),
                Err(CopyError::Log(PartitionError::Log(LogError::Unreadable))) => {
                    uploader.progress.entry(id).or_default().is_unreadable = true
                }
                // The partition has a new leader, or its records were deleted meanwhile.
                Err(CopyError::Log(_)) => {}
            }
        }
        let refused = packer.finish().await?;
        for (id, uploaded_bytes) in finished.into_iter().filter(|(id, _)| !refused.contains(id)) {
            uploader.progress.insert(
                id,
                Progress { uploaded_bytes, waiting_since: Some(began), is_unreadable: false },
            );
        }
        Ok(unfinished.iter().any(|id| !refused.contains(id)))
    }

    /// Fails unless this broker's store has the cluster's folder. A broker with another URL, or with
    /// a directory that is not shared, would put records where no other could read them.
    async fn confirm_folder(&self, uploader: &mut Uploader) -> io::Result<()> {
        let image = self.tier.controller_client.image();
        let Some(folder) = image.tiers.folder.as_ref().map(|state| state.folder()) else {
            // The store's own error, if it has one, tells the operator what to mend.
            self.bucket.list("").await?;
            return Err(io::Error::other("no broker has reached the bucket yet"));
        };
        if uploader.confirmed_folder != Some(folder) {
            if self.bucket.list(&folder.snapshots()).await?.is_empty() {
                let is_new = image.tiers.segments().all(|it| it.object.folder() != folder);
                let absence = folder.absence();
                let cause = if is_new {
                    format!("either the first snapshot is late, or {absence}")
                } else {
                    absence
                };
                return Err(io::Error::other(cause));
            }
            uploader.confirmed_folder = Some(folder);
        }
        Ok(())
    }

    /// Returns whether it has packed all that may be uploaded now. That is about `bytes`.
    async fn upload_partition(
        &self,
        partition: &Partition,
        tiering: Tiering,
        bytes: u64,
        packer: &mut Packer<'_>,
    ) -> Result<bool, CopyError> {
        let now = self.tier.controller_client.clock().read();
        let mut offsets = partition.uploadable();
        if let Some(lag) = tiering.copy_lag {
            let end = partition.log.first_retained(lag, now, offsets.end).await;
            offsets.end = end.map_err(PartitionError::from)?;
        }
        // A remote tier has no gap between its segments, even if it has one between its records.
        let remote = partition.remote_log().filter(|remote| !remote.segments.is_empty());
        let mut start = remote.map_or(offsets.start, |remote| remote.end());
        let mut packed_bytes = 0;
        while packed_bytes < UPLOAD_BYTES {
            let expected_bytes =
                bytes.saturating_sub(packed_bytes).min(partition.max_segment_bytes());
            let object = packer.object_for(expected_bytes).await?;
            let copy = partition.copy_segment(object, start, offsets.clone(), now.stamp);
            let Some(segment) = copy.await? else { return Ok(true) };
            packed_bytes += segment.bytes;
            start = segment.offsets().end;
            offsets.start = start;
            packer.add(partition, segment, &[]);
            if offsets.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Waiting {
    /// Whether the partition should not wait for `remote.log.upload.interval.ms`.
    fn is_due(&self, now: Instant) -> bool {
        let Tiering { local_retention, segment_age, .. } = self.tiering;
        let max_bytes = self.partition.max_segment_bytes().min(UPLOAD_BYTES);
        let max_wait = local_retention.age.unwrap_or(Duration::MAX).min(segment_age);
        self.bytes >= max_bytes.min(local_retention.bytes.unwrap_or(u64::MAX))
            || now - self.since >= max_wait
    }
}

impl Partition {
    fn uploadable(&self) -> Range<Offset> {
        let offsets = self.log.offsets();
        let mut end = self.last_stable_offset().min(offsets.high_watermark);
        when_testing_without!(UploadDecidedOnly, { end = offsets.high_watermark });
        offsets.cleanup.log_start_offset.max(self.remote_end())..end
    }

    /// Writes the first batches of `offsets` as a segment that begins at `start`. `None` if there are
    /// none.
    async fn copy_segment(
        &self,
        object: &mut ObjectWriter,
        start: Offset,
        offsets: Range<Offset>,
        now: Timestamp,
    ) -> Result<Option<Segment>, CopyError> {
        let mut writer = SegmentWriter::new(object, start);
        let mut next = offsets.start;
        while writer.bytes() < self.max_segment_bytes() && !writer.is_crowded() {
            let cleanup = self.check_read(next)?;
            let chunk = self.log.read(next, ReadLimit::new(offsets.end, READ_BYTES)).await;
            self.check_read(next)?;
            let chunk = match chunk {
                // What lies before damaged records can be uploaded all the same.
                Err(LogError::Unreadable) if writer.bytes() > 0 => break,
                chunk => chunk.map_err(PartitionError::from)?,
            };
            if chunk.batches.is_empty() {
                break;
            }
            let Some(aborted) = self.aborted_among(&chunk, next, cleanup).await? else { continue };
            writer.add(chunk.batches, &aborted).await?;
            next = writer.end();
        }
        if writer.bytes() == 0 {
            return Ok(None);
        }
        let last = Offset(next.0 - 1);
        let arrivals = self.log.arrivals(last..next).await.map_err(PartitionError::from)?;
        // An arrival in the future comes from a clock that was wrong.
        Ok(Some(writer.finish(arrivals.at(last).map_or(now, |time| time.min(now))).await?))
    }
}
