//! What handlers call down to, and the calls that several of them share.

use std::ops::Range;
use std::sync::Arc;

use metrics::Histogram;
use tokio::sync::Mutex;

use super::dispatch::request_timers;
use crate::config::Config;
use crate::controller::{Draft, Layout, NewTopic, TopicError};
use crate::coordinator::Coordinator;
use crate::env::{Env, Tasks};
use crate::group::Groups;
use crate::metrics::Metrics;
use crate::partition::{FetchSessions, Partitions};
use crate::quorum::{Quorum, QuorumError};
use crate::types::{OFFSETS_TOPIC, ProducerId, TopicId, is_internal_topic};
use crate::wire::Budget;

pub(crate) struct Services {
    pub(super) env: Env,
    pub(crate) config: Arc<Config>,
    pub(crate) budget: Budget,
    pub(super) partitions: Partitions,
    pub(super) fetch_sessions: FetchSessions,
    pub(super) groups: Coordinator<Groups>,
    pub(super) request_timers: Vec<Histogram>,
    quorum: Quorum,
    /// What is left of this broker's block.
    producer_ids: Mutex<Range<i64>>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum AdminError {
    #[error(transparent)]
    Topic(#[from] TopicError),
    #[error(transparent)]
    Quorum(#[from] QuorumError),
}

impl Services {
    pub(crate) fn new(
        env: Env,
        config: Arc<Config>,
        quorum: Quorum,
        partitions: Partitions,
        metrics: &Metrics,
        tasks: Tasks,
    ) -> Self {
        let group_config = config.groups.clone();
        let new_groups = move || Groups::new(group_config.clone());
        Self {
            budget: Budget::new(config.network_memory_bytes),
            fetch_sessions: FetchSessions::new(env.clone(), config.max_fetch_sessions),
            groups: Coordinator::new(
                OFFSETS_TOPIC,
                new_groups,
                env.clone(),
                partitions.clone(),
                tasks,
            ),
            request_timers: request_timers(metrics),
            producer_ids: Mutex::new(0..0),
            env,
            config,
            partitions,
            quorum,
        }
    }

    /// Decides on each item in turn, commits what was accepted unless `validate_only`, and waits
    /// until this broker serves the result.
    pub(super) async fn change_topics<I, T>(
        &self,
        items: Vec<I>,
        validate_only: bool,
        decide: impl Fn(&mut Draft, I) -> Result<T, TopicError>,
    ) -> Vec<Result<T, AdminError>> {
        let count = items.len();
        let decide_all =
            |draft: &mut Draft| items.into_iter().map(|item| Ok(decide(draft, item)?)).collect();
        if validate_only {
            return decide_all(&mut Draft::new((*self.quorum.image()).clone()));
        }
        let results = self.quorum.propose(decide_all).await;
        self.partitions.catch_up(&self.quorum.image()).await;
        results.unwrap_or_else(|error| (0..count).map(|_| Err(error.clone().into())).collect())
    }

    /// Creates topics with the broker's defaults, because a client has asked for them.
    pub(super) async fn auto_create(&self, names: Vec<&str>) -> Vec<Result<(), AdminError>> {
        self.change_topics(names, false, |draft, name| {
            let config = &self.config;
            let (mut partitions, mut replication_factor) =
                (config.default_partitions, config.default_replication_factor);
            let mut settings = Vec::new();
            if name == OFFSETS_TOPIC {
                let brokers = i16::try_from(draft.image().brokers.len()).unwrap_or(i16::MAX);
                (partitions, replication_factor) =
                    (config.offsets_partitions, config.offsets_replication_factor.min(brokers));
                let own = [
                    ("cleanup.policy", "compact"),
                    ("compression.type", "producer"),
                    ("segment.bytes", "104857600"),
                ];
                settings.extend(own.map(|(name, value)| (name.to_owned(), Some(value.to_owned()))));
            } else if is_internal_topic(name) {
                return Err(TopicError::UnknownName);
            }
            let layout = Layout::Counts { partitions, replication_factor };
            match draft.create_topic(NewTopic {
                id: TopicId(self.env.random_id()),
                name: name.to_owned(),
                layout,
                settings,
            }) {
                Ok(_) | Err(TopicError::Exists(_)) => Ok(()),
                Err(error) => Err(error),
            }
        })
        .await
    }

    pub(super) async fn new_producer_id(&self) -> Result<ProducerId, QuorumError> {
        let mut block = self.producer_ids.lock().await;
        loop {
            match block.next() {
                Some(id) => return Ok(ProducerId(id)),
                None => *block = self.quorum.propose(Draft::allocate_producer_ids).await?,
            }
        }
    }
}
