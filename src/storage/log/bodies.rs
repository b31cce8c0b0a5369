//! Loads the bodies that entries point to. Those that lie side by side are read in one call.

use std::io;

use bytes::Bytes;

use super::Log;
use crate::protocol::batch::{Batch, HEADER_BYTES, Header};
use crate::protocol::wire::{FileRegion, Segment};
use crate::storage::dir::EditKind;
use crate::storage::extent::{ExtentReader, header_copy_bytes};
use crate::storage::index::{Body, Entry, Position};
use crate::storage::state::{Chunk, SendFile};
use crate::storage::store::damaged;

/// Below this size, a separate `sendfile` call costs more than copying the bytes.
const SEND_FROM_FILE_BYTES: usize = 32 << 10;

impl Log {
    /// Adds the entries' batches to `chunk`, up to the first that is damaged.
    pub(super) fn load_batches(
        &self,
        entries: &[Entry<Bytes>],
        send_file: SendFile,
        chunk: &mut Chunk,
    ) -> io::Result<()> {
        let mut extents = self.dir.extents.reader();
        let Chunk { batches, regions: runs, .. } = chunk;
        batches.reserve_exact(entries.len());
        for neighbours in entries.chunk_by(are_neighbours) {
            let range = batches.len()..batches.len() + neighbours.len();
            if send_file == SendFile::Unchecked
                && let Some(segment) = leave_in_file(&mut extents, neighbours)
            {
                let bare = |entry: &Entry<_>| Batch { header: entry.header, body: Bytes::new() };
                batches.extend(neighbours.iter().map(bare));
                runs.push(FileRegion { batches: range, segment });
                continue;
            }
            let loaded = self.load_neighbours(&mut extents, neighbours, |header, body| {
                let batch = Batch { header, body };
                if !batch.is_intact() {
                    return Err(damaged("a batch does not match its CRC"));
                }
                batches.push(batch);
                Ok(())
            })?;
            if let Some(ExtentRange { start, bytes }) =
                loaded.filter(|it| it.is_exactly(neighbours))
            {
                let lends = send_file != SendFile::Never && bytes.len() >= SEND_FROM_FILE_BYTES;
                let segment = match lends.then(|| extents.lend(start)).flatten() {
                    Some(place) => Segment::just_read(bytes, place),
                    None => bytes.into(),
                };
                runs.push(FileRegion { batches: range, segment });
            }
        }
        Ok(())
    }

    /// The entries' bodies, unchecked.
    pub(in crate::storage) fn load_bodies(
        &self,
        entries: &[Entry<Bytes>],
    ) -> io::Result<Vec<Bytes>> {
        let mut extents = self.dir.extents.reader();
        let mut bodies = Vec::new();
        for neighbours in entries.chunk_by(are_neighbours) {
            self.load_neighbours(&mut extents, neighbours, |_, body| {
                bodies.push(body);
                Ok(())
            })?;
        }
        Ok(bodies)
    }

    /// Gives `take` each body in order, and returns the part of the extent that was read for all of
    /// them. The first body that cannot be read or taken is queued for repair.
    fn load_neighbours(
        &self,
        extents: &mut ExtentReader,
        neighbours: &[Entry<Bytes>],
        mut take: impl FnMut(Header, Bytes) -> io::Result<()>,
    ) -> io::Result<Option<ExtentRange>> {
        let loaded = span(neighbours).and_then(|(start, length)| {
            Some(ExtentRange { start, bytes: extents.read(start, length).ok()? })
        });
        for entry in neighbours {
            let body = match (&entry.body, &loaded) {
                (Body::Inline(bytes), _) => Ok(bytes.clone()),
                (Body::InExtent(at), Some(all)) => Ok(all.slice(*at, entry.body_bytes())),
                // Reading them together failed. The bad part may lie in a later body, so try this
                // one alone.
                (Body::InExtent(at), None) => extents.read(*at, entry.body_bytes()),
            };
            let done = body.and_then(|body| take(entry.header, body));
            if let Err(error) = done {
                self.inner.set_corrupt_offset(entry.header.base_offset());
                self.dir.edits.request(EditKind::Repair, &self.inner);
                return Err(error);
            }
        }
        Ok(loaded)
    }
}

/// Whether the second body follows the first in an extent, with or without a header copy between
/// them.
fn are_neighbours(one: &Entry<Bytes>, next: &Entry<Bytes>) -> bool {
    let (Body::InExtent(at), Body::InExtent(next_at)) = (&one.body, &next.body) else {
        return false;
    };
    let end = at.after(one.body_bytes());
    [end, end.after(header_copy_bytes(next.body_bytes()))].contains(next_at)
}

/// Where these neighbours begin in their extent, and how many bytes they take there.
fn span(neighbours: &[Entry<Bytes>]) -> Option<(Position, usize)> {
    let first = neighbours.first()?;
    let last = neighbours.last()?;
    let (&Body::InExtent(first_at), &Body::InExtent(last_at)) = (&first.body, &last.body) else {
        return None;
    };
    let offset = first_at.offset.saturating_sub(header_copy_bytes(first.body_bytes()) as u32);
    Some((Position { offset, ..first_at }, (last_at.offset - offset) as usize + last.body_bytes()))
}

/// Prepares neighbours for `sendfile` without reading them. `None` unless they lie in the extent
/// exactly as they are sent, and the disk can read them.
fn leave_in_file(extents: &mut ExtentReader, neighbours: &[Entry<Bytes>]) -> Option<Segment> {
    let (start, length) = span(neighbours)?;
    let is_whole = length == neighbours.iter().map(|entry| entry.header.size()).sum::<usize>()
        && extents.has_headed(&neighbours[0].header, start, length).ok()?;
    if !is_whole {
        return None;
    }
    let place = extents.lend(start)?;
    // Read them into the page cache now, since the thread that sends must not wait for the disk.
    extents.cache(start, length).ok()?;
    Some(Segment::File(length, place))
}

/// A part of an extent.
struct ExtentRange {
    start: Position,
    bytes: Bytes,
}

impl ExtentRange {
    fn slice(&self, at: Position, length: usize) -> Bytes {
        let from = (at.offset - self.start.offset) as usize;
        self.bytes.slice(from..from + length)
    }

    /// Whether the range holds exactly these batches as they are sent, each with the header that
    /// its entry has. Compaction can change a header in the entry alone.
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
