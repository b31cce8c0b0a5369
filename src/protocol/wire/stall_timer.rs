//! Closes the connection of a peer that sends or receives a frame too slowly.
//!
//! A frame holds memory of the budget until it is complete. So a peer starts each frame with
//! [`STALL_TIMEOUT`] of credit, spends it while the broker waits for the socket, and earns it back
//! at [`MIN_BYTES_PER_SECOND`].

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::{FrameError, Lease};

/// How far a peer may fall behind the minimum rate.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// How far it may fall behind while other connections wait for the memory that it holds.
const CONTENDED_STALL_TIMEOUT: Duration = Duration::from_secs(2);
const MIN_BYTES_PER_SECOND: u32 = 16 << 10;

/// The credit that a peer has left for one frame. The time in which it waits for the broker is
/// free.
pub(super) struct StallTimer(Duration);

impl StallTimer {
    pub(super) fn new() -> Self {
        Self(STALL_TIMEOUT)
    }

    /// Waits for one read or write, and returns how many bytes it moved. 0 means that the peer has
    /// hung up.
    pub(super) async fn wait(
        &mut self,
        held: &Lease,
        io: impl Future<Output = std::io::Result<usize>>,
    ) -> Result<usize, FrameError> {
        let began = Instant::now();
        let left = self.0;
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
