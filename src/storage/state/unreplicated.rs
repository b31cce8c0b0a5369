//! Transactions that have ended, but whose marker is not below the high watermark yet. A truncation
//! could still remove such a marker, so these transactions hold back the last stable offset as open
//! ones do. Kafka calls them `unreplicatedTxns`.

use std::collections::VecDeque;
use std::ops::Range;

use crate::base::types::Offset;

/// For each transaction, the range from its first offset to its marker. Both ends rise.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct UnreplicatedTxns(VecDeque<Range<Offset>>);

impl UnreplicatedTxns {
    pub(crate) fn push(&mut self, first: Offset, marker: Offset) {
        // A transaction that began after this one and ended before it can never be the one that
        // holds back the last stable offset.
        while self.0.pop_back_if(|earlier| earlier.start > first).is_some() {}
        self.0.push_back(first..marker);
    }

    /// Forgets the transactions whose marker is below `high_watermark`, and returns the first
    /// offset of the earliest that remains.
    pub(crate) fn first_at(&mut self, high_watermark: Offset) -> Option<Offset> {
        while self.0.pop_front_if(|span| span.end < high_watermark).is_some() {}
        self.0.front().map(|span| span.start)
    }
}
