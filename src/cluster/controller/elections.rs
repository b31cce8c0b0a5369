//! Requests that change a partition's ISR or leader: AlterPartition, ElectLeaders, and the unclean
//! recovery of a partition that has no eligible leader left (KIP-966).

use std::collections::BTreeMap;

use super::partitions::PartitionChange;
use super::{MetadataDelta, TopicError};
use crate::base::env::when_testing_without;
use crate::base::types::{BrokerId, PartitionId};
use crate::cluster::metadata::stored::PartitionKey;
use crate::cluster::metadata::{BrokerState, PartitionState};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Election {
    Preferred,
    /// For a partition that has no leader, elect any running replica.
    Unclean,
}

/// A leader's request to change the ISR of one partition, as in Kafka's AlterPartition.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct IsrProposal {
    #[prost(message, required, tag = "1")]
    pub(crate) partition: PartitionKey,
    /// The request applies only to the state with this epoch.
    #[prost(int32, tag = "2")]
    pub(crate) partition_epoch: i32,
    #[prost(int32, repeated, tag = "3")]
    pub(crate) removed: Vec<i32>,
    /// Each new member, with the broker epoch under which it caught up.
    #[prost(btree_map = "int32, uint64", tag = "4")]
    pub(crate) added: BTreeMap<i32, u64>,
}

/// Where a replica's log ends. A broker reports this while the partition waits for an unclean
/// recovery.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct LogEnd {
    #[prost(message, required, tag = "1")]
    pub(crate) partition: PartitionKey,
    /// The partition's leader epoch at the time of measuring. It has no leader in that epoch, so
    /// the log cannot have changed for as long as the epoch lasts.
    #[prost(int32, tag = "2")]
    pub(crate) leader_epoch: i32,
    /// The leader epoch of the last record.
    #[prost(int32, optional, tag = "3")]
    pub(crate) last_epoch: Option<i32>,
    /// The log end offset.
    #[prost(int64, tag = "4")]
    pub(crate) end: i64,
}

impl MetadataDelta {
    /// Grants as much of a leader's request as is safe.
    ///
    /// The partition epoch rises even if nothing is granted. The leader therefore learns every
    /// outcome from the image, and no delayed copy of the request can succeed afterwards.
    pub(crate) fn alter_partition(&mut self, leader: BrokerId, proposal: &IsrProposal) {
        let id = proposal.partition.into();
        let Some(state) = self.image.partition(id) else { return };
        if state.leader != Some(leader) || state.partition_epoch != proposal.partition_epoch {
            return;
        }
        let is_admitted = |broker: BrokerId| {
            let Some(&caught_up_in) = proposal.added.get(&broker.0) else { return false };
            let Some(registered) = self.image.brokers.get(&broker) else { return false };
            // A broker that has restarted since it caught up may have lost those records (KIP-903).
            let mut is_same_process = registered.epoch == caught_up_in;
            when_testing_without!(CheckBrokerEpoch, { is_same_process = true });
            is_same_process && self.image.may_join_isr(broker, id)
        };
        let mut isr = state.isr.clone();
        isr.retain(|&broker| broker == leader || !proposal.removed.contains(&broker.0));
        for &broker in &state.replicas {
            if !state.isr.contains(&broker) && is_admitted(broker) {
                isr.push(broker);
            }
        }
        self.change_partition(id, PartitionChange::Isr(isr));
    }

    pub(crate) fn elect_leader(
        &mut self,
        topic: &str,
        index: i32,
        kind: Election,
    ) -> Result<(), TopicError> {
        let (id, state) = self.find_partition(topic, index)?;
        let change = match kind {
            Election::Preferred => self.preferred_election(id, state)?,
            Election::Unclean if state.leader.is_some() => {
                return Err(TopicError::ElectionNotNeeded);
            }
            Election::Unclean => {
                let mut candidates = state.last_known.iter().chain(&state.replicas).copied();
                let running = candidates
                    .find(|&broker| self.image.replica_status(broker, id) == BrokerState::Active);
                PartitionChange::ElectUnclean(running.ok_or(TopicError::NoReplicaAvailable)?)
            }
        };
        self.change_partition(id, change);
        Ok(())
    }

    pub(crate) fn restore_preferred_leaders(&mut self) {
        for (id, state) in self.image.clone().partitions() {
            if !state.is_reassigning()
                && let Ok(change) = self.preferred_election(id, state)
            {
                self.change_partition(id, change);
            }
        }
    }

    fn preferred_election(
        &self,
        id: PartitionId,
        state: &PartitionState,
    ) -> Result<PartitionChange, TopicError> {
        let preferred = state.replicas[0];
        if state.leader == Some(preferred) {
            Err(TopicError::ElectionNotNeeded)
        } else if state.isr.contains(&preferred)
            && self.image.status(preferred) == BrokerState::Active
            && !self.image.is_full(preferred, id)
        {
            Ok(PartitionChange::Elect(preferred))
        } else {
            Err(TopicError::PreferredLeaderUnavailable)
        }
    }

    /// Unclean recovery: for each partition with an empty ISR and an empty ELR, elects the replica
    /// with the longest log, once every replica that could be longest has reported.
    pub(crate) fn elect_longest_logs(&mut self, reports: &[(BrokerId, LogEnd)]) {
        let mut by_partition: BTreeMap<PartitionId, BTreeMap<BrokerId, LogEnd>> = BTreeMap::new();
        for &(broker, log) in reports {
            by_partition.entry(log.partition.into()).or_default().insert(broker, log);
        }
        for (id, logs) in by_partition {
            if let Some(state) = self.image.partition(id)
                && state.needs_recovery()
                && let Some(longest) = self.longest_log(id, state, logs)
            {
                self.change_partition(id, PartitionChange::ElectUnclean(longest));
            }
        }
    }

    /// `None` while a report is still awaited.
    fn longest_log(
        &self,
        id: PartitionId,
        state: &PartitionState,
        mut logs: BTreeMap<BrokerId, LogEnd>,
    ) -> Option<BrokerId> {
        let is_running = |broker| self.image.replica_status(broker, id) == BrokerState::Active;
        logs.retain(|&broker, log| {
            log.leader_epoch == state.leader_epoch.0
                && is_running(broker)
                && state.replicas.contains(&broker)
        });
        when_testing_without!(ElectLongestLog, {
            return logs.keys().copied().find(|broker| state.last_known.contains(broker));
        });
        let (&longest, log) = logs.iter().max_by_key(|(_, log)| (log.last_epoch, log.end))?;
        // Wait for the running replicas, and for those of the last known ELR. If the best log so
        // far is empty, wait for all: electing it would make every absent replica truncate
        // everything. A broker that is no longer registered is gone for good, though.
        let is_awaited = |broker| {
            is_running(broker)
                || state.last_known.contains(&broker)
                || (log.end == 0 && self.image.brokers.contains_key(&broker))
        };
        let have_all_reported =
            state.replicas.iter().all(|&broker| logs.contains_key(&broker) || !is_awaited(broker));
        have_all_reported.then_some(longest)
    }
}
