//! The timer that finds followers which have fallen behind by more than `replica.lag.time.max.ms`.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::partition::view::Views;

const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// One task checks every partition that this broker leads.
pub(super) async fn run(views: Views, max_lag: Duration) -> anyhow::Result<()> {
    // Lag is only sampled, so it must be checked many times within `max_lag`.
    let interval = (max_lag / 10).min(MAX_CHECK_INTERVAL);
    loop {
        sleep(interval).await;
        let view = views.borrow().clone();
        let now = Instant::now();
        for leadership in view.led_with_followers.values() {
            leadership.maybe_shrink_isr(max_lag, now);
        }
    }
}
