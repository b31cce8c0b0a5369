//! Loads the bodies that entries point to. Those that lie close together are read in one call.

use std::io;

use bytes::Bytes;

use super::Log;
use super::read_ahead::read_ahead;
use crate::base::types::Offset;
use crate::protocol::batch::{Batch, HEADER_BYTES, Header};
use crate::protocol::wire::{Region, Segment};
use crate::storage::dir::EditKind;
use crate::storage::extent::ExtentReader;
use crate::storage::index::{Body, Entry, Position, header_copy_bytes};
use crate::storage::state::{Chunk, SendFile};
use crate::storage::store::damaged;

/// One read passes over this much between two bodies, which is enough for the end of one frame and
/// the start of the next.
const MAX_GAP_BYTES: usize = 512;
/// The same between small bodies. Those are copied out of what was read, so the gaps hold no memory
/// afterwards. Reading this much costs about as much as another call.
const MAX_GAP_BETWEEN_SMALL_BYTES: usize = 4 << 10;
/// Those gaps can be most of a read, and no lease accounts for them. So each read of small bodies
/// stays within one such part of its extent.
const SMALL_READ_BYTES: u32 = 256 << 10;

impl Log {
    /// Adds the entries' batches to `chunk`, up to the first that is damaged.
    pub(super) fn load_batches(
        &self,
        entries: &[Entry<Bytes>],
        send_file: SendFile,
        chunk: &mut Chunk,
    ) -> io::Result<()> {
        let mut extents = self.dir.extents.reader();
        read_ahead(&mut extents, entries);
        chunk.batches.reserve_exact(entries.len());
        for alike in entries.chunk_by(|one, next| is_small(one) == is_small(next)) {
            if is_small(&alike[0]) {
                self.load_small_batches(&mut extents, alike, chunk)?;
            } else {
                self.load_large_batches(&mut extents, alike, send_file, chunk)?;
            }
        }
        Ok(())
    }

    /// Copies the batches into one buffer, as they go on the wire. Sending each from an allocation
    /// of its own would cost more than that copy.
    fn load_small_batches(
        &self,
        extents: &mut ExtentReader,
        entries: &[Entry<Bytes>],
        chunk: &mut Chunk,
    ) -> io::Result<()> {
        let mut wire = Vec::with_capacity(entries.iter().map(|entry| entry.header.size()).sum());
        let mut intact = 0;
        let mut copy = |header: &Header, body: &Bytes| {
            check_crc(header, body)?;
            wire.extend_from_slice(&header.0);
            wire.extend_from_slice(body);
            intact += 1;
            Ok(())
        };
        let outcome = entries
            .chunk_by(are_small_neighbours)
            .try_for_each(|close| self.load_neighbours(extents, close, &mut copy));

        let wire = Bytes::from(wire);
        let first = chunk.batches.len();
        let mut end = 0;
        for Entry { header, .. } in &entries[..intact] {
            let body_start = end + HEADER_BYTES;
            end += header.size();
            chunk.batches.push(Batch { header: *header, body: wire.slice(body_start..end) });
        }
        if intact > 0 {
            chunk.regions.push(Region { batches: first..first + intact, segment: wire.into() });
        }
        outcome
    }

    fn load_large_batches(
        &self,
        extents: &mut ExtentReader,
        entries: &[Entry<Bytes>],
        send_file: SendFile,
        chunk: &mut Chunk,
    ) -> io::Result<()> {
        for neighbours in entries.chunk_by(are_neighbours) {
            if send_file == SendFile::Unchecked && add_unread(extents, neighbours, chunk) {
                continue;
            }
            self.load_neighbours(extents, neighbours, |header, body| {
                check_crc(header, body)?;
                chunk.batches.push(Batch { header: *header, body: body.clone() });
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Queues the batches from `offset` on for repair from another replica.
    pub(in crate::storage) fn note_corrupt(&self, offset: Offset) {
        self.inner.note_corrupt_offset(offset);
        self.dir.edits.request(EditKind::Repair, &self.inner);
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
                bodies.push(body.clone());
                Ok(())
            })?;
        }
        Ok(bodies)
    }

    /// Gives `take` each body in order. The first that cannot be read or taken is queued for repair.
    fn load_neighbours(
        &self,
        extents: &mut ExtentReader,
        neighbours: &[Entry<Bytes>],
        mut take: impl FnMut(&Header, &Bytes) -> io::Result<()>,
    ) -> io::Result<()> {
        let loaded = span(neighbours).and_then(|(start, length)| {
            Some(ExtentRange { start, bytes: extents.read(start, length).ok()? })
        });
        for entry in neighbours {
            let mut take = |body: &Bytes| take(&entry.header, body);
            let done = match (&entry.body, &loaded) {
                (Body::Inline(bytes), _) => take(bytes),
                (Body::InExtent(at), Some(all)) => take(&all.slice(*at, entry.body_bytes())),
                // Reading them together failed. The bad part may lie in a later body, so try this
                // one alone.
                (Body::InExtent(at), None) => {
                    extents.read(*at, entry.body_bytes()).and_then(|body| take(&body))
                }
                (Body::Lost, _) => Err(damaged("the entries of these batches are lost")),
            };
            if let Err(error) = done {
                self.note_corrupt(entry.header.base_offset());
                return Err(error);
            }
        }
        Ok(())
    }
}

/// A small batch has no copy of its header in the extent, so it cannot be sent from there.
fn is_small(entry: &Entry<Bytes>) -> bool {
    header_copy_bytes(entry.body_bytes()) == 0
}

fn check_crc(header: &Header, body: &[u8]) -> io::Result<()> {
    if header.matches(body) { Ok(()) } else { Err(damaged("a batch does not match its CRC")) }
}

/// How many bytes lie between two bodies, if the second comes later in the same extent. A copy of
/// the second's header counts as part of it.
fn gap_between(one: &Entry<Bytes>, next: &Entry<Bytes>) -> Option<usize> {
    let (Body::InExtent(at), Body::InExtent(next_at)) = (&one.body, &next.body) else {
        return None;
    };
    let end = at.after(one.body_bytes()).after(header_copy_bytes(next.body_bytes()));
    (end.extent == next_at.extent && end <= *next_at)
        .then(|| (next_at.offset - end.offset) as usize)
}

fn are_neighbours(one: &Entry<Bytes>, next: &Entry<Bytes>) -> bool {
    gap_between(one, next).is_some_and(|gap| gap <= MAX_GAP_BYTES)
}

fn are_small_neighbours(one: &Entry<Bytes>, next: &Entry<Bytes>) -> bool {
    let part = |entry: &Entry<Bytes>| match entry.body {
        Body::InExtent(at) => Some(at.offset / SMALL_READ_BYTES),
        Body::Inline(_) | Body::Lost => None,
    };
    part(one) == part(next)
        && gap_between(one, next).is_some_and(|gap| gap <= MAX_GAP_BETWEEN_SMALL_BYTES)
}

fn are_adjacent(one: &Entry<Bytes>, next: &Entry<Bytes>) -> bool {
    gap_between(one, next) == Some(0)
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

/// Adds batches to `chunk` without their bodies, to be sent from the file. Returns false, and adds
/// nothing, unless that is possible for all of them.
fn add_unread(extents: &mut ExtentReader, neighbours: &[Entry<Bytes>], chunk: &mut Chunk) -> bool {
    let runs = || neighbours.chunk_by(are_adjacent);
    let segments: Option<Vec<_>> = runs().map(|run| leave_in_file(extents, run)).collect();
    let Some(segments) = segments else { return false };
    for (run, segment) in runs().zip(segments) {
        let first = chunk.batches.len();
        let without_body = |entry: &Entry<_>| Batch { header: entry.header, body: Bytes::new() };
        chunk.batches.extend(run.iter().map(without_body));
        chunk.regions.push(Region { batches: first..chunk.batches.len(), segment });
    }
    true
}

/// Prepares adjacent batches for `sendfile` without reading them. `None` unless they lie in the
/// extent exactly as they are sent, and the disk can read them.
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
}

#[test]
fn one_read_of_scattered_small_bodies_stays_small() {
    use crate::base::types::Timestamp;

    let header = Batch::of(&[(0, &[0; 500])]).header;
    let entry = |index: u32| Entry {
        appended_at: Timestamp(0),
        follows: Offset(0),
        header,
        body: Body::InExtent(Position { extent: 1, offset: index * 4096 }),
    };
    let entries = Vec::from_iter((0..640).map(entry));
    let reads = entries.chunk_by(are_small_neighbours).map(|close| span(close).unwrap().1);
    assert_eq!(Vec::from_iter(reads), [63 * 4096 + entries[0].body_bytes(); 10]);
}
