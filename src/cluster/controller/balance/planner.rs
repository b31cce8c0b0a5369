//! A copy of the cluster's layout on which moves are tried out.

use std::collections::{BTreeMap, BTreeSet};

use super::{Balancer, Move, Reason};
use crate::base::types::{BrokerId, PartitionId, TopicId};
use crate::cluster::controller::DiskUsage;
use crate::cluster::metadata::{BrokerState, Image, PartitionState};

pub(super) struct Sketch<'a> {
    pub(super) image: &'a Image,
    pub(super) slots: Vec<Slot<'a>>,
    pub(super) replicas: Tally,
    disks: &'a DiskUsage,
    recently_full: &'a BTreeSet<BrokerId>,
    /// What each broker receives by the moves that are under way or planned.
    incoming_bytes: BTreeMap<BrokerId, u64>,
}

/// One partition.
pub(super) struct Slot<'a> {
    pub(super) id: PartitionId,
    pub(super) state: &'a PartitionState,
    pub(super) replicas: Vec<BrokerId>,
    pub(super) bytes: u64,
    /// An operator has chosen its replicas, and the balancer is to respect that.
    pub(super) is_pinned: bool,
    /// Whether it may be moved for the sake of evenness alone.
    pub(super) is_free: bool,
    reason: Option<Reason>,
}

/// Counts replicas or leaders, of the brokers that are up, and neither draining nor full.
pub(super) struct Tally {
    totals: BTreeMap<BrokerId, i64>,
    by_topic: BTreeMap<(TopicId, BrokerId), i64>,
}

impl<'a> Sketch<'a> {
    pub(super) fn new(&Balancer { image, config, disks, circumstances }: &Balancer<'a>) -> Self {
        let slot = |(id, state): (_, &'a PartitionState)| {
            let is_pinned = state.is_pinned && !config.overrides_manual;
            let is_in_sync = state.isr.len() == state.replicas.len();
            Slot {
                id,
                state,
                replicas: state.target(),
                bytes: disks.size_of(id, &state.replicas),
                is_pinned,
                is_free: !is_pinned && !state.is_reassigning() && is_in_sync,
                reason: None,
            }
        };
        let slots: Vec<_> = image.partitions().map(slot).collect();
        let replicas = Tally::new(image, &slots, usize::MAX);
        let mut sketch = Self {
            image,
            replicas,
            slots,
            disks,
            recently_full: &circumstances.recently_full,
            incoming_bytes: BTreeMap::new(),
        };
        for index in 0..sketch.slots.len() {
            for &broker in &sketch.slots[index].state.adding {
                sketch.reserve_space(index, broker);
            }
        }
        sketch
    }

    /// Whether `broker` has the space for a replica of this partition. A drain or a rebuild must
    /// happen, so it needs only what the replica may take on disk, which is half more than its size.
    /// Any other move leaves the replica room to double before the disk is nearly full.
    pub(super) fn fits(&self, index: usize, broker: BrokerId, reason: Reason) -> bool {
        let incoming = self.incoming_bytes.get(&broker).copied().unwrap_or(0);
        let needed = incoming.saturating_add(self.slots[index].bytes);
        match reason {
            _ if self.recently_full.contains(&broker) => false,
            Reason::Drain | Reason::Rebuild => {
                needed.saturating_add(needed / 2) < self.disks.room_bytes(broker)
            }
            _ => needed.saturating_mul(2) < self.disks.spare_bytes(broker),
        }
    }

    pub(super) fn reserve_space(&mut self, index: usize, broker: BrokerId) {
        let incoming = self.incoming_bytes.entry(broker).or_default();
        *incoming = incoming.saturating_add(self.slots[index].bytes);
    }

    /// The most urgent first.
    pub(super) fn into_moves(self) -> Vec<Move> {
        let to_move = |Slot { id, state, replicas, reason, .. }: Slot| {
            let (reason, from, partition_epoch) = (reason?, state.target(), state.partition_epoch);
            (replicas != from).then_some(Move {
                partition: id,
                from,
                to: replicas,
                reason,
                partition_epoch,
            })
        };
        let mut moves: Vec<_> = self.slots.into_iter().filter_map(to_move).collect();
        moves.sort_by_key(|it| it.reason);
        moves
    }
}

impl Slot<'_> {
    /// The first reason counts.
    pub(super) fn changes_for(&mut self, reason: Reason) {
        self.reason.get_or_insert(reason);
    }
}

impl Tally {
    /// Counts the `first` replicas of each partition.
    pub(super) fn new(image: &Image, slots: &[Slot], first: usize) -> Self {
        let usable = image
            .staying_brokers()
            .filter(|it| it.status == BrokerState::Active && !it.full.everywhere);
        let totals = usable.map(|broker| (broker.id, 0)).collect();
        let mut tally = Self { totals, by_topic: BTreeMap::new() };
        for slot in slots {
            slot.replicas.iter().take(first).for_each(|&it| tally.add(slot.id.topic, it, 1));
        }
        tally
    }

    fn add(&mut self, topic: TopicId, broker: BrokerId, count: i64) {
        if let Some(total) = self.totals.get_mut(&broker) {
            *total += count;
            *self.by_topic.entry((topic, broker)).or_default() += count;
        }
    }

    pub(super) fn shift(&mut self, topic: TopicId, from: BrokerId, to: BrokerId) {
        self.add(topic, from, -1);
        self.add(topic, to, 1);
    }

    pub(super) fn brokers(&self) -> impl Iterator<Item = BrokerId> {
        self.totals.keys().copied()
    }

    pub(super) fn total(&self, broker: BrokerId) -> Option<i64> {
        self.totals.get(&broker).copied()
    }

    pub(super) fn of_topic(&self, topic: TopicId, broker: BrokerId) -> i64 {
        self.by_topic.get(&(topic, broker)).copied().unwrap_or(0)
    }

    /// Whether a shift would bring the two totals closer.
    pub(super) fn is_downhill(&self, from: BrokerId, to: BrokerId) -> bool {
        self.total(from).zip(self.total(to)).is_some_and(|(from, to)| from >= to + 2)
    }

    pub(super) fn is_level(&self) -> bool {
        let (least, most) = (self.totals.values().min(), self.totals.values().max());
        least.zip(most).is_none_or(|(least, most)| most - least <= 1)
    }

    /// The average, rounded down and up.
    pub(super) fn fair_share(&self) -> [i64; 2] {
        let (sum, brokers) = (self.totals.values().sum::<i64>(), self.totals.len().max(1) as i64);
        [sum / brokers, (sum + brokers - 1) / brokers]
    }
}
