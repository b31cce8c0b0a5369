//! Decodes a message from an untrusted peer in bounded memory.
//!
//! kafka-protocol refuses an array that announces more elements than there are bytes left, and
//! otherwise reserves memory for all of them. That bound is too weak: an element of one byte on the
//! wire can take a hundred in memory, so a frame of 100 MB could ask for 10 GB, and a failed
//! allocation aborts the process. The crate therefore reads through [`BoundedBuf`].

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

/// How many fields a message may have. A fetch of 100,000 partitions needs up to 800,000.
const MAX_FIELDS: usize = 1_000_000;

/// Decodes the message at the start of `bytes`, and advances `bytes` past it.
pub(crate) fn decode_message<T: Decodable>(bytes: &mut Bytes, version: i16) -> anyhow::Result<T> {
    let mut buf = BoundedBuf { bytes: bytes.clone(), fields_left: MAX_FIELDS };
    match T::decode(&mut buf, version) {
        Ok(message) => {
            *bytes = buf.bytes;
            Ok(message)
        }
        Err(_) if buf.fields_left == 0 => anyhow::bail!("it has more than {MAX_FIELDS} fields"),
        // The crate's message could give `MAX_FIELDS` as the size of the frame.
        Err(error) if buf.bytes.len() > MAX_FIELDS => {
            Err(error.context(format!("it is malformed, or has more than {MAX_FIELDS} fields")))
        }
        Err(error) => Err(error),
    }
}

/// A buffer that limits a message in two ways:
///
/// - It never reports more than [`MAX_FIELDS`] remaining bytes, so the crate refuses a longer array
///   before it allocates.
/// - It counts the fields that are read and fails after [`MAX_FIELDS`], which bounds all arrays
///   together. Other integers and ids are not counted, since they are no larger in memory.
struct BoundedBuf {
    bytes: Bytes,
    fields_left: usize,
}

impl BoundedBuf {
    fn count_field(&mut self) -> Result<(), TryGetError> {
        self.fields_left = self.fields_left.saturating_sub(1);
        if self.fields_left == 0 {
            return Err(TryGetError { requested: 1, available: 0 });
        }
        Ok(())
    }
}

impl Buf for BoundedBuf {
    fn remaining(&self) -> usize {
        self.bytes.len().min(MAX_FIELDS)
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes[..self.remaining()]
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }

    /// Booleans and varints are read through this. Each byte of a varint counts as a field.
    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        self.count_field()?;
        self.bytes.try_get_u8()
    }

    fn try_get_i16(&mut self) -> Result<i16, TryGetError> {
        self.count_field()?;
        self.bytes.try_get_i16()
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        self.count_field()?;
        self.bytes.try_get_i32()
    }
}

impl ByteBuf for BoundedBuf {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.bytes.split_to(size)
    }

    /// Strings and records are slices of the frame and allocate nothing, so they may be of any
    /// size.
    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        self.bytes.try_get_bytes(size)
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
    use kafka_protocol::messages::{FetchRequest, MetadataRequest, ProduceRequest};
    use kafka_protocol::protocol::Encodable;

    use super::*;

    #[test]
    fn large_plain_integers_survive() {
        let sent = FetchRequest::default().with_max_bytes(i32::MAX).with_max_wait_ms(500);
        for version in [4, 12] {
            let mut bytes = Vec::new();
            sent.encode(&mut bytes, version).unwrap();
            assert_eq!(decode_message::<FetchRequest>(&mut bytes.into(), version).unwrap(), sent);
        }
    }

    #[test]
    fn byte_strings_may_be_longer_than_any_count() {
        let records = Some(Bytes::from(vec![7; 3 * MAX_FIELDS]));
        let partitions = vec![PartitionProduceData::default().with_records(records); 2];
        let topic = TopicProduceData::default().with_partition_data(partitions);
        let sent = ProduceRequest::default().with_topic_data(vec![topic]);
        for version in [3, 9] {
            let mut bytes = Vec::new();
            sent.encode(&mut bytes, version).unwrap();
            assert!(decode_message::<ProduceRequest>(&mut bytes.into(), version).unwrap() == sent);
        }
    }

    #[test]
    fn a_count_larger_than_the_frame_is_refused() {
        let mut classic = Bytes::from_static(&[0x7f, 0xff, 0xff, 0xff, 0, 0]);
        assert!(decode_message::<MetadataRequest>(&mut classic, 1).is_err());
        let mut flexible = Bytes::from_static(&[0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0]);
        assert!(decode_message::<MetadataRequest>(&mut flexible, 9).is_err());
    }

    #[test]
    fn a_flood_of_tiny_elements_is_refused() {
        let mut bytes = (MAX_FIELDS as u32).to_be_bytes().to_vec();
        bytes.resize(4 + 2 * MAX_FIELDS, 0);
        let error = decode_message::<MetadataRequest>(&mut bytes.into(), 1).unwrap_err();
        assert!(error.to_string().contains("more than 1000000 fields"));
    }

    /// Fails if the crate stops checking counts against `remaining`, and so allocates for them.
    #[test]
    fn an_array_above_the_limit_is_refused_before_its_first_element() {
        let count = MAX_FIELDS + 1;
        let classic = (count as u32).to_be_bytes().to_vec();
        let mut flexible = Vec::new();
        prost::encoding::encode_varint(count as u64 + 1, &mut flexible);
        for (version, mut bytes) in [(1, classic), (9, flexible)] {
            bytes.resize(bytes.len() + 2 * count, 0);
            let mut buf = BoundedBuf { bytes: bytes.into(), fields_left: MAX_FIELDS };
            assert!(MetadataRequest::decode(&mut buf, version).is_err());
            assert_eq!(buf.bytes.len(), 2 * count, "version {version}");
        }
    }

    /// Fails if the crate stops reading varints through `try_get_u8`, and so goes uncounted.
    #[test]
    fn a_flood_of_tiny_elements_is_refused_in_a_flexible_version_too() {
        let mut bytes = Vec::new();
        prost::encoding::encode_varint(MAX_FIELDS as u64 + 1, &mut bytes);
        let (empty_name, no_tagged_fields) = (1, 0);
        bytes.extend([empty_name, no_tagged_fields].repeat(MAX_FIELDS));
        let error = decode_message::<MetadataRequest>(&mut bytes.into(), 9).unwrap_err();
        assert!(error.to_string().contains("more than 1000000 fields"));
    }
}
