//! Extents: append-only files that hold the batch bodies of large group commits, of all logs mixed.
//!
//! An extent has no structure of its own. The entries in the store say what lies where. A large
//! body is preceded by a copy of its header, so that a fetch response can send whole batches
//! straight from the file. Only a response that skips the CRC check relies on that copy.
//!
//! Invariant: each start of the broker begins a new extent, so nothing is ever written after a tail
//! that a crash may have torn. The synced position only rises.

mod reader;

use std::io::{self, IoSlice};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Semaphore;

use crate::protocol::batch::{HEADER_BYTES, Header};
use crate::storage::index::Position;
use crate::storage::store::{Disk, File};
pub(crate) use reader::ExtentReader;

const SUFFIX: &str = ".extent";
/// A body of this size or more is preceded by a copy of its header. The copy then adds under 2%,
/// which is little enough for garbage collection to count it as dead space.
const HEADED_BODY_BYTES: usize = 4 << 10;
/// How many files of a directory fetch responses may hold open. Further responses are sent from
/// memory.
const MAX_LENT_FILES: usize = 64;

/// The size of the header copy that precedes a body of this size.
pub(crate) fn header_copy_bytes(body_bytes: usize) -> usize {
    if body_bytes >= HEADED_BODY_BYTES { HEADER_BYTES } else { 0 }
}

pub(crate) struct Extents {
    disk: Arc<dyn Disk>,
    dir: PathBuf,
    full_at_bytes: u32,
    /// The first extent that this process writes.
    first_of_this_run: u32,
    /// Held for the whole of an append. `state` is not, so that syncs can run meanwhile.
    appending: Mutex<()>,
    state: Mutex<State>,
    /// One permit for each file that fetch responses may hold open.
    loans: Arc<Semaphore>,
    readers: RwLock<()>,
}

struct State {
    /// The extent that takes appends, once its file exists.
    current: Option<Arc<dyn File>>,
    end: Position,
    /// Every byte before this position is durable.
    synced: Position,
    /// The files with bytes that no sync has begun to cover.
    dirty: Vec<Arc<dyn File>>,
    /// A file was created whose name is not durable yet.
    directory_is_dirty: bool,
}

impl Extents {
    /// Opens the extents, and syncs whatever the last process left after `synced`. Those bytes are
    /// also dropped from the page cache, so that recovery checks what the device really has.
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
            readers: RwLock::default(),
        };

        let maybe_unsynced: Vec<_> =
            extents.list()?.into_iter().filter(|&extent| extent >= synced.extent).collect();
        for &extent in &maybe_unsynced {
            let file = extents.disk.open(&extents.path(extent))?;
            file.sync()?;
            file.drop_cache(if extent == synced.extent { synced.offset.into() } else { 0 })?;
        }
        if !maybe_unsynced.is_empty() {
            extents.disk.sync_dir(&extents.dir)?;
        }
        extents.first_of_this_run = maybe_unsynced.into_iter().fold(synced.extent, u32::max) + 1;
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
            while end.offset < self.full_at_bytes
                && let Some((header, body)) = bodies.next()
            {
                let header_copy = &header.0[..header_copy_bytes(body.len())];
                if !header_copy.is_empty() {
                    slices.push(IoSlice::new(header_copy));
                }
                end = end.after(header_copy.len());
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

    /// Makes sure that `extent` takes no more bodies.
    pub(super) fn seal(&self, extent: u32) {
        let _turn = self.appending.lock();
        let mut state = self.state.lock();
        if state.end.extent == extent {
            state.current = None;
            state.end = Position { extent: extent + 1, offset: 0 };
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
        let mut state = self.state.lock();
        debug_assert!(state.synced <= end, "two threads synced the extents at once");
        state.synced = end;
        Ok(!files.is_empty())
    }

    pub(super) fn reader(&self) -> ExtentReader<'_> {
        ExtentReader::new(&*self.disk, &self.dir).lending(&self.loans)
    }

    /// No extent is removed until the result is dropped. A reader holds it from before it reads an
    /// entry until it has read the body, which garbage collection may have moved meanwhile.
    pub(super) fn pin(&self) -> impl Sized {
        self.readers.read()
    }

    /// Waits for every reader that pinned the extents before this call.
    pub(super) fn wait_for_readers(&self) {
        drop(self.readers.write());
    }

    pub(super) fn list(&self) -> io::Result<Vec<u32>> {
        let names = self.disk.list(&self.dir)?;
        Ok(names.iter().filter_map(|name| name.strip_suffix(SUFFIX)?.parse().ok()).collect())
    }

    pub(super) fn size(&self, extent: u32) -> io::Result<u64> {
        self.disk.file_bytes(&self.path(extent))
    }

    pub(super) fn remove(&self, extent: u32) -> io::Result<()> {
        assert!(extent < self.end().extent, "an extent that takes appends must not be removed");
        self.disk.remove(&self.path(extent))
    }

    /// Hard-links every extent into a new directory.
    pub(super) fn link_into(&self, dir: &Path) -> io::Result<()> {
        self.disk.create_dir(dir)?;
        self.list()?
            .into_iter()
            .try_for_each(|it| self.disk.link(&self.path(it), &extent_path(dir, it)))
    }

    fn path(&self, extent: u32) -> PathBuf {
        extent_path(&self.dir, extent)
    }
}

pub(super) fn extent_path(dir: &Path, extent: u32) -> PathBuf {
    dir.join(format!("{extent:010}{SUFFIX}"))
}
