//! Changes to a store, in the form in which a frame of the journal holds them.
//!
//! A change is one byte for its family and its action, two lengths as varints, and two byte
//! strings.

use std::io;

use prost::{decode_length_delimiter, encode_length_delimiter};

use super::{Family, KeyRange, damaged};

/// Changes in order. Their bytes share one buffer, so a change costs no allocation.
#[derive(Clone, Default)]
pub(crate) struct WriteBatch(Vec<u8>);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Change<'a> {
    Put {
        key: &'a [u8],
        value: &'a [u8],
    },
    Delete {
        key: &'a [u8],
    },
    /// `end` is the first key to spare.
    DeleteRange {
        start: &'a [u8],
        end: &'a [u8],
    },
}

const PUT: u8 = 0;
const DELETE: u8 = 1;
const DELETE_RANGE: u8 = 2;

impl WriteBatch {
    pub(crate) fn with_capacity(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes))
    }

    /// Takes bytes that [`Self::as_bytes`] gave.
    pub(crate) fn parse(bytes: &[u8]) -> io::Result<Self> {
        let mut rest = bytes;
        while !rest.is_empty() {
            take_change(&mut rest).ok_or_else(|| damaged("a change is malformed"))?;
        }
        Ok(Self(bytes.to_vec()))
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The value is the given parts, joined.
    pub(crate) fn put(&mut self, family: Family, key: &[u8], value: &[&[u8]]) {
        self.push(family, PUT, key, value);
    }

    pub(crate) fn delete(&mut self, family: Family, key: &[u8]) {
        self.push(family, DELETE, key, &[]);
    }

    /// Ranges that overlap earlier ones make RocksDB's memory use quadratic, so delete only what
    /// is still there.
    pub(crate) fn delete_range(&mut self, family: Family, keys: KeyRange) {
        if keys.start < keys.end {
            self.push(family, DELETE_RANGE, keys.start, &[keys.end]);
        }
    }

    pub(crate) fn append(&mut self, later: &Self) {
        self.0.extend_from_slice(&later.0);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn changes(&self) -> impl Iterator<Item = (Family, Change<'_>)> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || take_change(&mut rest))
    }

    fn push(&mut self, family: Family, action: u8, first: &[u8], second: &[&[u8]]) {
        self.0.push((family as u8) << 4 | action);
        for length in [first.len(), second.iter().map(|part| part.len()).sum()] {
            encode_length_delimiter(length, &mut self.0).expect("a vector grows");
        }
        self.0.extend_from_slice(first);
        for part in second {
            self.0.extend_from_slice(part);
        }
    }
}

fn take_change<'a>(bytes: &mut &'a [u8]) -> Option<(Family, Change<'a>)> {
    let kind = *bytes.split_off_first()?;
    let family = *Family::ALL.get(usize::from(kind >> 4))?;
    let first_bytes = decode_length_delimiter(&mut *bytes).ok()?;
    let second_bytes = decode_length_delimiter(&mut *bytes).ok()?;
    let first = bytes.split_off(..first_bytes)?;
    let second = bytes.split_off(..second_bytes)?;
    let change = match kind & 0xf {
        PUT => Change::Put { key: first, value: second },
        DELETE => Change::Delete { key: first },
        DELETE_RANGE if first < second => Change::DeleteRange { start: first, end: second },
        _ => return None,
    };
    Some((family, change))
}
