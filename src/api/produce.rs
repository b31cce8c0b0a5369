//! Produce. v7 allows zstd, v8 names the bad records of a batch, v13 addresses topics by id.

use std::sync::Arc;

use anyhow::bail;
use indexmap::IndexMap;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::produce_request::{PartitionProduceData, TopicProduceData};
use kafka_protocol::messages::produce_response::{
    BatchIndexAndErrorMessage, PartitionProduceResponse, TopicProduceResponse,
};
use kafka_protocol::messages::{ProduceRequest, ProduceResponse};

use super::convert::{topic_ref, wire};
use super::errors::{KafkaError, Refusal};
use super::request::{Outcome, Request};
use crate::batch::{Batch, BatchError, Codec};
use crate::log::Appended;
use crate::metadata::Topic;
use crate::partition::{Partition, PartitionError, View};
use crate::types::is_internal_topic;

#[derive(Debug, thiserror::Error)]
enum ProduceError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error(transparent)]
    Partition(#[from] PartitionError),
}

impl KafkaError for ProduceError {
    fn kind(&self) -> Code {
        match self {
            Self::Refused(error) => error.kind(),
            Self::Batch(error) => error.kind(),
            Self::Partition(error) => error.kind(),
        }
    }
}

/// The topics of a request, each with a `T` for every partition, or why that one failed.
type Staged<T> = Vec<(TopicProduceResponse, Vec<(i32, Result<(Partition, T), ProduceError>)>)>;

pub(super) async fn handle(cx: Request<'_>, request: ProduceRequest) -> Outcome {
    let view = cx.services.partitions.view();
    // Checking everything first lets the appends follow each other closely, into one commit.
    let admitted = request
        .topic_data
        .into_iter()
        .map(|topic| admit_topic(&cx, &view, request.acks, topic))
        .collect();
    let envelope = cx.envelope;
    let appended = append(cx, admitted);

    if request.acks == 0 {
        // The client reads no reply, so only a closed connection can tell it to look again.
        if let Some(error) = appended
            .iter()
            .flat_map(|(_, partitions)| partitions)
            .find_map(|(_, result)| result.as_ref().err())
        {
            bail!("it failed with acks=0: {error}");
        }
        return envelope.pending(async { Ok(None) });
    }
    envelope.reply_later(async {
        let mut response = ProduceResponse::default();
        for (mut topic, partitions) in appended {
            for (index, appended) in partitions {
                topic
                    .partition_responses
                    .push(acknowledge(appended).await.unwrap_or_else(refuse).with_index(index));
            }
            response.responses.push(topic);
        }
        response
    })
}

fn admit_topic(
    cx: &Request<'_>,
    view: &View,
    acks: i16,
    sent: TopicProduceData,
) -> <Staged<Batch> as IntoIterator>::Item {
    let topic = view.topic(&topic_ref(cx.version() >= 13, &sent.name, sent.topic_id));
    let mut partitions = sent.partition_data;
    if !partitions.is_sorted_by(|a, b| a.index < b.index) {
        // Like Kafka, take the last of a partition that is named twice.
        partitions =
            IndexMap::<_, _>::from_iter(partitions.into_iter().map(|data| (data.index, data)))
                .into_values()
                .collect();
    }
    let admitted = partitions.into_iter().map(|data| {
        (data.index, topic.map_err(Into::into).and_then(|topic| admit(cx, view, topic, acks, data)))
    });
    // A copy of the name lets the frame go as soon as its batches are stored.
    (
        TopicProduceResponse::default()
            .with_name(wire(sent.name.as_str()))
            .with_topic_id(sent.topic_id),
        admitted.collect(),
    )
}

fn admit(
    cx: &Request<'_>,
    view: &View,
    topic: &Topic,
    acks: i16,
    data: PartitionProduceData,
) -> Result<(Partition, Batch), ProduceError> {
    let partition = view.partition(topic, data.index)?;
    let batch = Batch::from_produce(data.records.unwrap_or_default())?;
    let refusal = if cx.version() < 7 && batch.header.codec() == Ok(Codec::Zstd) {
        Refusal(Code::UnsupportedCompressionType, "zstd needs version 7 of Produce.")
    } else if batch.header.is_transactional() {
        Refusal(Code::TransactionalIdAuthorizationFailed, "klamm does not support transactions.")
    } else if !(-1..=1).contains(&acks) {
        Refusal(Code::InvalidRequiredAcks, "acks must be 0, 1 or -1.")
    } else if is_internal_topic(&topic.name) {
        Refusal(Code::InvalidTopicException, "Only brokers may write to an internal topic.")
    } else {
        return Ok((partition.clone(), partition.admit(batch, cx.services.env.wall_clock())?));
    };
    Err(refusal.into())
}

fn append(cx: Request<'_>, admitted: Staged<Batch>) -> Staged<Appended> {
    let lease = Arc::new(cx.lease);
    let append = |(partition, batch): (Partition, Batch)| {
        let appended = partition.append(batch, Some(lease.clone()))?;
        Ok((partition, appended))
    };
    let topics = admitted.into_iter().map(|(topic, partitions)| {
        (
            topic,
            partitions
                .into_iter()
                .map(|(index, admitted)| (index, admitted.and_then(append)))
                .collect(),
        )
    });
    topics.collect()
}

async fn acknowledge(
    appended: Result<(Partition, Appended), ProduceError>,
) -> Result<PartitionProduceResponse, ProduceError> {
    let (partition, appended) = appended?;
    partition.committed_up_to(appended.end).await?;
    Ok(PartitionProduceResponse::default()
        .with_base_offset(appended.base.0)
        .with_log_start_offset(partition.log_start().0)
        .with_log_append_time_ms(if partition.stamps_append_time() {
            appended.max_timestamp.0
        } else {
            -1
        }))
}

fn refuse(error: ProduceError) -> PartitionProduceResponse {
    let mut response =
        PartitionProduceResponse::default().with_base_offset(-1).with_error_code(error.code());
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
