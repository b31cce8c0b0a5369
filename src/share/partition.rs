//! A loaded share partition: its deliveries under a lock, and the waits for them to change.
//!
//! It belongs to one leader epoch and one state epoch, and *ends* with either.
//!
//! When there are records to hand out, only one waiting fetch is woken. Invariant: whoever was woken
//! calls [`SharePartition::update`] afterwards, which wakes the next if any records are left.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::deliveries::{Acknowledgement, Deliveries, Now};
use super::{ShareError, SharePartitions};
use crate::base::env::{Env, when_testing_without};
use crate::base::types::Offset;
use crate::config::{Config, DeliverySettings};
use crate::coordinator::runtime::CoordinatorError;
use crate::coordinator::share::{ShareKey, StateError};
use crate::partition::{Isolation, Partition, ViewWatch};

/// How long a request waits for the share coordinator.
const STORE_TIMEOUT: Duration = Duration::from_secs(5);
/// Counts from the start of a write that succeeds. A later leader delivers nothing within this time,
/// so this one may make first deliveries without another write.
pub(super) const LEADER_LEASE: Duration = Duration::from_millis(100);
/// The wall clock may be stepped, so a wait for a scheduled record is split into parts of this.
const MAX_SCHEDULE_WAIT: Duration = Duration::from_secs(10);

pub(super) struct SharePartition {
    pub(super) key: ShareKey,
    pub(super) partition: Partition,
    env: Env,
    config: Arc<Config>,
    /// `None` until the progress is read.
    state: Mutex<Option<State>>,
    pub(super) status: watch::Sender<Status>,
    /// Fetches wait for this, and not for `status`, which changes with every write.
    pub(super) ended: CancellationToken,
    holds: AtomicUsize,
    /// Fetches take turns, or they would all read the same records.
    pub(super) reading: tokio::sync::Mutex<()>,
    has_records: Notify,
    /// These five wake the loops of the driver.
    pub(super) must_store: Notify,
    pub(super) has_earlier_deadline: Notify,
    pub(super) has_dead_records: Notify,
    pub(super) must_scan: Notify,
    pub(super) awaits_download: Notify,
    /// While this is set, no fetch is woken. Each would find nothing, and wake the next.
    pub(super) is_downloading: AtomicBool,
}

struct State {
    deliveries: Deliveries,
    views: ViewWatch,
    /// When the driver wakes up next. It is never later than the earliest deadline.
    wakeup: Option<Instant>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Status {
    /// The latest version of the deliveries that the coordinator has committed.
    pub(super) stored: Option<u64>,
    /// When the [`LEADER_LEASE`] of that write ends.
    pub(super) lease_end: Option<Instant>,
    /// The last write has failed.
    pub(super) is_stalled: bool,
    pub(super) end: Option<ShareError>,
}

pub(super) fn isolation(settings: &DeliverySettings) -> Isolation {
    if settings.is_read_committed { Isolation::ReadCommitted } else { Isolation::ReadUncommitted }
}

impl SharePartition {
    pub(super) fn new(all: &SharePartitions, key: ShareKey, partition: Partition) -> Self {
        Self {
            key,
            partition,
            env: all.env.clone(),
            config: all.config.clone(),
            state: Mutex::default(),
            status: watch::Sender::default(),
            ended: CancellationToken::new(),
            holds: AtomicUsize::new(0),
            reading: tokio::sync::Mutex::default(),
            has_records: Notify::new(),
            must_store: Notify::new(),
            has_earlier_deadline: Notify::new(),
            has_dead_records: Notify::new(),
            must_scan: Notify::new(),
            awaits_download: Notify::new(),
            is_downloading: AtomicBool::new(false),
        }
    }

    pub(super) fn now(&self) -> Now {
        Now { instant: Instant::now(), wall_clock: self.env.wall_clock() }
    }

    pub(super) fn set_loaded(&self, deliveries: Deliveries, views: ViewWatch) {
        *self.state.lock() = Some(State { deliveries, views, wakeup: None });
    }

    /// Runs `look` under the group's current settings. It must not change what others wait for.
    pub(super) fn inspect<T>(
        &self,
        look: impl FnOnce(&mut Deliveries) -> T,
    ) -> Result<T, ShareError> {
        self.with_state(|state| look(&mut state.deliveries))
    }

    fn with_state<T>(&self, act: impl FnOnce(&mut State) -> T) -> Result<T, ShareError> {
        let mut state = self.state.lock();
        let state = state.as_mut().ok_or(ShareError::NotLoaded)?;
        if let Some(view) = state.views.new_view() {
            let overrides = view.image.group_settings.get(&*self.key.group);
            state.deliveries.settings = self.config.groups.share.delivery(overrides);
        }
        Ok(act(state))
    }

    /// Runs `change`, and wakes whoever has something to do afterwards. It starts no write, so that
    /// several changes can share one.
    pub(super) fn update<T>(
        &self,
        change: impl FnOnce(&mut Deliveries, Now) -> T,
    ) -> Result<T, ShareError> {
        let now = self.now();
        self.with_state(|State { deliveries, wakeup, .. }| {
            let result = change(deliveries, now);
            let census = deliveries.census();
            let readable = self.partition.readable(isolation(&deliveries.settings));
            if readable.is_ok_and(|offsets| deliveries.next_offset(&census, offsets.end).is_some())
                && !self.is_downloading.load(Ordering::Relaxed)
            {
                self.has_records.notify_one();
            }
            if census.archiving > 0 {
                self.has_dead_records.notify_one();
            }
            if deliveries.offsets_to_scan().is_some() {
                self.must_scan.notify_one();
            }
            let scheduled = deliveries.next_scheduled(&census).map(|time| {
                let wait = time.0.saturating_sub(now.wall_clock.0).try_into().unwrap_or(0);
                now.instant + Duration::from_millis(wait).min(MAX_SCHEDULE_WAIT)
            });
            if let Some(deadline) = census.next_deadline.into_iter().chain(scheduled).min()
                && wakeup.is_none_or(|wakeup| deadline < wakeup)
            {
                *wakeup = Some(deadline);
                self.has_earlier_deadline.notify_one();
            }
            result
        })
    }

    /// Wakes whoever has something to do.
    pub(super) fn wake(&self) {
        let _not_loaded = self.update(|_, _| ());
    }

    /// Acts on the deadlines that have passed, and returns the next.
    pub(super) fn expire(&self) -> Result<Option<Instant>, ShareError> {
        let now = Instant::now();
        if self.with_state(|state| state.wakeup.take_if(|at| *at <= now))?.is_some() {
            self.update(Deliveries::expire)?;
            self.must_store.notify_one();
        }
        self.with_state(|state| state.wakeup)
    }

    /// The first record to hand out.
    pub(super) fn next_offset(
        &self,
        deliveries: &mut Deliveries,
    ) -> Result<Option<Offset>, ShareError> {
        let readable = self.partition.readable(isolation(&deliveries.settings))?;
        deliveries.truncate(readable.start);
        Ok(deliveries.next_offset(&deliveries.census(), readable.end))
    }

    pub(super) fn acknowledge(
        self: Arc<Self>,
        member: &str,
        acknowledgements: &[Acknowledgement],
    ) -> Result<Receipt, ShareError> {
        self.update(|deliveries, now| deliveries.acknowledge(member, acknowledgements, now))??;
        let mut receipt = self.receipt()?;
        when_testing_without!(CommitBeforeConfirming, { receipt.version = 0 });
        Ok(receipt)
    }

    /// For all changes so far.
    pub(super) fn receipt(self: Arc<Self>) -> Result<Receipt, ShareError> {
        Ok(Receipt { version: self.inspect(|deliveries| deliveries.version)?, shared: self })
    }

    /// Whether no later leader can have begun to deliver.
    pub(super) fn has_leader_lease(&self) -> bool {
        let status = self.status.borrow();
        let mut is_running = status.lease_end.is_some_and(|end| Instant::now() < end);
        when_testing_without!(LeaseEnds, { is_running = true });
        is_running && status.end.is_none()
    }

    /// Whether no session uses it, and unloading it would lose nothing.
    pub(super) fn is_idle(&self) -> bool {
        let is_settled = |deliveries: &mut Deliveries| {
            let census = deliveries.census();
            census.next_deadline.is_none()
                && census.archiving == 0
                && self.status.borrow().stored == Some(deliveries.version)
        };
        self.holds.load(Ordering::Acquire) == 0 && self.inspect(is_settled).unwrap_or(true)
    }
}

/// Stands for changes that are made in memory, and may not be stored yet.
pub(crate) struct Receipt {
    shared: Arc<SharePartition>,
    version: u64,
}

impl Receipt {
    /// After an error the changes may still be stored, or may not.
    pub(crate) async fn stored(self) -> Result<(), ShareError> {
        self.shared.must_store.notify_one();
        let mut statuses = self.shared.status.subscribe();
        let outcome = |status: &Status| match status.stored {
            Some(stored) if stored >= self.version => Some(Ok(())),
            _ => status.end.map(Err),
        };
        let wait = async { outcome(&*statuses.wait_for(|it| outcome(it).is_some()).await.ok()?) };
        let late = StateError::Coordinator(CoordinatorError::Unavailable);
        timeout(STORE_TIMEOUT, wait).await.ok().flatten().unwrap_or(Err(late.into()))
    }
}

/// A session's use of a share partition, which keeps it loaded.
pub(super) struct Hold {
    pub(super) shared: Arc<SharePartition>,
    /// The group's offsets may have been reset since the partition was loaded, and only a write finds
    /// that out. The session gets records once this version is stored.
    needs_version: u64,
}

impl Hold {
    pub(super) fn new(shared: Arc<SharePartition>) -> Self {
        shared.holds.fetch_add(1, Ordering::AcqRel);
        let needs_version = shared.inspect(|deliveries| {
            deliveries.version += 1;
            deliveries.version
        });
        shared.must_store.notify_one();
        Self { shared, needs_version: needs_version.unwrap_or(0) }
    }

    fn is_ready_in(&self, status: &Status) -> bool {
        status.stored >= Some(self.needs_version) && !status.is_stalled
    }

    pub(super) fn is_ready(&self) -> bool {
        self.is_ready_in(&self.shared.status.borrow())
    }

    /// Waits until it is worth looking for records again. `was_ready` is what the last look found.
    pub(super) async fn changed(&self, was_ready: bool) {
        let change = async {
            if was_ready {
                self.shared.has_records.notified().await;
            } else {
                let _ = self.shared.status.subscribe().wait_for(|it| self.is_ready_in(it)).await;
            }
        };
        self.shared.ended.run_until_cancelled(change).await;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.shared.holds.fetch_sub(1, Ordering::AcqRel);
    }
}
