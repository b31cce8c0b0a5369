//! Rewrite extents, which take the bodies that edits write: those that garbage collection moves,
//! that compaction has filtered, or that came from another replica as a repair.
//!
//! A body that has outlived one extent will probably outlive the next too. Among new appends, it
//! would have to be moved again and again.
//!
//! Invariant: a frame is durable here before the journal has the entries that point into it.
//! Recovery therefore never reads these extents. Their frames repeat the entries only so that a
//! damaged store can be rebuilt.

use std::io;
use std::sync::Arc;

use super::frame::{Frame, FrameMarker};
use crate::base::sync::Mutex;
use crate::storage::extent::Extents;
use crate::storage::index::Position;
use crate::storage::store::{File, WriteBatch};

pub(crate) struct Rewrites {
    extents: Arc<Extents>,
    marker: FrameMarker,
    tail: Mutex<Tail>,
}

struct Tail {
    /// The extent that takes frames, once its file exists.
    file: Option<Arc<dyn File>>,
    end: Position,
}

impl Rewrites {
    pub(crate) fn open(extents: Arc<Extents>, marker: FrameMarker) -> io::Result<Self> {
        let after_last = extents.list()?.last().map(|&last| Position::start_of(last).next_extent());
        let end = after_last.unwrap_or_default().max(Position::FIRST_REWRITE);
        Ok(Self { extents, marker, tail: Mutex::new(Tail { file: None, end }) })
    }

    /// Writes the frame that `fill` makes, durably. Returns its changes, for the journal.
    pub(crate) fn write<'a>(&self, fill: impl FnOnce(&mut Frame<'a>)) -> io::Result<WriteBatch> {
        let mut tail = self.tail.lock();
        let mut frame = Frame::new(tail.end, WriteBatch::default());
        fill(&mut frame);
        if frame.changes.is_empty() {
            return Ok(frame.changes);
        }
        let file = match tail.file.take() {
            Some(file) => file,
            None => self.extents.create(tail.end.extent)?,
        };
        frame.write(&*file, self.marker, Position::default())?;
        file.sync()?;
        if tail.end.offset == 0 {
            self.extents.sync_names()?;
        }
        *tail = if self.extents.is_full_at(frame.end()) {
            Tail { file: None, end: tail.end.next_extent() }
        } else {
            Tail { file: Some(file), end: frame.end() }
        };
        Ok(frame.changes)
    }

    /// Whether more frames may go to `extent`.
    pub(crate) fn is_open(&self, extent: u32) -> bool {
        self.tail.lock().end.extent == extent
    }

    /// Makes sure that `extent` takes no more frames.
    pub(crate) fn seal(&self, extent: u32) {
        let mut tail = self.tail.lock();
        if tail.end.extent == extent {
            *tail = Tail { file: None, end: tail.end.next_extent() };
        }
    }
}
