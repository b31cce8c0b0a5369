//! The manifest of a backup, and the copying of the files in it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, ensure};
use crc_fast::{CrcAlgorithm, Digest};
use serde::{Deserialize, Serialize};

use crate::store::{Disk, LocalDisk};
use crate::types::BrokerId;

const FILE: &str = "backup.json";
const FORMAT: u32 = 1;
const BUFFER_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    format: u32,
    pub(super) node: i32,
    pub(super) directories: usize,
    /// By their paths within the backup.
    files: BTreeMap<PathBuf, Content>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Content {
    bytes: u64,
    crc32c: u32,
}

impl Manifest {
    pub(super) fn new(node: BrokerId, directories: usize) -> Self {
        Self { format: FORMAT, node: node.0, directories, files: BTreeMap::new() }
    }

    pub(super) fn read(backup: &Path) -> anyhow::Result<Self> {
        let (shown, path) = (backup.display(), backup.join(FILE));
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

    pub(super) fn write(&self, backup: &Path) -> anyhow::Result<()> {
        let written = LocalDisk.write_whole(&backup.join(FILE), &serde_json::to_vec_pretty(self)?);
        written.with_context(|| format!("cannot write to {}", backup.display()))
    }

    pub(super) fn bytes(&self) -> u64 {
        self.files.values().map(|content| content.bytes).sum()
    }

    /// Copies a file, or all under a directory, into the backup as `name`.
    pub(super) fn add(&mut self, source: &Path, backup: &Path, name: &Path) -> anyhow::Result<()> {
        if !source.is_dir() {
            self.files.insert(name.to_owned(), copy(source, &backup.join(name))?);
            return Ok(());
        }
        let names = LocalDisk.list(source);
        let names = names.with_context(|| format!("cannot read {}", source.display()))?;
        names.iter().try_for_each(|each| self.add(&source.join(each), backup, &name.join(each)))
    }

    /// Copies the data directory with that place out of the backup.
    pub(super) fn copy_out(&self, backup: &Path, place: usize, to: &Path) -> anyhow::Result<()> {
        for (name, &content) in &self.files {
            if let Ok(rest) = name.strip_prefix(place.to_string()) {
                let source = backup.join(name);
                let is_same = copy(&source, &to.join(rest))? == content;
                ensure!(is_same, "{} has changed since the backup was made", source.display());
            }
        }
        Ok(())
    }
}

/// A backup holds every record and the salted passwords.
pub(super) fn create_private_dir(dir: &Path) -> anyhow::Result<()> {
    let is_new = !dir.exists();
    let mut created = LocalDisk.create_dir(dir);
    if is_new {
        created =
            created.and_then(|()| fs::set_permissions(dir, fs::Permissions::from_mode(0o700)));
    }
    created.with_context(|| format!("cannot create {}", dir.display()))
}

/// Durably, with the directories above the copy.
fn copy(from: &Path, to: &Path) -> anyhow::Result<Content> {
    let copied = || {
        let dir = to.parent().ok_or(io::ErrorKind::InvalidInput)?;
        LocalDisk.create_dir(dir)?;
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, File::open(from)?);
        let (mut copy, mut digest) = (File::create_new(to)?, Digest::new(CrcAlgorithm::Crc32Iscsi));
        while let piece @ [_, ..] = reader.fill_buf()? {
            digest.update(piece);
            copy.write_all(piece)?;
            let length = piece.len();
            reader.consume(length);
        }
        copy.sync_all()?;
        LocalDisk.sync_dir(dir)?;
        io::Result::Ok(Content { bytes: copy.metadata()?.len(), crc32c: digest.finalize() as u32 })
    };
    copied().with_context(|| format!("cannot copy {} to {}", from.display(), to.display()))
}
