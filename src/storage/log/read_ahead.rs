//! Reads ahead for a log whose batches alternate with those of other logs.
//!
//! The kernel takes such reads for random ones, and would wait for the disk once for each batch.
//! Where a log has many batches in a stretch of an extent, one read of the whole stretch is quicker.
//! The other logs' consumers then find their batches in the page cache.

use std::ops::Range;

use bytes::Bytes;

use crate::storage::extent::ExtentReader;
use crate::storage::index::{Body, Entry, Position};

const STRETCH_BYTES: u32 = 1 << 20;
/// With fewer batches than this, most of a stretch would be read for nothing.
const MIN_BATCHES_PER_STRETCH: usize = 8;

pub(super) fn read_ahead(extents: &mut ExtentReader, entries: &[Entry<Bytes>]) {
    let positions = entries.iter().filter_map(|entry| match entry.body {
        Body::InExtent(at) => Some(at),
        Body::Inline(_) | Body::Lost => None,
    });
    for Range { start, end } in dense_stretches(&Vec::from_iter(positions)) {
        extents.read_ahead(start, (end.offset - start.offset) as usize);
    }
}

/// For each stretch that is worth it, the range from its first position to its last.
fn dense_stretches(positions: &[Position]) -> impl Iterator<Item = Range<Position>> {
    let stretch = |at: &Position| (at.extent, at.offset / STRETCH_BYTES);
    positions
        .chunk_by(move |one, next| one < next && stretch(one) == stretch(next))
        .filter(|inside| inside.len() >= MIN_BATCHES_PER_STRETCH)
        .map(|inside| inside[0]..inside[inside.len() - 1])
}

#[test]
fn only_stretches_with_many_batches_are_read_ahead() {
    let spaced = |extent, count, step_kib: u32| {
        (0..count).map(move |index| Position { extent, offset: (index * step_kib) << 10 })
    };
    let positions = spaced(1, 20, 100).chain(spaced(2, 20, 200)).chain(spaced(3, 7, 1));
    let kib = |at: Position| (at.extent, at.offset >> 10);
    let positions = Vec::from_iter(positions);
    let found = dense_stretches(&positions).map(|range| kib(range.start)..kib(range.end));
    assert_eq!(Vec::from_iter(found), [(1, 0)..(1, 1000), (1, 1100)..(1, 1900)]);
}
