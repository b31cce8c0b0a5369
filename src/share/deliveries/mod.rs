//! The state of each record of one share partition, as a state machine without I/O.
//!
//! ```text
//!            (scheduled)      (backoff)  ◄── release, lock timeout ──┐
//!                 │               │                                  │
//!  the log ─► ────┴─► Available ◄─┘                                  │
//!                         └──────── acquire ─────────────────► Acquired ── accept ─► finished
//!                                                                    │                  ▲
//!                                reject, or the delivery limit ──────┴─► Archiving ─────┘
//! ```
//!
//! Records are taken in from the log in order, and `end` is how far that has come. Only the
//! unfinished ones are kept. A record before `end` is finished unless a span or the schedule has it.
//! Kafka instead keeps every record from the first unfinished one on, so that one slow record stops
//! a partition after 2,000 more.

mod acknowledge;
mod acquire;
mod schedule;
mod spans;
mod stored;
#[cfg(test)]
mod tests;

use std::ops::Range;

use tokio::time::Instant;

use crate::base::env::when_testing_without;
use crate::base::types::{Offset, Timestamp};
use crate::config::DeliverySettings;
pub(crate) use acknowledge::{AcknowledgeType, Acknowledgement};
pub(crate) use acquire::{Acquired, Appetite};
use schedule::Schedule;
pub(super) use schedule::{Entry, entries_of};
use spans::{Span, Spans, State};
use spans::{length, offsets_from};

/// The bound on all unfinished records in spans. The group's limit on locks is lower, but does not
/// count records in backoff, and a batch may overshoot it.
const MAX_UNFINISHED: usize = 20_000;
const ALL: Range<Offset> = Offset(0)..Offset::MAX;

/// The monotonic time for locks and backoff, and the wall clock for scheduled records.
#[derive(Clone, Copy)]
pub(super) struct Now {
    pub(super) instant: Instant,
    pub(super) wall_clock: Timestamp,
}

pub(super) struct Deliveries {
    pub(super) settings: DeliverySettings,
    spans: Spans,
    /// Present while a scheduled record waits.
    schedule: Option<Schedule>,
    end: Offset,
    log_start: Offset,
    redeliveries: u64,
    dead_letters: u64,
    /// Rises with each change that must be stored.
    pub(super) version: u64,
}

/// What one pass over the spans finds.
#[derive(Default)]
pub(super) struct Census {
    pub(super) first_available: Option<Offset>,
    pub(super) available: usize,
    pub(super) acquired: usize,
    pub(super) delayed: usize,
    pub(super) archiving: usize,
    /// When the next lock or backoff ends.
    pub(super) next_deadline: Option<Instant>,
}

impl Census {
    fn unfinished(&self) -> usize {
        self.available + self.acquired + self.delayed + self.archiving
    }
}

impl Deliveries {
    pub(super) fn census(&self) -> Census {
        let mut census = Census::default();
        for span in self.spans.iter() {
            let (count, until) = match span.state {
                State::Available => {
                    census.first_available.get_or_insert(span.offsets.start);
                    (&mut census.available, None)
                }
                State::Acquired { until, .. } => (&mut census.acquired, Some(until)),
                State::Delayed { until } => (&mut census.delayed, Some(until)),
                State::Archiving => (&mut census.archiving, None),
            };
            *count += span.len();
            census.next_deadline = census.next_deadline.into_iter().chain(until).min();
        }
        census
    }

    /// How many more records may be taken in.
    fn room(&self, census: &Census) -> usize {
        let by_locks = self.settings.max_locks.saturating_sub(census.unfinished() - census.delayed);
        by_locks.min(MAX_UNFINISHED.saturating_sub(census.unfinished()))
    }

    /// The first offset that is not finished: Kafka's share-partition start offset.
    fn start(&self) -> Offset {
        let first = self.spans.iter().next().map(|span| span.offsets.start);
        let scheduled = self.schedule.as_ref().and_then(Schedule::first_offset);
        first.into_iter().chain(scheduled).fold(self.end, Offset::min)
    }

    fn scheduled_count(&self) -> u64 {
        self.schedule.as_ref().map_or(0, Schedule::count)
    }

    /// When [`Self::expire`] can next let a scheduled record go.
    pub(super) fn next_scheduled(&self, census: &Census) -> Option<Timestamp> {
        let time = self.schedule.as_ref()?.next_time().filter(|_| self.room(census) > 0)?;
        Some(if self.settings.is_scheduled { time } else { Timestamp(0) })
    }

    /// Acts on the locks, backoffs and scheduled times that have ended.
    pub(super) fn expire(&mut self, now: Now) {
        let has_ended = |span: &Span| match span.state {
            State::Acquired { until, .. } | State::Delayed { until } => until <= now.instant,
            State::Available | State::Archiving => false,
        };
        for span in self.spans.take(ALL, has_ended) {
            match span.state {
                State::Delayed { .. } => {
                    self.spans.insert(Span { state: State::Available, ..span })
                }
                _ => self.fail(span, now),
            }
        }
        self.let_due_records_go(now);
    }

    fn let_due_records_go(&mut self, now: Now) {
        let Some(mut schedule) = self.schedule.take() else { return };
        // Switching the setting off lets every record go.
        let mut time =
            if self.settings.is_scheduled { now.wall_clock } else { Timestamp(i64::MAX) };
        when_testing_without!(WaitUntilDue, { time = Timestamp(i64::MAX) });
        for offset in (0..self.room(&self.census())).map_while(|_| schedule.pop_due(time)) {
            self.spans.insert(Span::undelivered(offset..offset.next()));
        }
        self.schedule = schedule.first_offset().map(|_| schedule);
    }

    /// Ends a delivery that was not accepted.
    fn fail(&mut self, span: Span, now: Now) {
        self.version += 1;
        if span.delivery_count >= self.settings.delivery_limit {
            return self.give_up(span);
        }
        self.redeliveries += span.len() as u64;
        let backoff = self.settings.backoff(span.delivery_count);
        let until = now.instant + backoff;
        let state = if backoff.is_zero() { State::Available } else { State::Delayed { until } };
        self.spans.insert(Span { state, ..span });
    }

    fn give_up(&mut self, span: Span) {
        if self.settings.dead_letter_topic.is_some() {
            self.spans.insert(Span { state: State::Archiving, ..span });
        }
    }

    /// Releases all that a member holds, because its session has ended.
    pub(super) fn release_member(&mut self, member: &str, now: Now) {
        for span in self.spans.take(ALL, |span| span.is_held_by(member)) {
            self.fail(span, now);
        }
    }

    /// Forgets the records that retention or DeleteRecords has removed. A record that was given up
    /// still gets its dead letter.
    pub(super) fn truncate(&mut self, log_start: Offset) {
        if log_start <= self.log_start {
            return;
        }
        self.log_start = log_start;
        self.version += u64::from(self.start() < log_start);
        self.spans.take(Offset(0)..log_start, |span| span.state != State::Archiving);
        self.end = self.end.max(log_start);
        if let Some(schedule) = &mut self.schedule {
            schedule.truncate(log_start);
        }
    }

    /// Up to `limit` records that wait for their dead letters, each with its delivery count.
    pub(super) fn dead_records(&self, limit: usize) -> Vec<(Offset, i16)> {
        let spans = self.spans.iter().filter(|span| span.state == State::Archiving);
        let records = spans.flat_map(|Span { offsets, delivery_count, .. }| {
            (offsets.start.0..offsets.end.0).map(|offset| (Offset(offset), *delivery_count))
        });
        records.take(limit).collect()
    }

    /// Finishes a record whose dead letter is written.
    pub(super) fn archive(&mut self, offset: Offset) {
        self.version += 1;
        let archived =
            self.spans.take(offset..offset.next(), |span| span.state == State::Archiving);
        self.dead_letters +=
            u64::from(!archived.is_empty() && self.settings.dead_letter_topic.is_some());
    }

    /// The part of the log in which scheduled records must be looked for again.
    pub(super) fn offsets_to_scan(&mut self) -> Option<Range<Offset>> {
        self.schedule.as_mut()?.offsets_to_scan()
    }

    /// `entries` are all scheduled records at the offsets `read`.
    pub(super) fn note_scanned(&mut self, read: Range<Offset>, entries: &[Entry]) {
        if let Some(schedule) = &mut self.schedule {
            schedule.note_scanned(read, entries);
        }
    }
}
