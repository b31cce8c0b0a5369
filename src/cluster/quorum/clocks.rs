//! Compares the nodes' wall clocks, whose readings reach the active controller in heartbeats.
//!
//! A node whose clock disagrees with the outcome deletes nothing by age. See `base::clock`.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::Instant;

use super::calls::ClockReading;
use crate::base::clock::{Anchor, Consensus, agree};
use crate::base::types::{BrokerId, Timestamp};

/// The clock of a node that has been silent for this long no longer counts. This is longer than any
/// heartbeat's wait.
const FORGET_AFTER: Duration = Duration::from_secs(90);
/// How long a new controller waits for the clocks of fenced brokers, before it trusts its own clock
/// alone.
const AWAIT_FENCED_FOR: Duration = Duration::from_secs(10 * 60);

pub(super) struct NodeClocks {
    began: Instant,
    by_node: BTreeMap<BrokerId, NodeClock>,
}

struct NodeClock {
    anchor: Anchor,
    is_doubted: bool,
}

impl NodeClocks {
    pub(super) fn new(now: Instant) -> Self {
        Self { began: now, by_node: BTreeMap::new() }
    }

    pub(super) fn awaits_fenced_brokers(&self, now: Instant) -> bool {
        now - self.began < AWAIT_FENCED_FOR
    }

    pub(super) fn record(&mut self, reading: ClockReading, now: Instant) {
        self.by_node.retain(|_, clock| now - clock.anchor.at < FORGET_AFTER);
        let anchor = Anchor { at: now, time: Timestamp(reading.wall_clock_ms) };
        self.by_node
            .insert(BrokerId(reading.node), NodeClock { anchor, is_doubted: reading.is_doubted });
    }

    /// The median time, if more than half of the clocks agree with it, and otherwise a dispute.
    /// `None` until `min_nodes` have reported.
    pub(super) fn consensus(&self, min_nodes: usize, now: Instant) -> Option<Consensus> {
        if self.by_node.len() < min_nodes {
            return None;
        }
        let mut times: Vec<_> =
            self.by_node.values().map(|clock| clock.anchor.time_at(now)).collect();
        times.sort_unstable();
        let median = *times.get(times.len().saturating_sub(1) / 2)?;
        let agreeing = times.iter().filter(|&&time| agree(time, median)).count();
        Some(if agreeing * 2 > times.len() {
            Consensus::Agreed(median)
        } else {
            Consensus::Disputed(*times.last()?)
        })
    }

    /// The nodes that do not trust their own clock, and what each clock shows.
    pub(super) fn doubted(&self, now: Instant) -> BTreeMap<i32, i64> {
        let doubted = self.by_node.iter().filter(|(_, clock)| clock.is_doubted);
        doubted.map(|(node, clock)| (node.0, clock.anchor.time_at(now).0)).collect()
    }
}

#[test]
fn a_time_needs_more_than_half_of_the_nodes() {
    const HOUR_MS: i64 = 3_600_000;
    let consensus = |times: &[i64]| {
        let now = Instant::now();
        let mut clocks = NodeClocks::new(now);
        for (&wall_clock_ms, node) in times.iter().zip(1..) {
            clocks.record(ClockReading { node, wall_clock_ms, is_doubted: false }, now);
        }
        clocks.consensus(2, now)
    };
    assert_eq!(consensus(&[HOUR_MS]), None);
    assert_eq!(consensus(&[0, HOUR_MS]), Some(Consensus::Disputed(Timestamp(HOUR_MS))));
    assert_eq!(consensus(&[0, 5, HOUR_MS, HOUR_MS]), Some(Consensus::Disputed(Timestamp(HOUR_MS))));
    assert_eq!(consensus(&[0, HOUR_MS, 5]), Some(Consensus::Agreed(Timestamp(5))));
    assert_eq!(consensus(&[0, -HOUR_MS, 5]), Some(Consensus::Agreed(Timestamp(0))));
}
