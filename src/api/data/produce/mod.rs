//! Produce. v7 allows zstd, v8 names the bad records of a batch, v10 names a new leader, v11 adds
//! TRANSACTION_ABORTABLE, v12 belongs to transaction version 2 (KIP-890), and v13 addresses topics
//! by id.
//!
//! The first stage ([`handle`], with its steps in `admit.rs`) checks the batches and appends them
//! to their logs. The second ([`acknowledge`]) waits until they are stored, and with `acks=all`
//! until they are replicated.

mod admit;
pub(in crate::api) mod reordering;

use std::sync::Arc;

use anyhow::bail;
use bytes::Bytes;
use indexmap::IndexMap;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::produce_request::TopicProduceData;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse,
    TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use tokio::time::{Instant, timeout_at};

use super::leader_hints::LeaderHints;
use crate::api::Peer;
use crate::api::activity::Work;
use crate::api::convert::{millis, topic_ref, wire};
use crate::api::errors::{HandlerError, KafkaError, partition_code};
use crate::api::request::{HandlerResult, Request};
use crate::api::txn::coordinator_calls::transactional_id;
use crate::cluster::access::{Access, Denied};
use crate::partition::{Partition, PartitionError, TopicRef};
use crate::protocol::batch::BatchError;
use crate::storage::Appended;
use admit::{admit_all, append, verify_all};

#[derive(Clone, Debug, thiserror::Error)]
enum ProduceError {
    #[error(transparent)]
    Refused(#[from] HandlerError),
    #[error(transparent)]
    Denied(#[from] Denied),
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error(transparent)]
    Partition(#[from] PartitionError),
}

impl KafkaError for ProduceError {
    fn kind(&self) -> Code {
        match self {
            Self::Refused(error) => error.kind(),
            Self::Denied(error) => error.kind(),
            Self::Batch(error) => error.kind(),
            Self::Partition(error) => error.kind(),
        }
    }
}

const ACKS_ALL: i16 = -1;
/// The memory that a batch takes in the log writer's queues, beside its own bytes. The budget is
/// charged for it, since a request may hold very many tiny batches.
const OVERHEAD_BYTES_PER_BATCH: usize = 512;
/// The overhead of this many batches is free, so that a usual request waits for the budget only
/// once.
const UNCHARGED_BATCHES: usize = 16;

/// The records of a request, by topic and partition index.
type RecordsByTopic = IndexMap<TopicRef, IndexMap<i32, Bytes>>;

/// For each partition index of a topic: the partition with the result of the last step, or the
/// error at which it dropped out.
type PerPartition<T> = Results<(Partition, T)>;
type Results<T> = Vec<(i32, Result<T, ProduceError>)>;

pub(in crate::api) async fn handle(
    mut cx: Request<'_>,
    access: Access,
    request: ProduceRequest,
) -> HandlerResult {
    let sent = records_by_topic(request.topic_data, cx.version())?;
    let batches: usize = sent.values().map(IndexMap::len).sum();
    let overhead = batches.saturating_sub(UNCHARGED_BATCHES) * OVERHEAD_BYTES_PER_BATCH;
    cx.services.budget.bulk.grow(&mut cx.lease, overhead).await;

    // All batches are checked before the first is appended. The appends then follow each other
    // closely, and share one write to disk.
    let id = request.transactional_id.as_deref().map(transactional_id).transpose()?;
    let mut works = works(&cx, &sent);
    let mut admitted = admit_all(&mut cx, &access, request.acks, id.as_deref(), sent).await;
    if let Some(id) = id {
        verify_all(&cx, &id, &mut admitted).await;
    }
    let lease = Arc::new(cx.lease);
    let mut appended = Vec::with_capacity(admitted.len());
    for (topic, batches) in admitted {
        let results = append(&topic, batches, &lease, &cx.peer.reordering_guard);
        appended.push((topic, results));
    }

    let reply_to = cx.reply_to;
    if request.acks == 0 {
        record(cx.peer, &mut works, &appended);
        // The client reads no reply, so only a closed connection can make it refresh its metadata.
        for (_, result) in appended.iter().flat_map(|(_, partitions)| partitions) {
            if let Err(error) = result {
                bail!("it failed with acks=0: {error}");
            }
        }
        return reply_to.pending(async { Ok(None) });
    }
    let controller_client = cx.services.controller_client.clone();
    let peer = cx.peer.clone();
    let throttle_ms = cx.quota.throttle_ms;
    let replication_deadline = (request.acks == ACKS_ALL)
        .then(|| Instant::now() + millis(request.timeout_ms).unwrap_or_default());
    reply_to.reply_later(async move {
        let mut topics = Vec::with_capacity(appended.len());
        for (topic, partitions) in appended {
            let mut results = Vec::with_capacity(partitions.len());
            for (index, appended) in partitions {
                results.push((index, acknowledge(appended, replication_deadline).await));
            }
            topics.push((topic, results));
        }
        record(&peer, &mut works, &topics);
        let hints = LeaderHints::new(controller_client.image(), &peer);
        respond(topics, hints, reply_to.version).with_throttle_time_ms(throttle_ms)
    })
}

/// What counts for the client in each topic. Empty if the client is not counted.
fn works(cx: &Request<'_>, sent: &RecordsByTopic) -> Vec<Work> {
    if cx.peer.membership.get().is_none() {
        return Vec::new();
    }
    let view = cx.services.partitions.view();
    Vec::from_iter(sent.iter().map(|(topic, batches)| Work {
        topic: view.topic(topic).ok().map(|topic| topic.id),
        produced_bytes: batches.values().map(Bytes::len).sum(),
        ..Work::default()
    }))
}

/// `results` has the topics in the order of `works`.
fn record<T>(peer: &Peer, works: &mut [Work], results: &[(TopicRef, Results<T>)]) {
    for (work, (_, partitions)) in works.iter_mut().zip(results) {
        work.has_failed = partitions.iter().any(|(_, result)| result.is_err());
    }
    peer.record(works.iter().copied());
}

/// As in Kafka, if a partition is named twice, the last one counts.
fn records_by_topic(topics: Vec<TopicProduceData>, version: i16) -> anyhow::Result<RecordsByTopic> {
    let mut sent = RecordsByTopic::new();
    for topic in topics {
        let name = topic_ref(version >= 13, &topic.name, topic.topic_id)?;
        let partitions = topic.partition_data.into_iter();
        let records = partitions.map(|data| (data.index, data.records.unwrap_or_default()));
        sent.entry(name).or_default().extend(records);
    }
    Ok(sent)
}

fn respond(
    topics: Vec<(TopicRef, Results<PartitionProduceResponse>)>,
    mut hints: LeaderHints<'_>,
    version: i16,
) -> ProduceResponse {
    let mut response = ProduceResponse::default();
    for (topic, results) in topics {
        let mut answers = match &topic {
            TopicRef::Name(name) => TopicProduceResponse::default().with_name(wire(name)),
            TopicRef::Id(id) => TopicProduceResponse::default().with_topic_id(id.0),
        };
        for (index, result) in results {
            let leader = match result {
                Err(ProduceError::Partition(error)) if version >= 10 => {
                    hints.leader(&topic, index, error)
                }
                _ => None,
            };
            let mut answer =
                result.unwrap_or_else(|error| error_response(error, version)).with_index(index);
            if let Some((leader, epoch)) = leader {
                answer.current_leader = LeaderIdAndEpoch::default()
                    .with_leader_id(leader.0.into())
                    .with_leader_epoch(epoch.0);
            }
            answers.partition_responses.push(answer);
        }
        response.responses.push(answers);
    }
    response.node_endpoints.extend(hints.endpoints().map(|(id, (address, rack))| {
        let endpoint = NodeEndpoint::default().with_node_id(id.0.into()).with_rack(rack.map(wire));
        endpoint.with_host(wire(address.host)).with_port(address.port.into())
    }));
    response
}

/// Waits until this broker has stored a batch. With `acks=all` there is a `replication_deadline`,
/// and this also waits until the high watermark has passed the batch.
async fn acknowledge(
    appended: Result<(Partition, Appended), ProduceError>,
    replication_deadline: Option<Instant>,
) -> Result<PartitionProduceResponse, ProduceError> {
    let (partition, appended) = appended?;
    partition.await_stored(appended.end).await?;
    if let Some(deadline) = replication_deadline {
        let late = HandlerError(
            Code::RequestTimedOut,
            "Not every in-sync replica has stored the records in time.",
        );
        timeout_at(deadline, partition.await_high_watermark(appended.end))
            .await
            .map_err(|_| late)??;
    }
    let log_append_time =
        if partition.stamps_append_time() { appended.max_timestamp.0 } else { -1 };
    Ok(PartitionProduceResponse::default()
        .with_base_offset(appended.base.0)
        .with_log_start_offset(partition.log_start_offset().0)
        .with_log_append_time_ms(log_append_time))
}

fn error_response(error: ProduceError, version: i16) -> PartitionProduceResponse {
    let code = partition_code(&error, version >= 4);
    let mut response =
        PartitionProduceResponse::default().with_base_offset(-1).with_error_code(code);
    response.error_message = error.message();
    if let ProduceError::Batch(BatchError::Records(faults)) = error {
        let describe = |(index, fault)| {
            let message = Some(wire(format_args!("The record {fault}.")));
            BatchIndexAndErrorMessage::default()
                .with_batch_index(index)
                .with_batch_index_error_message(message)
        };
        response.record_errors = faults.into_iter().map(describe).collect();
    }
    response
}
