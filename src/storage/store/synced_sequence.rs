//! Remembers how far a RocksDB store was synced. Without that, a write-ahead log (WAL) or a
//! manifest that has lost its synced end looks just like one that a crash cut short.
//!
//! Invariant: the remembered sequence number is never above what is durable. Its file is not
//! synced, so after a power cut the number may be too low, and then proves less. Each write batch
//! therefore also carries the number into the WAL itself.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

use super::{LocalDisk, checked_number, damaged};

const FILE: &str = "SYNCED";

/// The file holds RocksDB's sequence number, and then its complement.
pub(super) struct SyncedSequence {
    file: Mutex<File>,
    synced: AtomicU64,
}

impl SyncedSequence {
    /// Fails if the store in `dir`, whose last sequence number is `held`, has once synced more than
    /// that. `known_synced` is the number that its WAL files carry.
    pub(super) fn check(dir: &Path, held: u64, known_synced: u64) -> io::Result<()> {
        let synced = checked_number::read(&LocalDisk, &dir.join(FILE))?.max(known_synced);
        if synced > held {
            return Err(damaged(format!(
                "the store in {} lacks its last {} synced changes",
                dir.display(),
                synced - held
            )));
        }
        Ok(())
    }

    /// Begins at `held`, which must be durable. It replaces the earlier number, even a greater one.
    pub(super) fn start(dir: &Path, held: u64) -> io::Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).open(dir.join(FILE))?;
        write(&file, held)?;
        file.sync_data()?;
        Ok(Self { file: Mutex::new(file), synced: AtomicU64::new(held) })
    }

    pub(super) fn synced(&self) -> u64 {
        self.synced.load(Ordering::Relaxed)
    }

    pub(super) fn note(&self, synced: u64) -> io::Result<()> {
        let file = self.file.lock();
        if synced > self.synced() {
            write(&file, synced)?;
            self.synced.store(synced, Ordering::Relaxed);
        }
        Ok(())
    }
}

fn write(file: &File, synced: u64) -> io::Result<()> {
    file.write_all_at(&checked_number::encode(synced), 0)
}
