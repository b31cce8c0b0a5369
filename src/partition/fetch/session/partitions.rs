//! The partitions of one fetch session, and the list of those that a fetch must look at.
//!
//! A partition is either *ready* or *idle*. A fetch looks only at the ready ones, so its cost
//! follows the partitions that have moved, however many the session has.
//!
//! Invariant: an idle partition has nothing to tell the client, and its log is watched. It becomes
//! ready when that log changes, when the client names it, or when the metadata or the sender
//! changes.

use std::collections::BTreeMap;

use futures_util::FutureExt;
use indexmap::IndexMap;
use tokio::task::coop::unconstrained;

use super::cache;
use crate::partition::fetch::log_watch::{LogChange, LogWatch, LogWatches, WatchHandle};
use crate::partition::fetch::types::{FetchOrigin, FetchResult, PartitionFetch, PartitionKey};

/// A partition's place in the order in which a session is read.
type Turn = u64;

#[derive(Default)]
pub(crate) struct SessionPartitions {
    slots: IndexMap<PartitionKey, Slot>,
    ready: BTreeMap<Turn, PartitionKey>,
    next_turn: Turn,
    watches: LogWatches,
    /// The sum of [`cache::weight`] over all partitions.
    weight: usize,
    /// The sender of the last request.
    origin: Option<FetchOrigin>,
    /// The metadata version by which the last request was authorized, if ACLs applied to it.
    authorized_at: Option<u64>,
    /// The metadata version of the last pass.
    image_version: u64,
}

struct Slot {
    fetch: PartitionFetch,
    turn: Turn,
    watch: Option<WatchHandle>,
}

/// What a request changes.
impl SessionPartitions {
    pub(super) fn weight(&self) -> usize {
        self.weight
    }

    pub(super) fn add_or_update(&mut self, mut fetch: PartitionFetch) {
        let key = fetch.key();
        if let Some(slot) = self.slots.get_mut(&key) {
            // A client that has moved to another leader epoch is sent the partition's offsets
            // again.
            if slot.fetch.current_epoch == fetch.current_epoch {
                fetch.last_sent = slot.fetch.last_sent;
            }
            slot.fetch = fetch;
            self.ready.insert(slot.turn, key);
            return;
        }
        self.weight += cache::weight(&fetch);
        let turn = self.next_turn;
        self.next_turn += 1;
        self.ready.insert(turn, key.clone());
        self.slots.insert(key, Slot { fetch, turn, watch: None });
    }

    pub(super) fn forget(&mut self, key: &PartitionKey) {
        if let Some(slot) = self.slots.swap_remove(key) {
            self.weight -= cache::weight(&slot.fetch);
            self.ready.remove(&slot.turn);
        }
    }

    pub(super) fn set_sender(&mut self, origin: &FetchOrigin, authorized_at: Option<u64>) {
        // Another sender may see more of each log, or less, and other changes matter to it.
        let is_other_sender = self.origin.as_ref() != Some(origin);
        if is_other_sender {
            self.origin = Some(origin.clone());
            for slot in self.slots.values_mut() {
                slot.watch = None;
            }
        }
        if is_other_sender || self.authorized_at != authorized_at {
            self.authorized_at = authorized_at;
            self.make_all_ready();
        }
    }

    /// Makes the next reply list every partition.
    pub(super) fn forget_replies(&mut self) {
        for slot in self.slots.values_mut() {
            slot.fetch.last_sent = None;
        }
        self.make_all_ready();
    }

    fn make_all_ready(&mut self) {
        if self.has_idle() {
            self.ready = self.slots.iter().map(|(key, slot)| (slot.turn, key.clone())).collect();
        }
    }
}

/// What a fetch does.
impl SessionPartitions {
    /// The partitions that a pass over the metadata of `image_version` must look at, in order.
    pub(in crate::partition::fetch) fn ready(&mut self, image_version: u64) -> Vec<PartitionFetch> {
        if self.image_version != image_version {
            self.image_version = image_version;
            self.make_all_ready();
        }
        // Tokio's cooperative scheduling would hide all but the first hundred or so changes.
        while unconstrained(self.next_change()).now_or_never().is_some() {}
        self.ready.values().map(|key| self.slots[key].fetch.clone()).collect()
    }

    pub(in crate::partition::fetch) fn has_idle(&self) -> bool {
        self.ready.len() < self.slots.len()
    }

    /// Watches a partition's log, unless that is being done already.
    pub(in crate::partition::fetch) fn watch(
        &mut self,
        key: PartitionKey,
        watch: impl FnOnce() -> LogWatch,
    ) {
        if let Some(slot) = self.slots.get_mut(&key)
            && slot.watch.is_none()
        {
            slot.watch = Some(self.watches.add(key, watch()));
        }
    }

    /// Leaves a partition out of later passes, until the log that `watch` is for changes.
    pub(in crate::partition::fetch) fn make_idle(
        &mut self,
        key: PartitionKey,
        watch: impl FnOnce() -> LogWatch,
    ) {
        self.ready.remove(&self.slots[&key].turn);
        self.watch(key, watch);
    }

    /// Waits for a watched log to change. Its partition is then ready, and no longer watched.
    pub(in crate::partition::fetch) async fn next_change(&mut self) -> (PartitionKey, LogChange) {
        let (key, change) = self.watches.next().await;
        let slot = self.slots.get_mut(&key).expect("a watch ends with its slot");
        slot.watch = None;
        self.ready.insert(slot.turn, key.clone());
        (key, change)
    }

    /// Notes that a reply gives `result` for a ready partition, or leaves it out as old news.
    pub(in crate::partition::fetch) fn note_reply(
        &mut self,
        key: PartitionKey,
        result: &FetchResult,
    ) {
        let slot = &mut self.slots[&key];
        match result {
            Ok(fetched) if fetched.redirect.is_none() => {
                slot.fetch.last_sent = Some((fetched.high_watermark, fetched.cleanup));
                // A partition that got records moves to the back. Otherwise the first few could
                // fill every reply, and starve the rest.
                if fetched.chunk.bytes > 0 {
                    self.ready.remove(&slot.turn);
                    slot.turn = self.next_turn;
                    self.next_turn += 1;
                    self.ready.insert(slot.turn, key);
                }
            }
            // The first result after an error or a redirect is always sent.
            _ => slot.fetch.last_sent = None,
        }
    }
}
