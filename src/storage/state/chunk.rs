//! What a read may return, and what it returned. Reads from the tail cache and from disk share
//! these types.

use crate::base::types::Offset;
use crate::protocol::batch::{Batch, Header};
use crate::protocol::wire::Region;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ReadLimit {
    /// The first offset not to read. It must not pass what is written.
    pub(crate) end: Offset,
    pub(crate) bytes: usize,
    /// A first batch may exceed `bytes` up to this size, so that a consumer can get past it.
    pub(crate) first_batch_bytes: usize,
    pub(crate) send_file: SendFile,
}

impl ReadLimit {
    /// For the broker's own reading, which gets at least one batch.
    pub(crate) fn new(end: Offset, bytes: usize) -> Self {
        Self { end, bytes, first_batch_bytes: usize::MAX, send_file: SendFile::Never }
    }
}

/// Whether batches may go from their extent to a socket with `sendfile`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SendFile {
    /// The batches are read and checked against their CRC. They are then in the CPU's cache, from
    /// where sending them is no dearer than `sendfile`.
    Never,
    /// Batches that lie side by side in an extent are not read at all, and come without bodies.
    Unchecked,
}

/// Whole batches, in order. The first may begin before the offset that was asked for.
#[derive(Debug, Default)]
pub(crate) struct Chunk {
    pub(crate) batches: Vec<Batch>,
    /// The batches that lie in an extent or a buffer exactly as they are sent, as ranges of `batches`.
    pub(crate) regions: Vec<Region>,
    pub(crate) bytes: usize,
    /// The byte limit kept the next batch out.
    pub(crate) is_full: bool,
    /// The size of the first batch, if the limit kept even that one out.
    pub(crate) oversized_bytes: Option<usize>,
}

impl Chunk {
    /// Counts the next batch into the chunk's size, and returns true, if the limit allows it.
    pub(in crate::storage) fn admit(&mut self, header: &Header, limit: ReadLimit) -> bool {
        if header.last_offset() >= limit.end {
            return false;
        }
        let is_first = self.bytes == 0;
        let room = if is_first { limit.bytes.max(limit.first_batch_bytes) } else { limit.bytes };
        self.is_full = self.bytes + header.size() > room;
        if !self.is_full {
            self.bytes += header.size();
        } else if is_first {
            self.oversized_bytes = Some(header.size());
        }
        !self.is_full
    }
}
