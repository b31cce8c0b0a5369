//! A scratch copy of the cluster's assignments, on which the balancer works out its moves.

use std::collections::{BTreeMap, BTreeSet};

use super::{Balancer, Move, Reason};
use crate::base::types::{BrokerId, PartitionId, TopicId};
use crate::cluster::controller::DiskUsage;
use crate::cluster::metadata::{BrokerState, Image, PartitionState};

/// The state of a plan while it is being made. Methods name a partition by its `index` in
/// `partitions`.
pub(super) struct Planner<'a> {
    pub(super) image: &'a Image,
    pub(super) partitions: Vec<PlannedPartition<'a>>,
    pub(super) replicas: BrokerLoad,
    disks: &'a DiskUsage,
    recently_full: &'a BTreeSet<BrokerId>,
    /// What each broker receives by the moves that are under way or planned.
    incoming_bytes: BTreeMap<BrokerId, u64>,
}

/// One partition, with the replicas that the plan has given it so far.
pub(super) struct PlannedPartition<'a> {
    pub(super) id: PartitionId,
    pub(super) state: &'a PartitionState,
    pub(super) replicas: Vec<BrokerId>,
    pub(super) bytes: u64,
    pub(super) bytes_per_second: u64,
    pub(super) was_swapped: bool,
    /// An operator has chosen its replicas, and the balancer is to respect that.
    pub(super) is_pinned: bool,
    /// Whether it may move merely to even out the load. It must be fully in sync, not pinned, and
    /// not moving already.
    pub(super) is_movable: bool,
    reason: Option<Reason>,
}

/// The number of replicas, or of preferred leaders, on each broker. Only brokers that are active,
/// and neither draining nor full, are counted.
pub(super) struct BrokerLoad {
    totals: BTreeMap<BrokerId, i64>,
    by_topic: BTreeMap<(TopicId, BrokerId), i64>,
}

impl<'a> Planner<'a> {
    pub(super) fn new(&Balancer { image, config, disks, timers }: &Balancer<'a>) -> Self {
        let planned = |(id, state): (_, &'a PartitionState)| {
            let is_pinned = state.is_pinned && !config.overrides_manual;
            let is_in_sync = state.isr.len() == state.replicas.len();
            PlannedPartition {
                id,
                state,
                replicas: state.target(),
                bytes: disks.size_of(id, &state.replicas),
                bytes_per_second: timers.traffic.get(&id).copied().unwrap_or(0),
                was_swapped: timers.recently_swapped.contains(&id),
                is_pinned,
                is_movable: !is_pinned && !state.is_reassigning() && is_in_sync,
                reason: None,
            }
        };
        let partitions: Vec<_> = image.partitions().map(planned).collect();
        let replicas = BrokerLoad::new(image, &partitions, usize::MAX);
        let mut planner = Self {
            image,
            replicas,
            partitions,
            disks,
            recently_full: &timers.recently_full,
            incoming_bytes: BTreeMap::new(),
        };
        for index in 0..planner.partitions.len() {
            for &broker in &planner.partitions[index].state.adding {
                planner.reserve_space(index, broker);
            }
        }
        planner
    }

    /// Whether `broker` has the space for a replica of this partition.
    ///
    /// A drain or a rebuild must happen, so it needs only what the replica may take on disk, which
    /// is 1.5 times its size. Any other move must leave the replica room to double before the disk
    /// is nearly full.
    pub(super) fn fits(&self, index: usize, broker: BrokerId, reason: Reason) -> bool {
        if self.recently_full.contains(&broker) {
            return false;
        }
        let incoming = self.incoming_bytes.get(&broker).copied().unwrap_or(0);
        let needed = incoming.saturating_add(self.partitions[index].bytes);
        if self.disks.is_cordoned(self.image, broker) {
            return false;
        }
        match reason {
            Reason::Drain | Reason::Rebuild => {
                needed.saturating_add(needed / 2) < self.disks.room_bytes(broker)
            }
            _ => needed.saturating_mul(2) < self.disks.spare_bytes(broker),
        }
    }

    pub(super) fn reserve_space(&mut self, index: usize, broker: BrokerId) {
        let incoming = self.incoming_bytes.entry(broker).or_default();
        *incoming = incoming.saturating_add(self.partitions[index].bytes);
    }

    /// The planned moves, with the most urgent first.
    pub(super) fn into_moves(self) -> Vec<Move> {
        let to_move = |PlannedPartition { id, state, replicas, reason, .. }: PlannedPartition| {
            let reason = reason?;
            let from = state.target();
            (replicas != from).then_some(Move {
                partition: id,
                from,
                to: replicas,
                reason,
                partition_epoch: state.partition_epoch,
            })
        };
        let mut moves: Vec<_> = self.partitions.into_iter().filter_map(to_move).collect();
        moves.sort_by_key(|it| it.reason);
        moves
    }
}

impl PlannedPartition<'_> {
    pub(super) fn is_changed(&self) -> bool {
        self.reason.is_some()
    }

    /// If several stages change a partition, the first one gives the reason.
    pub(super) fn note_reason(&mut self, reason: Reason) {
        self.reason.get_or_insert(reason);
    }
}

impl BrokerLoad {
    /// Counts only the `first` replicas of each partition. With 1, that counts preferred leaders.
    pub(super) fn new(image: &Image, partitions: &[PlannedPartition], first: usize) -> Self {
        let usable = image
            .staying_brokers()
            .filter(|it| it.status == BrokerState::Active && !it.full.everywhere);
        let totals = usable.map(|broker| (broker.id, 0)).collect();
        let mut load = Self { totals, by_topic: BTreeMap::new() };
        for planned in partitions {
            for &broker in planned.replicas.iter().take(first) {
                load.add(planned.id.topic, broker, 1);
            }
        }
        load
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

    /// Whether a [`Self::shift`] would bring the two brokers' totals closer together.
    pub(super) fn would_even_out(&self, from: BrokerId, to: BrokerId) -> bool {
        self.total(from).zip(self.total(to)).is_some_and(|(from, to)| from >= to + 2)
    }

    pub(super) fn is_even(&self) -> bool {
        let least = self.totals.values().min();
        let most = self.totals.values().max();
        least.zip(most).is_none_or(|(least, most)| most - least <= 1)
    }

    /// The average, rounded down and up.
    pub(super) fn average_bounds(&self) -> [i64; 2] {
        let sum: i64 = self.totals.values().sum();
        let brokers = self.totals.len().max(1) as i64;
        [sum / brokers, (sum + brokers - 1) / brokers]
    }
}
