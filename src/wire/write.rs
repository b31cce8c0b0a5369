//! Writes a frame's segments, each from memory or from the kernel's cache of a file.
//!
//! Invariant: every segment is in memory too, so a frame never depends on a file.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep_until};

use super::{FrameError, Lease, Patience};
use crate::env::SocketWriter;

/// The most that Linux takes in one call.
const MAX_SLICES_PER_WRITE: usize = 1024;
/// Later the kernel might have dropped the pages. It would then block us while it read them again,
/// and send bytes that nobody has checked.
const CACHED_FOR: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub(crate) struct Segment {
    pub(crate) bytes: Bytes,
    pub(crate) cached: Option<Cached>,
}

impl From<Bytes> for Segment {
    fn from(bytes: Bytes) -> Self {
        Self { bytes, cached: None }
    }
}

/// The place in a file from which a segment has just been read. Those bytes must never change.
#[derive(Clone)]
pub(crate) struct Cached {
    file: Arc<dyn AsFd + Send + Sync>,
    offset: u64,
    until: Instant,
}

impl Cached {
    pub(crate) fn new(file: Arc<dyn AsFd + Send + Sync>, offset: u64) -> Self {
        Self { file, offset, until: Instant::now() + CACHED_FOR }
    }
}

impl std::fmt::Debug for Cached {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "cached at {}", self.offset)
    }
}

pub(super) async fn write(
    mut segments: VecDeque<Segment>,
    lease: &Lease,
    socket: &mut dyn SocketWriter,
) -> Result<(), FrameError> {
    let mut patience = Patience::new();
    let mut cached_until = segments.iter().filter_map(|it| Some(it.cached.as_ref()?.until)).min();
    while !segments.is_empty() {
        let write = async {
            // A slow peer keeps no file open. After any error, a plain write finds the cause.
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
                segments.iter_mut().for_each(|segment| segment.cached = None);
            }
            write_some(&segments, socket).await
        };
        let mut written = patience.wait(lease, write).await?;
        while let Some(done) = segments.pop_front_if(|it| it.bytes.len() <= written) {
            written -= done.bytes.len();
        }
        if let Some(partial) = segments.front_mut() {
            partial.bytes.advance(written);
            partial.cached.iter_mut().for_each(|cached| cached.offset += written as u64);
        }
    }
    // TLS holds back what the socket had no room for.
    patience.wait(lease, async { socket.flush().await.map(|()| 1) }).await.map(drop)
}

async fn write_some(
    segments: &VecDeque<Segment>,
    socket: &mut dyn SocketWriter,
) -> io::Result<usize> {
    if let Some(Segment { bytes, cached: Some(Cached { file, offset, .. }) }) = segments.front() {
        let range = *offset..offset + bytes.len() as u64;
        return poll_fn(|cx| socket.poll_send_file(cx, file.as_fd(), range.clone())).await;
    }
    let plain = segments.iter().take(MAX_SLICES_PER_WRITE).take_while(|it| it.cached.is_none());
    let mut slices = Vec::with_capacity(segments.len().min(MAX_SLICES_PER_WRITE));
    slices.extend(plain.map(|segment| IoSlice::new(&segment.bytes)));
    socket.write_vectored(&slices).await
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use tokio::io::AsyncReadExt;

    use super::*;
    use crate::env::{Socket, System};
    use crate::types::Address;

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

    /// A frame of `bytes` in brackets, and the file that is said to have them after its first three.
    fn frame(
        bytes: &Bytes,
        stored: &[u8],
        lasts: Duration,
    ) -> (VecDeque<Segment>, Arc<impl AsFd + use<>>) {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[b"...", stored].concat()).unwrap();
        let file = Arc::new(file);
        let cached = Some(Cached { file: file.clone(), offset: 3, until: Instant::now() + lasts });
        let [open, close] = [b"[", b"]"].map(|text| Bytes::from_static(text).into());
        ([open, Segment { bytes: bytes.clone(), cached }, close].into(), file)
    }

    async fn received(segments: VecDeque<Segment>, (mut near, mut far): (Socket, Socket)) -> Bytes {
        let mut bytes = vec![0; segments.iter().map(|it| it.bytes.len()).sum()];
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
