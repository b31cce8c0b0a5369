//! What the metadata knows of a partition's remote tier. These are Protocol Buffers: add fields, and
//! never reuse a tag.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use prost::Message;

use crate::base::types::{LeaderEpoch, Offset, Timestamp};

/// The size of every part of an object but the last. It is a part of the stored format.
pub(super) const PART_BYTES: u64 = 16 << 20;

/// The place in the store that one cluster writes to. It is random, because clusters that were set
/// up from the same example have the same cluster id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Folder(pub(crate) u64);

impl Folder {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        u64::from_str_radix(name, 16).ok().map(Self).filter(|folder| folder.to_string() == name)
    }

    pub(crate) fn objects(self) -> String {
        format!("{self}/objects")
    }

    /// It is never empty once the folder has objects.
    pub(crate) fn snapshots(self) -> String {
        format!("{self}/snapshots")
    }

    /// The message for a store that lacks this folder.
    pub(crate) fn absence(self) -> String {
        format!(
            "the store lacks this cluster's folder {self}; give every broker the same \
             remote.log.storage.url, and share the directory if it is one"
        )
    }
}

impl fmt::Display for Folder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Message)]
pub(crate) struct ObjectId {
    #[prost(fixed64, tag = "1")]
    folder: u64,
    /// The version of the metadata when the upload began.
    #[prost(uint64, tag = "2")]
    pub(crate) version: u64,
    #[prost(fixed64, tag = "3")]
    nonce: u64,
}

impl ObjectId {
    pub(crate) fn new(folder: Folder, version: u64, nonce: u64) -> Self {
        Self { folder: folder.0, version, nonce }
    }

    pub(crate) fn folder(self) -> Folder {
        Folder(self.folder)
    }

    /// The random number comes first, because S3 limits the rate of requests to each range of keys.
    pub(crate) fn key(self, part: u64) -> String {
        format!("{}/{:016x}-{}.{part}", self.folder().objects(), self.nonce, self.version)
    }

    /// The object and the part that a name in [`Folder::objects`] stands for.
    pub(crate) fn parse(folder: Folder, name: &str) -> Option<(Self, u64)> {
        let (nonce, rest) = name.split_once('-')?;
        let (version, part) = rest.split_once('.')?;
        let id = Self::new(folder, version.parse().ok()?, u64::from_str_radix(nonce, 16).ok()?);
        Some((id, part.parse().ok()?))
    }
}

/// A range of a log's offsets, in one object. Its last batch ends where the range does.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Segment {
    #[prost(message, required, tag = "1")]
    pub(crate) object: ObjectId,
    /// The size of the whole object.
    #[prost(uint64, tag = "2")]
    pub(crate) object_bytes: u64,
    /// Where the pages begin in the object. The index follows them.
    #[prost(uint64, tag = "3")]
    pub(super) position: u64,
    /// The size of the batches.
    #[prost(uint64, tag = "4")]
    pub(crate) bytes: u64,
    #[prost(uint64, tag = "5")]
    pub(super) index_bytes: u64,
    #[prost(fixed32, tag = "6")]
    pub(super) index_checksum: u32,
    #[prost(int64, tag = "7")]
    pub(super) start: i64,
    #[prost(int64, tag = "8")]
    pub(super) end: i64,
    #[prost(sint64, tag = "9")]
    pub(super) max_timestamp: i64,
    /// When the last batch arrived at its partition.
    #[prost(int64, tag = "10")]
    pub(super) arrival: i64,
    /// Each leader epoch that has batches here, with the first of them. Both rise.
    #[prost(message, repeated, tag = "11")]
    pub(super) epochs: Vec<EpochStart>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct EpochStart {
    #[prost(int32, tag = "1")]
    pub(super) epoch: i32,
    #[prost(int64, tag = "2")]
    pub(super) start: i64,
}

impl Segment {
    #[cfg(test)]
    pub(crate) fn spanning(object: ObjectId, offsets: Range<Offset>) -> Self {
        Self { object, start: offsets.start.0, end: offsets.end.0, ..Self::default() }
    }

    pub(crate) fn offsets(&self) -> Range<Offset> {
        Offset(self.start)..Offset(self.end)
    }

    /// The time from which its age counts. As for a local batch, that is the later of its greatest
    /// timestamp and its arrival.
    pub(crate) fn time(&self) -> Timestamp {
        Timestamp(self.max_timestamp.max(self.arrival))
    }

    /// The earlier of those two times, by which a consumer's lag is measured.
    pub(crate) fn lag_time(&self) -> Timestamp {
        let has_timestamp = self.max_timestamp >= 0;
        Timestamp(if has_timestamp { self.max_timestamp.min(self.arrival) } else { self.arrival })
    }

    /// The bytes that it takes of its object.
    pub(crate) fn stored_bytes(&self) -> u64 {
        self.bytes + self.index_bytes
    }

    pub(crate) fn object_parts(&self) -> u64 {
        self.object_bytes.div_ceil(PART_BYTES)
    }

    pub(super) fn pages(&self) -> Range<u64> {
        self.position..self.position + self.bytes
    }

    pub(super) fn index(&self) -> Range<u64> {
        self.pages().end..self.pages().end + self.index_bytes
    }

    /// Roughly the size of its batches in `offsets`.
    pub(crate) fn bytes_in(&self, offsets: &Range<Offset>) -> u64 {
        let shared = (self.end.min(offsets.end.0) - self.start.max(offsets.start.0)).max(0);
        (self.bytes as f64 * shared as f64 / (self.end - self.start) as f64).ceil() as u64
    }
}

/// How far the remote tier is compacted. The fields mean what they do for a local log.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct RemoteCompaction {
    #[prost(int64, tag = "1")]
    pub(super) first_dirty_offset: i64,
    #[prost(int64, tag = "2")]
    pub(super) tombstone_horizon: i64,
    #[prost(message, repeated, tag = "3")]
    pub(super) delete_horizons: Vec<DeleteHorizon>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(super) struct DeleteHorizon {
    #[prost(int64, tag = "1")]
    pub(super) end: i64,
    #[prost(int64, tag = "2")]
    pub(super) time: i64,
}

impl RemoteCompaction {
    pub(crate) fn first_dirty_offset(&self) -> Offset {
        Offset(self.first_dirty_offset)
    }

    pub(crate) fn tombstone_horizon(&self) -> Offset {
        Offset(self.tombstone_horizon)
    }

    /// The offset before which tombstones were compacted at `cutoff` or earlier.
    pub(crate) fn tombstones_compacted_by(&self, cutoff: Timestamp) -> Offset {
        let expired = self.delete_horizons.iter().rfind(|horizon| horizon.time <= cutoff.0);
        Offset(expired.map_or(0, |horizon| horizon.end).max(self.tombstone_horizon))
    }

    pub(crate) fn covers(&self, earlier: &Self) -> bool {
        self.first_dirty_offset >= earlier.first_dirty_offset
            && self.tombstone_horizon >= earlier.tombstone_horizon
    }
}

/// The remote tier of one partition.
///
/// Invariant: each segment begins where the previous one ends, and ends after `start`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct RemoteLog {
    /// The partition's log start offset. It stays when retention has removed every segment.
    pub(crate) start: Offset,
    pub(crate) segments: Vec<Arc<Segment>>,
    pub(crate) compaction: RemoteCompaction,
}

impl RemoteLog {
    /// The first offset that is not uploaded.
    pub(crate) fn end(&self) -> Offset {
        self.segments.last().map_or(self.start, |last| Offset(last.end))
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.segments.iter().map(|segment| segment.bytes).sum()
    }

    /// The segments that have any of `offsets`.
    pub(crate) fn overlapping(&self, offsets: Range<Offset>) -> &[Arc<Segment>] {
        &self.segments[self.positions_of(offsets)]
    }

    fn positions_of(&self, offsets: Range<Offset>) -> Range<usize> {
        let first = self.segments.partition_point(|it| it.end <= offsets.start.0);
        first..first.max(self.segments.partition_point(|it| it.start < offsets.end.0))
    }

    /// Puts `segment` at the end, or in the place of the segments that have its offsets.
    pub(crate) fn insert(&mut self, segment: Segment) {
        if self.segments.is_empty() {
            self.start = self.start.max(segment.offsets().start);
        }
        let replaced = self.positions_of(segment.offsets());
        self.segments.splice(replaced, [Arc::new(segment)]);
    }

    pub(crate) fn delete_before(&mut self, start: Offset) {
        self.start = self.start.max(start);
        self.segments.drain(..self.segments.partition_point(|it| it.end <= start.0));
    }

    /// The leader epoch in which the record at `offset` was written.
    pub(crate) fn epoch_at(&self, offset: Offset) -> Option<LeaderEpoch> {
        let epochs = &self.overlapping(offset..offset.next()).first()?.epochs;
        let begun = epochs.iter().rfind(|it| it.start <= offset.0);
        begun.or(epochs.first()).map(|it| LeaderEpoch(it.epoch))
    }

    pub(crate) fn last_epoch(&self) -> Option<LeaderEpoch> {
        Some(LeaderEpoch(self.segments.last()?.epochs.last()?.epoch))
    }

    /// The greatest leader epoch up to `epoch`, and where the next one begins if that is here too.
    pub(crate) fn end_of_epoch(&self, epoch: LeaderEpoch) -> (Option<LeaderEpoch>, Option<Offset>) {
        let is_up_to = |it: &EpochStart| it.epoch <= epoch.0;
        let passed = self.segments.partition_point(|it| it.epochs.iter().all(is_up_to));
        let around = self.segments[passed.saturating_sub(1)..].iter().take(2);
        let starts = around.flat_map(|segment| &segment.epochs);
        let found = starts.clone().take_while(|it| is_up_to(it)).last();
        let next = starts.clone().find(|it| !is_up_to(it));
        (found.map(|it| LeaderEpoch(it.epoch)), next.map(|it| Offset(it.start)))
    }
}
