//! Pending transactional offsets: those that TxnOffsetCommit has written, and whose transaction
//! has not ended yet. They take effect when its commit marker arrives.
//!
//! Invariant: of two commits for one partition, the one that is later in the log wins, no matter in
//! which order their transactions end. Compaction keeps the same one.

use std::collections::BTreeMap;

use super::record::Record;
use super::{CommittedOffset, Groups, OffsetKey};
use crate::base::types::ProducerId;
use crate::protocol::batch::TransactionResult;

/// One group's pending offsets. Those of each partition are in the order of the log.
#[derive(Default)]
pub(super) struct PendingOffsets(BTreeMap<OffsetKey, Vec<PendingOffset>>);

struct PendingOffset {
    producer: ProducerId,
    /// `None` once a commit that is later in the log has taken effect. The entry stays, so that the
    /// partition is unstable until this transaction ends.
    committed: Option<CommittedOffset>,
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

    /// The pending offsets of a partition that may still take effect.
    pub(super) fn of(&self, key: &OffsetKey) -> impl Iterator<Item = &CommittedOffset> {
        self.0.get(key).into_iter().flatten().filter_map(|pending| pending.committed.as_ref())
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &OffsetKey> {
        self.0.keys()
    }

    /// After a commit outside any transaction, no earlier pending offset can take effect.
    pub(super) fn supersede(&mut self, key: &OffsetKey) {
        if let Some(queue) = self.0.get_mut(key) {
            for pending in queue {
                pending.committed = None;
            }
        }
    }

    pub(super) fn remove(&mut self, key: &OffsetKey) {
        self.0.remove(key);
    }

    /// Removes the pending offset of `producer`, and returns it if it takes effect.
    fn complete(
        &mut self,
        key: &OffsetKey,
        producer: ProducerId,
        result: TransactionResult,
    ) -> Option<CommittedOffset> {
        let queue = self.0.get_mut(key)?;
        let index = queue.iter().position(|pending| pending.producer == producer)?;
        let pending = queue.remove(index);
        let committed = match result {
            TransactionResult::Commit => pending.committed,
            TransactionResult::Abort => None,
        };
        if committed.is_some() {
            for earlier in &mut queue[..index] {
                earlier.committed = None;
            }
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
                if let Some(committed) = group.pending_offsets.complete(&key, producer, result) {
                    group.store_offset(key, committed);
                }
            }
        }
    }

    /// Whether an open transaction has an offset for this partition. An OffsetFetch that requires
    /// stable offsets then gets UNSTABLE_OFFSET_COMMIT (KIP-447).
    pub(crate) fn is_unstable(&self, group: &str, topic: &str, partition: i32) -> bool {
        let pending_offsets = self.groups.get(group).map(|group| &group.pending_offsets);
        pending_offsets.is_some_and(|it| !it.is_empty() && it.has(&(topic.to_owned(), partition)))
    }
}
