//! Throwaway copies of a store, for work that must leave the store itself as it is.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// A directory beside a store, which is removed when this is dropped.
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    /// Removes what a killed process may have left there.
    pub(crate) fn beside(store: &Path) -> Self {
        let scratch = Self(store.with_extension("scratch"));
        scratch.clear();
        scratch
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Returns where the copy is. Tables never change, so it shares them with `store`.
    pub(crate) fn copy(&self, store: &Path, name: &str) -> io::Result<PathBuf> {
        let to = self.path(name);
        fs::create_dir_all(&to)?;
        for entry in fs::read_dir(store)? {
            let entry = entry?;
            let file = entry.path();
            let copy = to.join(entry.file_name());
            if is_table(&file) {
                fs::hard_link(file, copy)?;
            } else if file.is_file() {
                fs::copy(file, copy)?;
            }
        }
        Ok(to)
    }

    fn clear(&self) {
        let _removed_by_the_next_run = fs::remove_dir_all(&self.0);
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.clear();
    }
}

pub(crate) fn is_table(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "sst")
}
