//! Builds a reply's frame as a list of segments, so that records reach the socket without a copy.
//!
//! kafka-protocol would copy each partition's records into one buffer. So a Fetch reply carries
//! [`RECORDS_PLACEHOLDER`] in their place, and is encoded into an [`Encoder`], which splices the
//! real batches in. This relies on the crate writing a byte string as its length and then one
//! `put_slice` of the original bytes. The test below compares the result with the crate's own, in
//! every version.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::buf::UninitSlice;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::protocol::Encodable;
use kafka_protocol::protocol::buf::ByteBufMut;
use prost::encoding::encode_varint;

use super::{FrameError, Lease, Segment};
use crate::base::env::SocketWriter;
use crate::protocol::batch::{Batch, HEADER_BYTES};

/// Takes the place of a partition's records in a message that is given to [`OutFrame::encode`]. The
/// encoder recognises it by its address.
pub(crate) static RECORDS_PLACEHOLDER: [u8; 1] = [0];

/// Below this size a copy is cheaper than another entry in a vectored write.
const COPY_BELOW_BYTES: usize = 512;

/// The batches of one partition in a reply.
#[derive(Clone, Default)]
pub(crate) struct Records {
    pub(crate) batches: Vec<Batch>,
    /// Ranges of `batches` that can be sent in one piece. They are sorted and do not overlap.
    pub(crate) regions: Vec<Region>,
}

impl Records {
    fn batches_outside_regions(&self) -> usize {
        self.batches.len() - self.regions.iter().map(|region| region.batches.len()).sum::<usize>()
    }
}

/// Consecutive batches that lie in a file or a buffer as they go on the wire, headers included. The
/// encoder sends `segment` in their place, so their bodies need not be in memory.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    pub(crate) batches: Range<usize>,
    pub(crate) segment: Segment,
}

/// One frame, ready to be written.
pub(crate) struct OutFrame {
    segments: VecDeque<Segment>,
    /// The first error code in the reply, for the error metrics.
    pub(crate) error: Option<i16>,
    lease: Lease,
}

impl OutFrame {
    /// Encodes a header and a body, each at its version. Every [`RECORDS_PLACEHOLDER`] in the body
    /// is replaced by the next element of `records`, whose memory `lease` accounts for.
    pub(crate) fn encode(
        (header, header_version): (&impl Encodable, i16),
        (body, version): (&impl Encodable, i16),
        flexible: bool,
        records: Vec<Records>,
        lease: Lease,
    ) -> anyhow::Result<Self> {
        let headers: usize = records.iter().map(Records::batches_outside_regions).sum();
        let mut encoder = Encoder {
            buffer: BytesMut::with_capacity(256 + headers * HEADER_BYTES),
            splices: Vec::new(),
            records: records.into_iter(),
            flexible,
        };
        encoder.put_i32(0); // The frame's size, which `finish` fills in.
        header.encode(&mut encoder, header_version)?;
        body.encode(&mut encoder, version)?;
        Ok(Self { segments: encoder.finish()?, error: None, lease })
    }

    /// A frame with no header, for a raw SASL token.
    pub(crate) fn token(bytes: &[u8]) -> Self {
        let frame = [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
        Self { segments: [Bytes::from(frame).into()].into(), error: None, lease: Lease::default() }
    }

    /// Sets the 32-bit number at `position` in the frame to `minimum`, unless it is greater
    /// already. It must lie before any records.
    pub(crate) fn raise_i32_at(&mut self, position: usize, minimum: i32) {
        let Some(Segment::Memory(first)) = self.segments.front() else { return };
        if first.len() < position + 4 {
            return;
        }
        // Segments are immutable, so the first is split around the number.
        let before = first.slice(..position);
        let mut after = first.slice(position..);
        let number = Bytes::copy_from_slice(&after.get_i32().max(minimum).to_be_bytes());
        self.segments.pop_front();
        for part in [after, number, before] {
            self.segments.push_front(part.into());
        }
    }

    pub(crate) fn size(&self) -> usize {
        self.segments.iter().map(Segment::len).sum()
    }

    pub(crate) async fn write_to(self, socket: &mut dyn SocketWriter) -> Result<(), FrameError> {
        super::write::write(self.segments, &self.lease, socket).await
    }
}

struct Encoder {
    /// The whole frame, except for file regions and large batch bodies.
    buffer: BytesMut,
    /// The file regions and large bodies, each with the position in `buffer` where it belongs.
    splices: Vec<(usize, Segment)>,
    records: std::vec::IntoIter<Records>,
    flexible: bool,
}

impl Encoder {
    /// Called when the crate has just written the placeholder's length. Replaces that by the length
    /// of the next partition's records, and adds them.
    fn put_records(&mut self) {
        let Records { batches, regions } = self.records.next().unwrap_or_default();
        let size: usize = batches.iter().map(|batch| batch.header.size()).sum();
        if self.flexible {
            self.buffer.truncate(self.buffer.len() - 1);
            encode_varint(size as u64 + 1, &mut self.buffer);
        } else {
            self.buffer.truncate(self.buffer.len() - 4);
            self.buffer.put_u32(size as u32);
        }
        let mut batches = batches.into_iter().enumerate();
        let mut regions = regions.into_iter().peekable();
        while let Some((index, Batch { header, body })) = batches.next() {
            if let Some(region) = regions.next_if(|region| region.batches.start == index) {
                // The region holds the batches after this one too.
                for _ in 1..region.batches.len() {
                    batches.next();
                }
                self.splices.push((self.buffer.len(), region.segment));
                continue;
            }
            self.buffer.put_slice(&header.0);
            if body.len() < COPY_BELOW_BYTES {
                self.buffer.put_slice(&body);
            } else {
                self.splices.push((self.buffer.len(), body.into()));
            }
        }
    }

    fn finish(mut self) -> anyhow::Result<VecDeque<Segment>> {
        let spliced: usize = self.splices.iter().map(|(_, segment)| segment.len()).sum();
        let size = i32::try_from(self.buffer.len() - 4 + spliced)?;
        self.buffer[..4].copy_from_slice(&size.to_be_bytes());

        let buffer = self.buffer.freeze();
        let mut segments = VecDeque::with_capacity(2 * self.splices.len() + 1);
        let mut done = 0;
        for (at, segment) in self.splices {
            if at > done {
                segments.push_back(buffer.slice(done..at).into());
            }
            segments.push_back(segment);
            done = at;
        }
        segments.push_back(buffer.slice(done..).into());
        Ok(segments)
    }
}

// SAFETY: the methods that the contract concerns all forward to `BytesMut`.
#[allow(unsafe_code)]
unsafe impl BufMut for Encoder {
    fn remaining_mut(&self) -> usize {
        self.buffer.remaining_mut()
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        // SAFETY: the caller has initialised `count` bytes of `chunk_mut`, which is `text`'s.
        unsafe { self.buffer.advance_mut(count) }
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        self.buffer.chunk_mut()
    }

    #[inline]
    fn put_slice(&mut self, bytes: &[u8]) {
        if std::ptr::eq(bytes, &RECORDS_PLACEHOLDER[..]) {
            self.put_records();
        } else {
            self.buffer.put_slice(bytes);
        }
    }
}

impl ByteBufMut for Encoder {
    fn offset(&self) -> usize {
        self.buffer.offset()
    }

    fn seek(&mut self, offset: usize) {
        self.buffer.seek(offset);
    }

    fn range(&mut self, range: Range<usize>) -> &mut [u8] {
        self.buffer.range(range)
    }
}

#[cfg(test)]
mod tests {
    use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
    use kafka_protocol::messages::{FetchResponse, ResponseHeader};
    use tokio::io::AsyncReadExt;

    use super::*;

    fn response(records: [Bytes; 2]) -> FetchResponse {
        let partitions = records.map(|bytes| PartitionData::default().with_records(Some(bytes)));
        let topic = FetchableTopicResponse::default().with_partitions(partitions.into());
        FetchResponse::default().with_responses(vec![topic])
    }

    #[tokio::test]
    async fn spliced_records_give_the_bytes_of_the_plain_encoder() {
        let (small, large) = (Batch::of(&[(1, b"small")]), Batch::of(&[(1, &[9; 5000])]));
        let join = |batches: &[Batch]| -> Bytes {
            batches.iter().flat_map(|batch| [&batch.header.0[..], &batch.body].concat()).collect()
        };
        let batches = [&large, &small, &large, &small, &large, &large].map(Batch::clone).to_vec();
        let region = |range: Range<usize>| Region {
            segment: join(&batches[range.clone()]).into(),
            batches: range,
        };
        let regions = vec![region(2..4), region(4..5)];
        let records =
            [Records { batches, regions }, Records { batches: vec![small], regions: Vec::new() }];
        let joined = records.each_ref().map(|records| join(&records.batches));
        let address = |segment: &Segment| match segment {
            Segment::Memory(bytes) => bytes.as_ptr(),
            other => panic!("{other:?}"),
        };
        let spliced = [large.body.as_ptr(), address(&records[0].regions[0].segment)];
        let placeholders = response([(); 2].map(|()| Bytes::from_static(&RECORDS_PLACEHOLDER)));

        for version in 4..=18 {
            let mut expected = vec![0; 4];
            response(joined.clone()).encode(&mut expected, version).unwrap();

            let header = (&ResponseHeader::default(), 0);
            let (body, records) = ((&placeholders, version), records.to_vec());
            let frame =
                OutFrame::encode(header, body, version >= 12, records, Lease::default()).unwrap();
            assert!(spliced.iter().all(|&at| frame.segments.iter().any(|it| address(it) == at)));

            let (socket, mut peer) = tokio::io::duplex(333);
            let (_, mut socket) = tokio::io::split(socket);
            tokio::spawn(async move { frame.write_to(&mut socket).await });
            assert_eq!(peer.read_u32().await.unwrap() as usize, expected.len());
            let mut written = Vec::new();
            peer.read_to_end(&mut written).await.unwrap();
            assert_eq!(written, expected, "version {version}");
        }
    }
}
