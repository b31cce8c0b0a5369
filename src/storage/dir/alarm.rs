//! A timer that any thread can bring forward.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

/// Keeps a far deadline from overflowing the clock.
const LONGEST: Duration = Duration::from_secs(86_400);

#[derive(Default)]
pub(crate) struct Alarm(watch::Sender<Option<Instant>>);

impl Alarm {
    /// Makes the alarm ring after `delay`, unless it is set to ring earlier.
    pub(crate) fn set_within(&self, delay: Duration) {
        let deadline = Instant::now() + delay.min(LONGEST);
        if self.0.borrow().is_none_or(|due| deadline < due) {
            self.0.send_modify(|due| *due = Some(due.map_or(deadline, |due| due.min(deadline))));
        }
    }

    /// Waits until the alarm is due, and switches it off.
    pub(crate) async fn rung(&self) {
        let mut watcher = self.0.subscribe();
        loop {
            let due = *watcher.borrow_and_update();
            tokio::select! {
                biased;
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => break,
                _ = watcher.changed() => {}
            }
        }
        self.0.send_replace(None);
    }
}
