//! Builds reply frames as lists of segments, so that large batches are written from where they lie.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::ops::Range;

use bytes::buf::UninitSlice;
use bytes::{Buf, BufMut, Bytes, BytesMut};
use kafka_protocol::protocol::Encodable;
use kafka_protocol::protocol::buf::ByteBufMut;
use prost::encoding::encode_varint;
use tokio::io::{AsyncWrite, AsyncWriteExt};

use super::{FrameError, Lease, Patience};
use crate::batch::Batch;

/// Stands in a message for the batches that [`OutFrame::encode`] is given. The encoder knows it
/// by its address.
pub(crate) static RECORDS_PLACEHOLDER: [u8; 1] = [0];

/// Below this size a copy is cheaper than another entry in a vectored write.
const COPY_BELOW_BYTES: usize = 512;
/// The most that Linux takes in one call.
const MAX_SLICES_PER_WRITE: usize = 1024;

/// One frame, ready to be written.
pub(crate) struct OutFrame {
    segments: VecDeque<Bytes>,
    /// The first error code in the reply, for those who count.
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
        records: Vec<Vec<Batch>>,
        lease: Lease,
    ) -> anyhow::Result<Self> {
        let mut encoder = Encoder {
            text: BytesMut::with_capacity(256),
            splices: Vec::new(),
            records: records.into_iter(),
            flexible,
        };
        encoder.put_i32(0);
        header.encode(&mut encoder, header_version)?;
        body.encode(&mut encoder, version)?;
        Ok(Self { segments: encoder.finish()?, error: None, lease })
    }

    /// A frame with no header.
    pub(crate) fn token(bytes: &[u8]) -> Self {
        let frame = [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
        Self { segments: [frame.into()].into(), error: None, lease: Lease::default() }
    }

    /// Raises the 32-bit number that begins `at` bytes into the frame, before any records, to
    /// `least`.
    pub(crate) fn raise(&mut self, at: usize, least: i32) {
        let Some(mut head) = self.segments.pop_front_if(|first| first.len() >= at + 4) else {
            return;
        };
        let mut rest = head.split_off(at);
        let raised = Bytes::copy_from_slice(&rest.get_i32().max(least).to_be_bytes());
        [rest, raised, head].into_iter().for_each(|segment| self.segments.push_front(segment));
    }

    pub(crate) fn size(&self) -> usize {
        self.segments.iter().map(Bytes::len).sum()
    }

    pub(crate) async fn write_to(
        mut self,
        socket: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(), FrameError> {
        let mut patience = Patience::new();
        while !self.segments.is_empty() {
            let slices = self.segments.iter().take(MAX_SLICES_PER_WRITE);
            let slices: Vec<_> = slices.map(|segment| IoSlice::new(segment)).collect();
            let mut written = patience.wait(&self.lease, socket.write_vectored(&slices)).await?;
            while let Some(done) = self.segments.pop_front_if(|segment| segment.len() <= written) {
                written -= done.len();
            }
            if let Some(partial) = self.segments.front_mut() {
                partial.advance(written);
            }
        }
        // TLS holds back what the socket had no room for.
        patience.wait(&self.lease, async { socket.flush().await.map(|()| 1) }).await.map(drop)
    }
}

struct Encoder {
    /// Everything but the large batch bodies.
    text: BytesMut,
    /// Those bodies, each with its place in `text`.
    splices: Vec<(usize, Bytes)>,
    records: std::vec::IntoIter<Vec<Batch>>,
    flexible: bool,
}

impl Encoder {
    /// The placeholder's length has just been written. Replaces it, then adds the batches.
    fn put_records(&mut self) {
        let batches = self.records.next().unwrap_or_default();
        let size: usize = batches.iter().map(Batch::size).sum();
        if self.flexible {
            self.text.truncate(self.text.len() - 1);
            encode_varint(size as u64 + 1, &mut self.text);
        } else {
            self.text.truncate(self.text.len() - 4);
            self.text.put_u32(size as u32);
        }
        for Batch { header, body } in batches {
            self.text.put_slice(&header.0);
            if body.len() < COPY_BELOW_BYTES {
                self.text.put_slice(&body);
            } else {
                self.splices.push((self.text.len(), body));
            }
        }
    }

    fn finish(mut self) -> anyhow::Result<VecDeque<Bytes>> {
        let spliced: usize = self.splices.iter().map(|(_, body)| body.len()).sum();
        let size = i32::try_from(self.text.len() - 4 + spliced)?;
        self.text[..4].copy_from_slice(&size.to_be_bytes());

        let text = self.text.freeze();
        let mut segments = VecDeque::with_capacity(2 * self.splices.len() + 1);
        let mut done = 0;
        for (at, body) in self.splices {
            segments.extend([text.slice(done..at), body]);
            done = at;
        }
        segments.push_back(text.slice(done..));
        Ok(segments)
    }
}

// SAFETY: the methods that the contract concerns all forward to `BytesMut`.
#[allow(unsafe_code)]
unsafe impl BufMut for Encoder {
    fn remaining_mut(&self) -> usize {
        self.text.remaining_mut()
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        // SAFETY: the caller has initialised `count` bytes of `chunk_mut`, which is `text`'s.
        unsafe { self.text.advance_mut(count) }
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        self.text.chunk_mut()
    }

    #[inline]
    fn put_slice(&mut self, bytes: &[u8]) {
        if std::ptr::eq(bytes, &RECORDS_PLACEHOLDER[..]) {
            self.put_records();
        } else {
            self.text.put_slice(bytes);
        }
    }
}

impl ByteBufMut for Encoder {
    fn offset(&self) -> usize {
        self.text.offset()
    }

    fn seek(&mut self, offset: usize) {
        self.text.seek(offset);
    }

    fn range(&mut self, range: Range<usize>) -> &mut [u8] {
        self.text.range(range)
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
        let records = [vec![large.clone(), small.clone(), large.clone()], vec![small]];
        let joined = records.clone().map(|batches| {
            batches.iter().flat_map(|batch| [&batch.header.0[..], &batch.body].concat()).collect()
        });
        let placeholders = response([(); 2].map(|()| Bytes::from_static(&RECORDS_PLACEHOLDER)));

        for version in 4..=18 {
            let mut expected = vec![0; 4];
            response(joined.clone()).encode(&mut expected, version).unwrap();

            let header = (&ResponseHeader::default(), 0);
            let (body, records) = ((&placeholders, version), records.to_vec());
            let frame =
                OutFrame::encode(header, body, version >= 12, records, Lease::default()).unwrap();
            assert!(frame.segments.iter().any(|segment| segment.as_ptr() == large.body.as_ptr()));

            let (mut socket, mut peer) = tokio::io::duplex(333);
            tokio::spawn(async move { frame.write_to(&mut socket).await });
            assert_eq!(peer.read_u32().await.unwrap() as usize, expected.len());
            let mut written = Vec::new();
            peer.read_to_end(&mut written).await.unwrap();
            assert_eq!(written, expected, "version {version}");
        }
    }
}
