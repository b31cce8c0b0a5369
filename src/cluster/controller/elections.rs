//! What leaders, operators and recovery ask of a partition's leadership and ISR.

use std::collections::BTreeMap;

use super::partitions::Goal;
use super::{MetadataDelta, TopicError};
use crate::base::env::Rule;
use crate::base::types::{BrokerId, PartitionId};
use crate::cluster::metadata::stored::PartitionKey;
use crate::cluster::metadata::{BrokerState, PartitionState};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Election {
    Preferred,
    /// Any running replica of a partition that has no leader.
    Unclean,
}

/// A leader's wish for its ISR.
#[derive(Clone, PartialEq, prost::Message)]
pub(crate) struct IsrProposal {
    #[prost(message, required, tag = "1")]
    pub(crate) partition: PartitionKey,
    /// The state that the leader wants to change.
    #[prost(int32, tag = "2")]
    pub(crate) partition_epoch: i32,
    #[prost(int32, repeated, tag = "3")]
    pub(crate) removed: Vec<i32>,
    /// Each new member, with the broker epoch under which it caught up.
    #[prost(btree_map = "int32, uint64", tag = "4")]
    pub(crate) added: BTreeMap<i32, u64>,
}

/// How far a replica of a partition that needs recovery reaches.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(crate) struct LogEnd {
    #[prost(message, required, tag = "1")]
    pub(crate) partition: PartitionKey,
    /// The leaderless epoch during which this was measured.
    #[prost(int32, tag = "2")]
    pub(crate) leader_epoch: i32,
    /// The epoch of the last record.
    #[prost(int32, optional, tag = "3")]
    pub(crate) last_epoch: Option<i32>,
    #[prost(int64, tag = "4")]
    pub(crate) end: i64,
}

impl MetadataDelta {
    /// A refusal uses up the partition epoch too. The leader thus learns every outcome from the
    /// image, and no delayed copy of a proposal can succeed after that.
    pub(crate) fn change_isr(&mut self, leader: BrokerId, proposal: &IsrProposal) {
        let id = proposal.partition.into();
        let is_current = |state: &&PartitionState| {
            state.leader == Some(leader) && state.partition_epoch == proposal.partition_epoch
        };
        let Some(state) = self.image.partition(id).filter(is_current) else { return };
        let is_admitted = |broker: &BrokerId| {
            let found = proposal.added.get(&broker.0).zip(self.image.brokers.get(broker));
            found.is_some_and(|(&epoch, known)| {
                self.image.may_join_isr(*broker, id)
                    && (known.epoch == epoch || !Rule::CheckBrokerEpoch.holds())
            })
        };
        let mut isr = state.isr.clone();
        isr.retain(|&broker| broker == leader || !proposal.removed.contains(&broker.0));
        isr.extend(
            state
                .replicas
                .iter()
                .filter(|broker| !state.isr.contains(broker) && is_admitted(broker)),
        );
        self.change_partition(id, Goal::Isr(isr));
    }

    pub(crate) fn elect_leader(
        &mut self,
        topic: &str,
        index: i32,
        kind: Election,
    ) -> Result<(), TopicError> {
        let (id, state) = self.find_partition(topic, index)?;
        let goal = match kind {
            Election::Preferred => self.preferred_election(id, state)?,
            Election::Unclean if state.leader.is_some() => {
                return Err(TopicError::ElectionNotNeeded);
            }
            Election::Unclean => {
                let mut candidates = state.last_known.iter().chain(&state.replicas).copied();
                let running = candidates
                    .find(|&broker| self.image.replica_status(broker, id) == BrokerState::Active);
                Goal::Force(running.ok_or(TopicError::NoReplicaAvailable)?)
            }
        };
        self.change_partition(id, goal);
        Ok(())
    }

    pub(crate) fn restore_preferred_leaders(&mut self) {
        for (id, state) in self.image.clone().partitions() {
            if !state.is_reassigning()
                && let Ok(goal) = self.preferred_election(id, state)
            {
                self.change_partition(id, goal);
            }
        }
    }

    fn preferred_election(
        &self,
        id: PartitionId,
        state: &PartitionState,
    ) -> Result<Goal, TopicError> {
        let preferred = state.replicas[0];
        if state.leader == Some(preferred) {
            Err(TopicError::ElectionNotNeeded)
        } else if state.isr.contains(&preferred)
            && self.image.status(preferred) == BrokerState::Active
            && !self.image.is_full(preferred, id)
        {
            Ok(Goal::Elect(preferred))
        } else {
            Err(TopicError::PreferredLeaderUnavailable)
        }
    }

    /// Elects the longest log of each partition that has no eligible replica left, once all that
    /// could be longest have reported.
    pub(crate) fn recover(&mut self, reports: &[(BrokerId, LogEnd)]) {
        let mut by_partition: BTreeMap<PartitionId, BTreeMap<BrokerId, LogEnd>> = BTreeMap::new();
        for &(broker, log) in reports {
            by_partition.entry(log.partition.into()).or_default().insert(broker, log);
        }
        for (id, logs) in by_partition {
            let state = self.image.partition(id).filter(|state| state.needs_recovery());
            if let Some(longest) = state.and_then(|state| self.longest_log(id, state, logs)) {
                self.change_partition(id, Goal::Force(longest));
            }
        }
    }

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
        if !Rule::ElectLongestLog.holds() {
            return logs.keys().copied().find(|broker| state.last_known.contains(broker));
        }
        let (&longest, log) = logs.iter().max_by_key(|(_, log)| (log.last_epoch, log.end))?;
        // An empty log would make every replica that is still away throw its records out.
        // A broker that is not registered is gone for good.
        let is_awaited = |broker| {
            is_running(broker)
                || state.last_known.contains(&broker)
                || (log.end == 0 && self.image.brokers.contains_key(&broker))
        };
        let is_complete =
            state.replicas.iter().all(|&broker| logs.contains_key(&broker) || !is_awaited(broker));
        is_complete.then_some(longest)
    }
}
