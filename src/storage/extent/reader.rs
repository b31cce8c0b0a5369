//! Reads batch bodies from extents, and lends the open files to fetch responses for `sendfile`.

use std::io;
use std::io::ErrorKind::{NotFound, UnexpectedEof};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use bytes::Bytes;
use rustix::io::Errno;
use tokio::sync::OwnedSemaphorePermit;

use super::Extents;
use crate::protocol::batch::{Batch, HEADER_BYTES, Header};
use crate::protocol::wire::FilePosition;
use crate::storage::index::{Body, Entry, Position};
use crate::storage::store::File;

/// Keeps a file open across the reads of one fetch only, so that idle extents cost no file
/// descriptor.
pub(crate) struct ExtentReader<'a> {
    extents: &'a Extents,
    open: Option<(u32, Arc<dyn File>)>,
    /// The file that was lent last, which further regions of that extent share.
    lent: Option<(u32, Arc<LentFile>)>,
    /// An extent that is known to have header copies, and its size.
    headed: Option<(u32, u64)>,
}

/// An extent that a fetch response holds open.
struct LentFile {
    descriptor: OwnedFd,
    _loan: OwnedSemaphorePermit,
}

impl AsFd for LentFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl<'a> ExtentReader<'a> {
    pub(super) fn new(extents: &'a Extents) -> Self {
        Self { extents, open: None, lent: None, headed: None }
    }

    /// Whether an entry's body is there, and matches its CRC.
    pub(crate) fn is_intact(&mut self, entry: &Entry<&[u8]>) -> io::Result<bool> {
        let body = match entry.body {
            Body::Inline(bytes) => Ok(Bytes::copy_from_slice(bytes)),
            Body::InExtent(at) => self.read(at, entry.body_bytes()),
            Body::Lost => return Ok(false),
        };
        match body {
            Ok(body) => Ok(Batch { header: entry.header, body }.is_intact()),
            Err(error) if matches!(error.kind(), NotFound | UnexpectedEof) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Like [`Self::is_intact`], but an I/O error from a bad sector also gives false.
    pub(crate) fn is_readable(&mut self, entry: &Entry<&[u8]>) -> io::Result<bool> {
        match self.is_intact(entry) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => Ok(false),
            known => known,
        }
    }

    pub(crate) fn read(&mut self, at: Position, length: usize) -> io::Result<Bytes> {
        self.file(at.extent)?.read(at.offset.into(), length)
    }

    /// Whether the extent has `length` bytes at `at`, and header copies before its large bodies. An
    /// extent has either all of those copies or none, so checking one is enough.
    pub(crate) fn has_headed(
        &mut self,
        header: &Header,
        at: Position,
        length: usize,
    ) -> io::Result<bool> {
        if self.headed.is_none_or(|(extent, _)| extent != at.extent) {
            let size = self.extents.size(at.extent)?;
            let is_headed = self.read(at, HEADER_BYTES)? == header.0[..];
            self.headed = is_headed.then_some((at.extent, size));
        }
        Ok(self.headed.is_some_and(|(_, size)| u64::from(at.offset) + length as u64 <= size))
    }

    /// Reads bytes into the page cache, without copying them.
    pub(crate) fn cache(&mut self, at: Position, length: usize) -> io::Result<()> {
        self.file(at.extent)?.cache(at.offset.into(), length)
    }

    /// Like [`Self::cache`], but nearly free if the bytes are cached already. A failure is left to
    /// the reads that follow.
    pub(crate) fn read_ahead(&mut self, at: Position, length: usize) {
        if let Ok(file) = self.file(at.extent)
            && file.would_wait_at(u64::from(at.offset) + length as u64)
        {
            let _left_to_the_reads = file.cache(at.offset.into(), length);
        }
    }

    /// Lets a fetch response send bytes from the file. `None` if too many files are lent already.
    pub(crate) fn lend(&mut self, at: Position) -> Option<FilePosition> {
        if self.lent.as_ref().is_none_or(|(extent, _)| *extent != at.extent) {
            let _loan = self.extents.loans.clone().try_acquire_owned().ok()?;
            let descriptor = self.file(at.extent).ok()?.descriptor()?;
            self.lent = Some((at.extent, Arc::new(LentFile { descriptor, _loan })));
        }
        self.lent
            .as_ref()
            .map(|(_, file)| FilePosition { file: file.clone(), offset: at.offset.into() })
    }

    fn file(&mut self, extent: u32) -> io::Result<&dyn File> {
        let file = match self.open.take() {
            Some((open, file)) if open == extent => file,
            _ => self.extents.open(extent)?,
        };
        Ok(&*self.open.insert((extent, file)).1)
    }
}
