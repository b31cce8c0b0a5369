//! Disks: an ordered key-value store, and append-only files for bulk bytes.
//!
//! Every call here may block. The traits know nothing of Kafka; `tests.rs` holds the real disk
//! and the fake one to the same behaviour.

pub(super) mod checked_number;
mod files;
#[cfg(test)]
pub(crate) mod memory;
mod overlay;
mod page_cache;
mod rocks;
mod scratch;
mod synced_sequence;
#[cfg(test)]
mod tests;
mod torn_tails;
mod wal;
mod write_batch;

use std::any::Any;
use std::io::{self, IoSlice};
use std::ops::{ControlFlow, Range};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use files::LocalDisk;
pub(super) use overlay::Overlay;
pub(super) use rocks::Rocks;
pub(super) use scratch::{Scratch, is_table};
pub(super) use write_batch::Change;
pub(crate) use write_batch::WriteBatch;

pub(crate) trait Disk: Send + Sync {
    /// Creates a directory if need be, and keeps other processes out until the result is dropped.
    /// If one is in already, the error's kind is `WouldBlock`.
    fn lock(&self, dir: &Path) -> io::Result<Box<dyn Any + Send + Sync>>;

    fn open_store(&self, dir: &Path, options: StoreOptions) -> io::Result<Arc<dyn Store>>;

    /// Creates a directory, durably, unless it exists.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;

    /// Makes the creation and removal of the files in `dir` durable.
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;

    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;

    /// Whether `dir` can be listed, and has a file or directory of that name.
    fn holds(&self, dir: &Path, name: &str) -> bool {
        self.list(dir).is_ok_and(|names| names.iter().any(|each| each == name))
    }

    /// A name for a new directory: `wanted`, or if that is taken, `wanted` and a number.
    fn unused_name(&self, wanted: &Path) -> PathBuf {
        let mut name = wanted.to_owned();
        let mut number = 1;
        while self.list(&name).is_ok_and(|files| !files.is_empty()) {
            number += 1;
            name = wanted.with_added_extension(number.to_string());
        }
        name
    }

    /// The size of the file system that holds `dir`, if this disk has one.
    fn space(&self, _dir: &Path) -> io::Result<Space> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Creates a file that must not exist yet.
    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>>;

    /// Opens a file to read or sync it.
    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>>;

    fn file_bytes(&self, path: &Path) -> io::Result<u64>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    fn remove_if_present(&self, path: &Path) -> io::Result<()> {
        match self.remove(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    /// Removes a directory with all in it, durably, unless it is gone already.
    fn remove_dir(&self, _dir: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Renames a file or directory. Its new name is durable on return.
    fn rename(&self, _from: &Path, _to: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Creates a hard link.
    fn link(&self, _file: &Path, _name: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn read_whole(&self, path: &Path) -> io::Result<Vec<u8>>;

    /// Writes a small file, durably and all at once.
    fn write_whole(&self, path: &Path, content: &[u8]) -> io::Result<()>;
}

pub(crate) struct Space {
    pub(crate) total_bytes: u64,
    pub(crate) usable_bytes: u64,
}

pub(crate) trait File: Send + Sync {
    /// Writes behind what has been appended so far.
    fn append(&self, slices: &mut [IoSlice]) -> io::Result<()>;

    /// Replaces the first bytes of a file that is never appended to.
    fn overwrite(&self, bytes: &[u8]) -> io::Result<()>;

    /// Asks the file system to allocate a range ahead of the appends. If it does, the file grows to
    /// the end of that range, and reads as zeros there. Returns whether it did.
    fn reserve(&self, _range: Range<u64>) -> bool {
        false
    }

    /// Gives back what was reserved beyond `size`, which is how much has been appended.
    fn truncate(&self, _size: u64) -> io::Result<()> {
        Ok(())
    }

    /// Reads exactly `length` bytes, or fails with `UnexpectedEof`.
    fn read(&self, offset: u64, length: usize) -> io::Result<Bytes>;

    fn sync(&self) -> io::Result<()>;

    /// Makes reads from `offset` on come from the device. After a failed sync, the kernel's cache
    /// can go on showing bytes that never got there.
    fn drop_cache(&self, offset: u64) -> io::Result<()>;

    /// Has the kernel read these bytes into its cache, without a copy. They must exist.
    fn cache(&self, _offset: u64, _length: usize) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Whether a read of the byte at `offset` is known to need the device.
    fn would_wait_at(&self, _offset: u64) -> bool {
        false
    }

    /// A duplicate of the file descriptor, if this disk has real files.
    fn descriptor(&self) -> Option<OwnedFd> {
        None
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct StoreOptions {
    pub(crate) families: &'static [Family],
    /// Whether a missing store is created rather than reported.
    pub(crate) create: bool,
    /// Whether a damaged write-ahead log is cut there rather than reported as `InvalidData`.
    pub(crate) accept_loss: bool,
    /// Whether the store has a write-ahead log of its own. Without one, a crash takes it back to
    /// the state after some earlier write, at the earliest to that of its last flush.
    pub(crate) has_wal: bool,
}

/// A column family. There are few, and all are fixed: each costs memory and pins old WAL files.
///
/// Frames hold these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Family {
    Log = 0,
    Time = 1,
    Txn = 2,
    State = 3,
}

impl Family {
    /// In the order of their numbers.
    pub(crate) const ALL: [Self; 4] = [Self::Log, Self::Time, Self::Txn, Self::State];
}

pub(crate) type KeyRange<'a> = Range<&'a [u8]>;
pub(crate) type Visitor<'a> = &'a mut dyn FnMut(&[u8], &[u8]) -> ControlFlow<()>;

pub(crate) trait Store: Send + Sync {
    fn get(&self, family: Family, key: &[u8]) -> io::Result<Option<Vec<u8>>>;

    /// Visits the keys of a range in order, with their values, as they were when the scan began.
    fn scan(&self, family: Family, keys: KeyRange, visit: Visitor) -> io::Result<()>;

    /// The value of the greatest key in a range.
    fn last(&self, family: Family, keys: KeyRange) -> io::Result<Option<Vec<u8>>>;

    /// Applies all of a batch or none. With a write-ahead log it then survives a crash, but not
    /// yet a power cut.
    fn write(&self, batch: &WriteBatch) -> io::Result<()>;

    /// Makes every earlier write durable. What a store holds when it opens is durable too.
    fn sync(&self) -> io::Result<()>;

    /// Like `sync`, and leaves the next open nothing to replay.
    fn flush(&self) -> io::Result<()> {
        self.sync()
    }

    /// The size of a family's files, in which deleted values may linger.
    fn file_bytes(&self, _: Family) -> io::Result<u64> {
        Ok(0)
    }

    /// Rewrites those files without the deleted values.
    fn shrink(&self, _: Family) -> io::Result<()> {
        Ok(())
    }

    /// About how much disk space the next flush takes.
    fn unflushed_bytes(&self) -> u64 {
        0
    }

    /// About how much disk space one compaction takes while it runs.
    fn compaction_bytes(&self) -> u64 {
        0
    }

    /// Stops the store's own compactions, or lets them go on.
    fn allow_compactions(&self, _are_allowed: bool) {}

    fn stats(&self) -> Option<StoreStats> {
        None
    }

    /// Reads every file against its checksums.
    fn verify(&self) -> io::Result<()> {
        Ok(())
    }

    /// Like `scan`, for a check of the files. It leaves the cache alone, and also visits values
    /// that a deleted range hides.
    fn scan_files(&self, family: Family, keys: KeyRange, visit: Visitor) -> io::Result<()> {
        self.scan(family, keys, visit)
    }

    /// The first damage in the store's own files that any call has met.
    fn damage(&self) -> Option<String> {
        None
    }

    /// Makes a new directory on the same file system that opens as this store is now.
    fn copy_to(&self, _dir: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// RocksDB's own figures, over all families.
pub(crate) struct StoreStats {
    /// How long it has held writes back since it was opened.
    pub(crate) stalled_seconds: f64,
    pub(crate) memtable_bytes: u64,
    pub(crate) block_cache_bytes: u64,
    pub(crate) table_bytes: u64,
    pub(crate) pending_compaction_bytes: u64,
}

impl dyn Store {
    pub(crate) fn write_synced(&self, batch: &WriteBatch) -> io::Result<()> {
        self.write(batch)?;
        self.sync()
    }

    /// Like `scan`, with a visitor that can fail.
    pub(crate) fn try_scan(
        &self,
        family: Family,
        keys: KeyRange,
        mut visit: impl FnMut(&[u8], &[u8]) -> io::Result<ControlFlow<()>>,
    ) -> io::Result<()> {
        let mut outcome = Ok(());
        self.scan(family, keys, &mut |key, value| {
            visit(key, value).unwrap_or_else(|error| {
                outcome = Err(error);
                ControlFlow::Break(())
            })
        })?;
        outcome
    }
}

/// The error for stored bytes that make no sense.
pub(crate) fn damaged(what: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("stored data is damaged: {what}"))
}

pub(crate) fn is_damage(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::InvalidData
}
