//! What a log should hold, in the plainest form.

use std::ops::Range;

use super::*;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Row {
    pub(super) offset: i64,
    pub(super) time: i64,
    pub(super) key: Vec<u8>,
    pub(super) value: Option<Vec<u8>>,
}

/// One batch of a transaction.
#[derive(Clone)]
struct Write {
    producer: ProducerId,
    offsets: Range<i64>,
    marker: Option<(i64, TransactionResult)>,
}

#[derive(Default)]
pub(super) struct Model {
    /// Each truncation begins a new leader epoch, as it does in a broker.
    pub(super) epoch: LeaderEpoch,
    /// Without the markers.
    pub(super) rows: Vec<Row>,
    /// Where each batch that was appended ends.
    pub(super) ends: Vec<i64>,
    pub(super) committed: i64,
    pub(super) marks: CleanupOffsets,
    writes: Vec<Write>,
}

impl Model {
    pub(super) fn end(&self) -> i64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The end of a batch, or the offset `from` itself.
    pub(super) fn boundary(&self, from: i64, to: i64, random: &mut StdRng) -> i64 {
        let ends = self.ends.iter().copied().filter(|end| (from..=to).contains(end));
        let ends: Vec<_> = ends.chain([from]).collect();
        ends[random.random_range(0..ends.len())]
    }

    pub(super) fn write_in_transaction(&mut self, producer: ProducerId, offsets: Range<i64>) {
        self.writes.push(Write { producer, offsets, marker: None });
    }

    pub(super) fn end_transaction(&mut self, producer: ProducerId, result: TransactionResult) {
        let offset = self.end();
        for write in self.writes.iter_mut().filter(|write| write.producer == producer) {
            write.marker.get_or_insert((offset, result));
        }
        self.ends.push(offset + 1);
    }

    pub(super) fn last_stable_offset(&self) -> i64 {
        let is_open = |it: &&Write| it.marker.is_none_or(|(offset, _)| offset >= self.committed);
        let firsts = self.writes.iter().filter(is_open).map(|write| write.offsets.start);
        firsts.fold(self.committed, i64::min).max(self.marks.log_start_offset.0)
    }

    pub(super) fn is_aborted(&self, row: &Row) -> bool {
        let write = self.writes.iter().find(|write| write.offsets.contains(&row.offset));
        write.is_some_and(|write| matches!(write.marker, Some((_, TransactionResult::Abort))))
    }

    /// For a remote tier: adds what `log` has at `offsets`.
    pub(super) fn take_over(&mut self, log: &Self, offsets: Range<i64>) {
        self.rows.extend(log.rows.iter().filter(|row| offsets.contains(&row.offset)).cloned());
        self.writes.clone_from(&log.writes);
    }

    /// A round of compaction that ends inside an aborted batch drops all of it.
    pub(super) fn drop_aborted_batch_around(&mut self, offset: i64) {
        let is_around = |it: &&Write| it.offsets.start < offset && offset < it.offsets.end;
        if let Some(Write { offsets, marker: Some((_, TransactionResult::Abort)), .. }) =
            self.writes.iter().find(is_around)
        {
            self.rows.retain(|row| !offsets.contains(&row.offset));
        }
    }

    pub(super) fn truncate(&mut self, cut: i64) {
        self.rows.retain(|row| row.offset < cut);
        self.ends.retain(|&end| end <= cut);
        self.writes.retain(|write| write.offsets.end <= cut);
        for write in &mut self.writes {
            write.marker.take_if(|&mut (offset, _)| offset >= cut);
        }
    }

    pub(super) fn bring_to(&mut self, marks: CleanupOffsets) {
        self.marks = self.marks.join(marks);
        let (
            CleanupOffsets { log_start_offset: start, first_dirty_offset, tombstone_horizon },
            mut rows,
        ) = (self.marks, self.rows.clone());
        rows.retain(|row| {
            row.offset >= start.0 && (row.offset >= first_dirty_offset.0 || !self.is_aborted(row))
        });
        self.rows = rows.clone();
        self.rows.retain(|row| {
            let is_successor = |it: &Row| {
                it.key == row.key && (row.offset + 1..first_dirty_offset.0).contains(&it.offset)
            };
            !rows.iter().any(is_successor)
                && (row.value.is_some() || row.offset >= tombstone_horizon.0)
        });
    }
}
