//! The unfinished records of a share partition, as ranges of offsets that are in the same state.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use tokio::time::Instant;

use crate::base::types::Offset;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum State {
    Available,
    Acquired {
        member: Arc<str>,
        until: Instant,
    },
    /// It waits out the backoff after a failed delivery.
    Delayed {
        until: Instant,
    },
    /// It waits for its dead letter to be written.
    Archiving,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Span {
    pub(super) offsets: Range<Offset>,
    pub(super) state: State,
    pub(super) delivery_count: i16,
    /// How many records were delivered together with these at first.
    pub(super) cohort: usize,
}

impl Span {
    pub(super) fn undelivered(offsets: Range<Offset>) -> Self {
        Self { offsets, state: State::Available, delivery_count: 0, cohort: 0 }
    }

    pub(super) fn len(&self) -> usize {
        length(&self.offsets)
    }

    pub(super) fn is_held_by(&self, member_id: &str) -> bool {
        matches!(&self.state, State::Acquired { member, .. } if **member == *member_id)
    }
}

pub(super) fn length(offsets: &Range<Offset>) -> usize {
    offsets.end.0.saturating_sub(offsets.start.0).max(0) as usize
}

/// The `count` offsets from `start` on.
pub(super) fn offsets_from(start: Offset, count: usize) -> Range<Offset> {
    start..Offset(start.0.saturating_add_unsigned(count as u64))
}

/// Spans by their first offset. None is empty, and none overlaps another.
#[derive(Default)]
pub(super) struct Spans(BTreeMap<Offset, Span>);

impl Spans {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Span> {
        self.0.values()
    }

    /// The spans that overlap `offsets`, each with the part that does.
    pub(super) fn overlapping(
        &self,
        offsets: Range<Offset>,
    ) -> impl Iterator<Item = (&Span, Range<Offset>)> {
        let before = self.0.range(..offsets.start).next_back();
        let within = self.0.range(offsets.start..offsets.end.max(offsets.start));
        before.into_iter().chain(within).filter_map(move |(_, span)| {
            let part = span.offsets.start.max(offsets.start)..span.offsets.end.min(offsets.end);
            (!part.is_empty()).then_some((span, part))
        })
    }

    /// Adds records that no span has, and joins them to the span before if that is alike.
    pub(super) fn insert(&mut self, span: Span) {
        if span.offsets.is_empty() {
            return;
        }
        if let Some((_, before)) = self.0.range_mut(..span.offsets.start).next_back()
            && before.offsets.end == span.offsets.start
            && (&before.state, before.delivery_count) == (&span.state, span.delivery_count)
            && before.cohort == span.cohort
        {
            before.offsets.end = span.offsets.end;
            return;
        }
        self.0.insert(span.offsets.start, span);
    }

    /// Removes and returns the records among `offsets` whose span `is_wanted`.
    pub(super) fn take(
        &mut self,
        offsets: Range<Offset>,
        is_wanted: impl Fn(&Span) -> bool,
    ) -> Vec<Span> {
        let wanted = self.overlapping(offsets).filter(|(span, _)| is_wanted(span));
        let wanted = Vec::from_iter(wanted.map(|(span, part)| (span.offsets.start, part)));
        let mut taken = Vec::with_capacity(wanted.len());
        for (first, part) in wanted {
            let Some(span) = self.0.remove(&first) else { continue };
            for rest in [first..part.start, part.end..span.offsets.end] {
                if !rest.is_empty() {
                    self.0.insert(rest.start, Span { offsets: rest, ..span.clone() });
                }
            }
            taken.push(Span { offsets: part, ..span });
        }
        taken
    }
}
