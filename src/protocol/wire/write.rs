//! Writes a frame's segments to a socket, each from memory or with `sendfile` from the page cache.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep_until};

use super::stall_timer::StallTimer;
use super::{FrameError, Lease};
use crate::base::env::SocketWriter;

/// The most slices that Linux takes in one `writev`.
const MAX_SLICES_PER_WRITE: usize = 1024;
/// How long bytes that were just read are assumed to stay in the page cache. If they were evicted,
/// `sendfile` would block the thread to read them again, and would send bytes whose CRC nobody has
/// checked.
const CACHED_FOR: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub(crate) enum Segment {
    Memory(Bytes),
    /// Bytes that have just been read from a file and checked. Until the instant, they are sent
    /// with `sendfile`, which saves a copy. After it they are sent from memory.
    Cached(Bytes, FilePosition, Instant),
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
    pub(crate) fn just_read(bytes: Bytes, place: FilePosition) -> Self {
        Self::Cached(bytes, place, Instant::now() + CACHED_FOR)
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Memory(bytes) | Self::Cached(bytes, ..) => bytes.len(),
            Self::File(length, _) => *length,
        }
    }

    fn advance(&mut self, count: usize) {
        match self {
            Self::Memory(bytes) | Self::Cached(bytes, ..) => bytes.advance(count),
            Self::File(length, _) => *length -= count,
        }
        if let Self::Cached(_, place, _) | Self::File(_, place) = self {
            place.offset += count as u64;
        }
    }

    fn cached_until(&self) -> Option<Instant> {
        if let Self::Cached(.., until) = self { Some(*until) } else { None }
    }

    fn uncache(&mut self) {
        if let Self::Cached(bytes, ..) = self {
            *self = Self::Memory(std::mem::take(bytes));
        }
    }
}

pub(super) async fn write(
    mut segments: VecDeque<Segment>,
    lease: &Lease,
    socket: &mut dyn SocketWriter,
) -> Result<(), FrameError> {
    let mut stall_timer = StallTimer::new();
    let mut cached_until = segments.iter().filter_map(Segment::cached_until).min();
    while !segments.is_empty() {
        let write = async {
            // Once `CACHED_FOR` has passed, fall back to memory, so that a slow peer keeps no file
            // open. Do so after any error too: TLS has no `sendfile`, and a real fault shows again.
            if let Some(until) = cached_until {
                if Instant::now() < until {
                    tokio::select! {
                        biased;
                        () = sleep_until(until) => {}
                        written = write_some(&segments, socket) => if let Ok(1..) = written {
                            return written;
                        }
                    }
                }
                cached_until = None;
                for segment in &mut segments {
                    segment.uncache();
                }
            }
            write_some(&segments, socket).await
        };
        let mut written = stall_timer.wait(lease, write).await?;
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
    if let Some(first @ (Segment::Cached(_, place, _) | Segment::File(_, place))) = segments.front()
    {
        let range = place.offset..place.offset + first.len() as u64;
        return poll_fn(|cx| socket.poll_send_file(cx, place.file.as_fd(), range.clone())).await;
    }
    let mut slices = Vec::with_capacity(segments.len().min(MAX_SLICES_PER_WRITE));
    slices.extend(segments.iter().take(MAX_SLICES_PER_WRITE).map_while(|segment| match segment {
        Segment::Memory(bytes) => Some(IoSlice::new(bytes)),
        _ => None,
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

    /// A frame of `bytes` in brackets, and the file that is said to have them after its first
    /// three.
    fn frame(
        bytes: &Bytes,
        stored: &[u8],
        lasts: Duration,
    ) -> (VecDeque<Segment>, Arc<std::fs::File>) {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[b"...", stored].concat()).unwrap();
        let file = Arc::new(file);
        let place = FilePosition { file: file.clone(), offset: 3 };
        let [open, close] = [b"[", b"]"].map(|text| Bytes::from_static(text).into());
        ([open, Segment::Cached(bytes.clone(), place, Instant::now() + lasts), close].into(), file)
    }

    /// The same for `length` bytes that are only in the file.
    fn unread_frame(length: usize, stored: &[u8]) -> VecDeque<Segment> {
        let (mut segments, file) = frame(&Bytes::new(), stored, Duration::ZERO);
        segments[1] = Segment::File(length, FilePosition { file, offset: 3 });
        segments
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
    async fn tcp_sends_from_the_file() {
        let stored = pattern(LARGE);
        let (segments, _) =
            frame(&vec![0; stored.len()].into(), &stored, Duration::from_secs(3600));
        assert!(received(segments, connected().await).await == stored);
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

    #[tokio::test]
    async fn memory_makes_up_for_what_the_file_lacks() {
        let bytes = pattern(100_000);
        let (segments, _) = frame(&bytes, &bytes[..5000], Duration::from_secs(3600));
        assert!(received(segments, connected().await).await == bytes);
    }

    #[tokio::test]
    async fn a_file_that_was_read_too_long_ago_is_not_used() {
        let bytes = pattern(100_000);
        let (segments, _) = frame(&bytes, &vec![0; bytes.len()], Duration::ZERO);
        assert!(received(segments, connected().await).await == bytes);
    }

    #[tokio::test]
    async fn a_layer_such_as_tls_gets_the_bytes_from_memory() {
        let (bytes, (near, far)) = (pattern(100_000), connected().await);
        let (segments, _) = frame(&bytes, &vec![0; bytes.len()], Duration::from_secs(3600));
        let (stream, ends) = near.into_stream();
        assert!(received(segments, (ends.around(stream), far)).await == bytes);
    }

    #[tokio::test]
    async fn a_peer_that_does_not_read_keeps_no_file_open() {
        let (bytes, (mut near, mut far)) = (pattern(LARGE), connected().await);
        let (segments, file) = frame(&bytes, &bytes, CACHED_FOR);
        let writing =
            tokio::spawn(
                async move { write(segments, &Lease::default(), &mut *near.writer).await },
            );
        while Arc::strong_count(&file) > 1 {
            tokio::time::sleep(CACHED_FOR / 10).await;
        }
        let mut read = Vec::new();
        far.reader.read_to_end(&mut read).await.unwrap();
        writing.await.unwrap().unwrap();
        assert!(read == [b"[", &bytes[..], b"]"].concat());
    }
}
