//! Reads what is left of a damaged RocksDB store whose keys are 16 bytes long. It works on scratch
//! copies, and leaves the store as it is.
//!
//! A bad block in one SST file makes the keys of all files in its range unreadable. Those keys are
//! therefore read from a second, pruned copy, from which that whole file is dropped.

use std::fs;
use std::io;
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::storage::store::{
    Family, Rocks, Scratch, Store, StoreOptions, Visitor, WriteBatch, is_damage, is_table,
};

/// The file number of the first stand-in SST file. It is above that of any real one.
const FIRST_STAND_IN: u64 = 1 << 40;

pub(crate) struct LenientStore {
    /// The copy with every file. `None` if the damage keeps it from opening.
    whole: Option<Rocks>,
    pruned: Mutex<Option<Arc<Rocks>>>,
    /// The keys that scans could not read from `whole`.
    unreadable: Mutex<Vec<(Family, Range<u128>)>>,
    families: &'static [Family],
    /// What the pruned copy is made from.
    source: PathBuf,
    /// Last, so that it goes after the stores in it.
    scratch: Scratch,
}

impl LenientStore {
    pub(crate) fn open(dir: &Path, families: &'static [Family]) -> io::Result<Self> {
        let scratch = Scratch::beside(dir);
        let copy = scratch.copy(dir, "whole")?;
        let whole = Rocks::open_leniently(&copy, families).ok();
        let source = if whole.is_some() { copy } else { dir.to_owned() };
        Ok(Self {
            whole,
            pruned: Mutex::default(),
            unreadable: Mutex::default(),
            families,
            source,
            scratch,
        })
    }

    /// The keys that scans have so far had to take from the pruned copy. Values may be missing or
    /// outdated there. `None` if that holds for all keys.
    pub(super) fn unreadable_keys(&self) -> Option<Vec<(Family, Range<u128>)>> {
        self.whole.is_some().then(|| self.unreadable.lock().clone())
    }

    fn pruned(&self) -> io::Result<Arc<Rocks>> {
        let mut pruned = self.pruned.lock();
        if let Some(pruned) = &*pruned {
            return Ok(pruned.clone());
        }
        let dir = self.scratch.copy(&self.source, "pruned")?;
        self.add_stand_ins(&dir)?;
        Rocks::prune(&dir)?;
        Ok(pruned.insert(Arc::new(Rocks::open_leniently(&dir, self.families)?)).clone())
    }

    /// Adds a nearly empty SST file for each column family. RocksDB's repair learns of a family
    /// only from its SST files, and would skip the WAL's writes to any other.
    fn add_stand_ins(&self, dir: &Path) -> io::Result<()> {
        let blank = self.scratch.path("blank");
        let families = self.families;
        let store = Rocks::open(
            &blank,
            StoreOptions { families, create: true, accept_loss: true, has_wal: true },
        )?;
        let mut write = WriteBatch::default();
        for &family in families {
            write.put(family, b"", &[]);
        }
        store.write(&write)?;
        store.flush()?;
        for (file, number) in fs::read_dir(&blank)?.zip(FIRST_STAND_IN..) {
            let file = file?.path();
            if is_table(&file) {
                fs::hard_link(file, dir.join(format!("{number}.sst")))?;
            }
        }
        Ok(())
    }
}

impl Store for LenientStore {
    fn get(&self, family: Family, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        match self.whole.as_ref().map(|whole| whole.get(family, key)) {
            Some(found) if !found.as_ref().is_err_and(is_damage) => found,
            _ => self.pruned()?.get(family, key),
        }
    }

    fn scan(&self, family: Family, keys: Range<&[u8]>, visit: Visitor) -> io::Result<()> {
        let Some(whole) = &self.whole else { return self.pruned()?.scan(family, keys, visit) };
        let mut next = key_number(keys.start);
        let end = key_number(keys.end);
        // Moves `next` past each key that is visited, and to the end once the visitor has enough.
        let mut scan = |store: &Rocks, next: &mut u128, to: u128| {
            store.scan(family, &next.to_be_bytes()[..]..&to.to_be_bytes(), &mut |key, value| {
                let flow = visit(key, value);
                *next = if flow.is_break() { end } else { key_number(key) + 1 };
                flow
            })
        };
        while next < end {
            match scan(whole, &mut next, end) {
                Err(error) if is_damage(&error) => {}
                done => return done,
            }
            let readable = first_readable(whole, family, next..end);
            self.unreadable.lock().push((family, next..readable));
            scan(&*self.pruned()?, &mut next, readable)?;
            next = next.max(readable);
        }
        Ok(())
    }

    fn last(&self, _: Family, _: Range<&[u8]>) -> io::Result<Option<Vec<u8>>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn write(&self, _: &WriteBatch) -> io::Result<()> {
        Err(io::ErrorKind::ReadOnlyFilesystem.into())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }
}

/// The nearest key from which a scan can begin, or the end of the range. It doubles its step until
/// a scan works, and then bisects.
fn first_readable(store: &Rocks, family: Family, keys: Range<u128>) -> u128 {
    let end = keys.end.to_be_bytes();
    let fails = |key: u128| {
        let rest = &key.to_be_bytes()[..]..&end;
        store.scan(family, rest, &mut |_, _| ControlFlow::Break(())).is_err()
    };
    let mut bad = keys.start;
    let mut good = keys.start;
    let mut step = 1_u128;
    while good < keys.end && fails(good) {
        bad = good;
        good = good.saturating_add(step).min(keys.end);
        step = step.saturating_mul(2);
    }
    while good - bad > 1 {
        let middle = bad.midpoint(good);
        if fails(middle) {
            bad = middle;
        } else {
            good = middle;
        }
    }
    good
}

fn key_number(key: &[u8]) -> u128 {
    key.try_into().map_or(0, u128::from_be_bytes)
}
