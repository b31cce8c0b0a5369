//! The stage of a plan that evens out the brokers' bytes and traffic, once their counts are even.
//!
//! It plans at most one *swap*: a heavy broker gives a heavy partition to a light broker, and takes a
//! light one back. Four rules keep partitions from moving back and forth:
//!
//! - A swap changes no broker's count of replicas or of preferred leaders, so no other stage undoes it.
//! - It needs a gap that is large both by itself and beside the average, and it never turns that gap
//!   into one more than half as large the other way.
//! - A swap for bytes opens no such gap in traffic, and the other way round.
//! - A partition that has been swapped then stays for a long time (`BrokerTimers::recently_swapped`).

use std::collections::BTreeMap;

use super::Reason;
use super::planner::Planner;
use crate::base::types::BrokerId;
use crate::config::BalancerConfig;

/// The size of a broker's replicas, and the bytes for each second of the partitions that it should lead.
pub(super) type Weight = [i64; 2];
const BYTES: usize = 0;
const TRAFFIC: usize = 1;
/// A gap counts if it is more than the average divided by this.
const GAP_DIVISOR: i64 = 4;
/// A swap is chosen among this many partitions of each broker.
const CANDIDATES: usize = 32;

/// What a broker can give to another. A swap exchanges two of one kind.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Only the preferred leadership, to a broker that has a replica already.
    Leadership,
    /// A replica that is not the preferred leader.
    Follower,
    /// The replica that is.
    Leader,
}

#[derive(Default)]
pub(super) struct Holdings {
    pub(super) weight: Weight,
    movable: Vec<usize>,
}

/// Two brokers, and the dimension of [`Weight`] in which they are too far apart.
struct Gap<'a> {
    dimension: usize,
    heavy: (BrokerId, &'a Holdings),
    light: (BrokerId, &'a Holdings),
    tolerated: Weight,
}

impl Gap<'_> {
    fn size(&self, dimension: usize) -> i64 {
        self.heavy.1.weight[dimension] - self.light.1.weight[dimension]
    }

    /// What would be left of the gap after the swap. `None` if the swap breaks a rule, or does too little
    /// to be worth its cost.
    fn left_after(&self, given: Weight, taken: Weight) -> Option<i64> {
        let (own, other) = (self.dimension, 1 - self.dimension);
        let shift = |dimension: usize| given[dimension] - taken[dimension];
        let left = |dimension| self.size(dimension) - 2 * shift(dimension);
        let is_worthwhile = shift(own) > given[own] / 3 && shift(own) > self.size(own) / 1000;
        let spares_the_other =
            left(other).abs() <= self.size(other).abs().max(self.tolerated[other]);
        (is_worthwhile && left(own) >= -self.size(own) / 2 && spares_the_other)
            .then(|| left(own).abs())
    }
}

impl Planner<'_> {
    pub(super) fn even_out_weights(&mut self, config: &BalancerConfig) {
        // Sizes and rates are known only of replicas that are in place.
        if self.partitions.iter().any(|it| it.is_changed() || it.state.is_reassigning()) {
            return;
        }
        let mut holdings = self.holdings();
        holdings.retain(|&broker, _| self.replicas.total(broker).is_some());
        let least_gaps = [config.min_gap_bytes, config.min_gap_bytes_per_second];
        let tolerated = [BYTES, TRAFFIC].map(|dimension| {
            let total: i64 = holdings.values().map(|it| it.weight[dimension]).sum();
            least_gaps[dimension].max(total / holdings.len().max(1) as i64 / GAP_DIVISOR)
        });
        let stages = [
            (TRAFFIC, Reason::Traffic, &[Role::Leadership][..]),
            (BYTES, Reason::Bytes, &[Role::Follower, Role::Leader]),
            (TRAFFIC, Reason::Traffic, &[Role::Leader]),
        ];
        for (dimension, reason, roles) in stages {
            let mut ranked = Vec::from_iter(holdings.iter().map(|(&broker, it)| (broker, it)));
            ranked.sort_by_key(|(_, it)| it.weight[dimension]);
            let [lightest, .., heaviest] = ranked[..] else { return };
            let from_heaviest = ranked.iter().map(|&light| (heaviest, light));
            let to_lightest = ranked.iter().rev().skip(1).map(|&heavy| (heavy, lightest));
            let gaps = from_heaviest.chain(to_lightest).map(|(heavy, light)| Gap {
                dimension,
                heavy,
                light,
                tolerated,
            });
            for gap in gaps.filter(|gap| gap.size(dimension) > tolerated[dimension]) {
                let swaps =
                    roles.iter().filter_map(|&role| Some((self.best_swap(&gap, role)?, role)));
                if let Some(((_, given, taken), role)) = swaps.min_by_key(|&(swap, _)| swap) {
                    self.give(given, role, (gap.heavy.0, gap.light.0), reason);
                    return self.give(taken, role, (gap.light.0, gap.heavy.0), reason);
                }
            }
        }
    }

    /// What each broker has, by the plan so far.
    pub(super) fn holdings(&self) -> BTreeMap<BrokerId, Holdings> {
        let mut all =
            BTreeMap::from_iter(self.replicas.brokers().map(|it| (it, Holdings::default())));
        for (index, planned) in self.partitions.iter().enumerate() {
            for (position, &broker) in planned.replicas.iter().enumerate() {
                let holdings = all.entry(broker).or_default();
                holdings.weight[BYTES] += planned.bytes as i64;
                if position == 0 {
                    holdings.weight[TRAFFIC] += planned.bytes_per_second as i64;
                }
                if planned.is_movable && !planned.was_swapped {
                    holdings.movable.push(index);
                }
            }
        }
        all
    }

    /// What is left of the gap, and the partitions that the heavy broker gives and takes.
    fn best_swap(&self, gap: &Gap<'_>, role: Role) -> Option<(i64, usize, usize)> {
        let offers = |(from, holdings): (BrokerId, &Holdings), to, ideal: i64| {
            let movable = holdings.movable.iter();
            let mut offers = Vec::from_iter(
                movable.filter_map(|&index| Some((index, self.weight_of(index, role, from, to)?))),
            );
            offers.sort_by_key(|(_, weight)| (weight[gap.dimension] - ideal).abs());
            offers.truncate(CANDIDATES);
            offers
        };
        let to_give = offers(gap.heavy, gap.light.0, gap.size(gap.dimension) / 2);
        let to_take = offers(gap.light, gap.heavy.0, 0);
        let pairs =
            to_give.iter().flat_map(|given| to_take.iter().map(move |taken| (given, taken)));
        pairs
            .filter_map(|(given, taken)| {
                Some((gap.left_after(given.1, taken.1)?, given.0, taken.0))
            })
            .min()
    }

    /// The weight that would pass with this role in a partition. `None` if `from` lacks the role, or
    /// `to` cannot take it.
    fn weight_of(&self, index: usize, role: Role, from: BrokerId, to: BrokerId) -> Option<Weight> {
        let planned = &self.partitions[index];
        let (bytes, traffic) = (planned.bytes as i64, planned.bytes_per_second as i64);
        let (leads, has_replica) = (planned.replicas[0] == from, planned.replicas.contains(&to));
        let can_copy = || {
            !has_replica
                && self.fits(index, to, Reason::Bytes)
                && self.replicas_in_rack(index, from, to)
                    <= self.replicas_in_rack(index, from, from)
        };
        match role {
            Role::Leadership => (leads && has_replica).then_some([0, traffic]),
            Role::Follower => (!leads && can_copy()).then_some([bytes, 0]),
            Role::Leader => (leads && can_copy()).then_some([bytes, traffic]),
        }
    }

    fn give(&mut self, index: usize, role: Role, (from, to): (BrokerId, BrokerId), reason: Reason) {
        if role == Role::Leadership {
            let planned = &mut self.partitions[index];
            planned.replicas.sort_by_key(|&broker| broker != to);
            planned.note_reason(reason);
        } else {
            self.replace(index, from, to, reason);
        }
    }
}
