//! The async runtime that openraft uses: Tokio, or in tests a variant that the simulation controls.

#[cfg(not(test))]
pub(super) type Runtime = openraft::impls::TokioRuntime;
#[cfg(test)]
pub(super) use simulated::Runtime;

#[cfg(test)]
mod simulated {
    use std::time::Duration;

    use futures_util::FutureExt;
    use openraft::AsyncRuntime;
    use openraft::impls::TokioRuntime as Tokio;
    use openraft_rt::deterministic_rng::DeterministicRng;

    use crate::base::env::{self, fake::Process};

    type Seeded = DeterministicRng<Tokio>;

    /// Tokio, except that tasks and random numbers belong to the simulated process, if there is
    /// one.
    #[derive(Debug)]
    pub(crate) struct Runtime(Tokio);

    impl AsyncRuntime for Runtime {
        type JoinError = <Tokio as AsyncRuntime>::JoinError;
        type JoinHandle<T: Send + 'static> = <Tokio as AsyncRuntime>::JoinHandle<T>;
        type Sleep = <Tokio as AsyncRuntime>::Sleep;
        type Instant = <Tokio as AsyncRuntime>::Instant;
        type TimeoutError = <Tokio as AsyncRuntime>::TimeoutError;
        type Timeout<R, T: Future<Output = R> + Send> = <Tokio as AsyncRuntime>::Timeout<R, T>;
        type ThreadLocalRng = <Seeded as AsyncRuntime>::ThreadLocalRng;
        type Mpsc = <Tokio as AsyncRuntime>::Mpsc;
        type Watch = <Tokio as AsyncRuntime>::Watch;
        type Oneshot = <Tokio as AsyncRuntime>::Oneshot;
        type Mutex<T: Send + 'static> = <Tokio as AsyncRuntime>::Mutex<T>;

        fn spawn<T>(task: T) -> Self::JoinHandle<T::Output>
        where
            T: Future<Output: Send + 'static> + Send + 'static,
        {
            Tokio::spawn(env::owned(task))
        }

        fn thread_rng() -> Self::ThreadLocalRng {
            let seed = Process::current().map_or(0, |process| process.dice.roll(..=u64::MAX));
            let drawn = Seeded::scope(seed, async { Seeded::thread_rng() });
            drawn.now_or_never().expect("it does not wait")
        }

        fn sleep(duration: Duration) -> Self::Sleep {
            Tokio::sleep(duration)
        }

        fn sleep_until(deadline: Self::Instant) -> Self::Sleep {
            Tokio::sleep_until(deadline)
        }

        fn timeout<R, F: Future<Output = R> + Send>(
            limit: Duration,
            task: F,
        ) -> Self::Timeout<R, F> {
            Tokio::timeout(limit, task)
        }

        fn timeout_at<R, F: Future<Output = R> + Send>(
            deadline: Self::Instant,
            task: F,
        ) -> Self::Timeout<R, F> {
            Tokio::timeout_at(deadline, task)
        }

        fn is_panic(error: &Self::JoinError) -> bool {
            Tokio::is_panic(error)
        }

        fn new(threads: usize) -> Self {
            Self(Tokio::new(threads))
        }

        fn block_on<F: Future<Output = T>, T>(&mut self, task: F) -> T {
            self.0.block_on(task)
        }
    }
}
