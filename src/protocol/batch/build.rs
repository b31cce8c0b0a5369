//! Builds batches: those that the broker appends itself, and those that klamm's own tools produce.

use prost::encoding::{encode_varint, encoded_len_varint};

use super::{Batch, Header};
use crate::base::types::{Producer, Timestamp};

/// A body starts with room for a few small records.
const FIRST_BYTES: usize = 512;

#[derive(Default)]
pub(crate) struct BatchBuilder {
    body: Vec<u8>,
    count: i32,
    /// The base timestamp and the maximum timestamp.
    times: Option<(Timestamp, Timestamp)>,
}

impl BatchBuilder {
    pub(crate) fn push(&mut self, time: Timestamp, key: Option<&[u8]>, value: Option<&[u8]>) {
        self.push_with_headers(time, key, value, &[]);
    }

    pub(crate) fn push_with_headers(
        &mut self,
        time: Timestamp,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[(&[u8], Option<&[u8]>)],
    ) {
        let (base, max) = self.times.get_or_insert((time, time));
        *max = time.max(*max);

        let time_delta = time.0.wrapping_sub(base.0);
        let offset_delta = self.count.into();
        // A record begins with its length. Computing that first saves moving the fields afterwards.
        let header_bytes = |&(name, value)| nullable_bytes(Some(name)) + nullable_bytes(value);
        let length = 1
            + varint_bytes(time_delta)
            + varint_bytes(offset_delta)
            + nullable_bytes(key)
            + nullable_bytes(value)
            + varint_bytes(headers.len() as i64)
            + headers.iter().map(header_bytes).sum::<usize>();

        let body = &mut self.body;
        body.reserve(
            (varint_bytes(length as i64) + length).max(FIRST_BYTES.saturating_sub(body.len())),
        );
        put_varint(body, length as i64);
        body.push(0); // attributes
        put_varint(body, time_delta);
        put_varint(body, offset_delta);
        put_nullable(body, key);
        put_nullable(body, value);
        put_varint(body, headers.len() as i64);
        for &(name, value) in headers {
            put_nullable(body, Some(name));
            put_nullable(body, value);
        }
        self.count += 1;
    }

    pub(crate) fn body_bytes(&self) -> usize {
        self.body.len()
    }

    /// `None` if no record was pushed.
    pub(crate) fn finish(mut self) -> Option<Batch> {
        let (base, max) = self.times?;
        let mut header = Header::new(self.count, base);
        header.set_max_timestamp(max);
        self.body.shrink_to_fit();
        let mut batch = Batch { header, body: self.body.into() };
        batch.seal();
        Some(batch)
    }
}

impl Batch {
    /// The batch must not be compressed yet.
    pub(crate) fn compressed(mut self, codec: super::Codec) -> Self {
        self.body = codec.compress(&self.body, Default::default()).into();
        self.header.set_codec(codec);
        self.seal();
        self
    }

    /// The whole batch as an idempotent producer sends it.
    pub(crate) fn into_wire(mut self, producer: Producer, base_sequence: i32) -> bytes::Bytes {
        self.header.set_producer(producer, base_sequence);
        self.seal();
        [&self.header.0[..], &self.body].concat().into()
    }
}

fn put_nullable(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    put_varint(out, bytes.map_or(-1, |bytes| bytes.len() as i64));
    out.extend_from_slice(bytes.unwrap_or_default());
}

fn nullable_bytes(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| varint_bytes(bytes.len() as i64) + bytes.len())
}

fn put_varint(out: &mut Vec<u8>, value: i64) {
    encode_varint(zigzag(value), out);
}

fn varint_bytes(value: i64) -> usize {
    encoded_len_varint(zigzag(value))
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[cfg(test)]
impl Batch {
    /// One record without a key for each time and value.
    pub(crate) fn of(records: &[(i64, &[u8])]) -> Self {
        let mut builder = BatchBuilder::default();
        for &(time, value) in records {
            builder.push(Timestamp(time), None, Some(value));
        }
        builder.finish().unwrap()
    }

    pub(crate) fn sent_by(mut self, id: i64, epoch: i16, base_sequence: i32) -> Self {
        let id = crate::base::types::ProducerId(id);
        self.header.set_producer(crate::base::types::Producer { id, epoch }, base_sequence);
        self.seal();
        self
    }
}
