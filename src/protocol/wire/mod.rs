//! Kafka's framing. Requests are read as size-prefixed frames, and replies are written as lists of
//! segments, all within a memory budget.
//!
//! Invariant: no size or count that a peer sends makes the broker use memory out of proportion to
//! the bytes that have arrived.

mod budget;
mod decode;
mod encode;
mod read;
mod stall_timer;
mod write;

pub(crate) use budget::{Budget, Lease, Pool};
pub(crate) use decode::decode_message;
pub(crate) use encode::{OutFrame, RECORDS_PLACEHOLDER, Records, Region};
pub(crate) use read::{Frame, FrameReader};
pub(crate) use write::{FilePosition, Segment};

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
    /// Before a login a smaller limit applies, so the error must name its setting.
    pub(crate) fn before_login(self) -> Self {
        match self {
            Self::TooLarge { size, limit, hint } => Self::TooLargeForLogin { size, limit, hint },
            other => other,
        }
    }
}
