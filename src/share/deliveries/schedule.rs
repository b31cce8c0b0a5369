//! The records that wait for the time in their `klamm.deliver.at` header.
//!
//! The log itself is the store of those records. They fall due in the order of their time and
//! offset, so one *cursor* in that order says which have been let go. That is all that is stored,
//! however many wait.
//!
//! Memory holds only the earliest. Of the *evicted* rest it knows the range of offsets, which is
//! scanned again before memory runs out of records, and also after a load.
//!
//! Invariant: every record in memory comes before every evicted one.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::base::types::{Offset, Timestamp};
use crate::coordinator::share::StoredSchedule;
use crate::protocol::batch::Batch;

const HEADER: &[u8] = b"klamm.deliver.at";
/// About 4 MB for each share partition. Tests use a small number, to reach the scans.
const MAX_IN_MEMORY: usize = if cfg!(test) { 8 } else { 65_536 };

/// A scheduled record, in the order in which such records fall due.
pub(in crate::share) type Entry = (Timestamp, Offset);

pub(super) struct Schedule {
    /// The records up to and including this one wait no more.
    cursor: Entry,
    by_time: BTreeSet<Entry>,
    /// The offsets of `by_time`.
    offsets: BTreeSet<Offset>,
    evicted: Option<Evicted>,
    /// Evicted records that are being read back. Its offsets shrink as the scan goes on.
    scanning: Option<Evicted>,
}

struct Evicted {
    /// None of the records comes before this one.
    earliest: Entry,
    offsets: Range<Offset>,
    count: u64,
}

/// The scheduled records of a batch, by offset. A header that does not parse schedules nothing, so
/// that a mistake cannot hold a record back for ever.
pub(in crate::share) fn entries_of(batch: &Batch) -> Vec<Entry> {
    let mut entries = Vec::new();
    // The batch passed this check when it was produced.
    let _ = batch.for_each_record(|record| {
        let value = record.headers().filter(|&(name, _)| name == HEADER).last().and_then(|it| it.1);
        let time = value.and_then(|text| str::from_utf8(text).ok()?.parse().ok());
        entries.extend(time.map(|time| (Timestamp(time), batch.offset_of(&record))));
        Ok(())
    });
    entries
}

impl Schedule {
    pub(super) fn new(now: Timestamp) -> Self {
        Self {
            cursor: (now, Offset::MAX),
            by_time: BTreeSet::new(),
            offsets: BTreeSet::new(),
            evicted: None,
            scanning: None,
        }
    }

    /// `end` is the offset up to which records had been examined.
    pub(super) fn load(stored: StoredSchedule, end: Offset) -> Self {
        let cursor = (Timestamp(stored.cursor_time), Offset(stored.cursor_offset));
        let offsets = Offset(stored.first_offset.max(0))..end;
        let evicted = Evicted { earliest: cursor, offsets, count: stored.count };
        let evicted = (!evicted.offsets.is_empty()).then_some(evicted);
        Self { cursor, evicted, ..Self::new(cursor.0) }
    }

    pub(super) fn stored(&self) -> Option<StoredSchedule> {
        Some(StoredSchedule {
            cursor_time: self.cursor.0.0,
            cursor_offset: self.cursor.1.0,
            first_offset: self.first_offset()?.0,
            count: self.count(),
        })
    }

    fn on_disk(&self) -> impl Iterator<Item = &Evicted> {
        self.evicted.iter().chain(&self.scanning)
    }

    /// No record before this offset waits. `None` if none waits at all.
    pub(super) fn first_offset(&self) -> Option<Offset> {
        self.on_disk().map(|it| it.offsets.start).chain(self.offsets.first().copied()).min()
    }

    pub(super) fn count(&self) -> u64 {
        self.on_disk().fold(self.by_time.len() as u64, |sum, it| sum.saturating_add(it.count))
    }

    /// Makes a record wait, unless the cursor has passed it. Returns whether it waits.
    pub(super) fn insert(&mut self, entry: Entry) -> bool {
        if entry <= self.cursor {
            return false;
        }
        if self.evicted.as_ref().is_some_and(|evicted| evicted.earliest <= entry) {
            self.evict(entry);
            return true;
        }
        self.by_time.insert(entry);
        self.offsets.insert(entry.1);
        if self.by_time.len() > MAX_IN_MEMORY
            && let Some(latest) = self.by_time.pop_last()
        {
            self.offsets.remove(&latest.1);
            self.evict(latest);
        }
        true
    }

    fn evict(&mut self, entry @ (_, offset): Entry) {
        let new = Evicted { earliest: entry, offsets: offset..offset, count: 0 };
        let Evicted { earliest, offsets, count } = self.evicted.get_or_insert(new);
        *earliest = entry.min(*earliest);
        *offsets = offset.min(offsets.start)..offset.next().max(offsets.end);
        *count = count.saturating_add(1);
    }

    /// When the next record falls due. `None` while a scan may yet find an earlier one.
    pub(super) fn next_time(&self) -> Option<Timestamp> {
        let next = self.by_time.first()?;
        self.scanning.as_ref().is_none_or(|scanning| *next < scanning.earliest).then_some(next.0)
    }

    pub(super) fn pop_due(&mut self, now: Timestamp) -> Option<Offset> {
        self.next_time().filter(|&time| time <= now)?;
        self.cursor = self.by_time.pop_first()?;
        self.offsets.take(&self.cursor.1)
    }

    /// Forgets the records that retention or DeleteRecords has removed.
    pub(super) fn truncate(&mut self, log_start: Offset) {
        if self.offsets.first().is_some_and(|&first| first < log_start) {
            self.offsets = self.offsets.split_off(&log_start);
            self.by_time.retain(|&(_, offset)| offset >= log_start);
        }
        for part in [&mut self.evicted, &mut self.scanning] {
            if let Some(Evicted { offsets, .. }) = part {
                offsets.start = offsets.start.max(log_start);
            }
            part.take_if(|it| it.offsets.is_empty());
        }
    }

    /// The offsets that should be read for [`Self::note_scanned`]. This may begin a scan.
    pub(super) fn offsets_to_scan(&mut self) -> Option<Range<Offset>> {
        if self.scanning.is_none() && self.by_time.len() <= MAX_IN_MEMORY / 2 {
            self.scanning = self.evicted.take();
        }
        self.scanning.as_ref().map(|scanning| scanning.offsets.clone())
    }

    /// `entries` are all scheduled records at the offsets `read`, which [`Self::offsets_to_scan`] began with.
    pub(super) fn note_scanned(&mut self, read: Range<Offset>, entries: &[Entry]) {
        let begins_there = |it: &mut Evicted| read.contains(&it.offsets.start);
        let Some(mut scanning) = self.scanning.take_if(begins_there) else { return };
        for &entry in entries {
            if scanning.offsets.contains(&entry.1)
                && entry >= scanning.earliest
                && self.insert(entry)
            {
                scanning.count = scanning.count.saturating_sub(1);
            }
        }
        scanning.offsets.start = read.end;
        self.scanning = (!scanning.offsets.is_empty()).then_some(scanning);
    }
}
