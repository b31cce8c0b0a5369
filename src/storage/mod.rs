//! Data directories, and the partition logs in them. Nothing here knows of brokers, ISRs or topic
//! names.
//!
//! Kafka keeps segment files for each partition. klamm writes the appends of all logs in a
//! directory to one *journal*, whose files are called *extents*. A group commit is one *frame* in
//! it, so one write and one sync serve every partition. A RocksDB store indexes the journal, with
//! one *entry* for each record batch. A tiny batch is also kept *inline* in its entry. A batch
//! exists if and only if its entry does.
//!
//! ```text
//! append ─► head: check the producer, assign offsets
//!        ─► writer: a frame to the journal, its entries to RocksDB ─► sync ─► publish the offsets
//!
//!  deleted  │  to delete  │  compacted  │    dirty    │  undecided  │  uncommitted  │  queued  │
//!        deleted      log start    first dirty   last stable      high           log end     head
//!        before        offset        offset        offset       watermark        offset
//! ```
//!
//! Any other change of stored batches is an *edit*: retention, compaction, garbage collection,
//! truncation, repair and deletion. One task in each directory runs them, one at a time.
//!
//! A worked failure: the power fails after offsets 100 to 109 were appended without a sync. RocksDB
//! has no write-ahead log of its own, and last flushed at offset 60. The next start replays the
//! journal from there, which brings back all the entries. It loads the log's last *checkpoint*,
//! which holds its producer state and leader epochs at offset 80, and applies the later entries to
//! that. It checks the CRC of each body that lies past the *synced position* of the journal, finds
//! 105 torn, and truncates the log there. The log's unsynced flag is still set, so the broker tells
//! the controller that this replica may have lost records. Had the appends been synced, no
//! client would have heard of them before they were durable. Followers might have, since they read
//! up to the *written end offset*, which lies between the log end offset and the head.
//!
//! A thread takes locks in this order. It holds at most one from each of the first six lines,
//! except that a backup's snapshot takes the same lock of every directory in turn.
//!
//! 1. A log's truncation lock, which is the only one held across an `await`
//! 2. The catalog's next id; a set-aside copy's logs
//! 3. `Edits::resize` and `hold_sizes`; `Extents::pin`
//! 4. The journal's tail; its sync; the tail of the rewrite extents
//! 5. The catalog's logs; the pending checkpoints; a log's cleanup target; its open usage record; the
//!    order of the tail cache
//! 6. A log's head
//! 7. Every other lock, such as a log's offsets or a queue
//!
//! A module uses only those above it in this table.
//!
//! | Module | Holds |
//! |---|---|
//! | `store` | The traits for a disk and a key-value store, with RocksDB and a fake behind them |
//! | `index` | The keys and values in a directory's store |
//! | `extent` | The files that hold the batches' bodies, and reads of them |
//! | `journal` | Frames: writing, syncing and replaying them |
//! | `state` | What one log keeps in memory: offsets, producer state, leader epochs, the tail cache |
//! | `dir` | A directory's components: identity, catalog, health, free space, the order of edits |
//! | `write` | Group commit, checkpoints, and slowing the producers |
//! | `log` | `LogDir` and `Log`: recovery, appends and reads |
//! | `maintenance` | Retention, compaction, garbage collection, truncation, moves, deletion and the scrubber |
//! | `remote` | Segments in an object store: writing, reading, merging and compacting them |
//! | `repair` | Repair from another replica, and rebuilding a damaged store |
//! | `backup` | Backup and restore |

pub(crate) mod backup;
mod dir;
mod extent;
mod index;
mod journal;
mod log;
mod maintenance;
pub(crate) mod remote;
mod repair;
mod state;
pub(crate) mod store;
#[cfg(test)]
pub(crate) mod tests;
mod write;

pub(crate) use dir::{Damage, DirectoryIdentity, LockedDirectory};
pub(crate) use index::AbortedTxn;
pub(crate) use log::{
    AbortedTxns, Arrivals, Log, LogDir, LogRead, ReadBudget, SyncPolicy, TimestampAndOffset,
};
pub(crate) use maintenance::LogDirMove;
pub(crate) use repair::{
    CheckedDirectory, Corruption, RepairBatches, SetAside, StoredLog, Uncommitted, check_directory,
};
pub(crate) use state::{
    AppendOrigin, Appended, Chunk, CleanupOffsets, DecisionPosition, LogError, LogOffsets,
    MaintenanceConfig, ProducerDescription, ReadLimit, SendFile, SequenceError, VerificationGuard,
};
