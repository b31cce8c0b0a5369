//! Keys and values in a data directory's store. `docs/storage.md` has the same as a table.
//!
//! Keys are big-endian, so their byte order is their numeric order.

mod usage;

use std::io;
use std::ops::{ControlFlow, Range};

use bytes::{Buf, Bytes};
use uuid::Uuid;

use crate::base::types::{Offset, PartitionId, Timestamp, TopicId};
use crate::protocol::batch::{HEADER_BYTES, Header, Marker};
use crate::storage::store::{Family, Store, WriteBatch, damaged};
pub(crate) use usage::{ExtentUsage, OpenUsage};

pub(crate) const FAMILIES: &[Family] = &[Family::Log, Family::Time, Family::Txn, Family::State];

/// A log's number in its directory. It is never reused, so a recreated topic cannot see old data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LogId(pub(super) u64);

/// A place in the extent files. Later writes have greater positions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub(super) extent: u32,
    pub(super) offset: u32,
}

impl Position {
    pub(super) fn to_number(self) -> u64 {
        u64::from(self.extent) << 32 | u64::from(self.offset)
    }

    pub(super) fn from_number(number: u64) -> Self {
        Self { extent: (number >> 32) as u32, offset: number as u32 }
    }

    pub(super) fn after(self, bytes: usize) -> Self {
        Self { offset: self.offset.saturating_add(bytes as u32), ..self }
    }
}

pub(crate) type Key = [u8; 16];

fn key(high: u64, low: u64) -> Key {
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
pub(crate) struct Keys(pub(super) Key, pub(super) Key);

impl Keys {
    fn under(high: u64) -> Self {
        Self(key(high, 0), key(high + 1, 0))
    }

    pub(super) fn range(&self) -> Range<&[u8]> {
        &self.0[..]..&self.1[..]
    }
}

impl LogId {
    /// All of this log's keys, in the `log`, `time` and `txn` families alike.
    pub(super) fn keys(self) -> Keys {
        Keys::under(self.0)
    }

    /// The keys from that of `offset` on, in the `log` and `txn` families.
    pub(super) fn keys_from(self, offset: Offset) -> Keys {
        Keys(self.entry_key(offset), self.keys().1)
    }

    /// An entry lies under the last offset of its batch, so one seek finds any offset.
    pub(super) fn entry_key(self, offset: Offset) -> Key {
        key(self.0, offset.0 as u64)
    }

    /// Where the `time` family holds a copy of the log's listing, without which no repair could tell
    /// whose the entries are.
    pub(super) fn spare_catalog_key(self) -> Key {
        key(u64::MAX, self.0)
    }

    pub(super) fn time_key(self, time: Timestamp) -> Key {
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

    pub(crate) fn next_log_id() -> Key {
        key(DIRECTORY, 0)
    }

    /// The position up to which the extents are known to be synced.
    pub(crate) fn synced_position() -> Key {
        key(DIRECTORY, 1)
    }

    /// Present, and empty, while the directory is closed after a clean stop.
    pub(crate) fn clean_stop() -> Key {
        key(DIRECTORY, 2)
    }

    /// The version of the metadata at which the broker last registered, or created logs here.
    pub(crate) fn metadata_version() -> Key {
        key(DIRECTORY, 3)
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

    pub(crate) fn high_watermark(id: LogId) -> Key {
        key(HIGH_WATERMARKS, id.0)
    }

    /// Present, and empty, from before a log's first unsynced write until a clean stop.
    pub(crate) fn unsynced_flag(id: LogId) -> Key {
        key(UNSYNCED_FLAGS, id.0)
    }

    pub(crate) fn cleanup_state(id: LogId) -> Key {
        key(CLEANUP_STATES, id.0)
    }

    /// A share lies under the position of its first body.
    pub(crate) fn usage(at: Position) -> Key {
        key(EXTENT_USAGES, at.to_number())
    }

    pub(crate) fn usages_of(extent: u32) -> Keys {
        let first = |extent| usage(Position { extent, offset: 0 });
        Keys(first(extent), first(extent + 1))
    }
}

/// A log's record in the catalog.
#[derive(Clone, Copy)]
pub(crate) struct CatalogEntry {
    pub(super) partition: PartitionId,
    /// Of a partition's logs on one broker, the one with the greatest counts. It begins at the
    /// metadata version times 2¹⁶, and rises with each move. `None` for a copy that is not complete.
    pub(super) generation: Option<u64>,
}

impl CatalogEntry {
    pub(super) fn put(self, write: &mut WriteBatch, id: LogId) {
        let (topic, index) = (self.partition.topic.0, self.partition.index);
        let generation = self.generation.unwrap_or(u64::MAX);
        let value = [&topic.as_bytes()[..], &index.to_be_bytes(), &generation.to_be_bytes()];
        write.put(Family::State, &state_key::catalog_entry(id), &value);
        write.put(Family::Time, &id.spare_catalog_key(), &value);
    }

    pub(super) fn parse(mut bytes: &[u8]) -> io::Result<Self> {
        let topic = TopicId(Uuid::from_u128(bytes.try_get_u128().map_err(damaged)?));
        let partition = PartitionId { topic, index: bytes.try_get_i32().map_err(damaged)? };
        let generation = Some(bytes.try_get_u64().unwrap_or(0)).filter(|&it| it != u64::MAX);
        Ok(Self { partition, generation })
    }
}

// An entry's flags.
const IN_EXTENT: u8 = 1;
const FOLLOWS_UNSYNCED: u8 = 2;
const FOLLOWS_GAP: u8 = 4;

/// A value of the `log` family: flags, the time of the append, the batch's header, where the log
/// ended before a gap, and then the batch's body or that body's position.
#[derive(Clone, Copy)]
pub(crate) struct Entry<B> {
    pub(super) appended_at: Timestamp,
    /// The batch before this one was not synced, so a power cut may take that and leave this.
    pub(super) follows_unsynced: bool,
    /// Where the log ended before the append. Only a copy of a compacted or trimmed log's batch can
    /// begin elsewhere.
    pub(super) follows: Offset,
    pub(super) header: Header,
    pub(super) body: Body<B>,
}

#[derive(Clone, Copy)]
pub(crate) enum Body<B> {
    Inline(B),
    InExtent(Position),
}

impl<B> Entry<B> {
    pub(super) fn with_body<C>(&self, body: Body<C>) -> Entry<C> {
        let Self { appended_at, follows_unsynced, follows, header, .. } = *self;
        Entry { appended_at, follows_unsynced, follows, header, body }
    }

    pub(super) fn body_bytes(&self) -> usize {
        self.header.size() - HEADER_BYTES
    }

    pub(super) fn is_in(&self, extent: u32) -> bool {
        matches!(self.body, Body::InExtent(at) if at.extent == extent)
    }

    /// About how much of the store it takes.
    pub(super) fn store_bytes(&self) -> u64 {
        let body =
            if let Body::Inline(_) = self.body { self.body_bytes() } else { size_of::<u64>() };
        let flags_and_time = size_of::<u8>() + size_of::<i64>();
        (size_of::<Key>() + flags_and_time + HEADER_BYTES + body) as u64
    }

    /// The time by which its records age.
    pub(super) fn time(&self) -> Timestamp {
        Some(self.header.max_timestamp()).filter(|time| time.0 >= 0).unwrap_or(self.appended_at)
    }
}

impl Entry<Bytes> {
    pub(super) fn borrowed(&self) -> Entry<&[u8]> {
        self.with_body(match &self.body {
            Body::Inline(bytes) => Body::Inline(&bytes[..]),
            Body::InExtent(position) => Body::InExtent(*position),
        })
    }
}

impl<'a> Entry<&'a [u8]> {
    pub(super) fn put(&self, write: &mut WriteBatch, inner: LogId) {
        let mut flags = if self.follows_unsynced { FOLLOWS_UNSYNCED } else { 0 };
        let mut follows = &self.follows.0.to_be_bytes()[..];
        if self.follows == self.header.base_offset() {
            follows = &[];
        } else {
            flags |= FOLLOWS_GAP;
        }
        let body = match self.body {
            Body::Inline(bytes) => bytes,
            Body::InExtent(position) => {
                flags |= IN_EXTENT;
                &position.to_number().to_be_bytes()
            }
        };
        let value =
            [&[flags][..], &self.appended_at.0.to_be_bytes(), &self.header.0, follows, body];
        write.put(Family::Log, &inner.entry_key(self.header.last_offset()), &value);
    }

    pub(super) fn parse(mut value: &'a [u8]) -> io::Result<Self> {
        let flags = value.try_get_u8().map_err(damaged)?;
        let appended_at = Timestamp(value.try_get_i64().map_err(damaged)?);
        let (&header, mut rest) =
            value.split_first_chunk().ok_or_else(|| damaged("an entry is cut short"))?;
        let header = Header(header);
        let follows = match flags & FOLLOWS_GAP {
            0 => header.base_offset(),
            _ => Offset(rest.try_get_i64().map_err(damaged)?),
        };
        let body = match flags & !(FOLLOWS_UNSYNCED | FOLLOWS_GAP) {
            0 if HEADER_BYTES + rest.len() == header.size() => Body::Inline(rest),
            IN_EXTENT if HEADER_BYTES <= header.size() => {
                Body::InExtent(Position::from_number(parse_number(rest)?))
            }
            _ => return Err(damaged("an entry is malformed")),
        };
        let follows_unsynced = flags & FOLLOWS_UNSYNCED != 0;
        Ok(Self { appended_at, follows_unsynced, follows, header, body })
    }

    /// A marker's body is always inline.
    pub(super) fn marker(&self) -> Option<Marker> {
        let Body::Inline(body) = self.body else { return None };
        Marker::parse(&self.header, body)
    }

    pub(super) fn to_owned(self) -> Entry<Bytes> {
        self.with_body(match self.body {
            Body::Inline(bytes) => Body::Inline(Bytes::copy_from_slice(bytes)),
            Body::InExtent(position) => Body::InExtent(position),
        })
    }
}

impl LogId {
    pub(super) fn put_checkpoint(self, write: &mut WriteBatch, checkpoint: &[u8]) {
        write.put(Family::State, &state_key::checkpoint(self), &[checkpoint]);
    }

    pub(super) fn put_high_watermark(self, write: &mut WriteBatch, mark: Offset) {
        put_number(write, Family::State, state_key::high_watermark(self), mark.0 as u64);
    }

    pub(super) fn load_high_watermark(self, store: &dyn Store) -> io::Result<Offset> {
        Ok(Offset(load_number(store, state_key::high_watermark(self))? as i64))
    }

    /// Deletes every entry, none of which lies before `first`, and both indexes.
    pub(super) fn delete_entries(self, write: &mut WriteBatch, first: Offset) {
        write.delete_range(Family::Log, self.keys_from(first).range());
        write.delete_range(Family::Time, self.keys().range());
        write.delete_range(Family::Txn, self.keys().range());
    }

    /// Visits the entries of the batches that end within `offsets`, while `visit` returns true.
    pub(super) fn scan(
        self,
        store: &(dyn Store + 'static),
        offsets: Range<Offset>,
        mut visit: impl FnMut(Entry<&[u8]>) -> bool,
    ) -> io::Result<()> {
        let keys = Keys(self.entry_key(offsets.start), self.entry_key(offsets.end));
        store.try_scan(Family::Log, keys.range(), |_, value| {
            let goes_on = visit(Entry::parse(value)?);
            Ok(if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })
    }
}
