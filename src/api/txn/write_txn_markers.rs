//! WriteTxnMarkers, from a coordinator or from an administrator who aborts a transaction (KIP-664).
//! v2 adds the transaction version (KIP-1228). klamm's coordinators send v1, which every release
//! reads; their tagged fields keep a late marker from ending a transaction of either version.

use futures_util::future::{Either, join_all, ready};
use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use super::coordinator_calls::producer;
use crate::api::convert::{topic_name, wire};
use crate::api::errors::error_code;
use crate::api::request::{HandlerResult, Request};
use crate::cluster::access::{Access, CLUSTER};
use crate::cluster::metadata::Operation::Alter;
use crate::coordinator::txn::{MarkerTarget, read_decision_position, read_leader_epochs};
use crate::protocol::batch::{Marker, TransactionResult};

/// The most markers in one request. Each is a write that the memory budget does not cover.
const MAX_MARKERS: usize = 100_000;

pub(in crate::api) async fn handle(
    cx: Request<'_>,
    access: Access,
    request: WriteTxnMarkersRequest,
) -> HandlerResult {
    let topics = || request.markers.iter().flat_map(|marker| &marker.topics);
    let count: usize = topics().map(|topic| topic.partition_indexes.len()).sum();
    anyhow::ensure!(count <= MAX_MARKERS, "it holds more than {MAX_MARKERS} markers");
    anyhow::ensure!(
        request.markers.iter().all(|it| it.producer_id.0 >= 0 && it.producer_epoch >= 0),
        "a marker has no producer"
    );
    // A bad name must fail the request before any marker is written.
    for topic in topics() {
        topic_name(&topic.name)?;
    }

    // The tagged fields that tie a marker to its coordinator's decision are believed only from a
    // broker. Any other marker is an administrator's, and goes into the audit log.
    let is_node = cx.is_from_node();
    let allowed = if is_node { Ok(()) } else { access.check(Alter, CLUSTER) };
    let mut response = WriteTxnMarkersResponse::default();
    let mut writes = Vec::new();
    for requested in &request.markers {
        let marker = Marker {
            producer: producer(requested.producer_id, requested.producer_epoch),
            result: TransactionResult::from_wire(requested.transaction_result),
            coordinator_epoch: requested.coordinator_epoch,
        };
        let decision_position = if is_node { read_decision_position(requested) } else { None };
        let mut result = WritableTxnMarkerResult::default().with_producer_id(requested.producer_id);
        for topic in &requested.topics {
            let name = topic_name(&topic.name)?;
            let mut answers = WritableTxnMarkerTopicResult::default().with_name(wire(&name));
            let epochs = read_leader_epochs(&topic.unknown_tagged_fields);
            for (&index, leader_epoch) in topic.partition_indexes.iter().zip(epochs) {
                let answer =
                    WritableTxnMarkerPartitionResult::default().with_partition_index(index);
                answers.partitions.push(answer.with_error_code(error_code(&allowed)));
                if allowed.is_err() {
                    continue;
                }
                if decision_position.is_none() {
                    let Marker { result, producer, .. } = marker;
                    cx.auditor()(format_args!(
                        "mark {result:?} for producer {} in {name}-{index}",
                        producer.id.0
                    ));
                }
                let leader_epoch = if is_node { leader_epoch } else { None };
                let target = MarkerTarget { topic: name.clone(), index, leader_epoch };
                let markers = &cx.services.markers;
                if requested.transaction_version >= 2
                    && let Err(error) = markers.check_epoch_is_raised(&target, marker.producer)
                {
                    writes.push(Either::Left(ready(Err(error))));
                    continue;
                }
                writes.push(Either::Right(markers.write(&target, marker, decision_position).await));
            }
            result.topics.push(answers);
        }
        response.markers.push(result);
    }
    cx.reply_later(async move {
        let results = join_all(writes).await;
        let topics = response.markers.iter_mut().flat_map(|marker| &mut marker.topics);
        for (answer, result) in topics.flat_map(|topic| &mut topic.partitions).zip(results) {
            answer.error_code = error_code(&result);
        }
        response
    })
}
