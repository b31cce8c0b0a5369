//! The time by which records, offsets and producers age.
//!
//! A machine's wall clock can be wrong by years, and what retention deletes never comes back. So a
//! node checks its wall clock against a *reference*: the time that most nodes agree on, carried
//! forward on the monotonic clock. A lone node's reference is what its own wall clock said before.
//!
//! Invariant: while the wall clock is not within [`TOLERANCE`] of the reference, nothing expires.

use std::time::Duration;

use parking_lot::RwLock;
use tokio::time::Instant;

use crate::base::env::Env;
use crate::base::types::Timestamp;

/// Clocks that differ by more than this disagree.
pub(crate) const TOLERANCE: Duration = Duration::from_secs(5 * 60);
/// A jump that all nodes make together is believed once it has lasted this long. That is how a
/// laptop gets over its sleep, and a cluster over a corrected time server.
const JUMP_HOLDS_AFTER: Duration = Duration::from_secs(10 * 60);

pub(crate) struct Clock {
    env: Env,
    state: RwLock<State>,
}

#[derive(Clone, Copy, Default)]
struct State {
    /// `None` until the nodes have first agreed.
    reference: Option<Anchor>,
    /// The time that the nodes now agree on, if it is far from the reference.
    jump: Option<Anchor>,
    /// The latest of the nodes' clocks, while no time has a majority.
    dispute: Option<Anchor>,
}

/// What a wall clock showed at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Anchor {
    pub(crate) at: Instant,
    pub(crate) time: Timestamp,
}

/// The outcome of comparing the nodes' clocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Consensus {
    Agreed(Timestamp),
    /// No time has a majority. This is the latest that any clock shows.
    Disputed(Timestamp),
}

/// One look at the clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Time {
    /// For noting when something happened. In doubt it errs on the late side, which makes nothing
    /// expire early.
    pub(crate) stamp: Timestamp,
    /// For deciding what has expired. `None` while the wall clock cannot be trusted.
    pub(crate) trusted: Option<Timestamp>,
}

impl Time {
    /// What happened before the result is older than `age`. While the wall clock cannot be trusted,
    /// nothing is.
    pub(crate) fn cutoff(self, age: Duration) -> Timestamp {
        self.trusted.map_or(Timestamp(i64::MIN), |now| now.minus(age))
    }
}

impl Anchor {
    /// What that clock would show at `now`, had it not been set since.
    pub(crate) fn time_at(self, now: Instant) -> Timestamp {
        let elapsed_ms = now.saturating_duration_since(self.at).as_millis() as i64;
        Timestamp(self.time.0.saturating_add(elapsed_ms))
    }
}

pub(crate) fn agree(one: Timestamp, other: Timestamp) -> bool {
    u128::from(one.0.abs_diff(other.0)) <= TOLERANCE.as_millis()
}

impl Clock {
    /// It is not trusted until it has been given a [`Consensus`].
    pub(crate) fn new(env: Env) -> Self {
        Self { env, state: RwLock::default() }
    }

    pub(crate) fn read(&self) -> Time {
        let wall_clock = self.env.wall_clock();
        let state = *self.state.read();
        let now = Instant::now();
        let Some(reference) = state.reference else {
            let latest = state.dispute.map_or(wall_clock, |latest| latest.time_at(now));
            return Time { stamp: wall_clock.max(latest), trusted: None };
        };
        let reference = reference.time_at(now);
        if agree(wall_clock, reference) && state.dispute.is_none() && state.jump.is_none() {
            return Time { stamp: wall_clock, trusted: Some(wall_clock.min(reference)) };
        }
        let rival = if state.dispute.is_some() {
            wall_clock
        } else {
            state.jump.map_or(reference, |jump| jump.time_at(now))
        };
        Time { stamp: reference.max(rival), trusted: None }
    }

    /// Whether the wall clock has been found to be wrong, or may be.
    pub(crate) fn is_doubted(&self) -> bool {
        let state = *self.state.read();
        state.dispute.is_some() || (state.reference.is_some() && self.read().trusted.is_none())
    }

    /// How many milliseconds the wall clock is ahead of the reference.
    pub(crate) fn skew_ms(&self) -> Option<i64> {
        let reference = self.state.read().reference?.time_at(Instant::now());
        Some(self.env.wall_clock().0.saturating_sub(reference.0))
    }

    pub(crate) fn note(&self, consensus: Consensus) {
        let mut state = self.state.write();
        let (Consensus::Agreed(time) | Consensus::Disputed(time)) = consensus;
        let heard = Anchor { at: Instant::now(), time };
        if let Consensus::Disputed(_) = consensus {
            state.dispute = Some(heard);
            return;
        }
        state.dispute = None;
        let continues = |anchor: &Anchor| agree(anchor.time_at(heard.at), time);
        let jump = state.jump.filter(continues).unwrap_or(heard);
        if state.reference.as_ref().is_none_or(continues) || heard.at - jump.at >= JUMP_HOLDS_AFTER
        {
            state.reference = Some(heard);
            state.jump = None;
        } else {
            state.jump = Some(jump);
        }
    }

    /// A clock that is trusted from the start.
    #[cfg(test)]
    pub(crate) fn trusted(env: Env) -> std::sync::Arc<Self> {
        let clock = Self::new(env);
        clock.note(Consensus::Agreed(clock.env.wall_clock()));
        clock.into()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tokio::time::advance;

    use super::*;
    use crate::base::env::Environment;
    use crate::base::env::fake::{Dice, Host, Network, Process, START};

    const YEAR_MS: i64 = 365 * 86_400_000;

    fn machine() -> (Arc<Process>, Arc<Clock>) {
        let process = Process::start(&Network::new(Dice::new(0)), Host(1));
        (process.clone(), Clock::trusted(process))
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_that_jumps_alone_expires_nothing_and_stamps_the_agreed_time() {
        for error_ms in [YEAR_MS, -YEAR_MS] {
            let (process, clock) = machine();
            process.set_clock_error(error_ms);
            assert_eq!((clock.read().stamp, clock.read().trusted), (START, None));
            assert_eq!((clock.is_doubted(), clock.skew_ms()), (true, Some(error_ms)));
            process.set_clock_error(0);
            assert_eq!((clock.read().trusted, clock.is_doubted()), (Some(START), false));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_small_error_makes_nothing_expire_early() {
        let (process, clock) = machine();
        process.set_clock_error(60_000);
        assert_eq!(clock.read().trusted, Some(START));
    }

    #[tokio::test(start_paused = true)]
    async fn a_jump_of_all_nodes_is_believed_once_it_has_lasted() {
        let (process, clock) = machine();
        process.set_clock_error(YEAR_MS);
        for minute in 0..=10 {
            clock.note(Consensus::Agreed(process.wall_clock()));
            assert_eq!(clock.read().stamp, process.wall_clock());
            assert_eq!(clock.read().trusted.is_some(), minute == 10);
            advance(Duration::from_secs(60)).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_clock_that_was_wrong_from_the_start_is_not_trusted_against_the_others() {
        let (_, clock) = machine();
        clock.note(Consensus::Agreed(Timestamp(START.0 - YEAR_MS)));
        assert_eq!((clock.read().trusted, clock.is_doubted()), (None, true));
    }

    #[tokio::test(start_paused = true)]
    async fn a_clock_that_starts_behind_does_not_backdate() {
        let (process, _) = machine();
        process.set_clock_error(-YEAR_MS);
        let clock = Clock::new(process);
        clock.note(Consensus::Disputed(START));
        assert_eq!(clock.read().stamp, START);
    }

    #[tokio::test(start_paused = true)]
    async fn nothing_expires_before_the_nodes_agree_or_while_they_do_not() {
        let (process, clock) = machine();
        assert_eq!(Clock::new(process).read().cutoff(Duration::ZERO), Timestamp(i64::MIN));
        clock.note(Consensus::Disputed(START));
        assert_eq!((clock.read().trusted, clock.is_doubted()), (None, true));
        clock.note(Consensus::Agreed(START));
        assert_eq!(clock.read().trusted, Some(START));
    }
}
