//! The manifest of a backup, and the copying of the files in it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, ensure};
use crc_fast::{CrcAlgorithm, Digest};
use serde::{Deserialize, Serialize};

use crate::base::types::BrokerId;
use crate::storage::store::{Disk, LocalDisk};

const FILE: &str = "backup.json";
/// The manifest has this name, and no content, until the backup is finished.
const UNFINISHED_FILE: &str = "backup.unfinished";
const FORMAT: u32 = 1;
const BUFFER_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    format: u32,
    pub(super) node: i32,
    pub(super) directories: usize,
    /// By their paths within the backup.
    files: BTreeMap<PathBuf, Content>,
    /// What each file's source was, by which the next backup sees that it has not changed.
    #[serde(default)]
    sources: BTreeMap<PathBuf, Source>,
    /// The size of the files that this backup shares with an earlier one.
    #[serde(skip)]
    pub(super) shared_bytes: u64,
}

/// A file's inode, and when it was last written, in seconds and nanoseconds.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Source(u64, i64, i64);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Content {
    bytes: u64,
    crc32c: u32,
}

impl Manifest {
    pub(super) fn new(node: BrokerId, directories: usize) -> Self {
        Self {
            format: FORMAT,
            node: node.0,
            directories,
            files: BTreeMap::new(),
            sources: BTreeMap::new(),
            shared_bytes: 0,
        }
    }

    pub(super) fn read(backup: &Path) -> anyhow::Result<Self> {
        let shown = backup.display();
        let path = backup.join(FILE);
        let bytes = fs::read(&path)
            .with_context(|| format!("{shown} is no backup, or one that was never finished"))?;
        let manifest: Self = serde_json::from_slice(&bytes)
            .with_context(|| format!("cannot read {}", path.display()))?;
        let format = manifest.format;
        ensure!(format == FORMAT, "{shown} is a backup of format {format}; run a newer klamm");
        let mut parts = manifest.files.keys().flat_map(|path| path.components());
        ensure!(
            parts.all(|part| matches!(part, Component::Normal(_))),
            "{} names a file outside the backup",
            path.display()
        );
        Ok(manifest)
    }

    pub(super) fn finish(
        &self,
        UnfinishedManifest(mut file): UnfinishedManifest,
        backup: &Path,
    ) -> anyhow::Result<()> {
        let mut finish = || {
            file.write_all(&serde_json::to_vec_pretty(self)?)?;
            file.sync_all()?;
            LocalDisk.rename(&backup.join(UNFINISHED_FILE), &backup.join(FILE))
        };
        finish().with_context(|| format!("cannot write to {}", backup.display()))
    }

    pub(super) fn bytes(&self) -> u64 {
        self.files.values().map(|content| content.bytes).sum()
    }

    /// Copies a file, or all under a directory, into the backup as `name`. A file that has not changed
    /// since the `earlier` backup becomes a hard link to its copy there.
    pub(super) fn add(
        &mut self,
        source: &Path,
        (backup, name): (&Path, &Path),
        earlier: Option<&(&Path, Self)>,
    ) -> anyhow::Result<()> {
        let cannot_read = || format!("cannot read {}", source.display());
        let found = fs::metadata(source).with_context(cannot_read)?;
        if found.is_dir() {
            let names = LocalDisk.list(source).with_context(cannot_read)?;
            return names.iter().try_for_each(|each| {
                self.add(&source.join(each), (backup, &name.join(each)), earlier)
            });
        }
        let (identity, to) =
            (Source(found.ino(), found.mtime(), found.mtime_nsec()), backup.join(name));
        let unchanged = earlier.and_then(|(folder, manifest)| {
            let (content, copy) = (*manifest.files.get(name)?, folder.join(name));
            let sizes = [found.len(), fs::metadata(&copy).ok()?.len()];
            (manifest.sources.get(name) == Some(&identity) && sizes == [content.bytes; 2])
                .then_some((copy, content))
        });
        let content = match unchanged {
            Some((earlier_copy, content)) => {
                link(&earlier_copy, &to)?;
                self.shared_bytes += content.bytes;
                content
            }
            None => copy(source, &to)?,
        };
        self.files.insert(name.to_owned(), content);
        self.sources.insert(name.to_owned(), identity);
        Ok(())
    }

    /// Copies the data directory with that index out of the backup.
    pub(super) fn copy_out(&self, backup: &Path, index: usize, to: &Path) -> anyhow::Result<()> {
        for (name, content) in self.files_of(index) {
            let source = backup.join(index.to_string()).join(name);
            let is_same = copy(&source, &to.join(name))? == content;
            ensure!(is_same, "{} has changed since the backup was made", source.display());
        }
        Ok(())
    }

    /// Whether `dir` has every file of the data directory with that index, unchanged.
    pub(super) fn is_restored_in(&self, index: usize, dir: &Path) -> bool {
        self.files_of(index).all(|(name, content)| {
            read_into(&dir.join(name), &mut io::sink()).is_ok_and(|found| found == content)
        })
    }

    /// By their paths within the data directory.
    fn files_of(&self, index: usize) -> impl Iterator<Item = (&Path, Content)> {
        self.files.iter().filter_map(move |(name, &content)| {
            Some((name.strip_prefix(index.to_string()).ok()?, content))
        })
    }
}

/// Marks a backup as unfinished, and keeps other processes from writing to it.
pub(super) struct UnfinishedManifest(File);

impl UnfinishedManifest {
    /// Fails unless `backup` is new, empty, or an unfinished backup.
    pub(super) fn check_target(backup: &Path) -> anyhow::Result<()> {
        let is_vacant = LocalDisk.list(backup).map_or(!backup.exists(), |names| names.is_empty());
        ensure!(
            is_vacant || backup.join(UNFINISHED_FILE).exists(),
            "{} is not empty",
            backup.display()
        );
        Ok(())
    }

    pub(super) fn begin(backup: &Path) -> anyhow::Result<Self> {
        let shown = backup.display();
        create_private_dir(backup)?;
        let file = File::options().append(true).create(true).open(backup.join(UNFINISHED_FILE));
        let file = file.with_context(|| format!("cannot write to {shown}"))?;
        file.try_lock().with_context(|| format!("another backup is being written to {shown}"))?;
        file.set_len(0)?;
        LocalDisk.sync_dir(backup)?;
        Ok(Self(file))
    }
}

/// Only the owner may read a backup, since it holds every record and the salted passwords.
fn create_private_dir(dir: &Path) -> anyhow::Result<()> {
    let created = || {
        let dir = &std::path::absolute(dir)?;
        LocalDisk.create_dir(dir.parent().unwrap_or(dir))?;
        if !dir.exists() {
            fs::DirBuilder::new().mode(0o700).create(dir)?;
        }
        // This makes its name durable.
        LocalDisk.create_dir(dir)
    };
    created().with_context(|| format!("cannot create {}", dir.display()))
}

fn link(from: &Path, to: &Path) -> anyhow::Result<()> {
    let linked = || {
        let dir = to.parent().ok_or(io::ErrorKind::InvalidInput)?;
        LocalDisk.create_dir(dir)?;
        fs::hard_link(from, to)?;
        LocalDisk.sync_dir(dir)
    };
    let (from, to) = (from.display(), to.display());
    linked().with_context(|| {
        format!("cannot link {to} to {from}; both backups must be on one file system")
    })
}

/// Copies a file durably, and creates the directories above the copy.
fn copy(from: &Path, to: &Path) -> anyhow::Result<Content> {
    let copied = || {
        let dir = to.parent().ok_or(io::ErrorKind::InvalidInput)?;
        LocalDisk.create_dir(dir)?;
        let mut copy = File::create_new(to)?;
        let content = read_into(from, &mut copy)?;
        copy.sync_all()?;
        LocalDisk.sync_dir(dir)?;
        io::Result::Ok(content)
    };
    copied().with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}

fn read_into(file: &Path, out: &mut impl Write) -> io::Result<Content> {
    let mut reader = BufReader::with_capacity(BUFFER_BYTES, File::open(file)?);
    let mut digest = Digest::new(CrcAlgorithm::Crc32Iscsi);
    let mut bytes = 0;
    while let piece @ [_, ..] = reader.fill_buf()? {
        digest.update(piece);
        out.write_all(piece)?;
        let length = piece.len();
        reader.consume(length);
        bytes += length as u64;
    }
    Ok(Content { bytes, crc32c: digest.finalize() as u32 })
}
