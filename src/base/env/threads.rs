//! A pool of threads for jobs that block, apart from the one that serves the disks.

use tokio::runtime::{Builder, Runtime};

/// Threads start when jobs need them and end when idle. Further jobs wait in order.
pub(super) struct Threads(Option<Runtime>);

impl Threads {
    pub(super) fn new(name: &str, most: usize) -> Self {
        // Only the runtime's pool for blocking jobs is used, so nobody has to drive it.
        let runtime =
            Builder::new_current_thread().max_blocking_threads(most).thread_name(name).build();
        Self(Some(runtime.expect("a runtime without drivers asks the system for nothing")))
    }

    pub(super) fn spawn(&self, job: impl FnOnce() + Send + 'static) {
        if let Some(runtime) = &self.0 {
            runtime.spawn_blocking(job);
        }
    }
}

impl Drop for Threads {
    /// A stop must not wait for a job such as a slow name lookup.
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}
