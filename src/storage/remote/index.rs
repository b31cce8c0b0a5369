//! The index at the end of a segment. It is a Protocol Buffers message: add fields, and never reuse a
//! tag.

use std::cmp::Reverse;
use std::ops::Range;

use crc_fast::CrcAlgorithm;
use prost::Message;

use crate::base::types::{Offset, ProducerId};
use crate::storage::index::AbortedTxn;

pub(crate) fn checksum(bytes: &[u8]) -> u32 {
    crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, bytes) as u32
}

#[derive(Message)]
pub(super) struct SegmentIndex {
    #[prost(message, repeated, tag = "1")]
    pub(super) pages: Vec<Page>,
    /// Every aborted transaction with records in this segment, wherever its marker is. So a read
    /// never takes its records from one tier and their outcome from the other.
    #[prost(message, repeated, tag = "2")]
    pub(super) aborts: Vec<Abort>,
}

/// Whole batches as they go on the wire. A read takes and checks whole pages.
#[derive(Clone, Copy, Message)]
pub(super) struct Page {
    /// Where it ends, from the start of the segment.
    #[prost(uint64, tag = "1")]
    pub(super) end: u64,
    #[prost(int64, tag = "2")]
    pub(super) last_offset: i64,
    #[prost(sint64, tag = "3")]
    pub(super) max_timestamp: i64,
    /// A batch's own CRC does not cover its offset, its length or its leader epoch. This one does.
    #[prost(fixed32, tag = "4")]
    pub(super) checksum: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Message)]
pub(super) struct Abort {
    /// The offset of the marker, or where the upload ended if that is before the marker.
    #[prost(int64, tag = "1")]
    pub(super) end: i64,
    #[prost(int64, tag = "2")]
    pub(super) producer: i64,
    #[prost(int64, tag = "3")]
    pub(super) first: i64,
    /// The upload ended before the marker. After a restore there is none, and a consumer would take
    /// the producer's next transaction for this one. So no read goes past `end`.
    #[prost(bool, tag = "4")]
    pub(super) lacks_marker: bool,
}

impl Abort {
    /// Joins the entries that describe one transaction, and sorts the result by `end`.
    ///
    /// Each upload lists the transactions that it has records of, so a merged segment gets some
    /// twice. The two may differ in `first`, since a replica that began within a transaction does
    /// not know its earlier records.
    pub(super) fn one_per_transaction(mut aborts: Vec<Self>) -> Vec<Self> {
        aborts.sort_by_key(|it| (it.producer, Reverse(it.end), it.lacks_marker));
        aborts.dedup_by(|earlier, later| {
            // A producer's transactions never overlap.
            let is_same = earlier.producer == later.producer
                && (earlier.end > later.first || earlier.end == later.end);
            if is_same {
                later.first = later.first.min(earlier.first);
            }
            is_same
        });
        aborts.sort();
        aborts
    }

    pub(super) fn to_aborted_txn(self) -> AbortedTxn {
        AbortedTxn {
            producer: ProducerId(self.producer),
            first: Offset(self.first),
            marker: Offset(self.end),
            last_stable_offset: Offset(self.end),
        }
    }
}

impl SegmentIndex {
    /// The number of the first page that has `offset` or a later one.
    pub(super) fn page_at(&self, offset: Offset) -> usize {
        self.pages.partition_point(|page| page.last_offset < offset.0)
    }

    /// Where a page begins, from the start of the segment.
    pub(super) fn position_of(&self, page: usize) -> u64 {
        self.pages[..page].last().map_or(0, |previous| previous.end)
    }

    pub(super) fn aborts_in(&self, offsets: Range<Offset>) -> impl Iterator<Item = &Abort> {
        let ended = self.aborts.partition_point(|abort| abort.end < offsets.start.0);
        self.aborts[ended..].iter().filter(move |abort| {
            abort.first < offsets.end.0 && !(abort.lacks_marker && abort.end == offsets.start.0)
        })
    }

    pub(super) fn memory_bytes(&self) -> usize {
        size_of_val(&self.pages[..]) + size_of_val(&self.aborts[..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transaction_is_listed_once_with_all_of_its_records() {
        let abort =
            |producer, first, end, lacks_marker| Abort { end, producer, first, lacks_marker };
        let of_two_uploads = vec![
            abort(1, 10, 20, true),
            abort(1, 10, 25, false),
            // The second upload came from a replica that began at the marker.
            abort(2, 11, 20, true),
            abort(2, 20, 20, false),
            // A restore came between these, so they are two transactions.
            abort(3, 12, 20, true),
            abort(3, 20, 26, false),
        ];
        let expected = [
            abort(2, 11, 20, false),
            abort(3, 12, 20, true),
            abort(1, 10, 25, false),
            abort(3, 20, 26, false),
        ];
        assert_eq!(Abort::one_per_transaction(of_two_uploads), expected);
    }
}
