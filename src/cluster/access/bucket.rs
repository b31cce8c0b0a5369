//! A token bucket that can go into debt: a caller may take more than is left, and must then wait.

use std::time::Duration;

use tokio::time::Instant;

/// The longest time that `throttle_time_ms` can state.
const MAX_WAIT: Duration = Duration::from_millis(i32::MAX as u64);

/// The bucket counts the tokens that are missing, and not those that are left. So a new one is full
/// whatever its capacity, and rate and capacity may change from one call to the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bucket {
    /// How many tokens were missing at the time `at`.
    taken: f64,
    per_second: f64,
    at: Option<Instant>,
}

impl Bucket {
    pub(crate) const FULL: Self = Self { taken: 0.0, per_second: 0.0, at: None };

    /// Takes `amount`, or gives it back if it is negative. Returns how long it will be until no
    /// more than `capacity` is missing.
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
        Duration::try_from_secs_f64(seconds).map_or(MAX_WAIT, |wait| wait.min(MAX_WAIT))
    }

    /// Takes one token, unless that would mean a debt.
    pub(crate) fn try_take(&mut self, per_second: f64, capacity: f64) -> bool {
        let now = Instant::now();
        let has_room = self.missing(now) + 1.0 <= capacity;
        let amount = if has_room { 1.0 } else { 0.0 };
        self.take(amount, per_second, capacity, now);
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
