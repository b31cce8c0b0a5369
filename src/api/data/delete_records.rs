//! DeleteRecords (KIP-107). The reply waits until every in-sync replica has advanced its log start
//! offset.

use indexmap::IndexMap;
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::delete_records_response::{
    DeleteRecordsPartitionResult, DeleteRecordsTopicResult,
};
use kafka_protocol::messages::{DeleteRecordsRequest, DeleteRecordsResponse};
use tokio::time::{Instant, timeout_at};

use crate::api::convert::{millis, topic_name, wire};
use crate::api::errors::KafkaError;
use crate::api::request::{HandlerResult, Request};
use crate::base::internal_topics::is_internal_topic;
use crate::base::types::Offset;
use crate::cluster::access::{Access, Resource};
use crate::cluster::metadata::Operation::Delete;
use crate::partition::{Partition, PartitionError, View};

/// As an offset, this deletes everything below the high watermark.
const HIGH_WATERMARK: i64 = -1;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: DeleteRecordsRequest,
) -> HandlerResult {
    // As in Kafka, if a partition is named twice, the last one counts.
    let mut requested: IndexMap<_, IndexMap<_, _>> = IndexMap::new();
    for topic in request.topics.iter().filter(|topic| !topic.partitions.is_empty()) {
        let offsets = topic.partitions.iter().map(|each| (each.partition_index, each.offset));
        requested.entry(topic_name(&topic.name)?).or_default().extend(offsets);
    }
    let view = cx.services.partitions.view();
    let audit = cx.auditor();
    let begun = requested.into_iter().map(|(name, offsets)| {
        let allowed = access.check(Delete, Resource::topic(&name)).map_err(|denied| denied.kind());
        let begun = offsets.into_iter().map(|(index, offset)| {
            let begun = allowed.and_then(|()| begin(&view, &name, index, offset));
            if let Ok((_, start)) = &begun {
                audit(format_args!("delete records of {name}-{index} before {}", start.0));
            }
            (index, begun)
        });
        (Vec::from_iter(begun), name)
    });
    let begun: Vec<_> = begun.collect();
    let deadline = Instant::now() + millis(request.timeout_ms).unwrap_or_default();
    cx.reply_later(async move {
        let mut response = DeleteRecordsResponse::default();
        for (partitions, name) in begun {
            let mut topic = DeleteRecordsTopicResult::default().with_name(wire(name));
            for (index, begun) in partitions {
                let answer = DeleteRecordsPartitionResult::default().with_partition_index(index);
                topic.partitions.push(match finish(begun, deadline).await {
                    Ok(start) => answer.with_low_watermark(start.0),
                    Err(code) => answer.with_low_watermark(-1).with_error_code(code.code()),
                });
            }
            response.topics.push(topic);
        }
        response
    })
}

fn begin(view: &View, topic: &str, index: i32, offset: i64) -> Result<(Partition, Offset), Code> {
    let partition = view.leader_by_name(topic, index, None);
    if is_internal_topic(topic) && !matches!(partition, Err(PartitionError::Unknown)) {
        return Err(Code::InvalidTopicException);
    }
    let partition = partition.map_err(|error| error.kind())?;
    let start = partition.delete_before((offset != HIGH_WATERMARK).then_some(Offset(offset)));
    Ok((partition.clone(), start.map_err(|error| error.kind())?))
}

async fn finish(
    begun: Result<(Partition, Offset), Code>,
    deadline: Instant,
) -> Result<Offset, Code> {
    let (partition, start) = begun?;
    let recorded = timeout_at(deadline, partition.delete_in_both_tiers(start)).await;
    recorded.map_err(|_| Code::RequestTimedOut)?.map_err(|error| error.kind())?;
    partition.await_log_start(start).await.map_err(|error| error.kind())?;
    let everywhere = timeout_at(deadline, partition.await_low_watermark(start)).await;
    everywhere.map_err(|_| Code::RequestTimedOut)?.map_err(|error| error.kind())
}
