//! A queue that brings its own worker: one thread serves it while it has items, and none while it
//! is empty.

use crate::base::sync::Mutex;

pub(crate) struct WorkQueue<T>(Mutex<State<T>>);

struct State<T> {
    waiting: Vec<T>,
    served: bool,
}

impl<T> Default for WorkQueue<T> {
    fn default() -> Self {
        Self(Mutex::new(State { waiting: Vec::new(), served: false }))
    }
}

impl<T> WorkQueue<T> {
    /// Returns true if the queue was idle. The caller must then see to it that it is served.
    #[must_use]
    pub(crate) fn push(&self, items: impl IntoIterator<Item = T>) -> bool {
        let mut state = self.0.lock();
        state.waiting.extend(items);
        !std::mem::replace(&mut state.served, true)
    }

    pub(crate) fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().waiting)
    }

    pub(crate) fn is_served(&self) -> bool {
        self.0.lock().served
    }

    /// Returns true if more has arrived, which the caller must serve. Otherwise the queue is idle.
    #[must_use]
    pub(crate) fn keep_serving(&self) -> bool {
        let mut state = self.0.lock();
        state.served = !state.waiting.is_empty();
        state.served
    }
}
