//! Cuts off a peer that sends or takes a frame too slowly.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::{FrameError, Lease};

/// A peer holds budget while a frame is under way, so it may fall this far behind the slowest rate.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// Only this far while others wait for that budget.
const CONTENDED_STALL_TIMEOUT: Duration = Duration::from_secs(2);
const MIN_BYTES_PER_SECOND: u32 = 16 << 10;

/// The time that a peer has left to move one frame. Time spent waiting for us is not counted.
pub(super) struct StallTimer(Duration);

impl StallTimer {
    pub(super) fn new() -> Self {
        Self(STALL_TIMEOUT)
    }

    /// Waits for a read or write, which must move at least one byte, and returns how many it did.
    pub(super) async fn wait(
        &mut self,
        held: &Lease,
        io: impl Future<Output = std::io::Result<usize>>,
    ) -> Result<usize, FrameError> {
        let (began, left) = (Instant::now(), self.0);
        let stall = async {
            sleep_until(began + left.saturating_sub(STALL_TIMEOUT - CONTENDED_STALL_TIMEOUT)).await;
            tokio::select! {
                biased;
                () = sleep_until(began + left) => {}
                () = held.contended() => {}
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
        let earned = Duration::from_secs(moved as u64) / MIN_BYTES_PER_SECOND;
        self.0 = (self.0 + earned).min(STALL_TIMEOUT);
        Ok(moved)
    }

    pub(super) fn spend(&mut self, since: Instant) {
        self.0 = self.0.saturating_sub(since.elapsed());
    }
}
