//! What retention and compaction have done to a log, and what they are asked to do.
//!
//! Invariant: they touch only committed batches that the stored checkpoint covers, so the log's
//! summary never depends on an entry that they changed. A mark moves only once its work is synced.

use std::io;

use prost::Message;

use super::format::{ReplicaId, state};
use crate::base::types::{Offset, Timestamp};
use crate::storage::store::{Family, Store, WriteBatch, damaged};

/// With more than this, the two that are closest in time become one.
const MAX_GRAVES: usize = 64;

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

#[derive(Clone, Debug, Default)]
pub(super) struct Front {
    pub(super) marks: CleanupOffsets,
    /// The entries before this offset are deleted. It follows the start, by whole batches.
    pub(super) dropped: Offset,
    /// The greatest time in those entries. The time index has nothing before it.
    pub(super) dropped_time: Option<Timestamp>,
    /// How many of the batch bytes that the summary counts are gone. Compressing a batch anew can
    /// make it larger, so this has a sign.
    pub(super) removed_bytes: i64,
    /// How many of them are no longer new to compaction.
    pub(super) settled_bytes: u64,
    /// Rises whenever batches go, so that a count of what is left can tell that it is old.
    pub(super) edits: u64,
    /// Where each round of compaction that left new tombstones ended, and when. Both rise.
    pub(super) graves: Vec<(Offset, Timestamp)>,
    /// A repair has left out records that other replicas may hold.
    pub(super) has_holes: bool,
}

impl Front {
    pub(super) fn add_grave(&mut self, end: Offset, time: Timestamp) {
        // An earlier round cannot have ended later than this one, unless the clock was ahead then.
        for (_, earlier) in &mut self.graves {
            *earlier = time.min(*earlier);
        }
        self.graves.push((end, time));
        if self.graves.len() > MAX_GRAVES {
            // The last may not be the one to absorb another, or its time could slip forever.
            let pairs = self.graves[..MAX_GRAVES].windows(2).zip(0..);
            let closest = pairs.min_by_key(|(pair, _)| pair[1].1.0 - pair[0].1.0);
            self.graves.remove(closest.map_or(0, |(_, place)| place));
        }
    }

    pub(super) fn put(&self, write: &mut WriteBatch, id: ReplicaId) {
        let graves = self.graves.iter().map(|&(end, time)| Grave { end: end.0, time: time.0 });
        let stored = StoredFront {
            start: self.marks.log_start_offset.0,
            cleaned: self.marks.first_dirty_offset.0,
            purged: self.marks.tombstone_horizon.0,
            dropped: self.dropped.0,
            dropped_time: self.dropped_time.map(|time| time.0),
            removed_bytes: self.removed_bytes,
            settled_bytes: self.settled_bytes,
            edits: self.edits,
            graves: graves.collect(),
            has_holes: self.has_holes,
        };
        write.put(Family::State, &state::front(id), &[&stored.encode_to_vec()]);
    }

    pub(super) fn load(store: &dyn Store, id: ReplicaId) -> io::Result<Self> {
        let bytes = store.get(Family::State, &state::front(id))?.unwrap_or_default();
        let stored = StoredFront::decode(&bytes[..]).map_err(damaged)?;
        Ok(Self {
            marks: CleanupOffsets {
                log_start_offset: Offset(stored.start),
                first_dirty_offset: Offset(stored.cleaned),
                tombstone_horizon: Offset(stored.purged),
            },
            dropped: Offset(stored.dropped),
            dropped_time: stored.dropped_time.map(Timestamp),
            removed_bytes: stored.removed_bytes,
            settled_bytes: stored.settled_bytes,
            edits: stored.edits,
            has_holes: stored.has_holes,
            graves: stored.graves.iter().map(|it| (Offset(it.end), Timestamp(it.time))).collect(),
        })
    }
}

#[derive(Message)]
struct StoredFront {
    #[prost(int64, tag = "1")]
    start: i64,
    #[prost(int64, tag = "2")]
    cleaned: i64,
    #[prost(int64, tag = "3")]
    purged: i64,
    #[prost(int64, tag = "4")]
    dropped: i64,
    #[prost(sint64, optional, tag = "5")]
    dropped_time: Option<i64>,
    #[prost(sint64, tag = "6")]
    removed_bytes: i64,
    #[prost(uint64, tag = "7")]
    settled_bytes: u64,
    #[prost(message, repeated, tag = "8")]
    graves: Vec<Grave>,
    #[prost(uint64, tag = "9")]
    edits: u64,
    #[prost(bool, tag = "10")]
    has_holes: bool,
}

#[derive(Message)]
struct Grave {
    #[prost(int64, tag = "1")]
    end: i64,
    #[prost(int64, tag = "2")]
    time: i64,
}
