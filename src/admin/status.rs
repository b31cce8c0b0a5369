//! Gathers the state of a cluster. A part that does not answer is a finding, not a failure.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::future::join_all;
use kafka_protocol::messages::describe_quorum_request::{PartitionData, TopicData};
use kafka_protocol::messages::{
    DescribeClusterRequest, DescribeLogDirsRequest, DescribeQuorumRequest, ElectLeadersRequest,
};
use prost::Message;
use serde::Serialize;

use super::problems::{Problem, diagnose};
use super::topics::Topic;
use super::{Admin, Error, Result, check, only, retry_for, wire};
use crate::cluster::quorum::Health;
use crate::protocol::extensions::{ACKNOWLEDGE_TAG, HEALTH_TAG};

/// A voter that the leader has not heard from for this long counts as down.
const VOTER_SILENCE_MS: i64 = 3_000;
/// A broker that refuses connections gets this long to change its mind.
const SECOND_LOOK: Duration = Duration::from_millis(250);

#[derive(Default, Serialize)]
pub(crate) struct Status {
    pub(crate) cluster_id: String,
    /// The active one.
    pub(crate) controller: Option<i32>,
    pub(crate) voters: Vec<Voter>,
    pub(crate) brokers: Vec<Broker>,
    pub(crate) topics: usize,
    pub(crate) partitions: usize,
    /// Partitions that are being reassigned.
    pub(crate) moving: usize,
    /// The partitions that lost records or may have, as `TOPIC-INDEX`. The first, if there are many.
    pub(crate) losses: Vec<String>,
    /// The worst first.
    pub(crate) problems: Vec<Problem>,
    /// What the user's ACLs hide.
    pub(crate) unchecked: BTreeSet<&'static str>,
}

#[derive(Serialize)]
pub(crate) struct Voter {
    pub(crate) id: i32,
    pub(crate) up: bool,
}

#[derive(Default, Serialize)]
pub(crate) struct Broker {
    pub(crate) id: i32,
    pub(crate) address: String,
    pub(crate) rack: Option<String>,
    /// `up`, `down` if it is fenced, or `unreachable` from here.
    pub(crate) state: &'static str,
    pub(crate) leaders: usize,
    pub(crate) replicas: usize,
    pub(crate) dirs: Vec<Directory>,
    #[serde(skip)]
    pub(super) min_free_bytes: Option<u64>,
}

#[derive(Serialize)]
pub(crate) struct Directory {
    pub(crate) path: String,
    pub(crate) online: bool,
    pub(crate) used_bytes: u64,
    pub(crate) free_bytes: Option<u64>,
}

/// What `diagnose` needs beside the status.
#[derive(Default)]
pub(super) struct Evidence {
    pub(super) topics: Vec<Topic>,
    pub(super) has_no_controller: bool,
    pub(super) min_isr: BTreeMap<String, u64>,
    pub(super) health: Health,
}

/// What the active controller says of the quorum and the cluster.
pub(super) struct QuorumReport {
    leader: i32,
    pub(super) voters: Vec<Voter>,
    health: Health,
}

impl Admin {
    pub(crate) async fn status(&self) -> Result<Status> {
        let request = DescribeClusterRequest::default().with_include_fenced_brokers(true);
        let cluster = self.retry_any(&request, |reply| {
            check(reply.error_code, reply.error_message.as_ref()).map(|()| reply)
        });
        let cluster = cluster.await?;
        let mut evidence = Evidence { topics: self.topics().await?, ..Evidence::default() };
        let mut status = Status { cluster_id: cluster.cluster_id.to_string(), ..Status::default() };
        let partitions = || evidence.topics.iter().flat_map(|topic| &topic.partitions);
        (status.topics, status.partitions) = (evidence.topics.len(), partitions().count());
        for it in &cluster.brokers {
            let id = it.broker_id.0;
            status.brokers.push(Broker {
                id,
                address: super::Address { host: it.host.to_string(), port: it.port as u16 }
                    .to_string(),
                rack: it.rack.as_ref().map(ToString::to_string),
                state: if it.is_fenced { "down" } else { "up" },
                leaders: partitions().filter(|it| it.leader == Some(id)).count(),
                replicas: partitions().filter(|it| it.replicas.contains(&id)).count(),
                ..Broker::default()
            });
        }
        status.brokers.sort_by_key(|broker| broker.id);

        let short = evidence.topics.iter().filter(|it| it.is_short());
        let short: Vec<_> = short.map(|it| &*it.name).collect();
        let limit = self.timeout / 3;
        let inspections: Vec<_> =
            status.brokers.iter_mut().map(|it| self.inspect(it, limit)).collect();
        let (hidden, quorum, additions, min_isr) = tokio::join!(
            join_all(inspections),
            retry_for(limit, || self.ask_for_quorum()),
            retry_for(limit, || self.ask_for_additions()),
            retry_for(limit, || self.ask_for_topic_numbers(&short, "min.insync.replicas")),
        );
        match quorum {
            Ok(QuorumReport { leader, voters, health }) => {
                status.controller = Some(leader);
                status.voters = voters;
                status.losses.clone_from(&health.losses);
                evidence.health = health;
            }
            Err(error) if error.is_forbidden() => drop(status.unchecked.insert("controllers")),
            Err(_) => evidence.has_no_controller = true,
        }
        status.unchecked.extend(hidden.contains(&true).then_some("disks"));
        evidence.min_isr = min_isr.unwrap_or_default();
        if let Ok(additions) = additions {
            status.moving = additions.partitions();
            additions.mark(&mut evidence.topics);
        }
        status.problems = diagnose(&status, &evidence);
        Ok(status)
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
        self.retry_any(&request, |reply| check(reply.error_code, None)).await?;
        Ok(health.loss_count)
    }

    /// Fills in what only the broker itself knows. Returns whether ACLs hide a part of that.
    async fn inspect(&self, broker: &mut Broker, limit: Duration) -> bool {
        if broker.state != "up" {
            return false;
        }
        let (id, request) = (broker.id, DescribeLogDirsRequest::default().with_topics(None));
        let asking = tokio::time::timeout(limit, async {
            let mut reply = self.call(id, &request).await;
            if matches!(reply, Err(Error::Unreachable(_))) {
                tokio::time::sleep(SECOND_LOOK).await;
                reply = self.call(id, &request).await;
            }
            (reply, self.ask_for_broker_number(id, "log.dir.min.free.bytes").await)
        });
        let Ok((Ok(reply), min_free_bytes)) = asking.await else {
            broker.state = "unreachable";
            return false;
        };
        broker.min_free_bytes = min_free_bytes;
        for dir in &reply.results {
            let replicas = dir.topics.iter().flat_map(|topic| &topic.partitions);
            broker.dirs.push(Directory {
                path: dir.log_dir.to_string(),
                online: dir.error_code == 0,
                used_bytes: replicas.map(|it| it.partition_size.max(0) as u64).sum(),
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
        check(reply.error_code, None)?;
        let health = reply.unknown_tagged_fields.remove(&HEALTH_TAG).unwrap_or_default();
        let health = Health::decode(health).map_err(|error| Error::Invalid(error.to_string()))?;
        let quorum = only(only(reply.topics)?.partitions)?;
        check(quorum.error_code, None)?;
        // The times are the leader's, so the latest of them stands for its clock.
        let heard = quorum.current_voters.iter().map(|it| it.last_fetch_timestamp);
        let now = heard.max().unwrap_or_default();
        let voters = quorum.current_voters.iter().map(|it| Voter {
            id: it.replica_id.0,
            up: it.replica_id == quorum.leader_id
                || now - it.last_fetch_timestamp < VOTER_SILENCE_MS,
        });
        let mut voters: Vec<_> = voters.collect();
        voters.sort_by_key(|voter| voter.id);
        Ok(QuorumReport { leader: quorum.leader_id.0, voters, health })
    }
}
