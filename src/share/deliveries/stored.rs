//! Converts deliveries to the progress that the share coordinator stores, and back.

use super::{ALL, Deliveries, MAX_UNFINISHED, Now, Schedule, Span, Spans, State, length};
use crate::base::env::when_testing_without;
use crate::base::types::Offset;
use crate::config::DeliverySettings;
use crate::coordinator::share::{Checkpoint, DeliveryState, Progress, StateBatch};
use crate::protocol::queues::QueueCounts;

impl Deliveries {
    /// `start` stands in for the progress's start offset, which may be missing. `log_end` is lower
    /// than the progress only if the log has lost records, or the offsets were set too high. The
    /// records that take those offsets next must still be delivered.
    pub(in crate::share) fn load(
        progress: &Progress,
        (start, log_end): (Offset, Offset),
        settings: DeliverySettings,
        now: Now,
    ) -> Self {
        let mut loaded = Self {
            settings,
            spans: Spans::default(),
            schedule: None,
            end: start.min(log_end),
            log_start: Offset(0),
            redeliveries: 0,
            dead_letters: 0,
            version: 0,
        };
        let mut unfinished = 0;
        for &StateBatch { ref offsets, state, delivery_count } in &progress.batches {
            let offsets = offsets.start.max(loaded.end)..offsets.end.min(log_end);
            let is_finished =
                matches!(state, DeliveryState::Acknowledged | DeliveryState::Archived);
            unfinished +=
                length(&(loaded.end..if is_finished { offsets.start } else { offsets.end }));
            // No leader stores more than the bound. Whatever else did is delivered again.
            if offsets.is_empty() || unfinished > MAX_UNFINISHED {
                continue;
            }
            loaded.spans.insert(Span::undelivered(loaded.end..offsets.start));
            loaded.end = offsets.end;
            let span =
                Span { delivery_count, cohort: length(&offsets), ..Span::undelivered(offsets) };
            match state {
                // The time of the failure is not stored, so a backoff starts again.
                DeliveryState::Available => loaded.fail(span, now),
                DeliveryState::Archiving => loaded.give_up(span),
                DeliveryState::Acknowledged | DeliveryState::Archived => {}
            }
        }
        let Checkpoint { schedule, counts, .. } = progress.checkpoint.unwrap_or_default();
        // Restoring the failed deliveries has counted them a second time.
        loaded.redeliveries = counts.redeliveries;
        loaded.dead_letters = counts.dead_letters;
        loaded.schedule = schedule.map(|stored| Schedule::load(stored, loaded.end));
        loaded
    }

    /// `sequence` numbers the write that the result is for.
    pub(in crate::share) fn progress(&self, sequence: u64) -> Progress {
        let start = self.start();
        let mut progress = Progress::starting_at(Some(start));
        let finished =
            |offsets| StateBatch { offsets, state: DeliveryState::Acknowledged, delivery_count: 0 };
        let mut next = start;
        for (span, offsets) in self.spans.overlapping(ALL) {
            progress.push(finished(next..offsets.start));
            next = offsets.end;
            let (state, delivery_count) = match span.state {
                State::Archiving => (DeliveryState::Archiving, span.delivery_count),
                // A failover ends every lock, and must not cost a record its last delivery.
                _ => (
                    DeliveryState::Available,
                    span.delivery_count.min(self.settings.delivery_limit - 1),
                ),
            };
            when_testing_without!(StoreLocksAsUnfinished, {
                if matches!(span.state, State::Acquired { .. }) {
                    progress.push(finished(offsets));
                    continue;
                }
            });
            progress.push(StateBatch { offsets, state, delivery_count });
        }
        progress.push(finished(next..self.end));
        let census = self.census();
        let finished_count = (length(&(start..self.end)) - census.unfinished()) as u64;
        let complete_count = finished_count.saturating_sub(self.scheduled_count());
        progress.complete_count = complete_count.try_into().unwrap_or(i32::MAX);
        let schedule = self.schedule.as_ref().and_then(Schedule::stored);
        let counts = QueueCounts {
            in_flight: census.acquired as u64,
            waiting: self.scheduled_count().saturating_add(census.delayed as u64),
            pending_dead_letters: census.archiving as u64,
            redeliveries: self.redeliveries,
            dead_letters: self.dead_letters,
        };
        progress.checkpoint = Some(Checkpoint { sequence, schedule, counts });
        progress
    }
}
