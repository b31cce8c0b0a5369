//! Writes a frame's segments to a socket, each from memory or with `sendfile` from the page cache.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::os::fd::AsFd;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use tokio::io::AsyncWriteExt;

use super::stall_timer::StallTimer;
use super::{FrameError, Lease};
use crate::base::env::SocketWriter;

/// The most slices that Linux takes in one `writev`.
const MAX_SLICES_PER_WRITE: usize = 1024;

#[derive(Clone, Debug)]
pub(crate) enum Segment {
    Memory(Bytes),
    /// This many bytes of a file, which have not been read. Only a plain TCP socket can send them.
    File(usize, FilePosition),
}

/// Where a segment begins in a file. The file's bytes from there on must not change while it is
/// sent.
#[derive(Clone)]
pub(crate) struct FilePosition {
    pub(crate) file: Arc<dyn AsFd + Send + Sync>,
    pub(crate) offset: u64,
}

impl std::fmt::Debug for FilePosition {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "a file at {}", self.offset)
    }
}

impl From<Bytes> for Segment {
    fn from(bytes: Bytes) -> Self {
        Self::Memory(bytes)
    }
}

impl Segment {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Memory(bytes) => bytes.len(),
            Self::File(length, _) => *length,
        }
    }

    fn advance(&mut self, count: usize) {
        match self {
            Self::Memory(bytes) => bytes.advance(count),
            Self::File(length, place) => {
                *length -= count;
                place.offset += count as u64;
            }
        }
    }
}

pub(super) async fn write(
    mut segments: VecDeque<Segment>,
    lease: &Lease,
    socket: &mut dyn SocketWriter,
) -> Result<(), FrameError> {
    let mut stall_timer = StallTimer::new();
    while !segments.is_empty() {
        let mut written = stall_timer.wait(lease, write_some(&segments, socket)).await?;
        while let Some(done) = segments.pop_front_if(|it| it.len() <= written) {
            written -= done.len();
        }
        if let Some(partial) = segments.front_mut() {
            partial.advance(written);
        }
    }
    // TLS buffers what the socket had no room for.
    stall_timer.wait(lease, async { socket.flush().await.map(|()| 1) }).await.map(drop)
}

async fn write_some(
    segments: &VecDeque<Segment>,
    socket: &mut dyn SocketWriter,
) -> io::Result<usize> {
    if let Some(Segment::File(length, place)) = segments.front() {
        let range = place.offset..place.offset + *length as u64;
        return poll_fn(|cx| socket.poll_send_file(cx, place.file.as_fd(), range.clone())).await;
    }
    let mut slices = Vec::with_capacity(segments.len().min(MAX_SLICES_PER_WRITE));
    slices.extend(segments.iter().take(MAX_SLICES_PER_WRITE).map_while(|segment| match segment {
        Segment::Memory(bytes) => Some(IoSlice::new(bytes)),
        Segment::File(..) => None,
    }));
    socket.write_vectored(&slices).await
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tokio::io::AsyncReadExt;

    use super::*;
    use crate::base::env::{Socket, System};
    use crate::base::types::Address;

    /// More than a socket's buffers hold.
    const LARGE: usize = 24 << 20;

    async fn connected() -> (Socket, Socket) {
        let (env, mut address) = (System::env(), Address { host: "127.0.0.1".into(), port: 0 });
        let listener = env.listen(&address).unwrap();
        address.port = listener.local_address().port();
        (env.connect(&address).await.unwrap(), listener.accept().await.unwrap())
    }

    fn pattern(length: usize) -> Bytes {
        Vec::from_iter(0..251).repeat(length / 251).into()
    }

    /// A frame in brackets, of `length` bytes that a file has after its first three.
    fn unread_frame(length: usize, stored: &[u8]) -> VecDeque<Segment> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[b"...", stored].concat()).unwrap();
        let place = FilePosition { file: Arc::new(file), offset: 3 };
        let [open, close] = [b"[", b"]"].map(|text| Bytes::from_static(text).into());
        [open, Segment::File(length, place), close].into()
    }

    async fn received(segments: VecDeque<Segment>, (mut near, mut far): (Socket, Socket)) -> Bytes {
        let mut bytes = vec![0; segments.iter().map(Segment::len).sum()];
        let lease = Lease::default();
        let writing = write(segments, &lease, &mut *near.writer);
        let (written, read) = tokio::join!(writing, far.reader.read_exact(&mut bytes));
        written.and(read.map_err(Into::into)).unwrap();
        assert_eq!((bytes.remove(0), bytes.pop()), (b'[', Some(b']')));
        bytes.into()
    }

    #[tokio::test]
    async fn unread_bytes_come_from_the_file_however_long_that_takes() {
        let stored = pattern(LARGE);
        assert!(received(unread_frame(stored.len(), &stored), connected().await).await == stored);
    }

    #[tokio::test]
    async fn a_file_that_lacks_unread_bytes_fails_the_frame() {
        let (mut near, _far) = connected().await;
        let written = write(unread_frame(10, b"short"), &Lease::default(), &mut *near.writer).await;
        assert!(matches!(written, Err(FrameError::CutShort)));
    }
}
