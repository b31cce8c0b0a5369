//! Kafka's framing: size-prefixed frames in, vectored frames out, all under a memory budget.
//!
//! Invariant: no number that a peer sends makes us allocate before the bytes behind it arrive.

mod budget;
mod decode;
mod encode;
mod read;
mod write;

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

pub(crate) use budget::{Budget, Lease, Pool};
pub(crate) use decode::decode;
pub(crate) use encode::{OutFrame, RECORDS_PLACEHOLDER, Records, Run};
pub(crate) use read::{Frame, FrameReader};
pub(crate) use write::{Place, Segment};

/// A peer holds budget while a frame is under way, so it may fall this far behind the slowest rate.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// Only this far while others wait for that budget.
const STALL_TIMEOUT_IN_A_CROWD: Duration = Duration::from_secs(2);
const SLOWEST_BYTES_PER_SECOND: u32 = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub(crate) enum FrameError {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("a frame claims {size} bytes, but socket.request.max.bytes is {limit}{hint}")]
    TooLarge { size: usize, limit: usize, hint: &'static str },
    #[error(
        "a frame claims {size} bytes before the login, but sasl.server.max.receive.size is {limit}{hint}"
    )]
    TooLargeForLogin { size: usize, limit: usize, hint: &'static str },
    #[error("a frame claims {0} bytes, too few for a request")]
    TooSmall(i32),
    #[error("the peer hung up in the middle of a frame")]
    CutShort,
    #[error("the peer stalled in the middle of a frame")]
    Stalled,
}

impl FrameError {
    /// Names the setting that applies then.
    pub(crate) fn before_login(self) -> Self {
        match self {
            Self::TooLarge { size, limit, hint } => Self::TooLargeForLogin { size, limit, hint },
            other => other,
        }
    }
}

/// The time that a peer has left to move one frame. Time spent waiting for us is not counted.
struct Patience(Duration);

impl Patience {
    fn new() -> Self {
        Self(STALL_TIMEOUT)
    }

    /// Waits for a read or write, which must move at least one byte, and returns how many it did.
    async fn wait(
        &mut self,
        held: &Lease,
        io: impl Future<Output = std::io::Result<usize>>,
    ) -> Result<usize, FrameError> {
        let (began, left) = (Instant::now(), self.0);
        let stall = async {
            sleep_until(began + left.saturating_sub(STALL_TIMEOUT - STALL_TIMEOUT_IN_A_CROWD))
                .await;
            tokio::select! {
                biased;
                () = sleep_until(began + left) => {}
                () = held.is_wanted() => {}
            }
        };
        let moved = tokio::select! {
            biased;
            moved = io => match moved {
                Ok(0) => Err(FrameError::CutShort),
                Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => {
                    Err(FrameError::CutShort)
                }
                result => Ok(result?),
            },
            () = stall => Err(FrameError::Stalled),
        }?;
        self.spend(began);
        let earned = Duration::from_secs(moved as u64) / SLOWEST_BYTES_PER_SECOND;
        self.0 = (self.0 + earned).min(STALL_TIMEOUT);
        Ok(moved)
    }

    fn spend(&mut self, since: Instant) {
        self.0 = self.0.saturating_sub(since.elapsed());
    }
}
