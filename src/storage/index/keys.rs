//! The keys of a data directory's store.
//!
//! Every key is two 64-bit numbers. They are big-endian, so RocksDB's byte order is their numeric
//! order.

use std::io;
use std::ops::Range;

use super::{LogId, Position};
use crate::base::types::{Offset, Timestamp};
use crate::storage::store::{Family, Store, WriteBatch, damaged};

pub(crate) type Key = [u8; 16];

pub(super) fn key(high: u64, low: u64) -> Key {
    (u128::from(high) << 64 | u128::from(low)).to_be_bytes()
}

/// The first half of a key.
pub(crate) fn key_prefix(key: &[u8]) -> io::Result<u64> {
    parse_number(key.get(..8).unwrap_or_default())
}

/// The second half of a key.
pub(crate) fn key_suffix(key: &[u8]) -> io::Result<u64> {
    parse_number(key.get(8..).unwrap_or_default())
}

pub(crate) fn parse_number(bytes: &[u8]) -> io::Result<u64> {
    Ok(u64::from_be_bytes(bytes.try_into().map_err(|_| damaged("a number has the wrong size"))?))
}

pub(crate) fn put_number(write: &mut WriteBatch, family: Family, key: Key, number: u64) {
    write.put(family, &key, &[&number.to_be_bytes()]);
}

/// A number in the `state` family, which is 0 until it is first stored.
pub(crate) fn load_number(store: &dyn Store, key: Key) -> io::Result<u64> {
    store.get(Family::State, &key)?.map_or(Ok(0), |value| parse_number(&value))
}

/// A range of keys, end excluded.
pub(crate) struct Keys(pub(crate) Key, pub(crate) Key);

impl Keys {
    fn under(high: u64) -> Self {
        Self(key(high, 0), key(high + 1, 0))
    }

    pub(crate) const ALL: Self = Self([0; 16], [0xff; 16]);

    pub(crate) fn range(&self) -> Range<&[u8]> {
        &self.0[..]..&self.1[..]
    }
}

impl LogId {
    /// All of this log's keys, in the `log`, `time` and `txn` families alike.
    pub(crate) fn keys(self) -> Keys {
        Keys::under(self.0)
    }

    /// The keys from that of `offset` on, in the `log` and `txn` families.
    pub(crate) fn keys_from(self, offset: Offset) -> Keys {
        Keys(self.entry_key(offset), self.keys().1)
    }

    /// The keys of `offsets`, in the `log` and `txn` families.
    pub(crate) fn keys_of(self, offsets: Range<Offset>) -> Keys {
        Keys(self.entry_key(offsets.start), self.entry_key(offsets.end))
    }

    /// An entry lies under the last offset of its batch, so one seek finds any offset.
    pub(crate) fn entry_key(self, offset: Offset) -> Key {
        key(self.0, offset.0 as u64)
    }

    /// The time index maps a timestamp to an offset before which no record has a later timestamp.
    pub(crate) fn time_key(self, time: Timestamp) -> Key {
        // Flipping the sign bit sorts negative times first.
        key(self.0, time.0 as u64 ^ 1 << 63)
    }
}

/// The `state` family. The first half of a key is its kind.
pub(crate) mod state_key {
    use super::{Key, Keys, LogId, Position, key};

    const DIRECTORY: u64 = 0;
    const CATALOG: u64 = 1;
    const CHECKPOINTS: u64 = 2;
    const EXTENT_USAGES: u64 = 3;
    const HIGH_WATERMARKS: u64 = 4;
    const UNSYNCED_FLAGS: u64 = 5;
    const CLEANUP_STATES: u64 = 6;
    const CLOSING_STATES: u64 = 7;

    /// The others can be computed again from the entries.
    pub(in crate::storage::index) const KINDS_WITH_SPARES: [u64; 4] =
        [DIRECTORY, CATALOG, UNSYNCED_FLAGS, CLEANUP_STATES];

    pub(crate) fn next_log_id() -> Key {
        key(DIRECTORY, 0)
    }

    /// In a store without a journal position: how far the extents are known to be synced.
    pub(crate) fn synced_position() -> Key {
        key(DIRECTORY, 1)
    }

    /// Present, with an empty value, from a clean shutdown until the next start.
    pub(crate) fn clean_stop() -> Key {
        key(DIRECTORY, 2)
    }

    /// The version of the metadata at which the broker last registered, or created logs here.
    pub(crate) fn metadata_version() -> Key {
        key(DIRECTORY, 3)
    }

    pub(crate) fn journal_position() -> Key {
        key(DIRECTORY, 4)
    }

    /// The extent at which the scrubber's pass goes on. It is absent between passes.
    pub(crate) fn next_extent_to_scrub() -> Key {
        key(DIRECTORY, 5)
    }

    /// When the scrubber last ended a pass.
    pub(crate) fn scrubbed_at() -> Key {
        key(DIRECTORY, 6)
    }

    pub(crate) fn catalog_entry(id: LogId) -> Key {
        key(CATALOG, id.0)
    }

    pub(crate) fn catalog() -> Keys {
        Keys::under(CATALOG)
    }

    pub(crate) fn checkpoint(id: LogId) -> Key {
        key(CHECKPOINTS, id.0)
    }

    /// A log's state at the last clean shutdown, if its checkpoint could not cover all of it. A
    /// rebuild checks entries against it.
    pub(crate) fn closing_state(id: LogId) -> Key {
        key(CLOSING_STATES, id.0)
    }

    pub(crate) fn closing_states() -> Keys {
        Keys::under(CLOSING_STATES)
    }

    pub(crate) fn high_watermark(id: LogId) -> Key {
        key(HIGH_WATERMARKS, id.0)
    }

    /// Present, with an empty value, from before a log's first unsynced write until a clean
    /// shutdown.
    pub(crate) fn unsynced_flag(id: LogId) -> Key {
        key(UNSYNCED_FLAGS, id.0)
    }

    pub(crate) fn cleanup_state(id: LogId) -> Key {
        key(CLEANUP_STATES, id.0)
    }

    /// A usage record's key is the position of the first body that it covers.
    pub(crate) fn usage(at: Position) -> Key {
        key(EXTENT_USAGES, at.to_number())
    }

    pub(crate) fn usages_of(extent: u32) -> Keys {
        let first = |extent| usage(Position { extent, offset: 0 });
        Keys(first(extent), first(extent.saturating_add(1)))
    }
}
