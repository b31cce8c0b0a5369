//! Takes records in from the log, and locks them for a member.

use std::ops::Range;
use std::sync::Arc;

use super::{
    Census, Deliveries, Entry, MAX_UNFINISHED, Now, Schedule, Span, State, length, offsets_from,
};
use crate::base::types::Offset;

/// What one ShareFetch still wants.
#[derive(Clone)]
pub(crate) struct Appetite {
    pub(crate) member: Arc<str>,
    pub(crate) records: usize,
    /// Whether `records` is a hard limit (KIP-1206). Otherwise a batch is not split to meet it.
    pub(crate) is_strict: bool,
}

/// Adjacent records that a member was given.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Acquired {
    pub(crate) offsets: Range<Offset>,
    pub(crate) delivery_count: i16,
}

impl Deliveries {
    /// The first record to hand out, if the log has any up to `visible_end`.
    pub(in crate::share) fn next_offset(
        &self,
        census: &Census,
        visible_end: Offset,
    ) -> Option<Offset> {
        let undelivered = (self.room(census) > 0).then_some(self.end);
        census.first_available.or(undelivered).filter(|&offset| offset < visible_end)
    }

    /// The offsets to read from `from` on, for up to `records` more. It leaves out what the limit on
    /// locks or other members' locks would make useless.
    pub(in crate::share) fn offsets_to_read(&self, from: Offset, records: usize) -> Range<Offset> {
        let mut end = from;
        for (span, part) in self.spans.overlapping(offsets_from(from, records)) {
            if span.state == State::Available {
                end = part.end;
            }
        }
        if end >= self.end {
            end = offsets_from(end, self.room(&self.census())).end;
        }
        from..end.min(offsets_from(from, records).end)
    }

    /// Batches that end after this offset must come to [`Self::take_in`] with their scheduled
    /// records.
    pub(in crate::share) fn needs_entries_after(&self) -> Option<Offset> {
        (self.settings.is_scheduled || self.schedule.is_some()).then_some(self.end)
    }

    /// Finishes offsets that hold nothing for a consumer: markers, aborted records, and the gaps that
    /// compaction leaves. Returns false if records before them have not been taken in yet.
    pub(in crate::share) fn skip(&mut self, offsets: Range<Offset>) -> bool {
        if offsets.start > self.end {
            return false;
        }
        let is_waiting =
            |span: &Span| matches!(span.state, State::Available | State::Delayed { .. });
        let has_dropped = !self.spans.take(offsets.clone(), is_waiting).is_empty();
        self.version += u64::from(has_dropped || offsets.end > self.end);
        self.end = self.end.max(offsets.end);
        true
    }

    /// Makes the new records of a batch available, or has them wait if they are among the scheduled
    /// `entries`. Like Kafka, this takes a whole batch even if that exceeds the limit on locks.
    pub(in crate::share) fn take_in(&mut self, batch: Range<Offset>, entries: &[Entry], now: Now) {
        if !batch.contains(&self.end) {
            return;
        }
        let census = self.census();
        if self.room(&census) == 0 {
            return;
        }
        let most = offsets_from(self.end, MAX_UNFINISHED - census.unfinished());
        let new = self.end..batch.end.min(most.end);
        let mut next = new.start;
        for &entry @ (time, offset) in entries.iter().filter(|(_, offset)| new.contains(offset)) {
            if time > now.wall_clock && self.settings.is_scheduled {
                self.schedule.get_or_insert_with(|| Schedule::new(now.wall_clock));
            }
            if self.schedule.as_mut().is_some_and(|schedule| schedule.insert(entry)) {
                self.spans.insert(Span::undelivered(next..offset));
                self.version += 1;
                next = offset.next();
            }
        }
        self.spans.insert(Span::undelivered(next..new.end));
        self.end = new.end;
        self.let_due_records_go(now);
    }

    /// Locks available records of one batch, and adds them to what the fetch has `acquired` from
    /// this partition. Returns whether there were any.
    pub(in crate::share) fn acquire(
        &mut self,
        batch: Range<Offset>,
        appetite: &mut Appetite,
        acquired: &mut Vec<Acquired>,
        now: Now,
    ) -> bool {
        // The fetch's records go out in order, though earlier ones may have come back meanwhile.
        let from = acquired.last().map_or(batch.start, |last| last.offsets.end.max(batch.start));
        let available = self.spans.overlapping(from..batch.end);
        let available = available.filter(|(span, _)| span.state == State::Available);
        let available =
            Vec::from_iter(available.map(|(span, part)| (self.max_together(span), part)));
        let until = now.instant + self.settings.lock_duration;
        let mut has_acquired = false;
        for (max_together, part) in available {
            if appetite.records == 0 && (appetite.is_strict || !has_acquired) {
                break;
            }
            if max_together.is_some() && !acquired.is_empty() {
                appetite.records = 0;
                break;
            }
            let wanted = if appetite.is_strict { appetite.records } else { usize::MAX };
            let count = length(&part).min(wanted).min(max_together.unwrap_or(usize::MAX));
            for span in self.spans.take(offsets_from(part.start, count), |_| true) {
                let delivery_count = span.delivery_count.saturating_add(1);
                let cohort = if delivery_count == 1 { count } else { span.cohort };
                match acquired.last_mut() {
                    Some(last)
                        if last.offsets.end == span.offsets.start
                            && last.delivery_count == delivery_count =>
                    {
                        last.offsets.end = span.offsets.end;
                    }
                    _ => acquired.push(Acquired { offsets: span.offsets.clone(), delivery_count }),
                }
                let state = State::Acquired { member: appetite.member.clone(), until };
                self.spans.insert(Span { state, delivery_count, cohort, ..span });
            }
            self.version += 1;
            has_acquired = true;
            appetite.records = appetite.records.saturating_sub(count);
            if max_together.is_some() {
                appetite.records = 0;
                break;
            }
        }
        has_acquired
    }

    /// One bad record can make its whole batch fail again and again. So as in Kafka, records that
    /// have used half their deliveries go out in ever smaller numbers, and alone in their last.
    fn max_together(&self, span: &Span) -> Option<usize> {
        let limit = self.settings.delivery_limit;
        let halvings = u32::try_from(span.delivery_count - ((limit + 1) / 2).max(2)).ok()? + 1;
        let is_last = span.delivery_count >= limit - 1;
        Some(if is_last { 1 } else { span.cohort.checked_shr(halvings).unwrap_or(0).max(1) })
    }

    /// Takes back locks that the member will not hear of. They do not count as deliveries.
    pub(in crate::share) fn unacquire(&mut self, member: &str, acquired: &[Acquired]) {
        for Acquired { offsets, delivery_count } in acquired {
            let is_same =
                |span: &Span| span.is_held_by(member) && span.delivery_count == *delivery_count;
            for span in self.spans.take(offsets.clone(), is_same) {
                let delivery_count = delivery_count - 1;
                self.spans.insert(Span { state: State::Available, delivery_count, ..span });
            }
        }
    }
}
