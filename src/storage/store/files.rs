//! The real file system.

use std::any::Any;
use std::fs;
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use rustix::io::{Errno, ReadWriteFlags};

use super::rocks::Rocks;
use super::torn_tails::TornTails;
use super::{Disk, Family, File, Store, StoreOptions, is_damage};

pub(crate) struct LocalDisk;

impl LocalDisk {
    /// Opens a store without changing it, and fails unless all of it is sound.
    pub(crate) fn inspect(dir: &Path, families: &'static [Family]) -> io::Result<Arc<dyn Store>> {
        let store = TornTails::find(dir)?.try_without(dir, families)?;
        store.verify()?;
        Ok(Arc::new(store))
    }
}

impl Disk for LocalDisk {
    fn lock(&self, dir: &Path) -> io::Result<Box<dyn Any + Send + Sync>> {
        self.create_dir(dir)?;
        let file = fs::File::options().append(true).create(true).open(dir.join("lock"))?;
        file.try_lock()?;
        Ok(Box::new(file))
    }

    fn open_store(&self, dir: &Path, options: StoreOptions) -> io::Result<Arc<dyn Store>> {
        if options.create {
            self.create_dir(dir)?;
        }
        // RocksDB would leave a lock and a log file in the place of a store that is missing.
        fs::metadata(dir)?;
        match cut_torn_tails(dir, options) {
            Err(error) if options.accept_loss && is_damage(&error) => {}
            outcome => outcome?,
        }
        Ok(Arc::new(Rocks::open(dir, options)?))
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        let parent = parent(dir);
        if !parent.is_dir() {
            self.create_dir(parent)?;
        }
        match fs::create_dir(dir) {
            Ok(()) => self.sync_dir(parent),
            // An earlier run may have died before that sync. The parent need not be ours to read.
            Err(_) if dir.is_dir() => self.sync_dir(parent).or_else(|error| match error.kind() {
                io::ErrorKind::PermissionDenied | io::ErrorKind::InvalidInput => Ok(()),
                _ => Err(error),
            }),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                Err(io::ErrorKind::NotADirectory.into())
            }
            Err(error) => Err(error),
        }
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        fs::File::open(dir)?.sync_all()
    }

    fn space(&self, dir: &Path) -> io::Result<super::Space> {
        let blocks = rustix::fs::statvfs(dir)?;
        Ok(super::Space {
            total_bytes: blocks.f_blocks * blocks.f_frsize,
            usable_bytes: blocks.f_bavail * blocks.f_frsize,
        })
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?
            .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(fs::File::create_new(path)?))
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        Ok(Arc::new(fs::File::open(path)?))
    }

    fn file_bytes(&self, path: &Path) -> io::Result<u64> {
        Ok(fs::metadata(path)?.len())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn remove_dir(&self, dir: &Path) -> io::Result<()> {
        match fs::remove_dir_all(dir) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => self.sync_dir(parent(dir)),
        }
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)?;
        self.sync_dir(parent(to))
    }

    fn link(&self, file: &Path, name: &Path) -> io::Result<()> {
        fs::hard_link(file, name)
    }

    fn read_whole(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(path)
    }

    fn write_whole(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let temporary = path.with_extension("tmp");
        let mut file = fs::File::create(&temporary)?;
        file.write_all(content)?;
        file.sync_all()?;
        self.rename(&temporary, path)
    }
}

/// Cuts off what a power cut has torn. Fails, and changes nothing, if the store has lost synced
/// bytes.
///
/// The read-only trial is needed even without a torn tail, because opening for writing deletes
/// every file that a damaged manifest no longer names.
fn cut_torn_tails(dir: &Path, options: StoreOptions) -> io::Result<()> {
    let tails = TornTails::find(dir)?;
    // A store that is still being created may lack its families, and then cannot be tried.
    if !options.create {
        tails.try_without(dir, options.families)?;
    }
    for (file, at) in tails.tears() {
        tracing::info!(dir = %dir.display(), file, at, "cutting off a tail that was never synced");
    }
    tails.cut(dir)
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl File for fs::File {
    fn append(&self, mut slices: &mut [IoSlice]) -> io::Result<()> {
        IoSlice::advance_slices(&mut slices, 0);
        while !slices.is_empty() {
            match (&mut &*self).write_vectored(slices) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(&mut slices, written),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn overwrite(&self, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, 0)
    }

    fn reserve(&self, range: Range<u64>) -> bool {
        // Some file systems cannot do this. If the disk is full, the append will say so.
        let flags = rustix::fs::FallocateFlags::empty();
        rustix::fs::fallocate(self, flags, range.start, range.end - range.start).is_ok()
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn read(&self, offset: u64, length: usize) -> io::Result<Bytes> {
        // Reading into spare capacity saves zeroing the buffer first.
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let at = offset + bytes.len() as u64;
            let read = || rustix::io::pread(self, rustix::buffer::spare_capacity(&mut bytes), at);
            if rustix::io::retry_on_intr(read)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        bytes.truncate(length);
        Ok(bytes.into())
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }

    fn drop_cache(&self, offset: u64) -> io::Result<()> {
        Ok(rustix::fs::fadvise(self, offset, None, rustix::fs::Advice::DontNeed)?)
    }

    fn cache(&self, offset: u64, length: usize) -> io::Result<()> {
        super::page_cache::fill(self, offset..offset + length as u64)
    }

    fn would_wait_at(&self, offset: u64) -> bool {
        let mut byte = [0];
        let buffers = &mut [IoSliceMut::new(&mut byte)];
        rustix::io::preadv2(self, buffers, offset, ReadWriteFlags::NOWAIT) == Err(Errno::AGAIN)
    }

    fn descriptor(&self) -> Option<OwnedFd> {
        self.try_clone().ok().map(Into::into)
    }
}
