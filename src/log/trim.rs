//! Retention: finds where a log should start, moves its start there, and deletes what lies before.

use std::io;

use super::format::Keys;
use super::{Log, LogError};
use crate::config::Retention;
use crate::store::{Family, WriteBatch};
use crate::types::{Offset, Timestamp};

const ENTRIES_PER_STEP: usize = 100_000;

impl Log {
    /// The first offset that must be kept. A batch goes once it and all before it are too old, or
    /// if the log is large enough without it.
    pub(crate) async fn first_retained(&self, retention: Retention) -> Result<Offset, LogError> {
        let now = self.dir.env.wall_clock();
        let oldest = retention.age.map_or(Timestamp(i64::MIN), |age| now.minus(age));
        self.on_disk(move |log| {
            // The size must be that of the entries which the scan sees. Once it has begun, it sees
            // no later change.
            let mut no_step = Some(log.dir.editing.lock());
            let (front, stored) = (log.replica.front(), log.stored());
            let (mut size, mut start) = (stored.size(), front.dropped);
            log.scan(front.dropped..stored.committed, |entry| {
                no_step = None;
                size = size.saturating_sub(entry.header.size() as u64);
                let goes = entry.header.last_offset() < front.marks.start
                    || entry.time() < oldest
                    || retention.bytes.is_some_and(|limit| size >= limit);
                if goes {
                    start = entry.header.last_offset().next();
                }
                goes
            })?;
            Ok(start.max(front.marks.start))
        })
        .await
    }

    /// Returns whether entries are left to delete.
    pub(super) async fn trim(self) -> Result<bool, LogError> {
        self.edit(Self::trim_step).await
    }

    fn trim_step(&self) -> io::Result<bool> {
        let (goal, mut front, id) =
            (*self.replica.goal.lock(), self.replica.front(), self.replica.id);
        if goal.marks.start > front.marks.start {
            // The start moves in a step of its own, so whoever finds entries gone finds it moved.
            front.marks.start = goal.marks.start;
            front.graves.retain(|&(end, _)| end > goal.marks.start);
            self.checkpoint_through(goal.marks.start)?;
            self.finish_step(WriteBatch::default(), front.clone())?;
        }
        let (earlier, start) = (front.clone(), front.marks.start);
        let (mut count, mut store_bytes) = (0, 0);
        self.scan(earlier.dropped..start, |entry| {
            let (size, end) = (entry.header.size() as u64, entry.header.last_offset().next());
            front.dropped = end;
            front.dropped_time = front.dropped_time.max(Some(entry.header.max_timestamp()));
            front.removed_bytes += size as i64;
            front.settled_bytes += if end > front.marks.cleaned { size } else { 0 };
            (count, store_bytes) = (count + 1, store_bytes + entry.store_bytes());
            count < ENTRIES_PER_STEP
        })?;
        if count == 0 {
            return Ok(false);
        }

        // Each range begins where the last one ended, since overlapping ones cost RocksDB dearly.
        let mut write = WriteBatch::default();
        let entries = Keys(id.entry_key(earlier.dropped), id.entry_key(front.dropped));
        write.delete_range(Family::Log, entries.range());
        if self.has_abort_from(earlier.dropped) {
            write.delete_range(Family::Txn, entries.range());
        }
        let [from, to] = [earlier.dropped_time, front.dropped_time]
            .map(|time| time.map_or(id.keys().0, |time| id.time_key(time)));
        write.delete_range(Family::Time, Keys(from, to).range());
        let removed_bytes = front.removed_bytes.abs_diff(earlier.removed_bytes);
        front.edits += 1;
        self.finish_step(write, front)?;
        self.replica.head.lock().summary.forget_epochs_before(start);
        self.dir.note_garbage(removed_bytes, store_bytes, goal.rules.reclaim_within);
        Ok(count == ENTRIES_PER_STEP)
    }
}
