//! The offset index: one entry for each record batch, under the batch's last offset.
//!
//! An entry holds the batch's header. The batch's body, which is its records, is either inline in
//! the entry or in an extent file.

use std::io;
use std::ops::Range;

use bytes::{Buf, Bytes};

use super::keys::{Key, parse_number};
use super::{LogId, Position};
use crate::base::types::{Offset, Timestamp};
use crate::protocol::batch::{HEADER_BYTES, Header, Marker};
use crate::storage::store::{Family, WriteBatch, damaged};

// An entry's flags.
const IN_EXTENT: u8 = 1;
/// Only format 1 wrote this.
const FOLLOWS_UNSYNCED: u8 = 2;
const FOLLOWS_GAP: u8 = 4;
const LOST: u8 = 8;

/// In an extent, a body of this size or more is preceded by a copy of its header, so that a fetch
/// response can send whole batches straight from the file. The copy then adds under 2%.
const HEADED_BODY_BYTES: usize = 4 << 10;
/// What the entry of a body in an extent takes in its frame, beside the batch's header.
const FRAMED_ENTRY_BYTES: usize = 36;

/// The size of the header copy that precedes a body of this size.
pub(crate) fn header_copy_bytes(body_bytes: usize) -> usize {
    if body_bytes >= HEADED_BODY_BYTES { HEADER_BYTES } else { 0 }
}

/// How much of an extent a batch needs.
pub(crate) fn extent_bytes(header: &Header) -> u64 {
    let header_copy = header_copy_bytes(header.size() - HEADER_BYTES);
    (header.size() + header_copy + FRAMED_ENTRY_BYTES) as u64
}

/// Whether the entry with these bytes is of format 1, and its previous batch was not synced. A
/// power cut could then take that batch's entry and leave this one.
pub(crate) fn follows_unsynced_in_format_1(value: &[u8]) -> bool {
    value.first().is_some_and(|flags| flags & FOLLOWS_UNSYNCED != 0)
}

/// A value of the `log` family. Its bytes are: flags, `appended_at`, the batch's header, `follows`
/// if there is a gap, and then the body or the body's position.
#[derive(Clone, Copy)]
pub(crate) struct Entry<B> {
    /// When the batch arrived at its partition, by the broker's clock.
    pub(crate) appended_at: Timestamp,
    /// The log end offset before this append, by which recovery notices a missing entry. It differs
    /// from the base offset only where a follower copied a log that compaction or retention had
    /// changed.
    pub(crate) follows: Offset,
    pub(crate) header: Header,
    pub(crate) body: Body<B>,
}

#[derive(Clone, Copy)]
pub(crate) enum Body<B> {
    Inline(B),
    InExtent(Position),
    /// The entries of these offsets were lost with a part of the store. The header only marks the
    /// range, which cannot be read until it is repaired from another replica.
    Lost,
}

impl<B> Entry<B> {
    pub(crate) fn with_body<C>(&self, body: Body<C>) -> Entry<C> {
        let Self { appended_at, follows, header, .. } = *self;
        Entry { appended_at, follows, header, body }
    }

    pub(crate) fn body_bytes(&self) -> usize {
        self.header.size() - HEADER_BYTES
    }

    pub(crate) fn is_in(&self, extent: u32) -> bool {
        matches!(self.body, Body::InExtent(at) if at.extent == extent)
    }

    pub(crate) fn is_lost(&self) -> bool {
        matches!(self.body, Body::Lost)
    }

    pub(crate) fn offsets(&self) -> Range<Offset> {
        self.header.base_offset()..self.header.last_offset().next()
    }

    /// About how many bytes the entry takes in the store.
    pub(crate) fn store_bytes(&self) -> u64 {
        let body =
            if let Body::Inline(_) = self.body { self.body_bytes() } else { size_of::<u64>() };
        let flags_and_time = size_of::<u8>() + size_of::<i64>();
        (size_of::<Key>() + flags_and_time + HEADER_BYTES + body) as u64
    }

    /// The batch's greatest timestamp, or its arrival if it has none.
    pub(crate) fn time(&self) -> Timestamp {
        let timestamp = self.header.max_timestamp();
        if timestamp.0 >= 0 { timestamp } else { self.appended_at }
    }
}

impl Entry<Bytes> {
    pub(crate) fn borrowed(&self) -> Entry<&[u8]> {
        self.with_body(match &self.body {
            Body::Inline(bytes) => Body::Inline(&bytes[..]),
            Body::InExtent(position) => Body::InExtent(*position),
            Body::Lost => Body::Lost,
        })
    }
}

impl<'a> Entry<&'a [u8]> {
    pub(crate) fn put(&self, write: &mut WriteBatch, id: LogId) {
        let mut flags = 0;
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
            Body::Lost => {
                flags |= LOST;
                &[]
            }
        };
        let value =
            [&[flags][..], &self.appended_at.0.to_be_bytes(), &self.header.0, follows, body];
        write.put(Family::Log, &id.entry_key(self.header.last_offset()), &value);
    }

    pub(crate) fn parse(mut value: &'a [u8]) -> io::Result<Self> {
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
            LOST if HEADER_BYTES == header.size() => Body::Lost,
            _ => return Err(damaged("an entry is malformed")),
        };
        Ok(Self { appended_at, follows, header, body })
    }

    /// The transaction marker, if the batch is one. A marker's body is always inline.
    pub(crate) fn marker(&self) -> Option<Marker> {
        let Body::Inline(body) = self.body else { return None };
        Marker::parse(&self.header, body)
    }

    pub(crate) fn to_owned(self) -> Entry<Bytes> {
        self.with_body(match self.body {
            Body::Inline(bytes) => Body::Inline(Bytes::copy_from_slice(bytes)),
            Body::InExtent(position) => Body::InExtent(position),
            Body::Lost => Body::Lost,
        })
    }
}
