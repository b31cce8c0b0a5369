//! The locks of the storage engine, which is the one part of the broker that real threads share.
//!
//! They are `parking_lot`'s. In a test build, each also lets the `shuttle` scheduler switch threads
//! when one of its tests takes it, so that those tests can explore the orders in which threads run.

pub(crate) use parking_lot::MutexGuard;
#[cfg(not(test))]
pub(crate) use parking_lot::{Mutex, RwLock};
#[cfg(test)]
pub(crate) use scheduled::{IS_SCHEDULED, Mutex, RwLock, let_others_run};

#[cfg(test)]
mod scheduled {
    use std::cell::Cell;

    use parking_lot::{MutexGuard, RwLockReadGuard, RwLockWriteGuard};

    thread_local! {
        /// Whether this thread runs a `shuttle` test, whose threads are all coroutines on it.
        pub(crate) static IS_SCHEDULED: Cell<bool> = const { Cell::new(false) };
    }

    /// In a `shuttle` test, another thread may run at this point. Otherwise this does nothing.
    pub(crate) fn let_others_run() {
        if IS_SCHEDULED.get() && !std::thread::panicking() {
            shuttle::thread::sleep(std::time::Duration::ZERO);
        }
    }

    /// A coroutine must not block, so it tries again after the others have run.
    fn acquire<G>(try_lock: impl Fn() -> Option<G>, lock: impl FnOnce() -> G) -> G {
        if !IS_SCHEDULED.get() || std::thread::panicking() {
            return lock();
        }
        let_others_run();
        loop {
            match try_lock() {
                Some(guard) => return guard,
                None => shuttle::thread::yield_now(),
            }
        }
    }

    #[derive(Default)]
    pub(crate) struct Mutex<T>(parking_lot::Mutex<T>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(parking_lot::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            acquire(|| self.0.try_lock(), || self.0.lock())
        }
    }

    #[derive(Default)]
    pub(crate) struct RwLock<T>(parking_lot::RwLock<T>);

    impl<T> RwLock<T> {
        pub(crate) fn read(&self) -> RwLockReadGuard<'_, T> {
            acquire(|| self.0.try_read(), || self.0.read())
        }

        pub(crate) fn write(&self) -> RwLockWriteGuard<'_, T> {
            acquire(|| self.0.try_write(), || self.0.write())
        }
    }
}
