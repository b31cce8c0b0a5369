//! Extents: the files that hold the batch bodies of all logs in a directory, mixed.
//!
//! `journal/` writes them, in frames. A reader of batches needs to know nothing of frames, since an
//! entry in the store says where its body lies. Extents from format 1 have none.

mod reader;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::base::sync::RwLock;
use crate::storage::index::Position;
use crate::storage::store::{Disk, File};
pub(crate) use reader::ExtentReader;

/// The folder of the extents, in a data directory.
pub(crate) const FOLDER: &str = "extents";
const SUFFIX: &str = ".extent";
/// How many files of a directory fetch responses may hold open. Further responses are sent from
/// memory.
const MAX_LENT_FILES: usize = 64;

pub(crate) struct Extents {
    disk: Arc<dyn Disk>,
    folder: PathBuf,
    full_at_bytes: u32,
    /// One permit for each file that fetch responses may hold open.
    loans: Arc<Semaphore>,
    readers: RwLock<()>,
}

impl Extents {
    /// The extents of the data directory `dir`. New ones are full at `full_at_bytes`.
    pub(super) fn new(disk: Arc<dyn Disk>, dir: &Path, full_at_bytes: u32) -> Self {
        Self {
            disk,
            folder: dir.join(FOLDER),
            full_at_bytes,
            loans: Arc::new(Semaphore::new(MAX_LENT_FILES)),
            readers: RwLock::default(),
        }
    }

    /// For a directory that no broker has open.
    pub(super) fn to_read(disk: Arc<dyn Disk>, dir: &Path) -> Self {
        Self::new(disk, dir, u32::MAX)
    }

    pub(super) fn disk(&self) -> &dyn Disk {
        &*self.disk
    }

    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }

    pub(super) fn path(&self, extent: u32) -> PathBuf {
        self.folder.join(file_name(extent))
    }

    pub(super) fn full_at_bytes(&self) -> u32 {
        self.full_at_bytes
    }

    pub(super) fn is_full_at(&self, end: Position) -> bool {
        end.offset >= self.full_at_bytes
    }

    /// In order.
    pub(super) fn list(&self) -> io::Result<Vec<u32>> {
        let names = match self.disk.list(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            listed => listed?,
        };
        let numbers = names.iter().filter_map(|name| name.strip_suffix(SUFFIX)?.parse().ok());
        let mut extents: Vec<u32> = numbers.collect();
        extents.sort_unstable();
        Ok(extents)
    }

    pub(super) fn size(&self, extent: u32) -> io::Result<u64> {
        self.disk.file_bytes(&self.path(extent))
    }

    pub(super) fn create(&self, extent: u32) -> io::Result<Arc<dyn File>> {
        self.disk.create(&self.path(extent))
    }

    pub(super) fn open(&self, extent: u32) -> io::Result<Arc<dyn File>> {
        self.disk.open(&self.path(extent))
    }

    /// Makes the creation of extents durable.
    pub(super) fn sync_names(&self) -> io::Result<()> {
        self.disk.sync_dir(&self.folder)
    }

    pub(super) fn reader(&self) -> ExtentReader<'_> {
        ExtentReader::new(self)
    }

    /// No extent is removed until the result is dropped. A reader holds it from before it reads an
    /// entry until it has read the body, which garbage collection may have moved meanwhile.
    pub(super) fn pin(&self) -> impl Sized {
        self.readers.read()
    }

    /// Deletes extents to which no entry points any more. It first waits for the readers that may
    /// still have an entry that did.
    pub(super) fn remove(&self, extents: &[u32]) -> io::Result<()> {
        drop(self.readers.write());
        extents.iter().try_for_each(|&extent| self.disk.remove(&self.path(extent)))
    }

    /// Hard-links extents into the data directory `dir`, durably.
    pub(super) fn link_into(&self, dir: &Path, extents: &[u32]) -> io::Result<()> {
        let folder = dir.join(FOLDER);
        self.disk.create_dir(&folder)?;
        for &extent in extents {
            self.disk.link(&self.path(extent), &folder.join(file_name(extent)))?;
        }
        self.disk.sync_dir(&folder)
    }
}

fn file_name(extent: u32) -> String {
    format!("{extent:010}{SUFFIX}")
}
