//! Reads the logs of both clusters, and judges a copy by its source.

use std::collections::{BTreeMap, BTreeSet};

use super::LOG;
use crate::base::types::{LeaderEpoch, Offset, PartitionId, Timestamp};
use crate::protocol::batch::{Batch, TransactionResult};
use crate::storage::{AbortedTxns, Log, ReadLimit};
use crate::testing::sim::check::{Anomaly, Findings};
use crate::testing::sim::client::{Placement, TABLE, records_of};
use crate::testing::sim::history::{Entry, Event, Records, Value};

/// Some replicas of each topic's only partition.
pub(super) type Logs = BTreeMap<String, Vec<Snapshot>>;

/// One replica, up to its high watermark.
pub(super) struct Snapshot {
    id: PartitionId,
    epoch: LeaderEpoch,
    start: Offset,
    pub(super) end: Offset,
    pub(super) has_open_transaction: bool,
    batches: Vec<Batch>,
    /// What a `read_committed` consumer gets.
    committed: Records,
    first_arrival: Option<Timestamp>,
}

impl Snapshot {
    pub(super) async fn of(log: &Log, partition: &Placement) -> Option<Self> {
        let before = log.offsets();
        let (start, end) = (before.cleanup.log_start_offset, before.high_watermark);
        let stable_end = log.last_stable_offset().min(end);
        let batches = log.read(start, ReadLimit::new(end, usize::MAX)).await.ok()?.batches;
        let aborted = AbortedTxns::new(&log.aborted(start..stable_end).await.ok()?);
        let mut committed = batches.clone();
        committed.retain(|it| it.header.last_offset() < stable_end && !aborted.cover(&it.header));
        let first_arrival = log.arrivals(start..end).await.ok()?.at(start);
        (log.offsets().cleanup == before.cleanup).then(|| Self {
            id: partition.id,
            epoch: partition.epoch,
            start,
            end,
            has_open_transaction: stable_end < end,
            committed: records_of(&committed, start),
            batches,
            first_arrival,
        })
    }

    /// Where the copied batches end. The markers of a promotion follow, in an epoch of their own.
    fn copied_end(&self, source: &Self) -> Offset {
        let is_own_marker = |batch: &&Batch| {
            batch.header.leader_epoch() > source.epoch
                && batch.marker().is_some_and(|marker| marker.result == TransactionResult::Abort)
        };
        let first_own = self.batches.iter().rev().take_while(is_own_marker).last();
        first_own.map_or(self.end, |marker| marker.header.base_offset())
    }

    /// The last committed value of each key that is not deleted.
    fn table(&self) -> BTreeMap<(u32, u32), Value> {
        let mut table = BTreeMap::from_iter(self.committed.iter().map(|&(_, it)| (it.key(), it)));
        table.retain(|_, value| !value.is_tombstone());
        table
    }
}

pub(super) struct Comparison<'a> {
    pub(super) copy: &'a Logs,
    pub(super) source: &'a Logs,
}

impl Comparison<'_> {
    /// Each replica of the copy, with the source's log.
    fn pairs(&self, topic: &str) -> impl Iterator<Item = (&Snapshot, &Snapshot)> {
        let source = &self.source[topic][0];
        self.copy[topic].iter().map(move |copy| (copy, source))
    }

    /// The copy has nothing but the source's batches, from the start and without a gap.
    pub(super) fn check_prefixes(&self, topics: &[&str], found: &mut Findings) {
        for &topic in topics {
            for (copy, source) in self.pairs(topic) {
                let offsets = copy.start.max(source.start)..copy.copied_end(source);
                let [ours, theirs] = [copy, source].map(|log| {
                    let within = |it: &&Batch| offsets.contains(&it.header.last_offset());
                    Vec::from_iter(log.batches.iter().filter(within).cloned())
                });
                let is_prefix = if topic == TABLE {
                    let theirs = BTreeMap::from_iter(records_of(&theirs, offsets.start));
                    let mut ours = records_of(&ours, offsets.start).into_iter();
                    ours.all(|(offset, value)| theirs.get(&offset).is_none_or(|&it| it == value))
                } else {
                    ours == theirs
                };
                if !is_prefix || offsets.end > source.end {
                    found.add(Anomaly::Divergence, format!("{topic} differs within {offsets:?}"));
                }
            }
        }
    }

    /// A promotion leaves no transaction open, and commits none that the source has not.
    pub(super) fn check_promoted(&self, found: &mut Findings) {
        if self.copy.values().flatten().any(|copy| copy.has_open_transaction) {
            found.add(Anomaly::StuckTransaction, "a promoted topic has one".to_owned());
        }
        for (copy, source) in self.pairs(LOG) {
            let theirs = BTreeSet::from_iter(&source.committed);
            if let Some(record) = copy.committed.iter().find(|it| !theirs.contains(it)) {
                found.add(Anomaly::AbortedRead, format!("only the copy has committed {record:?}"));
            }
        }
    }

    /// The copy has all that the source has acknowledged, and all that it has committed.
    pub(super) fn check_complete(&self, history: &[Entry], found: &mut Findings) {
        for (copy, source) in self.pairs(LOG) {
            let ours = BTreeSet::from_iter(records_of(&copy.batches, copy.start));
            for entry in history {
                if let Event::Acked { partition, records } = &entry.event
                    && *partition == source.id
                    && let Some(record) = records.iter().find(|it| !ours.contains(it))
                {
                    found.add(Anomaly::LostWrite, format!("the copy lacks {record:?}"));
                }
            }
            if copy.committed != source.committed {
                found.add(Anomaly::LostCommit, "the committed records differ".to_owned());
            }
        }
        if self.pairs(TABLE).any(|(copy, source)| copy.table() != source.table()) {
            found.add(Anomaly::Resurrection, "the tables differ".to_owned());
        }
    }

    /// The group skips nothing. After a promotion in good order, it goes on from `expected`.
    pub(super) fn check_group(
        &self,
        offset: Option<Offset>,
        expected: Option<Offset>,
        found: &mut Findings,
    ) {
        let (copy, source) = self.pairs(LOG).next().unwrap();
        let end = copy.copied_end(source);
        match expected {
            None if offset > Some(end) => {
                found.add(Anomaly::Skip, format!("the group is at {offset:?}, after {end}"));
            }
            Some(_) if offset != expected => {
                found.add(
                    Anomaly::Regression,
                    format!("the group is at {offset:?}, not {expected:?}"),
                );
            }
            _ => {}
        }
    }

    /// The records that both sides had before `time` were not copied again.
    pub(super) fn check_kept_since(&self, time: Timestamp, found: &mut Findings) {
        for (copy, source) in self.pairs(LOG) {
            let was_shared = source
                .batches
                .first()
                .is_some_and(|first| first.header.leader_epoch().0 < LeaderEpoch::PROMOTION_JUMP);
            if was_shared && copy.first_arrival > Some(time) {
                found.add(Anomaly::Rewind, "the old source has copied its log again".to_owned());
            }
        }
    }
}
