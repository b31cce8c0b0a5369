//! Measures how fast something happens now, without a timer.

use std::time::Duration;

use tokio::time::Instant;

/// Amounts that arrive closer together than this count as simultaneous, which saves an `exp`.
const RESOLUTION: Duration = Duration::from_millis(50);

/// `N` amounts for each second, as moving averages. Whatever happened `SECONDS` ago counts for about a
/// third of what happens now.
#[derive(Clone, Copy)]
pub(crate) struct Rates<const N: usize, const SECONDS: u32> {
    sums: [f64; N],
    /// When the sums were last faded.
    at: Instant,
}

impl<const N: usize, const SECONDS: u32> Rates<N, SECONDS> {
    pub(crate) fn new(now: Instant) -> Self {
        Self { sums: [0.0; N], at: now }
    }

    pub(crate) fn add(&mut self, amounts: [f64; N], now: Instant) {
        if now.saturating_duration_since(self.at) >= RESOLUTION {
            (self.sums, self.at) = (self.faded(now), now);
        }
        for (sum, amount) in self.sums.iter_mut().zip(amounts) {
            *sum += amount;
        }
    }

    pub(crate) fn per_second(&self, now: Instant) -> [f64; N] {
        self.faded(now).map(|sum| sum / f64::from(SECONDS))
    }

    /// About how long ago the last amount was added.
    pub(crate) fn idle_for(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.at)
    }

    fn faded(&self, now: Instant) -> [f64; N] {
        let factor = (-self.idle_for(now).as_secs_f64() / f64::from(SECONDS)).exp();
        self.sums.map(|sum| sum * factor)
    }
}

#[test]
fn a_steady_rate_is_reached_and_then_fades() {
    let start = Instant::now();
    let mut rates = Rates::<2, 5>::new(start);
    for millis in 0..60_000 {
        rates.add([1.0, 3.0], start + Duration::from_millis(millis));
    }
    let after = |seconds| rates.per_second(start + Duration::from_secs(seconds));
    assert_eq!(after(60).map(|rate| (rate / 100.0).round()), [10.0, 30.0]);
    assert_eq!(after(65).map(|rate| (rate / 100.0).round()), [4.0, 11.0]);
    assert!(after(120)[1] < 0.1);
}
