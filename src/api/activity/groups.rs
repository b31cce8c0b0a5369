//! Finds the groups of this coordinator that stand still, keep rebalancing, or are about to lose records
//! to retention.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::MAX_ROWS;
use crate::api::Services;
use crate::base::types::TopicId;
use crate::cluster::metadata::Image;
use crate::config::{Config, Retention};
use crate::coordinator::group::{GroupProgress, Groups, Position};
use crate::partition::{Lag, lag_client};
use crate::protocol::activity::{Backlog, GroupSymptom, Rebalancing, Symptom};

/// Fewer rebalances in a row are an ordinary deployment.
const MIN_REBALANCES: u32 = 8;
/// A group is near retention once its lag has this share of what the topic keeps.
const NEAR_RETENTION: f64 = 0.8;
/// The default of `log.retention.check.interval.ms`.
const DELETION_DELAY_MS: u64 = 300_000;

pub(super) async fn symptoms(services: &Services, patience: Duration) -> Vec<GroupSymptom> {
    let answers = services.groups.look_at_all(Groups::progress).await;
    let groups = Vec::from_iter(answers.into_iter().flatten().flatten());
    let (env, view, now) = (&services.env, services.partitions.view(), Instant::now());

    let image = view.image.clone();
    let planning = env.side_job(move || {
        let positions = groups.iter().flat_map(|group| &group.positions);
        (lag_client::plan(&image, positions.map(|it| (it.partition, it.offset))), groups)
    });
    let (plan, groups) = planning.await;
    let lags =
        lag_client::measure(env, &services.broker_client, &view, services.config.node_id, plan)
            .await;

    let mut judge = Judge {
        image: view.image.clone(),
        config: services.config.clone(),
        retention: BTreeMap::new(),
        patience,
        now,
    };
    let judging = env.side_job(move || {
        let mut lags = lags.in_order(groups.iter().map(|it| it.positions.len()).sum()).into_iter();
        let mut found = Vec::new();
        for group in &groups {
            let measured =
                group.positions.iter().zip(&mut lags).filter_map(|(it, lag)| Some((it, lag?)));
            let behind = Vec::from_iter(measured.filter(|(_, lag)| lag.records > 0));
            let symptoms = [
                judge.rebalancing(group).map(Symptom::Rebalancing),
                judge.stalled(group, &behind).map(Symptom::Stalled),
                judge.near_retention(group, &behind).map(Symptom::NearRetention),
            ];
            let symptoms = symptoms.into_iter().filter(Option::is_some);
            found.extend(symptoms.map(|symptom| GroupSymptom { group: group.id.clone(), symptom }));
        }
        found.truncate(MAX_ROWS);
        found
    });
    judging.await
}

struct Judge {
    image: Arc<Image>,
    config: Arc<Config>,
    /// Of the topics that have been looked at.
    retention: BTreeMap<TopicId, Option<Retention>>,
    patience: Duration,
    now: Instant,
}

impl Judge {
    fn rebalancing(&self, group: &GroupProgress) -> Option<Rebalancing> {
        let (count, (first, last)) = (group.rebalances.count, group.rebalances.span?);
        let goes_on = last - first >= self.patience && self.now - last < self.patience;
        let within_ms = (last - first).as_millis() as u64;
        (goes_on && count >= MIN_REBALANCES).then_some(Rebalancing { count, within_ms })
    }

    fn stalled(&self, group: &GroupProgress, behind: &[(&Position, Lag)]) -> Option<Backlog> {
        // A member that has just been given a partition has had no time to commit.
        let is_settled =
            group.rebalances.span.is_none_or(|(_, last)| self.now - last >= self.patience);
        if !group.has_members || !is_settled {
            return None;
        }
        let stalled = behind.iter().filter_map(|&(position, lag)| {
            let waited = position.unchanged_for.min(Duration::from_millis(lag.millis));
            let age_ms = waited.as_millis() as u64;
            (waited >= self.patience).then(|| Backlog { age_ms, ..self.backlog(position, lag) })
        });
        worst(stalled.collect())
    }

    fn near_retention(
        &mut self,
        group: &GroupProgress,
        behind: &[(&Position, Lag)],
    ) -> Option<Backlog> {
        // Nobody is waiting for the records of a group that is empty and has already been overtaken.
        let at_risk = behind.iter().filter(|(_, lag)| group.has_members || !lag.is_overtaken);
        let near = at_risk.filter_map(|&(position, lag)| {
            let Retention { age, bytes } = self.retention_of(position.partition.topic)?;
            // A record that is much older than the limit has arrived with an old timestamp, and stays.
            let by_age = age.map(|it| it.as_millis() as u64).filter(|&limit| {
                let is_due =
                    lag.is_overtaken || lag.millis <= limit.saturating_add(DELETION_DELAY_MS);
                is_due && lag.millis as f64 >= NEAR_RETENTION * limit as f64
            });
            let by_size = bytes.filter(|&limit| lag.bytes as f64 >= NEAR_RETENTION * limit as f64);
            let (name, limit) = by_size.map(|it| ("bytes", it)).or(by_age.map(|it| ("ms", it)))?;
            let longer_retention = format!("retention.{name}={}", limit.saturating_mul(2));
            Some(Backlog { longer_retention, ..self.backlog(position, lag) })
        });
        worst(near.collect())
    }

    fn retention_of(&mut self, id: TopicId) -> Option<Retention> {
        let Self { image, config, retention, .. } = self;
        *retention.entry(id).or_insert_with(|| {
            let dynamic = image.dynamic_settings(config.node_id);
            config.for_topic(&image.topics.get(&id)?.overrides, &dynamic).retention
        })
    }

    fn backlog(&self, position: &Position, lag: Lag) -> Backlog {
        Backlog {
            topic: self.image.topic_name(position.partition.topic),
            partition: position.partition.index,
            offset: position.offset.0,
            records: lag.records,
            age_ms: lag.millis,
            ..Backlog::default()
        }
    }
}

fn worst(all: Vec<Backlog>) -> Option<Backlog> {
    let others = all.len().checked_sub(1)? as u32;
    all.into_iter()
        .max_by_key(|it| (it.age_ms, it.records))
        .map(|worst| Backlog { others, ..worst })
}
