//! Encodes and decodes the field types of Kafka's coordinator records: the plain ones, and the
//! compact ones and tagged fields of flexible versions (KIP-482).

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Context;
use bytes::{Buf, BufMut, Bytes};
use prost::encoding::{decode_varint, encode_varint};

/// A buffer with room for most keys and values. Growing an empty one costs more than the encoding.
pub(crate) fn buffer() -> Vec<u8> {
    Vec::with_capacity(128)
}

pub(crate) fn put_millis(out: &mut Vec<u8>, span: Duration) {
    out.put_u32(span.as_millis() as u32);
}

pub(crate) fn millis(bytes: &mut &[u8]) -> anyhow::Result<Duration> {
    Ok(Duration::from_millis(bytes.try_get_u32()?.into()))
}

pub(crate) fn put_string(out: &mut Vec<u8>, text: &str) {
    out.put_i16(text.len().try_into().expect("a string passed the length check"));
    out.put_slice(text.as_bytes());
}

pub(crate) fn put_nullable_string(out: &mut Vec<u8>, text: Option<&str>) {
    match text {
        Some(text) => put_string(out, text),
        None => out.put_i16(-1),
    }
}

pub(crate) fn nullable_string(bytes: &mut &[u8]) -> anyhow::Result<Option<String>> {
    let Ok(length) = usize::try_from(bytes.try_get_i16()?) else { return Ok(None) };
    Ok(Some(str::from_utf8(take(bytes, length)?)?.to_owned()))
}

pub(crate) fn string(bytes: &mut &[u8]) -> anyhow::Result<String> {
    nullable_string(bytes)?.context("a string is null")
}

pub(crate) fn byte_string(bytes: &mut &[u8]) -> anyhow::Result<Bytes> {
    let length = bytes.try_get_u32()? as usize;
    Ok(Bytes::copy_from_slice(take(bytes, length)?))
}

fn take<'a>(bytes: &mut &'a [u8], length: usize) -> anyhow::Result<&'a [u8]> {
    bytes.split_off(..length).context("it is cut short")
}

/// Writes a compact string or byte array: a varint of the length plus one, where 0 means null.
pub(crate) fn put_compact(out: &mut Vec<u8>, bytes: impl AsRef<[u8]>) {
    encode_varint(bytes.as_ref().len() as u64 + 1, out);
    out.put_slice(bytes.as_ref());
}

pub(crate) fn put_nullable_compact_string(out: &mut Vec<u8>, text: Option<&str>) {
    match text {
        Some(text) => put_compact(out, text),
        None => encode_varint(0, out),
    }
}

pub(crate) fn compact<'a>(bytes: &mut &'a [u8]) -> anyhow::Result<Option<&'a [u8]>> {
    decode_varint(bytes)?.checked_sub(1).map(|length| take(bytes, length as usize)).transpose()
}

pub(crate) fn nullable_compact_string(bytes: &mut &[u8]) -> anyhow::Result<Option<String>> {
    Ok(compact(bytes)?.map(str::from_utf8).transpose()?.map(str::to_owned))
}

/// A null reads as an empty string.
pub(crate) fn compact_string(bytes: &mut &[u8]) -> anyhow::Result<String> {
    nullable_compact_string(bytes).map(Option::unwrap_or_default)
}

pub(crate) fn put_array<T>(
    out: &mut Vec<u8>,
    items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    put: impl Fn(&mut Vec<u8>, T),
) {
    let items = items.into_iter();
    encode_varint(items.len() as u64 + 1, out);
    for item in items {
        put(out, item);
    }
}

pub(crate) fn array<T, C: FromIterator<T>>(
    bytes: &mut &[u8],
    read: impl Fn(&mut &[u8]) -> anyhow::Result<T>,
) -> anyhow::Result<C> {
    (1..decode_varint(bytes)?).map(|_| read(bytes)).collect()
}

/// Reads a compact array of 32-bit integers.
pub(crate) fn numbers<C: FromIterator<i32>>(bytes: &mut &[u8]) -> anyhow::Result<C> {
    array(bytes, |bytes| Ok(bytes.try_get_i32()?))
}

/// Writes the tagged fields that end a struct of a flexible version. The tags must be ascending.
pub(crate) fn put_tags(out: &mut Vec<u8>, tags: &[(u64, &[u8])]) {
    encode_varint(tags.len() as u64, out);
    for &(tag, bytes) in tags {
        encode_varint(tag, out);
        encode_varint(bytes.len() as u64, out);
        out.put_slice(bytes);
    }
}

pub(crate) fn tags<'a>(bytes: &mut &'a [u8]) -> anyhow::Result<BTreeMap<u64, &'a [u8]>> {
    let mut tags = BTreeMap::new();
    for _ in 0..decode_varint(bytes)? {
        let tag = decode_varint(bytes)?;
        let length = decode_varint(bytes)?;
        tags.insert(tag, take(bytes, length as usize)?);
    }
    Ok(tags)
}
