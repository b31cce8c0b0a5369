//! Why an operation on a log failed.

use super::producers::SequenceError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum LogError {
    #[error("the partition is closed on this broker, or has another leader")]
    Closed,
    #[error("the data directory is offline after a failed write; see the broker's log")]
    Offline,
    #[error("the data directory is nearly full; see the broker's log")]
    Full,
    #[error("the stored records cannot be read; see the broker's log")]
    Unreadable,
    #[error("the copied batch is damaged, or does not continue the log")]
    BadCopy,
    #[error(transparent)]
    Sequence(#[from] SequenceError),
}
