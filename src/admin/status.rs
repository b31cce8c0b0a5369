//! Gathers the state of a cluster. A broker or controller that does not answer is reported as a
//! problem, and does not make the call fail.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use futures_util::future::join_all;
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::{
    DescribeClusterRequest, DescribeLogDirsRequest, DescribeQuorumRequest, ElectLeadersRequest,
};
use prost::Message;
use serde::Serialize;

use super::problems::{Problem, diagnose};
use super::topics::{Topic, is_internal};
use super::{Admin, BucketStatus, Error, Result, check_code, only_result, retry_for, wire};
use crate::base::types::Address;
use crate::cluster::quorum::Health;
use crate::config::NEARLY_FULL_FACTOR;
use crate::protocol::activity::{Reply, Request};
use crate::protocol::extensions::{ACKNOWLEDGE_TAG, HEALTH_TAG, STALLED_TAG};
use crate::protocol::mirror::MirrorStatus;

/// A voter that the leader has not heard from for this long counts as down.
const VOTER_SILENCE_MS: i64 = 3_000;
/// A broker that cannot be reached is tried once more, after this long.
const RETRY_BACKOFF: Duration = Duration::from_millis(250);

#[derive(Default, Serialize)]
pub(crate) struct Status {
    pub(crate) cluster_id: String,
    /// The active controller.
    pub(crate) controller: Option<i32>,
    pub(crate) voters: Vec<Voter>,
    pub(crate) brokers: Vec<Broker>,
    pub(crate) topics: usize,
    pub(crate) partitions: usize,
    /// How many partitions are being reassigned.
    pub(crate) moving: usize,
    /// The partitions that lost records or may have, as `TOPIC-INDEX`. A long list is cut short.
    pub(crate) losses: Vec<String>,
    /// Sorted with the most severe first.
    pub(crate) problems: Vec<Problem>,
    /// The parts that could not be checked, because the user's ACLs hide them.
    pub(crate) unchecked: BTreeSet<&'static str>,
}

#[derive(Serialize)]
pub(crate) struct Voter {
    pub(crate) id: i32,
    pub(crate) up: bool,
    /// How many entries of the metadata log it lacks.
    pub(crate) lag: i64,
    #[serde(skip)]
    pub(super) directory: uuid::Uuid,
}

#[derive(Default, Serialize)]
pub(crate) struct Broker {
    pub(crate) id: i32,
    pub(crate) address: String,
    pub(crate) rack: Option<String>,
    pub(crate) state: BrokerStatus,
    pub(crate) leaders: usize,
    pub(crate) replicas: usize,
    pub(crate) dirs: Vec<Directory>,
    #[serde(skip)]
    pub(super) min_free_bytes: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum BrokerStatus {
    #[default]
    Up,
    /// The controller has fenced the broker.
    Down,
    /// The broker is not fenced, but does not answer this client.
    Unreachable,
}

/// The same word as in JSON.
impl fmt::Display for BrokerStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Serialize)]
pub(crate) struct Directory {
    pub(crate) path: String,
    pub(crate) online: bool,
    /// Its writes have been waiting for the disk for long.
    pub(crate) stalled: bool,
    pub(crate) used_bytes: u64,
    pub(crate) free_bytes: Option<u64>,
    /// `None` unless it keeps growing.
    pub(crate) seconds_until_full: Option<u64>,
    /// Internal topics do not count, since nobody may shorten them.
    #[serde(skip)]
    pub(super) largest_topic: Option<LargestTopic>,
}

pub(super) struct LargestTopic {
    pub(super) name: String,
    pub(super) bytes: u64,
    /// The setting that would halve its largest partitions on disk. It is looked for only if space is short.
    pub(super) halving: Option<String>,
}

/// What `diagnose` needs beside the status.
#[derive(Default)]
pub(super) struct Evidence {
    pub(super) topics: Vec<Topic>,
    pub(super) has_no_controller: bool,
    pub(super) min_isr: BTreeMap<String, u64>,
    pub(super) health: Health,
    pub(super) mirrors: Vec<MirrorStatus>,
    pub(super) bucket: BucketStatus,
    pub(super) symptoms: Vec<(i32, Reply)>,
    /// Whether the internal topics count like any other.
    pub(super) with_internal: bool,
}

/// What the active controller says of the quorum and the cluster.
pub(super) struct QuorumReport {
    pub(super) leader: i32,
    pub(super) voters: Vec<Voter>,
    health: Health,
}

impl Admin {
    pub(crate) async fn status(&self, with_internal: bool) -> Result<Status> {
        let request = DescribeClusterRequest::default().with_include_fenced_brokers(true);
        let cluster = self.retry_any(&request, |reply| {
            check_code(reply.error_code, reply.error_message.as_ref()).map(|()| reply)
        });
        let cluster = cluster.await?;
        let mut evidence =
            Evidence { topics: self.topics().await?, with_internal, ..Evidence::default() };
        let mut status = Status { cluster_id: cluster.cluster_id.to_string(), ..Status::default() };
        let topics = || evidence.topics.iter().filter(|topic| with_internal || !topic.internal);
        let partitions = || topics().flat_map(|topic| &topic.partitions);
        status.topics = topics().count();
        status.partitions = partitions().count();
        for it in &cluster.brokers {
            let id = it.broker_id.0;
            status.brokers.push(Broker {
                id,
                address: Address { host: it.host.to_string(), port: it.port as u16 }.to_string(),
                rack: it.rack.as_ref().map(ToString::to_string),
                state: if it.is_fenced { BrokerStatus::Down } else { BrokerStatus::Up },
                leaders: partitions().filter(|it| it.leader == Some(id)).count(),
                replicas: partitions().filter(|it| it.replicas.contains(&id)).count(),
                ..Broker::default()
            });
        }
        status.brokers.sort_by_key(|broker| broker.id);

        // `min.insync.replicas` matters only for the topics that have a replica out of sync.
        let degraded = evidence.topics.iter().filter(|it| it.has_replica_outside_isr());
        let degraded: Vec<_> = degraded.map(|it| &*it.name).collect();
        let limit = self.timeout / 3;
        let inspections: Vec<_> =
            status.brokers.iter_mut().map(|it| self.inspect(it, limit)).collect();
        let (hidden, quorum, adding, min_isr, mirrors, bucket, symptoms) = tokio::join!(
            join_all(inspections),
            retry_for(limit, || self.ask_for_quorum()),
            retry_for(limit, || self.ask_for_adding_replicas()),
            retry_for(limit, || self.ask_for_topic_numbers(&degraded, "min.insync.replicas")),
            tokio::time::timeout(limit, self.mirror_statuses(None, false)),
            tokio::time::timeout(limit, self.bucket_status(false)),
            tokio::time::timeout(limit, self.ask_each_broker(Request::Symptoms(()))),
        );
        match quorum {
            Ok(QuorumReport { leader, voters, health }) => {
                status.controller = Some(leader);
                status.voters = voters;
                status.losses.clone_from(&health.losses);
                evidence.health = health;
            }
            Err(error) if error.is_forbidden() => {
                status.unchecked.insert("controllers");
            }
            Err(_) => evidence.has_no_controller = true,
        }
        if hidden.contains(&true) {
            status.unchecked.insert("disks");
        }
        evidence.min_isr = min_isr.unwrap_or_default();
        evidence.mirrors = mirrors.ok().and_then(Result::ok).unwrap_or_default();
        evidence.bucket = bucket.ok().and_then(Result::ok).unwrap_or_default();
        if let Ok(adding) = adding {
            status.moving = adding.partitions();
            adding.mark(&mut evidence.topics);
        }
        match symptoms {
            Ok(Ok(replies)) => evidence.symptoms = replies.rows,
            Ok(Err(error)) if error.is_forbidden() => drop(status.unchecked.insert("groups")),
            _ => {}
        }
        for (id, reply) in &evidence.symptoms {
            let dirs =
                status.brokers.iter_mut().filter(|it| it.id == *id).flat_map(|it| &mut it.dirs);
            for (dir, forecast) in dirs.zip(&reply.forecasts) {
                dir.seconds_until_full = forecast.seconds_until_full;
            }
        }
        let _advice_can_do_without =
            tokio::time::timeout(limit, self.find_halvings(&mut status.brokers)).await;
        status.problems = diagnose(&status, &evidence);
        status.problems.extend(self.symptom_problems(&evidence).await);
        status.problems.sort_by_key(|problem| problem.severity);
        Ok(status)
    }

    async fn find_halvings(&self, brokers: &mut [Broker]) {
        for Broker { dirs, min_free_bytes, .. } in brokers {
            for dir in dirs {
                let is_short =
                    dir.free_bytes.map(|free| free / NEARLY_FULL_FACTOR) < *min_free_bytes;
                if let Some(topic) = dir
                    .largest_topic
                    .as_mut()
                    .filter(|_| is_short || dir.seconds_until_full.is_some())
                {
                    topic.halving = self.halving(&topic.name).await;
                }
            }
        }
    }

    /// `None` if retention does not apply to the topic, or if it is not certain what it would delete.
    async fn halving(&self, name: &str) -> Option<String> {
        let settings = self.topic_settings(name).await.ok()?;
        let value = |name: &str| settings.iter().find(|it| it.name == name)?.value.as_deref();
        // `retention.bytes` would count what is in the bucket too, and delete nearly all of it.
        let setting = match value("remote.storage.enable") {
            Some("true") => "local.retention.bytes",
            _ if value("cleanup.policy")?.contains("delete") => "retention.bytes",
            _ => return None,
        };
        let mut topics = [self.topic(name).await.ok()?];
        self.fill_in_offsets(&mut topics).await;
        let largest = topics[0]
            .partitions
            .iter()
            .try_fold(0, |largest, it| Some(it.size_bytes?.max(largest)))?;
        Some(format!("{setting}={}", largest / 2))
    }

    /// Has the cluster forget the losses that it reports now, and returns how many there were.
    pub(crate) async fn acknowledge_losses(&self) -> Result<u32> {
        let health = self.retry(|| self.ask_for_quorum()).await?.health;
        let request = ElectLeadersRequest::default()
            .with_topic_partitions(Some(Vec::new()))
            .with_timeout_ms(self.timeout_ms())
            .with_unknown_tagged_field(
                ACKNOWLEDGE_TAG,
                health.version.to_be_bytes().to_vec().into(),
            );
        self.retry_any(&request, |reply| check_code(reply.error_code, None)).await?;
        Ok(health.loss_count)
    }

    /// Asks a broker about its data directories, and notes if it does not answer. Returns whether
    /// ACLs hide a part of the answer.
    async fn inspect(&self, broker: &mut Broker, limit: Duration) -> bool {
        if broker.state != BrokerStatus::Up {
            return false;
        }
        let id = broker.id;
        let request = DescribeLogDirsRequest::default().with_topics(None);
        let asking = tokio::time::timeout(limit, async {
            let mut reply = self.call(id, &request).await;
            if matches!(reply, Err(Error::Unreachable(_))) {
                tokio::time::sleep(RETRY_BACKOFF).await;
                reply = self.call(id, &request).await;
            }
            (reply, self.ask_for_broker_number(id, "log.dir.min.free.bytes").await)
        });
        let Ok((Ok(reply), min_free_bytes)) = asking.await else {
            broker.state = BrokerStatus::Unreachable;
            return false;
        };
        broker.min_free_bytes = min_free_bytes;
        for dir in &reply.results {
            let topics = Vec::from_iter(dir.topics.iter().map(|topic| {
                let sizes = || topic.partitions.iter().map(|it| it.partition_size.max(0) as u64);
                LargestTopic { name: topic.name.to_string(), bytes: sizes().sum(), halving: None }
            }));
            broker.dirs.push(Directory {
                path: dir.log_dir.to_string(),
                online: dir.error_code == 0,
                stalled: dir.unknown_tagged_fields.contains_key(&STALLED_TAG),
                used_bytes: topics.iter().map(|it| it.bytes).sum(),
                seconds_until_full: None,
                largest_topic: topics
                    .into_iter()
                    .filter(|it| it.bytes > 0 && !is_internal(&it.name))
                    .max_by_key(|it| it.bytes),
                free_bytes: dir.usable_bytes.try_into().ok(),
            });
        }
        reply.error_code != 0 || min_free_bytes.is_none()
    }

    pub(super) async fn ask_for_quorum(&self) -> Result<QuorumReport> {
        let topic = TopicData::default()
            .with_topic_name(wire("__cluster_metadata"))
            .with_partitions(vec![PartitionData::default()]);
        let request = DescribeQuorumRequest::default()
            .with_topics(vec![topic])
            .with_unknown_tagged_field(HEALTH_TAG, Default::default());
        let mut reply = self.call_any(&request).await?;
        check_code(reply.error_code, None)?;
        let health = reply.unknown_tagged_fields.remove(&HEALTH_TAG).unwrap_or_default();
        let health = Health::decode(health).map_err(|error| Error::Invalid(error.to_string()))?;
        let quorum = only_result(only_result(reply.topics)?.partitions)?;
        check_code(quorum.error_code, None)?;
        // These times are by the quorum leader's clock, which may differ from ours. So the latest
        // of them stands in for the present.
        let heard = quorum.current_voters.iter().map(|it| it.last_fetch_timestamp);
        let now = heard.max().unwrap_or_default();
        let voters = quorum.current_voters.iter().map(|it| Voter {
            id: it.replica_id.0,
            up: it.replica_id == quorum.leader_id
                || now - it.last_fetch_timestamp < VOTER_SILENCE_MS,
            lag: (quorum.high_watermark - it.log_end_offset.max(0)).max(0),
            directory: it.replica_directory_id,
        });
        let mut voters: Vec<_> = voters.collect();
        voters.sort_by_key(|voter| voter.id);
        Ok(QuorumReport { leader: quorum.leader_id.0, voters, health })
    }
}
