//! Writes the batches that the broker itself appends, and those of its own clients.

use prost::encoding::encode_varint;

use super::{Batch, Header};
use crate::types::{Producer, Timestamp};

#[derive(Default)]
pub(crate) struct BatchBuilder {
    body: Vec<u8>,
    record: Vec<u8>,
    count: i32,
    /// The first time and the latest one.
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

        self.record.clear();
        self.record.push(0); // attributes
        put_varint(&mut self.record, time.0 - base.0);
        put_varint(&mut self.record, self.count.into());
        put_nullable(&mut self.record, key);
        put_nullable(&mut self.record, value);
        put_varint(&mut self.record, headers.len() as i64);
        for &(name, value) in headers {
            put_nullable(&mut self.record, Some(name));
            put_nullable(&mut self.record, value);
        }
        put_nullable(&mut self.body, Some(&self.record));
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

fn put_varint(out: &mut Vec<u8>, value: i64) {
    encode_varint(((value << 1) ^ (value >> 63)) as u64, out);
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

    pub(crate) fn compressed(mut self, codec: super::Codec) -> Self {
        self.body = codec.compress(&self.body, Default::default()).into();
        self.header.set_codec(codec);
        self.seal();
        self
    }

    pub(crate) fn sent_by(mut self, id: i64, epoch: i16, base_sequence: i32) -> Self {
        let id = crate::types::ProducerId(id);
        self.header.set_producer(crate::types::Producer { id, epoch }, base_sequence);
        self.seal();
        self
    }
}
