//! Watches background tasks. Tokio would confine a panic to its task and carry on without it.

use std::panic::AssertUnwindSafe;

use anyhow::anyhow;
use futures_util::FutureExt;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// The tasks that a node cannot do without: if one fails, the node stops.
#[derive(Clone, Default)]
pub(crate) struct Tasks {
    tracker: TaskTracker,
    stop: CancellationToken,
    failure: watch::Sender<Option<String>>,
}

impl Tasks {
    pub(crate) fn spawn(
        &self,
        name: &'static str,
        task: impl Future<Output = anyhow::Result<()>> + Send + 'static,
    ) {
        // Each poll locks the cancellation token, so every task gets a token of its own.
        let (stop, failure) = (self.stop.child_token(), self.failure.clone());
        self.tracker.spawn(super::owned(async move {
            let cause = match stop.run_until_cancelled(AssertUnwindSafe(task).catch_unwind()).await
            {
                None | Some(Ok(Ok(()))) => return,
                Some(Ok(Err(error))) => format!("{name} failed: {error:#}"),
                Some(Err(_)) => format!("{name} panicked; this is a bug in klamm"),
            };
            // The first failure is the cause. Later ones follow from it.
            failure.send_modify(|first| {
                first.get_or_insert(cause);
            });
        }));
    }

    /// Waits for the first failure.
    pub(crate) async fn failure(&self) -> anyhow::Error {
        let mut failure = self.failure.subscribe();
        let cause = failure.wait_for(Option::is_some).await.ok().and_then(|cause| cause.clone());
        anyhow!(cause.unwrap_or_default())
    }

    /// Cancels every task and waits until each is gone.
    pub(crate) async fn stop(&self) {
        self.stop.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_is_reported_with_the_name_of_its_task() {
        let tasks = Tasks::default();
        tasks.spawn("sleeper", std::future::pending());
        tasks.spawn("sweeper", async { panic!("on purpose") });
        assert!(tasks.failure().await.to_string().starts_with("sweeper panicked"));
        tasks.stop().await;
    }
}
