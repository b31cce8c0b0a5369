//! Notes how far the journal is synced, in a file beside the extents. No later frame vouches for
//! the last ones, so without this note their damage would look like a torn tail.
//!
//! Invariant: the note is never ahead of what is durable. Only its first version is synced, so
//! after a power cut it may be behind, and then proves less.

use std::io;
use std::sync::Arc;

use crate::storage::extent::Extents;
use crate::storage::index::Position;
use crate::storage::store::{File, checked_number};

const NAME: &str = "SYNCED";

#[derive(Default)]
pub(super) struct SyncedFile(Option<Arc<dyn File>>);

impl SyncedFile {
    pub(super) fn read(extents: &Extents) -> io::Result<Position> {
        let number = checked_number::read(extents.disk(), &extents.folder().join(NAME))?;
        Ok(Position::from_number(number))
    }

    pub(super) fn note(&mut self, extents: &Extents, synced: Position) -> io::Result<()> {
        let content = checked_number::encode(synced.to_number());
        if let Some(file) = &self.0 {
            return file.overwrite(&content);
        }
        // A copy that was set aside may share the old file, so each run makes its own.
        let path = extents.folder().join(NAME);
        extents.disk().remove_if_present(&path)?;
        let file = self.0.insert(extents.disk().create(&path)?);
        file.overwrite(&content)?;
        file.sync()?;
        extents.sync_names()
    }
}
