//! Slows appends to the pace at which space is freed, so that disk use stays bounded.
//!
//! While retention or garbage collection is at work, appends may take an allowance of bytes.
//! Further appends wait. Without this, producers that do not wait for syncs could outrun both,
//! since those do. A collection that must copy much takes long, so it lets appends have a part of
//! what it frees.

use super::Writer;
use crate::base::env::Job;
use crate::base::sync::Mutex;

#[derive(Default)]
pub(super) struct Backpressure(Mutex<State>);

#[derive(Default)]
struct State {
    /// How many [`Reclaiming`] exist.
    reclaimers: usize,
    credit_bytes: i64,
    /// Starts the writer again, if it has stopped for lack of credit.
    resume: Option<Job>,
}

/// Work that frees space. Appends are held back for as long as this exists.
pub(crate) struct Reclaiming<'a>(&'a Backpressure);

impl Backpressure {
    pub(super) fn note_appended(&self, bytes: u64) {
        let mut state = self.0.lock();
        state.credit_bytes = state.credit_bytes.saturating_sub_unsigned(bytes);
    }

    /// Returns true if appends must wait. The job that `resume` makes then runs once they may go
    /// on.
    pub(super) fn holds_back(&self, resume: impl FnOnce() -> Job) -> bool {
        let mut state = self.0.lock();
        let must_wait = state.must_wait();
        if must_wait {
            state.resume = Some(resume());
        }
        must_wait
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        let mut state = self.0.lock();
        change(&mut state);
        if !state.must_wait()
            && let Some(resume) = state.resume.take()
        {
            drop(state);
            resume();
        }
    }
}

impl State {
    fn must_wait(&self) -> bool {
        self.reclaimers > 0 && self.credit_bytes <= 0
    }
}

impl Writer {
    pub(crate) fn begin_reclaiming(&self) -> Reclaiming<'_> {
        let allowance = self.garbage.append_allowance_bytes();
        self.backpressure.update(|state| {
            if state.reclaimers == 0 {
                state.credit_bytes = allowance as i64;
            }
            state.reclaimers += 1;
        });
        Reclaiming(&self.backpressure)
    }
}

impl Reclaiming<'_> {
    /// The credit is always less than what was freed. Otherwise each collection could find more to
    /// do than the one before.
    pub(crate) fn note_freed(&self, freed_bytes: u64, copied_bytes: u64) {
        let credit_bytes = (freed_bytes / 4 * 3).min(2 * copied_bytes);
        self.0.update(|state| state.credit_bytes += credit_bytes as i64);
    }
}

impl Drop for Reclaiming<'_> {
    fn drop(&mut self) {
        self.0.update(|state| state.reclaimers -= 1);
    }
}
