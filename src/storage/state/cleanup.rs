//! What retention and compaction have done to a log, and what they are asked to do.
//!
//! Invariant: they touch only committed batches that the stored checkpoint covers, so the log's
//! summary never depends on an entry that they changed. A mark moves only once its work is synced.

use std::io;
use std::time::Duration;

use prost::Message;

use crate::base::types::{Offset, Timestamp};
use crate::protocol::batch::CompressionLevels;
use crate::storage::index::{LogId, state_key};
use crate::storage::store::{Family, Store, WriteBatch, damaged};

/// With more than this, the two that are closest in time become one.
const MAX_DELETE_HORIZONS: usize = 64;

/// A leader decides on these, and its followers do the same to their logs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CleanupOffsets {
    /// The first offset that can be read. It may lie inside a batch.
    pub(crate) log_start_offset: Offset,
    /// No record has a successor with the same key before this offset.
    pub(crate) first_dirty_offset: Offset,
    /// Tombstones before this offset may be gone.
    pub(crate) tombstone_horizon: Offset,
}

impl CleanupOffsets {
    pub(crate) fn starting_at(start: Offset) -> Self {
        Self { log_start_offset: start, ..Self::default() }
    }

    /// The greater of each mark.
    pub(crate) fn join(self, other: Self) -> Self {
        Self {
            log_start_offset: self.log_start_offset.max(other.log_start_offset),
            first_dirty_offset: self.first_dirty_offset.max(other.first_dirty_offset),
            tombstone_horizon: self.tombstone_horizon.max(other.tombstone_horizon),
        }
    }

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
    pub(crate) reclaim_within: Duration,
}

/// How far retention and compaction are asked to go. It is kept in memory only.
#[derive(Clone, Copy, Default)]
pub(crate) struct CleanupTarget {
    pub(crate) offsets: CleanupOffsets,
    pub(crate) config: MaintenanceConfig,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct CleanupState {
    pub(crate) offsets: CleanupOffsets,
    /// The entries before this offset are deleted. It follows the start, by whole batches.
    pub(crate) deleted_before: Offset,
    /// The greatest time in those entries. The time index has nothing before it.
    pub(crate) deleted_max_timestamp: Option<Timestamp>,
    /// How many of the batch bytes that the summary counts are gone. Compressing a batch anew can
    /// make it larger, so this has a sign.
    pub(crate) removed_bytes: i64,
    /// How many of them are no longer new to compaction.
    pub(crate) cleaned_bytes: u64,
    /// Rises whenever batches go, so that a count of what is left can tell that it is old.
    pub(crate) edit_count: u64,
    /// Where each round of compaction that left new tombstones ended, and when. Both rise.
    pub(crate) delete_horizons: Vec<(Offset, Timestamp)>,
    /// A repair has left out records that other replicas may hold.
    pub(crate) has_holes: bool,
}

impl CleanupState {
    pub(crate) fn add_delete_horizon(&mut self, end: Offset, time: Timestamp) {
        // An earlier round cannot have ended later than this one, unless the clock was ahead then.
        for (_, earlier) in &mut self.delete_horizons {
            *earlier = time.min(*earlier);
        }
        self.delete_horizons.push((end, time));
        if self.delete_horizons.len() > MAX_DELETE_HORIZONS {
            // The last may not be the one to absorb another, or its time could slip forever.
            let pairs = self.delete_horizons[..MAX_DELETE_HORIZONS].windows(2).zip(0..);
            let closest = pairs.min_by_key(|(pair, _)| pair[1].1.0 - pair[0].1.0);
            self.delete_horizons.remove(closest.map_or(0, |(_, place)| place));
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
        };
        write.put(Family::State, &state_key::cleanup_state(id), &[&stored.encode_to_vec()]);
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
}

#[derive(Message)]
struct StoredDeleteHorizon {
    #[prost(int64, tag = "1")]
    end: i64,
    #[prost(int64, tag = "2")]
    time: i64,
}
