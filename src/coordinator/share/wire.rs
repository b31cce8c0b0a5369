//! Each call to the share coordinator as one of Kafka's APIs between brokers, keys 83 to 87.
//!
//! All five have one shape: a group id, and a list of topics with their partitions. [`OnWire`] has
//! both directions, so that the caller's and the coordinator's side of a field stand together.

use std::collections::BTreeMap;

use bytes::{Buf, Bytes};
use kafka_protocol::ResponseError as Code;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Request, StrBytes};
use prost::Message;

use super::{
    Call, Checkpoint, Delete, Initialize, Progress, Read, StateBatch, StateError, Summarize,
    Summary, Write,
};
use crate::base::types::{LeaderEpoch, Offset, PartitionId, TopicId};
use crate::coordinator::runtime::CoordinatorError;
use crate::protocol::extensions::{CHECKPOINT_TAG, STATE_EPOCH_TAG};
use crate::protocol::queues::QueueReport;

/// One value for each of some partitions.
pub(crate) type Each<T> = Vec<(PartitionId, T)>;
type Tags = BTreeMap<i32, Bytes>;
/// An error code with its message.
type Refusal = (i16, Option<StrBytes>);

pub(crate) trait OnWire: Call {
    type Request: Request + Sync;
    const VERSION: i16;

    fn request(group: &str, calls: Each<Self>) -> Self::Request;

    /// The group id and the calls. A call is `None` if its fields make no sense.
    fn calls(request: Self::Request) -> (StrBytes, Each<Option<Self>>);

    fn response(results: Each<Result<Self::Output, Refusal>>) -> ResponseTo<Self>;

    fn results(response: ResponseTo<Self>) -> Each<Result<Self::Output, StateError>>;
}

pub(crate) type ResponseTo<C> = <<C as OnWire>::Request as Request>::Response;

pub(crate) fn offset_from_wire(raw: i64) -> Option<Offset> {
    (raw >= 0).then_some(Offset(raw))
}

pub(crate) fn offset_to_wire(offset: Option<Offset>) -> i64 {
    offset.map_or(-1, |offset| offset.0)
}

/// Gathers the values of adjacent partitions of one topic.
pub(crate) fn by_topic<T, U>(
    all: impl IntoIterator<Item = (PartitionId, T)>,
    mut convert: impl FnMut(PartitionId, T) -> U,
) -> Vec<(TopicId, Vec<U>)> {
    let mut topics: Vec<(TopicId, Vec<U>)> = Vec::new();
    for (id, value) in all {
        match topics.last_mut() {
            Some((last, values)) if *last == id.topic => values.push(convert(id, value)),
            _ => topics.push((id.topic, vec![convert(id, value)])),
        }
    }
    topics
}

/// Any other code means that the call should be tried again. A broker's own calls are never
/// invalid, so INVALID_REQUEST has only its other meaning here.
fn error_of(code: i16) -> Result<(), StateError> {
    Err(match Code::try_from_code(code) {
        None => return Ok(()),
        Some(Code::InvalidRequest) => StateError::Uninitialized,
        Some(Code::UnknownTopicOrPartition) => StateError::UnknownPartition,
        Some(Code::FencedLeaderEpoch) => StateError::FencedLeader,
        Some(Code::FencedStateEpoch) => StateError::FencedState,
        Some(Code::PolicyViolation) => StateError::TooLarge,
        Some(_) => CoordinatorError::Unavailable.into(),
    })
}

fn checkpoint_tags(progress: &Progress) -> Tags {
    let tagged = |it: Checkpoint| (CHECKPOINT_TAG as i32, it.encode_to_vec().into());
    progress.checkpoint.map(tagged).into_iter().collect()
}

/// The [`Progress`] in a partition of a Write request or a Read response. `None` if it is invalid.
macro_rules! progress {
    ($data:ident, $complete_count:expr) => {{
        let batches = $data.state_batches.iter().map(|it| {
            StateBatch::from_wire(
                it.first_offset,
                it.last_offset,
                it.delivery_state,
                it.delivery_count,
            )
        });
        let checkpoint = $data.unknown_tagged_fields.get(&(CHECKPOINT_TAG as i32));
        let checkpoint = checkpoint.map(|bytes| Checkpoint::decode(&bytes[..])).transpose().ok();
        batches.collect::<Option<_>>().zip(checkpoint).map(|(batches, checkpoint)| Progress {
            start_offset: offset_from_wire($data.start_offset),
            complete_count: $complete_count,
            batches,
            checkpoint,
        })
    }};
}

/// The reverse of [`progress`].
macro_rules! with_progress {
    ($data:ident, $module:ident, $progress:expr) => {{
        let batches = $progress.batches.iter().map(|batch| {
            $module::StateBatch::default()
                .with_first_offset(batch.offsets.start.0)
                .with_last_offset(batch.last_offset())
                .with_delivery_state(batch.state as i8)
                .with_delivery_count(batch.delivery_count)
        });
        $data
            .with_start_offset(offset_to_wire($progress.start_offset))
            .with_state_batches(batches.collect())
            .with_unknown_tagged_fields(checkpoint_tags(&$progress))
    }};
}

/// Implements [`OnWire`]. The four closures convert one partition: a call into the request and out
/// of it, then its output into the response and out of it.
macro_rules! on_wire {
    (
        $call:ty, version $version:literal,
        $request:ident in $requests:ident::$topic:ident,
        $response:ident in $responses:ident::$result:ident,
        |$sent:pat_param, $to_fill:ident| $put_call:expr,
        |$received:ident| $get_call:expr,
        |$output:pat_param, $to_answer:ident| $put_output:expr,
        |$answered:ident| $get_output:expr $(,)?
    ) => {
        impl OnWire for $call {
            type Request = $request;
            const VERSION: i16 = $version;

            fn request(group: &str, calls: Each<Self>) -> $request {
                let topics = by_topic(calls, |id, $sent| {
                    let $to_fill = $requests::PartitionData::default().with_partition(id.index);
                    $put_call
                });
                let topics = topics.into_iter().map(|(topic, partitions)| {
                    $requests::$topic::default().with_topic_id(topic.0).with_partitions(partitions)
                });
                let group = StrBytes::from_string(group.to_owned());
                $request::default().with_group_id(group).with_topics(topics.collect())
            }

            fn calls(request: $request) -> (StrBytes, Each<Option<Self>>) {
                let mut calls = Vec::new();
                for each in request.topics {
                    let topic = TopicId(each.topic_id);
                    for $received in each.partitions {
                        calls.push((PartitionId { topic, index: $received.partition }, $get_call));
                    }
                }
                (request.group_id, calls)
            }

            fn response(results: Each<Result<Self::Output, Refusal>>) -> $response {
                let topics = by_topic(results, |id, result| {
                    let $to_answer =
                        $responses::PartitionResult::default().with_partition(id.index);
                    match result {
                        Ok($output) => $put_output,
                        Err((code, text)) => {
                            $to_answer.with_error_code(code).with_error_message(text)
                        }
                    }
                });
                let topics = topics.into_iter().map(|(topic, partitions)| {
                    $responses::$result::default()
                        .with_topic_id(topic.0)
                        .with_partitions(partitions)
                });
                $response::default().with_results(topics.collect())
            }

            fn results(response: $response) -> Each<Result<Self::Output, StateError>> {
                let mut results = Vec::new();
                for each in response.results {
                    let topic = TopicId(each.topic_id);
                    for $answered in each.partitions {
                        let output = error_of($answered.error_code)
                            .and_then(|()| $get_output.ok_or(StateError::Invalid));
                        results.push((PartitionId { topic, index: $answered.partition }, output));
                    }
                }
                results
            }
        }
    };
}

on_wire! {
    Initialize, version 0,
    InitializeShareGroupStateRequest in initialize_share_group_state_request::InitializeStateData,
    InitializeShareGroupStateResponse in initialize_share_group_state_response::InitializeStateResult,
    |call, data| {
        data.with_state_epoch(call.state_epoch).with_start_offset(offset_to_wire(call.start_offset))
    },
    |data| Some(Self { state_epoch: data.state_epoch, start_offset: offset_from_wire(data.start_offset) }),
    |(), result| result,
    |result| Some(()),
}

on_wire! {
    Read, version 0,
    ReadShareGroupStateRequest in read_share_group_state_request::ReadStateData,
    ReadShareGroupStateResponse in read_share_group_state_response::ReadStateResult,
    |call, data| data.with_leader_epoch(call.leader_epoch.0),
    |data| Some(Self { leader_epoch: LeaderEpoch(data.leader_epoch) }),
    |(state_epoch, progress), result| {
        with_progress!(result, read_share_group_state_response, progress).with_state_epoch(state_epoch)
    },
    // The response has no count of finished records. A leader counts them itself.
    |result| progress!(result, -1).map(|progress| (result.state_epoch, progress)),
}

on_wire! {
    Write, version 1,
    WriteShareGroupStateRequest in write_share_group_state_request::WriteStateData,
    WriteShareGroupStateResponse in write_share_group_state_response::WriteStateResult,
    |call, data| {
        with_progress!(data, write_share_group_state_request, call.progress)
            .with_delivery_complete_count(call.progress.complete_count)
            .with_state_epoch(call.state_epoch)
            .with_leader_epoch(call.leader_epoch.0)
    },
    |data| progress!(data, data.delivery_complete_count).map(|progress| Self {
        state_epoch: data.state_epoch,
        leader_epoch: LeaderEpoch(data.leader_epoch),
        progress,
    }),
    |(), result| result,
    |result| Some(()),
}

on_wire! {
    Delete, version 0,
    DeleteShareGroupStateRequest in delete_share_group_state_request::DeleteStateData,
    DeleteShareGroupStateResponse in delete_share_group_state_response::DeleteStateResult,
    |call, data| {
        let epoch = Bytes::copy_from_slice(&call.state_epoch.to_be_bytes());
        data.with_unknown_tagged_field(STATE_EPOCH_TAG as i32, epoch)
    },
    |data| match data.unknown_tagged_fields.get(&(STATE_EPOCH_TAG as i32)) {
        Some(bytes) => (&bytes[..]).try_get_i32().ok().map(|state_epoch| Self { state_epoch }),
        None => Some(Self { state_epoch: i32::MAX }),
    },
    |(), result| result,
    |result| Some(()),
}

on_wire! {
    Summarize, version 1,
    ReadShareGroupStateSummaryRequest in read_share_group_state_summary_request::ReadStateSummaryData,
    ReadShareGroupStateSummaryResponse in read_share_group_state_summary_response::ReadStateSummaryResult,
    |_, data| data,
    |data| Some(Self),
    |summary, result| {
        result
            .with_state_epoch(summary.state_epoch)
            .with_leader_epoch(summary.leader_epoch.0)
            .with_start_offset(offset_to_wire(summary.start_offset))
            .with_delivery_complete_count(summary.complete_count)
            .with_unknown_tagged_fields(QueueReport { counts: summary.counts, oldest_age_ms: None }.to_tags())
    },
    |result| Some(Summary {
        state_epoch: result.state_epoch,
        leader_epoch: LeaderEpoch(result.leader_epoch),
        start_offset: offset_from_wire(result.start_offset),
        complete_count: result.delivery_complete_count,
        counts: QueueReport::in_tags(&result.unknown_tagged_fields).unwrap_or_default().counts,
    }),
}
