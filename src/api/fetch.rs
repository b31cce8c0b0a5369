//! Fetch. v7 adds sessions (KIP-227), v9 the leader epoch, v12 the check for divergence, and v13
//! addresses topics by id. What v15 to v18 add concerns followers and controllers only.

use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::fetch_response::{
    EpochEndOffset, FetchableTopicResponse, PartitionData,
};
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use tokio::time::Instant;

use super::convert::{millis, size, topic_ref, wire};
use super::errors::KafkaError;
use super::request::{Outcome, Request};
use crate::batch::Batch;
use crate::partition::{
    self, FetchLimits, Fetched, PartitionError, SessionRequest, TopicRef, Wanted,
};
use crate::types::{LeaderEpoch, Offset};
use crate::wire::RECORDS_PLACEHOLDER;

/// A fetch waits on the view that it began with. An early empty reply makes the client ask again.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const READ_COMMITTED: i8 = 1;

pub(super) async fn handle(cx: Request<'_>, request: FetchRequest) -> Outcome {
    let round =
        match cx.services.fetch_sessions.begin(session_request(&request, cx.version() >= 13)?) {
            Ok(round) => round,
            Err(error) => return cx.reply(FetchResponse::default().with_error_code(error.code())),
        };
    let limits = FetchLimits {
        min_bytes: size(request.min_bytes),
        max_bytes: size(request.max_bytes).min(cx.services.config.max_fetch_bytes),
        deadline: Instant::now()
            + millis(request.max_wait_ms).unwrap_or_default().min(LONGEST_WAIT),
    };
    let lists_aborted = request.isolation_level == READ_COMMITTED;
    let (services, envelope) = (cx.services.clone(), cx.envelope);

    envelope.pending(async move {
        let view = services.partitions.view();
        let (results, lease) =
            partition::fetch(&view, &round.wanted, limits, &services.budget.replies).await;
        let mut response = FetchResponse::default().with_session_id(round.session_id);
        let mut records = Vec::new();
        let mut current_topic = None;
        for (wanted, result) in round.finish(results) {
            if current_topic.as_ref() != Some(&wanted.topic) {
                response.responses.push(match current_topic.insert(wanted.topic) {
                    TopicRef::Name(name) => {
                        FetchableTopicResponse::default().with_topic(wire(name))
                    }
                    TopicRef::Id(id) => FetchableTopicResponse::default().with_topic_id(id.0),
                });
            }
            let data = partition_data(result, &mut records).with_partition_index(wanted.index);
            if let Some(topic) = response.responses.last_mut() {
                topic.partitions.push(data.with_aborted_transactions(lists_aborted.then(Vec::new)));
            }
        }

        envelope.frame(&response, records, lease).map(Some)
    })
}

fn session_request(request: &FetchRequest, uses_topic_ids: bool) -> anyhow::Result<SessionRequest> {
    let epoch = |raw: i32| (raw >= 0).then_some(LeaderEpoch(raw));
    let (mut wanted, mut forgotten) = (Vec::new(), Vec::new());
    for topic in &request.topics {
        let name = topic_ref(uses_topic_ids, &topic.topic, topic.topic_id)?;
        wanted.extend(topic.partitions.iter().map(|partition| Wanted {
            topic: name.clone(),
            index: partition.partition,
            offset: Offset(partition.fetch_offset),
            max_bytes: size(partition.partition_max_bytes),
            current_epoch: epoch(partition.current_leader_epoch),
            last_fetched_epoch: epoch(partition.last_fetched_epoch),
        }));
    }
    for topic in &request.forgotten_topics_data {
        let name = topic_ref(uses_topic_ids, &topic.topic, topic.topic_id)?;
        forgotten.extend(topic.partitions.iter().map(|&index| (name.clone(), index)));
    }
    Ok(SessionRequest {
        id: request.session_id,
        epoch: request.session_epoch,
        uses_topic_ids,
        wanted,
        forgotten,
    })
}

/// The batches go to `records`, from where the encoder takes them without a copy.
fn partition_data(
    result: Result<Fetched, PartitionError>,
    records: &mut Vec<Vec<Batch>>,
) -> PartitionData {
    let fetched = match result {
        Ok(fetched) => fetched,
        Err(error) => {
            return PartitionData::default().with_error_code(error.code()).with_high_watermark(-1);
        }
    };
    let mut data = PartitionData::default()
        .with_high_watermark(fetched.high_watermark.0)
        .with_last_stable_offset(fetched.high_watermark.0)
        .with_log_start_offset(fetched.log_start.0);
    if let Some((epoch, end)) = fetched.diverges_at {
        data.diverging_epoch = EpochEndOffset::default().with_epoch(epoch.0).with_end_offset(end.0);
    }
    if !fetched.chunk.batches.is_empty() {
        data.records = Some(Bytes::from_static(&RECORDS_PLACEHOLDER));
        records.push(fetched.chunk.batches);
    }
    data
}
