//! The frame, which is the unit in which extents are written.
//!
//! ```text
//! │ header, 32 bytes │ batch bodies │ changes to the store │
//! ```
//!
//! The header has a checksum of the changes, and one of itself that also covers the frame's
//! position. Bytes that were written for another place therefore never pass for a frame. The bodies
//! need no checksum of the frame's: each has its batch's CRC, which is in its entry among the
//! changes. So a damaged body costs only its own batch.

use std::io::{self, IoSlice};

use bytes::{Buf, BufMut};
use crc_fast::CrcAlgorithm::Crc32Iscsi;

use crate::protocol::batch::Header;
use crate::storage::index::{Position, header_copy_bytes};
use crate::storage::store::{File, WriteBatch};

pub(super) const FRAME_HEADER_BYTES: usize = 32;

/// Random bytes with which every frame of one run of the broker begins. A reader searches for them
/// to find the next frame behind a damaged one. No client knows them, so none can put a frame
/// inside a record.
#[derive(Clone, Copy)]
pub(crate) struct FrameMarker(pub(crate) [u8; 8]);

#[derive(Clone, Copy)]
pub(super) struct FrameHeader {
    pub(super) marker: FrameMarker,
    /// How far the journal was synced when this frame was written.
    pub(super) synced: Position,
    pub(super) body_bytes: u32,
    pub(super) change_bytes: u32,
    changes_crc: u32,
}

fn crc(bytes: &[u8]) -> u32 {
    crc_fast::checksum(Crc32Iscsi, bytes) as u32
}

impl FrameHeader {
    fn encode(&self, at: Position) -> [u8; FRAME_HEADER_BYTES] {
        let mut checked = [0; 8 + FRAME_HEADER_BYTES - 4];
        let mut rest = &mut checked[..];
        rest.put_u64(at.to_number());
        rest.put_slice(&self.marker.0);
        rest.put_u64(self.synced.to_number());
        rest.put_u32(self.body_bytes);
        rest.put_u32(self.change_bytes);
        rest.put_u32(self.changes_crc);

        let mut header = [0; FRAME_HEADER_BYTES];
        let mut rest = &mut header[..];
        rest.put_slice(&checked[8..]);
        rest.put_u32(crc(&checked));
        header
    }

    /// `None` unless `bytes` are the header of a frame that was written at `at`.
    pub(super) fn parse(bytes: &[u8], at: Position) -> Option<Self> {
        let (&marker, mut rest) = bytes.split_first_chunk()?;
        let header = Self {
            marker: FrameMarker(marker),
            synced: Position::from_number(rest.try_get_u64().ok()?),
            body_bytes: rest.try_get_u32().ok()?,
            change_bytes: rest.try_get_u32().ok()?,
            changes_crc: rest.try_get_u32().ok()?,
        };
        (header.encode(at) == bytes).then_some(header)
    }

    pub(super) fn matches(&self, changes: &[u8]) -> bool {
        crc(changes) == self.changes_crc
    }
}

/// A frame that is being put together. It borrows the bodies, so writing it copies nothing.
pub(crate) struct Frame<'a> {
    at: Position,
    /// Where the bodies end so far.
    end: Position,
    bodies: Vec<IoSlice<'a>>,
    pub(crate) changes: WriteBatch,
}

impl<'a> Frame<'a> {
    pub(super) fn new(at: Position, changes: WriteBatch) -> Self {
        Self { at, end: at.after(FRAME_HEADER_BYTES), bodies: Vec::new(), changes }
    }

    /// Adds a batch's body, and returns where it will lie. The caller adds the batch's entry to the
    /// changes.
    pub(crate) fn add_body(&mut self, header: &'a Header, body: &'a [u8]) -> Position {
        let header_copy = &header.0[..header_copy_bytes(body.len())];
        if !header_copy.is_empty() {
            self.bodies.push(IoSlice::new(header_copy));
        }
        self.bodies.push(IoSlice::new(body));
        let at = self.end.after(header_copy.len());
        self.end = at.after(body.len());
        at
    }

    pub(super) fn start(&self) -> Position {
        self.at
    }

    pub(crate) fn end(&self) -> Position {
        self.end.after(self.changes.as_bytes().len())
    }

    /// Appends the frame to `file`, in one call.
    pub(super) fn write(
        &self,
        file: &dyn File,
        marker: FrameMarker,
        synced: Position,
    ) -> io::Result<()> {
        let changes = self.changes.as_bytes();
        let header = FrameHeader {
            marker,
            synced,
            body_bytes: self.end.offset - self.at.offset - FRAME_HEADER_BYTES as u32,
            change_bytes: changes.len() as u32,
            changes_crc: crc(changes),
        };
        let header = header.encode(self.at);
        let mut slices = Vec::with_capacity(self.bodies.len() + 2);
        slices.push(IoSlice::new(&header));
        slices.extend_from_slice(&self.bodies);
        slices.push(IoSlice::new(changes));
        file.append(&mut slices)
    }
}
