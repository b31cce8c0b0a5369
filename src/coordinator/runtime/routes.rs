//! Finds the driver of a partition, without a lock that all requests share.
//!
//! The routes are split into shards, each with a lock of its own. A shard remembers what it has
//! learnt from the latest view, so a request reads the view only after the metadata has changed.
//!
//! Invariant: locking a shard first drops whatever it has learnt from an outdated view.

use std::collections::BTreeMap;

use parking_lot::{Mutex, MutexGuard};

use super::{Inbox, LeaderTerm, Machine};
use crate::partition::{Partition, PartitionManager, ViewWatch};

/// More than the 50 partitions that an internal topic has by default, so that each gets its own.
const SHARDS: usize = 64;

pub(super) struct Routes<M: Machine> {
    topic: &'static str,
    shards: Vec<Mutex<Shard<M>>>,
}

/// The alignment keeps the locks of two shards out of one cache line.
#[repr(align(128))]
pub(super) struct Shard<M: Machine> {
    views: ViewWatch,
    /// The number of partitions of the internal topic, or 0 until it exists.
    pub(super) partition_count: i32,
    /// By partition index. A partition's driver is started by its first request.
    drivers: BTreeMap<i32, Route<M>>,
}

struct Route<M: Machine> {
    term: LeaderTerm,
    inbox: Inbox<M>,
    /// The driver's partition. `None` after a new view, in which this broker may not lead it.
    partition: Option<Partition>,
}

impl<M: Machine> Routes<M> {
    pub(super) fn new(topic: &'static str, partitions: &PartitionManager) -> Self {
        let new_shard = |_| {
            let views = partitions.watch_views();
            Mutex::new(Shard { views, partition_count: 0, drivers: BTreeMap::new() })
        };
        Self { topic, shards: (0..SHARDS).map(new_shard).collect() }
    }

    /// Locks the shard for `number`, which is a partition's index or a key's hash.
    pub(super) fn lock(&self, number: i32) -> MutexGuard<'_, Shard<M>> {
        let mut shard = self.shards[number.unsigned_abs() as usize % SHARDS].lock();
        if let Some(view) = shard.views.new_view() {
            let topic = view.image.topic(self.topic);
            shard.partition_count = topic.map_or(0, |topic| topic.partitions.len() as i32);
            for route in shard.drivers.values_mut() {
                route.partition = None;
            }
        }
        shard
    }
}

impl<M: Machine> Shard<M> {
    /// The queue of a partition's driver, if it runs, its log is usable, and the view is the one in
    /// which [`Self::confirm_or_start`] last found it.
    pub(super) fn confirmed(&self, index: i32) -> Option<Inbox<M>> {
        let route = self.drivers.get(&index)?;
        let is_log_usable = route.partition.as_ref()?.high_watermark().is_ok();
        (is_log_usable && !route.inbox.is_closed()).then(|| route.inbox.clone())
    }

    /// The queue of the driver for `term`, in which this broker leads `partition`. If none runs,
    /// `start` starts one.
    pub(super) fn confirm_or_start(
        &mut self,
        term: LeaderTerm,
        partition: &Partition,
        start: impl FnOnce() -> Inbox<M>,
    ) -> Inbox<M> {
        let (id, _) = term;
        let inbox = match self.drivers.get(&id.index) {
            Some(route) if route.term == term && !route.inbox.is_closed() => route.inbox.clone(),
            _ => start(),
        };
        let route = Route { term, inbox: inbox.clone(), partition: Some(partition.clone()) };
        self.drivers.insert(id.index, route);
        inbox
    }
}
