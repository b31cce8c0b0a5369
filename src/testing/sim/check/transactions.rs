//! A transaction takes effect whole or not at all, only after its producer has asked for that, and
//! for good once it was told so.

use std::collections::{BTreeMap, BTreeSet};

use super::{Anomaly, Findings};
use crate::base::types::{Offset, PartitionId};
use crate::testing::sim::history::{Event, Records, Txn, Value};

#[derive(Default)]
struct Facts<'a> {
    values: Vec<(PartitionId, Value)>,
    group: Option<&'a str>,
    is_asked_for: bool,
    /// Whether it is committed, if its producer was told.
    told: Option<bool>,
    was_seen: bool,
}

impl Facts<'_> {
    fn may_be_committed(&self) -> bool {
        self.is_asked_for && self.told != Some(false)
    }
}

#[derive(Default)]
struct Evidence<'a> {
    transactions: BTreeMap<Txn, Facts<'a>>,
    owners: BTreeMap<Value, Txn>,
    places: BTreeMap<Value, Offset>,
    trimmed: BTreeMap<PartitionId, Offset>,
    views: Vec<View>,
    final_offsets: BTreeMap<&'a str, Option<Txn>>,
}

struct View {
    partition: PartitionId,
    values: BTreeSet<Value>,
    is_compacted: bool,
}

pub(super) fn check(events: &[&Event], found: &mut Findings) {
    let mut evidence = Evidence::default();
    events.iter().for_each(|event| evidence.add(event, found));
    for (transaction, facts) in &evidence.transactions {
        if facts.was_seen && facts.told == Some(false) {
            found.add(Anomaly::AbortedRead, format!("{transaction:?} was read and then refused"));
        } else if facts.was_seen || facts.told == Some(true) {
            evidence.check_whole(*transaction, facts, found);
        }
    }
}

impl<'a> Evidence<'a> {
    fn of(&mut self, transaction: Txn) -> &mut Facts<'a> {
        self.transactions.entry(transaction).or_default()
    }

    fn add(&mut self, event: &'a Event, found: &mut Findings) {
        match event {
            Event::Enlisted { transaction, partition, values } => {
                self.of(*transaction).values.extend(values.iter().map(|&it| (*partition, it)));
                self.owners.extend(values.iter().map(|&it| (it, *transaction)));
            }
            Event::Acked { records, .. } => {
                self.places.extend(records.iter().map(|&(offset, value)| (value, offset)));
            }
            Event::Staged { transaction, group } => self.of(*transaction).group = Some(group),
            Event::Committing(transaction) => self.of(*transaction).is_asked_for = true,
            Event::Ended { transaction, is_committed } => {
                self.of(*transaction).told = Some(*is_committed);
            }
            Event::ReadCommitted { records } => self.see_records(records, found),
            Event::FinalView { partition, records, is_compacted } => {
                self.see_records(records, found);
                let values = records.iter().map(|&(_, value)| value).collect();
                self.views.push(View {
                    partition: *partition,
                    values,
                    is_compacted: *is_compacted,
                });
            }
            Event::StableOffset { group, transaction, is_final } => {
                if let Some(transaction) = transaction {
                    self.see(*transaction, "the offset", found);
                }
                self.final_offsets.extend(is_final.then_some((group.as_str(), *transaction)));
            }
            Event::Trimming { partition, before } => {
                let trimmed = self.trimmed.entry(*partition).or_default();
                *trimmed = (*before).max(*trimmed);
            }
            _ => {}
        }
    }

    fn see_records(&mut self, records: &Records, found: &mut Findings) {
        for (offset, value) in records {
            if let Some(&transaction) = self.owners.get(value) {
                self.see(transaction, format_args!("{value:?} at {offset}"), found);
            }
        }
    }

    fn see(&mut self, transaction: Txn, what: impl std::fmt::Display, found: &mut Findings) {
        let facts = self.of(transaction);
        if facts.may_be_committed() {
            facts.was_seen = true;
        } else {
            found.add(Anomaly::AbortedRead, format!("{what} of {transaction:?} was read"));
        }
    }

    fn check_whole(&self, transaction: Txn, facts: &Facts, found: &mut Findings) {
        let anomaly = if facts.was_seen { Anomaly::TornTransaction } else { Anomaly::LostCommit };
        for &(partition, value) in &facts.values {
            let is_trimmed = self.places.get(&value) < self.trimmed.get(&partition);
            let lacks = |view: &&View| view.partition == partition && !view.values.contains(&value);
            for view in self.views.iter().filter(lacks).filter(|_| !is_trimmed) {
                let is_rival = |other: &&Value| other.key() == value.key();
                let may_count = |later| self.transactions[&self.owners[later]].may_be_committed();
                let mut later = self.owners.range(value..).skip(1).map(|(later, _)| later);
                let may_be_compacted = view.is_compacted
                    && (value.is_tombstone() || later.any(|it| is_rival(&it) && may_count(it)));
                let shown = view.values.iter().rfind(is_rival);
                if !may_be_compacted {
                    found.add(anomaly, format!("{partition} lacks {value:?} of {transaction:?}"));
                } else if shown.is_some_and(|&shown| shown < value) {
                    found.add(Anomaly::Resurrection, format!("{shown:?} stands for {value:?}"));
                }
            }
        }
        let last = facts.group.and_then(|group| self.final_offsets.get(group));
        if let Some(last) = last.filter(|&&last| last < Some(transaction)) {
            found.add(
                anomaly,
                format!("the group's offset is that of {last:?}, not of {transaction:?}"),
            );
        }
    }
}
