//! When batches arrived at their partition, and how old that makes them.
//!
//! A batch's age counts from the later of its timestamp and its arrival, so that a backfill of old
//! records is kept for a whole retention period. A copy of a batch keeps the original's arrival.
//! Otherwise every move of a replica would make its records young again.

use std::io;
use std::ops::Range;

use bytes::{Buf, BufMut};

use super::Log;
use crate::base::clock::{self, Time};
use crate::base::types::{Offset, Timestamp};
use crate::storage::index::Entry;
use crate::storage::state::LogError;

/// Batches that arrived within the same span of this length share one arrival time, the latest.
const RESOLUTION_MS: i64 = 1000;

/// The arrival times of a range of a log. Each pair is the end offset of some consecutive batches,
/// and when they arrived.
#[derive(Clone, Debug, Default)]
pub(crate) struct Arrivals(Vec<(Offset, Timestamp)>);

impl Arrivals {
    fn push(&mut self, end: Offset, time: Timestamp) {
        match self.0.last_mut() {
            Some(run) if run.1.0 / RESOLUTION_MS == time.0 / RESOLUTION_MS => {
                *run = (end, run.1.max(time));
            }
            _ => self.0.push((end, time)),
        }
    }

    pub(crate) fn at(&self, offset: Offset) -> Option<Timestamp> {
        let run = self.0.partition_point(|&(end, _)| end <= offset);
        self.0.get(run).map(|&(_, time)| time)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (end, time) in &self.0 {
            bytes.put_i64(end.0);
            bytes.put_i64(time.0);
        }
        bytes
    }

    pub(crate) fn decode(mut bytes: &[u8]) -> Self {
        let mut runs = Vec::new();
        while let (Ok(end), Ok(time)) = (bytes.try_get_i64(), bytes.try_get_i64()) {
            runs.push((Offset(end), Timestamp(time)));
        }
        Self(runs)
    }
}

impl Log {
    /// The arrival times that go with these batches when they are copied to another replica.
    pub(crate) async fn arrivals(&self, offsets: Range<Offset>) -> Result<Arrivals, LogError> {
        self.on_disk(move |log| log.stored_arrivals(offsets)).await
    }

    pub(in crate::storage) fn stored_arrivals(
        &self,
        offsets: Range<Offset>,
    ) -> io::Result<Arrivals> {
        let mut arrivals = Arrivals::default();
        let end = offsets.end;
        self.scan(offsets, |entry| {
            let entry_end = entry.header.last_offset().next();
            arrivals.push(entry_end, entry.appended_at);
            // Stop at the last entry. Looking for one more would read the next block, and a read
            // often ends where it does because that block is corrupt.
            entry_end < end
        })?;
        Ok(arrivals)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Age {
    Old,
    Young,
    /// The arrival lies in the future, so the clock was wrong when the batch came. The batch is at
    /// least as old as the next one, and must not keep retention from deleting that one.
    Unknown,
}

impl<B> Entry<B> {
    /// Whether the batch is from before `cutoff`.
    pub(crate) fn age(&self, cutoff: Timestamp, now: Time) -> Age {
        let is_from_the_future =
            |now| self.appended_at > now && !clock::agree(self.appended_at, now);
        if now.trusted.is_some_and(is_from_the_future) {
            Age::Unknown
        } else if self.header.max_timestamp().max(self.appended_at) < cutoff {
            Age::Old
        } else {
            Age::Young
        }
    }
}
