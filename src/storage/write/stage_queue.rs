//! The queue of one stage of the group commit. At most one thread serves it at a time, and none
//! while it is empty.

use parking_lot::Mutex;

pub(super) struct StageQueue<T>(Mutex<State<T>>);

struct State<T> {
    waiting: Vec<T>,
    served: bool,
}

impl<T> Default for StageQueue<T> {
    fn default() -> Self {
        Self(Mutex::new(State { waiting: Vec::new(), served: false }))
    }
}

impl<T> StageQueue<T> {
    /// Returns true if the queue was idle. The caller must then see to it that it is served.
    #[must_use]
    pub(super) fn push(&self, items: impl IntoIterator<Item = T>) -> bool {
        let mut state = self.0.lock();
        state.waiting.extend(items);
        !std::mem::replace(&mut state.served, true)
    }

    pub(super) fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().waiting)
    }

    /// Returns true if more has arrived, which the caller must serve. Otherwise the queue is idle.
    #[must_use]
    pub(super) fn has_more(&self) -> bool {
        let mut state = self.0.lock();
        state.served = !state.waiting.is_empty();
        state.served
    }
}
