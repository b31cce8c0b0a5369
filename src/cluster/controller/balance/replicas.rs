//! The stages of a plan that copy replicas to other brokers.

use std::cmp::Reverse;

use super::Reason;
use super::planner::{PlannedPartition, Planner};
use crate::base::types::BrokerId;
use crate::cluster::metadata::FullReplicas;

impl Planner<'_> {
    /// Replaces the replicas of brokers that are leaving, wherever another broker can take them.
    pub(super) fn move_replicas_off(
        &mut self,
        reason: Reason,
        is_leaving: impl Fn(BrokerId) -> bool,
    ) {
        for index in 0..self.partitions.len() {
            let PlannedPartition { id, state, .. } = self.partitions[index];
            if state.is_reassigning_manually() || state.leader.is_none() {
                continue;
            }
            for from in
                self.partitions[index].replicas.clone().into_iter().filter(|&it| is_leaving(it))
            {
                let best = self.possible_receivers(index, reason).min_by_key(|&to| {
                    let load = (self.replicas.of_topic(id.topic, to), self.replicas.total(to));
                    // Racks come first. Then prefer a broker that is in the ISR and about to lose
                    // its replica, since it need not copy anything.
                    (self.replicas_in_rack(index, from, to), !state.isr.contains(&to), load)
                });
                if let Some(to) = best {
                    self.replace(index, from, to, reason);
                }
            }
        }
    }

    /// Takes the largest replica that fits elsewhere off each full disk. Only one moves at a time,
    /// since the disk may no longer be full afterwards.
    pub(super) fn relieve_full_brokers(&mut self) {
        for broker in self.image.live_brokers().filter(|it| it.full != FullReplicas::default()) {
            let from = broker.id;
            if self.partitions.iter().any(|planned| planned.state.removing.contains(&from)) {
                continue;
            }
            let mut movable: Vec<_> = (0..self.partitions.len()).collect();
            movable.retain(|&index| {
                let PlannedPartition { id, state, is_pinned, ref replicas, .. } =
                    self.partitions[index];
                let can_move = !is_pinned && !state.is_reassigning() && state.leader.is_some();
                can_move && replicas.contains(&from) && self.image.is_full(from, id)
            });
            movable.sort_by_key(|&index| Reverse(self.partitions[index].bytes));
            let best = movable.into_iter().find_map(|index| {
                let receivers = self.possible_receivers(index, Reason::Space);
                let to = receivers.min_by_key(|&to| {
                    (self.replicas_in_rack(index, from, to), self.replicas.total(to))
                })?;
                Some((index, to))
            });
            if let Some((index, to)) = best {
                self.replace(index, from, to, Reason::Space);
            }
        }
    }

    /// Separates replicas that are in the same rack although another rack has fewer of them.
    pub(super) fn spread_over_racks(&mut self) {
        for index in 0..self.partitions.len() {
            while self.partitions[index].is_movable {
                let in_same_rack = self.partitions[index].replicas.iter().copied();
                let in_same_rack =
                    in_same_rack.filter(|&from| self.replicas_in_rack(index, from, from) > 0);
                let pairs = in_same_rack.flat_map(|from| {
                    self.possible_receivers(index, Reason::Racks).map(move |to| (from, to))
                });
                let best = pairs
                    .filter(|&(from, to)| {
                        self.replicas_in_rack(index, from, to)
                            < self.replicas_in_rack(index, from, from)
                    })
                    .min_by_key(|&(from, to)| {
                        (self.replicas.total(to), Reverse(self.replicas.total(from)))
                    });
                let Some((from, to)) = best else { break };
                self.replace(index, from, to, Reason::Racks);
            }
        }
    }

    /// Evens out the number of replicas on each broker, in passes that grow more permissive.
    ///
    /// The first passes move replicas only from brokers above the average to brokers below it, so
    /// that no replica has to move back. Within each pass, moves that also even out their own topic
    /// come first, since load comes by topic.
    pub(super) fn even_out_replicas(&mut self) {
        let [least, most] = self.replicas.average_bounds();
        for bounds in [(most, least), (most, most), (least, least), (i64::MIN, i64::MAX)] {
            for min_topic_gap in [2, 1, i64::MIN] {
                while self.even_out_once(min_topic_gap, bounds) {}
            }
        }
    }

    /// Moves replicas from brokers with more than `above` to brokers with fewer than `below`. The
    /// giver must have at least `min_topic_gap` more replicas of the topic than the receiver.
    /// Returns whether anything moved.
    fn even_out_once(&mut self, min_topic_gap: i64, (above, below): (i64, i64)) -> bool {
        let mut has_moved = false;
        for index in 0..self.partitions.len() {
            let planned = &self.partitions[index];
            let load = &self.replicas;
            if load.is_even() {
                return false;
            } else if !planned.is_movable {
                continue;
            }
            let topic_gap = |from, to| {
                load.of_topic(planned.id.topic, from) - load.of_topic(planned.id.topic, to)
            };
            let is_within_bounds =
                |from, to| load.total(from) > Some(above) && load.total(to) < Some(below);
            let pairs = planned.replicas.iter().flat_map(|&from| {
                self.possible_receivers(index, Reason::Replicas).map(move |to| (from, to))
            });
            let best = pairs
                .filter(|&(from, to)| load.would_even_out(from, to) && is_within_bounds(from, to))
                .filter(|&(from, to)| topic_gap(from, to) >= min_topic_gap)
                .filter(|&(from, to)| {
                    self.replicas_in_rack(index, from, to)
                        <= self.replicas_in_rack(index, from, from)
                })
                .min_by_key(|&(from, to)| (load.total(to), Reverse(load.total(from))));
            if let Some((from, to)) = best {
                self.replace(index, from, to, Reason::Replicas);
                has_moved = true;
            }
        }
        has_moved
    }

    /// The brokers that could take a replica of this partition.
    fn possible_receivers(&self, index: usize, reason: Reason) -> impl Iterator<Item = BrokerId> {
        self.replicas.brokers().filter(move |&broker| {
            !self.partitions[index].replicas.contains(&broker) && self.fits(index, broker, reason)
        })
    }

    /// How many replicas, other than `leaving`, are in the rack of `broker`.
    pub(super) fn replicas_in_rack(
        &self,
        index: usize,
        leaving: BrokerId,
        broker: BrokerId,
    ) -> usize {
        let rack = |id| self.image.brokers.get(&id).map(|broker| &broker.rack);
        let others = self.partitions[index].replicas.iter().filter(|&&other| other != leaving);
        others.filter(|&&other| rack(other) == rack(broker)).count()
    }

    pub(super) fn replace(&mut self, index: usize, from: BrokerId, to: BrokerId, reason: Reason) {
        let planned = &mut self.partitions[index];
        for broker in &mut planned.replicas {
            if *broker == from {
                *broker = to;
            }
        }
        planned.note_reason(reason);
        self.replicas.shift(planned.id.topic, from, to);
        self.reserve_space(index, to);
    }
}
