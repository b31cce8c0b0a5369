//! Offsets that must never fall: the latest one of a partition, and the one that a group committed.
//!
//! As in Kafka, a leader that does not know yet that it was replaced may give an old answer. An
//! answer is therefore bound only by those from its own leader epoch or an earlier one, and only
//! by those that had arrived before it was asked for.

use std::collections::{BTreeMap, BTreeSet};

use super::{Anomaly, Findings};
use crate::base::types::{LeaderEpoch, Offset};
use crate::testing::sim::history::Event;

/// Answers so far, each with its place in the history.
#[derive(Default)]
struct Answers(Vec<(usize, LeaderEpoch, Offset)>);

impl Answers {
    fn floor(&self, asked: usize, epoch: LeaderEpoch) -> Option<Offset> {
        let binding = self.0.iter().filter(|answer| answer.0 < asked && answer.1 <= epoch);
        binding.map(|answer| answer.2).max()
    }
}

pub(super) fn check_latest(events: &[&Event], found: &mut Findings) {
    let mut partitions: BTreeMap<_, Answers> = BTreeMap::new();
    for (place, &event) in events.iter().enumerate() {
        match *event {
            Event::Read { partition, epoch, ref records, .. } => {
                let end = records.last().map(|(offset, _)| (place, epoch, offset.next()));
                partitions.entry(partition).or_default().0.extend(end);
            }
            Event::Latest { partition, epoch, offset, asked } => {
                let answers = partitions.entry(partition).or_default();
                if let Some(floor) = answers.floor(asked, epoch).filter(|&floor| offset < floor) {
                    let example = format!("{partition}: the end fell from {floor} to {offset}");
                    found.add(Anomaly::Regression, format!("{example} in epoch {epoch}"));
                }
                answers.0.push((place, epoch, offset));
            }
            _ => {}
        }
    }
}

pub(super) fn check_commits(events: &[&Event], found: &mut Findings) {
    let (mut answers, mut acknowledged) = (Answers::default(), BTreeSet::new());
    for (place, &event) in events.iter().enumerate() {
        match *event {
            Event::Committed { offset, epoch } => {
                acknowledged.insert(offset);
                answers.0.push((place, epoch, offset));
            }
            Event::CommitFetched { offset, epoch, asked } => {
                // A commit that was never answered may arrive late, and overwrite a newer one.
                let may_be_late = offset.is_some_and(|offset| !acknowledged.contains(&offset));
                let floor = answers.floor(asked, epoch);
                if offset < floor && !may_be_late {
                    let example = format!("the group's offset fell from {floor:?} to {offset:?}");
                    found.add(Anomaly::Regression, example);
                }
                answers.0.extend(offset.map(|offset| (place, epoch, offset)));
            }
            _ => {}
        }
    }
}
