//! Offsets that wait for their transaction to end.
//!
//! Invariant: of two commits for a partition, the one later in the log wins, whenever their
//! transactions end. That is also what compaction leaves.

use std::collections::BTreeMap;

use super::record::Record;
use super::{Committed, Groups, OffsetKey};
use crate::base::types::ProducerId;
use crate::protocol::batch::TransactionResult;

/// One group's staged offsets, for each partition in the order of the log.
#[derive(Default)]
pub(super) struct PendingOffsets(BTreeMap<OffsetKey, Vec<PendingOffset>>);

struct PendingOffset {
    producer: ProducerId,
    /// `None` once a later commit counts.
    committed: Option<Committed>,
}

impl PendingOffsets {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    pub(super) fn has(&self, key: &OffsetKey) -> bool {
        self.0.contains_key(key)
    }

    pub(super) fn of(&self, key: &OffsetKey) -> impl Iterator<Item = &Committed> {
        self.0.get(key).into_iter().flatten().filter_map(|pending| pending.committed.as_ref())
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &OffsetKey> {
        self.0.keys()
    }

    /// A plain commit has come, so those that wait can never count.
    pub(super) fn supersede(&mut self, key: &OffsetKey) {
        self.0.get_mut(key).into_iter().flatten().for_each(|pending| pending.committed = None);
    }

    pub(super) fn remove(&mut self, key: &OffsetKey) {
        self.0.remove(key);
    }

    fn take(
        &mut self,
        key: &OffsetKey,
        producer: ProducerId,
        result: TransactionResult,
    ) -> Option<Committed> {
        let queue = self.0.get_mut(key)?;
        let place = queue.iter().position(|pending| pending.producer == producer)?;
        let committed =
            queue.remove(place).committed.filter(|_| result == TransactionResult::Commit);
        if committed.is_some() {
            queue[..place].iter_mut().for_each(|earlier| earlier.committed = None);
        }
        if queue.is_empty() {
            self.0.remove(key);
        }
        committed
    }
}

impl Groups {
    pub(super) fn add_pending_offset(&mut self, producer: ProducerId, record: Record) {
        let Record::Offset { group, topic, partition, committed } = record else { return };
        let key = (topic, partition);
        let queue = self.get_or_create(&group).pending_offsets.0.entry(key.clone()).or_default();
        queue.retain(|pending| pending.producer != producer);
        queue.push(PendingOffset { producer, committed });
        self.open_transactions.entry(producer).or_default().entry(group).or_default().insert(key);
    }

    pub(super) fn complete_pending_offsets(
        &mut self,
        producer: ProducerId,
        result: TransactionResult,
    ) {
        for (id, keys) in self.open_transactions.remove(&producer).unwrap_or_default() {
            let Some(group) = self.groups.get_mut(&id) else { continue };
            for key in keys {
                if let Some(committed) = group.pending_offsets.take(&key, producer, result) {
                    group.offsets.insert(key, committed);
                }
            }
        }
    }

    /// Whether an open transaction may change this offset.
    pub(crate) fn is_unstable(&self, group: &str, topic: &str, partition: i32) -> bool {
        let pending_offsets = self.groups.get(group).map(|group| &group.pending_offsets);
        pending_offsets.is_some_and(|it| !it.is_empty() && it.has(&(topic.to_owned(), partition)))
    }
}
