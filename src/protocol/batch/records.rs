//! Reads single records in place. Every length is checked against the bytes that are there.

use super::{BatchError, Header};
use crate::base::types::Timestamp;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Record<'a> {
    pub(crate) offset_delta: i32,
    pub(crate) timestamp: Timestamp,
    pub(crate) key: Option<&'a [u8]>,
    pub(crate) value: Option<&'a [u8]>,
    /// The encoded headers, without their count.
    headers: &'a [u8],
}

impl<'a> Record<'a> {
    /// Reads the record that opens `bytes`, and moves past it.
    pub(super) fn parse(bytes: &mut &'a [u8], header: &Header) -> Result<Self, BatchError> {
        Self::try_parse(bytes, header)
            .ok_or(BatchError::Invalid("a record is malformed or missing"))
    }

    #[inline]
    fn try_parse(bytes: &mut &'a [u8], header: &Header) -> Option<Self> {
        let rest = &mut nullable(bytes)??;
        let _attributes = rest.split_off_first()?;
        let created = Timestamp(header.base_timestamp().0.wrapping_add(varint(rest)?));
        let offset_delta = i32::try_from(varint(rest)?).ok()?;
        let key = nullable(rest)?;
        let value = nullable(rest)?;
        let header_count = u32::try_from(varint(rest)?).ok()?;
        let headers = *rest;
        for _ in 0..header_count {
            let _name = nullable(rest)??;
            let _value = nullable(rest)?;
        }
        let timestamp = header.log_append_time().unwrap_or(created);
        rest.is_empty().then_some(Self { offset_delta, timestamp, key, value, headers })
    }

    /// Each name with its value, in their order.
    pub(crate) fn headers(&self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> + use<'a> {
        let mut rest = self.headers;
        std::iter::from_fn(move || Some((nullable(&mut rest)??, nullable(&mut rest)?)))
    }
}

/// Reads a length and that many bytes. The outer `None` is malformed input, the inner one a null.
#[inline]
fn nullable<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(i32::try_from(varint(bytes)?).ok()?) {
        Ok(length) => bytes.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

/// Reads a zigzag varint of up to 64 bits.
#[inline]
fn varint(bytes: &mut &[u8]) -> Option<i64> {
    let mut value = 0u64;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((value >> 1) as i64 ^ -((value & 1) as i64));
        }
    }
    None
}
