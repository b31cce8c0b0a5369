//! Levels the preferred leaders. That only reorders replicas, and copies nothing.

use std::collections::{BTreeMap, VecDeque};

use super::Reason;
use super::planner::{Sketch, Tally};
use crate::base::types::BrokerId;

/// For each broker and each other one, the partitions that it could hand to that.
type Handovers = BTreeMap<BrokerId, BTreeMap<BrokerId, Vec<usize>>>;

impl Sketch<'_> {
    pub(super) fn level_leaders(&mut self) {
        let mut leaders = Tally::new(self.image, &self.slots, 1);
        for index in 0..self.slots.len() {
            let slot = &self.slots[index];
            let (topic, from) = (slot.id.topic, slot.replicas[0]);
            let evens_topic = |to| leaders.of_topic(topic, from) >= leaders.of_topic(topic, to) + 2;
            let fit = slot.replicas.iter().copied();
            let fit =
                fit.filter(|&to| slot.is_free && leaders.is_downhill(from, to) && evens_topic(to));
            if let Some(to) = fit.min_by_key(|&to| leaders.total(to)) {
                self.prefer(index, to, &mut leaders);
            }
        }
        while !leaders.is_level() && self.pass_along(&mut leaders) {}
    }

    /// Two brokers may share no partition, so others pass the surplus on. Returns whether any did.
    fn pass_along(&mut self, leaders: &mut Tally) -> bool {
        let mut handovers = Handovers::new();
        for (index, slot) in self.slots.iter().enumerate().filter(|(_, slot)| slot.is_free) {
            for &to in slot.replicas[1..].iter().filter(|&&to| leaders.total(to).is_some()) {
                handovers.entry(slot.replicas[0]).or_default().entry(to).or_default().push(index);
            }
        }
        let mut has_passed = false;
        while let Some(chain) = shortest_chain(&handovers, leaders) {
            for (from, to) in chain {
                let lists = handovers.entry(from).or_default();
                let Some(index) = lists.get_mut(&to).and_then(Vec::pop) else { continue };
                // The lists are sorted.
                for list in lists.values_mut() {
                    list.binary_search(&index).into_iter().for_each(|place| _ = list.remove(place));
                }
                self.prefer(index, to, leaders);
            }
            has_passed = true;
        }
        has_passed
    }

    fn prefer(&mut self, index: usize, to: BrokerId, leaders: &mut Tally) {
        let slot = &mut self.slots[index];
        leaders.shift(slot.id.topic, slot.replicas[0], to);
        slot.replicas.sort_by_key(|&broker| broker != to);
        slot.changes_for(Reason::Leaders);
    }
}

/// The handovers from the busiest broker that has a way to one with at least two leaders fewer.
fn shortest_chain(handovers: &Handovers, leaders: &Tally) -> Option<Vec<(BrokerId, BrokerId)>> {
    let mut starts: Vec<_> = leaders.brokers().collect();
    starts.sort_by_key(|&broker| leaders.total(broker));
    starts.into_iter().rev().find_map(|start| {
        let (mut reached, mut queue) = (vec![start], VecDeque::from([(start, Vec::new())]));
        while let Some((from, chain)) = queue.pop_front() {
            if leaders.is_downhill(start, from) {
                return Some(chain);
            }
            let lists = handovers.get(&from).into_iter().flatten();
            let mut next: Vec<_> =
                lists.filter(|(to, list)| !list.is_empty() && !reached.contains(to)).collect();
            next.sort_by_key(|&(&to, _)| leaders.total(to));
            for (&to, _) in next {
                reached.push(to);
                queue.push_back((to, [&chain[..], &[(from, to)]].concat()));
            }
        }
        None
    })
}
