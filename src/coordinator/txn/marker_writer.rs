//! Writes transaction markers to partitions that this broker leads, and builds the WriteTxnMarkers
//! request that has another broker do so.
//!
//! A request that timed out can still arrive later, when its producer is in the next transaction,
//! and must not end that one. klamm adds two tagged fields to prevent it. The decision's position
//! in the coordinator's log lets a leader recognise a marker that it has already written. The
//! leader epoch of each partition makes any later leader refuse the request.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::future::Either;
use kafka_protocol::messages::WriteTxnMarkersRequest;
use kafka_protocol::messages::write_txn_markers_request::{
    WritableTxnMarker, WritableTxnMarkerTopic,
};
use kafka_protocol::protocol::StrBytes;
use tokio::time::timeout;

use crate::base::env::Env;
use crate::base::internal_topics::OFFSETS_TOPIC;
use crate::base::types::{LeaderEpoch, Offset, Producer};
use crate::coordinator::group::Groups;
use crate::coordinator::runtime::Coordinator;
use crate::partition::{PartitionError, PartitionManager};
use crate::protocol::batch::{Marker, TransactionResult};
use crate::protocol::extensions::DECISION_TAG;
use crate::storage::{DecisionPosition, LogError, SequenceError};

/// How long a marker may take to commit. It is longer than it takes to drop a silent follower from
/// the ISR.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(30);

/// A partition that needs a marker.
#[derive(Clone, Debug)]
pub(crate) struct MarkerTarget {
    pub(crate) topic: Arc<str>,
    pub(crate) index: i32,
    /// If given, the marker is written only in this leader epoch.
    pub(crate) leader_epoch: Option<LeaderEpoch>,
}

#[derive(Clone)]
pub(crate) struct MarkerWriter {
    pub(crate) env: Env,
    pub(crate) partitions: PartitionManager,
    pub(crate) groups: Arc<Coordinator<Groups>>,
}

impl MarkerWriter {
    /// Under transaction version 2, a marker has a higher epoch than the transaction that it ends.
    /// So one with the epoch of the open transaction is a late copy of the marker of the
    /// transaction before (KIP-1228). The greatest epoch cannot be raised, and is exempt.
    pub(crate) fn check_epoch_is_raised(
        &self,
        target: &MarkerTarget,
        producer: Producer,
    ) -> Result<(), PartitionError> {
        let view = self.partitions.view();
        let partition = view.leader_by_name(&target.topic, target.index, target.leader_epoch)?;
        let is_open = partition.verification_start_offset(producer).is_none();
        if is_open && producer.epoch < i16::MAX {
            let stale = SequenceError::StaleEpoch { sent: producer.epoch, current: producer.epoch };
            return Err(LogError::Sequence(stale).into());
        }
        Ok(())
    }

    /// Queues the marker. The returned future waits until it is committed.
    pub(crate) async fn write(
        &self,
        target: &MarkerTarget,
        marker: Marker,
        position: Option<DecisionPosition>,
    ) -> impl Future<Output = Result<(), PartitionError>> + use<> {
        let view = self.partitions.view();
        let partition = view.leader_by_name(&target.topic, target.index, target.leader_epoch);
        let committed = if partition.is_ok() && *target.topic == *OFFSETS_TOPIC {
            // Only the group coordinator appends to this topic, and it must see the marker to
            // complete its pending transactional offsets.
            let answer = self.groups.write_marker(target.index, marker, position).await;
            Either::Left(answer.result())
        } else {
            let appended = partition.and_then(|partition| {
                let end = partition.append_marker(marker, position, self.env.wall_clock())?;
                Ok((partition.clone(), end))
            });
            Either::Right(async move {
                let (partition, end) = appended?;
                partition.await_high_watermark(end).await
            })
        };
        async {
            let late = Err(PartitionError::NotEnoughReplicasAfterAppend);
            timeout(COMMIT_TIMEOUT, committed).await.unwrap_or(late)
        }
    }
}

/// Builds the WriteTxnMarkers request for one leader. `targets` must be sorted by topic.
pub(super) fn request(
    marker: Marker,
    position: DecisionPosition,
    targets: &[MarkerTarget],
) -> WriteTxnMarkersRequest {
    let topics = targets.chunk_by(|one, next| one.topic == next.topic).map(|run| {
        let epochs = run.iter().flat_map(|it| LeaderEpoch::to_wire(it.leader_epoch).to_be_bytes());
        WritableTxnMarkerTopic::default()
            .with_name(StrBytes::from_string(run[0].topic.to_string()).into())
            .with_partition_indexes(run.iter().map(|target| target.index).collect())
            .with_unknown_tagged_field(DECISION_TAG, epochs.collect())
    });
    let marker = WritableTxnMarker::default()
        .with_producer_id(marker.producer.id.0.into())
        .with_producer_epoch(marker.producer.epoch)
        .with_transaction_result(marker.result == TransactionResult::Commit)
        .with_coordinator_epoch(marker.coordinator_epoch)
        .with_topics(topics.collect())
        .with_unknown_tagged_field(
            DECISION_TAG,
            Bytes::copy_from_slice(&position.1.0.to_be_bytes()),
        );
    WriteTxnMarkersRequest::default().with_markers(vec![marker])
}

/// The position of the marker's decision. Only klamm's own coordinators send one.
pub(crate) fn read_decision_position(marker: &WritableTxnMarker) -> Option<DecisionPosition> {
    let offset = (&marker.unknown_tagged_fields.get(&DECISION_TAG)?[..]).try_get_i64().ok()?;
    Some(DecisionPosition(LeaderEpoch(marker.coordinator_epoch), Offset(offset)))
}

/// The leader epoch of each partition of a topic in the request, followed by `None` for ever. A
/// request without the tagged field gives only `None`.
pub(crate) fn read_leader_epochs(
    fields: &BTreeMap<i32, Bytes>,
) -> impl Iterator<Item = Option<LeaderEpoch>> {
    let mut field = fields.get(&DECISION_TAG).map_or(&[][..], |bytes| bytes);
    std::iter::repeat_with(move || field.try_get_i32().ok().and_then(LeaderEpoch::from_wire))
}
