//! Remembers how far RocksDB's write-ahead log was synced. Without that, a WAL that has lost its
//! synced end looks just like one that a crash cut short.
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

use super::damaged;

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
        let synced = read(dir)?.max(known_synced);
        if synced > held {
            return Err(damaged(format!(
                "the write-ahead log in {} lacks its last {} synced changes",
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

/// A file that is missing or torn proves nothing, and gives 0.
fn read(dir: &Path) -> io::Result<u64> {
    let bytes = match std::fs::read(dir.join(FILE)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(0),
        read => read?,
    };
    let &[number, complement] = bytes.as_chunks().0 else { return Ok(0) };
    let synced = u64::from_be_bytes(number);
    Ok(if synced == !u64::from_be_bytes(complement) { synced } else { 0 })
}

fn write(file: &File, synced: u64) -> io::Result<()> {
    file.write_all_at([synced, !synced].map(u64::to_be_bytes).as_flattened(), 0)
}
