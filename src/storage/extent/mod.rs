//! Append-only files that hold the bodies of large commits, of all logs mixed.
//!
//! An extent has no structure of its own: entries in the store say what lies where. Every run
//! starts a new one, so nothing is ever written after a tail that may be torn.
//!
//! A large body follows a copy of its header, so that a reply can take whole batches from the file.
//! Only a reply that is sent unchecked relies on that copy.

use std::io::ErrorKind::{NotFound, UnexpectedEof};
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::protocol::batch::{Batch, HEADER_BYTES, Header};
use crate::protocol::wire::Place;
use crate::storage::index::{Body, Entry, Position};
use crate::storage::store::{Disk, File};

const SUFFIX: &str = ".extent";
/// From this size on, the copy of a header adds under 2% to a body, and may count as dead space.
const HEADED_BODY_BYTES: usize = 4 << 10;
/// How many files of a directory replies may hold open. Further replies are sent from memory.
const MAX_LENT_FILES: usize = 64;

/// How much is written before a body of this size.
pub(crate) fn lead_bytes(body_bytes: usize) -> usize {
    if body_bytes >= HEADED_BODY_BYTES { HEADER_BYTES } else { 0 }
}

pub(crate) struct Extents {
    disk: Arc<dyn Disk>,
    dir: PathBuf,
    full_at_bytes: u32,
    first_of_this_run: u32,
    appending: Mutex<()>,
    state: Mutex<State>,
    loans: Arc<Semaphore>,
}

struct State {
    current: Option<Arc<dyn File>>,
    end: Position,
    synced: Position,
    /// The files with bytes that no sync has begun to cover.
    dirty: Vec<Arc<dyn File>>,
    directory_is_dirty: bool,
}

impl Extents {
    /// Opens the extents and syncs whatever an earlier run left after `synced`.
    pub(super) fn open(
        disk: Arc<dyn Disk>,
        dir: PathBuf,
        full_at_bytes: u32,
        synced: Position,
    ) -> io::Result<Self> {
        disk.create_dir(&dir)?;
        let state = State {
            current: None,
            end: synced,
            synced,
            dirty: Vec::new(),
            directory_is_dirty: false,
        };
        let mut extents = Self {
            disk,
            dir,
            full_at_bytes,
            first_of_this_run: 0,
            appending: Mutex::default(),
            state: Mutex::new(state),
            loans: Arc::new(Semaphore::new(MAX_LENT_FILES)),
        };

        let doubtful: Vec<_> =
            extents.list()?.into_iter().filter(|&extent| extent >= synced.extent).collect();
        for &extent in &doubtful {
            let file = extents.disk.open(&extents.path(extent))?;
            file.sync()?;
            file.drop_cache(if extent == synced.extent { synced.offset.into() } else { 0 })?;
        }
        if !doubtful.is_empty() {
            extents.disk.sync_dir(&extents.dir)?;
        }
        extents.first_of_this_run = doubtful.into_iter().fold(synced.extent, u32::max) + 1;
        let state = extents.state.get_mut();
        state.end = Position { extent: extents.first_of_this_run, offset: 0 };
        state.synced = state.end;
        Ok(extents)
    }

    pub(super) fn first_of_this_run(&self) -> u32 {
        self.first_of_this_run
    }

    pub(super) fn end(&self) -> Position {
        self.state.lock().end
    }

    pub(super) fn synced(&self) -> Position {
        self.state.lock().synced
    }

    pub(super) fn has_unsynced_full_extent(&self) -> bool {
        self.state.lock().dirty.len() > 1
    }

    /// Writes bodies, in one call unless an extent fills up, and returns their positions.
    pub(super) fn append<'a>(
        &self,
        bodies: impl Iterator<Item = (&'a Header, &'a [u8])>,
    ) -> io::Result<Vec<Position>> {
        let _turn = self.appending.lock();
        let mut bodies = bodies.peekable();
        let mut positions = Vec::with_capacity(bodies.size_hint().0);
        while bodies.peek().is_some() {
            let (file, mut end) = self.file_with_room()?;
            let mut slices = Vec::with_capacity(bodies.size_hint().0);
            while let Some((header, body)) = bodies.next_if(|_| end.offset < self.full_at_bytes) {
                let lead = &header.0[..lead_bytes(body.len())];
                slices.extend((!lead.is_empty()).then(|| IoSlice::new(lead)));
                end = end.after(lead.len());
                slices.push(IoSlice::new(body));
                positions.push(end);
                end = end.after(body.len());
            }
            file.append(&mut slices)?;

            let mut state = self.state.lock();
            state.end = end;
            if state.dirty.last().is_none_or(|last| !Arc::ptr_eq(last, &file)) {
                state.dirty.push(file);
            }
        }
        Ok(positions)
    }

    /// Makes sure that later bodies go to a later extent than this one.
    pub(super) fn seal(&self, extent: u32) {
        let (_turn, mut state) = (self.appending.lock(), self.state.lock());
        if state.end.extent == extent {
            (state.current, state.end) = (None, Position { extent: extent + 1, offset: 0 });
        }
    }

    fn file_with_room(&self) -> io::Result<(Arc<dyn File>, Position)> {
        let start = match &*self.state.lock() {
            State { current: Some(file), end, .. } if end.offset < self.full_at_bytes => {
                return Ok((file.clone(), *end));
            }
            State { current: Some(_), end, .. } => Position { extent: end.extent + 1, offset: 0 },
            State { current: None, end, .. } => *end,
        };
        let file = self.disk.create(&self.path(start.extent))?;
        let mut state = self.state.lock();
        state.current = Some(file.clone());
        state.end = start;
        state.directory_is_dirty = true;
        Ok((file, start))
    }

    /// Makes all that has been appended durable, and says whether there was any. Appends may go on
    /// meanwhile, but only one thread may sync at a time.
    pub(super) fn sync(&self) -> io::Result<bool> {
        let (files, directory, end) = {
            let mut state = self.state.lock();
            (
                std::mem::take(&mut state.dirty),
                std::mem::take(&mut state.directory_is_dirty),
                state.end,
            )
        };
        files.iter().try_for_each(|file| file.sync())?;
        if directory {
            self.disk.sync_dir(&self.dir)?;
        }
        self.state.lock().synced = end;
        Ok(!files.is_empty())
    }

    pub(super) fn reader(&self) -> ExtentReader<'_> {
        ExtentReader { loans: Some(&self.loans), ..ExtentReader::new(&*self.disk, &self.dir) }
    }

    pub(super) fn list(&self) -> io::Result<Vec<u32>> {
        let names = self.disk.list(&self.dir)?;
        Ok(names.iter().filter_map(|name| name.strip_suffix(SUFFIX)?.parse().ok()).collect())
    }

    pub(super) fn size(&self, extent: u32) -> io::Result<u64> {
        self.disk.file_bytes(&self.path(extent))
    }

    pub(super) fn remove(&self, extent: u32) -> io::Result<()> {
        self.disk.remove(&self.path(extent))
    }

    /// Gives every extent a second name, in a new directory.
    pub(super) fn link_into(&self, dir: &Path) -> io::Result<()> {
        self.disk.create_dir(dir)?;
        self.list()?.into_iter().try_for_each(|it| self.disk.link(&self.path(it), &path(dir, it)))
    }

    fn path(&self, extent: u32) -> PathBuf {
        path(&self.dir, extent)
    }
}

fn path(dir: &Path, extent: u32) -> PathBuf {
    dir.join(format!("{extent:010}{SUFFIX}"))
}

/// Keeps a file open across the reads of one fetch, so that idle extents cost no descriptor.
pub(crate) struct ExtentReader<'a> {
    disk: &'a dyn Disk,
    dir: &'a Path,
    open: Option<(u32, Arc<dyn File>)>,
    loans: Option<&'a Arc<Semaphore>>,
    lent: Option<(u32, Arc<LentFile>)>,
    /// An extent that is known to have copies of headers, and its size.
    headed: Option<(u32, u64)>,
}

/// An extent that a reply holds open.
struct LentFile {
    descriptor: OwnedFd,
    _loan: OwnedSemaphorePermit,
}

impl AsFd for LentFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

impl<'a> ExtentReader<'a> {
    pub(super) fn new(disk: &'a dyn Disk, dir: &'a Path) -> Self {
        Self { disk, dir, open: None, loans: None, lent: None, headed: None }
    }

    /// Whether an entry's body is there, and matches its CRC.
    pub(super) fn is_intact(&mut self, entry: &Entry<&[u8]>) -> io::Result<bool> {
        let body = match entry.body {
            Body::Inline(bytes) => Ok(Bytes::copy_from_slice(bytes)),
            Body::InExtent(at) => self.read(at, entry.body_bytes()),
        };
        match body {
            Ok(body) => Ok(Batch { header: entry.header, body }.is_intact()),
            Err(error) if matches!(error.kind(), NotFound | UnexpectedEof) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The same, where a bad sector counts as damage too.
    pub(super) fn is_readable(&mut self, entry: &Entry<&[u8]>) -> io::Result<bool> {
        match self.is_intact(entry) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::IO) => Ok(false),
            known => known,
        }
    }

    pub(super) fn read(&mut self, at: Position, length: usize) -> io::Result<Bytes> {
        self.file(at.extent)?.read(at.offset.into(), length)
    }

    /// Whether the extent has `length` bytes at `at`, and headers before large bodies. One such
    /// header answers for all.
    pub(super) fn has_headed(
        &mut self,
        header: &Header,
        at: Position,
        length: usize,
    ) -> io::Result<bool> {
        if self.headed.is_none_or(|(extent, _)| extent != at.extent) {
            let size = self.disk.file_bytes(&path(self.dir, at.extent))?;
            let is_headed = self.read(at, HEADER_BYTES)? == header.0[..];
            self.headed = is_headed.then_some((at.extent, size));
        }
        Ok(self.headed.is_some_and(|(_, size)| u64::from(at.offset) + length as u64 <= size))
    }

    pub(super) fn cache(&mut self, at: Position, length: usize) -> io::Result<()> {
        self.file(at.extent)?.cache(at.offset.into(), length)
    }

    /// Lets a reply take bytes from the file.
    pub(super) fn lend(&mut self, at: Position) -> Option<Place> {
        if self.lent.as_ref().is_none_or(|(extent, _)| *extent != at.extent) {
            let _loan = self.loans?.clone().try_acquire_owned().ok()?;
            let descriptor = self.file(at.extent).ok()?.descriptor()?;
            self.lent = Some((at.extent, Arc::new(LentFile { descriptor, _loan })));
        }
        self.lent.as_ref().map(|(_, file)| Place { file: file.clone(), offset: at.offset.into() })
    }

    fn file(&mut self, extent: u32) -> io::Result<&dyn File> {
        let file = match self.open.take() {
            Some((open, file)) if open == extent => file,
            _ => self.disk.open(&path(self.dir, extent))?,
        };
        Ok(&*self.open.insert((extent, file)).1)
    }
}
