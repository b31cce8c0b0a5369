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
pub(crate) use index::AbortedTxn;
pub(crate) use log::{Arrivals, Log, LogDir, SyncPolicy, TimestampAndOffset};
pub(crate) use maintenance::LogDirMove;
pub(crate) use repair::{
    CheckedDirectory, Corruption, RepairBatches, SetAside, StoredLog, Uncommitted, check_directory,
};
pub(crate) use state::{
    AppendOrigin, Appended, Chunk, CleanupOffsets, DecisionPosition, LogError, LogOffsets,
    MaintenanceConfig, ProducerDescription, ReadLimit, SendFile, SequenceError, VerificationGuard,
};
