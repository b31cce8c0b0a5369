//! Reads request frames, each into an allocation of its own.

use bytes::{BufMut, Bytes};
use kafka_protocol::messages::ApiKey;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};

use super::{Budget, FrameError, Lease, Patience};

const READ_AHEAD_BYTES: usize = 16 << 10;
/// Requests up to this size draw on the small pool, unless they carry records.
const SMALL_FRAME_BYTES: usize = 64 << 10;
/// A frame's buffer starts no larger than this, and grows with its lease.
const FIRST_ALLOCATION_BYTES: usize = 2 << 20;
/// A lease covers at most this many times the bytes that have arrived.
const LEASE_AHEAD: usize = 8;
/// API key, version and correlation id.
const SHORTEST_FRAME_BYTES: usize = 8;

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

    /// Both apply from the next frame on.
    pub(crate) fn set_limits(&mut self, budget: Budget, max_frame_bytes: usize) {
        (self.budget, self.max_frame_bytes) = (budget, max_frame_bytes);
    }

    /// Waits until a frame begins, and says whether one does.
    pub(crate) async fn has_next(&mut self) -> Result<bool, FrameError> {
        Ok(!self.socket.fill_buf().await?.is_empty())
    }

    /// A frame with no header, of any size up to the limit, as follows version 0 of SaslHandshake.
    pub(crate) async fn next_token(&mut self) -> Result<Frame, FrameError> {
        let claimed = self.socket.read_i32().await?;
        let size = match usize::try_from(claimed) {
            Ok(size @ 0..SHORTEST_FRAME_BYTES) => size,
            _ => self.check_size(claimed)?,
        };
        let pool =
            if size <= SMALL_FRAME_BYTES { &self.budget.small } else { &self.budget.bulk }.clone();
        let (mut bytes, mut lease) = (Vec::new(), Lease::default());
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
        let mut patience = Patience::new();
        let (mut claimed, mut api_key) = ([0; 4], [0; 2]);
        patience.wait(self.socket.read_exact(&mut claimed)).await?;
        let size = self.check_size(i32::from_be_bytes(claimed))?;
        patience.wait(self.socket.read_exact(&mut api_key)).await?;
        let is_small =
            size <= SMALL_FRAME_BYTES && i16::from_be_bytes(api_key) != ApiKey::Produce as i16;
        let pool = if is_small { &self.budget.small } else { &self.budget.bulk };

        let mut bytes = Vec::with_capacity(size.min(FIRST_ALLOCATION_BYTES));
        bytes.extend(api_key);
        let mut lease = Lease::default();
        while bytes.len() < size {
            // The lease never runs far ahead of what has arrived: a claimed size costs nothing.
            if bytes.len() >= lease.bytes() {
                let arrived = bytes.len() + self.socket.buffer().len();
                let step =
                    (arrived * LEASE_AHEAD).clamp(SHORTEST_FRAME_BYTES, size) - lease.bytes();
                pool.grow(&mut lease, step).await;
                bytes.reserve_exact(lease.bytes() - bytes.len());
            }
            let wanted = lease.bytes() - bytes.len();
            patience.wait(self.socket.read_buf(&mut (&mut bytes).limit(wanted))).await?;
        }
        Ok(Some(Frame { bytes: bytes.into(), lease }))
    }

    fn check_size(&self, claimed: i32) -> Result<usize, FrameError> {
        let size = usize::try_from(claimed).ok().filter(|&size| size >= SHORTEST_FRAME_BYTES);
        let size = size.ok_or(FrameError::TooSmall(claimed))?;
        if size <= self.max_frame_bytes {
            return Ok(size);
        }
        let hint = match &claimed.to_be_bytes() {
            [0x16, 0x03, ..] => "; this looks like TLS on a plaintext listener",
            b"GET " | b"POST" | b"HEAD" => {
                "; this looks like HTTP, which is served on http.listener"
            }
            _ => "",
        };
        Err(FrameError::TooLarge { size, limit: self.max_frame_bytes, hint })
    }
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
                    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                }
            });
            assert_eq!(reader(socket).next().await.is_ok(), arrives);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_peer_that_stalls_in_a_frame_is_cut_off() {
        let (mut peer, socket) = tokio::io::duplex(100);
        peer.write_all(&framed(50)[..30]).await.unwrap();
        assert!(matches!(reader(socket).next().await, Err(FrameError::Stalled)));
    }
}
