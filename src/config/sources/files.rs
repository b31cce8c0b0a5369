//! Reads the files that settings come from. Tests put files in memory here, so that they can use
//! the fixed paths of container images, and so that a fuzzed path opens nothing.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, ensure};

pub(super) const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub(super) enum Files {
    #[default]
    Local,
    #[cfg(test)]
    InMemory(std::collections::BTreeMap<PathBuf, Vec<u8>>),
}

impl Files {
    pub(super) fn read(&self, path: &Path) -> anyhow::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read =
            self.open(path).and_then(|it| it.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
        let size = read.with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(size as u64 <= MAX_FILE_BYTES, "{} is larger than 16 MiB", path.display());
        Ok(bytes)
    }

    /// The content of a file that holds one value, without a byte order mark.
    pub(super) fn read_text(&self, path: &Path) -> anyhow::Result<String> {
        let bytes = self.read(path)?;
        let (text, _, has_bad_bytes) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!has_bad_bytes, "{} is not text; save it as UTF-8", path.display());
        Ok(text.into_owned())
    }

    pub(super) fn exists(&self, path: &Path) -> bool {
        self.real_path(path).is_some()
    }

    /// The path without symbolic links, or `None` if nothing is there.
    pub(super) fn real_path(&self, path: &Path) -> Option<PathBuf> {
        match self {
            Self::Local => path.canonicalize().ok(),
            #[cfg(test)]
            Self::InMemory(files) => {
                Some(normalize(path)).filter(|path| files.keys().any(|it| it.starts_with(path)))
            }
        }
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        match self {
            Self::Local => Ok(Box::new(File::open(path)?)),
            #[cfg(test)]
            Self::InMemory(files) => {
                Ok(Box::new(&files.get(path).ok_or(io::ErrorKind::NotFound)?[..]))
            }
        }
    }
}

/// Resolves each `..` without asking whether the directory before it exists.
pub(super) fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(component);
        }
    }
    normal
}
