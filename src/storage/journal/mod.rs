//! The journal: a directory's only write-ahead log. It is a series of frames in extents.
//!
//! Every change of the store goes through here. A frame holds the changes, and the bodies of the
//! batches that they index. One write and one sync make both durable. The store takes the same
//! changes at once, in memory only, together with the position that it has reached. Recovery
//! replays the frames from that position on.
//!
//! ```text
//!  │ extent 7 │ extent 8 │ extent 9 │ extent 10                │
//!                     flushed           synced       end     reserved
//! ```
//!
//! The extents before the *flushed* position are kept only for the bodies in them.
//!
//! Invariant: the store takes the frames' changes in the journal's order, and flushes all its
//! families together. What it holds after a crash is therefore exactly the journal up to the
//! position in it. Each start of the broker begins a new extent, so nothing is ever written behind
//! a tail that a crash may have torn.
//!
//! An extent's file is never reused, although overwriting would make a sync cheaper. `sendfile`
//! leaves pages of the file in sockets, and backups hold hard links to it. Both would see the new
//! bytes.

mod frame;
mod reader;
mod replay;
mod rewrites;
mod synced_file;

use std::io;
use std::sync::Arc;

use crate::base::sync::{Mutex, MutexGuard};
use crate::storage::extent::Extents;
use crate::storage::index::{JournalPosition, Position};
use crate::storage::store::{File, Store, WriteBatch};
pub(crate) use frame::{Frame, FrameMarker};
pub(crate) use reader::FrameReader;
pub(crate) use replay::{OnDamage, Replayed, replay, sync_leftovers};
pub(crate) use rewrites::Rewrites;
use synced_file::SyncedFile;

pub(crate) struct Journal {
    extents: Arc<Extents>,
    store: Arc<dyn Store>,
    marker: FrameMarker,
    /// Held while a frame is written and applied. `progress` is not, so a sync can run meanwhile.
    tail: Mutex<Tail>,
    /// Held during a sync.
    synced_file: Mutex<SyncedFile>,
    progress: Mutex<Progress>,
}

struct Tail {
    /// The extent that takes frames, once its file exists.
    file: Option<Arc<dyn File>>,
    end: Position,
    /// Up to where room has been asked for in that file, and whether the file system has given it.
    reserved_bytes: u64,
    is_reserved: bool,
}

struct Progress {
    /// Every frame before this position is written, and the store has its changes.
    end: Position,
    synced: Position,
    flushed: Position,
    /// The files with bytes that no sync has begun to cover.
    dirty: Vec<Arc<dyn File>>,
    /// A file was created whose name is not durable yet.
    has_new_name: bool,
    unused_reserve_bytes: u64,
}

/// The right to write the next frames.
pub(crate) struct JournalTail<'a> {
    journal: &'a Journal,
    tail: MutexGuard<'a, Tail>,
}

impl Tail {
    fn at(end: Position) -> Self {
        Self { file: None, end, reserved_bytes: 0, is_reserved: false }
    }
}

impl Journal {
    /// Begins a new extent after all others, and after `synced`. `store` must hold all that is to
    /// be kept of the journal so far. `changes` go into it too, and all of that is made durable.
    pub(crate) fn begin(
        extents: Arc<Extents>,
        store: Arc<dyn Store>,
        marker: FrameMarker,
        synced: Position,
        mut changes: WriteBatch,
    ) -> io::Result<Self> {
        let starts = extents.list()?.into_iter().map(Position::start_of);
        let known = synced.max(SyncedFile::read(&extents)?);
        let end = starts.filter(|it| !it.is_rewrite()).fold(known, Position::max).next_extent();
        JournalPosition { applied: end, synced: end }.put_with_spare(&mut changes);
        store.write(&changes)?;
        store.flush()?;
        let progress = Progress {
            end,
            synced: end,
            flushed: end,
            dirty: Vec::new(),
            has_new_name: false,
            unused_reserve_bytes: 0,
        };
        Ok(Self {
            extents,
            store,
            marker,
            tail: Mutex::new(Tail::at(end)),
            synced_file: Mutex::default(),
            progress: Mutex::new(progress),
        })
    }

    pub(crate) fn lock(&self) -> JournalTail<'_> {
        JournalTail { journal: self, tail: self.tail.lock() }
    }

    pub(crate) fn end(&self) -> Position {
        self.progress.lock().end
    }

    pub(crate) fn synced(&self) -> Position {
        self.progress.lock().synced
    }

    /// Recovery needs no frame before this position.
    pub(crate) fn flushed(&self) -> Position {
        self.progress.lock().flushed
    }

    /// The disk space that the journal holds for frames that are still to come.
    pub(crate) fn unused_reserve_bytes(&self) -> u64 {
        self.progress.lock().unused_reserve_bytes
    }

    /// Makes the frames before `needed` durable.
    ///
    /// `attempt` runs the sync. It must refuse to once one has failed, since the kernel reports a
    /// lost page only once.
    pub(crate) fn sync(
        &self,
        needed: Position,
        attempt: impl FnOnce(&mut dyn FnMut() -> io::Result<()>) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.synced() >= needed {
            return Ok(());
        }
        let mut synced_file = self.synced_file.lock();
        let mut progress = self.progress.lock();
        if progress.synced >= needed {
            return Ok(());
        }
        let files = std::mem::take(&mut progress.dirty);
        let has_new_name = std::mem::take(&mut progress.has_new_name);
        let end = progress.end;
        drop(progress);

        attempt(&mut || {
            files.iter().try_for_each(|file| file.sync())?;
            if has_new_name {
                self.extents.sync_names()?;
            }
            synced_file.note(&self.extents, end)
        })?;
        self.progress.lock().synced = end;
        Ok(())
    }

    /// Writes the store's memory to its files, so that recovery needs none of the frames before
    /// `synced`. That must be a position up to which the journal is synced.
    pub(crate) fn flush(&self, synced: Position) -> io::Result<()> {
        let no_new_frame = self.tail.lock();
        let mut write = WriteBatch::default();
        JournalPosition { applied: self.end(), synced }.put_with_spare(&mut write);
        self.store.write(&write)?;
        drop(no_new_frame);
        self.store.flush()?;
        let mut progress = self.progress.lock();
        progress.flushed = progress.flushed.max(synced);
        Ok(())
    }
}

impl JournalTail<'_> {
    pub(crate) fn end(&self) -> Position {
        self.tail.end
    }

    /// The next frame. It must be written before another is begun.
    pub(crate) fn begin_frame<'a>(&self, changes: WriteBatch) -> Frame<'a> {
        Frame::new(self.tail.end, changes)
    }

    /// Writes a frame, unsynced, and applies its changes to the store. After a failure the journal
    /// must not be written again.
    pub(crate) fn write(&mut self, frame: Frame<'_>) -> io::Result<()> {
        assert!(frame.start() == self.tail.end, "a frame was begun for another place");
        if frame.changes.is_empty() {
            return Ok(());
        }
        let file = self.file_reaching(frame.end())?;
        frame.write(&*file, self.journal.marker, self.journal.synced())?;
        self.tail.end = frame.end();
        if self.journal.extents.is_full_at(self.tail.end) {
            self.end_extent(&*file)?;
        }
        self.apply(frame.changes, file)
    }

    /// Makes sure that `extent` takes no more frames.
    pub(crate) fn seal(&mut self, extent: u32) -> io::Result<()> {
        match self.tail.file.clone() {
            Some(file) if self.tail.end.extent == extent => {
                self.end_extent(&*file)?;
                self.apply(WriteBatch::default(), file)
            }
            _ => Ok(()),
        }
    }

    /// The current extent's file, with room reserved up to `end` if the file system can do that.
    ///
    /// A sync that must also store a new file size takes up to twice as long. The reserve grows
    /// with the extent, so that an idle broker holds little of it.
    fn file_reaching(&mut self, end: Position) -> io::Result<Arc<dyn File>> {
        let extents = &self.journal.extents;
        let tail = &mut *self.tail;
        let file = match &tail.file {
            Some(file) => file.clone(),
            None => {
                let file = extents.create(end.extent)?;
                self.journal.progress.lock().has_new_name = true;
                tail.file.insert(file).clone()
            }
        };
        let needed = u64::from(end.offset);
        if needed > tail.reserved_bytes {
            let full = u64::from(extents.full_at_bytes());
            let reserved = (needed + needed.clamp(full / 64, full / 8)).min(full.max(needed));
            tail.is_reserved = file.reserve(tail.reserved_bytes..reserved);
            tail.reserved_bytes = reserved;
        }
        Ok(file)
    }

    /// Writes the frame without changes that tells recovery to go on in the next extent, and gives
    /// back the rest of the reserve.
    fn end_extent(&mut self, file: &dyn File) -> io::Result<()> {
        let last = self.begin_frame(WriteBatch::default());
        last.write(file, self.journal.marker, self.journal.synced())?;
        let size = u64::from(last.end().offset);
        if size < self.tail.reserved_bytes {
            file.truncate(size)?;
        }
        *self.tail = Tail::at(self.tail.end.next_extent());
        Ok(())
    }

    fn apply(&mut self, mut changes: WriteBatch, written_to: Arc<dyn File>) -> io::Result<()> {
        let end = self.tail.end;
        JournalPosition { applied: end, synced: self.journal.synced() }.put(&mut changes);
        self.journal.store.write(&changes)?;
        let mut progress = self.journal.progress.lock();
        progress.end = end;
        progress.unused_reserve_bytes = if self.tail.is_reserved {
            self.tail.reserved_bytes - u64::from(end.offset)
        } else {
            0
        };
        if progress.dirty.last().is_none_or(|last| !Arc::ptr_eq(last, &written_to)) {
            progress.dirty.push(written_to);
        }
        Ok(())
    }
}
