//! Follows the metadata: creates and removes logs to match each image, then publishes a view.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use anyhow::bail;
use tokio::sync::watch;

use super::{Partition, PartitionError, View};
use crate::config::Config;
use crate::env::Tasks;
use crate::log::{Log, LogDir, LogError};
use crate::metadata::{Image, Topic};
use crate::types::PartitionId;

#[derive(Clone)]
pub(crate) struct Partitions {
    view: watch::Receiver<Arc<View>>,
}

impl Partitions {
    /// The first image must hold all that was ever committed: logs that it lacks are removed.
    pub(crate) async fn start(
        config: Arc<Config>,
        dirs: Vec<Arc<LogDir>>,
        mut images: watch::Receiver<Arc<Image>>,
        tasks: &Tasks,
    ) -> anyhow::Result<Self> {
        let image = images.borrow_and_update().clone();
        let mut stored: Vec<_> = dirs.iter().flat_map(LogDir::logs).collect();
        stored.sort_by_key(|log| std::cmp::Reverse(log.stored().bytes));
        let (mut logs, mut strays) = (BTreeMap::new(), Vec::new());
        for log in stored {
            let (id, is_empty) = (log.partition(), log.stored().bytes == 0);
            match logs.entry(id) {
                // The last run ended before it had carried out this deletion.
                _ if !image.topics.contains_key(&id.topic) => strays.push(log),
                Entry::Vacant(place) => drop(place.insert(log)),
                // Its directory failed while it was being created, and another took its place.
                Entry::Occupied(_) if is_empty => strays.push(log),
                Entry::Occupied(_) => bail!("partition {id} has records in two of log.dirs"),
            }
        }
        if !strays.is_empty() {
            tracing::info!(logs = strays.len(), "removing logs that the metadata no longer has");
        }
        let mut manager = Manager { config, dirs, logs, view: View::default() };
        manager.remove(&strays).await;

        let (publisher, view) = watch::channel(manager.follow(image).await);
        tasks.spawn("the partition manager", async move {
            while images.changed().await.is_ok() {
                let image = images.borrow_and_update().clone();
                publisher.send_replace(manager.follow(image).await);
            }
            Ok(())
        });
        Ok(Self { view })
    }

    pub(crate) fn view(&self) -> Arc<View> {
        self.view.borrow().clone()
    }

    /// Waits for a view that lacks a topic which `earlier` had, or which came and went since.
    pub(crate) async fn next_deletion(&self, earlier: &View) -> Option<Arc<View>> {
        let mut views = self.view.clone();
        views
            .wait_for(|view| view.deleted_topics > earlier.deleted_topics)
            .await
            .ok()
            .map(|view| view.clone())
    }

    /// Waits until the view is as new as `image`, or the broker stops.
    pub(crate) async fn catch_up(&self, image: &Image) {
        let _ = self.view.clone().wait_for(|view| view.image.version >= image.version).await;
    }
}

struct Manager {
    config: Arc<Config>,
    dirs: Vec<Arc<LogDir>>,
    logs: BTreeMap<PartitionId, Log>,
    view: View,
}

impl Manager {
    async fn follow(&mut self, image: Arc<Image>) -> Arc<View> {
        let old = std::mem::replace(&mut self.view.image, image.clone());
        let mut removed = Vec::new();
        for topic in old.topics.values().filter(|topic| !image.topics.contains_key(&topic.id)) {
            self.view.partitions.remove(&topic.id);
            self.view.deleted_topics += 1;
            removed.extend(topic.partitions_by_id().filter_map(|(id, _)| self.logs.remove(&id)));
        }
        self.remove(&removed).await;

        let is_changed = |topic: &&Arc<Topic>| {
            old.topics.get(&topic.id).is_none_or(|old| !Arc::ptr_eq(old, topic))
        };
        let changed: Vec<_> = image.topics.values().filter(is_changed).collect();
        let missing =
            changed.iter().flat_map(|topic| topic.partitions_by_id()).filter_map(|(id, state)| {
                (state.replicas.contains(&self.config.node_id) && !self.logs.contains_key(&id))
                    .then_some(id)
            });
        self.create(missing.collect()).await;
        for topic in changed {
            self.view.partitions.insert(topic.id, self.partitions_of(topic));
        }
        Arc::new(self.view.clone())
    }

    fn partitions_of(&self, topic: &Topic) -> Arc<[Result<Partition, PartitionError>]> {
        let config = Arc::new(self.config.for_topic(&topic.overrides));
        let partitions = topic.partitions_by_id().map(|(id, state)| {
            if state.leader != Some(self.config.node_id) {
                return Err(PartitionError::NotLeader);
            }
            let log = self.logs.get(&id).ok_or(LogError::Offline)?.clone();
            Ok(Partition { log, epoch: state.leader_epoch, config: config.clone() })
        });
        partitions.collect()
    }

    /// Puts each new log in the directory that has the fewest. A partition whose directory fails
    /// here stays without a log, and reports that to its clients.
    async fn create(&mut self, partitions: Vec<PartitionId>) {
        let online = self.dirs.iter().filter(|dir| dir.check_online().is_ok());
        let mut shares: Vec<_> = online.map(|dir| (dir, dir.log_count(), Vec::new())).collect();
        for partition in partitions {
            if let Some((_, _, share)) =
                shares.iter_mut().min_by_key(|(_, count, share)| count + share.len())
            {
                share.push(partition);
            }
        }
        for (dir, _, share) in shares.into_iter().filter(|(_, _, share)| !share.is_empty()) {
            let created = dir.create(share, self.view.image.version).await.unwrap_or_default();
            self.logs.extend(created.into_iter().map(|log| (log.partition(), log)));
        }
    }

    /// A directory that is offline keeps its logs until the next start finds them stray.
    async fn remove(&self, logs: &[Log]) {
        for dir in &self.dirs {
            let _offline = dir.remove(logs).await;
        }
    }
}
