//! Reads the frames of extents in order, and passes over whatever is no frame.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use rustix::io::Errno;

use super::frame::{FRAME_HEADER_BYTES, FrameHeader, FrameMarker};
use crate::storage::extent::Extents;
use crate::storage::index::Position;
use crate::storage::store::{File, WriteBatch};

/// One read gives the changes of a frame and the header of the next, or many small frames.
const READ_AHEAD_BYTES: usize = 16 << 10;

/// A frame whose header and changes match their checksums. Its bodies are not read.
pub(crate) struct StoredFrame {
    pub(super) at: Position,
    /// Where the next frame was written.
    pub(super) next: Position,
    /// How far the journal was synced when this frame was written.
    pub(super) synced: Position,
    pub(crate) changes: WriteBatch,
}

pub(crate) struct FrameReader<'a> {
    extents: &'a Extents,
    /// The extents that are still to be opened, last first.
    later: Vec<u32>,
    open: Option<OpenExtent>,
    from: Position,
    /// That of the last frame.
    marker: Option<FrameMarker>,
}

struct OpenExtent {
    file: Arc<dyn File>,
    size: usize,
    /// The bytes that were read last, and their offset.
    buffer: (usize, Bytes),
    /// Where the next frame should be.
    at: Position,
}

impl<'a> FrameReader<'a> {
    /// Reads from `from`, which must be where a frame was written, up to the end of the journal. If
    /// `from` is in a rewrite extent, it reads those instead.
    pub(crate) fn new(extents: &'a Extents, from: Position) -> io::Result<Self> {
        let mut later = extents.list()?;
        later.retain(|&extent| {
            extent >= from.extent && Position::start_of(extent).is_rewrite() == from.is_rewrite()
        });
        later.reverse();
        Ok(Self { extents, later, open: None, from, marker: None })
    }

    pub(crate) fn next(&mut self) -> io::Result<Option<StoredFrame>> {
        loop {
            if let Some(open) = &mut self.open
                && let Some(frame) = open.next(&mut self.marker)?
            {
                return Ok(Some(frame));
            }
            let Some(extent) = self.later.pop() else { return Ok(None) };
            let mut open = OpenExtent {
                file: self.extents.open(extent)?,
                size: self.extents.size(extent)?.min(u32::MAX.into()) as usize,
                buffer: (0, Bytes::new()),
                at: Position::start_of(extent).max(self.from),
            };
            if let Some(first) = open.header_at(Position::start_of(extent))? {
                self.marker = Some(first.marker);
            }
            self.open = Some(open);
        }
    }
}

impl OpenExtent {
    fn next(&mut self, marker: &mut Option<FrameMarker>) -> io::Result<Option<StoredFrame>> {
        while (self.at.offset as usize) < self.size {
            let at = self.at;
            let Some(header) = self.header_at(at)? else {
                let Some(marker) = *marker else { break };
                self.at.offset = self.find(marker, at.offset as usize + 1)? as u32;
                continue;
            };
            *marker = Some(header.marker);
            let changes_at = at.after(FRAME_HEADER_BYTES).after(header.body_bytes as usize);
            self.at = changes_at.after(header.change_bytes as usize);
            let changes = self.read(changes_at.offset as usize, header.change_bytes as usize)?;
            if let Some(changes) = changes
                && header.matches(&changes)
                && let Ok(changes) = WriteBatch::parse(&changes)
            {
                // A frame without changes ends its extent.
                if changes.is_empty() {
                    self.size = 0;
                }
                let next = if changes.is_empty() { at.next_extent() } else { self.at };
                return Ok(Some(StoredFrame { at, next, synced: header.synced, changes }));
            }
        }
        Ok(None)
    }

    fn header_at(&mut self, at: Position) -> io::Result<Option<FrameHeader>> {
        let bytes = self.read(at.offset as usize, FRAME_HEADER_BYTES)?;
        Ok(bytes.and_then(|bytes| FrameHeader::parse(&bytes, at)))
    }

    /// The offset of the next marker, or the size of the file.
    fn find(&mut self, FrameMarker(marker): FrameMarker, mut from: usize) -> io::Result<usize> {
        while from + marker.len() <= self.size {
            let length = READ_AHEAD_BYTES.min(self.size - from);
            if let Some(bytes) = self.read(from, length)?
                && let Some(found) = memchr::memmem::find(&bytes, &marker)
            {
                return Ok(from + found);
            }
            from += length + 1 - marker.len();
        }
        Ok(self.size)
    }

    /// `None` if the bytes lie past the end of the file, or in a bad sector.
    fn read(&mut self, offset: usize, length: usize) -> io::Result<Option<Bytes>> {
        if offset + length > self.size {
            return Ok(None);
        }
        let (start, buffered) = &self.buffer;
        if *start <= offset && offset + length <= start + buffered.len() {
            return Ok(Some(buffered.slice(offset - start..offset - start + length)));
        }
        let with_read_ahead = length.max(READ_AHEAD_BYTES).min(self.size - offset);
        for attempt in [with_read_ahead, length] {
            match self.file.read(offset as u64, attempt) {
                Ok(bytes) => {
                    self.buffer = (offset, bytes.clone());
                    return Ok(Some(bytes.slice(..length)));
                }
                Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}
