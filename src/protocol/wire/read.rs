//! Reads request frames, each into an allocation of its own.
//!
//! A peer can announce a large frame and then send nothing. So a frame's lease on the memory budget
//! grows with the bytes that arrive, and not with the announced size.

use std::time::Duration;

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::ApiKey;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::time::{Instant, sleep};

use super::stall_timer::StallTimer;
use super::{Budget, FrameError, Lease};

const READ_AHEAD_BYTES: usize = 16 << 10;
/// Requests up to this size draw on the small pool, unless they carry records.
const SMALL_FRAME_BYTES: usize = READ_AHEAD_BYTES;
/// A frame's buffer starts no larger than this, and grows with its lease.
const FIRST_ALLOCATION_BYTES: usize = 2 << 20;
/// A lease covers at most this many times the bytes that have arrived.
const LEASE_GROWTH_FACTOR: usize = 8;
/// If a peer is silent for this long while others wait for memory, its lease shrinks to the bytes
/// that have arrived.
const IDLE_BEFORE_SHRINK: Duration = Duration::from_millis(100);
/// API key, version and correlation id.
const MIN_FRAME_BYTES: usize = 8;

pub(crate) struct Frame {
    pub(crate) bytes: Bytes,
    pub(crate) lease: Lease,
}

pub(crate) struct FrameReader<R> {
    socket: BufReader<R>,
    budget: Budget,
    max_frame_bytes: usize,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    pub(crate) fn new(socket: R, budget: Budget, max_frame_bytes: usize) -> Self {
        Self { socket: BufReader::with_capacity(READ_AHEAD_BYTES, socket), budget, max_frame_bytes }
    }

    /// The budget and the size limit apply from the next frame on.
    pub(crate) fn set_limits(&mut self, budget: Budget, max_frame_bytes: usize) {
        (self.budget, self.max_frame_bytes) = (budget, max_frame_bytes);
    }

    /// Waits for the first byte of the next frame. Returns `false` if the peer has hung up instead.
    pub(crate) async fn has_next(&mut self) -> Result<bool, FrameError> {
        Ok(!self.socket.fill_buf().await?.is_empty())
    }

    /// Reads a raw SASL token, as follows version 0 of SaslHandshake. It has no request header, so
    /// it may be shorter than any request.
    pub(crate) async fn next_token(&mut self) -> Result<Frame, FrameError> {
        let announced = self.socket.read_i32().await?;
        let size = match usize::try_from(announced) {
            Ok(size @ 0..MIN_FRAME_BYTES) => size,
            _ => self.check_size(announced)?,
        };
        let pool =
            if size <= SMALL_FRAME_BYTES { &self.budget.small } else { &self.budget.bulk }.clone();
        let mut bytes = Vec::new();
        let mut lease = Lease::default();
        while bytes.len() < size {
            if !self.has_next().await? {
                return Err(FrameError::CutShort);
            }
            let arrived = self.socket.buffer().len().min(size - bytes.len());
            pool.grow(&mut lease, arrived).await;
            bytes.extend(&self.socket.buffer()[..arrived]);
            self.socket.consume(arrived);
        }
        Ok(Frame { bytes: bytes.into(), lease })
    }

    /// The next frame, or `None` if the peer has hung up between frames.
    pub(crate) async fn next(&mut self) -> Result<Option<Frame>, FrameError> {
        if !self.has_next().await? {
            return Ok(None);
        }
        let mut stall_timer = StallTimer::new();
        let mut lease = Lease::default();
        let (mut announced, mut api_key) = ([0; 4], [0; 2]);
        stall_timer.wait(&lease, self.socket.read_exact(&mut announced)).await?;
        let size = self.check_size(i32::from_be_bytes(announced))?;
        stall_timer.wait(&lease, self.socket.read_exact(&mut api_key)).await?;

        // The first bytes are read without a lease, so that a peer which stalls there holds nothing
        // that others need.
        let unleased = if size <= SMALL_FRAME_BYTES { size } else { SMALL_FRAME_BYTES / 2 };
        // Allocating ahead saves copies, and costs nothing while the pages are untouched. But the
        // allocator may reuse pages that are resident, so this stops when memory is short.
        let room = if self.budget.bulk.is_half_spent() { unleased } else { FIRST_ALLOCATION_BYTES };
        let mut bytes = Vec::with_capacity(size.min(room));
        bytes.extend(api_key);
        while bytes.len() < unleased {
            stall_timer.wait(&lease, read_up_to(&mut self.socket, &mut bytes, unleased)).await?;
        }
        if size == unleased {
            let has_records = i16::from_be_bytes(api_key) == ApiKey::Produce as i16;
            let pool = if has_records { &self.budget.bulk } else { &self.budget.small };
            lease = pool.take(size).await;
        }
        while bytes.len() < size {
            self.lease_more(&mut lease, &mut bytes, size).await;
            self.read_more(&mut lease, &mut bytes, &mut stall_timer).await?;
        }
        Ok(Some(Frame { bytes: bytes.into(), lease }))
    }

    /// Grows a full lease to a multiple of what has arrived. When memory is short it takes the
    /// whole rest at once, since otherwise every lease could end up waiting for more.
    async fn lease_more(&mut self, lease: &mut Lease, bytes: &mut Vec<u8>, size: usize) {
        if bytes.len() < lease.bytes() {
            return;
        }
        let pool = &self.budget.bulk;
        let arrived = bytes.len() + self.socket.buffer().len();
        let needed =
            if pool.is_half_spent() { size } else { size.min(arrived * LEASE_GROWTH_FACTOR) };
        match lease.bytes() {
            0 if needed == size => *lease = pool.take(size).await,
            held => pool.grow(lease, needed - held).await,
        }
        bytes.reserve_exact(lease.bytes() - bytes.len());
    }

    /// Reads into the leased room. If the peer pauses while others wait for memory, this gives the
    /// unused room back, and waits for the peer's next byte.
    async fn read_more(
        &mut self,
        lease: &mut Lease,
        bytes: &mut Vec<u8>,
        stall_timer: &mut StallTimer,
    ) -> Result<(), FrameError> {
        let began = Instant::now();
        tokio::select! {
            biased;
            read = stall_timer.wait(lease, read_up_to(&mut self.socket, bytes, lease.bytes())) => {
                return read.map(drop);
            }
            () = async { sleep(IDLE_BEFORE_SHRINK).await; lease.contended().await } => {}
        }
        stall_timer.spend(began);
        lease.shrink_to(bytes.len());
        bytes.shrink_to_fit();
        let next = async { Ok(self.socket.fill_buf().await?.len().min(1)) };
        stall_timer.wait(lease, next).await.map(drop)
    }

    fn check_size(&self, announced: i32) -> Result<usize, FrameError> {
        let size = usize::try_from(announced).ok().filter(|&size| size >= MIN_FRAME_BYTES);
        let size = size.ok_or(FrameError::TooSmall(announced))?;
        if size <= self.max_frame_bytes {
            return Ok(size);
        }
        let hint = match &announced.to_be_bytes() {
            [0x16, 0x03, ..] => "; this looks like TLS on a plaintext listener",
            b"GET " | b"POST" | b"HEAD" => {
                "; this looks like HTTP, which is served on http.listener"
            }
            _ => "",
        };
        Err(FrameError::TooLarge { size, limit: self.max_frame_bytes, hint })
    }
}

async fn read_up_to(
    socket: &mut (impl AsyncRead + Unpin),
    bytes: &mut Vec<u8>,
    length: usize,
) -> std::io::Result<usize> {
    let missing = length - bytes.len();
    socket.read_buf(&mut bytes.limit(missing)).await
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    fn framed(size: usize) -> Vec<u8> {
        (size as u32).to_be_bytes().into_iter().chain((0..size).map(|i| (i / 7) as u8)).collect()
    }

    fn reader<R: AsyncRead + Unpin>(socket: R) -> FrameReader<R> {
        FrameReader::new(socket, Budget::new(1 << 20), 8 << 20)
    }

    #[tokio::test]
    async fn frames_of_any_size_come_out_whole_even_above_the_budget() {
        let frames = [8, 100, 70_000, 5 << 20, 9].map(framed);
        let stream = frames.concat();
        let mut reader = reader(&stream[..]);
        for sent in frames {
            assert_eq!(reader.next().await.unwrap().unwrap().bytes, sent[4..]);
        }
        assert!(reader.next().await.unwrap().is_none());
    }

    #[tokio::test]
    async fn bad_sizes_are_refused() {
        let error = async |bytes: &[u8]| reader(bytes).next().await.err().unwrap();
        assert!(matches!(error(&[0xff; 9]).await, FrameError::TooSmall(-1)));
        assert!(matches!(error(&framed(7)).await, FrameError::TooSmall(7)));
        assert!(matches!(error(&framed(50)[..30]).await, FrameError::CutShort));
        assert!(error(b"GET / HTTP/1.1").await.to_string().contains("looks like HTTP"));
    }

    #[tokio::test(start_paused = true)]
    async fn a_trickle_is_cut_off_but_a_slow_link_is_not() {
        for (bytes_per_second, arrives) in [(100, false), (20_000, true)] {
            let (mut peer, socket) = tokio::io::duplex(1 << 20);
            tokio::spawn(async move {
                for chunk in framed(2 << 20).chunks(bytes_per_second) {
                    let _ = peer.write_all(chunk).await;
                    sleep(Duration::from_secs(1)).await;
                }
            });
            assert_eq!(reader(socket).next().await.is_ok(), arrives);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn stalled_peers_hold_up_no_small_frame_and_a_large_one_only_briefly() {
        let (budget, mut peers) = (Budget::new(8 << 20), Vec::new());
        let shared = |socket| FrameReader::new(socket, budget.clone(), 8 << 20);
        for sent in [100, 10_000, 100_000].repeat(40) {
            let (mut peer, socket) = tokio::io::duplex(1 << 20);
            peer.write_all(&framed(500_000)[..sent]).await.unwrap();
            let mut stalled = shared(socket);
            tokio::spawn(async move { stalled.next().await.map(drop) });
            peers.push(peer);
        }
        sleep(IDLE_BEFORE_SHRINK).await;
        for (size, within) in [(100, 0), (60_000, 0), (500_000, 6)] {
            let ((mut peer, socket), began) = (tokio::io::duplex(1 << 20), Instant::now());
            peer.write_all(&framed(size)).await.unwrap();
            shared(socket).next().await.unwrap();
            assert!(
                began.elapsed() <= Duration::from_secs(within),
                "{size}: {:?}",
                began.elapsed()
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_peer_that_stalls_in_a_frame_is_cut_off() {
        let (mut peer, socket) = tokio::io::duplex(100);
        peer.write_all(&framed(50)[..30]).await.unwrap();
        assert!(matches!(reader(socket).next().await, Err(FrameError::Stalled)));
    }
}
