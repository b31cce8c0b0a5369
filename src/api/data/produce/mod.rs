//! Produce. v7 allows zstd, v8 names the bad records of a batch, v10 names a new leader, v11 adds
//! TRANSACTION_ABORTABLE, v12 belongs to the second transaction protocol (KIP-890), and v13
//! addresses topics by id.

mod admit;
pub(in crate::api) mod reordering;

use std::sync::Arc;

use anyhow::bail;
use bytes::Bytes;
use indexmap::IndexMap;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, LeaderIdAndEpoch, NodeEndpoint, PartitionProduceResponse,
    TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};
use tokio::time::{Instant, timeout_at};

use super::leader_hints::LeaderHints;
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
/// What a batch takes in the writer's queues beside its bytes, which can be far fewer.
const OVERHEAD_BYTES_PER_BATCH: usize = 512;
/// A request with no more than these need not wait for the budget twice.
const UNCHARGED_BATCHES: usize = 16;

/// A `T` for each partition of a topic, or why that one failed.
type PerPartition<T> = Vec<(i32, Result<(Partition, T), ProduceError>)>;

type Outcomes = Vec<(i32, Result<PartitionProduceResponse, ProduceError>)>;

pub(in crate::api) async fn handle(
    mut cx: Request<'_>,
    access: Access,
    request: ProduceRequest,
) -> HandlerResult {
    // Like Kafka, take the last of a partition that is named twice.
    let mut sent: IndexMap<TopicRef, IndexMap<i32, Bytes>> = IndexMap::new();
    for topic in request.topic_data {
        let batches = topic
            .partition_data
            .into_iter()
            .map(|data| (data.index, data.records.unwrap_or_default()));
        sent.entry(topic_ref(cx.version() >= 13, &topic.name, topic.topic_id)?)
            .or_default()
            .extend(batches);
    }
    let batches = sent.values().map(IndexMap::len).sum::<usize>().saturating_sub(UNCHARGED_BATCHES);
    cx.services.budget.bulk.grow(&mut cx.lease, batches * OVERHEAD_BYTES_PER_BATCH).await;
    // Checking everything first lets the appends follow each other closely, into one commit.
    let id = request.transactional_id.as_deref().map(transactional_id).transpose()?;
    let mut admitted = admit_all(&mut cx, &access, request.acks, id.as_deref(), sent).await;
    if let Some(id) = id {
        verify_all(&cx, &id, &mut admitted).await;
    }
    let (reply_to, lease) = (cx.reply_to, Arc::new(cx.lease));
    let appended: Vec<_> = admitted
        .into_iter()
        .map(|(topic, batches)| {
            (topic.clone(), append(&topic, batches, &lease, &cx.peer.reordering_guard))
        })
        .collect();

    if request.acks == 0 {
        // The client reads no reply, so only a closed connection can tell it to look again.
        if let Some(error) = appended
            .iter()
            .flat_map(|(_, partitions)| partitions)
            .find_map(|(_, result)| result.as_ref().err())
        {
            bail!("it failed with acks=0: {error}");
        }
        return reply_to.pending(async { Ok(None) });
    }
    let (controller_client, peer) = (cx.services.controller_client.clone(), cx.peer.clone());
    let throttle_ms = cx.quota.throttle_ms;
    let deadline = (request.acks == ACKS_ALL)
        .then(|| Instant::now() + millis(request.timeout_ms).unwrap_or_default());
    reply_to.reply_later(async move {
        let mut outcomes = Vec::with_capacity(appended.len());
        for (topic, partitions) in appended {
            let mut results = Vec::with_capacity(partitions.len());
            for (index, appended) in partitions {
                results.push((index, acknowledge(appended, deadline).await));
            }
            outcomes.push((topic, results));
        }
        respond(outcomes, LeaderHints::new(controller_client.image(), &peer), reply_to.version)
            .with_throttle_time_ms(throttle_ms)
    })
}

fn respond(
    outcomes: Vec<(TopicRef, Outcomes)>,
    mut hints: LeaderHints<'_>,
    version: i16,
) -> ProduceResponse {
    let mut response = ProduceResponse::default();
    for (topic, results) in outcomes {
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
                result.unwrap_or_else(|error| refuse(error, version)).with_index(index);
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

/// With a `deadline`, this waits for the followers too.
async fn acknowledge(
    appended: Result<(Partition, Appended), ProduceError>,
    deadline: Option<Instant>,
) -> Result<PartitionProduceResponse, ProduceError> {
    let (partition, appended) = appended?;
    partition.await_stored(appended.end).await?;
    if let Some(deadline) = deadline {
        let late = HandlerError(
            Code::RequestTimedOut,
            "Not every in-sync replica has stored the records in time.",
        );
        timeout_at(deadline, partition.await_high_watermark(appended.end))
            .await
            .map_err(|_| late)??;
    }
    Ok(PartitionProduceResponse::default()
        .with_base_offset(appended.base.0)
        .with_log_start_offset(partition.log_start_offset().0)
        .with_log_append_time_ms(if partition.stamps_append_time() {
            appended.max_timestamp.0
        } else {
            -1
        }))
}

fn refuse(error: ProduceError, version: i16) -> PartitionProduceResponse {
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
