//! The memory that requests and replies may hold (`network.memory.bytes`).
//!
//! A frame takes a [`Lease`] from a [`Pool`], and dropping the lease gives the memory back. While a
//! pool is exhausted, connections stop reading, so that TCP slows their clients down.

use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use tokio::sync::{Mutex, OwnedMutexGuard, OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::coop::unconstrained;

/// The largest lease that may come from a pool's reserve.
const MAX_RESERVE_LEASE_BYTES: usize = 64 << 10;

/// Four separate pools, so that no kind of traffic can starve another.
#[derive(Clone)]
pub(crate) struct Budget {
    /// Produce requests, and any other large ones.
    pub(crate) bulk: Pool,
    /// Heartbeats, Fetch requests and other small requests. They take their lease only once all
    /// their bytes have arrived.
    pub(crate) small: Pool,
    /// The records in replies to consumers.
    pub(crate) replies: Pool,
    /// The records in replies to followers. `acks=all` waits for those, so consumers must not delay
    /// them.
    pub(crate) replication: Pool,
}

impl Budget {
    pub(crate) fn new(bytes: usize) -> Self {
        Self {
            bulk: Pool::new(bytes / 8 * 3),
            small: Pool::new(bytes / 8),
            replies: Pool::new(bytes / 2),
            // Followers are few, and each has one fetch in flight. The size of a reply therefore
            // limits how much is replicated in a round trip.
            replication: Pool { readers_per_pool: 4, ..Pool::new(bytes / 2) },
        }
    }

    /// The same budget, but with a small pool that no other connection shares. That pool has only
    /// its overdraft, so it holds one frame at a time.
    pub(crate) fn with_own_small_pool(&self) -> Self {
        Self { small: Pool::new(0), ..self.clone() }
    }
}

#[derive(Clone)]
pub(crate) struct Pool {
    capacity: usize,
    /// [`Self::take_available`] divides what is free by this.
    readers_per_pool: usize,
    free: Arc<Semaphore>,
    /// An eighth of the pool, kept for small leases that do not grow, so that they need not queue
    /// behind large ones.
    reserve: Arc<Semaphore>,
    /// Leases grow as bytes arrive, so half-read frames could fill the pool and then wait for each
    /// other for ever. To prevent that, the one lease that holds this lock may exceed the capacity.
    overdraft: Arc<Mutex<()>>,
    waiters: Waiters,
}

/// How many tasks are waiting for room in a pool.
#[derive(Clone, Debug, Default)]
struct Waiters(watch::Sender<usize>);

struct Waiting<'a>(&'a Waiters);

impl Waiters {
    /// Runs `wait`, and counts it as a waiter unless it is ready at once.
    async fn count<T>(&self, wait: impl Future<Output = T>) -> T {
        let mut wait = pin!(wait);
        // Tokio's cooperative scheduling can make even a ready future return `Pending`. That must
        // not count as waiting, because slow peers are cut off sooner while anyone waits.
        if let Some(at_once) = unconstrained(&mut wait).now_or_never() {
            return at_once;
        }
        self.0.send_modify(|count| *count += 1);
        let _waiting = Waiting(self);
        wait.await
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|count| *count -= 1);
    }
}

impl Pool {
    fn new(bytes: usize) -> Self {
        let reserve = bytes / 8;
        Self {
            capacity: bytes - reserve,
            readers_per_pool: 16,
            free: Arc::new(Semaphore::new(bytes - reserve)),
            reserve: Arc::new(Semaphore::new(reserve)),
            overdraft: Arc::default(),
            waiters: Waiters::default(),
        }
    }

    pub(super) fn is_half_spent(&self) -> bool {
        self.free.available_permits() <= self.capacity / 2
    }

    /// Takes up to `bytes` without waiting, and at most a fraction of what is free. As slow
    /// readers fill the pool, later leases thus get smaller long before anyone has to wait.
    pub(crate) fn take_available(&self, bytes: usize) -> Lease {
        let granted = bytes.min(self.free.available_permits() / self.readers_per_pool);
        let permit = self.free.clone().try_acquire_many_owned(granted as u32).ok();
        let bytes = permit.as_ref().map_or(0, |_| granted);
        Lease { bytes, permit, overdraft: None, waiters: Some(self.waiters.clone()) }
    }

    /// Waits for a lease of `bytes`. A small one may come from the reserve, so use this for leases
    /// that seldom grow.
    pub(crate) async fn take(&self, bytes: usize) -> Lease {
        let mut lease = Lease { waiters: Some(self.waiters.clone()), ..Lease::default() };
        let reserve =
            self.reserve.clone().acquire_many_owned(bytes.min(MAX_RESERVE_LEASE_BYTES) as u32);
        let room = async {
            tokio::select! {
                biased;
                () = self.find_room(&mut lease, bytes) => None,
                Ok(permit) = reserve, if bytes <= MAX_RESERVE_LEASE_BYTES => Some(permit),
            }
        };
        let reserved = self.waiters.count(room).await;
        Lease { bytes, permit: reserved.or(lease.permit), ..lease }
    }

    /// Adds `bytes` to a lease of this pool, waiting for room.
    pub(crate) async fn grow(&self, lease: &mut Lease, bytes: usize) {
        if bytes == 0 {
            return;
        }
        // A permit of the reserve cannot be merged with others. Such a lease gives it back, and
        // takes its whole size from the main part of the pool.
        let is_reserved =
            |permit: &mut OwnedSemaphorePermit| !Arc::ptr_eq(permit.semaphore(), &self.free);
        let needed = bytes + lease.permit.take_if(is_reserved).map_or(0, |it| it.num_permits());
        lease.bytes += bytes;
        lease.waiters.get_or_insert_with(|| self.waiters.clone());
        self.waiters.count(self.find_room(lease, needed)).await;
    }

    async fn find_room(&self, lease: &mut Lease, bytes: usize) {
        if bytes == 0 || lease.overdraft.is_some() {
            return;
        }
        // More than the capacity can only come from the overdraft.
        let fits = if bytes <= self.capacity { u32::try_from(bytes).ok() } else { None };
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

/// Memory taken from a pool, which is given back on drop.
#[derive(Debug, Default)]
pub(crate) struct Lease {
    bytes: usize,
    permit: Option<OwnedSemaphorePermit>,
    overdraft: Option<OwnedMutexGuard<()>>,
    waiters: Option<Waiters>,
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

    /// Completes once another task is waiting for room in the pool that this lease is from.
    pub(super) async fn contended(&self) {
        match &self.waiters {
            Some(Waiters(count)) if self.bytes > 0 => {
                let _ = count.subscribe().wait_for(|&count| count > 0).await;
            }
            _ => std::future::pending().await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(pool: &Pool, bytes: usize) -> Option<Lease> {
        let mut lease = Lease::default();
        pool.grow(&mut lease, bytes).now_or_never().map(|()| lease)
    }

    #[test]
    fn leases_shrink_as_the_pool_empties() {
        let pool = Pool::new(1280);
        let leases = [1000, 1000, 5].map(|bytes| pool.take_available(bytes));
        assert_eq!(leases.each_ref().map(Lease::bytes), [70, 65, 5]);
    }

    #[test]
    fn the_default_budget_lets_a_follower_have_a_reply_of_the_default_size() {
        assert_eq!(Budget::new(128 << 20).replication.take_available(10 << 20).bytes(), 10 << 20);
    }

    #[tokio::test]
    async fn a_spent_pool_lets_one_lease_finish_and_holds_the_rest() {
        let pool = Pool::new(114);
        let mut first = take(&pool, 100).unwrap();
        let mut second = take(&pool, 50).unwrap();
        assert!(take(&pool, 1).is_none());
        assert!(pool.grow(&mut second, 1000).now_or_never().is_some());

        first.shrink_to(90);
        assert!(take(&pool, 11).is_none());
        assert!(take(&pool, 10).is_some());
    }

    #[tokio::test]
    async fn a_short_lease_passes_those_that_wait_and_may_grow_later() {
        let pool = Pool::new(800);
        let held = [take(&pool, 700).unwrap(), take(&pool, 700).unwrap()];
        assert!(held[0].contended().now_or_never().is_none());
        let mut long = Box::pin(pool.take(101));
        assert!((&mut long).now_or_never().is_none());
        assert!(held[0].contended().now_or_never().is_some());
        drop(long);

        let mut longer = Box::pin(pool.take(MAX_RESERVE_LEASE_BYTES + 1));
        assert!((&mut longer).now_or_never().is_none());
        let mut short = pool.take(100).now_or_never().unwrap();
        drop((longer, held));
        pool.grow(&mut short, 50).await;
        assert_eq!((pool.free.available_permits(), pool.reserve.available_permits()), (550, 100));
    }
}
