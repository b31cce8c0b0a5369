//! Data directories, and the partition logs that they hold.

pub(crate) mod backup;
mod dir;
mod extent;
mod index;
mod log;
mod maintenance;
mod repair;
mod state;
pub(crate) mod store;
#[cfg(test)]
mod tests;
mod write;

pub(crate) use dir::{DirectoryIdentity, LockedDirectory};
pub(crate) use log::{
    AbortedTxn, Appended, Arrivals, Chunk, Log, LogDir, LogError, ReadLimit, SendFile, SyncPolicy,
    TimestampAndOffset,
};
pub(crate) use maintenance::{LogDirMove, MaintenanceConfig};
pub(crate) use repair::{
    CheckedDirectory, Corruption, RepairBatches, SetAside, StoredLog, Uncommitted, check_directory,
};
pub(crate) use state::{
    AppendOrigin, CleanupOffsets, DecisionPosition, LogOffsets, ProducerDescription, SequenceError,
    VerificationGuard,
};
