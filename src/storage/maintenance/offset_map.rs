//! What a round of compaction knows of the dirty records, and which records that lets it drop. Local
//! logs and the remote tier share it.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

use crate::base::types::Offset;
use crate::protocol::batch::{Batch, BatchError, CompressionLevels, Record};

/// What a key costs in the map, with the room that a hash table keeps free and needs to grow.
const BYTES_PER_KEY: usize = 88;

pub(in crate::storage) struct OffsetMap {
    /// The map holds two randomly keyed 64-bit hashes in place of each key, so a producer cannot
    /// make keys collide.
    hashers: [RandomState; 2],
    last_offsets: HashMap<[u64; 2], Offset>,
    max_keys: usize,
    /// The map covers the records from the log's first dirty offset up to here. The round will
    /// raise that offset to this one.
    pub(in crate::storage) first_dirty_offset: Offset,
    /// The round removes tombstones and markers before this offset.
    pub(in crate::storage) tombstone_horizon: Offset,
    /// Whether the dirty records include tombstones or markers, which a later round must remove.
    pub(in crate::storage) has_tombstones: bool,
}

impl OffsetMap {
    pub(in crate::storage) fn new(
        first_dirty_offset: Offset,
        tombstone_horizon: Offset,
        max_bytes: usize,
    ) -> Self {
        Self {
            hashers: Default::default(),
            last_offsets: HashMap::new(),
            max_keys: (max_bytes / BYTES_PER_KEY).max(1),
            first_dirty_offset,
            tombstone_horizon,
            has_tombstones: false,
        }
    }

    /// Adds the next dirty batch. Returns false if the map is full, or if the batch passes `end`.
    pub(in crate::storage) fn add(
        &mut self,
        batch: &Batch,
        is_aborted: bool,
        end: Offset,
    ) -> Result<bool, BatchError> {
        let mut stop = None;
        batch.for_each_record(|record| {
            let offset = batch.offset_of(&record);
            if offset >= end || self.last_offsets.len() >= self.max_keys {
                stop = stop.or(Some(offset.clamp(self.first_dirty_offset, end)));
            } else if batch.header.is_control() {
                self.has_tombstones = true;
            } else if let Some(key) = record.key
                && offset >= self.first_dirty_offset
                && !is_aborted
            {
                self.last_offsets.insert(self.digest(key), offset);
                self.has_tombstones |= record.value.is_none();
            }
            Ok(())
        })?;
        self.first_dirty_offset = stop.unwrap_or(batch.header.last_offset().next().min(end));
        Ok(stop.is_none())
    }

    /// The batch without the records that this round drops, or `None` if it drops none.
    pub(in crate::storage) fn filter(
        &self,
        batch: &Batch,
        is_aborted: bool,
        levels: CompressionLevels,
    ) -> Result<Option<Batch>, BatchError> {
        let is_marker = batch.header.is_control();
        batch.filter(levels, |record| is_marker || !is_aborted && self.keeps(batch, record))
    }

    fn digest(&self, key: &[u8]) -> [u64; 2] {
        self.hashers.each_ref().map(|hasher| hasher.hash_one(key))
    }

    /// Whether a record survives this round. As in Kafka, a record without a key, from before its
    /// topic was compacted, does not.
    fn keeps(&self, batch: &Batch, record: &Record<'_>) -> bool {
        let offset = batch.offset_of(record);
        let is_last =
            |key| self.last_offsets.get(&self.digest(key)).is_none_or(|&last| last <= offset);
        offset >= self.first_dirty_offset
            || record.key.is_some_and(is_last)
                && (record.value.is_some() || offset >= self.tombstone_horizon)
    }
}
