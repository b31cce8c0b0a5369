//! Builds segments, and uploads the object that holds them part by part.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::bucket::Bucket;
use super::catalog::{EpochStart, ObjectId, PART_BYTES, Segment};
use super::index::{Abort, Page, SegmentIndex, checksum};
use crate::base::types::{Offset, Timestamp};
use crate::protocol::batch::Batch;
use crate::storage::index::AbortedTxn;

/// A page ends with the batch that brings it to this size.
const PAGE_BYTES: usize = 64 << 10;
/// Bounds the size of an index.
const MAX_ABORTS: usize = 50_000;
/// Bounds what the metadata stores for an uploaded segment.
const MAX_EPOCHS: usize = 1000;

/// Uploads one object. Each part goes out as soon as it is full, while the next one is being filled.
pub(crate) struct ObjectWriter {
    bucket: Arc<Bucket>,
    id: ObjectId,
    bytes: u64,
    filling: Option<(Vec<Bytes>, OwnedSemaphorePermit)>,
    uploads: Vec<oneshot::Receiver<io::Result<()>>>,
}

impl ObjectWriter {
    pub(crate) fn new(bucket: Arc<Bucket>, id: ObjectId) -> Self {
        Self { bucket, id, bytes: 0, filling: None, uploads: Vec::new() }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// After an error the object is of no use.
    async fn write(&mut self, mut bytes: Bytes) -> io::Result<()> {
        while !bytes.is_empty() {
            let (pieces, _) = match &mut self.filling {
                Some(filling) => filling,
                None => {
                    let buffer = self.bucket.part_buffers.clone().acquire_owned().await;
                    self.check_finished_uploads()?;
                    self.filling.insert((Vec::new(), buffer.map_err(io::Error::other)?))
                }
            };
            let room = PART_BYTES - self.bytes % PART_BYTES;
            let piece = bytes.split_to(bytes.len().min(room as usize));
            self.bytes += piece.len() as u64;
            pieces.push(piece);
            if self.bytes.is_multiple_of(PART_BYTES) {
                self.upload_part();
            }
        }
        Ok(())
    }

    fn upload_part(&mut self) {
        let Some((pieces, buffer)) = self.filling.take() else { return };
        let key = self.id.key((self.bytes - 1) / PART_BYTES);
        let bucket = self.bucket.clone();
        let (done, result) = oneshot::channel();
        self.uploads.push(result);
        self.bucket.tasks.spawn("an upload", async move {
            let _writer_is_gone = done.send(bucket.put(&key, pieces).await);
            drop(buffer);
            Ok(())
        });
    }

    fn check_finished_uploads(&mut self) -> io::Result<()> {
        while let Some(Ok(result)) = self.uploads.first_mut().map(oneshot::Receiver::try_recv) {
            self.uploads.remove(0);
            result?;
        }
        Ok(())
    }

    /// Waits until the whole object is durable.
    pub(crate) async fn finish(mut self) -> io::Result<()> {
        self.upload_part();
        for upload in self.uploads {
            upload.await.map_err(io::Error::other)??;
        }
        Ok(())
    }
}

/// Writes one segment at the end of an object. If it is dropped unfinished, the object merely has
/// some unused bytes.
pub(crate) struct SegmentWriter<'a> {
    object: &'a mut ObjectWriter,
    segment: Segment,
    pages: Vec<Page>,
    aborts: BTreeSet<Abort>,
}

impl<'a> SegmentWriter<'a> {
    pub(crate) fn new(object: &'a mut ObjectWriter, start: Offset) -> Self {
        let segment = Segment {
            object: object.id,
            position: object.bytes,
            start: start.0,
            end: start.0,
            max_timestamp: Timestamp::NONE.0,
            ..Segment::default()
        };
        Self { object, segment, pages: Vec::new(), aborts: BTreeSet::new() }
    }

    /// The offset after its last batch.
    pub(crate) fn end(&self) -> Offset {
        Offset(self.segment.end)
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.segment.bytes
    }

    /// Whether its index or its entry in the metadata has grown so large that it should end.
    pub(crate) fn is_crowded(&self) -> bool {
        self.aborts.len() >= MAX_ABORTS || self.segment.epochs.len() >= MAX_EPOCHS
    }

    /// Adds the next batches, and the aborted transactions among them.
    pub(crate) async fn add(
        &mut self,
        batches: Vec<Batch>,
        aborted: &[AbortedTxn],
    ) -> io::Result<()> {
        self.add_aborts(aborted.iter().map(|it| Abort {
            end: it.marker.0,
            producer: it.producer.0,
            first: it.first.0,
            lacks_marker: false,
        }));
        for Batch { header, .. } in &batches {
            let epoch = header.leader_epoch().0;
            if self.segment.epochs.last().is_none_or(|last| last.epoch < epoch) {
                self.segment.epochs.push(EpochStart { epoch, start: header.base_offset().0 });
            }
        }
        let (bytes, pages) = self.object.bucket.env.side_job(move || paginate(&batches)).await;
        for page in pages {
            self.segment.end = page.last_offset + 1;
            self.segment.max_timestamp = self.segment.max_timestamp.max(page.max_timestamp);
            self.pages.push(Page { end: self.segment.bytes + page.end, ..page });
        }
        self.segment.bytes += bytes.len() as u64;
        self.object.write(bytes.into()).await
    }

    pub(super) fn add_aborts(&mut self, aborts: impl IntoIterator<Item = Abort>) {
        self.aborts.extend(aborts);
    }

    /// `arrival` is that of the last batch. The caller fills in the object's size once it is known.
    pub(crate) async fn finish(mut self, arrival: Timestamp) -> io::Result<Segment> {
        let end = self.segment.end;
        let aborts = self.aborts.into_iter().map(|abort| {
            if abort.end < end { abort } else { Abort { end, lacks_marker: true, ..abort } }
        });
        let aborts = Abort::one_per_transaction(aborts.collect());
        let index = SegmentIndex { pages: self.pages, aborts }.encode_to_vec();
        self.segment.index_bytes = index.len() as u64;
        self.segment.index_checksum = checksum(&index);
        self.segment.arrival = arrival.0;
        self.object.write(index.into()).await?;
        Ok(self.segment)
    }
}

/// The batches as they go on the wire, and the pages of those bytes.
fn paginate(batches: &[Batch]) -> (Vec<u8>, Vec<Page>) {
    let mut bytes = Vec::with_capacity(batches.iter().map(Batch::size).sum());
    let mut pages = Vec::new();
    let mut page_start = 0;
    let mut max_timestamp = Timestamp::NONE;
    for (Batch { header, body }, count) in batches.iter().zip(1..) {
        bytes.extend_from_slice(&header.0);
        bytes.extend_from_slice(body);
        if header.record_count() > 0 {
            max_timestamp = max_timestamp.max(header.max_timestamp());
        }
        if bytes.len() - page_start >= PAGE_BYTES || count == batches.len() {
            pages.push(Page {
                end: bytes.len() as u64,
                last_offset: header.last_offset().0,
                max_timestamp: max_timestamp.0,
                checksum: checksum(&bytes[page_start..]),
            });
            page_start = bytes.len();
            max_timestamp = Timestamp::NONE;
        }
    }
    (bytes, pages)
}
