//! Makes each replica the leader or a follower, as its partition's state calls for. In Kafka this
//! is `makeLeader` and `makeFollower`.

use std::sync::Arc;

use super::task::ManagerTask;
use crate::base::internal_topics::is_internal_topic;
use crate::base::types::{LeaderEpoch, Offset, PartitionId};
use crate::cluster::controller::LogEnd;
use crate::cluster::metadata::{PartitionState, Topic};
use crate::config::TopicConfig;
use crate::partition::leadership::Leadership;
use crate::partition::replica::{Partition, PartitionError, Role};
use crate::storage::remote::RemoteLog;
use crate::storage::{CleanupOffsets, Log, LogError};

impl ManagerTask {
    /// Puts the replicas of `topic` into the next view. Unless `must_refresh`, a replica whose
    /// state and settings are the same as in `old_topic` is kept as it is.
    pub(super) async fn update_topic(
        &mut self,
        topic: &Topic,
        old_topic: Option<&Topic>,
        config: &Arc<TopicConfig>,
        must_refresh: bool,
    ) {
        let may_keep_replicas =
            !must_refresh && old_topic.is_some_and(|old| old.overrides == topic.overrides);
        let mut slots = Vec::with_capacity(topic.partitions.len());
        for (id, state) in topic.partitions_by_id() {
            let old_state = old_topic.and_then(|topic| topic.partition(id.index));
            let old_slot = self.view.slot(id).cloned();
            if may_keep_replicas
                && old_state == Some(state)
                && let Some(slot) = old_slot
            {
                slots.push(slot);
                continue;
            }
            if let Some(old_state) = old_state {
                self.unregister_role(id, old_state);
                if state.leader == Some(self.config.node_id) {
                    self.view.isr_counters.record_change(old_state, state);
                }
            }
            let old_replica = old_slot.and_then(Result::ok);
            slots.push(self.take_role(id, state, config, old_replica).await);
        }
        self.view.partitions.insert(topic.id, slots.into());
    }

    /// Builds the replica with the role that `state` gives this broker. An error is what requests
    /// for the partition will get.
    async fn take_role(
        &mut self,
        id: PartitionId,
        state: &PartitionState,
        config: &Arc<TopicConfig>,
        old_replica: Option<Partition>,
    ) -> Result<Partition, PartitionError> {
        let own_id = self.config.node_id;
        if !state.replicas.contains(&own_id) {
            return Err(PartitionError::NotLeader);
        }
        let log = self.log_in_epoch(id, state).await?;
        let topic = self.view.image.topics[&id.topic].clone();
        log.set_topic_name(&topic.name);
        let role = match old_replica {
            // Within one leader epoch, the leader keeps what it knows about its followers.
            Some(Partition { role: Role::Leader(leadership), epoch, .. })
                if epoch == state.leader_epoch =>
            {
                leadership.update(state, log.clone());
                Role::Leader(leadership)
            }
            _ if state.leader == Some(own_id) => {
                Role::Leader(Leadership::new(log.clone(), state, self.isr_proposals.clone()))
            }
            _ => Role::Follower { is_in_sync: state.isr.contains(&own_id) },
        };
        let replica = Partition {
            log,
            epoch: state.leader_epoch,
            config: config.clone(),
            tier: self.tier.clone(),
            traffic: self.view.traffic.entry(id.topic).or_default().clone(),
            is_internal: is_internal_topic(&topic.name),
            is_read_only: topic.is_read_only(),
            is_balancing: state.is_balancing,
            role,
        };
        self.register_role(id, state, &replica);
        Ok(replica)
    }

    /// The partition's log, once it has entered the leader epoch of `state`. From then on it
    /// refuses appends and truncations from earlier epochs.
    async fn log_in_epoch(
        &mut self,
        id: PartitionId,
        state: &PartitionState,
    ) -> Result<Log, LogError> {
        // Check the directory too: it goes offline a moment before its logs show a fault.
        let log = match self.logs.get(id) {
            Some(log) if log.dir().check_online().is_ok() && log.offsets().fault.is_none() => {
                log.clone()
            }
            _ => {
                self.unreported_offline.insert(id);
                return Err(LogError::Offline);
            }
        };
        let epoch = state.leader_epoch;
        if log.offsets().epoch != Some(epoch) {
            log.enter_epoch(epoch).await;
        }
        if state.leader == Some(self.config.node_id)
            && let Some(remote) = self.view.image.tiers.logs.get(&id)
        {
            continue_remote_tier(&log, epoch, remote).await?;
        }
        // `klamm storage repair` has left records out of this log. If it was elected all the same,
        // it now defines the partition. Otherwise it is emptied and copied anew. That is safe: the
        // broker has registered as one that may have lost records, and has not fetched since, so no
        // leader counts on this log.
        if let Some(leader) = state.leader
            && log.has_holes()
        {
            if leader == self.config.node_id {
                log.accept_holes().await?;
            } else {
                log.restart_at(epoch, CleanupOffsets::default(), &[]).await?;
            }
        }
        Ok(log)
    }

    /// Enters a replica in the list that the background task for its role reads.
    fn register_role(&mut self, id: PartitionId, state: &PartitionState, replica: &Partition) {
        if let Some(leadership) = replica.leadership() {
            if state.replicas.len() > 1 {
                self.view.led_with_followers.insert(id, leadership.clone());
            }
        } else if let Some(leader) = state.leader {
            self.view.followed_by_leader.entry(leader).or_default().insert(id, replica.clone());
        } else if state.needs_recovery() {
            let (end, last_epoch) = replica.log.end_and_epoch();
            let log_end = LogEnd {
                partition: id.into(),
                leader_epoch: replica.epoch.0,
                last_epoch: last_epoch.map(|epoch| epoch.0),
                end: end.0,
            };
            self.log_ends_for_recovery.insert(id, log_end);
        }
    }

    /// Undoes what [`Self::register_role`] did for `state`.
    pub(super) fn unregister_role(&mut self, id: PartitionId, state: &PartitionState) {
        self.view.led_with_followers.remove(&id);
        self.log_ends_for_recovery.remove(&id);
        let Some(leader) = state.leader else { return };
        let Some(followed) = self.view.followed_by_leader.get_mut(&leader) else { return };
        followed.remove(&id);
        if followed.is_empty() {
            self.view.followed_by_leader.remove(&leader);
        }
    }
}

/// Makes a leader's log begin at the end of the remote tier, if it lacks records that the bucket has.
/// That is so after a restore, a lost disk or an unclean election. What was uploaded was committed,
/// so it wins over whatever this log has at those offsets.
async fn continue_remote_tier(
    log: &Log,
    epoch: LeaderEpoch,
    remote: &RemoteLog,
) -> Result<(), LogError> {
    let end = remote.end();
    if log.head_offset() >= end {
        let last = Offset(end.0 - 1);
        let epochs = log.epoch_at(last).zip(remote.last_epoch());
        if log.log_start_offset() > last || epochs.is_none_or(|(own, uploaded)| own == uploaded) {
            return Ok(());
        }
        let saved_as = log.save_before_truncation(epoch, last).await?;
        let saved_as = saved_as.display();
        tracing::warn!(%saved_as, "this leader has other records than the bucket, so it drops its own");
    }
    log.restart_at(epoch, CleanupOffsets::starting_at(end), &[]).await
}
