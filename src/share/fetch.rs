//! Serves ShareFetch: locks records in the partitions of a session, and waits if there are none.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, sleep, timeout_at};

use super::deliveries::{Acquired, Appetite, Deliveries, Entry, Now, entries_of};
use super::partition::{Hold, SharePartition, isolation};
use super::{Session, ShareError, SharePartitions};
use crate::base::env::when_testing_without;
use crate::base::types::{Offset, PartitionId, TopicId};
use crate::coordinator::share::ShareKey;
use crate::partition::{PartitionError, RangeRead};
use crate::protocol::wire::{Lease, Pool};
use crate::storage::Chunk;

/// Bounds a fetch's turn at a partition in which it finds only scheduled or aborted records.
const MAX_READS_PER_TURN: u32 = 16;
/// How often a fetch looks again while it has found less than `fetch.min.bytes`.
const MIN_BYTES_RECHECK: Duration = Duration::from_millis(25);

#[derive(Clone, Copy)]
pub(crate) struct ShareFetchLimits {
    pub(crate) min_bytes: usize,
    pub(crate) max_bytes: usize,
    pub(crate) max_records: usize,
    /// Whether `max_records` holds even within a batch (KIP-1206).
    pub(crate) is_strict: bool,
    pub(crate) deadline: Instant,
    /// Decides which partition comes first, so that none starves.
    pub(crate) rotation: usize,
}

/// What a member gets from one partition. The batches may also hold records that are not its own.
#[derive(Default)]
pub(crate) struct Delivered {
    pub(crate) chunk: Chunk,
    pub(crate) acquired: Vec<Acquired>,
}

type Results = BTreeMap<PartitionId, Result<Delivered, ShareError>>;

/// One look at each partition of a session.
struct Pass<'a> {
    session: &'a Session,
    appetite: Appetite,
    bytes: usize,
    max_bytes: usize,
    lease: Lease,
    /// The limit on bytes has kept a batch out.
    is_full: bool,
    /// The size of a first batch for which the lease is too small.
    oversized_bytes: Option<usize>,
    taken: Vec<(Arc<Hold>, Delivered)>,
    /// The partitions that gave nothing, each with whether it was ready.
    empty: Vec<(Arc<Hold>, bool)>,
}

/// Passes a wake-up on to the next waiting fetch, however this one ends.
struct Woken(Arc<Hold>);

impl Drop for Woken {
    fn drop(&mut self) {
        self.0.shared.wake();
    }
}

impl SharePartitions {
    /// Returns the partitions that have records or an error, and the memory of the records.
    pub(crate) async fn fetch(
        self: &Arc<Self>,
        session: &Session,
        authorize: impl Fn(TopicId) -> Result<(), PartitionError>,
        limits: ShareFetchLimits,
        pool: &Pool,
    ) -> (Results, Lease) {
        let mut results = Results::new();
        let mut ids = Vec::new();
        let all = Vec::from_iter(session.partitions.lock().keys().copied());
        for of_topic in all.chunk_by(|one, next| one.topic == next.topic) {
            match authorize(of_topic[0].topic) {
                Ok(()) => ids.extend(of_topic),
                Err(error) => results.extend(of_topic.iter().map(|&id| (id, Err(error.into())))),
            }
        }
        if ids.is_empty() || limits.max_records == 0 || limits.max_bytes == 0 {
            return (results, Lease::default());
        }
        let first = limits.rotation % ids.len();
        ids.rotate_left(first);

        let mut lease_for_large_batch = None;
        let mut woken = None;
        loop {
            let lease = lease_for_large_batch.take();
            let lease = lease.unwrap_or_else(|| pool.take_available(limits.max_bytes));
            let mut pass = Pass::new(session, limits, lease);
            let mut has_new_errors = false;
            for &id in &ids {
                if let Err(error) = self.visit(&mut pass, id).await {
                    has_new_errors = true;
                    results.insert(id, Err(error));
                }
            }
            drop(woken.take());
            if let Some(bytes) = pass.oversized_bytes.filter(|_| pass.taken.is_empty()) {
                // Fetches that hold memory while they wait for more could deadlock.
                drop(pass);
                ids.retain(|id| !results.contains_key(id));
                lease_for_large_batch = Some(pool.take(bytes).await);
                continue;
            }
            let has_enough = pass.bytes >= limits.min_bytes.max(1) || pass.is_sated();
            let is_over = Instant::now() >= limits.deadline || session.closed.is_cancelled();
            if has_enough || has_new_errors || is_over {
                return pass.confirm(results).await;
            }
            let wait = session.closed.run_until_cancelled(pass.wait());
            woken = timeout_at(limits.deadline, wait).await.ok().flatten().flatten();
        }
    }

    async fn visit(
        self: &Arc<Self>,
        pass: &mut Pass<'_>,
        id: PartitionId,
    ) -> Result<(), ShareError> {
        let Some(hold) = self.session_hold(pass.session, id)? else { return Ok(()) };
        let is_ready = hold.is_ready();
        let mut delivered = Delivered::default();
        let mut outcome = Ok(());
        if is_ready && !pass.is_sated() {
            outcome = pass.take_turn(&hold.shared, &mut delivered).await;
        }
        if delivered.acquired.is_empty() {
            outcome?;
            pass.empty.push((hold, is_ready));
        } else {
            // The next fetch meets the error again, if it lasts.
            pass.taken.push((hold, delivered));
        }
        Ok(())
    }

    /// `None` if the partition has left the session. A share partition that has ended is loaded again,
    /// unless it was the load that failed.
    fn session_hold(
        self: &Arc<Self>,
        session: &Session,
        id: PartitionId,
    ) -> Result<Option<Arc<Hold>>, ShareError> {
        let mut partitions = session.partitions.lock();
        let Some(slot) = partitions.get_mut(&id) else { return Ok(None) };
        if let Some(old) = slot.take_if(|hold| hold.shared.ended.is_cancelled()) {
            let status = *old.shared.status.borrow();
            if let (None, Some(error)) = (status.stored, status.end) {
                return Err(error);
            }
        }
        if slot.is_none() {
            let key = ShareKey { group: session.key.group.clone(), partition: id };
            *slot = Some(Arc::new(self.hold(&self.partitions.view(), key)?));
        }
        Ok(slot.clone())
    }
}

impl<'a> Pass<'a> {
    fn new(session: &'a Session, limits: ShareFetchLimits, lease: Lease) -> Self {
        let member = session.key.member.clone();
        Self {
            session,
            appetite: Appetite { member, records: limits.max_records, is_strict: limits.is_strict },
            bytes: 0,
            max_bytes: limits.max_bytes.min(lease.bytes()),
            lease,
            is_full: false,
            oversized_bytes: None,
            taken: Vec::new(),
            empty: Vec::new(),
        }
    }

    fn is_sated(&self) -> bool {
        self.appetite.records == 0 || self.is_full
    }

    async fn take_turn(
        &mut self,
        shared: &SharePartition,
        delivered: &mut Delivered,
    ) -> Result<(), ShareError> {
        if shared.inspect(|deliveries| shared.next_offset(deliveries))??.is_none() {
            return Ok(());
        }
        let _turn = shared.reading.lock().await;
        for reads in 0..MAX_READS_PER_TURN {
            // While the reads find nothing to hand out, each is twice as long as the last.
            let records = match delivered.acquired.is_empty() {
                true => self.appetite.records.saturating_mul(1 << reads),
                false => self.appetite.records,
            };
            let plan = shared.inspect(|it| {
                let from = shared.next_offset(it)?;
                let is_in_order = |from: &Offset| {
                    delivered.acquired.last().is_none_or(|last| last.offsets.end <= *from)
                };
                let offsets =
                    from.filter(is_in_order).map(|from| it.offsets_to_read(from, records));
                Ok::<_, ShareError>((offsets, isolation(&it.settings), it.needs_entries_after()))
            });
            let (Some(offsets), isolation, needs_entries_after) = plan?? else { break };
            let from = offsets.start;
            // The first batch of a reply may exceed the client's limit (KIP-74).
            let first_batch_bytes = if self.bytes == 0 { self.lease.bytes() } else { 0 };
            let limits = (self.max_bytes.saturating_sub(self.bytes), first_batch_bytes);
            let read = match shared.partition.try_read_range(offsets, isolation, limits).await {
                Err(PartitionError::OffsetOutOfRange) => continue,
                // The other partitions must not wait for the bucket.
                Err(PartitionError::Downloading) => {
                    shared.is_downloading.store(true, Ordering::Relaxed);
                    shared.awaits_download.notify_one();
                    return Ok(());
                }
                read => read?,
            };
            if read.end <= from {
                self.is_full = self.bytes > 0;
                // With no room at all, a read does not get as far as the size of its first batch.
                self.oversized_bytes = Some(read.oversized_bytes.unwrap_or(1 << 10));
                break;
            }
            let entries = read.batches.iter().map(|(batch, _)| match needs_entries_after {
                Some(end) if batch.header.last_offset() >= end => entries_of(batch),
                _ => Vec::new(),
            });
            let entries = Vec::from_iter(entries);
            shared.update(|deliveries, now| {
                if !self.session.closed.is_cancelled() {
                    self.lock_records(deliveries, (from, read, &entries), delivered, now);
                }
            })?;
            if self.is_sated() || self.session.closed.is_cancelled() {
                break;
            }
        }
        if delivered.acquired.is_empty() {
            shared.must_store.notify_one();
        }
        Ok(())
    }

    /// `entries` has the scheduled records of each batch that was `read`, starting at `from`.
    fn lock_records(
        &mut self,
        deliveries: &mut Deliveries,
        (from, read, entries): (Offset, RangeRead, &[Vec<Entry>]),
        Delivered { chunk, acquired }: &mut Delivered,
        now: Now,
    ) {
        let mut next = from;
        for ((batch, is_for_consumers), entries) in read.batches.into_iter().zip(entries) {
            let offsets = batch.header.base_offset()..batch.header.last_offset().next();
            let nothing = next..if is_for_consumers { offsets.start } else { offsets.end };
            if self.appetite.records == 0 || !deliveries.skip(nothing) {
                return;
            }
            next = offsets.end;
            if !is_for_consumers {
                continue;
            }
            deliveries.take_in(offsets.clone(), entries, now);
            if deliveries.acquire(offsets, &mut self.appetite, acquired, now)
                && chunk.batches.last().is_none_or(|last| last.header != batch.header)
            {
                self.bytes += batch.size();
                chunk.bytes += batch.size();
                chunk.batches.push(batch);
            }
        }
        deliveries.skip(next..read.end);
    }

    /// Gives back what is too little to send, and waits for more. Returns the partition that has
    /// called for a fetch.
    async fn wait(self) -> Option<Woken> {
        drop(self.lease);
        if !self.taken.is_empty() {
            for (hold, delivered) in &self.taken {
                give_back(&hold.shared, self.session, delivered);
            }
            sleep(MIN_BYTES_RECHECK).await;
            return None;
        }
        let changes = self.empty.into_iter().map(|(hold, was_ready)| async move {
            hold.changed(was_ready).await;
            Woken(hold)
        });
        let mut changes = FuturesUnordered::from_iter(changes);
        match changes.next().await {
            Some(woken) => Some(woken),
            None => std::future::pending().await,
        }
    }

    /// Adds the records to `results`, once this broker is sure that it may still hand them out.
    async fn confirm(self, mut results: Results) -> (Results, Lease) {
        let Self { session, mut lease, bytes, taken, .. } = self;
        lease.shrink_to(bytes);
        let confirmations = taken.into_iter().map(|(hold, delivered)| async move {
            let shared = &hold.shared;
            // As in Kafka, a failover may leave a first delivery uncounted. A redelivery is always
            // stored first, so that a failing record reaches the delivery limit.
            let are_first_deliveries = delivered.acquired.iter().all(|it| it.delivery_count == 1);
            let mut must_wait = !(are_first_deliveries && shared.has_leader_lease());
            when_testing_without!(CommitBeforeRedelivery, { must_wait &= are_first_deliveries });
            if must_wait && shared.clone().receipt().ok()?.stored().await.is_err() {
                give_back(shared, session, &delivered);
                return None;
            }
            shared.partition.record_fetch(&delivered.chunk, false);
            Some((shared.key.partition, Ok(delivered)))
        });
        results.extend(join_all(confirmations).await.into_iter().flatten());
        (results, lease)
    }
}

fn give_back(shared: &SharePartition, session: &Session, delivered: &Delivered) {
    let _not_loaded = shared.update(|it, _| it.unacquire(&session.key.member, &delivered.acquired));
}
