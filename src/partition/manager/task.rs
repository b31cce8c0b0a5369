//! The manager's task: applies each new metadata image to the local replicas.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::ensure;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use imbl::OrdMap;
use tokio::sync::{mpsc, watch};

use super::logs::Logs;
use super::moves::{MoveCommand, Moves};
use crate::base::env::Tasks;
use crate::base::types::{BrokerId, PartitionId, TopicId};
use crate::cluster::controller::LogEnd;
use crate::cluster::controller_client::ControllerClient;
use crate::cluster::metadata::{Image, Topic};
use crate::config::{Config, DynamicConfig, TopicConfig};
use crate::partition::leadership::IsrProposals;
use crate::partition::replica::PartitionError;
use crate::partition::replication::{ReplicaFetchClient, ReplicaFetcher};
use crate::partition::throttle::Throttles;
use crate::partition::tier::Tier;
use crate::partition::view::View;
use crate::storage::LogDir;

pub(super) struct ManagerTask {
    pub(super) config: Arc<Config>,
    pub(super) broker_epoch: u64,
    pub(super) controller_client: Arc<ControllerClient>,
    pub(super) tier: Arc<Tier>,
    pub(super) tasks: Tasks,
    pub(super) logs: Logs,
    pub(super) moves: Moves,
    /// The next view to publish.
    pub(super) view: View,
    pub(super) publisher: watch::Sender<Arc<View>>,
    pub(super) isr_proposals: Arc<IsrProposals>,
    pub(super) fetch_client: ReplicaFetchClient,
    pub(super) follower_throttles: Arc<Throttles>,
    /// A fetcher is never stopped. It idles while this broker follows nothing from its leader.
    pub(super) leaders_with_fetcher: BTreeSet<BrokerId>,
    /// Where this broker's logs end, for the partitions that have neither an ISR nor an eligible
    /// leader. The controller compares these ends to elect the longest log (KIP-966).
    pub(super) log_ends_for_recovery: OrdMap<PartitionId, LogEnd>,
    /// The replicas without a usable log that the image does not show as offline yet.
    pub(super) unreported_offline: BTreeSet<PartitionId>,
}

/// The topics whose replicas must be set up again, even if their metadata has not changed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Refresh {
    Nothing,
    /// One of the topic's logs has moved to another directory.
    Topic(TopicId),
    /// A directory has failed, or this broker's dynamic settings have changed.
    All,
}

impl Refresh {
    fn includes(self, topic: TopicId) -> bool {
        self == Self::All || self == Self::Topic(topic)
    }
}

/// A topic whose replicas need another look, with the settings that now apply to it.
struct ChangedTopic<'a> {
    topic: &'a Topic,
    config: Arc<TopicConfig>,
}

impl ManagerTask {
    pub(super) async fn run(
        mut self,
        mut images: watch::Receiver<Arc<Image>>,
        dirs: Vec<Arc<LogDir>>,
        mut move_commands: mpsc::Receiver<MoveCommand>,
    ) -> anyhow::Result<()> {
        let mut dir_failures: FuturesUnordered<_> = dirs.iter().map(|dir| dir.failure()).collect();
        loop {
            let refresh = tokio::select! {
                biased;
                Some(()) = dir_failures.next() => Refresh::All,
                changed = images.changed() => {
                    changed?;
                    Refresh::Nothing
                }
                Some(command) = move_commands.recv() => self.handle_move_command(command).await,
            };
            let image = images.borrow_and_update().clone();
            self.apply_image(image, refresh).await?;
        }
    }

    async fn handle_move_command(&mut self, command: MoveCommand) -> Refresh {
        match command {
            MoveCommand::Begin { partition, to, reply } => {
                let result = match self.logs.get(partition) {
                    Some(log) => self.moves.begin(log, &to).await.map_err(Into::into),
                    None => Err(PartitionError::NotLeader),
                };
                let _caller_is_gone = reply.send(result);
                Refresh::Nothing
            }
            MoveCommand::Finish { log_move, outcome } => {
                let topic = log_move.copy().partition().topic;
                if let Some(log) = self.moves.finish(log_move, outcome, &self.view.image).await {
                    self.logs.replace(log);
                }
                Refresh::Topic(topic)
            }
        }
    }

    /// Brings the logs and the roles in line with `image`, and then publishes a view of them.
    pub(super) async fn apply_image(
        &mut self,
        image: Arc<Image>,
        mut refresh: Refresh,
    ) -> anyhow::Result<()> {
        let own_id = self.config.node_id;
        ensure!(
            image.brokers.get(&own_id).is_some_and(|broker| broker.epoch == self.broker_epoch),
            "while this broker was out of reach, node.id {own_id} was unregistered or taken by another process"
        );
        let old_image = std::mem::replace(&mut self.view.image, image.clone());
        let dynamic_settings = image.dynamic_settings(own_id);
        if dynamic_settings != old_image.dynamic_settings(own_id) {
            refresh = Refresh::All;
        }
        let mut candidates = self.controller_client.changed_topics(&old_image, &image);
        match refresh {
            Refresh::Nothing => {}
            Refresh::Topic(topic) => candidates.extend([topic]),
            Refresh::All => candidates.extend(image.topics.keys()),
        }
        let mut changed = Vec::new();
        for topic in candidates.iter().filter_map(|id| image.topics.get(id)) {
            // Images share the topics that have not changed, so comparing pointers is enough.
            let is_same =
                old_image.topics.get(&topic.id).is_some_and(|old| Arc::ptr_eq(old, topic));
            if !is_same || refresh.includes(topic.id) {
                let config = Arc::new(self.config.for_topic(&topic.overrides, &dynamic_settings));
                changed.push(ChangedTopic { topic, config });
            }
        }

        let deleted = candidates.iter().filter(|id| !image.topics.contains_key(id));
        let mut unassigned = self.forget_topics(deleted.filter_map(|id| old_image.topics.get(id)));
        for ChangedTopic { topic, .. } in &changed {
            for (id, state) in topic.partitions_by_id() {
                if !state.replicas.contains(&own_id) {
                    unassigned.push(id);
                }
            }
        }
        self.prepare_logs(&changed, image.version, &dynamic_settings).await;
        for ChangedTopic { topic, config } in changed {
            let old_topic = old_image.topics.get(&topic.id).map(Arc::as_ref);
            self.update_topic(topic, old_topic, &config, refresh.includes(topic.id)).await;
        }
        self.remove_logs(unassigned).await;

        self.publisher.send_replace(Arc::new(self.view.clone()));
        self.report_to_controller(&image);
        self.start_fetchers();
        Ok(())
    }

    /// Takes deleted topics out of the view, and returns their partitions.
    fn forget_topics<'a>(
        &mut self,
        topics: impl Iterator<Item = &'a Arc<Topic>>,
    ) -> Vec<PartitionId> {
        let mut deleted = Vec::new();
        for topic in topics {
            self.view.partitions.remove(&topic.id);
            self.view.traffic.remove(&topic.id);
            self.view.deleted_topics += 1;
            for (id, state) in topic.partitions_by_id() {
                self.unregister_role(id, state);
                deleted.push(id);
            }
        }
        deleted
    }

    /// Creates the missing logs of this broker's replicas. Logs whose topic does not fsync every
    /// write are flagged as such, so that a start after a crash knows that they may have lost
    /// records.
    async fn prepare_logs(
        &mut self,
        topics: &[ChangedTopic<'_>],
        metadata_version: u64,
        dynamic: &DynamicConfig,
    ) {
        let mut assigned = Vec::new();
        let mut unsynced = Vec::new();
        for ChangedTopic { topic, config } in topics {
            for (id, state) in topic.partitions_by_id() {
                if !state.replicas.contains(&self.config.node_id) {
                    continue;
                }
                assigned.push(id);
                if config.flush_messages > 1 {
                    unsynced.push(id);
                }
            }
        }
        let is_cordoned = |dir: &LogDir| self.config.is_cordoned(dir.path(), dynamic);
        self.logs.create_missing(assigned, metadata_version, is_cordoned).await;
        self.logs.mark_unsynced(unsynced).await;
    }

    async fn remove_logs(&mut self, partitions: Vec<PartitionId>) {
        for &id in &partitions {
            self.moves.cancel(id).await;
            self.unreported_offline.remove(&id);
        }
        self.logs.remove(partitions).await;
    }

    fn report_to_controller(&mut self, image: &Image) {
        let log_ends = self.log_ends_for_recovery.values().copied().collect();
        self.controller_client.report_log_ends(log_ends);
        let known_offline = &image.brokers[&self.config.node_id].offline;
        self.unreported_offline.retain(|id| !known_offline.contains(id));
        self.controller_client.report_offline(self.unreported_offline.iter().copied());
    }

    /// Starts a fetcher for each leader that has none yet.
    fn start_fetchers(&mut self) {
        for &leader in self.view.followed_by_leader.keys() {
            let is_new = self.leaders_with_fetcher.insert(leader);
            if is_new {
                let fetcher = ReplicaFetcher::new(
                    self.fetch_client.clone(),
                    self.config.clone(),
                    self.broker_epoch,
                    leader,
                    self.publisher.subscribe(),
                    self.follower_throttles.clone(),
                );
                self.tasks.spawn("a replica fetcher", fetcher.run());
            }
        }
    }
}
