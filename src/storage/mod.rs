//! Data directories, and the partition logs in them. Nothing here knows of brokers, ISRs or topic
//! names.
//!
//! Kafka keeps segment files for each partition. klamm keeps one RocksDB store for each directory,
//! with one *entry* for each record batch. A small group commit keeps its batches inline in their
//! entries. A larger one writes their bodies, however small each is, to an *extent*, an append-only
//! file that all logs share. One sync therefore serves every partition in a group commit. A batch
//! exists if and only if its entry does.
//!
//! ```text
//! append ─► head: check the producer, assign offsets
//!        ─► writer: bodies to an extent, sync ─► entries to RocksDB, sync ─► publish the offsets
//!
//!  deleted  │  to delete  │  compacted  │    dirty    │  undecided  │  uncommitted  │  queued  │
//!        deleted      log start    first dirty   last stable      high           log end     head
//!        before        offset        offset        offset       watermark        offset
//! ```
//!
//! Any other change of stored batches is an *edit*: retention, compaction, garbage collection,
//! truncation, repair and deletion. One task in each directory runs them, one at a time.
//!
//! A worked failure: the power fails after offsets 100 to 109 were appended without a sync. Their
//! entries reached the disk, but the bodies from 105 on did not. The next start loads the log's
//! last *checkpoint*, which holds its producer state and leader epochs at offset 80, and replays
//! the later entries. It checks the CRC of each body that lies past the *synced position* of the
//! extents, finds 105 torn, and truncates the log there. The log's unsynced flag is still set, so
//! the broker tells the controller that this replica may have lost records. Had the appends been
//! synced, each body would have been durable before its entry was written.
//!
//! A thread takes locks in this order. It holds at most one from each of the first seven lines,
//! except that a backup's snapshot takes the same lock of every directory in turn.
//!
//! 1. A log's truncation lock, which is the only one held across an `await`
//! 2. The catalog's next id; a set-aside copy's logs
//! 3. `Edits::resize` and `hold_sizes`; `Extents::pin`
//! 4. The writer's sync of the store (`hold_checkpoints`); its sync of the extents; `Extents::append`
//! 5. The writer's ledger (`hold_commits`); the catalog's logs
//! 6. A log's cleanup target; its open usage record; the order of the tail cache
//! 7. A log's head
//! 8. Every other lock, such as a log's offsets or a queue
//!
//! A module uses only those above it in this table.
//!
//! | Module | Holds |
//! |---|---|
//! | `store` | The traits for a disk and a key-value store, with RocksDB and a fake behind them |
//! | `index` | The keys and values in a directory's store |
//! | `extent` | The files that hold the bodies of large writes |
//! | `state` | What one log keeps in memory: offsets, producer state, leader epochs, the tail cache |
//! | `dir` | A directory's components: identity, catalog, health, free space, the order of edits |
//! | `write` | Group commit, syncs and checkpoints |
//! | `log` | `LogDir` and `Log`: recovery, appends and reads |
//! | `maintenance` | Retention, compaction, garbage collection, truncation, moves and deletion |
//! | `repair` | Repair from another replica, and the offline check and repair |
//! | `backup` | Backup and restore |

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
