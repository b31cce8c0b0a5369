//! Version 0 of ListOffsets, which Kafka 4 and kafka-protocol have dropped (KIP-896). Burrow up to
//! 1.9.3 sends it without asking which versions there are, so it is answered, though not listed.
//!
//! It gave the starts of segment files, which klamm has none of. So it finds only a log's two ends.

use anyhow::Context;
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::{ListOffsetsRequest, ListOffsetsResponse};
use kafka_protocol::protocol::buf::{ByteBuf, ByteBufMut};
use kafka_protocol::protocol::{Decodable, Encodable, StrBytes};

use crate::api::reply::Reply;
use crate::api::request::Envelope;

/// A message of ListOffsets that has a version 0 too.
pub(in crate::api) struct FromV0<T>(pub(super) T);

impl Decodable for FromV0<ListOffsetsRequest> {
    fn decode<B: ByteBuf>(bytes: &mut B, version: i16) -> anyhow::Result<Self> {
        if version > 0 {
            return ListOffsetsRequest::decode(bytes, version).map(Self);
        }
        let partition = |bytes: &mut B| {
            let (index, timestamp) = (bytes.try_get_i32()?, bytes.try_get_i64()?);
            let _most_offsets = bytes.try_get_i32()?;
            let asked = ListOffsetsPartition::default().with_partition_index(index);
            Ok(asked.with_timestamp(timestamp))
        };
        let topic = |bytes: &mut B| {
            let length = usize::try_from(bytes.try_get_i16()?).context("a name is null")?;
            let name = StrBytes::from_utf8(bytes.try_get_bytes(length)?)?;
            let asked = ListOffsetsTopic::default().with_name(name.into());
            Ok(asked.with_partitions(array(bytes, partition)?))
        };
        let _replica_id = bytes.try_get_i32()?;
        Ok(Self(ListOffsetsRequest::default().with_topics(array(bytes, topic)?)))
    }
}

fn array<B: ByteBuf, T>(
    bytes: &mut B,
    item: impl Fn(&mut B) -> anyhow::Result<T>,
) -> anyhow::Result<Vec<T>> {
    (0..bytes.try_get_i32()?).map(|_| item(bytes)).collect()
}

impl Encodable for FromV0<ListOffsetsResponse> {
    fn encode<B: ByteBufMut>(&self, out: &mut B, version: i16) -> anyhow::Result<()> {
        if version > 0 {
            return self.0.encode(out, version);
        }
        out.put_i32(self.0.topics.len().try_into()?);
        for topic in &self.0.topics {
            out.put_i16(topic.name.len().try_into()?);
            out.put_slice(topic.name.as_bytes());
            out.put_i32(topic.partitions.len().try_into()?);
            for answer in &topic.partitions {
                let offset = (answer.offset >= 0).then_some(answer.offset);
                out.put_i32(answer.partition_index);
                out.put_i16(answer.error_code);
                out.put_i32(offset.is_some().into());
                offset.into_iter().for_each(|offset| out.put_i64(offset));
            }
        }
        Ok(())
    }

    fn compute_size(&self, version: i16) -> anyhow::Result<usize> {
        let mut bytes = Vec::new();
        self.encode(&mut bytes, version).map(|()| bytes.len())
    }
}

impl Reply for FromV0<ListOffsetsResponse> {
    fn error(&self, envelope: Envelope) -> Option<i16> {
        self.0.error(envelope)
    }
}
