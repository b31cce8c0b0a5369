//! Where replicas go, and the one door for changes of leader and ISR.

use crate::metadata::{Image, PartitionState};
use crate::types::{BrokerId, LeaderEpoch};

pub(super) enum Goal {
    /// This broker has started again.
    Restarted(BrokerId),
}

/// Nothing else bumps an epoch. `None` means that nothing would change.
pub(super) fn change_partition(current: &PartitionState, goal: Goal) -> Option<PartitionState> {
    match goal {
        // The leader may have lost an unsynced tail and will reuse its offsets. Under a new epoch,
        // readers of the old records can tell (KIP-320).
        Goal::Restarted(broker) => (current.leader == Some(broker)).then(|| PartitionState {
            leader_epoch: LeaderEpoch(current.leader_epoch.0 + 1),
            partition_epoch: current.partition_epoch + 1,
            ..current.clone()
        }),
    }
}

pub(super) fn new_partition(replicas: Vec<BrokerId>) -> PartitionState {
    PartitionState {
        leader: replicas.first().copied(),
        isr: replicas.clone(),
        replicas,
        ..Default::default()
    }
}

/// Deals replicas to the brokers in turn, going on from where the last partition left off.
pub(super) fn place(
    image: &Image,
    partitions: usize,
    replication_factor: usize,
) -> Vec<Vec<BrokerId>> {
    let brokers: Vec<_> = image.brokers.keys().copied().collect();
    let replicas = |first| {
        (0..replication_factor).map(|step| brokers[(first + step) % brokers.len()]).collect()
    };
    (image.partition_count..).take(partitions).map(replicas).collect()
}
