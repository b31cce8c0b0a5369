//! The stage of a plan that evens out the preferred leaders. It only reorders replicas, and copies
//! no data.

use std::collections::{BTreeMap, VecDeque};

use super::Reason;
use super::planner::{BrokerLoad, Planner};
use crate::base::types::BrokerId;

/// `handovers[from][to]` lists the partitions, by ascending index, whose preferred leader is `from`
/// and could be `to` instead.
type Handovers = BTreeMap<BrokerId, BTreeMap<BrokerId, Vec<usize>>>;

impl Planner<'_> {
    pub(super) fn even_out_leaders(&mut self) {
        let mut leaders = BrokerLoad::new(self.image, &self.partitions, 1);
        for index in 0..self.partitions.len() {
            let planned = &self.partitions[index];
            if !planned.is_movable {
                continue;
            }
            // First make the direct handovers that even out both the totals and their own topic.
            let topic = planned.id.topic;
            let from = planned.replicas[0];
            let evens_topic = |to| leaders.of_topic(topic, from) >= leaders.of_topic(topic, to) + 2;
            let replicas = planned.replicas.iter().copied();
            let candidates =
                replicas.filter(|&to| leaders.would_even_out(from, to) && evens_topic(to));
            if let Some(to) = candidates.min_by_key(|&to| leaders.total(to)) {
                self.set_preferred_leader(index, to, &mut leaders);
            }
        }
        while !leaders.is_even() && self.hand_over_in_chains(&mut leaders) {}
    }

    /// A busy broker and an idle one may have no partition in common. Leadership then passes along
    /// a chain of brokers, each giving one and taking one. Returns whether any chain was found.
    fn hand_over_in_chains(&mut self, leaders: &mut BrokerLoad) -> bool {
        let mut handovers = Handovers::new();
        for (index, planned) in
            self.partitions.iter().enumerate().filter(|(_, planned)| planned.is_movable)
        {
            for &to in planned.replicas[1..].iter().filter(|&&to| leaders.total(to).is_some()) {
                handovers
                    .entry(planned.replicas[0])
                    .or_default()
                    .entry(to)
                    .or_default()
                    .push(index);
            }
        }
        let mut has_passed = false;
        while let Some(chain) = shortest_chain(&handovers, leaders) {
            for (from, to) in chain {
                let lists = handovers.entry(from).or_default();
                let Some(index) = lists.get_mut(&to).and_then(Vec::pop) else { continue };
                // `from` no longer leads this partition, so it cannot hand it to anyone else.
                for list in lists.values_mut() {
                    if let Ok(position) = list.binary_search(&index) {
                        list.remove(position);
                    }
                }
                self.set_preferred_leader(index, to, leaders);
            }
            has_passed = true;
        }
        has_passed
    }

    fn set_preferred_leader(&mut self, index: usize, to: BrokerId, leaders: &mut BrokerLoad) {
        let planned = &mut self.partitions[index];
        leaders.shift(planned.id.topic, planned.replicas[0], to);
        planned.replicas.sort_by_key(|&broker| broker != to);
        planned.note_reason(Reason::Leaders);
    }
}

/// Searches breadth first for a chain of handovers from a broker to one with at least two leaders
/// fewer. The busiest broker is tried first.
fn shortest_chain(
    handovers: &Handovers,
    leaders: &BrokerLoad,
) -> Option<Vec<(BrokerId, BrokerId)>> {
    let mut starts: Vec<_> = leaders.brokers().collect();
    starts.sort_by_key(|&broker| leaders.total(broker));
    starts.into_iter().rev().find_map(|start| {
        let mut reached = vec![start];
        let mut queue = VecDeque::from([(start, Vec::new())]);
        while let Some((from, chain)) = queue.pop_front() {
            if leaders.would_even_out(start, from) {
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
