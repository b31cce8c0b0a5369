//! What retention and compaction have done to a log, and what they are asked to do.
//!
//! Invariant: they change only batches that are below the high watermark and that the stored
//! checkpoint covers, so the log's state never depends on a changed entry. A cleanup offset rises
//! only once the work for it is synced.

use std::io;
use std::time::Duration;

use prost::Message;

use crate::base::types::{Offset, Timestamp};
use crate::protocol::batch::CompressionLevels;
use crate::storage::index::{LogId, put_with_spare, state_key};
use crate::storage::store::{Family, Store, WriteBatch, damaged};

/// Bounds the size of a stored cleanup state.
const MAX_DELETE_HORIZONS: usize = 64;

/// How far retention and compaction have gone. The leader decides these offsets, and its followers
/// clean their logs up to the same ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CleanupOffsets {
    /// The first offset that can be read. It may lie inside a batch.
    pub(crate) log_start_offset: Offset,
    /// The log is compacted up to here: no key occurs twice before this offset.
    pub(crate) first_dirty_offset: Offset,
    /// Tombstones before this offset may be gone.
    pub(crate) tombstone_horizon: Offset,
}

impl CleanupOffsets {
    pub(crate) fn starting_at(start: Offset) -> Self {
        Self { log_start_offset: start, ..Self::default() }
    }

    /// The greater of each offset.
    pub(crate) fn join(self, other: Self) -> Self {
        Self {
            log_start_offset: self.log_start_offset.max(other.log_start_offset),
            first_dirty_offset: self.first_dirty_offset.max(other.first_dirty_offset),
            tombstone_horizon: self.tombstone_horizon.max(other.tombstone_horizon),
        }
    }

    /// Whether each offset is at least that of `other`.
    pub(crate) fn covers(self, other: Self) -> bool {
        self.join(other) == self
    }
}

/// The topic settings that retention and compaction need while they edit a log.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct MaintenanceConfig {
    /// For batches that compaction compresses again.
    pub(crate) levels: CompressionLevels,
    /// Garbage collection runs at most this long after batches were removed.
    pub(crate) file_delete_delay: Duration,
}

/// How far retention and compaction are asked to go. It is kept in memory only.
#[derive(Clone, Copy, Default)]
pub(crate) struct CleanupTarget {
    pub(crate) offsets: CleanupOffsets,
    pub(crate) config: MaintenanceConfig,
}

/// What the store keeps about the retention and compaction of one log.
#[derive(Clone, Debug, Default)]
pub(crate) struct CleanupState {
    pub(crate) offsets: CleanupOffsets,
    /// The entries before this offset are deleted. It trails the log start offset, by whole
    /// batches.
    pub(crate) deleted_before: Offset,
    /// The greatest timestamp in the deleted entries. The time index has nothing before it.
    pub(crate) deleted_max_timestamp: Option<Timestamp>,
    /// How many of the batch bytes that the log's state counts are gone. It is signed, because
    /// compressing a batch again can make it larger.
    pub(crate) removed_bytes: i64,
    /// How many of the batch bytes that the state counts are compacted or deleted. The rest are
    /// dirty.
    pub(crate) cleaned_bytes: u64,
    /// Rises whenever batches are removed, which tells a usage record that its size is out of date.
    pub(crate) edit_count: u64,
    /// For each round of compaction that met new tombstones: the offset at which it ended, and
    /// when. `delete.retention.ms` counts from that time. Offsets and times both rise.
    pub(crate) delete_horizons: Vec<(Offset, Timestamp)>,
    /// `klamm storage repair` has left out records that other replicas may hold.
    pub(crate) has_holes: bool,
    /// A rebuild has marked entries as lost, and some may not be repaired yet.
    pub(crate) has_lost_entries: bool,
}

/// Adds to a list like [`CleanupState::delete_horizons`].
pub(crate) fn add_delete_horizon(
    horizons: &mut Vec<(Offset, Timestamp)>,
    end: Offset,
    time: Timestamp,
) {
    // An earlier round can have a later time only if the clock was ahead then. Correct that
    // time.
    for (_, earlier) in horizons.iter_mut() {
        *earlier = time.min(*earlier);
    }
    horizons.push((end, time));
    if horizons.len() > MAX_DELETE_HORIZONS {
        // Too many delete horizons: merge the two that are closest in time. Merging delays the
        // earlier one's tombstones, so the newest horizon takes no part. Otherwise each
        // compaction could delay the same tombstones again.
        let pairs = horizons[..MAX_DELETE_HORIZONS].windows(2).zip(0..);
        let closest = pairs.min_by_key(|(pair, _)| pair[1].1.0 - pair[0].1.0);
        horizons.remove(closest.map_or(0, |(_, index)| index));
    }
}

impl CleanupState {
    /// Makes the records from `offset` on count as dirty, so that they are compacted again.
    pub(crate) fn lower_first_dirty_offset(&mut self, offset: Offset) {
        self.offsets.first_dirty_offset = self.offsets.first_dirty_offset.min(offset);
        self.offsets.tombstone_horizon = self.offsets.tombstone_horizon.min(offset);
        for (end, _) in &mut self.delete_horizons {
            *end = offset.min(*end);
        }
    }

    pub(crate) fn put(&self, write: &mut WriteBatch, id: LogId) {
        let delete_horizons = self
            .delete_horizons
            .iter()
            .map(|&(end, time)| StoredDeleteHorizon { end: end.0, time: time.0 });
        let stored = StoredCleanupState {
            start: self.offsets.log_start_offset.0,
            first_dirty_offset: self.offsets.first_dirty_offset.0,
            tombstone_horizon: self.offsets.tombstone_horizon.0,
            deleted_before: self.deleted_before.0,
            deleted_max_timestamp: self.deleted_max_timestamp.map(|time| time.0),
            removed_bytes: self.removed_bytes,
            cleaned_bytes: self.cleaned_bytes,
            edit_count: self.edit_count,
            delete_horizons: delete_horizons.collect(),
            has_holes: self.has_holes,
            has_lost_entries: self.has_lost_entries,
        };
        put_with_spare(write, state_key::cleanup_state(id), &[&stored.encode_to_vec()]);
    }

    pub(crate) fn load(store: &dyn Store, id: LogId) -> io::Result<Self> {
        let bytes = store.get(Family::State, &state_key::cleanup_state(id))?.unwrap_or_default();
        let stored = StoredCleanupState::decode(&bytes[..]).map_err(damaged)?;
        Ok(Self {
            offsets: CleanupOffsets {
                log_start_offset: Offset(stored.start),
                first_dirty_offset: Offset(stored.first_dirty_offset),
                tombstone_horizon: Offset(stored.tombstone_horizon),
            },
            deleted_before: Offset(stored.deleted_before),
            deleted_max_timestamp: stored.deleted_max_timestamp.map(Timestamp),
            removed_bytes: stored.removed_bytes,
            cleaned_bytes: stored.cleaned_bytes,
            edit_count: stored.edit_count,
            has_holes: stored.has_holes,
            has_lost_entries: stored.has_lost_entries,
            delete_horizons: stored
                .delete_horizons
                .iter()
                .map(|it| (Offset(it.end), Timestamp(it.time)))
                .collect(),
        })
    }
}

#[derive(Message)]
struct StoredCleanupState {
    #[prost(int64, tag = "1")]
    start: i64,
    #[prost(int64, tag = "2")]
    first_dirty_offset: i64,
    #[prost(int64, tag = "3")]
    tombstone_horizon: i64,
    #[prost(int64, tag = "4")]
    deleted_before: i64,
    #[prost(sint64, optional, tag = "5")]
    deleted_max_timestamp: Option<i64>,
    #[prost(sint64, tag = "6")]
    removed_bytes: i64,
    #[prost(uint64, tag = "7")]
    cleaned_bytes: u64,
    #[prost(message, repeated, tag = "8")]
    delete_horizons: Vec<StoredDeleteHorizon>,
    #[prost(uint64, tag = "9")]
    edit_count: u64,
    #[prost(bool, tag = "10")]
    has_holes: bool,
    #[prost(bool, tag = "11")]
    has_lost_entries: bool,
}

#[derive(Message)]
struct StoredDeleteHorizon {
    #[prost(int64, tag = "1")]
    end: i64,
    #[prost(int64, tag = "2")]
    time: i64,
}
