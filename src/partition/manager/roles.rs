//! Gives one replica the role that its partition's state calls for.

use std::sync::Arc;

use super::Manager;
use crate::base::types::{PartitionId, is_internal_topic};
use crate::cluster::controller::LogEnd;
use crate::cluster::metadata::PartitionState;
use crate::config::TopicConfig;
use crate::partition::leader::Leadership;
use crate::partition::{Partition, PartitionError, Role};
use crate::storage::{CleanupOffsets, Log, LogError};

impl Manager {
    /// Takes up the role that `state` gives this broker.
    pub(super) async fn assume(
        &mut self,
        id: PartitionId,
        state: &PartitionState,
        config: &Arc<TopicConfig>,
        current: Option<Partition>,
    ) -> Result<Partition, PartitionError> {
        let (own, epoch) = (self.config.node_id, state.leader_epoch);
        if !state.replicas.contains(&own) {
            return Err(PartitionError::NotLeader);
        }
        // A directory goes offline a moment before its logs show it.
        let is_usable =
            |log: &&Log| log.dir().check_online().is_ok() && log.offsets().fault.is_none();
        let Some(log) = self.logs.get(id).filter(is_usable).cloned() else {
            self.offline.insert(id);
            return Err(LogError::Offline.into());
        };
        let current = current.filter(|current| current.epoch == epoch);
        if log.offsets().epoch != Some(epoch) {
            log.enter_epoch(epoch).await;
        }
        if let Some(leader) = state.leader.filter(|_| log.has_holes()) {
            // It has registered as lossy, and has not fetched since, so nothing counts on it.
            match leader == own {
                true => log.accept_holes().await?,
                false => log.restart_at(epoch, CleanupOffsets::default(), &[]).await?,
            }
        }
        let role = match current.map(|current| current.role) {
            Some(Role::Leader(leadership)) => {
                leadership.update(state, log.clone());
                Role::Leader(leadership)
            }
            _ if state.leader == Some(own) => {
                Role::Leader(Leadership::new(log.clone(), state, self.proposals.clone()))
            }
            _ => Role::Follower { is_in_sync: state.isr.contains(&own) },
        };
        let is_internal = is_internal_topic(&self.view.image.topics[&id.topic].name);
        let traffic = self.view.traffic.entry(id.topic).or_default().clone();
        let (config, is_balancing) = (config.clone(), state.is_balancing);
        let partition = Partition { log, epoch, config, traffic, is_internal, is_balancing, role };

        match (&partition.role, state.leader) {
            (Role::Leader(_), _) if state.replicas.len() == 1 => {}
            (Role::Leader(leadership), _) => {
                drop(self.view.with_followers.insert(id, leadership.clone()))
            }
            (_, Some(leader)) => {
                drop(self.view.following.entry(leader).or_default().insert(id, partition.clone()))
            }
            (_, None) if state.needs_recovery() => {
                let (end, last_epoch) = partition.log.end_and_epoch();
                let last_epoch = last_epoch.map(|epoch| epoch.0);
                self.log_ends.insert(
                    id,
                    LogEnd { partition: id.into(), leader_epoch: epoch.0, last_epoch, end: end.0 },
                );
            }
            (_, None) => {}
        }
        Ok(partition)
    }

    /// Takes a partition off the lists that [`Self::assume`] put it on for `state`.
    pub(super) fn unlist(&mut self, id: PartitionId, state: &PartitionState) {
        self.view.with_followers.remove(&id);
        self.log_ends.remove(&id);
        if let Some(leader) = state.leader
            && let Some(followed) = self.view.following.get_mut(&leader)
            && followed.remove(&id).is_some()
            && followed.is_empty()
        {
            self.view.following.remove(&leader);
        }
    }
}
