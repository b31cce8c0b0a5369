//! A token bucket that can go into debt.

use std::time::Duration;

use tokio::time::Instant;

/// The longest throttle that the protocol can state.
const LONGEST_WAIT: Duration = Duration::from_millis(i32::MAX as u64);

/// It counts what was taken, so a new one is full, and its rate may change at any time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bucket {
    taken: f64,
    per_second: f64,
    at: Option<Instant>,
}

impl Bucket {
    pub(crate) const FULL: Self = Self { taken: 0.0, per_second: 0.0, at: None };

    /// Takes `amount`, or gives it back if it is negative. Returns how long it will be until no more
    /// than `capacity` is missing.
    pub(crate) fn take(
        &mut self,
        amount: f64,
        per_second: f64,
        capacity: f64,
        now: Instant,
    ) -> Duration {
        *self = Self {
            taken: (self.missing(now) + amount).max(0.0),
            per_second,
            at: self.at.max(Some(now)),
        };
        let seconds = (self.taken - capacity).max(0.0) / per_second;
        Duration::try_from_secs_f64(seconds).map_or(LONGEST_WAIT, |wait| wait.min(LONGEST_WAIT))
    }

    /// Takes one if that needs no wait.
    pub(crate) fn try_take(&mut self, per_second: f64, capacity: f64) -> bool {
        let now = Instant::now();
        let has_room = self.missing(now) + 1.0 <= capacity;
        self.take(has_room.into(), per_second, capacity, now);
        has_room
    }

    /// Forgives whatever is missing beyond `most`.
    pub(super) fn limit_debt(&mut self, most: f64) {
        self.taken = self.taken.min(most);
    }

    pub(super) fn missing(&self, now: Instant) -> f64 {
        let elapsed = self.at.map_or(Duration::ZERO, |at| now.saturating_duration_since(at));
        (self.taken - elapsed.as_secs_f64() * self.per_second).max(0.0)
    }
}
