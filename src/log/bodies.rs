//! Loads the bodies that entries point to. Those that lie side by side are read in one call.

use std::io;

use bytes::Bytes;

use super::Log;
use super::extents::{ExtentReader, lead_bytes};
use super::format::{Body, Entry, Position};
use crate::batch::{HEADER_BYTES, Header};
use crate::wire::{Run, Segment};

/// Below this size, a call of its own to send a run from its file costs more than a copy.
const SEND_FROM_FILE_BYTES: usize = 32 << 10;

impl Log {
    /// Gives `take` each body in order. The first that cannot be read or taken is noted for mending.
    /// Taken batches that lie in an extent just as they are sent are added to `runs`.
    pub(super) fn load_bodies(
        &self,
        entries: &[Entry<Bytes>],
        runs: &mut Vec<Run>,
        mut take: impl FnMut(Header, Bytes) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut extents, mut taken) = (self.dir.extents.reader(), 0);
        for neighbours in entries.chunk_by(are_neighbours) {
            let stretch = Stretch::read(&mut extents, neighbours);
            for entry in neighbours {
                let body = match (&entry.body, &stretch) {
                    (Body::Inline(bytes), _) => Ok(bytes.clone()),
                    (Body::InExtent(at), Some(all)) => Ok(all.slice(*at, entry.body_bytes())),
                    // The fault may lie in a later body.
                    (Body::InExtent(at), None) => extents.read(*at, entry.body_bytes()),
                };
                let done = body.and_then(|body| take(entry.header, body));
                done.inspect_err(|_| self.note_wound(entry.header.base_offset()))?;
            }
            let batches = taken..taken + neighbours.len();
            taken = batches.end;
            if let Some(Stretch { start, bytes }) = stretch.filter(|it| it.is_exactly(neighbours)) {
                let cached = (bytes.len() >= SEND_FROM_FILE_BYTES).then(|| extents.lend(start));
                runs.push(Run { batches, segment: Segment { bytes, cached: cached.flatten() } });
            }
        }
        Ok(())
    }
}

/// An extent need not have a header before each large body, so both distances count.
fn are_neighbours(one: &Entry<Bytes>, next: &Entry<Bytes>) -> bool {
    let (Body::InExtent(at), Body::InExtent(next_at)) = (&one.body, &next.body) else {
        return false;
    };
    let end = at.after(one.body_bytes());
    [end, end.after(lead_bytes(next.body_bytes()))].contains(next_at)
}

/// A part of an extent.
struct Stretch {
    start: Position,
    bytes: Bytes,
}

impl Stretch {
    fn read(extents: &mut ExtentReader, neighbours: &[Entry<Bytes>]) -> Option<Self> {
        let (first, last) = (neighbours.first()?, neighbours.last()?);
        let (&Body::InExtent(first_at), &Body::InExtent(last_at)) = (&first.body, &last.body)
        else {
            return None;
        };
        let offset = first_at.offset.saturating_sub(lead_bytes(first.body_bytes()) as u32);
        let start = Position { offset, ..first_at };
        let length = (last_at.offset - offset) as usize + last.body_bytes();
        Some(Self { start, bytes: extents.read(start, length).ok()? })
    }

    fn slice(&self, at: Position, length: usize) -> Bytes {
        let from = (at.offset - self.start.offset) as usize;
        self.bytes.slice(from..from + length)
    }

    /// Whether it is these batches, each with the header that its entry has, and nothing else.
    fn is_exactly(&self, entries: &[Entry<Bytes>]) -> bool {
        let mut at = self.start;
        entries.iter().all(|Entry { header, body, .. }| {
            let rest = &self.bytes[(at.offset - self.start.offset) as usize..];
            let follows = matches!(body, Body::InExtent(body) if *body == at.after(HEADER_BYTES));
            at = at.after(header.size());
            follows && rest.starts_with(&header.0)
        })
    }
}
