//! Kafka's framing: size-prefixed frames in, vectored frames out, all under a memory budget.
//!
//! Invariant: no number that a peer sends makes us allocate before the bytes behind it arrive.

mod budget;
mod decode;
mod encode;
mod read;

use std::time::Duration;

pub(crate) use budget::{Budget, Lease, Pool};
pub(crate) use decode::decode;
pub(crate) use encode::{OutFrame, RECORDS_PLACEHOLDER};
pub(crate) use read::{Frame, FrameReader};

/// A peer holds budget while a frame is under way, so one that makes no progress is cut off.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub(crate) enum FrameError {
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("a frame claims {size} bytes, but socket.request.max.bytes is {limit}{hint}")]
    TooLarge { size: usize, limit: usize, hint: &'static str },
    #[error("a frame claims {0} bytes, too few for a request")]
    TooSmall(i32),
    #[error("the peer hung up in the middle of a frame")]
    CutShort,
    #[error("the peer stalled for {STALL_TIMEOUT:?} in the middle of a frame")]
    Stalled,
}

async fn unless_stalled<T>(io: impl Future<Output = std::io::Result<T>>) -> Result<T, FrameError> {
    Ok(tokio::time::timeout(STALL_TIMEOUT, io).await.map_err(|_| FrameError::Stalled)??)
}
