//! A disk in memory that can lose power and fail its syncs.

use std::any::Any;
use std::collections::BTreeMap;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use bytes::Bytes;
use parking_lot::Mutex;
use rand::Rng;

use super::{Change, Disk, Family, File, Space, Store, StoreOptions, Visitor, WriteBatch};
use crate::base::sync::let_others_run;

#[derive(Default)]
pub(crate) struct MemoryDisk {
    stores: Mutex<BTreeMap<PathBuf, Arc<MemoryStore>>>,
    files: Mutex<BTreeMap<PathBuf, Arc<MemoryFile>>>,
    locks: Mutex<BTreeMap<PathBuf, Weak<()>>>,
    pub(crate) syncs: Arc<Syncs>,
    /// While this is set, the disk reports less free space than the default floor. Writes still
    /// work.
    pub(crate) is_full: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Syncs {
    pub(crate) count: AtomicUsize,
    pub(crate) fail: AtomicBool,
    /// Runs as the next sync begins, which is the worst moment for a crash.
    pub(crate) before_next: Mutex<Option<Box<dyn FnOnce() + Send>>>,
}

impl Syncs {
    fn attempt(&self) -> io::Result<()> {
        // A sync takes long enough for other threads to do much meanwhile.
        (0..40).for_each(|_| let_others_run());
        let interruption = self.before_next.lock().take();
        if let Some(interrupt) = interruption {
            interrupt();
        }
        self.count.fetch_add(1, Ordering::Relaxed);
        if self.fail.load(Ordering::Relaxed) {
            Err(io::Error::other("the sync failed"))
        } else {
            Ok(())
        }
    }
}

impl MemoryDisk {
    /// What the next process would find after a crash now. The old one cannot touch this copy.
    pub(crate) fn after_crash(&self) -> Self {
        let disk = Self::default();
        for (path, store) in self.stores.lock().iter() {
            let state = Mutex::new(store.state.lock().clone());
            let syncs = disk.syncs.clone();
            disk.stores.lock().insert(path.clone(), Arc::new(MemoryStore { state, syncs }));
        }
        for (path, file) in self.files.lock().iter() {
            let state = Mutex::new(file.state.lock().clone());
            let syncs = disk.syncs.clone();
            disk.files.lock().insert(path.clone(), Arc::new(MemoryFile { state, syncs }));
        }
        disk
    }

    /// What a power cut now would leave: everything synced, and a random part of the rest.
    pub(crate) fn after_power_loss(&self, random: &mut impl Rng) -> Self {
        let disk = Self::default();
        for (path, store) in self.stores.lock().iter() {
            let old = store.state.lock();
            let mut map = old.durable.clone();
            let kept = random.random_range(0..=old.unsynced.len());
            for batch in &old.unsynced[..kept] {
                apply(&mut map, batch);
            }
            let state = StoreState { current: map.clone(), durable: map, unsynced: Vec::new() };
            let store = MemoryStore { state: Mutex::new(state), syncs: disk.syncs.clone() };
            disk.stores.lock().insert(path.clone(), Arc::new(store));
        }
        for (path, file) in self.files.lock().iter() {
            let old = file.state.lock();
            if old.listed || random.random() {
                let mut bytes = old.bytes.clone();
                let torn_at = random.random_range(old.synced..=bytes.len());
                let hole_end = random.random_range(torn_at..=bytes.len());
                match random.random_range(0..3) {
                    0 => bytes.truncate(torn_at),
                    1 => bytes[torn_at..].fill(0),
                    _ => bytes[torn_at..hole_end].fill(0),
                }
                disk.insert(path, bytes);
            }
        }
        disk
    }

    /// What a crash now would leave if the stores had flushed nothing unasked.
    pub(crate) fn with_unflushed_stores_lost(&self) -> Self {
        let disk = self.after_crash();
        for store in disk.stores.lock().values() {
            let state = &mut *store.state.lock();
            state.current = state.durable.clone();
            state.unsynced = Vec::new();
        }
        disk
    }

    /// What the worst power cut now would leave.
    pub(crate) fn only_synced(&self) -> Self {
        let disk = self.with_unflushed_stores_lost();
        disk.files.lock().retain(|_, file| {
            let state = &mut *file.state.lock();
            state.bytes.truncate(state.synced);
            state.listed
        });
        disk
    }

    /// Adds a file that is durable in every way.
    fn insert(&self, path: &Path, bytes: Vec<u8>) {
        let state = Mutex::new(FileState { synced: bytes.len(), bytes, listed: true });
        self.files
            .lock()
            .insert(path.to_owned(), Arc::new(MemoryFile { state, syncs: self.syncs.clone() }));
    }

    fn file(&self, path: &Path) -> io::Result<Arc<MemoryFile>> {
        self.files.lock().get(path).cloned().ok_or(io::ErrorKind::NotFound.into())
    }
}

impl Disk for MemoryDisk {
    fn lock(&self, dir: &Path) -> io::Result<Box<dyn Any + Send + Sync>> {
        let mut locks = self.locks.lock();
        if locks.get(dir).is_some_and(|held| held.strong_count() > 0) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let lock = Arc::new(());
        locks.insert(dir.to_owned(), Arc::downgrade(&lock));
        Ok(Box::new(lock))
    }

    fn open_store(&self, dir: &Path, options: StoreOptions) -> io::Result<Arc<dyn Store>> {
        let mut stores = self.stores.lock();
        if !options.create && !stores.contains_key(dir) {
            return Err(io::ErrorKind::NotFound.into());
        }
        let new = || Arc::new(MemoryStore { state: Mutex::default(), syncs: self.syncs.clone() });
        let store = stores.entry(dir.to_owned()).or_insert_with(new).clone();
        drop(stores);
        if !options.has_wal {
            // The last process may have flushed some of these writes unasked.
            let state = &mut *store.state.lock();
            state.current = state.durable.clone();
            for batch in &state.unsynced[..state.unsynced.len() / 2] {
                apply(&mut state.current, batch);
            }
        }
        store.sync()?;
        Ok(store)
    }

    fn create_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.syncs.attempt()?;
        for (_, file) in self.files.lock().iter().filter(|(path, _)| path.parent() == Some(dir)) {
            file.state.lock().listed = true;
        }
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let files = self.files.lock();
        let inside = files.keys().filter(|path| path.parent() == Some(dir));
        Ok(inside.map(|path| path.file_name().unwrap().to_string_lossy().into_owned()).collect())
    }

    fn space(&self, _: &Path) -> io::Result<Space> {
        let usable_bytes = if self.is_full.load(Ordering::Relaxed) { 200 << 20 } else { 1 << 40 };
        Ok(Space { total_bytes: 1 << 40, usable_bytes })
    }

    fn create(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        if self.file(path).is_ok() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let file = Arc::new(MemoryFile { state: Mutex::default(), syncs: self.syncs.clone() });
        self.files.lock().insert(path.to_owned(), file.clone());
        Ok(file)
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn File>> {
        let_others_run();
        Ok(self.file(path)?)
    }

    fn file_bytes(&self, path: &Path) -> io::Result<u64> {
        Ok(self.file(path)?.state.lock().bytes.len() as u64)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.files.lock().remove(path).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn read_whole(&self, path: &Path) -> io::Result<Vec<u8>> {
        Ok(self.file(path)?.state.lock().bytes.clone())
    }

    fn write_whole(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.insert(path, content.to_vec());
        Ok(())
    }
}

struct MemoryFile {
    state: Mutex<FileState>,
    syncs: Arc<Syncs>,
}

#[derive(Clone, Default)]
struct FileState {
    bytes: Vec<u8>,
    synced: usize,
    /// Whether its directory has been synced since it was created.
    listed: bool,
}

impl File for MemoryFile {
    fn drop_cache(&self, _: u64) -> io::Result<()> {
        Ok(())
    }

    fn append(&self, slices: &mut [IoSlice]) -> io::Result<()> {
        for slice in slices.iter() {
            let_others_run();
            self.state.lock().bytes.extend_from_slice(slice);
        }
        Ok(())
    }

    fn overwrite(&self, bytes: &[u8]) -> io::Result<()> {
        self.state.lock().bytes = bytes.to_vec();
        Ok(())
    }

    fn read(&self, offset: u64, length: usize) -> io::Result<Bytes> {
        let state = self.state.lock();
        let bytes = state.bytes.get(offset as usize..offset as usize + length);
        bytes.map(Bytes::copy_from_slice).ok_or(io::ErrorKind::UnexpectedEof.into())
    }

    fn sync(&self) -> io::Result<()> {
        // A sync need not cover what is written while it runs.
        let written = self.state.lock().bytes.len();
        self.syncs.attempt()?;
        let mut state = self.state.lock();
        state.synced = state.synced.max(written);
        Ok(())
    }
}

type Map = imbl::OrdMap<(Family, Vec<u8>), Bytes>;

struct MemoryStore {
    state: Mutex<StoreState>,
    syncs: Arc<Syncs>,
}

#[derive(Clone, Default)]
struct StoreState {
    current: Map,
    durable: Map,
    unsynced: Vec<WriteBatch>,
}

fn span(family: Family, keys: Range<&[u8]>) -> Range<(Family, Vec<u8>)> {
    (family, keys.start.to_vec())..(family, keys.end.max(keys.start).to_vec())
}

fn apply(map: &mut Map, batch: &WriteBatch) {
    for (family, change) in batch.changes() {
        match change {
            Change::Put { key, value } => {
                map.insert((family, key.to_vec()), Bytes::copy_from_slice(value));
            }
            Change::Delete { key } => {
                map.remove(&(family, key.to_vec()));
            }
            Change::DeleteRange { start, end } => {
                for (key, _) in map.clone().range(span(family, start..end)) {
                    map.remove(key);
                }
            }
        }
    }
}

impl Store for MemoryStore {
    fn get(&self, family: Family, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        Ok(self.state.lock().current.get(&(family, key.to_vec())).map(|value| value.to_vec()))
    }

    fn scan(&self, family: Family, keys: Range<&[u8]>, visit: Visitor) -> io::Result<()> {
        let snapshot = self.state.lock().current.clone();
        let _ =
            snapshot.range(span(family, keys)).try_for_each(|((_, key), value)| visit(key, value));
        Ok(())
    }

    fn last(&self, family: Family, keys: Range<&[u8]>) -> io::Result<Option<Vec<u8>>> {
        Ok(self
            .state
            .lock()
            .current
            .range(span(family, keys))
            .next_back()
            .map(|(_, value)| value.to_vec()))
    }

    fn write(&self, batch: &WriteBatch) -> io::Result<()> {
        let_others_run();
        let mut state = self.state.lock();
        apply(&mut state.current, batch);
        state.unsynced.push(batch.clone());
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.syncs.attempt()?;
        let mut state = self.state.lock();
        state.durable = state.current.clone();
        state.unsynced.clear();
        Ok(())
    }
}
