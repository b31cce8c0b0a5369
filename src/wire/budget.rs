//! The memory that requests and replies may hold. When it is spent, connections wait.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore};

/// One budget in four pools, so that no kind of traffic can starve another.
#[derive(Clone)]
pub(crate) struct Budget {
    /// Produce requests, and any other large ones.
    pub(crate) bulk: Pool,
    /// Heartbeats, fetch requests and the like.
    pub(crate) small: Pool,
    /// The records in fetch replies.
    pub(crate) replies: Pool,
    /// The same for followers, whose fetches acknowledgements wait for.
    pub(crate) replication: Pool,
}

impl Budget {
    pub(crate) fn new(bytes: usize) -> Self {
        Self {
            bulk: Pool::new(bytes / 8 * 3),
            small: Pool::new(bytes / 8),
            replies: Pool::new(bytes / 2),
            replication: Pool::new(bytes / 2),
        }
    }

    /// The same budget, except that small frames wait for no other connection. One that reads a
    /// frame at a time holds no more than that one.
    pub(crate) fn with_own_small_pool(&self) -> Self {
        Self { small: Pool::new(0), ..self.clone() }
    }
}

#[derive(Clone)]
pub(crate) struct Pool {
    capacity: usize,
    free: Arc<Semaphore>,
    /// Leases grow as bytes arrive, so half-read frames could hold the whole pool and wait for
    /// each other. One lease at a time may therefore go past the capacity.
    overdraft: Arc<Mutex<()>>,
}

impl Pool {
    fn new(capacity: usize) -> Self {
        Self { capacity, free: Arc::new(Semaphore::new(capacity)), overdraft: Arc::default() }
    }

    /// Takes up to `bytes` without waiting, and at most a sixteenth of what is free. Slow holders
    /// thus make later shares smaller, long before they make anyone wait.
    pub(crate) fn take_share(&self, bytes: usize) -> Lease {
        let share = bytes.min(self.free.available_permits() / 16);
        let permit = self.free.clone().try_acquire_many_owned(share as u32).ok();
        Lease { bytes: permit.as_ref().map_or(0, |_| share), permit, overdraft: None }
    }

    /// Adds `bytes` to a lease of this pool, waiting for room.
    pub(crate) async fn grow(&self, lease: &mut Lease, bytes: usize) {
        lease.bytes += bytes;
        if bytes == 0 || lease.overdraft.is_some() {
            return;
        }
        let fits = u32::try_from(bytes).ok().filter(|_| bytes <= self.capacity);
        tokio::select! {
            biased;
            Ok(more) = self.free.clone().acquire_many_owned(fits.unwrap_or(0)), if fits.is_some() => {
                match &mut lease.permit {
                    Some(permit) => permit.merge(more),
                    None => lease.permit = Some(more),
                }
            }
            turn = self.overdraft.clone().lock_owned() => lease.overdraft = Some(turn),
        }
    }
}

/// A share of a pool, given back on drop.
#[derive(Debug, Default)]
pub(crate) struct Lease {
    bytes: usize,
    permit: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedMutexGuard<()>>,
}

impl Lease {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Gives back whatever exceeds `bytes`.
    pub(crate) fn shrink_to(&mut self, bytes: usize) {
        self.bytes = self.bytes.min(bytes);
        if let Some(permit) = &mut self.permit {
            drop(permit.split(permit.num_permits().saturating_sub(bytes)));
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn take(pool: &Pool, bytes: usize) -> Option<Lease> {
        let mut lease = Lease::default();
        pool.grow(&mut lease, bytes).now_or_never().map(|()| lease)
    }

    #[test]
    fn shares_shrink_as_the_pool_empties() {
        let pool = Pool::new(1280);
        let leases = [1000, 1000, 5].map(|bytes| pool.take_share(bytes));
        assert_eq!(leases.each_ref().map(Lease::bytes), [80, 75, 5]);
    }

    #[tokio::test]
    async fn a_spent_pool_lets_one_lease_finish_and_holds_the_rest() {
        let pool = Pool::new(100);
        let mut first = take(&pool, 100).unwrap();
        let mut second = take(&pool, 50).unwrap();
        assert!(take(&pool, 1).is_none());
        assert!(pool.grow(&mut second, 1000).now_or_never().is_some());

        first.shrink_to(90);
        assert!(take(&pool, 11).is_none());
        assert!(take(&pool, 10).is_some());
    }
}
