//! Remembers how far a write-ahead log was synced. One that has lost its end since looks just like
//! one that a crash cut short.
//!
//! Invariant: the number is never above what is durable. Its own writes are not synced, so after a
//! power cut it may be too low, and then vouches for less.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use parking_lot::Mutex;

use super::damaged;

const FILE: &str = "SYNCED";

/// The file holds RocksDB's sequence number, and then its complement.
pub(super) struct Witness(Mutex<(File, u64)>);

impl Witness {
    /// Fails if the store in `dir` has once synced more than it holds now.
    pub(super) fn check(dir: &Path, held: u64) -> io::Result<()> {
        let bytes = match std::fs::read(dir.join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            read => read?,
        };
        let &[number, complement] = bytes.as_chunks().0 else { return Ok(()) };
        let synced = u64::from_be_bytes(number);
        if synced == !u64::from_be_bytes(complement) && synced > held {
            return Err(damaged(format!(
                "the write-ahead log in {} lacks its last {} synced changes",
                dir.display(),
                synced - held
            )));
        }
        Ok(())
    }

    /// `held` must be durable. It replaces the earlier number, even a greater one.
    pub(super) fn start(dir: &Path, held: u64) -> io::Result<Self> {
        let file = File::options().write(true).create(true).truncate(false).open(dir.join(FILE))?;
        write(&file, held)?;
        file.sync_data()?;
        Ok(Self(Mutex::new((file, held))))
    }

    pub(super) fn note(&self, synced: u64) -> io::Result<()> {
        let (file, noted) = &mut *self.0.lock();
        if synced > *noted {
            write(file, synced)?;
            *noted = synced;
        }
        Ok(())
    }
}

fn write(file: &File, synced: u64) -> io::Result<()> {
    file.write_all_at([synced, !synced].map(u64::to_be_bytes).as_flattened(), 0)
}
