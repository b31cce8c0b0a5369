//! Holds every acknowledgement and every read of a partition against all the others.

use std::collections::{BTreeMap, BTreeSet};

use super::{Anomaly, Findings};
use crate::base::types::{Offset, PartitionId};
use crate::testing::sim::history::{Event, Records, Value};

/// All that a history says about the records of one partition.
#[derive(Default)]
struct Evidence<'a> {
    /// Each value that was sent, and whether its producer is idempotent.
    sent: BTreeMap<Value, bool>,
    /// Each place where a value was acknowledged or read.
    seen: BTreeSet<(Offset, Value)>,
    highest_read: Option<Offset>,
    fetches: Vec<(Offset, &'a Records)>,
    final_log: Option<&'a Records>,
    trimmed_before: Offset,
    /// Records may then be missing, and `tables` judges which.
    is_compacted: bool,
}

pub(super) fn check(events: &[&Event], found: &mut Findings) {
    let mut partitions: BTreeMap<PartitionId, Evidence> = BTreeMap::new();
    let (mut refused, mut deleted) = (BTreeSet::new(), BTreeSet::new());
    for &event in events {
        match event {
            Event::Sent { partition, values, idempotent } => {
                let sent = values.iter().map(|&value| (value, *idempotent));
                partitions.entry(*partition).or_default().sent.extend(sent);
            }
            Event::Acked { partition, records } => {
                partitions.entry(*partition).or_default().seen.extend(records);
            }
            Event::Read { partition, from, records, .. } => {
                partitions.entry(*partition).or_default().add_fetch(*from, records);
            }
            Event::Delivered { partition, offset, value, .. } => {
                partitions.entry(*partition).or_default().seen.insert((*offset, *value));
            }
            Event::FinalLog { partition, records } => {
                let evidence = partitions.entry(*partition).or_default();
                evidence.add_fetch(evidence.trimmed_before, records);
                evidence.final_log = Some(records);
            }
            Event::Trimming { partition, before } => {
                let evidence = partitions.entry(*partition).or_default();
                evidence.trimmed_before = evidence.trimmed_before.max(*before);
            }
            Event::Table { partition, records, .. } => {
                let evidence = partitions.entry(*partition).or_default();
                evidence.seen.extend(records);
                evidence.is_compacted = true;
            }
            Event::OutOfRange { partition, offset }
                if *offset >= partitions.entry(*partition).or_default().trimmed_before =>
            {
                found.add(Anomaly::Rewind, format!("{partition}: {offset} became out of range"));
            }
            Event::Refused { values } => refused.extend(values),
            Event::Deleting(topic) => drop(deleted.insert(*topic)),
            _ => {}
        }
    }
    for (partition, evidence) in partitions {
        let report = &mut |anomaly, what| found.add(anomaly, format!("{partition}: {what}"));
        evidence.check_places(&refused, report);
        evidence.check_fetches(report);
        if !deleted.contains(&partition.topic) && !evidence.is_compacted {
            evidence.check_survival(report);
        }
    }
}

type Report<'a> = &'a mut dyn FnMut(Anomaly, String);

impl<'a> Evidence<'a> {
    fn add_fetch(&mut self, from: Offset, records: &'a Records) {
        self.seen.extend(records);
        self.highest_read = self.highest_read.max(records.last().map(|&(offset, _)| offset));
        self.fetches.push((from, records));
    }

    fn check_places(&self, refused: &BTreeSet<Value>, report: Report) {
        let (mut places, mut last_by_producer, mut previous) =
            (BTreeMap::new(), BTreeMap::new(), None);
        for &(offset, value) in &self.seen {
            if let Some((at, other)) = previous.replace((offset, value))
                && at == offset
            {
                report(Anomaly::InconsistentOffset, format!("{at} holds {other:?} and {value:?}"));
            }
            if !self.sent.contains_key(&value) || refused.contains(&value) {
                report(Anomaly::Phantom, format!("{value:?} appeared at {offset}"));
            }
            if let Some(first) = places.insert(value, offset) {
                report(Anomaly::Duplicate, format!("{value:?} is at {first} and {offset}"));
            } else if self.sent.get(&value) == Some(&true)
                && let Some(earlier) = last_by_producer.insert(value.producer, value)
                && earlier > value
            {
                report(Anomaly::Reorder, format!("{value:?} at {offset} follows {earlier:?}"));
            }
        }
    }

    /// Gaps between offsets are legal, so a fetch has skipped only what somebody else saw.
    fn check_fetches(&self, report: Report) {
        let offsets: BTreeSet<_> = self.seen.iter().map(|&(offset, _)| offset).collect();
        for &(from, records) in &self.fetches {
            let mut position = from;
            for &(offset, _) in records {
                if offset < position {
                    report(Anomaly::Rewind, format!("a fetch at {position} gave {offset}"));
                } else if let Some(missed) = offsets.range(position..offset).next()
                    && !self.is_compacted
                {
                    report(Anomaly::Skip, format!("a fetch from {from} passed over {missed}"));
                }
                position = offset.next();
            }
        }
    }

    fn check_survival(&self, report: Report) {
        let survivors: BTreeSet<_> =
            self.final_log.into_iter().flatten().map(|&(_, value)| value).collect();
        let is_lost =
            |(offset, value): &&_| *offset >= self.trimmed_before && !survivors.contains(value);
        for &(offset, value) in self.seen.iter().filter(is_lost) {
            let is_passed = self.final_log.is_some() && Some(offset) <= self.highest_read;
            let anomaly = if is_passed { Anomaly::LostWrite } else { Anomaly::UnseenWrite };
            report(anomaly, format!("{value:?} was at {offset}"));
        }
    }
}
