//! The moves that copy a replica to another broker.

use std::cmp::Reverse;

use super::Reason;
use super::planner::{Sketch, Slot};
use crate::base::types::BrokerId;
use crate::cluster::metadata::FullReplicas;

impl Sketch<'_> {
    /// Replaces the replicas of brokers that are leaving, wherever another broker can take them.
    pub(super) fn evacuate(&mut self, reason: Reason, is_leaving: impl Fn(BrokerId) -> bool) {
        for index in 0..self.slots.len() {
            let Slot { id, state, .. } = self.slots[index];
            if state.is_reassigning_manually() || state.leader.is_none() {
                continue;
            }
            for from in self.slots[index].replicas.clone().into_iter().filter(|&it| is_leaving(it))
            {
                let best = self.outsiders(index, reason).min_by_key(|&to| {
                    let load = (self.replicas.of_topic(id.topic, to), self.replicas.total(to));
                    // A broker that is about to lose its replica need not copy it.
                    (self.crowding(index, from, to), !state.isr.contains(&to), load)
                });
                best.into_iter().for_each(|to| self.replace(index, from, to, reason));
            }
        }
    }

    /// Takes the largest replica that fits elsewhere off each full disk. One at a time is enough to
    /// see whether the disk is still full afterwards.
    pub(super) fn relieve_full_brokers(&mut self) {
        for broker in self.image.live_brokers().filter(|it| it.full != FullReplicas::default()) {
            let from = broker.id;
            if self.slots.iter().any(|slot| slot.state.removing.contains(&from)) {
                continue;
            }
            let mut movable: Vec<_> = (0..self.slots.len()).collect();
            movable.retain(|&index| {
                let Slot { id, state, is_pinned, ref replicas, .. } = self.slots[index];
                let can_move = !is_pinned && !state.is_reassigning() && state.leader.is_some();
                can_move && replicas.contains(&from) && self.image.is_full(from, id)
            });
            movable.sort_by_key(|&index| Reverse(self.slots[index].bytes));
            let best = movable.into_iter().find_map(|index| {
                let receivers = self.outsiders(index, Reason::Space);
                let to = receivers
                    .min_by_key(|&to| (self.crowding(index, from, to), self.replicas.total(to)))?;
                Some((index, to))
            });
            if let Some((index, to)) = best {
                self.replace(index, from, to, Reason::Space);
            }
        }
    }

    /// Separates replicas that share a rack although another has fewer.
    pub(super) fn spread_over_racks(&mut self) {
        for index in 0..self.slots.len() {
            while self.slots[index].is_free {
                let sharing = self.slots[index].replicas.iter().copied();
                let sharing = sharing.filter(|&from| self.crowding(index, from, from) > 0);
                let pairs = sharing.flat_map(|from| {
                    self.outsiders(index, Reason::Racks).map(move |to| (from, to))
                });
                let best = pairs
                    .filter(|&(from, to)| {
                        self.crowding(index, from, to) < self.crowding(index, from, from)
                    })
                    .min_by_key(|&(from, to)| {
                        (self.replicas.total(to), Reverse(self.replicas.total(from)))
                    });
                let Some((from, to)) = best else { break };
                self.replace(index, from, to, Reason::Racks);
            }
        }
    }

    /// Each broker first gives or takes only what it must, so that no replica has to move back. And
    /// load comes by topic, so the first moves are those that even out their topic too.
    pub(super) fn level_replicas(&mut self) {
        let [least, most] = self.replicas.fair_share();
        for bounds in [(most, least), (most, most), (least, least), (i64::MIN, i64::MAX)] {
            for topic_gap in [2, 1, i64::MIN] {
                while self.level_once(topic_gap, bounds) {}
            }
        }
    }

    /// Moves replicas from brokers with more than `above` to those with fewer than `below`.
    /// Returns whether anything moved.
    fn level_once(&mut self, topic_gap: i64, (above, below): (i64, i64)) -> bool {
        let mut has_moved = false;
        for index in 0..self.slots.len() {
            let (slot, tally) = (&self.slots[index], &self.replicas);
            if tally.is_level() {
                return false;
            } else if !slot.is_free {
                continue;
            }
            let gap =
                |from, to| tally.of_topic(slot.id.topic, from) - tally.of_topic(slot.id.topic, to);
            let is_fair =
                |from, to| tally.total(from) > Some(above) && tally.total(to) < Some(below);
            let pairs = slot.replicas.iter().flat_map(|&from| {
                self.outsiders(index, Reason::Replicas).map(move |to| (from, to))
            });
            let best = pairs
                .filter(|&(from, to)| tally.is_downhill(from, to) && is_fair(from, to))
                .filter(|&(from, to)| gap(from, to) >= topic_gap)
                .filter(|&(from, to)| {
                    self.crowding(index, from, to) <= self.crowding(index, from, from)
                })
                .min_by_key(|&(from, to)| (tally.total(to), Reverse(tally.total(from))));
            if let Some((from, to)) = best {
                self.replace(index, from, to, Reason::Replicas);
                has_moved = true;
            }
        }
        has_moved
    }

    /// The brokers that could take a replica of this partition.
    fn outsiders(&self, index: usize, reason: Reason) -> impl Iterator<Item = BrokerId> {
        self.replicas.brokers().filter(move |&broker| {
            !self.slots[index].replicas.contains(&broker) && self.fits(index, broker, reason)
        })
    }

    /// How many replicas, other than `leaving`, are in the rack of `broker`.
    fn crowding(&self, index: usize, leaving: BrokerId, broker: BrokerId) -> usize {
        let rack = |id| self.image.brokers.get(&id).map(|broker| &broker.rack);
        let others = self.slots[index].replicas.iter().filter(|&&other| other != leaving);
        others.filter(|&&other| rack(other) == rack(broker)).count()
    }

    fn replace(&mut self, index: usize, from: BrokerId, to: BrokerId, reason: Reason) {
        let slot = &mut self.slots[index];
        slot.replicas.iter_mut().filter(|broker| **broker == from).for_each(|broker| *broker = to);
        slot.changes_for(reason);
        self.replicas.shift(slot.id.topic, from, to);
        self.reserve_space(index, to);
    }
}
