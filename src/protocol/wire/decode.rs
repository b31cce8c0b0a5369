//! Decodes untrusted messages.
//!
//! kafka-protocol reserves memory for as many elements as a count claims, and a failed allocation
//! aborts the process. So it reads through a buffer that vets each number which could be a count.

use std::ops::Range;

use bytes::{Buf, Bytes, TryGetError};
use kafka_protocol::protocol::Decodable;
use kafka_protocol::protocol::buf::{ByteBuf, NotEnoughBytesError};

/// How many fields a message may have. A field of one byte can take a hundred in memory, so the
/// frame's size alone is too weak a bound. A fetch of 100,000 partitions needs 700,000.
const MAX_FIELDS: usize = 1_000_000;
/// The numbers of tagged fields are varints too, and may exceed the size of the message.
const MAX_TAG: usize = 16_384;

/// Decodes the message that opens `bytes` and moves past it. `flexible` says whether `version`
/// uses varint counts (KIP-482).
pub(crate) fn decode<T: Decodable>(
    bytes: &mut Bytes,
    version: i16,
    flexible: bool,
) -> anyhow::Result<T> {
    let mut guard = Guard::new(bytes.clone(), !flexible);
    let mut message = guard.decode(version)?;
    if guard.clamped {
        // Older versions read counts and plain integers alike. A false count would have run out
        // of bytes above, so whatever was clamped was a plain integer and can be read as it is.
        guard = Guard::new(bytes.clone(), false);
        message = guard.decode(version)?;
    }
    *bytes = guard.bytes;
    Ok(message)
}

/// Lowers each number that could be a count to the least value that cannot succeed as one.
struct Guard {
    bytes: Bytes,
    fields_left: usize,
    /// Whether 32-bit integers are lowered, and whether any was.
    clamp: bool,
    clamped: bool,
    /// What was taken off the last number. It goes back on if that was a byte string's length.
    withheld: usize,
    /// The part of a varint that the decoder has yet to read.
    varint_rest: usize,
}

impl Guard {
    fn new(bytes: Bytes, clamp: bool) -> Self {
        Self { bytes, fields_left: MAX_FIELDS, clamp, clamped: false, withheld: 0, varint_rest: 0 }
    }

    fn decode<T: Decodable>(&mut self, version: i16) -> anyhow::Result<T> {
        T::decode(self, version).map_err(|error| match self.fields_left {
            0 => anyhow::anyhow!("it has more than {MAX_FIELDS} fields"),
            _ => error,
        })
    }

    fn begin_field(&mut self) -> Result<(), TryGetError> {
        self.withheld = 0;
        self.fields_left = self.fields_left.saturating_sub(1);
        match self.fields_left {
            0 => Err(TryGetError { requested: 1, available: 0 }),
            _ => Ok(()),
        }
    }

    fn lower(&mut self, value: usize, floor: usize) -> usize {
        let lowered = value.min(self.bytes.len().clamp(floor, MAX_FIELDS) + 2);
        self.withheld = value - lowered;
        lowered
    }

    fn read_varint(&mut self) -> Result<usize, TryGetError> {
        let mut value = 0;
        for shift in (0..32).step_by(7) {
            let byte = self.bytes.try_get_u8()?;
            value |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                break;
            }
        }
        Ok(value as usize)
    }
}

impl Buf for Guard {
    fn remaining(&self) -> usize {
        self.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }

    /// Only varints and booleans come through here, and a boolean is a varint of one byte.
    fn try_get_u8(&mut self) -> Result<u8, TryGetError> {
        if self.varint_rest == 0 {
            self.begin_field()?;
            let value = self.read_varint()?;
            self.varint_rest = self.lower(value, MAX_TAG);
        }
        let low_bits = (self.varint_rest & 0x7f) as u8;
        self.varint_rest >>= 7;
        Ok(if self.varint_rest == 0 { low_bits } else { low_bits | 0x80 })
    }

    fn try_get_i16(&mut self) -> Result<i16, TryGetError> {
        self.begin_field()?;
        self.bytes.try_get_i16()
    }

    fn try_get_i32(&mut self) -> Result<i32, TryGetError> {
        self.begin_field()?;
        let value = self.bytes.try_get_i32()?;
        if !self.clamp || value < 0 {
            return Ok(value);
        }
        let lowered = self.lower(value as usize, 0);
        self.clamped |= self.withheld > 0;
        Ok(lowered as i32)
    }
}

impl ByteBuf for Guard {
    fn peek_bytes(&mut self, range: Range<usize>) -> Bytes {
        self.bytes.slice(range)
    }

    fn get_bytes(&mut self, size: usize) -> Bytes {
        self.bytes.split_to(size)
    }

    fn try_get_bytes(&mut self, size: usize) -> Result<Bytes, NotEnoughBytesError> {
        self.bytes.try_get_bytes(size + std::mem::take(&mut self.withheld))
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
        for (version, flexible) in [(4, false), (12, true)] {
            let mut bytes = Vec::new();
            sent.encode(&mut bytes, version).unwrap();
            assert_eq!(decode::<FetchRequest>(&mut bytes.into(), version, flexible).unwrap(), sent);
        }
    }

    #[test]
    fn byte_strings_may_be_longer_than_any_count() {
        let records = Some(Bytes::from(vec![7; 3 * MAX_FIELDS]));
        let partitions = vec![PartitionProduceData::default().with_records(records); 2];
        let topic = TopicProduceData::default().with_partition_data(partitions);
        let sent = ProduceRequest::default().with_topic_data(vec![topic]);
        for (version, flexible) in [(3, false), (9, true)] {
            let mut bytes = Vec::new();
            sent.encode(&mut bytes, version).unwrap();
            assert!(
                decode::<ProduceRequest>(&mut bytes.into(), version, flexible).unwrap() == sent
            );
        }
    }

    #[test]
    fn a_count_larger_than_the_frame_is_refused() {
        let mut classic = Bytes::from_static(&[0x7f, 0xff, 0xff, 0xff, 0, 0]);
        assert!(decode::<MetadataRequest>(&mut classic, 1, false).is_err());
        let mut flexible = Bytes::from_static(&[0xff, 0xff, 0xff, 0xff, 0x0f, 0, 0]);
        assert!(decode::<MetadataRequest>(&mut flexible, 9, true).is_err());
    }

    #[test]
    fn a_flood_of_tiny_elements_is_refused() {
        let mut bytes = (MAX_FIELDS as u32).to_be_bytes().to_vec();
        bytes.resize(4 + 2 * MAX_FIELDS, 0);
        let error = decode::<MetadataRequest>(&mut bytes.into(), 1, false).unwrap_err();
        assert!(error.to_string().contains("more than 1000000 fields"));
    }
}
